"""Decides which of a node's cards are unhealthy: those that it does not offer, and those with an open fault."""

from collections.abc import Collection
from dataclasses import replace

from gputracker.ledger.faults.fault import FaultRecords, places
from gputracker.ledger.faults.reports import NodeObservation
from gputracker.ledger.faults.updates import FLAPPING_RELAPSES, FaultUpdate
from gputracker.ledger.inventory import Inventory


def unhealthy_cards(updated: FaultUpdate, scene: NodeObservation, before: Collection[int]) -> tuple[int, ...]:
    # The cards of a node that is not Ready keep their last known health. They may be unallocated, but are not free.
    faults = (fault for fault in updated.records.open_failures if fault.signals[0] != "NodeNotReady")
    faulty = {index for fault in faults for index in places(fault, scene.cards)}
    return tuple(sorted(faulty.union(before if scene.away else updated.blame.missing)))


def unhealthy_but_offered(updated: FaultUpdate, scene: NodeObservation) -> set[int]:
    """Returns the cards that a source names as failed, but whose units the device plugin still offers."""
    faults = (
        fault
        for fault in updated.records.open_failures
        if not (fault.of_node or fault.guess or "LostUnits" in fault.signals)
    )
    return {index for fault in faults for index in places(fault, scene.cards)} - updated.blame.missing


def with_flapping_cards_failed(inventory: Inventory, records: FaultRecords) -> Inventory:
    """Marks each card with a flapping fault as failed, so that the checkpoint is not rewritten with every flap."""
    flapping = {
        index
        for fault in records.open_failures
        if fault.relapses >= FLAPPING_RELAPSES and {"DeviceTaint", "PluginUnhealthy"}.intersection(fault.signals)
        for index in places(fault, inventory.cards)
    }
    if not flapping:
        return inventory
    cards = (replace(card, failed=True) if index in flapping else card for index, card in enumerate(inventory.cards))
    devices = (replace(device, tainted=True) if device.card in flapping else device for device in inventory.devices)
    return replace(inventory, cards=tuple(cards), devices=tuple(devices))
