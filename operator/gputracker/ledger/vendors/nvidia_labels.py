"""Reads a node's NVIDIA cards from the labels of GPU feature discovery and of the cloud.

https://github.com/NVIDIA/k8s-device-plugin/blob/main/internal/lm/resource.go
"""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

from gputracker.ledger.catalog import Catalog, Model
from gputracker.ledger.inventory import WHOLE, Card
from gputracker.ledger.records import Node
from gputracker.ledger.sizes import GIB
from gputracker.ledger.vendors import clouds, mig
from gputracker.ledger.vendors.labels import LabelReader, ceiling

GPU = "nvidia.com/gpu"
_STRATEGIES = {"time-slicing": "TimeSlicing", "time-sharing": "TimeSlicing", "mps": "MPS"}
_MEMORY_IN_NAME = re.compile(r"(?<![0-9])([0-9]{2,3})GB", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class NvidiaLabels:
    card: Card
    # The catalog's model. If the catalog gives no memory, it is taken from the labels.
    model: Model | None
    # The number of physical cards according to feature discovery, and according to the cloud.
    count: int | None
    machine_count: int | None
    replicas: int
    # TimeSlicing or MPS, where a label says that the cards are shared.
    strategy: str | None
    # With the MIG strategy `single`: the one profile, and the number and the memory of its slices.
    profile: mig.MIGProfile | None = None
    slices: int | None = None
    slice_vram_bytes: int | None = None
    # The cards are not all partitioned alike, which the strategy `single` requires.
    mig_invalid: bool = False

    @property
    def cards(self) -> int:
        return self.count or self.machine_count or 0


def read(reader: LabelReader, catalog: Catalog) -> NvidiaLabels:
    stated = reader.text("product", f"{GPU}.product")
    machine = clouds.machine(reader, "NVIDIA", catalog)
    product = stated or machine.model or ""
    name, _, cut = product.removesuffix("-SHARED").partition("-MIG-")
    if cut and (guest := catalog.find(name)) and guest.part != 1:
        cut = ""  # A vGPU that is a MIG slice has that size by its own name.
    memory = reader.memory("memory", f"{GPU}.memory")
    if not stated and memory and (instance := reader.number("partition", f"{GPU}.slices.gi")):
        cut = f"{instance}g.{ceiling(memory, GIB)}gb"  # With its profile, a product may be too long for a label.
    profile = mig.profile(cut or reader.text("partition", clouds.GKE_PARTITION) or "")
    replicas = reader.number("replicas", clouds.GKE_CLIENTS, f"{GPU}.replicas") or 1
    strategy = _STRATEGIES.get((reader.text("strategy", clouds.GKE_STRATEGY, f"{GPU}.sharing-strategy") or "").lower())
    if replicas > 1 or product.endswith("-SHARED"):
        strategy = strategy or "TimeSlicing"
    count = reader.number("count", f"{GPU}.count")
    # Where the product names a MIG profile, the labels count and measure slices.
    vram_bytes = (None if cut else memory) or machine.vram_bytes
    cards = None if profile or cut else reader.plausible(count or 0, f"Label {GPU}.count") or None
    if cards and machine.count and cards < machine.count:
        reader.doubts.append(f"The machine has {machine.count} cards, but label {GPU}.count says {cards}.")
    model = catalog.find(name, vram_bytes)
    major, minor = (reader.node.labels.get(f"{GPU}.compute.{part}") for part in ("major", "minor"))
    card = Card(
        "NVIDIA",
        name or None,
        vram_bytes,
        compute_capability=f"{major}.{minor}" if major and minor else None,
        part=machine.part if machine.part != 1 else _guest_part(reader.node, model, vram_bytes),
    )
    labels = NvidiaLabels(
        card, _with_memory(model, name, vram_bytes), cards, machine.count, replicas, strategy, profile
    )
    if not cut:
        return labels
    return replace(labels, slices=count, slice_vram_bytes=memory, mig_invalid=cut.upper() == "INVALID")


def version(node: Node, component: str, parts: tuple[str, ...]) -> str | None:
    older = (node.labels.get(f"nvidia.com/cuda.{component}.{part}") for part in parts)
    return node.labels.get(f"nvidia.com/cuda.{component}-version.full") or ".".join(filter(None, older)) or None


def _guest_part(node: Node, model: Model | None, vram_bytes: int | None) -> Fraction | None:
    """Returns the fraction of the card that a vGPU guest has, judged by its memory. Other nodes have the whole card."""
    if node.labels.get("nvidia.com/vgpu.present", "").lower() != "true":
        return WHOLE
    if not (model and model.vram_bytes and vram_bytes):
        return None
    return Fraction(1, max(1, round(model.vram_bytes / vram_bytes)))


def _with_memory(model: Model | None, name: str, vram_bytes: int | None) -> Model | None:
    """Returns the model with its memory filled in, which decides how many MIG slices fit even on an unknown model."""
    if model and model.vram_bytes:
        return model
    named = _MEMORY_IN_NAME.search(name)
    size = vram_bytes or (int(named[1]) * GIB if named else None)
    return replace(model or Model(name), vram_bytes=size) if size else model
