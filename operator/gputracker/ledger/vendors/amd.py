"""AMD's device plugin: whole cards and compute partitions.

https://github.com/ROCm/k8s-device-plugin/blob/master/cmd/k8s-node-labeller/main.go
"""

import re

from gputracker.ledger.inventory import Card, Inventory, Unit
from gputracker.ledger.records import Node
from gputracker.ledger.vendors import clouds
from gputracker.ledger.vendors.labels import LabelReader, ceiling, even_unit
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme

GPU = "amd.com/gpu"
# With the naming strategy `mixed`, a partition's resource is named after its mode: amd.com/cpx_nps4.
_PARTITION = re.compile(r"(?:amd\.com/)?([sdtqc])px_nps[0-9]")
# CPX makes a partition of each compute die: eight, but six on the MI300A.
_PARTITIONS = {"s": 1, "d": 2, "t": 3, "q": 4, "c": 8}
_CPX_PARTITIONS = {"MI300A": 6}
_MOST_CARDS_ON_A_BOARD = 8


def _counts(resource: str) -> bool:
    return resource == GPU or (resource.startswith("amd.com/") and bool(_PARTITION.fullmatch(resource)))


def _discover(facts: DiscoveryInput) -> Inventory:
    node, settings, reader = facts.node, facts.settings, LabelReader(facts.node)
    counted = _count_by_value(node, "device-id")
    machine = clouds.machine(reader, "AMD", settings.catalog)
    if counted:
        reader.saw("count")
    name = _read_label(reader, "product-name") or machine.model or _read_label(reader, "device-id")
    model = settings.catalog.find(name or "")
    mode = reader.text("partition", f"{GPU}.compute-memory-partition") or ""
    offered = reader.capacities(filter(_counts, sorted(node.capacity)))
    count = sum(counted.values()) or machine.count or 0

    units: list[Unit] = []
    total = 0
    for resource, amount in (offered or {GPU: 0}).items():
        per_card = partitions_per_card(mode if resource == GPU else resource, model.name if model else None)
        cards, per_card = _divide_units(reader, count if len(offered) < 2 else 0, amount, per_card)
        cards = reader.plausible(cards, resource)
        units.append(even_unit(resource, range(total, total + cards), per_card))
        total += cards

    parts = {unit.share.denominator for unit in units}
    vram_bytes = reader.memory("memory", f"{GPU}.vram", f"beta.{GPU}.vram") or machine.vram_bytes
    if vram_bytes and parts != {1}:
        # Depending on its release, the labeller gives a partition's memory or the card's.
        vram_bytes = None if (model and model.vram_bytes) or len(parts) > 1 else vram_bytes * max(parts)
    # Several device ids mean several models, and no label says which card is which.
    card = Card("AMD") if len(counted) > 1 else Card("AMD", name, vram_bytes, part=machine.part)
    sharing = "None" if parts == {1} else "Partitions"
    return reader.inventory([card] * total, units, sharing, node.labels.get(f"{GPU}.driver-version") or None)


def _count_by_value(node: Node, attribute: str) -> dict[str, int]:
    """Returns the number of devices with each value of an attribute, as in `beta.amd.com/gpu.device-id.74a1=8`."""
    prefix = f"{GPU}.{attribute}."
    return {
        key.rpartition(prefix)[2]: int(value)
        for key, value in node.labels.items()
        if key.removeprefix("beta.").startswith(prefix) and value.isdecimal() and int(value)
    }


def _read_label(reader: LabelReader, attribute: str) -> str | None:
    named = reader.text(attribute, f"{GPU}.{attribute}", f"beta.{GPU}.{attribute}")
    return named or min(_count_by_value(reader.node, attribute), default=None)


def partitions_per_card(mode: str, model: str | None) -> int | None:
    match = _PARTITION.fullmatch(mode.lower())
    if not match:
        return None
    return _CPX_PARTITIONS.get(model or "", _PARTITIONS["c"]) if match[1] == "c" else _PARTITIONS[match[1]]


def _divide_units(reader: LabelReader, count: int, amount: int, per_card: int | None) -> tuple[int, int]:
    """Returns the number of cards and of units per card.

    `count` is normally a number of cards, because only a card's own device has a PCI id.
    """
    if count and amount > count * (per_card or 1):
        if per_card or amount % count:
            reader.doubts.append(f"The {amount} units do not fit the partitions that {count} cards should have.")
        return count, ceiling(amount, count)
    if per_card is None:
        return max(count, amount), 1
    if per_card > 1 and count == amount:
        if count <= _MOST_CARDS_ON_A_BOARD:
            reader.doubts.append(f"The {count} devices are counted as partitions, but may be separate cards.")
        count = 0  # This labeller counted partitions.
    if count and amount % count == 0 and 1 < amount // count < per_card and amount % per_card:
        return count, amount // count
    return max(count, ceiling(amount, per_card)), per_card


SCHEME = Scheme(name="AMD", discover=_discover, counts=_counts, label_prefixes=("amd.com/", "beta.amd.com/"))
