"""Holds the objects in a cluster, and every other face of the product, against a ledger computed afresh."""

import io
import json
from collections.abc import Mapping

from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.pools import rounded, totals
from gputracker.ledger.records import NodeSpec
from gputracker.ledger.settings import Settings
from gputracker.resources.names import DEFAULT_TRACKER, gpu_name
from gputracker.resources.node_status import NodeView, node_status
from gputracker.resources.tracker_status import pool_status
from hack.cluster import Cluster, Json
from hack.control_plane import ControlPlane
from hack.dumps import load_dump
from hack.faces import disagreeing_faces
from hack.operator_process import OperatorProcess
from hack.tools import KUBERNETES_MINOR

_DRA = ("ResourceSlice", "ResourceClaim") if KUBERNETES_MINOR >= 34 else ()
_KINDS = ("Node", "Pod", *_DRA, "GPUNode", "GPU")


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
