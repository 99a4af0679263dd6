"""Updates a node's faults each time that the node is counted: opens them, adds signals to them and ends them."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gputracker.ledger.checkpoint import GRACE_SECONDS
from gputracker.ledger.faults.attribution import AttributionHints, CardAttribution, attribute_to_cards
from gputracker.ledger.faults.fault import Fault, FaultRecords, SuppressedSignal, is_replaced, places
from gputracker.ledger.faults.recovery import ended_at, recovery
from gputracker.ledger.faults.reports import (
    NodeObservation,
    SignalReport,
    are_other_addresses,
    moment,
    reported_signals,
)
from gputracker.ledger.faults.signals import rank, signal
from gputracker.ledger.readings import CardReading

# A fault that returns within FLAP_SECONDS is reopened. After FLAPPING such returns it is flapping, and then it ends
# only after its signals have been absent for FLAP_SECONDS.
FLAP_SECONDS, FLAPPING_RELAPSES = 30, 2
# A node's records keep this many ended faults.
MOST_ENDED = 20
# A new node may take this long to get its driver and its device plugin.
_JOINING_SECONDS = 1800

# The `until` of each `SuppressedSignal`, by its card and signal.
_Suppressions = dict[tuple[int | None, str], int | None]


class FaultUpdate(NamedTuple):
    records: FaultRecords
    blame: CardAttribution


def update_faults(before: FaultRecords, scene: NodeObservation, hints: AttributionHints, now: int) -> FaultUpdate:
    """Returns the node's fault records, updated with what the sources report now."""
    records = _note_boot(before, scene, now)
    faults = [
        end_fault(fault, now, "Replaced") if fault.end is None and is_replaced(fault, scene.cards) else fault
        for fault in records.faults
    ]
    reported = list(reported_signals(scene))
    suppressed = _update_suppressions(records.spent, reported, scene, now)
    active = [sighting for sighting in reported if not _is_suppressed(sighting, suppressed, records.booted or 0)]
    blame = attribute_to_cards(scene, active, [fault for fault in faults if fault.end is None and fault.is_down], hints)
    sightings_by_key: defaultdict[Hashable, list[SignalReport]] = defaultdict(list)
    for sighting in _adjust_node_outages(blame, scene, faults, now):
        sightings_by_key[_fault_key(sighting.signal, sighting.cards, of_node=sighting.of_node)].append(sighting)
        if signal(sighting.signal).nature == "event":
            suppressed[_suppression_key(sighting)] = sighting.last
    faults = _apply_sightings(faults, sightings_by_key, scene, now)
    records = records._replace(spent=_as_records(suppressed))
    for position, fault in enumerate(faults):
        if fault.end is None:
            current = sightings_by_key.get(_key_of_fault(fault, scene), [])
            faults[position] = fault = _end_if_over(fault, current, scene, FaultUpdate(records, blame), now)
            if fault.recovery in ("Admin", "Momentary"):
                suppressed |= _suppressions_after(fault, current, scene, now)
    return FaultUpdate(records._replace(faults=_drop_old_faults(faults, now), spent=_as_records(suppressed)), blame)


def next_change_at(records: FaultRecords, scene: NodeObservation, now: int) -> int | None:
    """Returns the next time at which a fault may change though nothing in the cluster does, or None."""
    open_faults = [fault for fault in records.faults if fault.end is None]
    times = [fault.clear_since + FLAP_SECONDS for fault in open_faults if fault.clear_since]
    times += [fault.start + GRACE_SECONDS for fault in open_faults if fault.tentative]
    return min((time for time in (*times, _joined_at(scene)) if time > now), default=None)


def _note_boot(records: FaultRecords, scene: NodeObservation, now: int) -> FaultRecords:
    """Records the node's boot id. After a reboot, marks the open faults' signals and clears the suppressions."""
    boot_id = scene.node.boot_id or records.boot_id
    if records.boot_id and boot_id != records.boot_id:
        faults = (fault._replace(rebooted=fault.signals) if fault.end is None else fault for fault in records.faults)
        return records._replace(faults=tuple(faults), boot_id=boot_id, booted=now, spent=())
    if records.booted is None:
        # The boot time is unknown, but it was before the node last became Ready.
        ready = scene.condition("Ready")
        return records._replace(boot_id=boot_id, booted=min(now, (moment(ready.since) if ready else 0) or 0))
    return records._replace(boot_id=boot_id)


