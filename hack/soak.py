"""`make soak`: seeded random changes mixed with faults, after which every face must equal a fresh ledger.

Meanwhile two teams run pods whose seconds are noted here. The history and the budgets must have exactly those.
"""

import contextlib
import random
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import typer

from gputracker.resources.base import timestamp
from gputracker.resources.crds import custom_resource_definitions
from gputracker.resources.names import DEFAULT_TRACKER
from hack.audit import (
    Allocation,
    differences,
    true_gpu_hours,
    wrong_budget_answers,
    wrong_budget_statuses,
    wrong_history,
)
from hack.builders import GPU, custom, gpu_node, pod
from hack.cluster import Cluster, RefusedError
from hack.control_plane import ControlPlane
from hack.operator_process import OperatorProcess
from hack.processes import free_port, wait_for
from hack.proxy import Proxy, refusal

_NODES, _PODS = 12, 60
_MOST_GROWTH = 1.1
_TEAMS = ("team-a", "team-b")
_TEAM_NODE, TEAM_CARDS, _MOST_CARDS_OF_A_POD = "teams", 16, 2
_PRICE = 2.5


class Teams:
    """Their node is never changed or overcommitted, and their pods state their ends, so every second can be known."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self._cluster, self._random = cluster, random.Random(seed)
        self.allocations: list[Allocation] = []
        self._running: dict[int, Allocation] = {}
        self._finished: list[Allocation] = []
        cluster.namespaces(*_TEAMS)
        cluster.create(gpu_node(_TEAM_NODE, TEAM_CARDS))
        self.create_budgets()

    def create_budgets(self) -> None:
        """Each team has one in hours and one in money. Their days are such that a run may cross midnight."""
        today = datetime.now(UTC).date()
        days = {"firstDay": str(today - timedelta(1)), "lastDay": str(today + timedelta(2))}
        for team in _TEAMS:
            for name, unit in (("hours", "gpuHours"), ("money", "cost")):
                if not self._cluster.get("GPUBudget", name, team):
                    self._cluster.create(custom("GPUBudget", name, team, **days, **{unit: 1000}))

    def start_or_end_pod(self) -> None:
        slot = self._random.randrange(TEAM_CARDS // _MOST_CARDS_OF_A_POD)
        if allocation := self._running.pop(slot, None):
            self._end(allocation)
            return
        team, gpus = self._random.choice(_TEAMS), self._random.choice([0.5, 1, _MOST_CARDS_OF_A_POD])
        body = pod(name := f"job-{len(self.allocations)}", team).on(_TEAM_NODE)
        created = self._cluster.create(body.fraction(gpus) if gpus < 1 else body.gpus(int(gpus)))
        start = int(datetime.fromisoformat(created["metadata"]["creationTimestamp"]).timestamp())
        self._running[slot] = Allocation(team, name, gpus, start)
        self.allocations.append(self._running[slot])

    def change_limits(self) -> None:
        """Exhausts one of each team's budgets. A new spec also has the operator write the status at once."""
        for team in _TEAMS:
            hours, factors = true_gpu_hours(self.allocations, team, time.time()), self._random.sample([0.5, 100], 2)
            for name, unit, limit in (("hours", "gpuHours", hours), ("money", "cost", hours * _PRICE)):
                self._cluster.patch("GPUBudget", name, {"spec": {unit: 0.002 + limit * factors.pop()}}, team)

    def delete_finished_pods(self) -> None:
        """Afterwards only the database knows of them."""
        while self._finished:
            allocation = self._finished.pop()
            self._cluster.delete("Pod", allocation.pod, allocation.namespace)

    def _end(self, allocation: Allocation) -> None:
        allocation.end = int(time.time())
        state = {"terminated": {"exitCode": 0, "finishedAt": timestamp(allocation.end)}}
        container = {"name": "main", "image": "job", "imageID": "", "ready": False, "restartCount": 0, "state": state}
        status = {"phase": "Succeeded", "containerStatuses": [container]}
        self._cluster.patch("Pod", f"{allocation.pod}/status", {"status": status}, allocation.namespace)
        self._finished.append(allocation)


