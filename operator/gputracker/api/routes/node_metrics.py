"""/node, /node/hierarchical, /node/metrics and /node/historical-metrics."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Generic, TypeVar

from fastapi import APIRouter, Query
from msgspec import UNSET, Struct

from gputracker.answers.answer import Viewer
from gputracker.api.caller import Caller, Who
from gputracker.api.errors import invalid, not_found
from gputracker.api.routes.inventory import MachineBox, PlacedMachine, group_by_box, machines_of, position
from gputracker.api.routes.node_readings import MeasuredMachine, PointsBySection, points_by_section, with_latest
from gputracker.api.routes.points import NodePoints
from gputracker.api.typed_replies import Encoded, Hidden, as_json, typed_reply
from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.records import Pod
from gputracker.resources import kinds
from gputracker.telemetry.series import SECTIONS, QueryRange, Series, read_series

STEP_SECONDS = 15
# A longer range gets a coarser step, up to an hour. A range that would need a step of over an hour is refused.
MAX_POINTS = 744
MAX_RANGE_SECONDS = MAX_POINTS * 3600
# About how much CPU time `read_series` takes on the event loop for each series that Prometheus returns.
_READ_SECONDS_PER_SERIES = 5e-6
# Prometheus goes on returning the last sample of a series for this long.
_LOOKBACK_SECONDS = 300
_Data = TypeVar("_Data")

router = APIRouter(prefix="/node", tags=["node"])


class NodeReply(Struct, Generic[_Data]):
    api_version: int
    status: str
    data: _Data
    hidden: Hidden = UNSET


class MachineList(Struct):
    nodes: list[PlacedMachine]


class MachineTree(Struct):
    nodes_hierarchical: list[MachineBox]


class LatestMetrics(Struct):
    nodes_metrics: list[MeasuredMachine]


class MachineHistory(Struct):
    box_id: int
    slot_id: int
    cpu_id: int
    host_ip: str | None
    time_range: str
    metrics: PointsBySection


class HistoricalMetrics(Struct):
    historical_metrics: MachineHistory


@router.get("")
@typed_reply
async def nodes(caller: Who) -> Encoded[NodeReply[MachineList]]:
    """Returns every node that has cards or is in a pool."""
    return await _inventory(caller, "nodes", MachineList)


@router.get("/hierarchical")
@typed_reply
async def hierarchical(caller: Who) -> Encoded[NodeReply[MachineTree]]:
    """Returns the nodes of /node, grouped by box and slot."""
    return await _inventory(caller, "nodes_hierarchical", lambda machines: MachineTree(group_by_box(machines)))


@router.get("/metrics")
@typed_reply
async def metrics(caller: Who) -> Encoded[NodeReply[LatestMetrics]]:
    """Returns the nodes of /node, each with its latest readings from Prometheus."""
    await caller.require("list", kinds.NODE)
    service, ledger, prometheus = caller.service, caller.ledger(), caller.prometheus
    visible = await caller.pod_namespaces(lambda: (pod.namespace for pod in ledger.all_pods()))

    async def read_and_encode() -> Encoded[NodeReply[LatestMetrics]]:
        now = int(service.clock.now())
        series = await read_series(prometheus, ledger.nodes, SECTIONS, QueryRange(now, now, STEP_SECONDS))
        service.shared.add_cost(_READ_SECONDS_PER_SERIES * await service.compute(lambda: _count_series(series, now)))
        return await service.compute(lambda: as_json(_latest_metrics(ledger, series, visible, now)))

    return await service.shared.recent(("metrics", visible), read_and_encode)


@router.get("/historical-metrics")
@typed_reply
async def historical_metrics(
    caller: Who,
    host_ip: Annotated[str, Query(max_length=253, description="The node's IP address or name.")],
    time_range: Annotated[str, Query(description="How far back to read, such as 1m, 6h or 7d. At most 31d.")] = "1m",
    metrics: Annotated[str, Query(max_length=200)] = ",".join(SECTIONS),
) -> NodeReply[HistoricalMetrics]:
    """Returns one node's readings over a time range, 15 seconds apart, or further apart for a long range."""
    await caller.require("list", kinds.NODE)
    length = duration_seconds(time_range)
    if length is None or length > MAX_RANGE_SECONDS:
        raise invalid("time_range", f"must be like 1m, 6h or 7d, and at most 31d ({MAX_POINTS} points an hour apart)")
    sections = re.findall(r"[^\s,]+", metrics.lower()) or list(SECTIONS)
    if not set(sections) <= set(SECTIONS):
        raise invalid("metrics", f"must list one or more of {', '.join(SECTIONS)}")
    ledger, host_ip = caller.ledger(), host_ip.strip()
    node = ledger.nodes.get(host_ip) or next((node for node in ledger.nodes.values() if node.ip == host_ip), None)
    if node is None:
        raise not_found("node", host_ip)
    viewer = await caller.viewer(lambda: (namespace for namespace, _ in ledger.pods.get(node.name, ())))
    visible = viewer.namespaces
    pods = _visible_pods(ledger, node.name, visible)
    step, now = STEP_SECONDS * math.ceil(length / STEP_SECONDS / MAX_POINTS), int(caller.service.clock.now())
    span = QueryRange(now - step * (max(1, length // step) - 1), now, step)
    series = await read_series(caller.prometheus, {node.name: node}, sections, span, (node, {pod.key for pod in pods}))
    points = NodePoints(ledger, node.name, sees_pods=visible is None)
    is_shown = partial(sees_point, viewer, step)
    history = MachineHistory(
        box_id=position(node, "box"),
        slot_id=position(node, "slot"),
        cpu_id=position(node, "cpu"),
        host_ip=node.ip,
        time_range=time_range,
        metrics=await caller.compute(lambda: points_by_section(node.name, series, points, pods, sections, is_shown)),
    )
    hidden = [f"data.historical_metrics.metrics.{path}" for path in ("cpu.core_allocated", "container")]
    return _success(HistoricalMetrics(history), UNSET if visible is None else hidden)


def sees_point(viewer: Viewer, step: int, namespace: str, moment: float) -> bool:
    """Series name a namespace without its UID, so a point made from samples older than it may be another tenant's."""
    return viewer.sees_at(namespace, moment - max(step, _LOOKBACK_SECONDS))


def _success(data: _Data, hidden: Hidden = UNSET) -> NodeReply[_Data]:
    return NodeReply(api_version=1, status="success", data=data, hidden=hidden)


async def _inventory(
    caller: Caller, key: str, arrange: Callable[[list[PlacedMachine]], _Data]
) -> Encoded[NodeReply[_Data]]:
    await caller.require("list", kinds.NODE)
    service, ledger = caller.service, caller.ledger()

    def encode() -> Encoded[NodeReply[_Data]]:
        return as_json(_success(arrange(machines_of(ledger))))

    return await service.shared.recent(key, partial(service.compute, encode))


def _latest_metrics(
    ledger: Ledger, series: Series, visible: frozenset[str] | None, now: int
) -> NodeReply[LatestMetrics]:
    measured = []
    for machine in machines_of(ledger):
        points = NodePoints(ledger, machine.name, sees_pods=visible is None)
        measured.append(with_latest(machine, series, points, _visible_pods(ledger, machine.name, visible), now))
    hidden = [
        f"data.nodes_metrics.{path}" for path in ("latest_cpu_metrics.core_allocated", "latest_container_metrics")
    ]
    return _success(LatestMetrics(measured), UNSET if visible is None else hidden)


def _count_series(series: Series, now: int) -> int:
    timelines = [timeline for devices in series.hosts.values() for timeline in devices.values()]
    timelines += [timeline for containers in series.containers.values() for timeline in containers.values()]
    return sum(len(timeline.get(now, ())) for timeline in timelines)


def _visible_pods(ledger: Ledger, node: str, visible: frozenset[str] | None) -> list[Pod]:
    pods = ledger.pods.get(node, {})
    return [pods[key] for key in sorted(pods) if visible is None or key[0] in visible]
