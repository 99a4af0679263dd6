"""/api/v1/resources/nodes: every node, with cordon, uncordon and drain."""

import re
from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Query
from msgspec import UNSET, Struct, UnsetType

from gputracker.api.caller import Caller, Who
from gputracker.api.change_events import post_node_event
from gputracker.api.drain.draining import preview_drain, refusal_of, start_drain, stop_drain
from gputracker.api.drain.evictions import KeptPod, NamedPod
from gputracker.api.drain.state import DrainProgress, drain_of
from gputracker.api.dry_run import NOTHING_CHANGED, DryRun, as_parameters
from gputracker.api.errors import not_found
from gputracker.api.routes.node_entries import (
    NEED_ALL_PODS,
    NodeDetails,
    NodeEntry,
    NodeReadiness,
    NodeRole,
    node_details,
    node_entry,
    role_of,
    status_of,
)
from gputracker.api.routes.parameters import Name, TidyOrNone
from gputracker.api.typed_replies import Hidden, typed_reply
from gputracker.cluster.decode.nodes import read_node
from gputracker.ledger.marks import DRAIN_ANNOTATION
from gputracker.ledger.records import Node, Pod
from gputracker.resources import kinds
from gputracker.resources.base import Json

_NODE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")

router = APIRouter(prefix="/api/v1/resources/nodes", tags=["nodes"])


class NodePage(Struct):
    total: int
    limit: int
    offset: int
    nodes: list[NodeEntry]
    hidden: Hidden = UNSET


class NodeUpdated(Struct):
    id: str
    name: str
    status: str
    message: str


class DrainStarted(NodeUpdated):
    """The node's pods, by what the drain does with them. Only a dry run has `would_start`."""

    evict: list[NamedPod]
    stay: list[KeptPod]
    held_back: list[KeptPod]
    would_start: bool | UnsetType = UNSET


@router.get("")
@typed_reply
async def list_nodes(
    caller: Who,
    status: Annotated[NodeReadiness | None, TidyOrNone] = None,
    role: Annotated[NodeRole | None, TidyOrNone] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> NodePage:
    """Returns one page of the cluster's nodes, sorted by name."""
    await caller.require("list", kinds.NODE)
    sees_pods = await caller.can("list", kinds.POD)
    ledger = caller.ledger()
    names = sorted(ledger.nodes)
    if status or role:
        nodes = (ledger.nodes[name] for name in names)
        names = [node.name for node in nodes if status in (None, status_of(node)) and role in (None, role_of(node))]
    page = []
    for node in (ledger.nodes[name] for name in names[offset : offset + limit]):
        pods = ledger.pods.get(node.name, {}).values() if sees_pods else None
        page.append(node_entry(node, ledger.accounts.get(node.name), pods, _progress(caller, node, pods or ())))
    hidden = UNSET if sees_pods else [f"nodes.{path}" for path in NEED_ALL_PODS]
    return NodePage(total=len(names), limit=limit, offset=offset, nodes=page, hidden=hidden)


def _progress(caller: Caller, node: Node, visible: Iterable[Pod]) -> DrainProgress | None:
    return drain_of(node, visible, caller.service.unrecorded_drains.get(node.name), caller.service.clock.now())


@router.get("/{node_id}")
@typed_reply
async def get_node(caller: Who, node_id: Name) -> NodeDetails:
    """Returns one node, with those of its pods that you may list."""
    await caller.require("get", kinds.NODE, name=node_id)
    ledger = caller.ledger()
    node, account, pods = ledger.nodes.get(node_id), ledger.accounts.get(node_id), ledger.pods.get(node_id, {}).values()
    if node is None:
        raise not_found("node", node_id)
    visible = await caller.pod_namespaces(lambda: (pod.namespace for pod in pods))
    shown = [pod for pod in pods if visible is None or pod.namespace in visible]
    entry = node_entry(node, account, pods if visible is None else None, _progress(caller, node, shown))
    details = node_details(entry, node, account, shown)
    if visible is not None:
        details.hidden = [*NEED_ALL_PODS, "pods"]
    return details


@router.post("/{node_id}/cordon")
@typed_reply
async def cordon(caller: Who, node_id: Name, dry_run: DryRun) -> NodeUpdated:
    """Marks the node as unschedulable, so that it gets no new pods."""
    return await _patch_node(caller, node_id, {"spec": {"unschedulable": True}}, "cordoned", dry_run=dry_run)


@router.post("/{node_id}/uncordon")
@typed_reply
async def uncordon(caller: Who, node_id: Name, dry_run: DryRun) -> NodeUpdated:
    """Lets the node take new pods again, and stops its drain if one is running."""
    patch = {"spec": {"unschedulable": None}, "metadata": {"annotations": {DRAIN_ANNOTATION: None}}}
    reply = await _patch_node(caller, node_id, patch, "uncordoned", dry_run=dry_run)
    if not dry_run:
        stop_drain(caller, node_id)
    return reply


@router.post("/{node_id}/drain")
@typed_reply
async def drain(
    caller: Who,
    node_id: Name,
    dry_run: DryRun,
    grace_period: Annotated[int, Query(ge=0, le=86400)] = 30,
    force: bool = False,
) -> DrainStarted:
    """Cordons the node and starts to evict its pods. The reply comes at once; the node's `drain` shows the progress."""
    await _require_patch(caller, node_id)
    plan = await preview_drain(caller, node_id, force=force)
    if dry_run:
        refusal = refusal_of(plan)
        status, message = (
            "dry_run",
            f"{NOTHING_CHANGED}. The drain would {f'not start: {refusal}' if refusal else 'start'}",
        )
    else:
        await start_drain(caller, node_id, plan, grace_period, force=force)
        status, message = "draining", "Node drain operation has started"
    would_start = not plan.obstacles if dry_run else UNSET
    return DrainStarted(node_id, node_id, status, message, plan.evict, plan.stay, plan.held_back, would_start)


async def _require_patch(caller: Caller, name: str) -> None:
    await caller.require("patch", kinds.NODE, name=name)
    if not _NODE_NAME.fullmatch(name):
        raise not_found("node", name)


async def _patch_node(caller: Caller, name: str, patch: Json, verb: str, *, dry_run: bool) -> NodeUpdated:
    await _require_patch(caller, name)
    before = caller.service.cache.node_records().get(name)
    node = read_node(
        await caller.client.request_json("PATCH", kinds.NODE.path(name=name), as_parameters(dry_run), patch)
    )
    if dry_run:
        return NodeUpdated(name, name, "dry_run", f"{NOTHING_CHANGED}. The node would be {verb}")
    await post_node_event(caller.service, before, verb.title(), f"The node was {verb} through the REST API.")
    await caller.until_seen(name, lambda seen: seen.cordoned == node.cordoned)
    return NodeUpdated(name, name, status_of(node), f"Node has been {verb} successfully")
