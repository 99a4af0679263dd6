"""Records the sample fleet's made-up past with the operator's own collector, as earlier operators would have."""

import copy
import itertools
import time
from collections import defaultdict

from gputracker.clock import Clock
from gputracker.history.database.connection import Database
from gputracker.history.loads import LoadSpan, Readings
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.readings import CardReading, NodeReading
from gputracker.ledger.usage import holdings_with_usage, is_idle, memory_by_pod
from gputracker.resources.base import seconds
from hack.builders import Json, PodBody
from hack.replay import Collector, TraceEvent, bound
from hack.sample_fleet import card_identity
from hack.sample_habits import DAY, HISTORY_SECONDS, HOUR, UNUSED, Habits
from hack.sample_past import episodes, without_fault

# No operator ran for 30 hours, from this long ago.
_GAP_AGE_SECONDS, _GAP_SECONDS = 21 * DAY, 30 * HOUR


def record_sample_history(database: Database, objects: list[Json], habits: Habits) -> Ledger:
    """Records a past that leads to today's objects, and returns the ledger with which it ends."""
    present = habits.present
    nodes = {body["metadata"]["name"]: body for body in objects if body["kind"] == "Node"}
    fleet = [without_fault(body) if body["kind"] == "Node" else body for body in objects if body["kind"] != "Pod"]
    pod_starts = [_start_event(body) for body in objects if body["kind"] == "Pod" and body["spec"].get("nodeName")]
    past, gap_start = episodes(nodes, present), present - _GAP_AGE_SECONDS
    for start, end in ((present - HISTORY_SECONDS, gap_start), (gap_start + _GAP_SECONDS, int(time.time()))):
        listed = [*fleet, *(body for at, _, body in pod_starts if at <= start)]
        within = (episode for episode in past if start < episode[0][0] and episode[-1][0] < end)
        events = [*(event for event in pod_starts if start < event[0] <= end), *itertools.chain(*within)]
        ledger = _run_operator(database, listed, events, habits, start=start, end=end)
    return ledger


def _start_event(body: Json) -> TraceEvent:
    started = int(seconds(body["status"]["startTime"]))
    return started, True, bound(PodBody(copy.deepcopy(body)), body["spec"]["nodeName"], started - 5, started)


def _run_operator(
    database: Database, listed: list[Json], events: list[TraceEvent], habits: Habits, *, start: int, end: int
) -> Ledger:
    """Records what an operator sees from `start` to `end`. Its clock jumps from one change to the next."""
    now = start
    collector = Collector(Clock(lambda: now), listed, database=database)
    events_at = defaultdict[int, list[TraceEvent]](list)
    for event in events:
        events_at[event[0]].append(event)
    changes = sorted(at for at in {start, *events_at, habits.went_idle_at, end} if start <= at <= end)
    for now, next_change in itertools.pairwise([*changes, end]):
        for _, exists, body in events_at[now]:
            (collector.put if exists else collector.delete)(body)
        _set_readings(collector, habits, now)
        collector.look_for_waits()
        if collector.recorder and now < next_change:
            collector.recorder.meter.put_back(_steady_loads(collector.cache.snapshot(), now, next_change))
    collector.write()
    return collector.cache.snapshot()


def _set_readings(collector: Collector, habits: Habits, now: int) -> None:
    for name, account in collector.cache.snapshot().accounts.items():
        cards = {}
        for index, card in enumerate(account.cards):
            holders = [holding.pod for holding in account.holdings if index in dict(holding.shares)]
            habit = habits.of(holders[0].name, now) if holders else UNUSED
            uuid, pci_address = card_identity(name, index)
            cards[index] = CardReading(
                index,
                uuid=uuid,
                pci_address=pci_address,
                utilization=habit.card_load,
                vram_used_bytes=int(habit.card_memory_used * (card.vram_bytes or 0)) or None,
                holders=tuple(sorted(pod.key for pod in holders)),
            )
        collector.cache.set_reading(name, NodeReading(cards))


def _steady_loads(ledger: Ledger, since: int, until: int) -> dict[str, Readings]:
    """Returns, by a pod's UID, what polls would add up to while the readings stay the same.

    The recorder needs a poll every 150 s, and that many would take most of the demo's start.
    """
    hours = list(itertools.pairwise([since, *range(since - since % HOUR + HOUR, until, HOUR), until]))
    memory = {
        pod.uid: used
        for name, account in ledger.accounts.items()
        for pod, used in memory_by_pod(account, ledger.readings[name])
    }
    loads = {}
    for use in holdings_with_usage(ledger.accounts.values(), ledger.readings):
        if use.measured_gpus:
            uid, load = use.holding.pod.uid, use.used_gpus / use.measured_gpus
            loads[uid] = Readings(
                [LoadSpan.of(start, end, load) for start, end in hours],
                peak_load=load,
                peak_memory_bytes=memory.get(uid),
                last_busy=None if is_idle(load) else until,
            )
    return loads
