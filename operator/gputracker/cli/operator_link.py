"""Finds a cluster's operator and asks it, through the API server's Service proxy.

The user's own credential goes to the API server alone. The operator gets a ServiceAccount's token that lasts ten
minutes and that only the operator accepts.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import aiohttp
import msgspec
from yarl import URL

from gputracker.clock import Clock
from gputracker.cluster.client import ApiError, Client
from gputracker.cluster.credentials import load_credentials, without_credentials
from gputracker.cluster.proxies import is_protected
from gputracker.ledger.errors import UserError
from gputracker.resources import kinds
from gputracker.resources.operator_access import DISCOVERY_PATH, SERVICE, SERVICE_ACCOUNT, TOKEN_HEADER
from gputracker.resources.reviews import AUDIENCE, SELF_ACCESS_REVIEW

ReaderRole = Literal["fleet", "finance"]
# Ten minutes is the shortest life that the API server gives a token.
_TOKEN_SECONDS, _RENEWAL_MARGIN_SECONDS = 600, 120
# The time limit for /healthz. A question may rightly take minutes, so only this request can detect a firewall.
_HEALTH_CHECK_SECONDS = 5
_ANSWER_TIMEOUT = aiohttp.ClientTimeout(total=1800, sock_connect=10)


class OperatorUnavailableError(UserError):
    """The operator cannot answer this user now. Reading the cluster's objects may still work."""


class QuestionRefusedError(UserError):
    """The operator has found a fault in the question itself, or is too busy for it."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class OperatorLocation(msgspec.Struct, rename=lambda name: f"gputracker.dev/{name.replace('_', '-')}"):
    """The annotations of the chart's discovery role."""

    namespace: str
    service: str
    fleet_account: str
    finance_account: str


@dataclass(frozen=True)
class ReadToken:
    text: str
    expires_at: float
    # The one namespace that it shows. None: it shows all of them.
    namespace: str | None


