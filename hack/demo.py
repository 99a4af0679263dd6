"""`make demo`: a real control plane with a fleet in it, and the operator."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import typer

from gputracker.cluster.decode.custom import node_spec
from gputracker.history.database.connection import Database
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.marks import RECLAIM_LABEL
from gputracker.resources.crds import custom_resource_definitions
from gputracker.resources.node_status import NodeView, node_status
from hack import sample_fleet, tools
from hack.builders import access, node
from hack.cluster import Cluster, in_parallel
from hack.control_plane import ControlPlane
from hack.exporter import Exporter
from hack.installed import editor_of, install_access
from hack.operator_process import GPUTRACKER, OperatorProcess
from hack.pod_network import PodNetwork
from hack.processes import Process, free_port, wait_for
from hack.prometheus import PrometheusProcess
from hack.sample_habits import HISTORY_SECONDS, Habits
from hack.sample_history import record_sample_history
from hack.sample_kubelet import backdate_pods, start_kubelet
from hack.sample_readings import SampleReadings
from hack.trace import read_trace

_TABLE_LINES = 12
_THIS_HOST = "this-host"
_LIST_BUDGETS = ("gputracker.dev", "gpubudgets", "list")
_COMMANDS = {
    "status --all-contexts": "what is allocated, free and unhealthy, in two clusters",
    "status --by rack": "the free cards and wholly free nodes of each rack",
    "nodes -o wide": "drivers, pools, zones, and which nodes can be drained",
    "who --by user --watch": "who holds the cards, what they use, and which job seems stalled",
    "who --idle": "whose cards do no work",
    "reclaim": "which idle jobs would be warned or stopped",
    "pending": "why each job waits",
    "fit --gpus 8 --all-contexts": "which cluster has room",
    "jobs --period 24h": "each job's outcome and cost",
    "report --by workload": "a week's GPU-hours and cost",
    "report --by label:team --period last-month": "last month's bill by team",
    "report --regained": "what stopping idle jobs has freed",
    "budgets": "what each team has used, and when its budget runs out",
    "demand": "whether a model had too few cards",
    "faults h100-2": "a node that keeps failing",
    "advise": "what is wasted",
    "page": "the web page, with no token",
}


def main(once: bool = False, trace: Path | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if trace and not all((trace / name).is_file() for name in ("nodes.csv", "pods.csv")):
        sys.exit(f"error: {trace} must be a folder with nodes.csv and pods.csv")
    tools.link(["kubectl", "helm"])
    for variable in ("GPUTRACKER_PROMETHEUS_URL", "GPUTRACKER_HISTORY"):
        os.environ.pop(variable, None)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gputracker-demo-")))
        print("Starting etcd, the API server and the scheduler", flush=True)
        started = time.monotonic()
        network = stack.enter_context(PodNetwork())
        plane = stack.enter_context(ControlPlane(directory, network.api_server_flag))
        plane.start_scheduler()
        cluster, api_port = plane.cluster, free_port()
        cluster.add(*custom_resource_definitions(), *access("viewer", [("", "nodes pods", "list"), _LIST_BUDGETS]))
        other = None if trace else stack.enter_context(ThreadPoolExecutor(1)).submit(_other_cluster, stack, directory)
        prometheus = None if trace else PrometheusProcess(directory / "prometheus", 5)
        history = f"sqlite:///{directory}/history.db"
        if prometheus:
            stack.callback(prometheus.stop)
            habits = Habits(int(time.time()))
            _load_sample_fleet(plane, habits)
            ledger = _record_past(cluster, history, habits)
            _start_readings(stack, plane, prometheus, SampleReadings(ledger, cluster.all("Pod"), habits))
        elif trace:
            _load_trace(cluster, trace)

        began = time.monotonic()
        flags = [
            f"--api-port={api_port}",
            install_access(plane, network)[1],
            f"--history={history}",
            *([f"--prometheus-url={prometheus.url}"] if prometheus else []),
        ]
        operator = OperatorProcess(plane.kubeconfig, directory / "operator.log", *flags)
        stack.callback(operator.stop)
        operator.wait_ready()
        wait_for(lambda: (cluster.get("GPUTracker", "suse-gpu-tracker") or {}).get("status"), "the tracker")
        tracked = time.monotonic() - began
        operator.wait_idle(1200)
        print(
            f"After the operator's start: the tracker in {tracked:.1f} s, every object in "
            f"{time.monotonic() - began:.1f} s"
        )
        if prometheus:
            wait_for(lambda: operator.metric("gputracker_telemetry_up"), "the first readings")
            prometheus.scrape("operator", operator.probes.base_url.port or 0, token=plane.token)
            _add_budgets(cluster)
        _show_objects(plane, with_budgets=bool(prometheus))
        of_sample_fleet = {"a researcher": "researcher", "finance": "finance"} if prometheus else {}
        _show_links(cluster, api_port, {"an admin": "viewer"} | of_sample_fleet)
        _show_commands([plane.kubeconfig, *([other.result()] if other else [])])
        if prometheus:
            _show_researcher(plane)
        print(f"\nReady after {time.monotonic() - started:.0f} s.", flush=True)
        if not once:
            print("Ctrl-C stops it all.", flush=True)
            signal.pause()


def _other_cluster(stack: contextlib.ExitStack, directory: Path) -> Path:
    """Returns its kubeconfig. No operator runs there, so the command line reads its objects."""
    plane = stack.enter_context(ControlPlane(directory / "other"))
    plane.cluster.add(*sample_fleet.other_nodes())
    return plane.write_kubeconfig("other", {"token": plane.token}, context="other")


def _load_sample_fleet(plane: ControlPlane, habits: Habits) -> None:
    cluster, workloads = plane.cluster, sample_fleet.workloads()
    plane.start_controllers("job")
    start_kubelet(cluster)
    plane.store_old_namespaces(sample_fleet.NAMESPACES, habits.present - 2 * HISTORY_SECONDS)
    cluster.patch("Namespace", "notebooks", {"metadata": {"labels": {RECLAIM_LABEL: "true"}}})
    cluster.add(*access("researcher", [("", "pods", "list"), _LIST_BUDGETS], "research"))
    cluster.add(*access("finance", [("gputracker.dev", "costs", "get"), _LIST_BUDGETS]))
    cluster.add(*sample_fleet.nodes(), *sample_fleet.resources(), *workloads)
    cluster.create(node(_THIS_HOST).labels({"node-type": "gpu-node"}).tainted("demo").at("127.0.0.1"))
    pods = sum(workload["spec"].get("replicas") or workload["spec"]["parallelism"] for workload in workloads)
    wait_for(lambda: sum("startTime" in pod["status"] for pod in cluster.all("Pod")) == pods, "the sample pods", 90)
    backdate_pods(cluster, habits)
    cluster.add(*sample_fleet.waiting_pods(), *sample_fleet.queue(cluster.create(sample_fleet.queued_job())))


def _load_trace(cluster: Cluster, folder: Path) -> None:
    began, (nodes, pods, unplaced) = time.monotonic(), read_trace(folder)
    print(f"Loading {len(nodes):,} nodes and {len(pods):,} pods; {unplaced} Running pods fit no node", flush=True)
    in_parallel(cluster.create, [*nodes, *pods])
    print(f"Loaded in {time.monotonic() - began:.0f} s", flush=True)


def _record_past(cluster: Cluster, history: str, habits: Habits) -> Ledger:
    """Leaves what an earlier operator would have left: its database, and the GPUNodes' statuses with their faults."""
    print(f"Generating {HISTORY_SECONDS // 86400} days of sample history, with one gap", flush=True)
    objects = [body | {"kind": kind} for kind in ("Namespace", "Node", "GPUNode", "Pod") for body in cluster.all(kind)]
    ledger = record_sample_history(Database(history), objects, habits)
    for gpu_node in cluster.all("GPUNode"):
        name, generation = gpu_node["metadata"]["name"], gpu_node["metadata"]["generation"]
        view = NodeView(name, ledger.accounts[name], node_spec(gpu_node))
        status = node_status(view, ledger.settings, {}, generation, time.time())
        cluster.patch("GPUNode", f"{name}/status", {"status": status})
    return ledger


