"""Runs the operator and the REST API until SIGTERM or SIGINT."""

import asyncio
import asyncio.sslproto
import contextlib
import logging
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yarl import URL

from gputracker.cli.wiring import build_operator
from gputracker.clock import Clock
from gputracker.cluster.client import Client
from gputracker.cluster.proxies import is_loopback
from gputracker.controller.options import Options
from gputracker.controller.runtime.probes import serving_probes
from gputracker.controller.runtime.work_queue import WorkQueue
from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.errors import UserError
from gputracker.ledger.selectors import SelectorError, parse_selector
from gputracker.ledger.settings import Settings
from gputracker.telemetry.prometheus import Prometheus
from gputracker.tls import serving_context

if TYPE_CHECKING:
    from gputracker.api.app import Listener
    from gputracker.api.sign_in.oidc import IdTokens
    from gputracker.history.recording.keeper import HistoryOptions

log = logging.getLogger(__name__)


def check_selector(text: str) -> None:
    try:
        parse_selector(text.strip())
    except SelectorError as error:
        raise UserError(f"--node-selector: {error}") from None


def api_listeners(
    api: tuple[str, int | None],
    read_api: tuple[str, int | None],
    certificate: Path | None,
    key: Path | None,
    *,
    insecure: bool,
    anonymous_read: bool,
) -> "list[Listener]":
    """`api` and `read_api` are an address and a port. A port of None is not served."""
    (host, port), (read_host, read_port) = api, read_api
    if port is None and read_port is None:
        return []
    from gputracker.api.app import Listener

    if (certificate is None) != (key is None):
        raise UserError("--api-tls-cert and --api-tls-key go together")
    try:
        tls = serving_context(certificate, key)
    except OSError as error:
        raise UserError(f"cannot use --api-tls-cert and --api-tls-key: {error}") from None
    listeners = [] if read_port is None else [Listener(read_host, read_port, tls, read_only=True)]
    if port is not None:
        is_plain = certificate is None and (insecure or is_loopback(URL.build(host=host)))
        listeners.append(Listener(host, port, None if is_plain else tls, anonymous_read=anonymous_read))
    return listeners


def id_tokens(flags: Mapping[str, Any], read_port: int | None, clock: Clock) -> "IdTokens | None":
    """`flags` are the --oidc-* flags that were given."""
    if not flags:
        return None
    if read_port is None:
        raise UserError("the --oidc-* flags need --read-api-port, which is the port that accepts ID tokens")
    from gputracker.api.sign_in.oidc import IdTokens, OidcOptions

    return IdTokens(OidcOptions(**flags), clock)


def history_options(url: str | None, cluster: str | None, retention: str | None) -> "HistoryOptions | None":
    retention, seconds = (retention or "").strip(), duration_seconds(retention or "")
    # `6m` means six minutes, and someone who meant months would lose their history.
    if retention and (seconds or 0) < 86400:
        raise UserError("--history-retention must be at least one day, and in days, weeks or years: such as 400d or 2y")
    if not (url or "").strip():
        return None
    from gputracker.history.database.connection import Database
    from gputracker.history.recording.keeper import HistoryOptions

    return HistoryOptions(Database(url or ""), (cluster or "").strip(), seconds)


def run_operator(
    client: Client,
    prometheus: Prometheus | None,
    history: "HistoryOptions | None",
    settings: Settings,
    options: Options,
    probes: tuple[str, int],
    listeners: "Sequence[Listener]",
    clock: Clock,
    sign_in: "IdTokens | None",
) -> int:
    """Returns the exit status."""

    async def serve() -> None:
        async with client, prometheus or contextlib.nullcontext(), contextlib.AsyncExitStack() as stack:
            queue = WorkQueue(clock)
            operator = await build_operator(client, prometheus, history, queue, settings, options, clock)
            await stack.enter_async_context(
                serving_probes(*probes, operator.cache.freshness, operator.metrics, client, clock)
            )
            if listeners:
                from gputracker.api.app import serving_api
                from gputracker.api.service import Service

                service = Service(
                    operator.cache,
                    client,
                    prometheus,
                    operator.history,
                    clock,
                    budgets=operator.budgets,
                    congested=queue.congested,
                    namespace=options.namespace,
                    id_tokens=sign_in,
                )
                for listener in listeners:
                    await stack.enter_async_context(serving_api(service, listener))
            await operator.run()

    loop, stopping = asyncio.new_event_loop(), threading.Event()
    serving = loop.create_task(serve())

    def stop(*_: object) -> None:
        if not stopping.is_set():
            stopping.set()
            loop.call_soon_threadsafe(serving.cancel)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    # While a thread renders metrics or advice, the event loop waits this long for the GIL after each system call.
    sys.setswitchinterval(0.0002)
    # asyncio gives each TLS connection a read buffer of 256 KiB, and the operator has about fifty connections.
    asyncio.sslproto.SSLProtocol.max_size = 64 * 1024
    # Run outside the main thread, where Kopf and uvicorn would each install their own signal handlers.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(loop.run_until_complete, asyncio.wait([serving])).result()
    if serving.cancelled():
        log.info("stopped")
        return 0
    if isinstance(error := serving.exception(), UserError):
        raise error
    log.error("the operator exits because one of its tasks has died", exc_info=error)
    return 1
