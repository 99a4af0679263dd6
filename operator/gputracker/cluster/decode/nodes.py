"""Reads a Node into its record."""

from dataclasses import replace

import msgspec

from gputracker.cluster.decode import limits
from gputracker.cluster.decode.quantities import RawQuantity, amounts
from gputracker.cluster.decode.wire import (
    Metadata,
    Wire,
    WireCondition,
    WireTaint,
    shared,
    shared_labels,
    shared_map,
    shared_name,
)
from gputracker.ledger.marks import DRAIN_ANNOTATION, MARKS
from gputracker.ledger.out_of_service import out_of_service
from gputracker.ledger.records import Node, NodeCondition, SystemInfo, Taint
from gputracker.ledger.vendors.registry import NODE_ANNOTATIONS
from gputracker.resources.base import Json

_ANNOTATIONS = (*sorted(NODE_ANNOTATIONS | MARKS), DRAIN_ANNOTATION)


class _NodeObjectSpec(Wire):
    unschedulable: bool | None = None
    taints: list[WireTaint] | None = None
    provider_id: str | None = msgspec.field(default=None, name="providerID")


class _Address(Wire):
    type: str = ""
    address: str = ""


class _NodeSystemInfo(Wire):
    architecture: str | None = None
    kernel_version: str | None = None
    operating_system: str | None = None
    os_image: str | None = None
    container_runtime_version: str | None = None
    kubelet_version: str | None = None
    boot_id: str | None = msgspec.field(default=None, name="bootID")


class _NodeObjectStatus(Wire):
    capacity: dict[str, RawQuantity] | None = None
    allocatable: dict[str, RawQuantity] | None = None
    conditions: list[WireCondition] | None = None
    addresses: list[_Address] | None = None
    node_info: _NodeSystemInfo | None = None


class _NodeObject(Wire):
    metadata: Metadata
    spec: _NodeObjectSpec | None = None
    status: _NodeObjectStatus | None = None


def read_node(body: Json) -> Node:
    wire = msgspec.convert(body, _NodeObject)
    meta, spec, status = wire.metadata, wire.spec or _NodeObjectSpec(), wire.status or _NodeObjectStatus()
    addresses = {address.type: address.address[: limits.LONGEST_NAME] for address in reversed(status.addresses or ())}
    labels = shared_labels(meta.labels)
    annotations = meta.annotations or {}
    *system, boot_id = msgspec.structs.astuple(status.node_info or _NodeSystemInfo())
    node = Node(
        name=shared_name(meta.name),
        uid=meta.uid or "",
        created=meta.creation_timestamp,
        deleting=meta.deletion_timestamp is not None,
        labels=labels,
        annotations={key: annotations[key] for key in _ANNOTATIONS if key in annotations},
        capacity=shared_map(amounts(status.capacity)),
        # The API server fills in a missing allocatable in the same way.
        allocatable=shared_map(amounts(status.capacity if status.allocatable is None else status.allocatable)),
        cordoned=bool(spec.unschedulable),
        taints=shared(tuple(Taint(taint.key, taint.value or "", taint.effect) for taint in spec.taints or ())),
        conditions=tuple(
            NodeCondition(
                shared_name(c.type),
                shared_name(str(c.status)),
                c.reason and shared_name(c.reason),
                c.message and shared_name(c.message),
                c.last_transition_time and shared_name(c.last_transition_time),
            )
            for c in status.conditions or ()
        ),
        ip=addresses.get("InternalIP") or addresses.get("ExternalIP"),
        hostname=addresses.get("Hostname") or labels.get("kubernetes.io/hostname"),
        provider_id=spec.provider_id or None,
        system=shared(SystemInfo(*(shared_name(text) if text else None for text in system))),
        boot_id=boot_id[: limits.LONGEST_NAME] if boot_id else None,
    )
    why_out = out_of_service(node)
    return replace(node, out_of_service=why_out) if why_out else node
