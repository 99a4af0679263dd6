"""Requests to the Kubernetes API."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import aiohttp
import msgspec
from yarl import URL

from gputracker.clock import Clock
from gputracker.cluster.credentials import Credentials, Headers
from gputracker.cluster.proxies import is_loopback
from gputracker.ledger.errors import UserError, why_unreachable
from gputracker.resources.base import Json

_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)
_TOKEN_SECONDS = 10
_NEAR_CONNECTIONS = 3
_MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = {"Content-Type": "application/strategic-merge-patch+json"}


class ApiError(Exception):
    """An error reply from the API server. `status` is 0 if there was no reply."""

    def __init__(self, status: int, message: str, reply: Json | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.reply = status, reply or {}
        self.details: Json = self.reply.get("details") or {}
        self.retry_after = retry_after

    @property
    def for_user(self) -> str:
        return f"the cluster refuses your credentials: {self}" if self.status == 401 else str(self)

    @property
    def for_anyone(self) -> str:
        """The message, if it is about our connection or our rights. Any other may name a tenant's object."""
        return str(self) if self.status in (0, 401, 403) else f"HTTP {self.status}; the operator's log has the cause"

    def has_cause(self, reason: str) -> bool:
        return any(cause.get("reason") == reason for cause in self.details.get("causes") or ())


class Client:
    def __init__(self, load: Callable[[], Credentials], clock: Clock) -> None:
        self.credentials, self._clock = load(), clock
        self._caller: str | None = None
        self._identity: Headers = []
        self._identity_until = 0.0
        self._refused = False
        # The Lease is renewed with these credentials, so they must not wait behind other work for a thread.
        self._thread = ThreadPoolExecutor(1, "credentials")

    async def __aenter__(self) -> Self:
        self._open(aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def opened_for_listing(self) -> AsyncIterator[None]:
        """Opens the client for many short requests at once. A watch would keep one of its few connections."""
        # If the server is near, a TLS handshake takes longer than the wait for a connection that is in use.
        self._open(aiohttp.TCPConnector(limit=_NEAR_CONNECTIONS if self._is_near() else 0))
        async with self._session:
            yield

    def _open(self, connector: aiohttp.TCPConnector) -> None:
        # A lock belongs to one event loop, and each round of --watch has its own.
        self._renewing = asyncio.Lock()
        self._session = self._new_session(connector)

    def _is_near(self) -> bool:
        return self.credentials.in_cluster or is_loopback(URL(self.credentials.server))

    async def open_session(self, trace: aiohttp.TraceConfig) -> aiohttp.ClientSession:
        """Returns a session with our credentials, for a library that makes its own requests."""

        async def authenticate(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.headers.extend(await self.identity())
            if request.session.closed:  # The library may have closed it meanwhile, after another request's 401.
                raise RuntimeError("Session is closed")
            request.server_hostname = self.credentials.server_name
            if (response := await send(request)).status == 401:
                self.refused()
            return response

        with contextlib.suppress(ApiError):  # This renews a client certificate. An error shows at the first request.
            await self.identity()
        connector, proxy = aiohttp.TCPConnector(limit=0, ssl=self.credentials.tls), self.credentials.proxy
        return self._new_session(connector, proxy=proxy, middlewares=[authenticate], trace_configs=[trace])

    def _new_session(self, connector: aiohttp.TCPConnector, **more: Any) -> aiohttp.ClientSession:
        # Within a cluster or a host, compression costs the API server more time than it saves.
        headers = {"User-Agent": "gputracker", "Accept-Encoding": "identity" if self._is_near() else "gzip"}
        return aiohttp.ClientSession(
            headers=headers, connector=connector, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=2**20, **more
        )

    def as_caller(self, token: str) -> "Client":
        """Returns a client that has this token's rights and none of ours."""
        other = copy.copy(self)
        other._caller = f"Bearer {token}"
        return other

    async def identity(self) -> Headers:
        """Returns the authorization and impersonation headers."""
        if self._caller:
            return [("Authorization", self._caller)]
        if self._clock.monotonic() >= self._identity_until:
            async with self._renewing:
                if self._clock.monotonic() >= self._identity_until:
                    await asyncio.get_running_loop().run_in_executor(self._thread, self._renew)
        return self._identity

    def _renew(self) -> None:
        try:
            if self._refused or self._clock.now() >= self.credentials.expires_at:
                fresh = self.credentials.reload()
                if fresh.server != self.credentials.server:
                    raise UserError(f"the kubeconfig now names another cluster, {fresh.server}")
                self.credentials, self._refused = fresh, False
            authorization = self.credentials.authorization()
        except (UserError, OSError, ValueError) as error:
            # The file may be half rewritten. The last token is used until it expires or is refused.
            if self._refused or self._clock.now() >= self.credentials.expires_at or not self._identity:
                raise ApiError(401, str(error)) from None
            return
        self._identity = [("Authorization", authorization)] if authorization else []
        self._identity += self.credentials.impersonation
        self._identity_until = self._clock.monotonic() + min(
            _TOKEN_SECONDS, max(1, self.credentials.expires_at - self._clock.now())
        )

    def refused(self) -> None:
        """Reloads the credentials before the next request, as a 401 may mean that they were rotated."""
        self._refused, self._identity_until = True, 0.0

    @contextlib.asynccontextmanager
    async def respond(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        limits: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        identity = await self.identity()
        credentials, content_type = self.credentials, _MERGE_PATCH if method == "PATCH" else "application/json"
        try:
            async with self._session.request(
                method,
                URL(credentials.server + path, encoded=True),
                params=params,
                data=None if body is None else msgspec.json.encode(body),
                headers=[*{"Content-Type": content_type, **(headers or {})}.items(), *identity],
                ssl=credentials.anonymous_tls if self._caller else credentials.tls,
                server_hostname=credentials.server_name,
                proxy=credentials.proxy,
                timeout=limits,
                allow_redirects=False,
            ) as response:
                if response.status == 401:
                    self.refused()
                if response.status >= 300:
                    raise refusal(response.status, await response.read(), response.headers.get("Retry-After", ""))
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise unreachable(credentials.server, error) from None

    async def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        async with self.respond(method, path, params, body, headers) as response:
            return await response.read()

    async def request_json(
        self, method: str, path: str, params: Mapping[str, str] | None = None, body: object = None
    ) -> Json:
        try:
            return msgspec.json.decode(await self.request(method, path, params, body), type=dict)
        except msgspec.DecodeError:
            raise ApiError(0, f"{self.credentials.server} does not answer like a Kubernetes API server") from None


def unreachable(server: str, error: Exception) -> ApiError:
    return ApiError(0, f"cannot reach the cluster at {server}: {why_unreachable(error)}")


def refusal(status: int, body: bytes, retry_after: str = "") -> ApiError:
    try:
        reply = msgspec.json.decode(body, type=dict)
    except msgspec.DecodeError:
        reply = {"message": body[:200].decode(errors="replace").strip()}
    wait = min(300, int(retry_after)) if retry_after.isdecimal() else 0
    return ApiError(status, reply.get("message") or f"HTTP {status}", reply, wait)
