"""/api/v1/fleet/access and /pulse: what the caller may see, and whether the operator's data is current."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter

from gputracker.api.caller import Who
from gputracker.api.errors import RestError
from gputracker.api.routes.parameters import NamespaceName, TidyOrNone
from gputracker.api.sign_in.identities import SignedInUser
from gputracker.api.typed_replies import typed_reply
from gputracker.resources import kinds
from gputracker.resources.operator_access import COSTS
from gputracker.telemetry.prometheus import Prometheus, PrometheusError

# Checking a namespace takes one request to the API server.
_MOST_NAMESPACES_CHECKED = 300
_PROBE_SECONDS = 3

router = APIRouter(prefix="/api/v1/fleet", tags=["fleet"])


class CallerAccess(msgspec.Struct):
    nodes: bool
    all_pods: bool
    namespaces: list[str]
    # Whether you may read the past jobs and cost of all namespaces.
    costs: bool
    # The pod labels that cost can be grouped by.
    report_labels: list[str]
    # Your name for RBAC, if you came through single sign-on.
    signed_in_as: str | msgspec.UnsetType = msgspec.UNSET


class TelemetryPulse(msgspec.Struct):
    telemetry: bool
    telemetry_problem: str | None
    # Your rights now, as in /access, so that a client can drop what you may no longer see.
    nodes: bool
    all_pods: bool
    costs: bool
    # Whether you may list the pods of `namespace`.
    namespace_pods: bool


@router.get("/access")
@typed_reply
async def access(caller: Who, namespace: Annotated[NamespaceName | None, TidyOrNone] = None) -> CallerAccess:
    """Returns whether you may list nodes and all pods, and the namespaces in which you may list pods.

    The namespaces that are checked are `namespace`, your ServiceAccount's namespace, and those with GPU jobs.
    After single sign-on, the other namespaces follow.
    """
    snapshot, sees_nodes = caller.snapshot(), await caller.can("list", kinds.NODE)
    ledger = snapshot.ledger
    holders = (holding.pod for account in ledger.accounts.values() for holding in account.holdings)
    with_pods = {pod.namespace for pods in (holders, ledger.pods.get(None, {}).values()) for pod in pods}
    # A job that a quota refuses has no pod.
    busy = sorted(with_pods.union(job.namespace for job in await caller.waits(snapshot)))
    person = caller.identity if isinstance(caller.identity, SignedInUser) else None
    # Nothing says which namespace is a person's own, and it may have no GPU pod today.
    existing = (caller.service.cache.namespaces() or {}) if person else {}
    others = sorted({name for _, name in existing}.difference(busy))
    candidates = (namespace, caller.identity.namespace, *(busy + others)[:_MOST_NAMESPACES_CHECKED])
    visible = await caller.pod_namespaces(lambda: filter(None, candidates))
    sees_costs = (sees_nodes and visible is None) or await caller.can("get", COSTS)
    if visible is not None and not (visible or sees_nodes or sees_costs):
        if person:
            raise _without_rights(person)
        raise RestError(403, "You may not list nodes, nor pods in any of the namespaces that were checked")
    shown = busy if visible is None else sorted(visible)
    labels, name = list(ledger.settings.report_labels), person.user if person else msgspec.UNSET
    return CallerAccess(sees_nodes, visible is None, shown, sees_costs, labels, name)


def _without_rights(person: SignedInUser) -> RestError:
    groups = f"in the groups {', '.join(person.groups)}" if person.groups else "in no group"
    message = (
        f"You are signed in as {person.user}, {groups}, and may not see anything yet. Ask your cluster's admin for the "
        "role `view` in your team's namespace, or to add a group of yours to readers.fleetGroups or "
        "readers.financeGroups in gputracker's chart"
    )
    return RestError(403, message, signed_in_as=person.user)


@router.get("/pulse")
@typed_reply
async def pulse(caller: Who, namespace: Annotated[NamespaceName | None, TidyOrNone] = None) -> TelemetryPulse:
    """Returns 503 unless the operator's view of the cluster is current.

    `telemetry` is true if Prometheus is configured. `telemetry_problem` says why it gives no readings.
    """
    nodes, all_pods = await caller.can("list", kinds.NODE), await caller.can("list", kinds.POD)
    costs = (nodes and all_pods) or await caller.can("get", COSTS)
    namespace_pods = all_pods or bool(namespace and await caller.can("list", kinds.POD, namespace))
    if not (nodes or costs):
        await caller.require("list", kinds.POD, namespace or "")
    service, last_problem = caller.service, caller.ledger().telemetry_problem
    problem = last_problem.message if last_problem else None
    if prometheus := service.prometheus:
        problem = await service.shared.recent("pulse", lambda: _probe(prometheus, service.clock.now())) or problem
    return TelemetryPulse(prometheus is not None, problem, nodes, all_pods, costs, namespace_pods)


async def _probe(prometheus: Prometheus, now: float) -> str | None:
    """Returns why Prometheus cannot be queried, or None if it answers."""
    try:
        await asyncio.wait_for(prometheus.instant("vector(1)", now), _PROBE_SECONDS)
    except TimeoutError:
        return f"Prometheus has not answered for {_PROBE_SECONDS} s"
    except PrometheusError as error:
        return str(error)
    return None
