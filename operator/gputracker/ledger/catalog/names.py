"""Reduces a card's name, however it is spelled, to the parts that distinguish models."""

import re
from dataclasses import dataclass

from gputracker.ledger.catalog.identifiers import IDENTIFIERS

# GPU feature discovery appends the MIG profile and -SHARED; neither changes which card it is.
_SLICE = re.compile(r"\bmig (\d+c )?\d+g \d+gb\b.*")
_FILLER = re.compile(
    r"\b(nvidia|tesla|geforce|grid|amd|radeon|instinct|intel|habana|corporation|gpu|accelerator|graphics|"
    r"data ?center|tensor core|generation|edition|shared|vws|lite hash rate|rev a|r|tm)\b"
)
# pci.ids, and so KubeVirt, puts the chip before the model: TU104GL_Tesla_T4. A laptop's chip ends in M
# and stays, which keeps its card unknown. GH200, GB200 and GB300 are models.
_CHIP = re.compile(r"^(?!g[hb][23]00)(?:g[kmpvahb]|tu|ad)\d{3}(?:gl)? ")
_MEMORY = re.compile(r"(?:\b|(?<=v100)m(?=\d\d$))(\d+)(?: ?g(?:ib|i|b)?\b|(?<=v100m\d\d))")
_PACKAGING = re.compile(r"sxm\d?|nvlink|pci ?e(?:xpress)?|nvl\b|oam\b|hbm\de?")


@dataclass(frozen=True, slots=True)
class Spelling:
    # Every word that is neither filler nor a trait, so that an unknown suffix makes an unknown model.
    family: str
    # The details that a name may omit: `80gb`, `sxm`, `sxm4`, `pcie`, `hbm3`.
    traits: frozenset[str]
    # True for a MIG slice, whose memory says nothing about the card's.
    sliced: bool


def spelling(name: str) -> Spelling:
    text, slices = _SLICE.subn("", _words(name))
    traits = {"pcie" if packaging.startswith("pci") else packaging for packaging in _PACKAGING.findall(text)}
    # CoreWeave says NVLINK for an SXM board.
    if any(trait.startswith(("sxm", "nvlink")) for trait in traits):
        traits = traits - {"nvlink"} | {"sxm"}
    text = _CHIP.sub("", _FILLER.sub(" ", _PACKAGING.sub(" ", text)).strip())
    traits.update(f"{gib}gb" for gib in _MEMORY.findall(text))
    return Spelling(_MEMORY.sub("", text).replace(" ", ""), frozenset(traits), slices > 0)


def driver_words(name: str) -> str:
    """Returns the name as lower-case words, without what GPU feature discovery appends."""
    return _SLICE.sub("", _words(name)).strip().removesuffix(" shared")


def _words(name: str) -> str:
    text = name.strip().casefold()
    text = IDENTIFIERS.get(text.removeprefix("0x"), text).casefold()
    return " ".join(re.findall(r"[^\W_]+", text))