class Soak:
    def __init__(self, plane: ControlPlane, seed: int) -> None:
        self._plane, self._random, self._chance = plane, random.Random(seed), random.Random(seed + 1)
        self._proxy = Proxy(plane.url, plane.ca_file)
        self._kubeconfig = plane.write_kubeconfig("soak", {"token": plane.token}, self._proxy.url)
        self._history = f"sqlite:///{plane.directory / 'soak.db'}"
        self._config = plane.directory / "soak.yaml"
        self._config.write_text(f"prices: {{T4: {_PRICE}}}")
        self.teams = Teams(plane.cluster, seed + 2)
        self.operator = self._start()
        self.operator.wait_ready()
        # The teams' cards have a price only from the operator's first write on.
        wait_for(self._is_recording, "the history to be recorded")

    def stop(self) -> None:
        self.operator.stop()
        self._proxy.stop()

    def run(self, steps: int, between_faults: int, *, kills: bool) -> list[str]:
        """Returns what is still wrong once the faults have ended."""
        changes = [self._change_pod] * 5 + [self._change_node] * 3 + [self._edit_by_hand, self.teams.start_or_end_pod]
        faults = [self._refuse, self._lose_replies, self._proxy.cut, self._proxy.mute_watches, self._expire]
        faults += [self._replace_crd, *[self._kill] * kills]
        self._random.shuffle(faults)
        for step in range(steps):
            if step % between_faults == 0:
                self._heal()
                faults[step // between_faults % len(faults)]()
            with contextlib.suppress(RefusedError):  # A step may be about what is there already, or not any more.
                self._random.choice(changes)()
        self._heal()
        return _lasting(self._wrong_faces) or self._wrong_hours()

    def _wrong_faces(self) -> list[str]:
        return differences(self._plane, self.operator) if self.operator.is_ready() else ["The operator is not ready."]

    def _wrong_hours(self) -> list[str]:
        truth = self.teams.allocations, _PRICE, int(time.time())
        # REST is asked first, while the budgets still have the sums that were kept up through the faults.
        if wrong := _lasting(lambda: wrong_budget_answers(self._plane, self.operator, *truth)):
            return wrong
        self.teams.change_limits()
        wrong = _lasting(
            lambda: wrong_budget_statuses(self._plane.cluster, *truth) + wrong_history(self._history, *truth)
        )
        self.teams.delete_finished_pods()
        return wrong

    def _is_recording(self) -> bool:
        conditions = (self._plane.cluster.get("GPUTracker", DEFAULT_TRACKER) or {})["status"]["conditions"]
        return any(condition["reason"] == "Recording" for condition in conditions)

    def _start(self) -> OperatorProcess:
        flags = f"--api-port={free_port()}", f"--history={self._history}", f"--config={self._config}"
        return OperatorProcess(self._kubeconfig, self._plane.directory / "soak.log", *flags)

    def _change_pod(self) -> None:
        cluster, pick = self._plane.cluster, self._random
        body = pod(name := f"pod-{pick.randrange(_PODS)}").on(f"node-{pick.randrange(_NODES)}")
        match pick.randrange(6):
            case 0 | 1:
                cluster.create(body.gpus(pick.randint(1, 3)))
            case 2:
                cluster.create(body.fraction(pick.choice([0.25, 0.5])))
            case 3:
                cluster.patch("Pod", f"{name}/status", {"status": {"phase": "Succeeded"}})
            case _:
                cluster.delete("Pod", name)

    def _change_node(self) -> None:
        cluster, pick = self._plane.cluster, self._random
        name = f"node-{pick.randrange(_NODES)}"
        match pick.randrange(8):
            case 0 | 1 | 2:
                body = gpu_node(name, pick.choice([1, 4, 8]))
                cluster.create(body.time_sliced(4) if pick.random() < 0.4 else body)
            case 3:
                cluster.delete("Node", name)
            case 4:
                cluster.patch("Node", name, {"metadata": {"labels": {"node-type": pick.choice(["gpu-node", None])}}})
            case 5:
                cluster.patch("Node", name, {"spec": {"unschedulable": pick.random() < 0.5}})
            case 6:
                # A node that is deleted with a finalizer lingers until this step takes that off.
                finalizers = pick.choice([["example.com/hold"], None, None])
                cluster.patch("Node", name, {"metadata": {"finalizers": finalizers}})
            case _:
                lost, found = pick.randrange(2), cluster.get("Node", name)
                working = int(found["status"]["capacity"][GPU]) - lost if found else 0
                cluster.patch("Node", f"{name}/status", {"status": {"allocatable": {GPU: str(working)}}})

    def _edit_by_hand(self) -> None:
        cluster, pick = self._plane.cluster, self._random
        name = f"node-{pick.randrange(_NODES)}"
        match pick.randrange(6):
            case 0:
                cluster.patch("GPUTracker", DEFAULT_TRACKER, {"gpu_nodes": "wrong"})
            case 1:
                cluster.patch("GPUNode", f"{name}/status", {"status": {"totalGPUs": 99}})
            case 2:
                cluster.patch("GPUNode", name, {"spec": {"costPerHour": pick.choice(["2.5", "cheap"])}})
            case 3:
                cluster.delete("GPUNode", name)
            case _:
                cluster.delete("GPU", f"{name}-gpu-0")

    def _heal(self) -> None:
        self._proxy.fault, self._proxy.loses_reply = lambda request: None, lambda request: False

    def _refuse(self) -> None:
        status = self._random.choice([403, 409, 429, 500, 503])
        self._proxy.fault = lambda request: refusal(status) if self._chance.random() < 0.3 else None

    def _lose_replies(self) -> None:
        self._proxy.loses_reply = lambda request: request.method != "GET" and self._chance.random() < 0.3

    def _expire(self) -> None:
        """A restarted API server knows no earlier version to watch from."""
        self._plane.stop("kube-apiserver")
        self._plane.compact()
        self._plane.start_api_server()

    def _replace_crd(self) -> None:
        cluster, crd = self._plane.cluster, self._random.choice(custom_resource_definitions())
        cluster.delete(crd["kind"], crd["metadata"]["name"])
        wait_for(lambda: not cluster.get(crd["kind"], crd["metadata"]["name"]), "the CRD to go", 90)
        cluster.create(crd)
        self.teams.create_budgets()

    def _kill(self) -> None:
        self.operator.stop()
        self.operator = self._start()
        self.operator.wait_ready()


def _lasting(find_wrong: Callable[[], list[str]]) -> list[str]:
    """Returns what is still wrong after the operator has had time to catch up."""
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: not find_wrong(), seconds=90)
        return []
    return find_wrong()


