"""Reads the last week's use of cards, CPU and memory, for advice."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from gputracker.ledger.ledger import Ledger
from gputracker.ledger.recent_use import RecentUse, Use
from gputracker.ledger.records import PodKey
from gputracker.ledger.usage import sharers
from gputracker.telemetry.activity import read_activity
from gputracker.telemetry.card_queries import card_in, holder_in
from gputracker.telemetry.current import all_of
from gputracker.telemetry.host_queries import CONTAINER, CONTAINER_MEMORY, container_cpu, host_queries
from gputracker.telemetry.nodes import NodeFinder, for_all
from gputracker.telemetry.peaks import (
    HISTORY_SECONDS,
    STEP_SECONDS,
    Measure,
    of_cards,
    of_pods,
    peak,
    peak_load,
    peak_memory,
)
from gputracker.telemetry.prometheus import Labels, Prometheus

# The windows for pods that are younger than a week. Using few keeps the number of queries independent of the pods.
_SHORT_WINDOWS = (3600, 6 * 3600, 86400, 3 * 86400, 6 * 86400)

_USUAL, _HIGHEST = "quantile_over_time(0.95, {})", "max_over_time({})"

_Key = TypeVar("_Key")


async def read_recent_use(prometheus: Prometheus, ledger: Ledger, now: float) -> RecentUse:
    # This comes first, as it refuses a store in which several clusters are mixed.
    activity = await read_activity(prometheus, ledger, now, with_pauses=True)
    step, find = f"{STEP_SECONDS}s", NodeFinder(ledger.nodes)
    started, sharing = await asyncio.to_thread(lambda: (_start_times(ledger), list(sharers(ledger.accounts.values()))))

    async def uses(query: str, summary: str) -> list[tuple[Labels, Use]]:
        rows = await _uses(prometheus, for_all(query), summary, HISTORY_SECONDS, now)
        return await _limit_to_lifetimes(prometheus, for_all(query), summary, rows, started, now)

    async def peaks(measure: Measure) -> dict[PodKey, Use]:
        """Returns each pod's peak. An exporter names one holder of a shared card; the ledger has the others."""
        by_pod = _by_pod(await uses(of_pods(measure), _HIGHEST))
        windows = {pod.key: _longest_window(pod.life.bound or pod.life.created or 0, now) for pod, _ in sharing}
        for window in set(windows.values()):
            rows = await _uses(prometheus, of_cards(measure), _HIGHEST, window or STEP_SECONDS, now)
            by_card = _highest((card_in(labels, find), use) for labels, use in rows)
            for pod, cards in sharing:
                if windows[pod.key] == window and (seen := [by_card[card] for card in cards if card in by_card]):
                    observed = min(window, *(use.observed_seconds for use in seen)) if len(seen) == len(cards) else 0
                    by_pod[pod.key] = Use(max(use.amount for use in seen), observed)
        return by_pod

    cpu, memory = await all_of(
        [uses(container_cpu(step), _USUAL), uses(f"max by ({CONTAINER}) ({peak(CONTAINER_MEMORY)})", _HIGHEST)]
    )
    gpu_load, gpu_memory = await all_of([peaks(peak_load), peaks(peak_memory)])
    node_load = await _node_load(prometheus, find, now)
    return RecentUse(
        now - HISTORY_SECONDS, now, _by_container(cpu), _by_container(memory), gpu_load, gpu_memory, activity, node_load
    )


def _start_times(ledger: Ledger) -> dict[PodKey, float]:
    """Returns the start time of each pod whose name an earlier pod may have had."""
    return {pod.key: pod.started for pod in ledger.all_pods() if pod.started is not None}


def _longest_window(since: float, now: float) -> int:
    return max((window for window in (*_SHORT_WINDOWS, HISTORY_SECONDS) if window <= now - since), default=0)


async def _uses(prometheus: Prometheus, query: str, summary: str, seconds: int, now: float) -> list[tuple[Labels, Use]]:
    steps = f"({query})[{seconds}s:{STEP_SECONDS}s]"
    # Steps end on the quarter hour: what has happened since must count too.
    questions = (summary.format(steps), f"count_over_time({steps})", query)
    amounts, counts, latest = await all_of(prometheus.instant(text, now, long=True) for text in questions)
    seen, newest = ({frozenset(labels.items()): value for labels, value in rows} for rows in (counts, latest))
    keyed = ((labels, frozenset(labels.items()), amount) for labels, amount in amounts)
    return [
        (labels, Use(max(amount, newest.get(key, 0)), seen.get(key, 0) * STEP_SECONDS)) for labels, key, amount in keyed
    ]


async def _limit_to_lifetimes(
    prometheus: Prometheus,
    query: str,
    summary: str,
    rows: list[tuple[Labels, Use]],
    started: Mapping[PodKey, float],
    now: float,
) -> list[tuple[Labels, Use]]:
    """Separates a pod's history from that of an earlier pod of the same name, as series carry no UID.

    Where a history begins before its pod did, the pod counts as observed for a window within its own life.
    """
    if not any(started.get(holder_in(labels), 0) > now - HISTORY_SECONDS for labels, _ in rows):
        return rows
    first_seen = f"min_over_time(timestamp(({query}) + 0)[{HISTORY_SECONDS}s:{STEP_SECONDS}s])"
    windows = {
        pod: _longest_window(started[pod], now)
        for labels, first in await prometheus.instant(first_seen, now, long=True)
        if first < started.get(pod := holder_in(labels), 0)
    }
    whole = {frozenset(labels.items()): use.amount for labels, use in rows}
    limited = [row for row in rows if holder_in(row[0]) not in windows]
    for window in sorted(set(windows.values()) - {0}):
        limited += [
            # The earlier pod's peak still counts, as it does for any earlier pod of the job.
            (labels, Use(max(use.amount, whole.get(frozenset(labels.items()), 0)), use.observed_seconds))
            for labels, use in await _uses(prometheus, query, summary, window, now)
            if windows.get(holder_in(labels)) == window
        ]
    return limited


async def _node_load(prometheus: Prometheus, find: NodeFinder, now: float) -> dict[str, dict[str, float]]:
    host = host_queries(lambda selector: selector)
    queries = {
        "cpu": f"({host['cpu']['usage_percent']}) / 100",
        "memory": f"1 - {host['memory']['free']} / {host['memory']['total']}",
    }
    loads: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for resource, query in queries.items():
        for labels, value in await prometheus.instant(f"avg_over_time(({for_all(query)})[1h:5m])", now, long=True):
            if node := find(labels):
                loads[node][resource] = value
    return dict(loads)


def _by_container(rows: list[tuple[Labels, Use]]) -> dict[PodKey, dict[str, Use]]:
    by_pod: defaultdict[PodKey, dict[str, Use]] = defaultdict(dict)
    for labels, use in rows:
        by_pod[labels.get("namespace", ""), labels.get("pod", "")][labels.get("container", "")] = use
    return dict(by_pod)


def _by_pod(rows: list[tuple[Labels, Use]]) -> dict[PodKey, Use]:
    return _highest((holder_in(labels), use) for labels, use in rows)


def _highest(rows: Iterable[tuple[_Key, Use]]) -> dict[_Key, Use]:
    """Merges the rows of one pod or card, of which a restarted exporter leaves several."""
    highest: dict[_Key, Use] = {}
    for key, use in rows:
        other = highest.get(key, use)
        highest[key] = Use(max(use.amount, other.amount), max(use.observed_seconds, other.observed_seconds))
    return highest
