"""Reads when each pod's cards last worked, and how long they have paused before."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

from gputracker.ledger.ledger import Ledger
from gputracker.ledger.recent_use import Activity
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.usage import IDLE_LOAD, holders_of_several_cards, is_idle, sharers
from gputracker.telemetry.card_queries import card_in, holder_in
from gputracker.telemetry.clusters import require_one_cluster
from gputracker.telemetry.nodes import NodeFinder
from gputracker.telemetry.peaks import HISTORY_SECONDS, STEP_SECONDS, Measure, of_cards, of_pods, peak_load
from gputracker.telemetry.prometheus import Labels, Points, Prometheus, PrometheusError

_Key = TypeVar("_Key")
_Series = int
_SERIES_PER_BATCH = 200
# The history that is read again when the earlier activity is known.
_RECENT_SECONDS = 2 * STEP_SECONDS
# Every gap in the readings that is longer than `STEP_SECONDS` contains one whole step of this length.
_GAP_STEP_SECONDS = STEP_SECONDS // 2


async def read_activity(
    prometheus: Prometheus, ledger: Ledger, now: float, *, with_pauses: bool = False, seconds: int = HISTORY_SECONDS
) -> dict[PodKey, Activity]:
    """Returns the activity of the running pods, and of those that were busy within the last `seconds`."""
    await require_one_cluster(prometheus, now, seconds)
    read = partial(_read_activities, prometheus, now=now, seconds=seconds)
    by_pod = await read(of_pods, holder_in, with_pauses=with_pauses)
    accounts = ledger.accounts.values()
    sharing, several = await asyncio.to_thread(
        lambda: (list(sharers(accounts)), list(holders_of_several_cards(accounts)))
    )
    if not (sharing or several):
        return by_pod
    card_of = partial(card_in, find=NodeFinder(ledger.nodes))
    by_card = await read(of_cards, card_of, with_pauses=with_pauses and bool(sharing))
    # An exporter names one holder of a shared card at a time, so each holder gets the activity of its cards.
    for pod, cards in sharing:
        if any(card in by_card for card in cards):
            by_pod[pod.key] = _on_shared_cards(pod, [by_card.get(card, Activity()) for card in cards])
    for pod, cards in several:
        if pod.key in by_pod and any(card in by_card for card in cards):
            of_its_cards = {index: by_card.get((node, index), Activity()) for node, index in cards}
            by_pod[pod.key] = _on_several_cards(by_pod[pod.key], of_its_cards)
    return by_pod


async def update_activity(
    prometheus: Prometheus, ledger: Ledger, now: float, earlier: Mapping[PodKey, Activity]
) -> dict[PodKey, Activity]:
    """Returns the activity as `read_activity` does, given that of a few minutes ago, at a small part of its cost.

    The whole week is read only if a card was idle throughout the last half hour, and `earlier` does not say since when.
    """
    start = now - _RECENT_SECONDS
    recent = await read_activity(prometheus, ledger, now, seconds=_RECENT_SECONDS)
    if any(_lacks_start(activity, earlier.get(key, Activity()), start) for key, activity in recent.items()):
        # A week may be too much for a large fleet's Prometheus. Idle times are then counted from here on.
        with contextlib.suppress(PrometheusError):
            return await read_activity(prometheus, ledger, now)
    ended = {
        key: Activity(last_busy=activity.last_busy)
        for key, activity in earlier.items()
        if key not in recent and (activity.last_busy or 0) > now - ledger.settings.idle_after_seconds
    }
    return ended | {key: _continued(activity, earlier.get(key, Activity()), start) for key, activity in recent.items()}


def _lacks_start(recent: Activity, earlier: Activity, start: float) -> bool:
    of_cards = (since == start and index not in earlier.cards for index, since in recent.cards.items())
    return (recent.idle_since == start and earlier.idle_since is None) or any(of_cards)


def _continued(recent: Activity, earlier: Activity, start: float) -> Activity:
    """Extends to the past each idle time that goes back to `start`, where the recent readings begin."""
    if recent.idle_since != start and recent.last_busy and not recent.cards:
        return recent
    is_continued = recent.idle_since == start and earlier.idle_since is not None
    return Activity(
        earlier.idle_since if is_continued else recent.idle_since,
        recent.last_busy or earlier.last_busy,
        cards={
            index: earlier.cards.get(index, since) if since == start else since for index, since in recent.cards.items()
        },
    )


def _on_several_cards(of_pod: Activity, by_index: Mapping[int, Activity]) -> Activity:
    cards = {index: card.idle_since for index, card in by_index.items() if card.idle_since is not None}
    # A card without readings may be the busy one.
    if of_pod.idle_since is None or len(cards) < len(by_index):
        return replace(of_pod, idle_since=None, cards=cards)
    return replace(of_pod, idle_since=max(of_pod.idle_since, *cards.values()), cards=cards)


def _on_shared_cards(pod: Pod, of_its_cards: Sequence[Activity]) -> Activity:
    # A card without readings may be the busy one.
    if any(activity.idle_since is None for activity in of_its_cards):
        return Activity()
    since_its_start = Activity(idle_since=pod.life.bound or pod.life.created)
    return _merge_activities([*of_its_cards, since_its_start])


async def _read_activities(
    prometheus: Prometheus,
    query_of: Callable[[Measure], str],
    key_in: Callable[[Labels], _Key],
    *,
    now: float,
    seconds: int,
    with_pauses: bool,
) -> dict[_Key, Activity]:
    load, is_read = query_of(peak_load), query_of(partial(peak_load, seconds=_GAP_STEP_SECONDS))

    # The key of each series. A series is known by the hash of its labels, which takes a tenth of their memory.
    keys: dict[_Series, _Key] = {}

    async def ask(query: str, *, with_keys: bool = False) -> dict[_Series, float]:
        values = {}
        async for labels, value in prometheus.rows(query, now, long=True):
            values[series := _series_of(labels)] = value
            if with_keys and series not in keys:
                keys[series] = key_in(labels)
        return values

    # One query after the other, so that only one large reply is in memory.
    after_a_gap = f"count_over_time(({is_read})[{2 * _GAP_STEP_SECONDS - 1}s:{_GAP_STEP_SECONDS}s]) == 1"
    latest_peak = await ask(load, with_keys=True)
    read_at_last_step = await ask(f"count_over_time(({is_read})[{_GAP_STEP_SECONDS}s:{_GAP_STEP_SECONDS}s])")
    last_busy = await ask(
        f"max_over_time(timestamp(({load}) >= {IDLE_LOAD})[{seconds}s:{STEP_SECONDS}s])", with_keys=True
    )
    readings_began = await ask(f"max_over_time(timestamp({after_a_gap})[{seconds}s:{_GAP_STEP_SECONDS}s])")
    changes = await _read_changes(prometheus, load, now) if with_pauses else {}
    by_key: dict[_Key, Activity] = {}
    for position, (series, key) in enumerate(keys.items()):
        busy_at = last_busy.get(series) if is_idle(latest_peak.get(series, 0)) else now
        began = readings_began.get(series, now - seconds) if series in read_at_last_step else now
        idle_since = max(began, busy_at or 0) if series in latest_peak else None
        activity = _shared_activity(idle_since, busy_at, _longest_pause(changes.get(series, {}), began))
        by_key[key] = _merge_activities([by_key[key], activity]) if key in by_key else activity
        if position % _SERIES_PER_BATCH == 0:
            await asyncio.sleep(0)
    return by_key


def _series_of(labels: Labels) -> _Series:
    return hash(frozenset(labels.items()))


@lru_cache(maxsize=256)
def _shared_activity(idle_since: float | None, last_busy: float | None, pause_seconds: float = 0) -> Activity:
    """All busy pods have the same activity, and can share one object."""
    return Activity(idle_since, last_busy, pause_seconds)


async def _read_changes(prometheus: Prometheus, load: str, now: float) -> dict[_Series, Points]:
    """Returns the times at which a card turned busy (1) or idle (0), which is far less data than all samples."""
    is_busy = f"(({load}) >= bool {IDLE_LOAD})"
    was_busy = f"max_over_time({is_busy}[{STEP_SECONDS - 1}s:{STEP_SECONDS}s] offset {STEP_SECONDS}s)"
    last_step = now - now % STEP_SECONDS
    rows = await prometheus.over(f"{is_busy} != {was_busy}", last_step - HISTORY_SECONDS, last_step, STEP_SECONDS)
    return {_series_of(labels): points for labels, points in rows}


def _longest_pause(changes: Points, readings_began: float) -> float:
    longest, paused_at = 0.0, readings_began
    for at, began_work in sorted(changes.items()):
        if began_work:
            longest = max(longest, at - paused_at)
        paused_at = at
    return longest


def _merge_activities(activities: Sequence[Activity]) -> Activity:
    """One pod has several series if several exporters read it, or if one has been restarted with other labels."""
    return Activity(
        max((activity.idle_since for activity in activities if activity.idle_since is not None), default=None),
        max((activity.last_busy for activity in activities if activity.last_busy is not None), default=None),
        max(activity.longest_pause_seconds for activity in activities),
    )