def _as_records(suppressed: _Suppressions) -> tuple[SuppressedSignal, ...]:
    return tuple(SuppressedSignal(*key, until) for key, until in suppressed.items())


def _suppression_key(sighting: SignalReport) -> tuple[int | None, str]:
    return None if sighting.of_node or sighting.guess or not sighting.cards else sighting.cards[0], sighting.signal


def _update_suppressions(
    suppressed: Sequence[SuppressedSignal], reported: Sequence[SignalReport], scene: NodeObservation, now: int
) -> _Suppressions:
    """Returns the suppressions, giving an end time to each open-ended one whose source has stopped reporting."""
    updated = {(card, code): until for card, code, until in suppressed}
    reported_keys = set(map(_suppression_key, reported))
    for card, code, until in suppressed:
        has_reading = card is not None and card < len(scene.cards) and scene.reading_of(card)
        if until is None and (card, code) not in reported_keys and (has_reading or not signal(code).needs_readings):
            updated[card, code] = now
    return updated


def _is_suppressed(sighting: SignalReport, suppressed: _Suppressions, booted: int) -> bool:
    until = suppressed.get(_suppression_key(sighting), 0)
    return until is None or (sighting.last is not None and (sighting.last <= until or sighting.last < booted))


def _suppressions_after(
    fault: Fault, current: Sequence[SignalReport], scene: NodeObservation, now: int
) -> _Suppressions:
    """Returns the suppressions that keep a fault which has just ended from opening again.

    A gauge keeps its last error after a reset, and its reading may be missing just now. So the fault's signals from
    exporters are suppressed even if they are not among the current sightings.
    """
    from_exporters = [code for code in fault.signals if signal(code).needs_readings]
    return {(index, code): None for index in places(fault, scene.cards) for code in from_exporters} | {
        _suppression_key(sighting): now if signal(sighting.signal).nature == "event" else None for sighting in current
    }


def _joined_at(scene: NodeObservation) -> int:
    """Returns the time before which a new node is not expected to work, or 0 if it offers its cards or has none."""
    has_served = scene.inventory.advertised or not scene.cards
    return 0 if has_served else (moment(scene.node.created) or 0) + _JOINING_SECONDS


def _adjust_node_outages(
    blame: CardAttribution, scene: NodeObservation, faults: Sequence[Fault], now: int
) -> list[SignalReport]:
    """Returns the sightings, adjusted for what affects the whole node.

    Adds NoneOffered for cards of which no unit is allocatable, drops NodeNotReady while a new node starts up, and turns
    NodeNotReady into Maintenance if the work was planned.
    """
    is_joining = now < _joined_at(scene)
    sightings = [sighting for sighting in blame.sightings if not (sighting.signal == "NodeNotReady" and is_joining)]
    open_faults = [fault for fault in faults if fault.end is None]
    open_causes = {fault.signals[0] for fault in open_faults if not fault.tentative}
    explained = {index for sighting in sightings if sighting.fails_card for index in sighting.cards}
    explained.update(index for fault in open_faults if fault.is_down and not fault.of_node for index in fault.cards)
    should_offer_cards = scene.node.ready and not (scene.unjudged or is_joining or scene.in_maintenance)
    if blame.silent - explained and (should_offer_cards or "NoneOffered" in open_causes):
        sightings.append(SignalReport("NoneOffered", tuple(sorted(blame.silent)), of_node=True))
    if scene.in_maintenance and "NodeNotReady" not in open_causes:
        for position, sighting in enumerate(sightings):
            if sighting.signal == "NodeNotReady":
                sightings[position] = sighting._replace(signal="Maintenance")
    return [sighting for sighting in sightings if sighting.cards or sighting.signal in open_causes]


def _fault_key(code: str, cards: Sequence[int], *, of_node: bool) -> Hashable:
    """Returns a key that the sightings of one fault share. All signals that make one card unhealthy share a key."""
    return (None, code) if of_node else (cards[0], "" if signal(code).severity == "Down" else code)


def _key_of_fault(fault: Fault, scene: NodeObservation) -> Hashable:
    indices = places(fault, scene.cards)
    return _fault_key(fault.signals[0], indices, of_node=fault.of_node) if indices or fault.of_node else fault.id


