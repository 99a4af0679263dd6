"""Compares what the metrics, the REST API and the command line say with the expected figures."""

import json
from collections.abc import Mapping
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from hack.command_line import run_in_process
from hack.operator_process import OperatorProcess
from hack.processes import plain_http_client

# By node: its cards, and how many of them are allocated and unallocated.
Figures = Mapping[str, tuple[float, ...]]


def disagreeing_faces(wanted: Figures, operator: OperatorProcess, kubeconfig: Path, token: str) -> list[str]:
    """The operator must be the leader. Its API is asked if it serves one."""
    compared = {"/metrics": (_metrics(operator), wanted)}
    if operator.api_url:
        with plain_http_client(operator.api_url) as api:
            api.headers["Authorization"] = f"Bearer {token}"
            compared["/api/v1/fleet"] = _fleet(api), wanted
            compared["/api/v1/resources/nodes"] = _resources(api), wanted
            # This route says only how many cards there are.
            compared["/node"] = _inventory(api), {name: figures[:1] for name, figures in wanted.items()}
        # The command line is the slowest to ask, so it is asked only once the others agree.
        if all(shown == expected for shown, expected in compared.values()):
            compared["gputracker nodes"] = _command_line(kubeconfig), wanted
    return [f"{face}: {shown}, not {expected}" for face, (shown, expected) in compared.items() if shown != expected]


def _metrics(operator: OperatorProcess) -> Figures:
    families = text_string_to_metric_families(operator.probes.get("/metrics").text)
    samples = [sample for family in families if family.name == "gputracker_node_gpus" for sample in family.samples]
    values = {(sample.labels["node"], sample.labels["state"]): round(sample.value, 3) for sample in samples}
    return {node: tuple(values[node, state] for state in ("total", "allocated", "available")) for node, _ in values}


def _fleet(api: httpx.Client) -> Figures:
    return {
        node["name"]: (node["gpus"], node["allocated"], round(node["free"] + node["cordoned"] + node["not_ready"], 3))
        for node in api.get("/api/v1/fleet").json()["nodes"]
    }


def _resources(api: httpx.Client) -> Figures:
    gpus = {
        node["name"]: node["resources"]["gpu"] for node in api.get("/api/v1/resources/nodes?limit=100").json()["nodes"]
    }
    return {
        name: (gpu["capacity"], gpu["allocated"], gpu["available"]) for name, gpu in gpus.items() if gpu["capacity"]
    }


def _inventory(api: httpx.Client) -> Figures:
    return {node["name"]: (len(node["gpu"]),) for node in api.get("/node").json()["data"]["nodes"] if node["gpu"]}


def _command_line(kubeconfig: Path) -> Figures:
    printed = run_in_process(["nodes", "-o", "json", f"--kubeconfig={kubeconfig}"], b"", {}).out
    statuses = [item["status"] for item in json.loads(printed)["items"]]
    return {s["kubernetesNodeName"]: (s["totalGPUs"], s["allocatedGPUs"], s["availableGPUs"]) for s in statuses}