def _start_readings(
    stack: contextlib.ExitStack, plane: ControlPlane, prometheus: PrometheusProcess, readings: SampleReadings
) -> None:
    print("Generating a week of sample readings. Only those of the node this-host are real", flush=True)
    agent_port = free_port()
    prometheus.backfill(readings.last_week(int(time.time())))
    exporter = Exporter(lambda: readings.at(time.time()))
    stack.callback(exporter.stop)
    stack.callback(
        Process(
            [
                GPUTRACKER,
                "agent",
                f"--port={agent_port}",
                f"--node-name={_THIS_HOST}",
                f"--kubeconfig={plane.kubeconfig}",
            ],
            plane.directory / "agent.log",
        ).stop
    )
    prometheus.scrape("samples", exporter.port, continues=True)
    prometheus.scrape("agent", agent_port, token=plane.token)


def _add_budgets(cluster: Cluster) -> None:
    cluster.add(*sample_fleet.budgets(datetime.now(UTC).date()))
    wait_for(lambda: all("status" in budget for budget in cluster.all("GPUBudget")), "the budgets")


def _show_objects(plane: ControlPlane, *, with_budgets: bool) -> None:
    for kind in ("gputrackers", "gpunodes", "gpus", *(["gpubudgets --all-namespaces"] if with_budgets else [])):
        command = [
            str(tools.tool("kubectl")),
            f"--kubeconfig={plane.kubeconfig}",
            f"--cache-dir={plane.directory}",
            "get",
            *kind.split(),
        ]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        more = [f"... and {len(lines) - _TABLE_LINES:,} more"] * (len(lines) > _TABLE_LINES)
        print(f"\n$ kubectl get {kind}", *lines[:_TABLE_LINES], *more, sep="\n")


def _show_links(cluster: Cluster, port: int, accounts: dict[str, str]) -> None:
    for who, account in accounts.items():
        print(f"\nThe web page, as {who}:\n  http://127.0.0.1:{port}/#token={cluster.token_of(account, seconds=86400)}")


def _show_commands(kubeconfigs: list[Path]) -> None:
    print("\nIn another terminal:")
    path = f"{tools.TOOLS_DIRECTORY / 'bin'}:{GPUTRACKER.parent}:$PATH"
    print(f"  export KUBECONFIG={':'.join(map(str, kubeconfigs))} PATH={path}")
    for command, shows in _COMMANDS.items():
        print(f"  gputracker {command:{max(map(len, _COMMANDS))}} # {shows}")


def _show_researcher(plane: ControlPlane) -> None:
    kubeconfig = plane.write_kubeconfig("researcher", editor_of(plane, "research", "researcher"), namespace="research")
    print("\nAs a researcher who may only edit the namespace research:")
    print(f"  gputracker pending --kubeconfig {kubeconfig}")


if __name__ == "__main__":
    typer.run(main)