def _apply_sightings(
    faults: list[Fault], sightings_by_key: dict[Hashable, list[SignalReport]], scene: NodeObservation, now: int
) -> list[Fault]:
    """Adds each group of sightings to an open fault, reopens a fault that has just ended, or opens a new one."""
    # For each key, the position of its open fault, or else of the fault that ended last.
    positions = {
        _key_of_fault(fault, scene): position
        for position, fault in sorted(enumerate(faults), key=lambda pair: (pair[1].end is None, pair[1].end))
    }
    # The open faults whose card was inferred, and for which nothing is reported any more.
    guessed = [
        position
        for key, position in positions.items()
        if faults[position].end is None and faults[position].guess and key not in sightings_by_key
    ]
    for key, sightings in sightings_by_key.items():
        previous = faults[positions[key]] if key in positions else None
        start = _start_time(sightings, previous, faults, scene, now)
        if previous and previous.end is None:
            faults[positions[key]] = _add_sightings(previous, sightings, scene)
        elif sightings[0].fails_card and (position := _find_guessed_fault(guessed, faults, sightings)) is not None:
            # The inferred card was wrong, or a source has now identified the card.
            guessed.remove(position)
            moved = faults[position]._replace(cards=sightings[0].cards, node_cards=len(scene.cards))
            faults[position] = _add_sightings(moved, sightings, scene)
        elif previous and _is_relapse(previous, start) and not _is_of_another_card(previous, sightings):
            reopened = previous._replace(end=None, recovery="", relapses=previous.relapses + 1)
            faults[positions[key]] = _add_sightings(reopened, sightings, scene)
        else:
            faults.append(_add_sightings(_open_fault(sightings[0], start, scene, faults), sightings, scene))
    return faults


def _is_relapse(fault: Fault, start: int) -> bool:
    return (
        fault.recovery == "Withdrawn"
        and fault.relapses < FLAPPING_RELAPSES
        and start - (fault.end or 0) <= FLAP_SECONDS
    )


def _find_guessed_fault(
    guessed: Sequence[int], faults: Sequence[Fault], sightings: Sequence[SignalReport]
) -> int | None:
    """Among the faults whose card was a guess, returns the first that could be on the card now reported."""
    return next((position for position in guessed if not _is_of_another_card(faults[position], sightings)), None)


def _is_of_another_card(fault: Fault, sightings: Sequence[SignalReport]) -> bool:
    """Returns whether the sightings name a UUID or a PCI address that is not the fault's."""
    uuids = {sighting.uuid for sighting in sightings if sighting.uuid}
    has_other_uuid = bool(uuids and fault.uuid) and fault.uuid not in uuids
    return has_other_uuid or any(are_other_addresses(fault.pci_address, sighting.pci_address) for sighting in sightings)


def _start_time(
    sightings: Sequence[SignalReport], previous: Fault | None, faults: Sequence[Fault], scene: NodeObservation, now: int
) -> int:
    """Returns the start of a new fault: the time that its source gives, or now if that belongs to an earlier fault.

    A node condition has one transition time for all the problems that it lists, so a second problem has the first's.
    """
    timed = [sighting for sighting in sightings if sighting.since is not None]
    since = min((sighting.since or 0 for sighting in timed), default=now)
    codes = {sighting.signal for sighting in timed if sighting.last is None}
    if "NodeNotReady" in codes:
        codes.add("Maintenance")
    for fault in faults:
        is_related = fault is previous or codes.intersection(fault.signals)
        if is_related and fault.start < now and (fault.end is None or since < fault.end or since == fault.start):
            return now
    return min(now, max(since, moment(scene.node.created) or 0))


def _open_fault(sighting: SignalReport, start: int, scene: NodeObservation, faults: Sequence[Fault]) -> Fault:
    # The id is a hash, so that two replicas of the operator give the same fault the same id.
    number = sum(fault.start == start for fault in faults)
    name = f"{scene.node.name} {start} {sighting.signal} {sighting.cards} {number}"
    return Fault(
        id="f" + hashlib.sha256(name.encode()).hexdigest()[:7],
        start=start,
        signals=(),
        cards=sighting.cards,
        of_node=sighting.of_node,
        guess=not sighting.of_node,
        node_cards=len(scene.cards),
        tentative=sighting.signal == "NoneOffered",
    )


