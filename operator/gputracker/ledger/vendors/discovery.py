"""Asks every scheme for a node's cards, and makes one inventory of their answers."""

from collections.abc import Mapping
from dataclasses import replace

from gputracker.ledger.inventory import Inventory
from gputracker.ledger.records import Node
from gputracker.ledger.settings import ResourceRow
from gputracker.ledger.vendors import dra, guard, kubevirt, mig, nvidia, registry, table
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme


def discover(facts: DiscoveryInput) -> Inventory:
    """Returns a node's cards, the units in which they are handed out, and the accelerators that nothing counts."""
    node, settings = facts.node, facts.settings
    offered = [name for name, amount in node.capacity.items() if amount > 0 and "/" in name]
    # A configured row overrides a vendor's module.
    configured = {row.resource: row for row in settings.resources if row.resource in node.capacity}
    if _mig_profiles_overlap(configured, facts):
        configured = {name: row for name, row in configured.items() if not mig.profile_in(name)}
    inventories: list[Inventory] = []
    active_schemes = {scheme.name for name in offered for scheme in registry.readers_of(name) if scheme.request is None}
    for scheme in (*table.schemes_of(configured.values()), *registry.SCHEMES):
        inventory = scheme.discover(facts) if scheme.discover else None
        if inventory and (inventory.cards or inventory.doubts or inventory.unreadable or inventory.broken):
            inventories.append(inventory)
        if inventory and (inventory.cards or inventory.broken):
            active_schemes.add(scheme.name)
            facts = _remove_read_resources(facts, scheme, inventory)
    unread = [name for name in offered if name in facts.node.capacity and guard.must_be_counted(name, settings)]
    unread += [driver for driver in dra.unread_drivers(facts) if guard.is_suspect_driver(driver, settings)]
    if any(guard.is_silenced_card(name, settings) for name in offered):
        # Without capacity, the labels describe the cards that the user has chosen to ignore.
        inventories = [inventory for inventory in inventories if inventory.advertised]
    whole = _concatenate(_merge_duplicates(inventories, node))
    return replace(whole, schemes=tuple(sorted(active_schemes)), uncounted=tuple(sorted(unread)))


def _mig_profiles_overlap(rows: Mapping[str, ResourceRow], facts: DiscoveryInput) -> bool:
    """Returns whether the configured MIG profiles would count the same cards more than once.

    A scheme that cuts slices on demand offers each profile as if it had all the cards to itself.
    """
    cards = sum(facts.node.capacity[name] / row.units_per_card for name, row in rows.items() if mig.profile_in(name))
    return bool(cards) and cards > (nvidia.describe(facts).count or cards)


def _remove_read_resources(facts: DiscoveryInput, scheme: Scheme, inventory: Inventory) -> DiscoveryInput:
    """Removes the resources that the scheme has read from the capacity, so that no other scheme counts them again.

    An allocatable resource of a device plugin is read only if it became a unit.
    """
    node, units = facts.node, {unit.resource for unit in inventory.units}

    def is_read(name: str) -> bool:
        is_passed_over = scheme.request is None and name not in units and node.allocatable.get(name)
        return scheme.sizes(name) or (scheme.counts(name) and not is_passed_over)

    capacity = {name: amount for name, amount in node.capacity.items() if "/" not in name or not is_read(name)}
    return replace(facts, node=replace(node, capacity=capacity))


def _merge_duplicates(inventories: list[Inventory], node: Node) -> list[Inventory]:
    """Merges the inventories that describe the same cards, preferring the first whose plugin or driver is running.

    DRA, a sharing scheme, a device plugin and the labels may all describe the same cards.
    """
    kept: list[Inventory] = []
    for other in sorted(inventories, key=lambda other: (not other.advertised, _is_stopped(other, node))):
        same = next((position for position, better in enumerate(kept) if _same_cards(better, other, node)), None)
        if same is None:
            kept.append(other)
        else:
            kept[same] = _merge(kept[same], other)
    return kept


def _is_stopped(inventory: Inventory, node: Node) -> bool:
    """Returns whether nothing is allocatable. The kubelet keeps a stopped plugin's capacity for five minutes."""
    if inventory.units:
        return not any(node.allocatable.get(unit.resource) for unit in inventory.units)
    return not inventory.devices and all(card.failed for card in inventory.cards)


def _same_cards(better: Inventory, other: Inventory, node: Node) -> bool:
    if not (better.cards and other.cards):
        return False
    first, second, as_many = better.cards[0], other.cards[0], len(better.cards) == len(other.cards)
    if first.vendor is None:
        return bool(first.scheme) or (as_many and not other.advertised)
    if first.vendor.casefold() != (second.vendor or "").casefold():
        return False
    if not other.advertised or better.devices or other.devices or first.scheme or second.scheme:
        return True
    if better.sharing in kubevirt.SHARING:
        # Feature discovery does not see a card that is bound to a virtual machine.
        return _is_stopped(other, node) and (as_many or second.model is None)
    # Two plugins offer different cards, unless a label says that there are no more, or one of them has just left.
    return as_many and ("count" in other.evidence or (_is_stopped(other, node) and second.model is None))


def _merge(better: Inventory, other: Inventory) -> Inventory:
    if not better.cards[0].model and (labelled := other.cards[0]).model:
        vendor, model = labelled.vendor, labelled.model
        cards = (
            replace(card, vendor=vendor, model=model, vram_bytes=card.vram_bytes or labelled.vram_bytes)
            for card in better.cards
        )
        better = replace(better, cards=tuple(cards), evidence=tuple(sorted({*better.evidence, *other.evidence})))
    # Pods may still hold the other's units.
    everywhere = tuple(range(len(better.cards)))
    leftovers = (replace(unit, cards=everywhere, expected=0) for unit in other.units if other.advertised)
    return replace(better, units=(*better.units, *leftovers))


def _concatenate(inventories: list[Inventory]) -> Inventory:
    whole, *others = inventories or [Inventory()]
    for inventory in others:
        first = len(whole.cards)
        modes = dict.fromkeys(part.sharing for part in (whole, inventory) if part.cards and part.sharing != "None")
        units = (replace(unit, cards=tuple(first + index for index in unit.cards)) for unit in inventory.units)
        whole = Inventory(
            cards=whole.cards + inventory.cards,
            units=whole.units + tuple(units),
            devices=whole.devices + tuple(replace(device, card=first + device.card) for device in inventory.devices),
            sharing=",".join(modes) or "None",
            evidence=tuple(sorted({*whole.evidence, *inventory.evidence})),
            driver_version=whole.driver_version or inventory.driver_version,
            cuda_version=whole.cuda_version or inventory.cuda_version,
            doubts=whole.doubts + inventory.doubts,
            unreadable=whole.unreadable or inventory.unreadable,
            broken=whole.broken or inventory.broken,
        )
    return whole
