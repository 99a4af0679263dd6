"""Hands each queued object to the reconciler of its kind, and reports how that went."""

import logging
from collections.abc import Iterable
from typing import Protocol

from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.cluster.client import ApiError
from gputracker.cluster.decode.wire import Key
from gputracker.controller.runtime.crds import InstalledCrds
from gputracker.controller.runtime.events import Events
from gputracker.controller.runtime.metrics import Metrics
from gputracker.controller.runtime.work_queue import Item, Lane, WorkQueue
from gputracker.controller.runtime.writer import Edit, Writer
from gputracker.resources.kinds import Kind

log = logging.getLogger(__name__)


class Reconciler(Protocol):
    """A reconciler subscribes to the cache, and queues the objects that a change affects."""

    kind: Kind
    backlog: Lane

    def wanted(self) -> Iterable[Key]:
        """Returns the keys of the objects that should exist."""

    async def reconcile(self, edit: Edit) -> None: ...


class Dispatcher:
    def __init__(
        self,
        reconcilers: Iterable[Reconciler],
        *,
        cache: Cache,
        queue: WorkQueue,
        writer: Writer,
        crds: InstalledCrds,
        events: Events,
        metrics: Metrics,
        clock: Clock,
    ) -> None:
        self._reconcilers = {reconciler.kind: reconciler for reconciler in reconcilers}
        self._cache, self._queue, self._writer, self._crds = cache, queue, writer, crds
        self._events, self._metrics, self._clock = events, metrics, clock
        crds.subscribe(self.queue_everything)

    def queue_everything(self) -> None:
        for kind, reconciler in self._reconcilers.items() if self._cache.freshness.complete else ():
            stored = self._cache.objects(kind)
            missing = (key for key in reconciler.wanted() if key not in stored)
            self._queue.add_backlog(kind, [*missing, *stored.keys()], reconciler.backlog)

    async def run(self) -> None:
        self.queue_everything()
        await self._queue.run(self._dispatch, lambda: self._cache.freshness.problem is None and self._writer.leading())

    async def _dispatch(self, item: Item, since: float | None, failures: int) -> int:
        kind, key = item
        if kind not in self._crds.served():
            return 0
        edit = self._writer.edit(self._cache.objects(kind), key)
        try:
            await self._reconcilers[kind].reconcile(edit)
        except Exception as error:
            self._report(kind, edit, error, failures + 1)
            raise
        if edit.writes:
            self._metrics.writes.labels(kind.name).inc(edit.writes)
            if since is not None:
                self._metrics.latency.labels(kind.name).observe(self._clock.monotonic() - since)
        return edit.writes

    def _report(self, kind: Kind, edit: Edit, error: Exception, failures: int) -> None:
        status = error.status if isinstance(error, ApiError) else None
        self._metrics.write_errors.labels(kind.name, "internal" if status is None else str(status)).inc()
        if failures != (5 if status == 409 else 1):
            return
        about = {"kind": kind.name, "object": edit.key[1], "error": str(error)}
        log.warning("cannot write; trying again", extra=about, exc_info=error if status is None else None)
        if status in (None, 400, 403, 422) and edit.body:
            self._events.post(kind, edit.metadata, "WriteRefused", str(error), warning=True)
