"""Carries a node's faults from one account to the next: opens them, adds to them and ends them."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gputracker.ledger.checkpoint import GRACE_SECONDS
from gputracker.ledger.faults.blame import Blame, Hints, blamed
from gputracker.ledger.faults.fault import Fault, FaultRecords, SuppressedSignal, is_replaced, places
from gputracker.ledger.faults.recovery import ended_at, recovery
from gputracker.ledger.faults.sightings import Scene, Sighting, moment, named_sightings
from gputracker.ledger.faults.signals import rank, signal
from gputracker.ledger.readings import CardReading

# A fault that is back this soon is the same one. When it is back for the second time it flaps, and then it ends only
# after it has stayed away for as long.
FLAP_SECONDS, FLAPPING = 30, 2
MOST_ENDED = 20
# A new node may take this long to get its driver and its device plugin.
_JOINING_SECONDS = 1800


class Followed(NamedTuple):
    memory: FaultRecords
    blame: Blame


def followed(before: FaultRecords, scene: Scene, hints: Hints, now: int) -> Followed:
    memory = _with_boot(before, scene, now)
    faults = [
        ended(one, now, "Replaced") if one.end is None and is_replaced(one, scene.cards) else one
        for one in memory.faults
    ]
    said = list(named_sightings(scene))
    spent = _still_spent(memory.spent, said, scene, now)
    standing = [one for one in faults if one.end is None and one.is_down]
    blame = blamed(scene, [one for one in said if not _is_spent(one, spent, memory.booted or 0)], standing, hints)
    seen_at: defaultdict[Hashable, list[Sighting]] = defaultdict(list)
    for seen in _of_outages(blame, scene, faults, now):
        seen_at[_place(seen.signal, seen.cards, of_node=seen.of_node)].append(seen)
        if signal(seen.signal).nature == "event":
            spent[_key(seen)] = seen.last
    faults = _with_sightings(faults, seen_at, scene, now)
    memory = memory._replace(spent=tuple(SuppressedSignal(*key, until) for key, until in spent.items()))
    for position, fault in enumerate(faults):
        if fault.end is None:
            seen_now = seen_at.get(_place_of(fault, scene), [])
            faults[position] = fault = _settled(fault, seen_now, scene, Followed(memory, blame), now)
            if fault.recovery in ("Admin", "Momentary"):
                spent |= _spent_by(fault, seen_now, scene, now)
    kept = tuple(SuppressedSignal(*key, until) for key, until in spent.items())
    return Followed(memory._replace(faults=_bounded(faults, now), spent=kept), blame)


def next_look(memory: FaultRecords, scene: Scene, now: int) -> int | None:
    """When time alone changes a fault."""
    times = [one.clear_since + FLAP_SECONDS for one in memory.faults if one.end is None and one.clear_since]
    times += [one.start + GRACE_SECONDS for one in memory.faults if one.end is None and one.tentative]
    return min((at for at in (*times, _joined_at(scene)) if at > now), default=None)


def _with_boot(memory: FaultRecords, scene: Scene, now: int) -> FaultRecords:
    boot_id = scene.node.boot_id or memory.boot_id
    if memory.boot_id and boot_id != memory.boot_id:
        faults = tuple(one if one.end is not None else one._replace(rebooted=one.signals) for one in memory.faults)
        return memory._replace(faults=faults, boot_id=boot_id, booted=now, spent=())
    if memory.booted is None:
        # The boot is not known, but it was before the node last became Ready.
        ready = scene.condition("Ready")
        return memory._replace(boot_id=boot_id, booted=min(now, (moment(ready.since) if ready else 0) or 0))
    return memory._replace(boot_id=boot_id)


_Spent = dict[tuple[int | None, str], int | None]


def _key(seen: Sighting) -> tuple[int | None, str]:
    return None if seen.of_node or seen.guess or not seen.cards else seen.cards[0], seen.signal


def _still_spent(spent: Sequence[SuppressedSignal], said: Sequence[Sighting], scene: Scene, now: int) -> _Spent:
    found, keys = {(card, code): until for card, code, until in spent}, set(map(_key, said))
    for card, code, until in spent:
        unheard = signal(code).needs_readings and not (
            card is not None and card < len(scene.cards) and scene.reading_of(card)
        )
        if until is None and (card, code) not in keys and not unheard:
            found[card, code] = now
    return found


def _is_spent(seen: Sighting, spent: _Spent, booted: int) -> bool:
    until = spent.get(_key(seen), 0)
    return until is None or (seen.last is not None and (seen.last <= until or seen.last < booted))


def _spent_by(fault: Fault, seen_now: Sequence[Sighting], scene: Scene, now: int) -> _Spent:
    """A gauge keeps its last error after a reset, and may be out of sight just now."""
    unheard = ((at, code) for at in places(fault, scene.cards) for code in fault.signals if signal(code).needs_readings)
    return dict.fromkeys(unheard) | {
        _key(one): now if signal(one.signal).nature == "event" else None for one in seen_now
    }


def _joined_at(scene: Scene) -> int:
    has_served = scene.inventory.advertised or not scene.cards
    return 0 if has_served else (moment(scene.node.created) or 0) + _JOINING_SECONDS


def _of_outages(blame: Blame, scene: Scene, faults: Sequence[Fault], now: int) -> list[Sighting]:
    """Adds the cards that are not offered at all, and tells an outage of the node from planned work."""
    found = [one for one in blame.sightings if not (one.signal == "NodeNotReady" and now < _joined_at(scene))]
    going_on = {one.signals[0] for one in faults if one.end is None and not one.tentative}
    explained = {at for one in found if not one.of_node and signal(one.signal).severity == "Down" for at in one.cards}
    explained.update(at for one in faults if one.end is None and one.is_down and not one.of_node for at in one.cards)
    is_judged = not scene.unjudged and now >= _joined_at(scene) and scene.node.ready and not scene.in_maintenance
    if blame.silent - explained and (is_judged or "NoneOffered" in going_on):
        found.append(Sighting("NoneOffered", tuple(sorted(blame.silent)), of_node=True))
    if scene.in_maintenance and "NodeNotReady" not in going_on:
        found = [one._replace(signal="Maintenance") if one.signal == "NodeNotReady" else one for one in found]
    return [one for one in found if one.cards or one.signal in going_on]


def _place(code: str, cards: Sequence[int], *, of_node: bool) -> Hashable:
    """All that takes one card down is one fault."""
    return (None, code) if of_node else (cards[0], "" if signal(code).severity == "Down" else code)


def _place_of(fault: Fault, scene: Scene) -> Hashable:
    at = places(fault, scene.cards)
    return _place(fault.signals[0], at, of_node=fault.of_node) if at or fault.of_node else fault.id


def _with_sightings(
    faults: list[Fault], seen_at: dict[Hashable, list[Sighting]], scene: Scene, now: int
) -> list[Fault]:
    # The last at each place, an open one first.
    by_place = {
        _place_of(one, scene): position
        for position, one in sorted(enumerate(faults), key=lambda one: (one[1].end is None, one[1].end))
    }
    adrift = [
        position
        for place, position in by_place.items()
        if faults[position].end is None and faults[position].guess and place not in seen_at
    ]
    for place, seen in seen_at.items():
        last = faults[by_place[place]] if place in by_place else None
        is_card_down = not seen[0].of_node and signal(seen[0].signal).severity == "Down"
        start = _start(seen, last, faults, scene, now)
        if last and last.end is None:
            faults[by_place[place]] = _with(last, seen, scene)
        elif is_card_down and (position := _same_card(adrift, faults, seen)) is not None:
            # The guess was wrong, or has now been given a name.
            adrift.remove(position)
            moved = faults[position]._replace(cards=seen[0].cards, node_cards=len(scene.cards))
            faults[position] = _with(moved, seen, scene)
        elif last and _is_relapse(last, start):
            again = last._replace(end=None, recovery="", relapses=last.relapses + 1)
            faults[by_place[place]] = _with(again, seen, scene)
        else:
            faults.append(_with(_opened(seen[0], start, scene, faults), seen, scene))
    return faults


def _is_relapse(last: Fault, start: int) -> bool:
    return last.recovery == "Withdrawn" and last.relapses < FLAPPING and start - (last.end or 0) <= FLAP_SECONDS


def _same_card(adrift: Sequence[int], faults: Sequence[Fault], seen: Sequence[Sighting]) -> int | None:
    uuids = {one.uuid for one in seen if one.uuid}
    return next((at for at in adrift if not (uuids and faults[at].uuid) or faults[at].uuid in uuids), None)


def _start(seen: Sequence[Sighting], last: Fault | None, faults: Sequence[Fault], scene: Scene, now: int) -> int:
    """The source's own time, unless that is of something earlier: a condition has one time for all that it lists."""
    stated = [one for one in seen if one.since is not None]
    since = min((one.since or 0 for one in stated), default=now)
    codes = {one.signal for one in stated if one.last is None}
    codes |= {"Maintenance"} if "NodeNotReady" in codes else set()
    earlier = (one for one in faults if one is last or codes.intersection(one.signals))
    if any(one.start < now and (one.end is None or since < one.end or since == one.start) for one in earlier):
        return now
    return min(now, max(since, moment(scene.node.created) or 0))


