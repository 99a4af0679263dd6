"""Puts the routes and the web page together, and serves them."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response

from gputracker import __version__
from gputracker.api.errors import answer_errors
from gputracker.api.gate import Gate
from gputracker.api.routes import fleet, gpus, history, node_metrics, nodes, quotas, recommendations, usage, viewer
from gputracker.api.service import Service
from gputracker.api.typed_replies import add_reply_schemas
from gputracker.ledger.errors import UserError
from gputracker.resources.base import Json

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def build_app(service: Service) -> FastAPI:
    # FastAPI's documentation pages are off, because they load scripts from a CDN.
    app = FastAPI(
        title="gputracker",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        # `add_reply_schemas` fills these in. Without them, FastAPI would document a 422 that is never sent.
        responses={"4XX": {}, "5XX": {}},
    )
    app.state.service = service
    app.add_middleware(Gate, congested=service.congested, clock=service.clock)
    answer_errors(app)
    app.add_api_route("/healthz", _healthz, include_in_schema=False)
    modules = (nodes, fleet, viewer, gpus, node_metrics, quotas, usage, recommendations, history)
    for module in modules:
        app.include_router(module.router)

    @functools.cache
    def openapi_document() -> Json:
        document = FastAPI.openapi(app)
        add_reply_schemas(document, (module.router for module in modules))
        return document

    app.openapi = openapi_document  # type: ignore[method-assign]
    for file in (resources.files("gputracker.api") / "page").iterdir():
        path = "/" if file.name == "index.html" else f"/{file.name}"
        app.add_api_route(path, _file_route(file), include_in_schema=False)
    return app


async def _healthz() -> Response:
    return Response("ok\n", media_type="text/plain")


def _file_route(file: Traversable) -> Callable[[], Awaitable[Response]]:
    content = file.read_bytes()

    async def serve_file() -> Response:
        return Response(content, media_type=_TYPES[Path(file.name).suffix], headers=_PAGE_HEADERS)

    return serve_file


@contextlib.asynccontextmanager
async def serving_api(
    service: Service, host: str, port: int, certificate: Path | None, key: Path | None
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        build_app(service),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family, backlog=1024, dualstack_ipv6=host == "::")
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        raise UserError(f"cannot serve the API on {host}:{port}: {error}") from None
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([bound]))
    try:
        yield
    finally:
        server.should_exit = True
        drains = list(service.drains.values())
        for drain in drains:
            drain.cancel()
        await asyncio.gather(serving, *drains, return_exceptions=True)