class OperatorLink:
    """The connection to one context's operator, with its tokens. --watch keeps it between rounds."""

    def __init__(self, client: Client, url: str | None, namespace: str | None, clock: Clock) -> None:
        # The namespace to ask for a token in, if the user may see only one.
        self.namespace = namespace or client.credentials.namespace
        self.client, self._url, self._clock = client, url, clock
        self._url_client = Client(lambda: without_credentials(url), clock) if url else None
        self._location: OperatorLocation | None = None
        self._tokens: dict[tuple[str, tuple[ReaderRole, ...]], ReadToken] = {}
        # The same for every context of one cluster, once the operator has been found.
        self.cluster_uid: str | None = None
        self.has_answered = False

    def __str__(self) -> str:
        if self._url:
            return f"the operator at {self._url}"
        return f"the operator in namespace {self._location.namespace}" if self._location else "the operator"

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self.client, self._url_client or contextlib.nullcontext():
            yield

    async def token(self, namespace: str, roles: Sequence[ReaderRole]) -> ReadToken:
        """Returns a token for the first of `roles` that the user has, or else one for `namespace`."""
        key = namespace, tuple(roles)
        token = self._tokens.get(key)
        if token is None or token.expires_at - _RENEWAL_MARGIN_SECONDS < self._clock.now():
            await self._find()
            health_check = asyncio.create_task(self._check_health())
            try:
                token = await self._new_token(namespace, roles)
            finally:
                await health_check
            self._tokens[key] = token
        return token

    async def get(
        self, path: str, parameters: Mapping[str, str], token: ReadToken, headers: Mapping[str, str] | None = None
    ) -> bytes:
        try:
            body, _ = await self.forward(path, parameters, {TOKEN_HEADER: token.text, **(headers or {})})
        except ApiError as error:
            raise self._explained(error) from None
        self.has_answered = True
        return body

    async def forward(self, path: str, parameters: Mapping[str, str], headers: Mapping[str, str]) -> tuple[bytes, str]:
        """Returns the reply and its media type. `path` must be escaped.

        Raises ApiError, with the operator's own reply if it sent one.
        """
        client, prefix = self._url_client or self.client, ""
        if self._location and not self._url_client:
            prefix = f"{SERVICE.path(self._location.namespace)}/https:{self._location.service}:https/proxy"
        try:
            async with client.respond("GET", prefix + path, parameters, None, headers, _ANSWER_TIMEOUT) as response:
                return await response.read(), response.content_type
        except ApiError as error:
            if error.status == 401:
                self._tokens.clear()
            raise

    async def may_list_all(self, kind: kinds.Kind) -> bool:
        body = {"spec": {"resourceAttributes": {"verb": "list", "group": kind.group, "resource": kind.plural}}}
        review = await self.client.request_json("POST", SELF_ACCESS_REVIEW.path(), body=body)
        return bool(review["status"].get("allowed"))

    async def _find(self) -> None:
        if self._location:
            return
        try:
            metadata = (await self.client.request_json("GET", DISCOVERY_PATH))["metadata"]
            self._location = msgspec.convert(metadata.get("annotations"), OperatorLocation)
            self.cluster_uid = metadata["uid"]
        except (ApiError, msgspec.ValidationError, KeyError) as error:
            # Whether the role exists or not, a user who may not read it gets 403.
            if isinstance(error, ApiError) and error.status not in (403, 404):
                raise
            if not self._url:
                raise OperatorUnavailableError("no operator was found") from None

    async def _check_health(self) -> None:
        try:
            await asyncio.wait_for(self.forward("/healthz", {}, {}), _HEALTH_CHECK_SECONDS)
        except TimeoutError:
            raise OperatorUnavailableError(f"{self} did not answer within {_HEALTH_CHECK_SECONDS} s") from None
        except ApiError as error:
            raise OperatorUnavailableError(f"{self} cannot be reached: {error}") from None

    async def _new_token(self, namespace: str, roles: Sequence[ReaderRole]) -> ReadToken:
        accounts: list[tuple[str, str, str | None]] = []
        if location := self._location:
            accounts += [(location.namespace, getattr(location, f"{role}_account"), None) for role in roles]
        spec = {"audiences": [AUDIENCE], "expirationSeconds": _TOKEN_SECONDS}
        for account_namespace, account, shown in [*accounts, (namespace, "default", namespace)]:
            try:
                path = SERVICE_ACCOUNT.path(account_namespace, account, "token")
                status = (await self.client.request_json("POST", path, body={"spec": spec}))["status"]
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
            else:
                return ReadToken(status["token"], self._clock.now() + _TOKEN_SECONDS, shown)
        raise OperatorUnavailableError(
            f"the operator shows a namespace to those who may edit it, and you may not edit {namespace} (you may not "
            "create a token for its ServiceAccount `default`). Name your namespace with -n, or once with "
            "`kubectl config set-context --current --namespace NAME`"
        )

    def _explained(self, error: ApiError) -> UserError:
        refusal = error.reply.get("error")
        if not isinstance(refusal, dict):
            return OperatorUnavailableError(f"{self} cannot be reached: {error}")
        message = str(refusal.get("message")).removesuffix(".")
        # Listing the cluster in place of a busy operator would only add to the load.
        if error.status in (400, 429):
            return QuestionRefusedError(message, str(refusal.get("code")))
        return OperatorUnavailableError(f"{self} says: {message}")


def link_to(kubeconfig: str | None, context: str, url: str | None, namespace: str | None) -> OperatorLink:
    """The empty name stands for the current context. A credential plugin is run here, and may prompt the user."""
    clock = Clock()
    return OperatorLink(
        Client(lambda: load_credentials(kubeconfig, context or None), clock), _checked(url), namespace, clock
    )


def _checked(url: str | None) -> str | None:
    if not (text := (url or "").strip()):
        return None
    with contextlib.suppress(ValueError):
        parsed = URL(text if "://" in text else f"https://{text}")
        if is_protected(parsed) and not parsed.user:
            return str(parsed.with_query(None).with_fragment(None)).rstrip("/")
    raise UserError("--operator-url must be like https://HOST, without a password. Only loopback may use http://")
