"""NVIDIA's device plugin: whole cards, time slicing, MPS and MIG.

https://github.com/NVIDIA/k8s-device-plugin/blob/main/internal/lm/mig-strategy.go
"""

import math
from dataclasses import replace

from gputracker.ledger.catalog import Model
from gputracker.ledger.inventory import Card, Inventory, Unit
from gputracker.ledger.vendors import mig, nvidia_labels
from gputracker.ledger.vendors.labels import Description, LabelReader, ceiling, even_unit
from gputracker.ledger.vendors.nvidia_labels import NvidiaLabels, version
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme

GPU = nvidia_labels.GPU
# `renameByDefault` adds `.shared`; HAMi's older releases use `vgpu`.
_WHOLE = (GPU, f"{GPU}.shared", "nvidia.com/vgpu")
_MIG_INVALID = (
    "MIG is invalid under the strategy single: a card has no slices, or the cards are not all cut alike. "
    "Give all of them one profile, or use the strategy mixed."
)
# Profile names round their memory up, so a full card's slices can add up to a little more than it has.
_ROUNDED_MEMORY = 1.15

# Amounts by resource.
_Offered = dict[str, int]


def counts(resource: str) -> bool:
    return resource in _WHOLE or mig.resource_profile(resource) is not None


def describe(facts: DiscoveryInput) -> Description:
    reader = LabelReader(facts.node)
    labels = nvidia_labels.read(reader, facts.settings.catalog)
    return Description(labels.card, labels.cards or None, _inventory(reader, [], [], "None"))


def discover(facts: DiscoveryInput) -> Inventory:
    node, reader = facts.node, LabelReader(facts.node)
    labels = nvidia_labels.read(reader, facts.settings.catalog)
    offered = _read_offered(reader)
    slices = {name: units for name, units in offered.items() if name not in _WHOLE}
    whole = {name: units for name, units in offered.items() if name in _WHOLE}
    if labels.mig_invalid and not any(map(node.allocatable.get, slices)):
        cards = [replace(labels.card, failed=True)] * labels.cards
        return replace(_inventory(reader, cards, [], "MIG"), broken=_MIG_INVALID)
    if labels.profile and not (any(map(node.allocatable.get, slices)) and not any(map(node.allocatable.get, whole))):
        cards, units = _count_single_mig(reader, labels, labels.profile, whole)
        units += _leftover_units(reader, labels, slices, len(cards))
    elif slices:
        cards, units = _count_mixed_mig(reader, labels, whole, slices)
    else:
        cards, units = _count_whole(reader, labels, whole)
    if (is_cut := bool(slices or labels.profile)) and cards and not (labels.model and labels.model.mig_slices):
        reader.doubts.append(
            f"It is unknown how many MIG slices {labels.card.model or 'this model'} has, so 7 are assumed. "
            "Add the model to the catalog in --config, with its memory and migSlices."
        )
    shared = (labels.strategy or "TimeSlicing") if any(unit.burst > 1 for unit in units) else None
    if shared == "MPS":  # MPS gives each client a fixed part of the memory and of the threads.
        units = [replace(unit, burst=1) for unit in units]
    return _inventory(reader, cards, units, "+".join(filter(None, ["MIG" if is_cut else None, shared])) or "None")


def _inventory(reader: LabelReader, cards: list[Card], units: list[Unit], sharing: str) -> Inventory:
    driver = version(reader.node, "driver", ("major", "minor", "rev"))
    return reader.inventory(cards, units, sharing, driver, version(reader.node, "runtime", ("major", "minor")))


def _read_offered(reader: LabelReader) -> _Offered:
    """Returns the node's GPU resources. After a rename the kubelet lists the old name for a while; it is skipped."""
    node = reader.node
    offered = reader.capacities(filter(counts, sorted(node.capacity)))
    live = {name.removesuffix(".shared") for name in offered if node.allocatable.get(name)}
    return {
        name: units
        for name, units in offered.items()
        if node.allocatable.get(name) or name.removesuffix(".shared") not in live
    }


