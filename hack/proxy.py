"""A proxy in front of the real API server, with which a test refuses requests and drops replies or events."""

import asyncio
import ssl
import threading
from collections.abc import Callable
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from hack.processes import free_port

# Returns the reply to give in place of the API server's, or None to pass the request on.
_Interception = Callable[[web.BaseRequest], web.Response | None]


def refusal(status: int, **headers: str) -> web.Response:
    body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": status, "message": f"made-up {status}"}
    return web.json_response(
        body, status=status, headers={name.replace("_", "-"): value for name, value in headers.items()}
    )


class Proxy:
    def __init__(self, upstream: str, ca_file: Path | None) -> None:
        self._upstream, self._tls = upstream, ssl.create_default_context(cafile=ca_file)
        self.url = f"http://127.0.0.1:{free_port()}"
        self.fault: _Interception = lambda request: None
        # Called when the API server has answered; true drops the connection, so that the reply is lost.
        self.loses_reply: Callable[[web.BaseRequest], bool] = lambda request: False
        # Called with each watch event; true drops the event.
        self.drops: Callable[[bytes], bool] = lambda line: False
        self._open: dict[int, web.BaseRequest] = {}  # By id: a request cannot be hashed.
        self._muted: set[int] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def watched(self) -> set[str]:
        """Returns the resources that have a watch open."""
        return {request.path.rpartition("/")[2] for request in list(self._open.values()) if "watch" in request.query}

    def mute_watches(self) -> None:
        """Keeps the current watches open, but forwards no more of their events."""
        self._muted = {id(request) for request in list(self._open.values()) if "watch" in request.query}

    def cut(self) -> None:
        """Drops every connection that is in use."""
        for request in list(self._open.values()):
            if request.transport:
                self._loop.call_soon_threadsafe(request.transport.abort)

    def stop(self) -> None:
        self.cut()
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _start(self) -> None:
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=0)
        self._session = aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(), auto_decompress=False
        )
        self._runner = web.ServerRunner(web.Server(self._pass, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", URL(self.url).port).start()

    async def _stop(self) -> None:
        await self._runner.cleanup()
        await self._session.close()

    async def _pass(self, request: web.BaseRequest) -> web.StreamResponse:
        if (instead := self.fault(request)) is not None:
            return instead
        headers = {
            name: request.headers[name]
            for name in ("Authorization", "Content-Type", "Accept")
            if name in request.headers
        }
        target, reply = URL(self._upstream + request.raw_path, encoded=True), web.StreamResponse()
        self._open[id(request)] = request
        try:
            async with self._session.request(
                request.method,
                target,
                headers=headers | {"Accept-Encoding": "identity"},
                data=await request.read() or None,
            ) as upstream:
                if self.loses_reply(request):
                    raise ConnectionError
                reply.set_status(upstream.status)
                reply.content_type = upstream.content_type
                await reply.prepare(request)
                watch = "watch" in request.query
                while chunk := await (upstream.content.readline() if watch else upstream.content.readany()):
                    if id(request) not in self._muted and not (watch and self.drops(chunk)):
                        await reply.write(chunk)
            if id(request) in self._muted:
                await asyncio.Event().wait()
        except (aiohttp.ClientError, ConnectionError):
            if request.transport:
                request.transport.abort()
        finally:
            del self._open[id(request)]
            self._muted.discard(id(request))
        return reply