def main(steps: int = 10_000, seed: int = 1) -> None:
    """Ten rounds. The operator is killed only in the first two, so that its memory can be followed after them."""
    with tempfile.TemporaryDirectory(prefix="gputracker-soak-") as directory, ControlPlane(Path(directory)) as plane:
        plane.cluster.add(*custom_resource_definitions())
        soak, sizes = Soak(plane, seed), []
        try:
            for number in range(1, 11):
                if wrong := soak.run(steps // 10, max(1, steps // 70), kills=number <= 2):
                    sys.exit("\n".join([soak.operator.output()[-4000:], *wrong]))
                sizes.append(psutil.Process(soak.operator.pid).memory_info().rss / 2**20)
                pods = soak.teams.allocations
                hours = sum(allocation.gpu_hours(time.time()) for allocation in pods)
                print(
                    f"{number * steps // 10:,} steps: equal to a fresh ledger; the history and the budgets have "
                    f"{len(pods)} pods and {hours:.2f} GPU-hours to the second; {sizes[-1]:.1f} MiB",
                    flush=True,
                )
        finally:
            soak.stop()
    if sizes[-1] > _MOST_GROWTH * sizes[2]:
        sys.exit("The operator's memory has grown by more than a tenth.")


if __name__ == "__main__":
    typer.run(main)