def _count_whole(reader: LabelReader, labels: NvidiaLabels, offered: _Offered) -> tuple[list[Card], list[Unit]]:
    count, taken = labels.cards, 0
    units: list[Unit] = []
    # Where only some of the cards are shared, the others keep the plain name.
    if len(offered) > 1 and GPU in offered:
        taken = reader.plausible(offered[GPU], GPU)
        units.append(even_unit(GPU, range(taken), 1))
        offered = {name: amount for name, amount in offered.items() if name != GPU}
    resource, amount = next(iter(offered.items()), (GPU, 0))
    shared = labels.strategy is not None or resource.endswith(".shared")
    if not shared and amount > count > 0 and labels.model and labels.model.mig_slices:
        if reader.node.allocatable.get(resource) == count and amount % count == 0:
            amount = count  # MIG has been turned off, and the kubelet still has the slices' capacity.
        elif amount == count * labels.model.mig_slices:
            reader.doubts.append(f"No label says whether the {amount} units of {count} cards are MIG or time slices.")
            shared = True
    # A cloud's machines have one model, so more units than cards can only be replicas.
    shared |= amount > count == labels.machine_count
    if (
        not shared
        and amount > count > 0
        and reader.node.labels.get("nvidia.com/mig.config", "all-disabled") != "all-disabled"
    ):
        reader.doubts.append(f"The {amount} units of {count} cards are MIG slices, of a profile that no label names.")
        shared = True
    cards, per_card = _divide(reader, labels, max(0, count - taken), amount, shared=shared)
    cards = reader.plausible(cards, resource)
    units.append(even_unit(resource, range(taken, taken + cards), per_card, burst=True))
    total = taken + cards
    if labels.count and total > count:
        # With several models in a node, the labels describe only one of them.
        reader.doubts.append(f"The labels describe {count} of {total} cards; the others are of another, unknown model.")
        return [labels.card] * count + [Card("NVIDIA")] * (total - count), units
    return [labels.card] * total, units


def _divide(reader: LabelReader, labels: NvidiaLabels, count: int, amount: int, *, shared: bool) -> tuple[int, int]:
    """Returns the number of cards (or slices) and of units that each gives, from `count` and the capacity `amount`."""
    replicas = labels.replicas
    if not amount:
        return count, replicas
    if not shared:
        return max(count, amount), 1
    if not count:
        if replicas == 1:
            reader.doubts.append(f"No label says how many cards provide the {amount} shared units, so one is assumed.")
            return 1, amount
        return ceiling(amount, replicas), replicas
    even = amount % count == 0
    # Missing units mean lost cards, unless most cards would be lost and another number of replicas fits too.
    if replicas > 1 and amount <= count * replicas and not even:
        return count, replicas
    if amount % replicas == 0 and count * replicas / 2 <= amount <= count * replicas and replicas > 1:
        return count, replicas
    per_card = amount // (count - 1) if not even and amount % (count - 1) == 0 else ceiling(amount, count)
    if replicas > 1:
        reader.doubts.append(f"The labels say {replicas} replicas of each card, the capacity says {per_card}.")
    elif not even:
        reader.doubts.append(f"{amount} units do not divide among {count} cards; {per_card} of each are assumed.")
    return count, per_card


