"""How a node and its pods are described under /api/v1/resources."""

from collections.abc import Collection

from gputracker.api.routes.inventory import updated_at
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.pools import rounded
from gputracker.ledger.records import Node, Pod
from gputracker.resources.base import Json

GB = 2**30
_MASTER_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


def number(amount: float, unit: int = 1) -> int | float:
    scaled = round(amount / unit, 3)
    return int(scaled) if float(scaled).is_integer() else scaled


def role_of(node: Node) -> str:
    return "master" if any(label in node.labels for label in _MASTER_LABELS) else "worker"


def status_of(node: Node) -> str:
    """The API has no word for a node that is out of service, and it is not ready for new pods."""
    return "cordoned" if node.cordoned else "ready" if node.schedulable else "not_ready"


def node_entry(node: Node, account: NodeAccount | None, pods: Collection[Pod] | None, drain: Json | None) -> Json:
    """`pods` None: the caller may not see them all, and so not what they add up to."""

    def resource(name: str, unit: int) -> Json:
        allocatable = node.allocatable.get(name, 0)
        held = None if pods is None else len(pods) if name == "pods" else sum(pod.requests.get(name, 0) for pod in pods)
        return {
            "capacity": number(node.capacity.get(name, 0), unit),
            "allocatable": number(allocatable, unit),
            "allocated": None if held is None else number(held, unit),
            "available": None if held is None else number(max(0, allocatable - held), unit),
        }

    return {
        "id": node.name,
        "name": node.name,
        "status": "draining" if drain and drain["state"] == "draining" else status_of(node),
        "role": role_of(node),
        "created_at": node.created,
        "updated_at": updated_at(node),
        "ip_address": node.ip,
        "resources": {
            "cpu": resource("cpu", 1000),
            "memory": resource("memory", GB) | {"unit": "GB"},
            "pods": resource("pods", 1),
            "gpu": {
                "capacity": len(account.cards) if account else 0,
                "allocatable": len(set(account.managed) - set(account.unhealthy)) if account else 0,
                "allocated": None if pods is None else rounded(account.allocated.gpus) if account else 0,
                "available": None if pods is None else rounded(account.available.gpus) if account else 0,
                "model": account and account.model,
            },
        },
        "conditions": [
            {
                "type": c.type,
                "status": c.status,
                "last_transition_time": c.since,
                "reason": c.reason,
                "message": c.message,
            }
            for c in node.conditions
        ],
        "labels": node.labels,
        "drain": drain,
    }


def node_details(node: Node, account: NodeAccount | None, pods: list[Pod]) -> Json:
    system, held = node.system, {holding.pod.key: holding for holding in (account.holdings if account else ())}
    facts = ("kernel_version", "os_image", "container_runtime_version", "kubelet_version", "architecture")
    return {
        "system_info": {fact: getattr(system, fact) for fact in facts},
        "taints": [{"key": taint.key, "value": taint.value, "effect": taint.effect} for taint in node.taints],
        "pods": [
            {
                "name": pod.name,
                "namespace": pod.namespace,
                "status": "terminating" if pod.deleting else pod.phase.lower(),
                "cpu_request": pod.requests.get("cpu", 0) / 1000,
                "cpu_limit": pod.limits.get("cpu", 0) / 1000,
                "memory_request": _size(pod.requests.get("memory", 0)),
                "memory_limit": _size(pod.limits.get("memory", 0)),
                "gpu_request": rounded(held[pod.key].request.gpus) if pod.key in held else 0,
                "workload": str(pod.workload),
            }
            for pod in sorted(pods, key=lambda pod: pod.key)
        ],
    }


def _size(size_bytes: int) -> str:
    exact = (
        (size_bytes // unit, suffix)
        for unit, suffix in ((GB, "Gi"), (2**20, "Mi"), (2**10, "Ki"))
        if size_bytes % unit == 0
    )
    return "{}{}".format(*next(exact, (size_bytes, ""))) if size_bytes else "0"
