"""Works out how much of a node's cards is unallocated."""

from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import reduce
from operator import or_

from gputracker.ledger.account import Amount, amount_of, least, remainder, total_of
from gputracker.ledger.inventory import NONE, WHOLE, Inventory, unit_groups
from gputracker.ledger.records import Resources

# What one allocation holds of one card: the resource or DRA device, its number of units, the card, and the amount.
Taken = tuple[str | None, int, int | None, Amount]


def available(inventory: Inventory, usable: Collection[int], allocatable: Resources, taken: Sequence[Taken]) -> Amount:
    """Returns the amount of the unallocated units, but no more than the `usable` cards minus what is allocated.

    `usable` has the healthy, managed cards. `taken` must leave out what is known to be on a card that is not managed.
    """
    cards = inventory.cards
    allocated_units: Counter[str | None] = Counter()
    for resource, count, _, _ in taken:
        allocated_units[resource] += count
    groups = unit_groups(inventory)
    offers = []
    for indices, units in groups.items():
        resources = {unit.resource for unit in units}
        working = [amount_of(cards[index], WHOLE) for index in indices if index in usable]
        spare = remainder(total_of(working), total_of(amount for name, _, _, amount in taken if name in resources))
        unallocated = [
            (unit, max(0, allocatable.get(unit.resource, 0) - allocated_units[unit.resource])) for unit in units
        ]
        if len({(cards[index].vram_bytes, cards[index].gflops) for index in indices}) == 1:
            offered = total_of(
                amount_of(cards[indices[0]], unit.share, count, unit.vram_bytes) for unit, count in unallocated
            )
        else:
            share = sum((unit.share * count for unit, count in unallocated), NONE)
            offered = _scale_to_share(spare, share)
        offers.append(least(offered, spare))
    counted = {index for indices in groups for index in indices}
    for index in usable:
        if index not in counted:
            on_card = [(count, amount) for _, count, card, amount in taken if card == index]
            slots = cards[index].slots
            if slots is None or sum(count for count, _ in on_card) < slots:
                covered = amount_of(cards[index], cards[index].covered)
                spare = remainder(covered, total_of(amount for _, amount in on_card))
                offers.append(_unblocked_part(inventory, index, spare, taken))
    # An allocation on a named card that has failed takes nothing from the other cards.
    allocated = total_of(amount for _, _, card, amount in taken if card is None or card in counted or card in usable)
    return least(total_of(offers), remainder(total_of(amount_of(cards[index], WHOLE) for index in usable), allocated))


def _unblocked_part(inventory: Inventory, index: int, spare: Amount, taken: Sequence[Taken]) -> Amount:
    """Limits `spare` to the card's DRA devices that are not tainted and overlap no allocated device."""
    devices = [device for device in inventory.devices if device.card == index]
    if not any(device.tainted or device.places for device in devices):
        return spare
    allocated = {name for name, _, _, _ in taken}
    places = reduce(or_, (device.places for device in devices if device.name in allocated), 0)
    shares = {
        device.name: device.share
        for device in devices
        if not device.tainted and (device.name in allocated or not device.places & places)
    }
    left = sum(shares.values(), NONE) - sum(amount.gpus for name, _, _, amount in taken if name in shares)
    return least(spare, amount_of(inventory.cards[index], max(NONE, left)))


def _scale_to_share(spare: Amount, share: Fraction) -> Amount:
    """Scales memory and compute down to `share`, when it is unknown which cards of several models are allocated."""
    part = min(WHOLE, share / spare.gpus) if spare.gpus else NONE
    return Amount(share, spare.vram_bytes and int(spare.vram_bytes * part), spare.gflops and int(spare.gflops * part))
