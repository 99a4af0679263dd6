"""Describes a node and its pods for /api/v1/resources/nodes."""

from collections.abc import Collection, Mapping
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from gputracker.api.drain.state import DrainProgress
from gputracker.api.routes.inventory import updated_at
from gputracker.api.typed_replies import Hidden
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.pools import rounded
from gputracker.ledger.records import Node, Pod, Taint

GB = 2**30
# The fields of a node's entry that are null or incomplete unless the caller may list all pods.
NEED_ALL_PODS = (
    *(
        f"resources.{name}.{figure}"
        for name in ("cpu", "memory", "pods", "gpu")
        for figure in ("allocated", "available")
    ),
    "drain.held_back",
)
_MASTER_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")

NodeRole = Literal["master", "worker"]
NodeReadiness = Literal["ready", "not_ready", "cordoned"]


class NodeAmounts(Struct, gc=False):
    """One resource of a node. `available` is the unallocated amount, whether or not the node takes new pods."""

    capacity: float
    allocatable: float
    allocated: float | None
    available: float | None
    unit: str | UnsetType = UNSET
    model: str | UnsetType | None = UNSET


class NodeResources(Struct, gc=False):
    cpu: NodeAmounts
    memory: NodeAmounts
    pods: NodeAmounts
    gpu: NodeAmounts


class NodeEntryCondition(Struct, gc=False):
    type: str
    status: str
    last_transition_time: str | None
    reason: str | None
    message: str | None


class NodeEntry(Struct, gc=False):
    id: str
    name: str
    status: NodeReadiness | Literal["draining"]
    role: NodeRole
    created_at: str | None
    updated_at: str | None
    ip_address: str | None
    resources: NodeResources
    conditions: list[NodeEntryCondition]
    labels: Mapping[str, str]
    drain: DrainProgress | None


class NodeSystem(Struct):
    kernel_version: str | None
    os_image: str | None
    container_runtime_version: str | None
    kubelet_version: str | None
    architecture: str | None


class NodePod(Struct, gc=False):
    name: str
    namespace: str
    status: str
    cpu_request: float
    cpu_limit: float
    memory_request: str
    memory_limit: str
    gpu_request: float
    workload: str


class NodeDetails(NodeEntry):
    system_info: NodeSystem
    taints: list[Taint]
    pods: list[NodePod]
    hidden: Hidden = UNSET


def number(amount: float, unit: int = 1) -> int | float:
    """Returns the amount in this unit, rounded to three decimals, and as an integer if it is whole."""
    return rounded(amount / unit)


def role_of(node: Node) -> NodeRole:
    return "master" if any(label in node.labels for label in _MASTER_LABELS) else "worker"


def status_of(node: Node) -> NodeReadiness:
    """Returns `not_ready` also for a node that is out of service, because the API has no status for that."""
    return "cordoned" if node.cordoned else "ready" if node.schedulable else "not_ready"


def node_entry(
    node: Node, account: NodeAccount | None, pods: Collection[Pod] | None, drain: DrainProgress | None
) -> NodeEntry:
    """Describes a node. `pods` is None if the caller may not list them all; what they add up to is then null."""

    def amounts(name: str, unit: int) -> NodeAmounts:
        allocatable = node.allocatable.get(name, 0)
        figures = NodeAmounts(number(node.capacity.get(name, 0), unit), number(allocatable, unit), None, None)
        if pods is not None:
            allocated = len(pods) if name == "pods" else sum(pod.requests.get(name, 0) for pod in pods)
            figures.allocated, figures.available = (
                number(allocated, unit),
                number(max(0, allocatable - allocated), unit),
            )
        return figures

    memory, gpu = amounts("memory", GB), _gpu_amounts(account, sees_pods=pods is not None)
    memory.unit = "GB"
    return NodeEntry(
        id=node.name,
        name=node.name,
        status="draining" if drain and drain.state == "draining" else status_of(node),
        role=role_of(node),
        created_at=node.created,
        updated_at=updated_at(node),
        ip_address=node.ip,
        resources=NodeResources(cpu=amounts("cpu", 1000), memory=memory, pods=amounts("pods", 1), gpu=gpu),
        conditions=[
            NodeEntryCondition(condition.type, condition.status, condition.since, condition.reason, condition.message)
            for condition in node.conditions
        ],
        labels=node.labels,
        drain=drain,
    )


def _gpu_amounts(account: NodeAccount | None, *, sees_pods: bool) -> NodeAmounts:
    if account is None:
        return NodeAmounts(0, 0, 0 if sees_pods else None, 0 if sees_pods else None, model=None)
    return NodeAmounts(
        capacity=len(account.cards),
        allocatable=sum(index not in account.unhealthy for index in account.managed),
        allocated=rounded(account.allocated.gpus) if sees_pods and account.holdings_known else None,
        available=rounded(account.available.gpus) if sees_pods else None,
        model=account.model,
    )


def node_details(entry: NodeEntry, node: Node, account: NodeAccount | None, pods: list[Pod]) -> NodeDetails:
    system = node.system
    gpus = {holding.pod.key: holding.request.gpus for holding in (account.holdings if account else ())}
    return NodeDetails(
        **msgspec.structs.asdict(entry),
        system_info=NodeSystem(
            kernel_version=system.kernel_version,
            os_image=system.os_image,
            container_runtime_version=system.container_runtime_version,
            kubelet_version=system.kubelet_version,
            architecture=system.architecture,
        ),
        taints=list(node.taints),
        pods=[
            NodePod(
                name=pod.name,
                namespace=pod.namespace,
                status="terminating" if pod.deleting else pod.phase.lower(),
                cpu_request=pod.requests.get("cpu", 0) / 1000,
                cpu_limit=pod.limits.get("cpu", 0) / 1000,
                memory_request=_quantity(pod.requests.get("memory", 0)),
                memory_limit=_quantity(pod.limits.get("memory", 0)),
                gpu_request=rounded(gpus.get(pod.key, 0)),
                workload=str(pod.workload),
            )
            for pod in sorted(pods, key=lambda pod: pod.key)
        ],
    )


def _quantity(size_bytes: int) -> str:
    """Returns the size in the largest binary unit that divides it."""
    for unit, suffix in ((GB, "Gi"), (2**20, "Mi"), (2**10, "Ki")):
        if size_bytes and size_bytes % unit == 0:
            return f"{size_bytes // unit}{suffix}"
    return str(size_bytes)
