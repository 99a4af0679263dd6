"""Works out how many cards a node fails to offer, and infers which they are when no source names them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from gputracker.ledger.faults.fault import Fault, places
from gputracker.ledger.faults.reports import NodeObservation, SignalReport, are_other_addresses
from gputracker.ledger.inventory import NONE, unit_groups
from gputracker.ledger.records import PodKey


class AttributionHints(NamedTuple):
    """What helps to infer which card has failed."""

    # The cards that were unhealthy when the node was last counted.
    before: Collection[int]
    # The cards that each pod is believed to hold.
    held: Mapping[PodKey, Collection[int]]


class CardAttribution(NamedTuple):
    # The sightings, each with its cards filled in.
    sightings: list[SignalReport]
    # The cards that Kubernetes does not offer.
    missing: frozenset[int]
    # The missing cards whose resource has no allocatable unit at all. A stopped device plugin looks the same.
    silent: frozenset[int]


def attribute_to_cards(
    scene: NodeObservation, reported: Sequence[SignalReport], open_faults: Sequence[Fault], hints: AttributionHints
) -> CardAttribution:
    """Assigns each sighting to a card, and adds a sighting for each card that the node fails to offer.

    Missing units show how many cards have failed, but not which. The likeliest are, in this order: a card that a source
    names, one whose pod reports an unhealthy device, one that was unhealthy before, and an unallocated one.
    """
    cards = scene.cards
    failed = {index for index, card in enumerate(cards) if card.failed}
    failures = [sighting for sighting in reported if sighting.fails_card]
    unnamed = [sighting for sighting in failures if not sighting.cards]
    identified = {index for sighting in failures for index in sighting.cards}
    certain = (fault for fault in open_faults if not (fault.of_node or fault.guess))
    identified.update(index for fault in certain for index in places(fault, cards))
    suspected = {index for sighting in unnamed if sighting.pod for index in hints.held.get(sighting.pod.key, ())}
    allocated = {index for indices in hints.held.values() for index in indices}
    ranking = sorted(
        range(len(cards)),
        key=lambda index: (
            index not in failed,
            index not in identified,
            index not in suspected,
            index not in hints.before,
            index in allocated,
            -index,
        ),
    )
    missing, silent = _find_missing_cards(scene, ranking, failed)
    sightings = [sighting for sighting in reported if sighting.cards or sighting.of_node]
    sightings += _guess_cards(unnamed, scene, open_faults, ranking, identified | missing - silent)
    if not scene.unjudged:
        tainted = {index for sighting in failures if sighting.signal == "DeviceTaint" for index in sighting.cards}
        sightings += _report_lost_cards(scene, missing - silent - tainted)
    return CardAttribution(sightings, frozenset(missing), frozenset(silent))


def _find_missing_cards(scene: NodeObservation, ranking: Sequence[int], failed: set[int]) -> tuple[set[int], set[int]]:
    """Returns `Blame.missing` and `Blame.silent`."""
    if scene.away:
        return set(), set(ranking)
    missing, allocatable = set(failed), scene.node.allocatable
    silent = set(failed) if len(failed) == len(ranking) and not scene.inventory.devices else set()
    # On a node that is not fully counted, a missing unit may have moved to a sharing scheme that is not supported.
    for cards, units in () if scene.unjudged else unit_groups(scene.inventory).items():
        offered = [min(unit.expected, max(0, allocatable.get(unit.resource, 0))) for unit in units]
        if not (short := [count for unit, count in zip(units, offered, strict=True) if count < unit.expected]):
            continue
        expected = sum((unit.share * unit.expected for unit in units), NONE)
        working = sum((unit.share * count for unit, count in zip(units, offered, strict=True)), NONE)
        count = min(round(len(cards) * (1 - working / expected)), len(cards) - math.ceil(working))
        lost = [index for index in ranking if index in cards][: max(0, count)]
        missing.update(lost)
        if not any(short):
            silent.update(lost)
    return missing, silent


def _guess_cards(
    unnamed: Sequence[SignalReport],
    scene: NodeObservation,
    open_faults: Sequence[Fault],
    ranking: Sequence[int],
    unhealthy: set[int],
) -> Iterator[SignalReport]:
    """Gives each sighting the first card of `ranking` that it could be about, preferring an unhealthy one."""
    placed = [(index, fault) for fault in open_faults for index in places(fault, scene.cards)]
    index_by_uuid = {fault.uuid: index for index, fault in placed if fault.uuid}
    addresses = {index: fault.pci_address for index, fault in placed if fault.pci_address}
    ranking = sorted(ranking, key=lambda index: index not in unhealthy)
    for sighting in unnamed:
        candidates = [
            index
            for index in ranking
            if not sighting.uuid or not (index in index_by_uuid.values() or scene.cards[index].uuid)
            if not are_other_addresses(sighting.pci_address, addresses.get(index, ""))
        ]
        with_its_address = [index for index in candidates if sighting.pci_address and index in addresses]
        if (index := index_by_uuid.get(sighting.uuid, next(iter(with_its_address or candidates), None))) is not None:
            if sighting.uuid:
                index_by_uuid[sighting.uuid] = index
            if sighting.pci_address:
                addresses[index] = sighting.pci_address
            yield sighting._replace(cards=(index,), guess=True)


def _report_lost_cards(scene: NodeObservation, lost: set[int]) -> Iterator[SignalReport]:
    for index in sorted(lost):
        # A card that has dropped out of the vendor's list is appended without a UUID, so its index is a guess.
        is_listed = scene.cards[index].failed and scene.cards[index].scheme and scene.cards[index].uuid
        yield (
            SignalReport("PluginUnhealthy", (index,)) if is_listed else SignalReport("LostUnits", (index,), guess=True)
        )
