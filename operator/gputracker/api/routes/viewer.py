"""What a page asks beside its data: which parts the caller may see, and whether the answers are still current."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Response

from gputracker.api.errors import RestError
from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.parameters import NamespaceName, TidyOrNone
from gputracker.api.service import Who
from gputracker.resources import kinds
from gputracker.telemetry.prometheus import Prometheus, PrometheusError

# Each takes a request to the API server.
_MOST_TRIED = 300
_PROBE_SECONDS = 3

router = APIRouter(prefix="/api/v1/fleet", tags=["fleet"])


@router.get("/access", response_model=schemas.Access)
async def access(caller: Who, namespace: Annotated[NamespaceName | None, TidyOrNone] = None) -> Response:
    """What the caller may list. Tried for `namespaces` are `namespace`, the token's own, and those with GPU pods."""
    ledger, sees_nodes = caller.ledger(), await caller.can("list", kinds.NODE)
    holders = (holding.pod for account in ledger.accounts.values() for holding in account.holdings)
    busy = sorted({pod.namespace for pods in (holders, ledger.pods.get(None, {}).values()) for pod in pods})
    visible = await caller.pod_namespaces(lambda: filter(None, (namespace, caller.own_namespace, *busy[:_MOST_TRIED])))
    if visible is not None and not visible and not sees_nodes:
        raise RestError(403, "Your token may list neither nodes, nor the pods of any namespace that was tried")
    found = busy if visible is None else sorted(visible)
    return json_reply({"nodes": sees_nodes, "all_pods": visible is None, "namespaces": found})


@router.get("/pulse", response_model=schemas.Pulse)
async def pulse(caller: Who, namespace: Annotated[NamespaceName | None, TidyOrNone] = None) -> Response:
    """503 unless the ledger is current. `telemetry_problem` says if Prometheus is silent or has no readings."""
    if not await caller.can("list", kinds.NODE):
        await caller.require("list", kinds.POD, namespace or "")
    service, known = caller.service, caller.ledger().telemetry_problem
    problem = known and known.message
    if prometheus := service.prometheus:
        problem = await service.shared.recent("pulse", lambda: _silence(prometheus, service.clock.now())) or problem
    return json_reply({"telemetry": prometheus is not None, "telemetry_problem": problem})


async def _silence(prometheus: Prometheus, now: float) -> str | None:
    try:
        await asyncio.wait_for(prometheus.instant("vector(1)", now), _PROBE_SECONDS)
    except TimeoutError:
        return f"Prometheus has not answered for {_PROBE_SECONDS} s"
    except PrometheusError as error:
        return str(error)
    return None
