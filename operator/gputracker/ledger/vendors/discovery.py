"""Asks every scheme for a node's cards, and makes one inventory of their answers."""

from collections.abc import Mapping
from dataclasses import replace

from gputracker.ledger.inventory import Inventory
from gputracker.ledger.records import Node
from gputracker.ledger.settings import ResourceRow
from gputracker.ledger.vendors import dra, guard, kubevirt, mig, nvidia, registry, table
from gputracker.ledger.vendors.scheme import NodeFacts, Scheme


def discover(facts: NodeFacts) -> Inventory:
    """The cards of a node, the units in which they are handed out, and the accelerators that nothing counts."""
    node, settings = facts.node, facts.settings
    offered = [name for name, amount in node.capacity.items() if amount > 0 and "/" in name]
    # A configured row comes before a vendor's module.
    configured = {row.resource: row for row in settings.resources if row.resource in node.capacity}
    if _mig_profiles_overlap(configured, facts):
        configured = {name: row for name, row in configured.items() if not mig.profile_in(name)}
    found: list[Inventory] = []
    speaking = {scheme.name for name in offered for scheme in registry.readers_of(name) if scheme.request is None}
    for scheme in (*table.schemes_of(configured.values()), *registry.SCHEMES):
        one = scheme.discover(facts) if scheme.discover else None
        if one and (one.cards or one.doubts or one.unreadable or one.broken):
            found.append(one)
        if one and (one.cards or one.broken):
            speaking.add(scheme.name)
            facts = _without_read(facts, scheme, one)
    unread = [name for name in offered if name in facts.node.capacity and guard.is_suspect(name, settings)]
    unread += [driver for driver in dra.unread_drivers(facts) if guard.is_suspect_driver(driver, settings)]
    if any(guard.is_silenced_card(name, settings) for name in offered):
        found = [one for one in found if one.advertised]  # The labels are of cards that the user has left out.
    whole = _joined(_without_repeats(found, node))
    return replace(whole, schemes=tuple(sorted(speaking)), uncounted=tuple(sorted(unread)))


def _mig_profiles_overlap(rows: Mapping[str, ResourceRow], facts: NodeFacts) -> bool:
    """Whether the configured MIG profiles would count the same cards more than once.

    A scheme that cuts slices on demand offers each profile as if it had all the cards to itself.
    """
    cards = sum(facts.node.capacity[name] / row.units_per_card for name, row in rows.items() if mig.profile_in(name))
    return bool(cards) and cards > (nvidia.describe(facts).count or cards)


def _without_read(facts: NodeFacts, scheme: Scheme, found: Inventory) -> NodeFacts:
    """A resource counts once. One that a device plugin hands out is read only if it became a unit."""
    node, units = facts.node, {unit.resource for unit in found.units}

    def is_read(name: str) -> bool:
        is_passed_over = scheme.request is None and name not in units and node.allocatable.get(name)
        return scheme.sizes(name) or (scheme.counts(name) and not is_passed_over)

    capacity = {name: amount for name, amount in node.capacity.items() if "/" not in name or not is_read(name)}
    return replace(facts, node=replace(node, capacity=capacity))


def _without_repeats(found: list[Inventory], node: Node) -> list[Inventory]:
    """DRA, a way of sharing, a plugin and mere labels may speak of the same cards: the first live one counts."""
    kept: list[Inventory] = []
    for one in sorted(found, key=lambda one: (not one.advertised, _is_stopped(one, node))):
        same = next((at for at, better in enumerate(kept) if _same_cards(better, one, node)), None)
        if same is None:
            kept.append(one)
        else:
            kept[same] = _merged(kept[same], one)
    return kept


def _is_stopped(inventory: Inventory, node: Node) -> bool:
    """The kubelet keeps the capacity of a plugin that another has replaced for five minutes."""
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


def _merged(better: Inventory, other: Inventory) -> Inventory:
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


def _joined(found: list[Inventory]) -> Inventory:
    whole, *others = found or [Inventory()]
    for one in others:
        first = len(whole.cards)
        modes = dict.fromkeys(part.sharing for part in (whole, one) if part.cards and part.sharing != "None")
        whole = Inventory(
            cards=whole.cards + one.cards,
            units=whole.units + tuple(replace(u, cards=tuple(first + i for i in u.cards)) for u in one.units),
            devices=whole.devices + tuple(replace(device, card=first + device.card) for device in one.devices),
            sharing=",".join(modes) or "None",
            evidence=tuple(sorted({*whole.evidence, *one.evidence})),
            driver_version=whole.driver_version or one.driver_version,
            cuda_version=whole.cuda_version or one.cuda_version,
            doubts=whole.doubts + one.doubts,
            unreadable=whole.unreadable or one.unreadable,
            broken=whole.broken or one.broken,
        )
    return whole
