"""/api/v1/resources/nodes: every node, with cordon, uncordon and drain."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from gputracker.api.change_events import post_node_event
from gputracker.api.drain.draining import preview_drain, refusal_of, start_drain, stop_drain
from gputracker.api.drain.state import drain_of
from gputracker.api.dry_run import NOTHING_CHANGED, DryRun, as_parameters
from gputracker.api.errors import not_found
from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.node_entries import node_details, node_entry, role_of, status_of
from gputracker.api.routes.parameters import Name, TidyOrNone
from gputracker.api.service import Caller, Who
from gputracker.cluster.decode.nodes import read_node
from gputracker.ledger.marks import DRAIN_ANNOTATION
from gputracker.ledger.records import Node, Pod
from gputracker.resources import kinds
from gputracker.resources.base import Json

_NODE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")

router = APIRouter(prefix="/api/v1/resources/nodes", tags=["nodes"])


@router.get("", response_model=schemas.NodePage)
async def list_nodes(
    caller: Who,
    status: Annotated[Literal["ready", "not_ready", "cordoned"] | None, TidyOrNone] = None,
    role: Annotated[Literal["master", "worker"] | None, TidyOrNone] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """A page of the nodes, by name."""
    await caller.require("list", kinds.NODE)
    with_pods = await caller.can("list", kinds.POD)
    ledger = caller.ledger()
    nodes = [ledger.nodes[name] for name in sorted(ledger.nodes)]
    if status or role:
        nodes = [node for node in nodes if status in (None, status_of(node)) and role in (None, role_of(node))]
    page = []
    for node in nodes[offset : offset + limit]:
        pods = ledger.pods.get(node.name, {}).values() if with_pods else None
        page.append(node_entry(node, ledger.accounts.get(node.name), pods, _drain(caller, node, pods or ())))
    return json_reply({"total": len(nodes), "limit": limit, "offset": offset, "nodes": page})


def _drain(caller: Caller, node: Node, visible: Iterable[Pod]) -> Json | None:
    return drain_of(node, visible, caller.service.unrecorded_drains.get(node.name), caller.service.clock.now())


@router.get("/{node_id}", response_model=schemas.NodeDetails)
async def get_node(caller: Who, node_id: Name) -> Response:
    """One node, with those of its pods that the caller may list."""
    await caller.require("get", kinds.NODE, name=node_id)
    ledger = caller.ledger()
    node, pods = ledger.nodes.get(node_id), ledger.pods.get(node_id, {}).values()
    if node is None:
        raise not_found("node", node_id)
    visible, account = (
        await caller.pod_namespaces(lambda: (pod.namespace for pod in pods)),
        ledger.accounts.get(node_id),
    )
    shown = [pod for pod in pods if visible is None or pod.namespace in visible]
    entry = node_entry(node, account, pods if visible is None else None, _drain(caller, node, shown))
    return json_reply(entry | node_details(node, account, shown))


@router.post("/{node_id}/cordon", response_model=schemas.NodeChanged)
async def cordon(caller: Who, node_id: Name, dry_run: DryRun) -> Response:
    """Keeps new pods off the node."""
    return await _set(caller, node_id, {"spec": {"unschedulable": True}}, "cordoned", dry_run=dry_run)


@router.post("/{node_id}/uncordon", response_model=schemas.NodeChanged)
async def uncordon(caller: Who, node_id: Name, dry_run: DryRun) -> Response:
    """Lets pods on the node again, and stops its drain."""
    patch = {"spec": {"unschedulable": None}, "metadata": {"annotations": {DRAIN_ANNOTATION: None}}}
    response = await _set(caller, node_id, patch, "uncordoned", dry_run=dry_run)
    if not dry_run:
        stop_drain(caller, node_id)
    return response


@router.post("/{node_id}/drain", response_model=schemas.DrainStarted)
async def drain(
    caller: Who,
    node_id: Name,
    dry_run: DryRun,
    grace_period: Annotated[int, Query(ge=0, le=86400)] = 30,
    force: bool = False,
) -> Response:
    """Cordons the node and evicts its pods. It answers at once; the node's `drain` has the progress."""
    await _check(caller, node_id)
    planned = await preview_drain(caller, node_id, force=force)
    if dry_run:
        refusal = refusal_of(planned)
        message = f"{NOTHING_CHANGED}. The drain would {f'not start: {refusal}' if refusal else 'start'}"
        said = {"status": "dry_run", "message": message, "would_start": refusal is None}
    else:
        await start_drain(caller, node_id, planned, grace_period, force=force)
        said = {"status": "draining", "message": "Node drain operation has started"}
    return json_reply({"id": node_id, "name": node_id, **said, **planned.to_json()})


async def _check(caller: Caller, name: str) -> None:
    await caller.require("patch", kinds.NODE, name=name)
    if not _NODE_NAME.fullmatch(name):
        raise not_found("node", name)


async def _set(caller: Caller, name: str, patch: object, verb: str, *, dry_run: bool) -> Response:
    await _check(caller, name)
    before = caller.service.cache.node_records().get(name)
    node = read_node(
        await caller.client.request_json("PATCH", kinds.NODE.path(name=name), as_parameters(dry_run), patch)
    )
    if dry_run:
        said = {"status": "dry_run", "message": f"{NOTHING_CHANGED}. The node would be {verb}"}
    else:
        await post_node_event(caller.service, before, verb.title(), f"The node was {verb} through the REST API.")
        await caller.until_seen(name, lambda seen: seen.cordoned == node.cordoned)
        said = {"status": status_of(node), "message": f"Node has been {verb} successfully"}
    return json_reply({"id": name, "name": name, **said})
