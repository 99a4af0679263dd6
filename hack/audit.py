"""Holds the objects in a cluster, and every other face of the product, against what is computed afresh."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import httpx

from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.pools import rounded, totals
from gputracker.ledger.records import NodeSpec
from gputracker.ledger.settings import Settings
from gputracker.resources.base import timestamp
from gputracker.resources.names import DEFAULT_TRACKER, gpu_name
from gputracker.resources.node_status import NodeView, node_status
from gputracker.resources.tracker_status import pool_status
from hack.cluster import Cluster, Json
from hack.command_line import run_in_process
from hack.control_plane import ControlPlane
from hack.dumps import load_dump
from hack.faces import disagreeing_faces
from hack.operator_process import OperatorProcess
from hack.tools import KUBERNETES_MINOR

_DRA = ("ResourceSlice", "ResourceClaim") if KUBERNETES_MINOR >= 34 else ()
_KINDS = ("Node", "Pod", *_DRA, "GPUNode", "GPU")

# Answers have six decimals. One second of the smallest share is over a hundred times this.
_ROUNDING = 1e-6


@dataclass
class Allocation:
    """What a pod really had, as noted by whoever created and ended it."""

    namespace: str
    pod: str
    gpus: float
    start: int
    end: int | None = None

    def gpu_hours(self, until: float) -> float:
        return self.gpus * max(0, min(until, self.end or until) - self.start) / 3600


def differences(plane: ControlPlane, operator: OperatorProcess | None = None) -> list[str]:
    """For a cluster in which every labelled node has cards, and no grace period runs."""
    cluster = plane.cluster
    found: dict[str, list[Json]] = {kind: [one | {"kind": kind} for one in cluster.all(kind)] for kind in _KINDS}
    # Without what the operator has remembered in the GPUNodes.
    objects = (_without(one, "status") if kind == "GPUNode" else one for kind in _KINDS for one in found[kind])
    dump = json.dumps([{"kind": "NodeList"}, *objects]).encode()
    loaded = load_dump(io.BytesIO(dump), Cache(Settings(), Clock()))
    accounts = loaded.ledger().accounts
    if (wrong := _wrong_objects(cluster, found, accounts)) or operator is None:
        return wrong
    figures = {
        name: (len(one.cards), rounded(one.allocated.gpus), rounded(one.available.gpus))
        for name, one in accounts.items()
    }
    return disagreeing_faces(figures, operator, plane.kubeconfig, plane.token)


def wrong_history(url: str, allocations: Sequence[Allocation], price: float, until: int) -> list[str]:
    """Compares `jobs` and `report` with the allocations, which must be all that their namespaces have had."""
    namespaces = {allocation.namespace for allocation in allocations}

    def ask(*command: str) -> Json:
        flags = (f"--history={url}", "--period=24h", f"--end={timestamp(until)}", "--output=json")
        return dict(json.loads(run_in_process([*command, *flags], b"", {}).out))

    jobs = (job for job in ask("jobs")["jobs"] if job["namespace"] in namespaces)
    shown = {f"the hours of {pod['name']}": pod["gpu_hours"] for job in jobs for pod in job["pods"]}
    true = {f"the hours of {allocation.pod}": allocation.gpu_hours(until) for allocation in allocations}
    rows = {row["namespace"]: row for row in ask("report", "--by=namespace")["rows"]}
    for namespace in namespaces:
        row, hours = rows.get(namespace, {}), true_gpu_hours(allocations, namespace, until)
        shown |= {f"the hours of {namespace}": row.get("held_gpu_hours"), f"the cost of {namespace}": row.get("cost")}
        true |= {f"the hours of {namespace}": hours, f"the cost of {namespace}": hours * price}
    return list(_unequal(shown, true))


def wrong_budget_answers(
    plane: ControlPlane, operator: OperatorProcess, allocations: Sequence[Allocation], price: float, since: int
) -> list[str]:
    """Compares what REST says of each budget with the allocations. It must have counted until `since` or later."""
    headers, wrong = {"Authorization": f"Bearer {plane.token}"}, []
    answer = httpx.get(f"{operator.api_url}/api/v1/budgets", headers=headers, trust_env=False).json()
    entries = {(entry["namespace"], entry["name"]): entry for entry in answer["budgets"]}
    for budget in plane.cluster.all("GPUBudget"):
        entry = entries.get((budget["metadata"]["namespace"], budget["metadata"]["name"]), {})
        shown = (entry.get("counted_until"), entry.get("used"), entry.get("exhausted"))
        wrong += _wrong_budget("REST", budget, *shown, allocations, price, since)
    return wrong


def wrong_budget_statuses(cluster: Cluster, allocations: Sequence[Allocation], price: float, since: int) -> list[str]:
    """As `wrong_budget_answers`, for the statuses."""
    wrong = []
    for budget in cluster.all("GPUBudget"):
        status = budget.get("status", {})
        used = status.get("usedCost" if "cost" in budget["spec"] else "usedGPUHours")
        exhausted = any(one["type"] == "Exhausted" and one["status"] == "True" for one in status.get("conditions", ()))
        is_current = status.get("observedGeneration") == budget["metadata"]["generation"]
        until = status.get("countedUntil") if is_current else None
        wrong += _wrong_budget("the status", budget, until, used, exhausted, allocations, price, since)
    return wrong


def true_gpu_hours(allocations: Iterable[Allocation], namespace: str, until: float) -> float:
    return sum(allocation.gpu_hours(until) for allocation in allocations if allocation.namespace == namespace)


def _wrong_budget(
    face: str,
    budget: Json,
    counted_until: str | None,
    used: float | None,
    exhausted: bool | None,
    allocations: Sequence[Allocation],
    price: float,
    since: int,
) -> list[str]:
    namespace, spec = budget["metadata"]["namespace"], budget["spec"]
    name = f"{face} of {namespace}/{budget['metadata']['name']}"
    if not counted_until or (until := datetime.fromisoformat(counted_until).timestamp()) < since:
        return [f"{name} has counted until {counted_until}, not {timestamp(since)}"]
    true = true_gpu_hours(allocations, namespace, until) * (price if "cost" in spec else 1)
    if bool(exhausted) != (round(true, 9) >= (limit := spec.get("cost") or spec["gpuHours"])):
        return [f"{name} has exhausted={exhausted} at {true} of {limit}"]
    return list(_unequal({name: used}, {name: true}))


def _unequal(shown: Mapping[str, float | None], true: Mapping[str, float]) -> Iterator[str]:
    """A pod that ended in the second in which it began has no hours, and need not be shown."""
    for key in sorted(shown.keys() | true.keys()):
        if abs((shown.get(key) or 0) - true.get(key, 0)) > _ROUNDING:
            yield f"{key}: {shown.get(key)}, not {true.get(key)}"


def _wrong_objects(cluster: Cluster, found: dict[str, list[Json]], accounts: Mapping[str, NodeAccount]) -> list[str]:
    tracked = {name: one for name, one in accounts.items() if one.node.labels.get("node-type") == "gpu-node"}
    covered = {name: one for name, one in accounts.items() if name in tracked}
    gpu_nodes = {one["metadata"]["name"]: one for one in found["GPUNode"]}
    covered |= {name: accounts[name] for name, one in gpu_nodes.items() if name in accounts and _is_users(one)}

    tracker = cluster.get("GPUTracker", DEFAULT_TRACKER) or {}
    wanted = {"gpu_nodes": ",".join(sorted(tracked))} | pool_status(totals(tracked.values())).to_json()
    shown = {"gpu_nodes": tracker.get("gpu_nodes")} | _without(
        tracker.get("status", {}), "conditions", "observedGeneration"
    )
    for name, account in covered.items():
        wanted |= _flat(name, node_status(NodeView(name, account, NodeSpec()), Settings(), {}, None, 0))
        wanted |= {gpu_name(name, index): name for index in account.managed}
    for name, one in gpu_nodes.items():
        shown |= _flat(name, one.get("status", {})) if name in covered or not _is_users(one) else {}
    shown |= {gpu["metadata"]["name"]: gpu["spec"].get("nodeName") for gpu in found["GPU"]}
    unequal = [key for key in sorted(wanted.keys() | shown.keys()) if wanted.get(key) != shown.get(key)]
    return [f"{key}: {shown.get(key)}, not {wanted.get(key)}" for key in unequal] or [
        f"{name}: its GPUs name other holders than its GPUNode"
        for name, account in covered.items()
        if not _holders_agree(account, gpu_nodes[name], found["GPU"])
    ]


def _is_users(gpu_node: Json) -> bool:
    return not gpu_node["metadata"].get("ownerReferences")


def _without(found: Json, *keys: str) -> Json:
    return {key: value for key, value in found.items() if key not in keys}


def _flat(name: str, status: Json) -> Json:
    """Without what depends on history: which card a holding was given, faults, and times."""
    conditions = (one for one in status.get("conditions", ()) if one["type"] != "KeepsFailing")
    plain = _without(status, "lastKnown", "faults", "observedGeneration") | {
        "conditions": [(one["type"], one["status"], one["reason"]) for one in conditions],
        "allocationDetails": [_without(one, "devices", "shares") for one in status.get("allocationDetails", ())],
    }
    return {f"{name}.{key}": value for key, value in plain.items()}


def _holders_agree(account: NodeAccount, gpu_node: Json, gpus: list[Json]) -> bool:
    held = {(one["podName"], int(at)) for one in gpu_node["status"]["allocationDetails"] for at in one["shares"]}
    statuses = [gpu.get("status") for gpu in gpus if gpu["spec"]["nodeName"] == account.node.name]
    shown = {(one["podName"], status["index"]) for status in statuses if status for one in status.get("holders", ())}
    return all(statuses) and shown == {one for one in held if one[1] in account.managed}
