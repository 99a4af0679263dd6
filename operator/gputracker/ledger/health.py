"""Which of a node's cards do not work: those that it does not offer, and those that a fault is remembered of."""

from collections.abc import Collection
from dataclasses import replace

from gputracker.ledger.faults.fault import FaultRecords, places
from gputracker.ledger.faults.following import FLAPPING, Followed
from gputracker.ledger.faults.sightings import Scene
from gputracker.ledger.inventory import Inventory


def unhealthy_cards(known: Followed, scene: Scene, before: Collection[int]) -> tuple[int, ...]:
    # A node that is not Ready keeps its last known cards, which are free but cannot be scheduled.
    faults = (one for one in known.memory.down_now if one.signals[0] != "NodeNotReady")
    remembered = {at for one in faults for at in places(one, scene.cards)}
    return tuple(sorted(remembered.union(before if scene.away else known.blame.missing)))


def broken_on_offer(known: Followed, scene: Scene) -> set[int]:
    """The named cards that have failed, though the device plugin has never taken their units away."""
    faults = (one for one in known.memory.down_now if not (one.of_node or one.guess or "LostUnits" in one.signals))
    return {at for one in faults for at in places(one, scene.cards)} - known.blame.missing


def steadied(inventory: Inventory, memory: FaultRecords) -> Inventory:
    """A card whose listing flaps stays failed in the checkpoint, which would else be written with every flap."""
    flapping = {
        at
        for one in memory.down_now
        if one.relapses >= FLAPPING and {"DeviceTaint", "PluginUnhealthy"}.intersection(one.signals)
        for at in places(one, inventory.cards)
    }
    if not flapping:
        return inventory
    cards = (replace(card, failed=True) if at in flapping else card for at, card in enumerate(inventory.cards))
    devices = (replace(one, tainted=True) if one.card in flapping else one for one in inventory.devices)
    return replace(inventory, cards=tuple(cards), devices=tuple(devices))
