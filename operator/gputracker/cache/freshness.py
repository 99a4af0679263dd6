"""Decides whether the cache is current. Readiness, writes, metrics and REST all follow this decision."""

import asyncio
from collections.abc import Callable

NOT_LISTED = "not listed yet"


class Freshness:
    def __init__(self) -> None:
        self._problems: dict[str, str] = {}
        self._settled = asyncio.Event()
        self._complete = False
        self._subscribers: list[Callable[[], None]] = []

    @property
    def complete(self) -> bool:
        """Whether every kind has been listed, and every node counted, at least once."""
        return self._complete

    @property
    def problem(self) -> str | None:
        for source, problem in self._problems.items():
            return f"{source}: {problem}"
        return None if self._complete else "the first listing is not complete"

    def subscribe(self, subscriber: Callable[[], None]) -> None:
        """Calls `subscriber` whenever `problem` may have changed."""
        self._subscribers.append(subscriber)

    def report(self, source: str, problem: str | None) -> None:
        """Records why a source's part of the cache may be out of date. None means that it is current."""
        if problem is not None:
            self._problems[source] = problem
            self._settled.clear()
        elif self._problems.pop(source, None) and not self._problems:
            self._settled.set()
        self._publish()

    async def listed(self) -> None:
        while self._problems:
            await self._settled.wait()

    def mark_complete(self) -> None:
        self._complete = True
        self._publish()

    def _publish(self) -> None:
        for subscriber in self._subscribers:
            subscriber()
