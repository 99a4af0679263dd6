"""Encodes replies, and lets callers share the costly ones."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar

import msgspec
from cachetools import TLRUCache
from fastapi.responses import Response

from gputracker.clock import Clock

_Value = TypeVar("_Value")
JSON, CSV = "application/json", "text/csv"
_MOST_KEPT = 64
_CHEAP_SECONDS, _LONGEST_SECONDS = 0.05, 60


def json_reply(content: object, status: int = 200) -> Response:
    """Encodes with msgspec, unless given bytes. FastAPI's own encoding takes longer than building a page of nodes."""
    return private_reply(content if isinstance(content, bytes) else msgspec.json.encode(content), JSON, status)


def private_reply(body: bytes, media_type: str, status: int = 200) -> Response:
    # A shared cache does not take a session cookie, as it takes `Authorization`, to mean that a reply is private.
    return Response(body, status, {"Cache-Control": "no-store"}, media_type=media_type)


class SharedWork:
    """Runs one piece of work for all callers who ask for the same key at the same time."""

    def __init__(self, clock: Clock, thread_time: Callable[[], float] = time.thread_time) -> None:
        self._thread_time = thread_time
        self._running: dict[Hashable, asyncio.Future[Any]] = {}
        # Each result, with the number of seconds for which it is kept.
        self._results: TLRUCache[Hashable, tuple[Any, float]] = TLRUCache(
            _MOST_KEPT, lambda _, kept, now: now + kept[1], clock.monotonic
        )
        # The CPU seconds of each step of the work that the current task does for `recent`.
        self._costs: ContextVar[list[float]] = ContextVar("costs")

    async def recent(self, key: Hashable, make: Callable[[], Awaitable[_Value]]) -> _Value:
        """Returns the result of `make`, and reuses a costly one for ten times the CPU time that it took.

        A small fleet therefore always gets a new result, and many clients cannot keep the process busy. Only the CPU
        time that `make` reports through `timed` and `add_cost` counts, because other work runs while it awaits.
        """

        async def make_and_keep() -> _Value:
            costs: list[float] = []
            self._costs.set(costs)
            result = await make()
            if sum(costs) >= _CHEAP_SECONDS:
                self._results[key] = result, min(_LONGEST_SECONDS, 10 * sum(costs))
            return result

        kept: tuple[_Value, float] | None = self._results.get(key)
        return kept[0] if kept else await self._join(key, make_and_keep)

    async def fresh(self, key: Hashable, make: Callable[[], Awaitable[_Value]]) -> _Value:
        """Returns the result of work that begins after this call, so it includes what the caller wrote before."""
        if key in self._running:
            await asyncio.wait([self._running[key]])
        return await self._join(key, make)

    def timed(self, work: Callable[[], _Value]) -> Callable[[], _Value]:
        """Wraps `work`, to be run in any thread, so that its CPU time counts for the result that is being made."""
        costs = self._costs.get([])

        def run() -> _Value:
            began = self._thread_time()
            result = work()
            costs.append(self._thread_time() - began)
            return result

        return run

    def add_cost(self, cpu_seconds: float) -> None:
        """Counts an estimate for work that runs on the event loop, where it cannot be timed apart from other work."""
        self._costs.get([]).append(cpu_seconds)

    async def _join(self, key: Hashable, make: Callable[[], Awaitable[_Value]]) -> _Value:
        if key not in self._running:
            self._running[key] = asyncio.ensure_future(make())
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        result: _Value = await asyncio.shield(self._running[key])
        return result
