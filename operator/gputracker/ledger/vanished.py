"""Keeps counting a card that has dropped out of its node's capacity and labels, as one that fell off the bus does."""

import math
from collections.abc import Collection
from dataclasses import replace

from gputracker.ledger.checkpoint import Checkpoint
from gputracker.ledger.faults.fault import Fault, FaultRecords
from gputracker.ledger.faults.following import ended
from gputracker.ledger.inventory import Card, Inventory, Unit


def with_vanished_cards(
    reported: Inventory, checkpoint: Checkpoint, recovered: Collection[str], now: int
) -> tuple[Inventory, FaultRecords]:
    """`recovered` has the ids of the faults that an admin declares over. That confirms a lower number of cards.

    Those faults are ended in the memory that is returned, so that each confirms the loss of a card only once.
    """
    before, memory = checkpoint.inventory, checkpoint.memory
    missing = _missing(reported, before)
    if missing > 0 and before.vanished:
        confirmed = [fault for fault in faults_of_missing_cards(memory) if fault.id in recovered]
        missing -= sum(before.vanished if fault.of_node else 1 for fault in confirmed)
        faults = (ended(fault, now, "Admin") if fault in confirmed else fault for fault in memory.faults)
        memory = memory._replace(faults=tuple(faults))
    if missing <= 0:
        return reported, memory
    return _padded(reported, missing) if reported.cards else replace(reported, vanished=missing), memory


def faults_of_missing_cards(memory: FaultRecords) -> list[Fault]:
    return [fault for fault in memory.down_now if {"LostUnits", "NoneOffered"}.intersection(fault.signals)]


def _missing(reported: Inventory, before: Inventory) -> int:
    if not reported.cards:
        # Cards that are handed out in a way that is not counted, or that cannot be used, are flagged as such.
        is_flagged = reported.uncounted or reported.broken or reported.unreadable
        return 0 if is_flagged else len(before.cards) or before.vanished
    if not before.cards:
        return before.vanished - len(reported.cards) if _is_count_physical(reported) else 0
    # While labels lag behind a change of sharing, time slices pass for further cards of an unknown model.
    had, has = (sum(_is_alike(card, before.cards[0]) for card in one.cards) for one in (before, reported))
    if not has:
        return 0
    newly_missing = had - before.vanished - has
    return before.vanished + (0 if _sharing_explains(before, reported, had - before.vanished, has) else newly_missing)


def _is_alike(card: Card, other: Card) -> bool:
    """A labeller that starts or stops changes the model to or from None."""
    return card.vendor == other.vendor and (card.model == other.model or other.model is None)


def _sharing_explains(before: Inventory, reported: Inventory, had: int, has: int) -> bool:
    if had == has or before.schemes != reported.schemes:
        return True
    is_physical = _is_count_physical(before) and _is_count_physical(reported)
    if _layout(before) != _layout(reported):
        return not is_physical or "MIG" in before.sharing + reported.sharing or bool(reported.devices)
    # Without a label that counts cards, time slicing that is turned off divides the capacity evenly.
    return not is_physical and has < had and had % has == 0


def _is_count_physical(inventory: Inventory) -> bool:
    """Whether a source counts cards. Otherwise their number is worked out from the units on offer."""
    return "count" in inventory.evidence or not any(unit.expected for unit in inventory.units)


def _layout(inventory: Inventory) -> tuple[object, ...]:
    units = {(unit.resource, unit.share) for unit in inventory.units if unit.expected}
    return inventory.sharing, units, {device.share for device in inventory.devices}


def _padded(reported: Inventory, missing: int) -> Inventory:
    """The same inventory as if only the allocatable units had dropped, so that one mechanism finds the card."""
    present, last = len(reported.cards), reported.cards[-1]
    is_cut_into_units = any(unit.expected and present - 1 in unit.cards for unit in reported.units)
    if not (is_cut_into_units and _is_alike(last, reported.cards[0])):
        absent = replace(reported.cards[0], uuid=None, failed=True)
        return replace(reported, cards=(*reported.cards, *[absent] * missing), vanished=missing)

    def widened(unit: Unit) -> Unit:
        if present - 1 not in unit.cards:
            return unit
        expected = math.ceil(unit.expected * (len(unit.cards) + missing) / len(unit.cards))
        return replace(unit, cards=(*unit.cards, *range(present, present + missing)), expected=expected)

    cards = (*reported.cards, *[replace(last, uuid=None)] * missing)
    return replace(reported, cards=cards, units=tuple(map(widened, reported.units)), vanished=missing)