def _count_single_mig(
    reader: LabelReader, labels: NvidiaLabels, profile: mig.MIGProfile, offered: _Offered
) -> tuple[list[Card], list[Unit]]:
    resource, amount = next(iter(offered.items()), (GPU, 0))
    fit = profile.per_card(labels.model)
    labelled_slices = labels.slices or labels.cards * fit
    shared = labels.strategy is not None or resource.endswith(".shared")
    shared |= 0 < labels.cards * fit < amount and amount % labelled_slices == 0
    slices, replicas = _divide(reader, labels, labelled_slices, amount, shared=shared)
    count = labels.cards or reader.plausible(ceiling(slices, fit), resource)
    vram_bytes = labels.slice_vram_bytes or profile.vram_bytes
    share = profile.share(labels.model) / replicas
    unit = Unit(resource, share, tuple(range(count)), slices * replicas, vram_bytes // replicas, replicas)
    return [labels.card] * count, [unit]


def _count_mixed_mig(
    reader: LabelReader, labels: NvidiaLabels, whole: _Offered, slices: _Offered
) -> tuple[list[Card], list[Unit]]:
    count, allocatable = labels.cards, reader.node.allocatable
    # Feature discovery labels each profile that exists, which distinguishes a failed profile from a removed one.
    described = {name for name in slices if f"{name.removesuffix('.shared')}.count" in reader.node.labels}
    old = {name: amount for name, amount in slices.items() if not (name in described or allocatable.get(name))}
    if described and old:
        current = {name: slices[name] for name in slices if name not in old}
        cards, units = _count_mixed_mig(reader, labels, whole, current)
        return cards, units + _leftover_units(reader, labels, old, len(cards))
    uncounted = replace(labels, count=None, machine_count=None)
    plain_cards, plain_units = _count_whole(reader, uncounted, whole) if whole else ([], [])
    units = [_mig_unit(reader, labels, name, amount, count - len(plain_cards)) for name, amount in slices.items()]
    needed = len(plain_cards) + math.ceil(sum(unit.share * unit.expected for unit in units))
    if not count:
        needed = max(needed, *(len(plain_cards) + _cards_for(unit, labels.model) for unit in units))
    if count and labels.card.vram_bytes:
        slices_bytes = sum((unit.vram_bytes or 0) * unit.expected for unit in units)
        needed = max(needed, len(plain_cards) + math.ceil(slices_bytes / (labels.card.vram_bytes * _ROUNDED_MEMORY)))
    if needed <= count or not count:
        total = reader.plausible(count or needed, "The MIG capacity")
        cut = tuple(range(len(plain_cards), total))
        return [labels.card] * total, plain_units + [replace(unit, cards=cut) for unit in units]

    # Resources of an earlier layout linger: the kubelet keeps their capacity, at first with nothing allocatable.
    gone = {name: amount for name, amount in (whole | slices).items() if not allocatable.get(name)}
    if gone and len(gone) < len(whole | slices):
        whole = {name: amount for name, amount in whole.items() if name not in gone}
        slices = {name: amount for name, amount in slices.items() if name not in gone}
        if slices:
            cards, units = _count_mixed_mig(reader, labels, whole, slices)
        else:
            cards, units = _count_whole(reader, labels, whole)
        return cards, units + _leftover_units(reader, labels, gone, len(cards))
    reader.doubts.append(
        f"The resources would take {needed} cards, but the node has {count}: some are left from an earlier MIG layout "
        "or are cut on demand, so the free capacity may not be obtainable under every resource name."
    )
    return [labels.card] * count, [replace(unit, cards=tuple(range(count))) for unit in (*plain_units, *units)]


def _leftover_units(reader: LabelReader, labels: NvidiaLabels, offered: _Offered, cards: int) -> list[Unit]:
    """Returns the units of an earlier MIG layout, which old pods may still hold."""
    if live := [name for name in offered if reader.node.allocatable.get(name)]:
        reader.doubts.append(f"{live[0]} does not fit the labels, so it is assumed to be from an earlier MIG layout.")
    units = (_mig_unit(reader, labels, name, amount, cards) for name, amount in offered.items() if name not in _WHOLE)
    return [replace(unit, cards=tuple(range(cards)), expected=0) for unit in units]


def _mig_unit(reader: LabelReader, labels: NvidiaLabels, resource: str, amount: int, cards: int) -> Unit:
    name = resource.removesuffix(".shared")
    profile = mig.resource_profile(name)
    assert profile is not None
    count = reader.number("slices", f"{name}.count")
    replicas = reader.number("slices", f"{name}.replicas") or 1
    if replicas == 1 and name != resource:
        most = count or max(0, cards) * profile.per_card(labels.model)
        replicas = ceiling(amount, most) if most else 1
    vram_bytes = reader.memory("slices", f"{name}.memory") or profile.vram_bytes
    expected = max(amount, (count or 0) * replicas)
    return Unit(resource, profile.share(labels.model) / replicas, (), expected, vram_bytes // replicas, replicas)


def _cards_for(unit: Unit, model: Model | None) -> int:
    profile = mig.resource_profile(unit.resource)
    return ceiling(unit.expected, unit.burst * (profile.per_card(model) if profile else 1))


SCHEME = Scheme(name="NVIDIA", discover=discover, counts=counts, label_prefixes=("nvidia.com/",))
