"""The caller of a route: what they may see, and the operator's data as far as they may see it."""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter
from gputracker.answers.pending import find_waits
from gputracker.answers.snapshot import Snapshot
from gputracker.api.errors import RestError, not_found
from gputracker.api.service import Service
from gputracker.api.sign_in.authenticator import NO_TOKEN
from gputracker.api.sign_in.identities import Anonymous, Identity, KubernetesToken, Right
from gputracker.cluster.client import ApiError, Client
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.records import Node
from gputracker.resources import kinds
from gputracker.resources.operator_access import COSTS, FLEET
from gputracker.scheduling.waiting.rows import Waiting
from gputracker.telemetry.prometheus import Prometheus

_Value = TypeVar("_Value")
# The right to `get fleet.gputracker.dev` lets a caller read these kinds from the operator.
_OF_FLEET = (kinds.NODE, kinds.POD, kinds.GPU_NODE, kinds.GPU, COSTS)


class Caller:
    def __init__(self, service: Service, identity: Identity) -> None:
        self.service, self.identity = service, identity

    async def compute(self, work: Callable[[], _Value]) -> _Value:
        async with self._turn():
            return await self.service.compute(work)

    async def compute_shared(self, key: Hashable, work: Callable[[], _Value]) -> _Value:
        """Shares the result by key. The turn is taken first, so that no caller waits in another tenant's queue."""
        async with self._turn():
            return await self.service.shared.recent(key, partial(self.service.compute, work))

    def _turn(self) -> AbstractAsyncContextManager[None]:
        return self.service.tenant_turns.of(self.identity.tenant or object())

    def require_current_state(self) -> None:
        if problem := self.service.cache.freshness.problem:
            raise RestError(503, f"The operator's view of the cluster is out of date: {problem}")

    def ledger(self) -> Ledger:
        self.require_current_state()
        return self.service.cache.snapshot()

    def snapshot(self) -> Snapshot:
        cache = self.service.cache
        pools, now = cache.pools_by_node(), self.service.clock.now()
        return Snapshot(self.ledger(), now, pools, cache.pool_names(), stored_gpu_node=cache.stored_gpu_node)

    async def waits(self, snapshot: Snapshot) -> list[Waiting]:
        """Returns the waits of all namespaces, which are worked out once for all callers."""
        return await self.service.shared.recent("waits", partial(self.service.compute, partial(find_waits, snapshot)))

    async def viewer(self, namespaces: Callable[[], Iterable[str]]) -> Viewer:
        """Returns what the caller may see. Unless that is all pods, each of `namespaces` is checked."""
        sees_nodes, visible = await self.can("list", kinds.NODE), await self.pod_namespaces(namespaces)
        existing = filter(None, map(self.service.cache.namespace, visible or ()))
        return Viewer(sees_nodes, visible, {namespace.name: namespace for namespace in existing})

    async def require_pods(self, wanted: Filter) -> Viewer:
        """Requires the right to list pods in the filter's namespace, or in all namespaces if it names none."""
        namespace = wanted.value("namespace") or ""
        await self.require("list", kinds.POD, namespace)
        return await self.viewer(lambda: [namespace])

    @property
    def prometheus(self) -> Prometheus:
        if self.service.prometheus is None:
            how = "start the operator with --prometheus-url (chart: telemetry.enabled, or telemetry.prometheusUrl)"
            raise RestError(400, f"This needs readings from Prometheus: {how}")
        return self.service.prometheus

    @property
    def has_kubernetes_token(self) -> bool:
        return isinstance(self.identity, KubernetesToken)

    @property
    def token(self) -> KubernetesToken:
        if isinstance(self.identity, Anonymous):
            raise RestError(401, NO_TOKEN)
        if not isinstance(self.identity, KubernetesToken):
            raise RestError(403, f"This sign-in only reads what the operator knows. {NO_TOKEN}")
        return self.identity

    @property
    def client(self) -> Client:
        return self.token.client

    async def can(
        self, verb: str, kind: kinds.Kind, namespace: str = "", name: str = "", subresource: str = ""
    ) -> bool:
        rights = [Right.to(verb, kind, namespace, name, subresource)]
        if verb in ("get", "list") and kind in _OF_FLEET and not subresource:
            # The likelier right is reviewed first, because a refusal is not cached for long.
            rights.insert(1 if self.has_kubernetes_token else 0, Right.to("get", FLEET))
        for right in rights:
            if await self.service.authenticator.allows(self.identity, right):
                return True
        return False

    async def sees_fleet(self) -> bool:
        return await self.can("list", kinds.NODE) and await self.can("list", kinds.POD)

    async def require(
        self, verb: str, kind: kinds.Kind, namespace: str = "", name: str = "", subresource: str = ""
    ) -> None:
        if not await self.can(verb, kind, namespace, name, subresource):
            resource = f"{kind.full_name}{f'/{subresource}' if subresource else ''}"
            where = f" in namespace {namespace}" if namespace else " in all namespaces" if kind.namespaced else ""
            raise RestError(403, f"You may not {verb} {resource}{where}", verb=verb, resource_type=resource)

    async def pod_namespaces(self, among: Callable[[], Iterable[str]]) -> frozenset[str] | None:
        """Returns the namespaces of `among` in which the caller may list pods, or None if they may list all pods."""
        if await self.can("list", kinds.POD):
            return None
        return frozenset([namespace for namespace in set(among()) if await self.can("list", kinds.POD, namespace)])

    async def require_namespace(self, namespace: str) -> None:
        """Raises 404 if the namespace does not exist, but only to a caller who may get namespaces."""
        try:
            if self.has_kubernetes_token:
                await self.client.request("GET", kinds.NAMESPACE.path(name=namespace))
        except ApiError as error:
            if error.status == 404:
                raise not_found("namespace", namespace) from None
            if error.status != 403:
                raise

    async def until_seen(self, node: str, written: Callable[[Node], bool]) -> None:
        """Waits up to a second for a write to reach the cache, so that the caller's next read shows it."""
        for _ in range(100):
            if (record := self.service.cache.node_records().get(node)) is None or written(record):
                return
            await asyncio.sleep(0.01)


class _Authenticate(HTTPBearer):
    async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
        service: Service = request.app.state.service
        identity = await service.authenticator.identify(request.headers, read_only=request.app.state.read_only)
        if identity is None and not request.app.state.anonymous_read:
            raise RestError(401, NO_TOKEN)
        caller = Caller(service, identity or Anonymous())
        # Any access review fails for an invalid token, and most routes need the result of this review anyway.
        await caller.can("list", kinds.NODE)
        return caller


Who = Annotated[Caller, Depends(_Authenticate(scheme_name="KubernetesToken"))]
