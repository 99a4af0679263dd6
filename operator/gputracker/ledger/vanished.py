"""Keeps counting a card that has dropped out of its node's capacity and labels, as one that fell off the bus does."""

import math
from collections.abc import Collection
from dataclasses import replace

from gputracker.ledger.checkpoint import Checkpoint
from gputracker.ledger.faults.fault import Fault, FaultRecords
from gputracker.ledger.faults.updates import end_fault
from gputracker.ledger.inventory import Card, Inventory, Unit


def with_vanished_cards(
    reported: Inventory, checkpoint: Checkpoint, recovered: Collection[str], now: int
) -> tuple[Inventory, FaultRecords]:
    """Returns the inventory with the vanished cards added back, and the node's fault records.

    `recovered` has the ids of the faults that an admin has declared over, which confirms that a card was removed. Those
    faults are ended in the returned records, so that each confirms a removal only once.
    """
    before, records = checkpoint.inventory, checkpoint.memory
    missing = _count_missing(reported, before)
    if missing > 0 and before.vanished:
        confirmed = [fault for fault in faults_of_missing_cards(records) if fault.id in recovered]
        missing -= sum(before.vanished if fault.of_node else 1 for fault in confirmed)
        faults = (end_fault(fault, now, "Admin") if fault in confirmed else fault for fault in records.faults)
        records = records._replace(faults=tuple(faults))
    if missing <= 0:
        return reported, records
    return _add_missing_cards(reported, missing) if reported.cards else replace(reported, vanished=missing), records


def faults_of_missing_cards(records: FaultRecords) -> list[Fault]:
    return [fault for fault in records.open_failures if {"LostUnits", "NoneOffered"}.intersection(fault.signals)]


def _count_missing(reported: Inventory, before: Inventory) -> int:
    if not reported.cards:
        # Uncounted and misconfigured cards have not vanished. They are flagged under their own reason.
        is_flagged = reported.uncounted or reported.broken or reported.unreadable
        return 0 if is_flagged else len(before.cards) or before.vanished
    if not before.cards:
        return before.vanished - len(reported.cards) if _is_count_physical(reported) else 0
    # While labels lag behind a change of sharing, time slices look like extra cards of an unknown model.
    had, has = (sum(_is_alike(card, before.cards[0]) for card in cards) for cards in (before.cards, reported.cards))
    if not has:
        return 0
    newly_missing = had - before.vanished - has
    return before.vanished + (0 if _sharing_explains(before, reported, had - before.vanished, has) else newly_missing)


def _is_alike(card: Card, other: Card) -> bool:
    """Returns whether two cards have one vendor and model. `other` lacks a model if no labeller was running."""
    return card.vendor == other.vendor and (card.model == other.model or other.model is None)


def _sharing_explains(before: Inventory, reported: Inventory, had: int, has: int) -> bool:
    """Returns whether the number of cards is unchanged, or a change in how they are shared explains the new number."""
    if had == has or before.schemes != reported.schemes:
        return True
    is_physical = _is_count_physical(before) and _is_count_physical(reported)
    if _layout(before) != _layout(reported):
        return not is_physical or "MIG" in before.sharing + reported.sharing or bool(reported.devices)
    # Without a label that counts cards, time slicing that is turned off divides the capacity evenly.
    return not is_physical and has < had and had % has == 0


def _is_count_physical(inventory: Inventory) -> bool:
    """Returns whether a source counts the cards. Otherwise their number is worked out from the offered units."""
    return "count" in inventory.evidence or not any(unit.expected for unit in inventory.units)


def _layout(inventory: Inventory) -> tuple[object, ...]:
    units = {(unit.resource, unit.share) for unit in inventory.units if unit.expected}
    return inventory.sharing, units, {device.share for device in inventory.devices}


def _add_missing_cards(reported: Inventory, missing: int) -> Inventory:
    """Appends the missing cards as if only `allocatable` had dropped, so that they are detected like any lost card."""
    present, last = len(reported.cards), reported.cards[-1]
    is_cut_into_units = any(unit.expected and present - 1 in unit.cards for unit in reported.units)
    if not (is_cut_into_units and _is_alike(last, reported.cards[0])):
        absent = replace(reported.cards[0], uuid=None, failed=True)
        return replace(reported, cards=(*reported.cards, *[absent] * missing), vanished=missing)

    def widen(unit: Unit) -> Unit:
        if present - 1 not in unit.cards:
            return unit
        expected = math.ceil(unit.expected * (len(unit.cards) + missing) / len(unit.cards))
        return replace(unit, cards=(*unit.cards, *range(present, present + missing)), expected=expected)

    cards = (*reported.cards, *[replace(last, uuid=None)] * missing)
    return replace(reported, cards=cards, units=tuple(map(widen, reported.units)), vanished=missing)
