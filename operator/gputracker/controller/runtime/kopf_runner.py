"""Runs Kopf in our event loop, and restarts it when a CRD is added or removed, or when a request ends it."""

import asyncio
import contextlib
import logging
from collections.abc import Collection
from functools import partial
from typing import Any

import aiohttp
import kopf

from gputracker.cache.cache import Cache
from gputracker.cache.freshness import NOT_LISTED
from gputracker.clock import Clock
from gputracker.cluster.client import ApiError, Client, refusal, unreachable
from gputracker.cluster.watching import backoff_seconds
from gputracker.controller.handlers import Memo, operator_settings
from gputracker.controller.runtime.census import Census, LostEventsError
from gputracker.controller.runtime.crds import InstalledCrds
from gputracker.controller.runtime.object_watch import ObjectWatch
from gputracker.resources import kinds
from gputracker.resources.names import OPERATOR

# The operator exits once Kopf has ended more than this many times in a row, each within a minute of its start, for a
# cause other than an API error.
_MOST_UNEXPLAINED, _SHORT_RUN_SECONDS = 2, 60
# A watcher ends these tasks itself, and fails or hangs if they are cancelled before it.
_WATCHERS_HELPERS = ("pause-waiter", "cleaner of", "spawner of")

log = logging.getLogger(__name__)


class KopfRunner:
    def __init__(self, client: Client, cache: Cache, crds: InstalledCrds, clock: Clock) -> None:
        self._client, self._cache, self._crds, self._clock = client, cache, crds, clock
        # The UID of each kind's CRD, as it was when Kopf was started.
        self._served: dict[kinds.Kind, str] = {}
        self._censuses: dict[kinds.Kind, Census] = {}
        self._session: aiohttp.ClientSession | None = None
        self._restart = asyncio.Event()
        cache.freshness.report("Kopf", NOT_LISTED)
        crds.subscribe(self._crds_changed)

    def check_again(self) -> None:
        for census in self._censuses.values():
            census.check_again()

    def is_watching(self, kind: kinds.Kind) -> bool:
        return kind in self._censuses and not self._censuses[kind].is_forbidden

    async def run(self) -> None:
        failures = unexplained = 0
        while True:
            began = self._clock.monotonic()
            try:
                await self._run_once()
            except* Exception as errors:
                error = errors.exceptions[0]
                if self._clock.monotonic() - began > _SHORT_RUN_SECONDS:
                    failures = unexplained = 0
                failures, unexplained = failures + 1, 0 if _is_explained(error) else unexplained + 1
                if unexplained > _MOST_UNEXPLAINED:
                    raise
                log.warning("Kopf has ended, and is started again", extra={"error": f"{type(error).__name__}: {error}"})
            await asyncio.sleep(backoff_seconds(failures))

    def _crds_changed(self) -> None:
        if self._crds.served() != self._served:
            self._cache.freshness.report("Kopf", "a CRD was added or removed")
            self._restart.set()

    async def _run_once(self) -> None:
        freshness, before, self._served = self._cache.freshness, self._served, self._crds.served()
        self._restart.clear()
        stores = {kind: self._cache.objects(kind) for kind in (kinds.NODE, *self._served)}
        # There is a GPU object for each card, which is too many for Kopf. Their watch starts and ends with Kopf's.
        gpus = stores.pop(kinds.GPU, None)
        watches = [ObjectWatch(self._client, gpus, partial(freshness.report, kinds.GPU.plural))] if gpus else []
        self._censuses = {
            kind: Census(self._client, store, partial(freshness.report, kind.plural), self._clock)
            for kind, store in stores.items()
        }
        for kind in (kind for kind, uid in before.items() if self._served.get(kind) != uid):
            for key in self._cache.objects(kind).keys():  # noqa: SIM118
                self._cache.objects(kind).delete(key)
            freshness.report(kind.plural, NOT_LISTED if kind in self._served else None)
        freshness.report("Kopf", None)
        # Without an identity Kopf looks up the user's name, and a pod's uid has none.
        identity: Any = OPERATOR
        memo = Memo(self._log_in, stores)
        tasks = await kopf.spawn_tasks(
            settings=operator_settings(), memo=memo, identity=identity, standalone=True, clusterwide=True
        )
        parts: list[Census | ObjectWatch] = [*self._censuses.values(), *watches]
        try:
            async with asyncio.TaskGroup() as group:
                ours = [group.create_task(part.run()) for part in parts]
                ours += [group.create_task(self._wait_for_restart())]
                done, _ = await asyncio.wait([*tasks, ours[-1]], return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
                for task in ours:
                    task.cancel()
        finally:
            freshness.report("Kopf", "restarting")
            await _stop_kopf(tasks)
            if session := self._session:
                self._session = None
                await session.close()

    async def _wait_for_restart(self) -> None:
        """Also returns if only some watchers have started, as Kopf starts none for a CRD that discovery lacked."""
        while not self._restart.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._restart.wait(), 1)
            if len({census.begun for census in self._censuses.values()}) > 1:
                return

    async def _log_in(self) -> kopf.AiohttpSession:
        if self._session is not None:  # Kopf logs in again at once after each 401.
            await asyncio.sleep(1)
        trace = aiohttp.TraceConfig()
        trace.on_request_start.append(self._observe)
        trace.on_request_end.append(self._observe)
        trace.on_request_exception.append(self._observe)
        self._session = await self._client.open_session(trace)
        return kopf.AiohttpSession(server=self._client.credentials.server, aiohttp_session=self._session)

    async def _observe(self, _session: object, _context: object, request: Any) -> None:
        matches = (census for kind, census in self._censuses.items() if request.url.path.endswith(kind.path()))
        if (census := next(matches, None)) is None:
            return
        if isinstance(request, aiohttp.TraceRequestStartParams):
            if not {"watch", "continue"} & request.url.query.keys():
                census.listing_began()
        elif isinstance(request, aiohttp.TraceRequestExceptionParams):
            if isinstance(request.exception, Exception):
                census.request_failed(unreachable(self._client.credentials.server, request.exception))
        elif not request.response.ok:
            census.request_failed(refusal(request.response.status, await request.response.read()))
        elif "watch" in request.url.query:
            census.watch_opened()


async def _stop_kopf(roots: Collection[asyncio.Task[Any]]) -> None:
    """Cancels all of Kopf's tasks. Cancelling only the roots leaves some, and `kopf.run_tasks` cancels ours too."""
    while left := [task for task in asyncio.all_tasks() if _is_kopfs(task)]:
        first = [task for task in left if not task.get_name().startswith(_WATCHERS_HELPERS)] or left
        for task in first:
            task.cancel()
        await asyncio.wait([asyncio.gather(*first, return_exceptions=True)], timeout=0.1)
    await asyncio.gather(*roots, return_exceptions=True)


def _is_kopfs(task: asyncio.Task[Any]) -> bool:
    return any(frame.f_globals.get("__name__", "").startswith("kopf.") for frame in task.get_stack(limit=1))


def _is_explained(error: BaseException) -> bool:
    # Kopf does not export its error classes, but those for API errors have a `status`.
    return hasattr(error, "status") or isinstance(error, ApiError | LostEventsError | aiohttp.ClientError)
