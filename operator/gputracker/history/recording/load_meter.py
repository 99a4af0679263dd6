"""Turns the polled readings of cards into each pod's load over time. A reading counts until the next one."""

import asyncio
import itertools
from collections.abc import Collection, Mapping

from gputracker.history.loads import LoadSpan, Readings
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.readings import NodeReading
from gputracker.ledger.usage import busy_parts, holding_usage, is_idle, memory_by_pod

# A reading counts for at most this long. A large fleet is polled up to 70 s apart, and a poll may take 60 s.
_LONGEST_SECONDS = 150
# The most hours of load that wait for the database, about 30 MiB. Further hours are left without a reading.
_MOST_WAITING_SPANS = 200_000
# A reading of this much memory on one card is a driver's way to say that it has none.
_MOST_BYTES = 2**50
# The readings of at most this many running pods are stored in one write, those that have waited longest first.
# That bounds the cost of recording them, however large the fleet is. Each of 30,000 pods has its turn in five minutes.
_PODS_PER_WRITE = 200
# The number of pods whose load is added up before other tasks may run.
_PODS_PER_BATCH = 50


class LoadMeter:
    def __init__(self) -> None:
        self._polled_at = 0
        # Each pod's load at the last poll, by the pod's UID.
        self._last: dict[str, float] = {}
        self._waiting: dict[str, Readings] = {}

    async def read(self, ledger: Ledger, now: int) -> None:
        """Takes the readings of one poll. `ledger` has none for a node that Prometheus has none of."""
        room = _MOST_WAITING_SPANS - sum(len(readings.loads) for readings in self._waiting.values())
        previous, self._last = self._last, {}
        previous_at, self._polled_at = self._polled_at, now
        if room <= 0:
            return
        for position, (uid, load) in enumerate(previous.items()):
            self._add_load(uid, previous_at, now, load)
            if position % _PODS_PER_BATCH == 0:
                await asyncio.sleep(0)
        for name, reading in ledger.readings.items():
            if account := ledger.accounts.get(name):
                self._read_node(account, reading, previous, previous_at)
                await asyncio.sleep(0)

    def finish(self, uid: str, until: int) -> None:
        if (load := self._last.pop(uid, None)) is not None:
            self._add_load(uid, self._polled_at, until, load)

    def take(self, uids: Collection[str]) -> dict[str, Readings]:
        """Hands over the readings of these pods, and of some others."""
        chosen = {*itertools.islice(self._waiting, _PODS_PER_WRITE), *(uid for uid in uids if uid in self._waiting)}
        return {uid: self._waiting.pop(uid) for uid in chosen}

    def put_back(self, taken: Mapping[str, Readings]) -> None:
        for uid, readings in taken.items():
            self._waiting.setdefault(uid, Readings()).add(readings)

    def forget_before(self, time: int) -> None:
        """Drops the readings that another replica has stored."""
        for uid, readings in list(self._waiting.items()):
            readings.loads = [span.cut_to(time, span.until) for span in readings.loads if span.until > time]
            if not readings.loads and uid not in self._last:
                del self._waiting[uid]

    def _read_node(
        self, account: NodeAccount, reading: NodeReading, previous: Collection[str], previous_at: int
    ) -> None:
        busy, now = busy_parts(account, reading), self._polled_at
        for holding in account.holdings:
            if not (usage := holding_usage(account, holding, busy)).get("measured_gpus"):
                continue
            pod, load = holding.pod, usage["used_gpus"] / usage["measured_gpus"]
            busiest = max(busy[index] for index, _ in holding.shares if index in busy)
            self._add(pod.uid, Readings(peak_load=busiest, last_busy=None if is_idle(busiest) else now))
            self._last[pod.uid] = load
            # The first reading of a pod that has started since the last poll also counts for the time before it.
            if pod.uid not in previous and 0 < previous_at <= (started := int(pod.life.bound or 0)):
                self._add_load(pod.uid, started, now, load)
        for pod, used in memory_by_pod(account, reading):
            if used < _MOST_BYTES:
                self._add(pod.uid, Readings(peak_memory_bytes=used))

    def _add_load(self, uid: str, since: int, until: int, load: float) -> None:
        until = min(until, since + _LONGEST_SECONDS)
        hour = min(until, since - since % 3600 + 3600)
        spans = [LoadSpan.of(start, end, load) for start, end in ((since, hour), (hour, until)) if start < end]
        self._add(uid, Readings(spans))

    def _add(self, uid: str, readings: Readings) -> None:
        self._waiting.setdefault(uid, Readings()).add(readings)