def _add_sightings(fault: Fault, sightings: Sequence[SignalReport], scene: NodeObservation) -> Fault:
    """Returns the fault with these signals added, and with its card's identity once a source has named the card."""
    codes = {sighting.signal for sighting in sightings}
    signals = tuple(sorted({*fault.signals, *codes}, key=lambda code: (rank(code), code)))
    has_new_cause = signals[:1] != fault.signals[:1]
    details = (sighting.detail for sighting in sightings if has_new_cause and sighting.signal == signals[0])
    fault = fault._replace(
        signals=signals,
        detail=next(details, fault.detail),
        rebooted=tuple(code for code in fault.rebooted if code not in codes),
        uuid=fault.uuid or next((sighting.uuid for sighting in sightings if sighting.uuid), ""),
        pci_address=fault.pci_address or next(filter(None, (sighting.pci_address for sighting in sightings)), ""),
        clear_since=None,
    )
    models = dict.fromkeys(scene.cards[index].model for index in sightings[0].cards)
    fault = fault._replace(model=fault.model or ", ".join(filter(None, models)))
    if fault.of_node:
        return fault
    # The card's identity is recorded only when the card is certain, and is never taken from a different card.
    index = sightings[0].cards[0]
    uuid = scene.cards[index].uuid
    if fault.guess and all(sighting.guess for sighting in sightings) and not (uuid and uuid == fault.uuid):
        # The driver is the node's, whichever card has failed.
        return fault._replace(driver=fault.driver or scene.inventory.driver_version or "")
    if fault.uuid and not fault.guess and fault.uuid != uuid:
        return fault
    reading = scene.reading_of(index) or CardReading(index)
    # An exporter's spelling of the same address is preferred, because an Xid's lacks the function.
    is_same_address = not are_other_addresses(fault.pci_address, reading.pci_address or "")
    return fault._replace(
        guess=False,
        cards=(index,) if fault.guess else fault.cards,
        uuid=uuid or fault.uuid,
        serial=fault.serial or reading.serial or "",
        pci_address=(is_same_address and reading.pci_address) or fault.pci_address,
        driver=fault.driver or reading.driver_version or scene.inventory.driver_version or "",
        node_uuids=fault.node_uuids or sum(bool(card.uuid) for card in scene.cards),
    )


def _end_if_over(
    fault: Fault, sightings: Sequence[SignalReport], scene: NodeObservation, updated: FaultUpdate, now: int
) -> Fault:
    """Ends an open fault if there is evidence that it is over. Confirms a tentative fault that lasts or flaps."""
    if fault.tentative and (fault.relapses >= FLAPPING_RELAPSES or now >= fault.start + GRACE_SECONDS):
        fault = fault._replace(tentative=False)
    if fault.cause.nature == "gauge" and fault.cause.severity == "Warning":
        return end_fault(fault, fault.start, "Momentary")
    if fault.id in scene.recovered and not any(signal(sighting.signal).binding for sighting in sightings):
        return end_fault(fault, now, "Admin")
    if any(signal(sighting.signal).nature != "event" for sighting in sightings):
        return fault
    reason = "Withdrawn" if fault.tentative and scene.cards else recovery(fault, scene, updated.blame, updated.records)
    if not reason:
        return fault._replace(clear_since=None)
    if fault.relapses < FLAPPING_RELAPSES:
        return end_fault(fault, ended_at(fault, scene, now), reason)
    since = fault.clear_since or now
    return end_fault(fault, since, reason) if now >= since + FLAP_SECONDS else fault._replace(clear_since=since)


def end_fault(fault: Fault, end: int, reason: str) -> Fault:
    return fault._replace(end=max(end, fault.start), recovery=reason, rebooted=(), clear_since=None)


def _drop_old_faults(faults: Sequence[Fault], now: int) -> tuple[Fault, ...]:
    """Keeps the open faults, the tentative faults that may still be reopened, and MOST_ENDED ended faults.

    The most recently ended fault is always kept, so that the history records it. After it, outages are kept in
    preference to warnings.
    """
    closed = [fault for fault in faults if fault.end is not None and not fault.tentative]
    last = max(closed, key=lambda fault: fault.end or 0, default=None)
    kept = sorted(closed, key=lambda fault: (last and fault.end == last.end, fault.is_down, fault.end))[-MOST_ENDED:]
    kept += [fault for fault in faults if fault.end is None or (fault.tentative and now - fault.end <= FLAP_SECONDS)]
    return tuple(sorted(kept, key=lambda fault: (fault.start, fault.id)))
