"""Keeps the idle times of pods for the API. Reading them covers seven days, which is too slow for every request."""

import asyncio
import contextlib
import math
from collections.abc import Mapping

from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.recent_use import Activity
from gputracker.ledger.records import PodKey
from gputracker.telemetry.activity import read_activity
from gputracker.telemetry.prometheus import Prometheus, PrometheusError

_REUSED_SECONDS, _LONGEST_WAIT_SECONDS = 60, 2


class RecentActivity:
    def __init__(self, prometheus: Prometheus | None) -> None:
        self._prometheus, self._read_at = prometheus, -math.inf
        self._reading: asyncio.Task[Mapping[PodKey, Activity]] | None = None

    async def latest(self, snapshot: Snapshot) -> Mapping[PodKey, Activity]:
        """Returns each pod's activity. The result is empty if Prometheus has failed or has not answered yet."""
        if not (self._prometheus and snapshot.ledger.readings):
            return {}
        if self._reading is None or (self._reading.done() and snapshot.now - self._read_at > _REUSED_SECONDS):
            self._reading, self._read_at = asyncio.create_task(_read(self._prometheus, snapshot)), snapshot.now
        reading = self._reading
        await asyncio.wait([reading], timeout=max(0, self._read_at + _LONGEST_WAIT_SECONDS - snapshot.now))
        return reading.result() if reading.done() else {}


async def _read(prometheus: Prometheus, snapshot: Snapshot) -> Mapping[PodKey, Activity]:
    with contextlib.suppress(PrometheusError):
        return await read_activity(prometheus, snapshot.ledger, snapshot.now)
    return {}
