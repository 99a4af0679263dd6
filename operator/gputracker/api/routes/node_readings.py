"""Arranges a node's readings by section: the latest for /node/metrics, and a range for /node/historical-metrics."""

import re
from collections.abc import Callable, Collection
from typing import TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from gputracker.api.routes.inventory import PlacedMachine
from gputracker.api.routes.points import (
    CardPoint,
    ContainerPoint,
    CpuPoint,
    DeviceKey,
    DiskPoint,
    MemoryPoint,
    NetworkPoint,
    NodePoints,
    QueryValues,
)
from gputracker.ledger.records import Pod
from gputracker.telemetry.series import Series, Timeline

_Point = TypeVar("_Point")


class LatestDisks(Struct, gc=False):
    disk_count: int
    disks: list[DiskPoint]


class LatestNetworks(Struct, gc=False):
    network_count: int
    networks: list[NetworkPoint]


class LatestCards(Struct, gc=False):
    gpu_count: int
    gpus: list[CardPoint]


class LatestContainer(Struct, gc=False):
    component_index: int
    container_id: str | None
    container_name: str
    instance_id: str
    uuid: str
    status: str
    resource: ContainerPoint
    timestamp: int


class LatestContainers(Struct, gc=False):
    component: list[LatestContainer]
    container_count: int
    running_count: int
    paused_count: int
    stopped_count: int
    timestamp: int


class MeasuredMachine(PlacedMachine):
    latest_cpu_metrics: CpuPoint
    latest_memory_metrics: MemoryPoint
    latest_disk_metrics: LatestDisks
    latest_network_metrics: LatestNetworks
    latest_gpu_metrics: LatestCards
    latest_container_metrics: LatestContainers


class PointsBySection(Struct):
    """Has only the sections that were asked for."""

    cpu: list[CpuPoint] | UnsetType = UNSET
    memory: list[MemoryPoint] | UnsetType = UNSET
    disk: dict[str, list[DiskPoint]] | UnsetType = UNSET
    network: dict[str, list[NetworkPoint]] | UnsetType = UNSET
    gpu: dict[str, list[CardPoint]] | UnsetType = UNSET
    container: dict[str, list[ContainerPoint]] | UnsetType = UNSET


def _devices(series: Series, node: str, section: str) -> list[tuple[DeviceKey, Timeline]]:
    """Returns the section's devices with their timelines, sorted so that card 10 comes after card 9."""
    return sorted(series.hosts.get((node, section), {}).items(), key=lambda item: [name.zfill(4) for name in item[0]])


def with_latest(
    machine: PlacedMachine, series: Series, points: NodePoints, pods: list[Pod], now: int
) -> MeasuredMachine:
    def latest(section: str) -> list[tuple[DeviceKey, QueryValues]]:
        return [(device, timeline.get(now, {})) for device, timeline in _devices(series, machine.name, section)]

    cpu = points.cpu((), now, dict(latest("cpu")).get((), {}))
    cpu.current = cpu.voltage = None
    disks = [points.disk(device, now, values) for device, values in latest("disk")]
    networks = [points.network(device, now, values) for device, values in latest("network")]
    cards = []
    for device, values in latest("gpu"):
        card = points.gpu(device, now, values)
        card.current, card.voltage = None, values.get("voltage_volts")
        cards.append(card)
    return MeasuredMachine(
        **msgspec.structs.asdict(machine),
        latest_cpu_metrics=cpu,
        latest_memory_metrics=points.memory((), now, dict(latest("memory")).get((), {})),
        latest_disk_metrics=LatestDisks(len(disks), disks),
        latest_network_metrics=LatestNetworks(len(networks), networks),
        latest_gpu_metrics=LatestCards(len(cards), cards),
        latest_container_metrics=_latest_containers(series, points, pods, now),
    )


def _latest_containers(series: Series, points: NodePoints, pods: list[Pod], now: int) -> LatestContainers:
    containers: list[LatestContainer] = []
    for pod in pods:
        timelines = series.containers.get(pod.key, {})
        pod_values = timelines.get("", {}).get(now, {})
        for container in pod.containers:
            containers.append(
                LatestContainer(
                    component_index=len(containers) + 1,
                    container_id=series.container_ids.get((pod.key, container.name)),
                    container_name=container.image,
                    instance_id=pod.uid,
                    uuid=f"{pod.namespace}/{pod.name}/{container.name}",
                    status=pod.phase.upper(),
                    resource=points.container(container, timelines.get(container.name, {}).get(now, {}), pod_values),
                    timestamp=now,
                )
            )
    count, running = len(containers), sum(container.status == "RUNNING" for container in containers)
    # Kubernetes cannot pause a container.
    return LatestContainers(containers, count, running, paused_count=0, stopped_count=count - running, timestamp=now)


def points_by_section(
    node: str,
    series: Series,
    points: NodePoints,
    pods: list[Pod],
    sections: Collection[str],
    is_shown: Callable[[str, float], bool],
) -> PointsBySection:
    """`is_shown` says whether a container of a namespace gets its point of a moment."""

    def by_device(
        section: str, build: Callable[[DeviceKey, int, QueryValues], _Point], key: Callable[[DeviceKey], str] = "".join
    ) -> dict[str, list[_Point]]:
        # The order is reversed so that a disk that is mounted twice is reported with its first mount point.
        return {
            key(device): [build(device, int(at), values) for at, values in sorted(timeline.items())]
            for device, timeline in reversed(_devices(series, node, section))
        }

    everything = PointsBySection(
        cpu=by_device("cpu", points.cpu).get("", []),
        memory=by_device("memory", points.memory).get("", []),
        disk=by_device("disk", points.disk, lambda device: re.sub(r"[^A-Za-z0-9]", "_", device[0])),
        network=by_device("network", points.network),
        gpu=by_device("gpu", points.gpu, lambda device: f"gpu_{device[0]}"),
        container={
            f"{pod.namespace}/{pod.name}/{container.name}": [
                msgspec.structs.replace(
                    points.container(container, values, timelines.get("", {}).get(at, {})), timestamp=int(at)
                )
                for at, values in sorted(timelines[container.name].items())
                if is_shown(pod.namespace, at)
            ]
            for pod in pods
            for container in pod.containers
            if container.name in (timelines := series.containers.get(pod.key, {}))
        },
    )
    return PointsBySection(**{section: getattr(everything, section) for section in sections})
