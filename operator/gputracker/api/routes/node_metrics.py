"""/node, /node/hierarchical, /node/metrics and /node/historical-metrics."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from gputracker.api.errors import invalid, not_found
from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.inventory import described_nodes, envelope, hierarchy, position
from gputracker.api.routes.points import NodePoints
from gputracker.api.service import Caller, Who
from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.records import Pod
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.telemetry.series import SECTIONS, QueryRange, Series, Timeline, read_series

STEP_SECONDS = 15
# A longer range gets a coarser step, up to an hour; past that it is refused.
MAX_POINTS = 744
MAX_RANGE_SECONDS = MAX_POINTS * 3600

router = APIRouter(prefix="/node", tags=["node"])


@router.get("", response_model=schemas.Inventory)
async def nodes(caller: Who) -> Response:
    """Every node that has cards or is tracked."""
    return await _inventory(caller, "nodes", list)


@router.get("/hierarchical", response_model=schemas.Hierarchy)
async def hierarchical(caller: Who) -> Response:
    """The same nodes, by box and slot."""
    return await _inventory(caller, "nodes_hierarchical", hierarchy)


@router.get("/metrics", response_model=schemas.LatestMetrics)
async def metrics(caller: Who) -> Response:
    """The same nodes, each with its newest readings."""
    await caller.require("list", kinds.NODE)
    service, ledger, prometheus = caller.service, caller.ledger(), caller.prometheus
    visible = await caller.pod_namespaces(lambda: (pod.namespace for pod in ledger.all_pods()))

    async def made() -> bytes:
        now = int(service.clock.now())
        series = await read_series(prometheus, ledger.nodes, SECTIONS, QueryRange(now, now, STEP_SECONDS))
        entries = await service.compute(
            lambda: [node | _latest(ledger, node["name"], series, visible, now) for node in described_nodes(ledger)]
        )
        return msgspec.json.encode(envelope("nodes_metrics", entries))

    return json_reply(await service.shared.recent(("metrics", visible), made))


@router.get("/historical-metrics", response_model=schemas.HistoricalMetrics)
async def historical_metrics(
    caller: Who,
    host_ip: Annotated[str, Query(max_length=253, description="A node's address, or its name.")],
    time_range: Annotated[str, Query(description="Up to 31d.")] = "1m",
    metrics: Annotated[str, Query(max_length=200)] = ",".join(SECTIONS),
) -> Response:
    """One node's readings, every 15 seconds or coarser."""
    await caller.require("list", kinds.NODE)
    length = duration_seconds(time_range)
    if length is None or length > MAX_RANGE_SECONDS:
        raise invalid("time_range", f"must be like 1m, 6h or 7d, and at most 31d ({MAX_POINTS} points an hour apart)")
    sections = re.findall(r"[^\s,]+", metrics.lower()) or list(SECTIONS)
    if not set(sections) <= set(SECTIONS):
        raise invalid("metrics", f"must be some of {', '.join(SECTIONS)}")
    ledger, host_ip = caller.ledger(), host_ip.strip()
    node = ledger.nodes.get(host_ip) or next((node for node in ledger.nodes.values() if node.ip == host_ip), None)
    if node is None:
        raise not_found("node", host_ip)
    visible = await caller.pod_namespaces(lambda: (namespace for namespace, _ in ledger.pods.get(node.name, ())))
    pods = _visible_pods(ledger, node.name, visible)
    step, now = STEP_SECONDS * math.ceil(length / STEP_SECONDS / MAX_POINTS), int(caller.service.clock.now())
    span = QueryRange(now - step * (max(1, length // step) - 1), now, step)
    series = await read_series(caller.prometheus, {node.name: node}, sections, span, (node, {pod.key for pod in pods}))
    shaped = NodePoints(ledger, node.name, with_allocation=visible is None)
    found = await caller.service.compute(
        lambda: {name: _history(name, node.name, series, shaped, pods) for name in sections}
    )
    about = {f"{part}_id": position(node, part) for part in ("box", "slot", "cpu")}
    return json_reply(
        envelope("historical_metrics", about | {"host_ip": node.ip, "time_range": time_range, "metrics": found})
    )


async def _inventory(caller: Caller, name: str, shape: Callable[[list[Json]], list[Json]]) -> Response:
    await caller.require("list", kinds.NODE)
    ledger = caller.ledger()
    made = partial(caller.service.compute, lambda: msgspec.json.encode(envelope(name, shape(described_nodes(ledger)))))
    return json_reply(await caller.service.shared.recent(name, made))


def _visible_pods(ledger: Ledger, node: str, visible: frozenset[str] | None) -> list[Pod]:
    pods = ledger.pods.get(node, {})
    return [pods[key] for key in sorted(pods) if visible is None or key[0] in visible]


def _parts(series: Series, node: str, section: str) -> list[tuple[tuple[str, ...], Timeline]]:
    return sorted(series.hosts.get((node, section), {}).items(), key=lambda part: [name.zfill(4) for name in part[0]])


def _history(section: str, node: str, series: Series, shaped: NodePoints, pods: list[Pod]) -> object:
    if section == "container":
        return {
            f"{pod.namespace}/{pod.name}/{container.name}": [
                shaped.container(container, fields, timelines.get("", {}).get(at, {})) | {"timestamp": int(at)}
                for at, fields in sorted(timelines[container.name].items())
            ]
            for pod in pods
            for container in pod.containers
            if container.name in (timelines := series.containers.get(pod.key, {}))
        }
    lists = {
        part: [shaped.point(section, part, at, fields) for at, fields in sorted(timeline.items())]
        for part, timeline in _parts(series, node, section)
    }
    if section in ("cpu", "memory"):
        return lists.get((), [])
    # Where a device is mounted twice, the first mount point stands for it.
    return {_key(section, part[0]): points for part, points in reversed(lists.items())}


def _key(section: str, name: str) -> str:
    return {"gpu": f"gpu_{name}", "disk": re.sub(r"[^A-Za-z0-9]", "_", name)}.get(section, name)


def _latest(ledger: Ledger, node: str, series: Series, visible: frozenset[str] | None, now: int) -> Json:
    shaped = NodePoints(ledger, node, with_allocation=visible is None)

    def points(section: str) -> list[Json]:
        return [
            shaped.point(section, part, now, timeline.get(now, {})) for part, timeline in _parts(series, node, section)
        ]

    gpus = [
        point | {"current": None, "voltage": timeline.get(now, {}).get("voltage_volts")}
        for point, (_, timeline) in zip(points("gpu"), _parts(series, node, "gpu"), strict=True)
    ]
    disks, networks = points("disk"), points("network")
    cpu, memory = ((points(section) or [shaped.point(section, (), now, {})])[0] for section in ("cpu", "memory"))
    return {
        "latest_cpu_metrics": cpu | {"current": None, "voltage": None},
        "latest_memory_metrics": memory,
        "latest_disk_metrics": {"disk_count": len(disks), "disks": disks},
        "latest_network_metrics": {"network_count": len(networks), "networks": networks},
        "latest_gpu_metrics": {"gpu_count": len(gpus), "gpus": gpus},
        "latest_container_metrics": _containers(_visible_pods(ledger, node, visible), series, shaped, now),
    }


def _containers(pods: list[Pod], series: Series, shaped: NodePoints, now: int) -> Json:
    components: list[Json] = []
    for pod in pods:
        timelines = series.containers.get(pod.key, {})
        for container in pod.containers:
            own, of_pod = (timelines.get(name, {}).get(now, {}) for name in (container.name, ""))
            components.append(
                {
                    "component_index": len(components) + 1,
                    "container_id": series.container_ids.get((pod.key, container.name)),
                    "container_name": container.image,
                    "instance_id": pod.uid,
                    "uuid": f"{pod.namespace}/{pod.name}/{container.name}",
                    "status": pod.phase.upper(),
                    "resource": shaped.container(container, own, of_pod),
                    "timestamp": now,
                }
            )
    running = sum(component["status"] == "RUNNING" for component in components)
    # Kubernetes cannot pause a container.
    counts = {
        "container_count": len(components),
        "running_count": running,
        "paused_count": 0,
        "stopped_count": len(components) - running,
    }
    return {"component": components, **counts, "timestamp": now}
