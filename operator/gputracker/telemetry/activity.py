"""Reads when each pod's cards last worked, and how long they have paused before."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from gputracker.ledger.ledger import Ledger
from gputracker.ledger.recent_use import Activity
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.usage import IDLE_LOAD, is_idle, sharers
from gputracker.telemetry.card_queries import card_in, holder_in
from gputracker.telemetry.clusters import require_one_cluster
from gputracker.telemetry.current import all_of
from gputracker.telemetry.nodes import NodeFinder
from gputracker.telemetry.peaks import HISTORY_SECONDS, STEP_SECONDS, of_cards, of_pods, peak_load
from gputracker.telemetry.prometheus import Labels, Points, Prometheus

_Key = TypeVar("_Key")
_LabelSet = frozenset[tuple[str, str]]
_EACH_STEP = f"[{HISTORY_SECONDS}s:{STEP_SECONDS}s]"


async def read_activity(
    prometheus: Prometheus, ledger: Ledger, now: float, *, with_pauses: bool = False
) -> dict[PodKey, Activity]:
    """Returns the activity of the running pods, and of those that were busy within the last week."""
    await require_one_cluster(prometheus, now, HISTORY_SECONDS)
    read = partial(_read_activities, prometheus, now=now, with_pauses=with_pauses)
    by_pod = await read(of_pods(peak_load), holder_in)
    # An exporter names one holder of a shared card at a time, so each holder gets the activity of its cards.
    if sharing := await asyncio.to_thread(lambda: list(sharers(ledger.accounts.values()))):
        by_card = await read(of_cards(peak_load), partial(card_in, find=NodeFinder(ledger.nodes)))
        for pod, cards in sharing:
            if any(card in by_card for card in cards):
                by_pod[pod.key] = _on_shared_cards(pod, [by_card.get(card, Activity()) for card in cards])
    return by_pod


def _on_shared_cards(pod: Pod, of_its_cards: Sequence[Activity]) -> Activity:
    # A card without readings may be the busy one.
    if any(activity.idle_since is None for activity in of_its_cards):
        return Activity()
    since_its_start = Activity(idle_since=pod.life.bound or pod.life.created)
    return _merge_activities([*of_its_cards, since_its_start])


async def _read_activities(
    prometheus: Prometheus, load: str, key_in: Callable[[Labels], _Key], *, now: float, with_pauses: bool
) -> dict[_Key, Activity]:
    async def ask(query: str) -> dict[_LabelSet, float]:
        return {frozenset(labels.items()): value for labels, value in await prometheus.instant(query, now, long=True)}

    after_a_gap = f"count_over_time(({load})[{2 * STEP_SECONDS - 1}s:{STEP_SECONDS}s]) == 1"
    latest_peak, read_at_last_step, last_busy, readings_began = await all_of(
        [
            ask(load),
            ask(f"count_over_time(({load})[{STEP_SECONDS}s:{STEP_SECONDS}s])"),
            ask(f"max_over_time(timestamp(({load}) >= {IDLE_LOAD}){_EACH_STEP})"),
            ask(f"max_over_time(timestamp({after_a_gap}){_EACH_STEP})"),
        ]
    )
    changes = await _read_changes(prometheus, load, now) if with_pauses else {}
    by_key: defaultdict[_Key, list[Activity]] = defaultdict(list)
    for series in latest_peak.keys() | last_busy.keys():
        busy_at = last_busy.get(series) if is_idle(latest_peak.get(series, 0)) else now
        began = readings_began.get(series, now - HISTORY_SECONDS) if series in read_at_last_step else now
        idle_since = max(began, busy_at or 0) if series in latest_peak else None
        pause = _longest_pause(changes.get(series, {}), began)
        by_key[key_in(dict(series))].append(Activity(idle_since, busy_at, pause))
    return {key: _merge_activities(activities) for key, activities in by_key.items()}


async def _read_changes(prometheus: Prometheus, load: str, now: float) -> dict[_LabelSet, Points]:
    """Returns the times at which a card turned busy (1) or idle (0), which is far less data than all samples."""
    is_busy = f"(({load}) >= bool {IDLE_LOAD})"
    was_busy = f"max_over_time({is_busy}[{STEP_SECONDS - 1}s:{STEP_SECONDS}s] offset {STEP_SECONDS}s)"
    last_step = now - now % STEP_SECONDS
    rows = await prometheus.over(f"{is_busy} != {was_busy}", last_step - HISTORY_SECONDS, last_step, STEP_SECONDS)
    return {frozenset(labels.items()): points for labels, points in rows}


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
