"""Intel's GPU plugin, which offers each card `-shared-dev-num` times.

https://intel.github.io/intel-device-plugins-for-kubernetes/0.30/cmd/gpu_plugin/labels.html
"""

import re

from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, Card, Inventory, Unit
from gputracker.ledger.vendors.labels import LabelReader, even_unit
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme, one_of

# There is one resource for each kernel driver. The `_monitoring` resources are not cards.
_RESOURCES = ("gpu.intel.com/i915", "gpu.intel.com/xe")
_DEVICE_COUNT = re.compile(r"gpu\.intel\.com/device-id\.[0-9a-f]{4}-([0-9a-f]{4})\.count")


def _discover(facts: DiscoveryInput) -> Inventory:
    node, settings, reader = facts.node, facts.settings, LabelReader(facts.node)
    offered = reader.capacities(_RESOURCES)
    count = reader.number("count", "gpu.intel.com/device.count") or 0
    # Integrated graphics get the device-id labels too, so these labels count only if the node has capacity.
    ids = {match[1]: key for key in node.labels if offered and (match := _DEVICE_COUNT.fullmatch(key))}
    count = count or sum(reader.number("count", key) or 0 for key in ids.values())
    if not count and (listed := reader.text("count", "gpu.intel.com/cards")):
        count = len(listed.split("."))
    amount = sum(offered.values())
    per_card = _per_card(count, amount)

    units: list[Unit] = []
    total = 0
    for resource, units_offered in (offered or {_RESOURCES[0]: 0}).items():
        cards = max(units_offered // per_card, count if len(offered) < 2 else 1)
        cards = reader.plausible(cards, resource)
        units.append(even_unit(resource, range(total, total + cards), per_card, burst=True))
        total += cards

    name = reader.text("product", "gpu.intel.com/product")
    if name is None and len(ids) == 1 and settings.catalog.find(min(ids)):
        name = min(ids)
    # The label is the sum over the node's cards.
    memory = reader.memory("memory", "gpu.intel.com/memory.max")
    card = Card("Intel", name, memory // total if memory and total else None)
    return reader.inventory([card] * total, units, "Shared" if per_card > 1 else "None")


def _per_card(count: int, amount: int) -> int:
    """Returns the units per card, assuming the largest number of working cards that divides `amount` evenly."""
    if not count or not amount:
        return 1
    most_cards = min(count, amount, MAX_CARDS_PER_NODE)
    return next(amount // working for working in range(most_cards, 0, -1) if amount % working == 0)


SCHEME = Scheme(
    name="Intel",
    discover=_discover,
    counts=one_of(*_RESOURCES),
    # A pod of GPU-aware scheduling asks for these beside its units.
    sizes=one_of(*(f"gpu.intel.com/{name}" for name in ("millicores", "memory.max", "tiles"))),
    label_prefixes=("gpu.intel.com/",),
)
