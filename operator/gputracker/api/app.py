"""Puts the routes and the web page together, and serves them."""

import asyncio
import contextlib
import functools
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

import uvicorn
from fastapi import FastAPI, Response

from gputracker import __version__
from gputracker.api.errors import answer_errors
from gputracker.api.gate import Gate
from gputracker.api.page_files import page_files
from gputracker.api.routes import (
    budgets,
    fit,
    fleet,
    gpus,
    history,
    node_metrics,
    nodes,
    quotas,
    reclaim,
    recommendations,
    usage,
    viewer,
)
from gputracker.api.service import Service
from gputracker.api.typed_replies import add_reply_schemas
from gputracker.ledger.errors import UserError
from gputracker.resources.base import Json

# A header may hold a token of 16 KiB, and another a manifest.
_MOST_HEADER_BYTES = 2**17


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    read_only: bool = False
    anonymous_read: bool = False


def build_app(service: Service, *, read_only: bool = False, anonymous_read: bool = False) -> FastAPI:
    app = app_with_routes()
    app.state.service, app.state.anonymous_read = service, anonymous_read
    app.state.read_only = read_only
    tenant_of = service.authenticator.recent_tenant
    app.add_middleware(Gate, congested=service.congested, clock=service.clock, tenant_of=tenant_of, read_only=read_only)
    return app


def app_with_routes() -> FastAPI:
    """Returns an app that has its OpenAPI schema, but cannot answer without a `Service`."""
    # FastAPI's documentation pages are off, because they load scripts from a CDN.
    app = FastAPI(
        title="gputracker",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        # `add_reply_schemas` fills these in. Without them, FastAPI would document a 422 that is never sent.
        responses={"4XX": {}, "5XX": {}},
    )
    answer_errors(app)
    app.add_api_route("/healthz", _healthz, include_in_schema=False)
    modules = (nodes, fleet, fit, reclaim, viewer, gpus, node_metrics, quotas, usage, recommendations, history, budgets)
    for module in modules:
        app.include_router(module.router)

    @functools.cache
    def openapi_document() -> Json:
        document = FastAPI.openapi(app)
        add_reply_schemas(document, (module.router for module in modules))
        return document

    app.openapi = openapi_document  # type: ignore[method-assign]
    for path, (content, headers) in page_files().items():
        app.add_api_route(path, _file_route(content, headers), include_in_schema=False)
    return app


async def _healthz() -> Response:
    return Response("ok\n", media_type="text/plain")


def _file_route(content: bytes, headers: dict[str, str]) -> Callable[[], Awaitable[Response]]:
    async def serve_file() -> Response:
        return Response(content, headers=headers)

    return serve_file


@contextlib.asynccontextmanager
async def serving_api(service: Service, listener: Listener) -> AsyncIterator[None]:
    config = uvicorn.Config(
        build_app(service, read_only=listener.read_only, anonymous_read=listener.anonymous_read),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        http="h11",
        h11_max_incomplete_event_size=_MOST_HEADER_BYTES,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    config.load()
    config.ssl, host, port = listener.tls, listener.host, listener.port
    try:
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
