"""A watch whose events come through a Kopf handler.

Kopf reports no deletions after a listing, does not say when one has ended, takes a millisecond for each
listed object, and lets a watcher die unnoticed. So the listing is ours, Kopf watches from where it
ended, and at any fault both start again.
"""

import asyncio
from typing import Any

import aiohttp
import msgspec

from gputracker.cluster.client import ApiError, refusal, unreachable
from gputracker.cluster.watching import SILENCE_SECONDS, WATCH_SECONDS, Watch
from gputracker.resources.names import OPERATOR

_NOTHING = "metadata.name=selects.nothing.invalid"
_START_SECONDS = 10


class KopfWatch(Watch):
    async def follow(self) -> None:
        if not self.version:
            await self.relist()
        # Imported here, so that the first listings are under way while it loads.
        import kopf

        loop = asyncio.get_running_loop()
        self._fault: asyncio.Future[Exception] = loop.create_future()
        self._listed_version, self._kopf_version, self._opened = self.version, "", False
        self._watchdog = loop.call_later(_START_SECONDS, self._fail, ApiError(0, "the watch did not start"))
        credentials = self.client.credentials
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=credentials.tls), proxy=credentials.proxy, middlewares=[self._intercept]
        )
        registry, kind = kopf.OperatorRegistry(), self.sink.kind

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)

        @kopf.on.event(kind.group, kind.version, kind.plural, registry=registry)
        async def changed(event: kopf.RawEvent, **_: Any) -> None:
            try:
                self.apply(event["type"] or "ADDED", msgspec.json.encode(event["object"]))
            except Exception as error:  # Kopf would only log it, and the state would be wrong from then on.
                self._fail(error)

        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        # Kopf would copy each object to compare it with the last, which only change handlers need.
        settings.persistence.diffbase_storage.build = lambda **_: {}  # type: ignore[method-assign,assignment]
        settings.scanning.disabled = True
        settings.watching.server_timeout = WATCH_SECONDS
        settings.networking.error_backoffs = ()
        settings.queueing.idle_timeout = 0.1
        settings.process.ultimate_exiting_timeout = None
        # Kopf takes its own finalizer off any object that it sees; the old operator left that one on Nodes.
        settings.persistence.finalizer = "gputracker.dev/unused"
        # Without an identity Kopf looks up the user's name, and a pod's uid has none.
        identity: Any = OPERATOR
        tasks = await kopf.spawn_tasks(
            registry=registry, settings=settings, identity=identity, standalone=True, clusterwide=True
        )
        try:
            await asyncio.wait([self._fault, *tasks], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._watchdog.cancel()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await session.close()
            # Kopf handles the events of different objects in any order, so no version is safe to resume from.
            if self._opened:
                self.version = ""
        raise self._fault.result() if self._fault.done() else ApiError(0, "Kopf has stopped")

    def _fail(self, error: Exception) -> None:
        if not self._fault.done():
            self._fault.set_result(error)

    async def _intercept(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.method != "GET":
            raise PermissionError(f"Kopf must only read, but tried {request.method} {request.url.path}")
        ours = request.url.path.endswith(self.sink.kind.path())
        if watching := ours and "watch" in request.url.query:
            self._watching(request)
        elif ours:
            if self._kopf_version:
                self._fail(ApiError(410, "the watch has expired"))
            request.url = request.url.update_query(fieldSelector=_NOTHING)
        request.server_hostname = self.client.credentials.server_name
        try:
            request.headers.extend(await self.client.identity())
            response = await send(request)
        except (ApiError, aiohttp.ClientError, TimeoutError) as error:
            self._fail(error if isinstance(error, ApiError) else unreachable(self.client.credentials.server, error))
            raise
        if response.status == 401:
            self.client.refused()
        if response.status >= 300 and (ours or response.status != 404):
            self._fail(refusal(response.status, await response.read(), response.headers.get("Retry-After", "")))
        elif watching and response.ok:
            self.failures = 0 if self._opened else self.failures
            self._opened = True
            self.listener(None)
        return response

    def _watching(self, request: aiohttp.ClientRequest) -> None:
        version = request.url.query.get("resourceVersion", "")
        self._kopf_version = self._kopf_version or version
        if version == self._kopf_version:  # It has seen nothing since its own, empty listing.
            request.url = request.url.update_query(resourceVersion=self._listed_version)
        self._watchdog.cancel()
        silent = ApiError(0, "the watch has gone silent")
        self._watchdog = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self._fail, silent)
