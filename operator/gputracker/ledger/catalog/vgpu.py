"""Reads the name of an NVIDIA vGPU profile, such as GRID A100D-2-20C, as a part of a card.

https://github.com/NVIDIA/vgpu-device-manager/blob/acb72704/pkg/types/vgpu_type.go
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from gputracker.ledger.catalog.index import may_report
from gputracker.ledger.catalog.model import Model
from gputracker.ledger.catalog.names import driver_words
from gputracker.ledger.sizes import GIB

_PROFILE = re.compile(
    r"(?P<brand>(?:nvidia |grid )*)(?P<board>.+?) "
    r"(?P<size>(?:(?P<slices>[1-7]) )?(?P<gib>[0-9]{1,3})(?:[acq]|b4?)(?:me|nome|meall|gfx)?)"
)
# The boards whose name in a profile is not the card's. The driver's list of names gives the PCI id of each:
# https://github.com/NVIDIA/open-gpu-kernel-modules/blob/df1c9a3d/src/nvidia/generated/g_nv_name_released.h
_CARDS: Mapping[str, str] = {
    "P100": "P100 PCIe 16GB",
    "P100X": "P100 SXM2 16GB",
    "V100": "V100 PCIe 16GB",
    "V100D": "V100 PCIe 32GB",
    "V100X": "V100 SXM2 16GB",
    "V100DX": "V100 SXM2 32GB",
    "RTX6000": "Quadro RTX 6000",
    "RTX6000P": "Quadro RTX 6000",
    "RTX8000": "Quadro RTX 8000",
    "RTX8000P": "Quadro RTX 8000",
    "A100": "A100 PCIe 40GB",
    "A100D": "A100 PCIe 80GB",
    "A100X": "A100 SXM4 40GB",
    "A100DX": "A100 SXM4 80GB",
    "A800": "A800 PCIe 40GB",
    "A800D": "A800 PCIe 80GB",
    "A800DX": "A800 SXM4 80GB",
    "H100": "H100 PCIe",
    "H100XM": "H100 SXM5",
    "H100XL": "H100 SXM5 94GB",
    "H800": "H800 PCIe",
    "H800XM": "H800",
    "H20X": "H20-3e",
    "H200": "H200 NVL",
    "H200X": "H200",
    "GH200L": "GH200 144GB",
    "B200X": "B200",
    "B300X": "B300",
    "RTX PRO 4500 BLACKWELL DC": "RTX PRO 4500 Blackwell Server",
    "RTX PRO 6000 BLACKWELL DC": "RTX PRO 6000 Blackwell Server",
}
# A MIG instance has more than this much of the memory that its compute slices suggest: 1g.5gb has 7/8.
_LEAST_OF_INSTANCE = Fraction(3, 4)


@dataclass(frozen=True, slots=True)
class VGPUProfile:
    board: str
    # What follows the board in the name: `4Q`, `2-20C`.
    size: str
    # The compute slices of the MIG instance that backs the profile, if there is one.
    slices: int | None
    vram_bytes: int
    # True if the name says NVIDIA or GRID.
    branded: bool

    @property
    def card(self) -> str:
        """Returns the catalog's name for the whole card."""
        return _CARDS.get(self.board, self.board)

    def model(self, card: Model | None) -> Model | None:
        """Returns the guest's part of `card`, or None if the name only looks like a profile, as Ascend 910B does."""
        name = f"{self.board}-{self.size}"
        if card is None:
            return Model(f"NVIDIA {name}", "NVIDIA", self.vram_bytes, part=None) if self.branded else None
        if card.vendor not in ("NVIDIA", None) or not self._fits(card):
            return None
        part = self._part(card)
        return Model(
            name,
            "NVIDIA",
            self.vram_bytes,
            gflops=_scale(card.gflops, part),
            architecture=card.architecture,
            compute_capability=card.compute_capability,
            power_watts=_scale(card.power_watts, part),
            sources=card.sources,
            part=part,
            base=card.name,
        )

    def _fits(self, card: Model) -> bool:
        if self.slices and card.mig_slices and self.slices > card.mig_slices:
            return False
        return self.vram_bytes <= (card.vram_bytes or 0) or may_report(card, self.vram_bytes)

    def _part(self, card: Model) -> Fraction | None:
        if not card.vram_bytes:
            return None
        # The largest profile is named for the memory that can be used: B300X-269C is all of 288 GB.
        memory = Fraction(1) if may_report(card, self.vram_bytes) else Fraction(self.vram_bytes, card.vram_bytes)
        if self.slices is None:
            return memory
        if card.mig_slices is None:
            return None
        compute = Fraction(self.slices, card.mig_slices)
        # An RTX PRO card can time-slice a MIG instance: DC-2-12C is a quarter of a 2g.48gb.
        return compute if memory > compute * _LEAST_OF_INSTANCE else memory


def profile(name: str) -> VGPUProfile | None:
    match = _PROFILE.fullmatch(driver_words(name))
    if not match:
        return None
    return VGPUProfile(
        board=match["board"].upper(),
        size=match["size"].upper().replace(" ", "-"),
        slices=int(match["slices"]) if match["slices"] else None,
        # The 0 of M60-0Q stands for 512 MB.
        vram_bytes=int(match["gib"]) * GIB or GIB // 2,
        branded=bool(match["brand"]),
    )


def _scale(figure: int | None, part: Fraction | None) -> int | None:
    return None if figure is None or part is None else round(figure * part)
