"""NVIDIA's cards and vGPUs as they are handed to virtual machines, by KubeVirt or Kata.

https://github.com/NVIDIA/kubevirt-gpu-device-plugin/blob/master/pkg/device_plugin/device_plugin.go
https://github.com/NVIDIA/sandbox-device-plugin
"""

import math
import re
from dataclasses import replace
from fractions import Fraction

from gputracker.ledger.inventory import NONE, Card, Inventory, Unit
from gputracker.ledger.vendors import nvidia
from gputracker.ledger.vendors.accelerators import is_accelerator
from gputracker.ledger.vendors.labels import LabelReader, even_unit
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme

SHARING = _WHOLE, _CUT = "Passthrough", "vGPU"
_ANY_MODEL = "nvidia.com/pgpu"
# A card has its name from pci.ids, which starts with the chip.
_CARD = re.compile(r"nvidia\.com/((?:G[KMPVAHB]|TU|AD)[0-9]{2,3}[A-Z]*_.+|G[AH]100)", re.IGNORECASE)
_VGPU = re.compile(r"nvidia\.com/((?:GRID|NVIDIA)_.+-[0-9]{1,3}[ABCQ])", re.IGNORECASE)


def _counts(resource: str) -> bool:
    # The plugin also offers a card's audio and USB functions, and NVSwitches, under names of the same form.
    named = resource == _ANY_MODEL or _CARD.fullmatch(resource) or _VGPU.fullmatch(resource)
    return bool(named) and is_accelerator(resource)


def _discover(facts: DiscoveryInput) -> Inventory | None:
    offered = [name for name in facts.node.capacity if name.startswith("nvidia.com/") and _counts(name)]
    if not offered:
        return None
    # For five minutes after a node switches between passthrough and vGPU, it has the capacity of both.
    live = {bool(_VGPU.fullmatch(name)) for name in offered if facts.node.allocatable.get(name)}
    offered = [name for name in offered if not live or bool(_VGPU.fullmatch(name)) in live]
    reader = LabelReader(facts.node)
    cards: list[Card] = []
    units: list[Unit] = []
    vgpus: dict[str, list[Unit]] = {}
    for resource in sorted(offered):
        amount, name = reader.capacity(resource), resource.partition("/")[2]
        if not _VGPU.fullmatch(resource):
            card = nvidia.describe(facts).card if resource == _ANY_MODEL else Card("NVIDIA", name)
            if count := reader.plausible(amount, resource):
                units.append(even_unit(resource, range(len(cards), len(cards) + count), 1))
                cards += [card] * count
        elif amount and (profile := facts.settings.catalog.find(name)) and profile.base and profile.part:
            vgpus.setdefault(profile.base, []).append(Unit(resource, Fraction(profile.part), (), amount))
    for model, cut in vgpus.items():
        # No label counts the cards of such a node, so the count is the fewest cards that its vGPUs fit on.
        count = reader.plausible(math.ceil(sum((unit.share * unit.expected for unit in cut), NONE)), cut[0].resource)
        units += [replace(unit, cards=tuple(range(len(cards), len(cards) + count))) for unit in cut if count]
        cards += [Card("NVIDIA", model)] * count
    return reader.inventory(cards, units, _CUT if vgpus else _WHOLE)


SCHEME = Scheme(name="KubeVirt", discover=_discover, counts=_counts)
