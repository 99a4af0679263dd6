"""Polls Prometheus, and hands what changed to the cache and to the write limiter."""

import asyncio
import heapq
import logging
import time
from collections.abc import Awaitable, Callable, Mapping

from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.cluster.decode.wire import Key
from gputracker.controller.options import Options
from gputracker.controller.runtime import write_limiter
from gputracker.controller.runtime.work_queue import Item
from gputracker.ledger.readings import NodeReading, TelemetryProblem, reading_of
from gputracker.resources import kinds
from gputracker.resources.gpu_status import ReadingValues, reading_values, readings_in
from gputracker.resources.names import gpu_name
from gputracker.resources.node_status import HEARTBEAT_SECONDS
from gputracker.telemetry.clusters import SeveralClustersError
from gputracker.telemetry.current import current_readings
from gputracker.telemetry.kubelets import KubeletCheck
from gputracker.telemetry.prometheus import Prometheus, PrometheusError
from gputracker.telemetry.silence import why_no_readings

POLL_SECONDS = 10
# Readings are dropped when no poll has succeeded for this long, which allows for one failed poll.
STALE_SECONDS = 25
# With more nodes than this, polls are spaced so that they take about a thirtieth of a core.
_LARGE_FLEET, _PAUSE_FACTOR, _LONGEST_PAUSE_SECONDS = 500, 30, 70
# For each reading, the change that counts as much as going from idle to busy.
_FULL_SCALE = (2**17, 500, 50, 100, 100)
_LEAST_CHANGE = 0.02
# Only as many cards are ranked as the limiter lets through in this time, which is longer than any poll with its pause.
_RANKED_SECONDS = 300

log = logging.getLogger(__name__)


class ReadingsFeed:
    def __init__(
        self,
        prometheus: Prometheus,
        cache: Cache,
        limiter: write_limiter.WriteLimiter,
        options: Options,
        clock: Clock,
        polled: Callable[[], Awaitable[None]] | None,
    ) -> None:
        """`polled` is called after each poll, once the cache has its readings."""
        self._polled = polled
        self._prometheus, self._cache, self._limiter, self._options = prometheus, cache, limiter, options
        self._clock, self._kubelets = clock, KubeletCheck(prometheus)
        self._nodes: set[str] = set()
        self._read_at = self._heartbeats_at = float("-inf")
        # The Unix time of the last successful poll.
        self._read_to = 0.0
        # The nodes whose GPU objects have not been compared with their readings in this round.
        self._unranked: list[str] = []

    async def run(self) -> None:
        cpu_seconds = 0.0
        while True:
            began = time.process_time()
            await self._rank_changes()
            cpu_seconds += time.process_time() - began
            pause = min(_LONGEST_PAUSE_SECONDS, _PAUSE_FACTOR * cpu_seconds) if len(self._nodes) > _LARGE_FLEET else 0
            await asyncio.sleep(max(POLL_SECONDS, pause))
            began = time.process_time()
            await self.poll()
            cpu_seconds = time.process_time() - began

    async def poll(self) -> None:
        cache, problem = self._cache, None
        try:
            now = self._clock.now()
            readings = await current_readings(
                self._prometheus, cache.node_records(), now, cache.reading, faulty=cache.faulty(), since=self._read_to
            )
            why = await why_no_readings(
                self._prometheus, readings, self._clock.now(), lambda: bool(cache.snapshot().accounts)
            )
            problem, self._read_at = TelemetryProblem("NoSeries", why) if why else None, self._clock.monotonic()
            self._read_to = now
            await self._store(readings)
            problem = problem or await self._kubelets.problem(now)
        except SeveralClustersError as error:
            problem = TelemetryProblem("SeveralClusters", str(error))
            await self._store({})
        except PrometheusError as error:
            problem = TelemetryProblem("PrometheusUnavailable", str(error))
            if self._clock.monotonic() - self._read_at >= STALE_SECONDS:
                await self._store({})
        if bool(problem) != bool(cache.telemetry_problem):
            log.warning(
                "readings are missing" if problem else "readings are back", extra={"error": problem and problem.message}
            )
        cache.set_telemetry_problem(problem)
        if self._polled:
            await self._polled()

    async def _store(self, readings: Mapping[str, NodeReading]) -> None:
        heartbeats = self._clock.monotonic() - self._heartbeats_at > HEARTBEAT_SECONDS
        self._heartbeats_at = self._clock.monotonic() if heartbeats else self._heartbeats_at
        names, self._nodes = self._nodes | readings.keys(), set(readings)
        for name in names:
            old, new = self._cache.reading(name) or NodeReading(), readings.get(name, NodeReading())
            self._cache.set_reading(name, readings.get(name))
            state = self._cache.node(name)
            item: Item = (kinds.GPU_NODE, ("", state.gpu_node if state else name))
            for index in _cards_with_problems(old) ^ _cards_with_problems(new):
                self._limiter.defer(item, write_limiter.TROUBLE)
                self._limiter.defer(
                    (kinds.GPU, (self._options.namespace, gpu_name(name, index))), write_limiter.TROUBLE
                )
            if heartbeats and new.agent:
                self._limiter.defer(item, write_limiter.HEARTBEAT)
            await asyncio.sleep(0)

    async def _rank_changes(self) -> None:
        """Ranks GPU objects by how much their readings changed. A large fleet is ranked one batch of nodes a poll."""
        states = self._cache.states()
        self._unranked = self._unranked if self._unranked and len(states) > _LARGE_FLEET else list(states)
        names, self._unranked = self._unranked[:_LARGE_FLEET], self._unranked[_LARGE_FLEET:]
        gpus, most = self._cache.objects(kinds.GPU), 1 + self._options.reading_writes_per_second * _RANKED_SECONDS
        largest: list[tuple[float, Key]] = []
        for name, state in ((name, states[name]) for name in names if name in states):
            for index in state.account.managed:
                if (gpu := gpus.get(key := (self._options.namespace, gpu_name(name, index)))) is None:
                    continue
                newest = reading_values(reading_of(index, state.account.cards[index], self._cache.reading(name)))
                if (score := _change_score(readings_in(gpu.get("spec") or {}), newest)) >= _LEAST_CHANGE:
                    (heapq.heappush if len(largest) < most else heapq.heappushpop)(largest, (score, key))
            await asyncio.sleep(0)
        self._limiter.rank({(kinds.GPU, key): score for score, key in largest})


def _change_score(shown: ReadingValues | None, newest: ReadingValues | None) -> float:
    if shown is None or newest is None:
        return write_limiter.GONE if shown else write_limiter.FIRST if newest else 0
    return max(
        float(old != new) if old is None or new is None else min(1, abs(old - new) / scale)
        for old, new, scale in zip(shown, newest, _FULL_SCALE, strict=True)
    )


def _cards_with_problems(reading: NodeReading) -> set[int]:
    return {index for index, card in reading.cards.items() if card.signs or card.overheated}