def _opened(seen: Sighting, start: int, scene: Scene, faults: Sequence[Fault]) -> Fault:
    # Two replicas that see the same make the same id.
    name = f"{scene.node.name} {start} {seen.signal} {seen.cards} {sum(one.start == start for one in faults)}"
    return Fault(
        id="f" + hashlib.sha256(name.encode()).hexdigest()[:7],
        start=start,
        signals=(),
        cards=seen.cards,
        of_node=seen.of_node,
        guess=not seen.of_node,
        node_cards=len(scene.cards),
        tentative=seen.signal == "NoneOffered",
    )


def _with(fault: Fault, seen: Sequence[Sighting], scene: Scene) -> Fault:
    codes = {one.signal for one in seen}
    signals = tuple(sorted({*fault.signals, *codes}, key=lambda code: (rank(code), code)))
    details = (one.detail for one in seen if one.signal == signals[0] and signals[:1] != fault.signals[:1])
    fault = fault._replace(
        signals=signals,
        detail=next(details, fault.detail),
        rebooted=tuple(code for code in fault.rebooted if code not in codes),
        uuid=fault.uuid or next((one.uuid for one in seen if one.uuid), ""),
        clear_since=None,
    )
    models = dict.fromkeys(scene.cards[at].model for at in seen[0].cards if scene.cards[at].model)
    fault = fault._replace(model=fault.model or ", ".join(filter(None, models)))
    if fault.of_node:
        return fault
    index = seen[0].cards[0]
    uuid = scene.cards[index].uuid
    if fault.guess and all(one.guess for one in seen) and not (uuid and uuid == fault.uuid):
        return fault
    if fault.uuid and not fault.guess and fault.uuid != uuid:
        return fault
    reading = scene.reading_of(index) or CardReading(index)
    return fault._replace(
        guess=False,
        cards=(index,) if fault.guess else fault.cards,
        uuid=uuid or fault.uuid,
        serial=fault.serial or reading.serial or "",
        pci_address=fault.pci_address or reading.pci_address or "",
        driver=fault.driver or reading.driver_version or scene.inventory.driver_version or "",
        node_uuids=fault.node_uuids or sum(bool(card.uuid) for card in scene.cards),
    )


