"""Times `gputracker status` through the operator, beside `kubectl get gputrackers`. It also runs by itself."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gputracker.resources.crds import custom_resource_definitions
from hack.bench.fleet import Fleet
from hack.control_plane import ControlPlane
from hack.installed import install_access, uninstall_access
from hack.operator_process import OperatorProcess
from hack.pod_network import PodNetwork
from hack.processes import wait_for
from hack.tools import tool

# The pause is longer than the operator keeps a costly answer, so every run is worked out anew.
_RUNS, _PAUSE_SECONDS = 9, 2
# It prints how long the command took after Python had started and imported what the command needs.
_TIMED_STATUS = """
import sys, time
import gputracker.cli.asking, gputracker.cli.questions, gputracker.cli.showing, gputracker.presentation.status_result
from gputracker.cli.main import main
sys.argv, began = ["gputracker", "status"], time.monotonic()
try:
    main()
finally:
    print(time.monotonic() - began)
"""


def status_through_operator(plane: ControlPlane, network: PodNetwork, *operator_flags: str) -> str:
    _, port_flag = install_access(plane, network)
    operator = OperatorProcess(plane.kubeconfig, plane.directory / "operator.log", port_flag, *operator_flags)
    try:
        operator.wait_idle(3600)
        wait_for(lambda: plane.cluster.all("GPUTracker"), "the tracker")
        runs = [_run_both(plane) for _ in range(_RUNS)]
    finally:
        operator.stop()
        uninstall_access(plane)
    kubectl, whole, after_start = map(statistics.median, zip(*runs, strict=True))
    return (
        f"{after_start * 1000:.0f} ms after Python's start, {after_start / kubectl:.2f} x the {kubectl * 1000:.0f} ms "
        f"of kubectl get gputrackers; {whole:.2f} s with that start"
    )


def _run_both(plane: ControlPlane) -> tuple[float, float, float]:
    def timed(*command: object) -> tuple[float, subprocess.CompletedProcess[str]]:
        environment, began = {"KUBECONFIG": str(plane.kubeconfig), "HOME": str(plane.directory)}, time.monotonic()
        done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, check=True)
        return time.monotonic() - began, done

    time.sleep(_PAUSE_SECONDS)
    kubectl, _ = timed(tool("kubectl"), "get", "gputrackers")
    whole, done = timed(sys.executable, "-c", _TIMED_STATUS)
    if "Source: the operator" not in done.stderr:
        raise RuntimeError(f"the operator did not answer: {done.stderr}")
    return kubectl, whole, float(done.stdout.splitlines()[-1])


def main(nodes: int) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="gputracker-bench-") as directory,
        PodNetwork() as network,
        ControlPlane(Path(directory), network.api_server_flag) as plane,
    ):
        plane.cluster.add(*custom_resource_definitions())
        (fleet := Fleet(plane)).grow(nodes)
        print(f"{fleet.nodes:,} nodes: {status_through_operator(plane, network, '--no-gpu-objects')}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
