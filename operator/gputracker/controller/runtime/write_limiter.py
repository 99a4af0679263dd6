"""Limits the writes for readings to a few a second over all objects, with the largest change first."""

import asyncio
import contextlib
import heapq

from gputracker.controller.runtime.work_queue import Item, Lane, WorkQueue
from gputracker.resources import kinds

# A changed reading scores from 0 to 1. These scores rank other reasons to write: a fault or overheating, changed
# details of a card, readings that ended, first readings, and the agent's heartbeat.
TROUBLE, DETAILS, GONE, FIRST, HEARTBEAT = 5.0, 2.0, 3.0, 2.0, 0.001
_TURN_SECONDS = 5


class WriteLimiter:
    def __init__(self, queue: WorkQueue, writes_per_second: float) -> None:
        self._queue, self._interval = queue, 1 / writes_per_second
        # The object that may now be written with the newest readings.
        self.turn: Item | None = None
        self._deferred: dict[Item, float] = {}
        self._scores: dict[Item, float] = {}
        self._next: list[Item] = []
        self._wake = asyncio.Event()

    def defer(self, item: Item, score: float = DETAILS) -> None:
        """Queues an object for a rate-limited write. A GPUNode comes before its cards."""
        self._deferred[item] = max(self._deferred.get(item, 0), score * (1.1 if item[0] == kinds.GPU_NODE else 1))
        self._next.clear()
        self._wake.set()

    def rank(self, scores: dict[Item, float]) -> None:
        """Replaces the scores that say how far each GPU object is from its newest reading."""
        self._scores = scores
        self._next.clear()
        self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while item := self._take():
                self.turn, writes = item, 1
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TURN_SECONDS):
                        writes = await self._queue.process(item, Lane.NODES if item[0] == kinds.GPU_NODE else Lane.GPUS)
                self.turn = None
                await asyncio.sleep(self._interval * writes)

    def _take(self) -> Item | None:
        if not self._next:
            # Comparing the scores alone keeps this quick with every card of a large fleet waiting.
            tables = self._scores, self._deferred
            best = {item for scores in tables for item in heapq.nlargest(64, scores, scores.__getitem__)}
            self._next = sorted(best, key=self._order)[:64][::-1]
        if not self._next:
            return None
        item = self._next.pop()
        self._scores.pop(item, None)
        self._deferred.pop(item, None)
        return item

    def _order(self, item: Item) -> tuple[float, tuple[str, str]]:
        return -max(self._scores.get(item, 0), self._deferred.get(item, 0)), item[1]