def _settled(fault: Fault, seen: Sequence[Sighting], scene: Scene, known: Followed, now: int) -> Fault:
    if fault.tentative and (fault.relapses >= FLAPPING or now >= fault.start + GRACE_SECONDS):
        fault = fault._replace(tentative=False)
    if fault.cause.nature == "gauge" and fault.cause.severity == "Warning":
        return ended(fault, fault.start, "Momentary")
    if fault.id in scene.recovered and not any(signal(one.signal).binding for one in seen):
        return ended(fault, now, "Admin")
    if any(signal(one.signal).nature != "event" for one in seen):
        return fault
    why = "Withdrawn" if fault.tentative and scene.cards else recovery(fault, scene, known.blame, known.memory)
    if not why:
        return fault._replace(clear_since=None)
    if fault.relapses < FLAPPING:
        return ended(fault, ended_at(fault, scene, now), why)
    since = fault.clear_since or now
    return ended(fault, since, why) if now >= since + FLAP_SECONDS else fault._replace(clear_since=since)


def ended(fault: Fault, at: int, why: str) -> Fault:
    return fault._replace(end=max(at, fault.start), recovery=why, rebooted=(), clear_since=None)


def _bounded(faults: Sequence[Fault], now: int) -> tuple[Fault, ...]:
    """The one that ended last is always kept, so that it is told. After it, outages come before warnings."""
    ended = [one for one in faults if one.end is not None and not one.tentative]
    last = max(ended, key=lambda one: one.end or 0, default=None)
    kept = sorted(ended, key=lambda one: (last and one.end == last.end, one.is_down, one.end))[-MOST_ENDED:]
    kept += [one for one in faults if one.end is None or (one.tentative and now - one.end <= FLAP_SECONDS)]
    return tuple(sorted(kept, key=lambda one: (one.start, one.id)))
