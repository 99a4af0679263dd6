"""What happens to a real node with gputracker on it, one scenario after another. Each returns what it saw."""

import json
import subprocess
import time
from collections.abc import Callable
from datetime import datetime

from gputracker.ledger.faults.updates import FLAP_SECONDS
from gputracker.resources.names import DEFAULT_TRACKER
from hack import REPOSITORY
from hack.builders import GPU, custom
from hack.cluster import Json
from hack.control_plane import ControlPlane
from hack.e2e_node.guest import DRIVER_STAND_IN, NODE, Guest
from hack.e2e_node.images import PROMETHEUS
from hack.e2e_node.kubectl import kubectl
from hack.e2e_node.objects import default_storage_class, gpu_pod, local_volume, plugin_pod
from hack.e2e_node.researcher import TwoTeams
from hack.processes import wait_for
from hack.released import FIRST_RELEASE, LAST_RELEASE, released
from hack.tools import tool

NAMESPACE = "gputracker"

_CHART = REPOSITORY / "charts/gputracker"
_CARDS = 4
_SLICES = 4
# The processor is emulated, and takes half a minute to start Python.
_PATIENCE_SECONDS = 400
_WAIT = ("--wait", f"--timeout={_PATIENCE_SECONDS}s")
_NODE_PRICE = "1.40"
_OUR_KINDS = ("GPUTracker", "GPUNode", "GPU")
_TELEMETRY = f"--set=telemetry.enabled=true,telemetry.prometheus.image={PROMETHEUS}"
# The guest's kubelet signs its own certificate.
_UNVERIFIED_KUBELET = "--set=telemetry.prometheus.verifyKubelets=false"
# The example for GKE, and beside its one variable as much time for a reading as a scrape allows.
_AGENT = (
    f"--values={REPOSITORY / 'examples/platforms/gke.yaml'}",
    "--set-string=telemetry.agent.extraEnv[1].name=GPUTRACKER_READ_TIMEOUT,telemetry.agent.extraEnv[1].value=9",
)


class Scenarios:
    def __init__(self, plane: ControlPlane, guest: Guest) -> None:
        self._plane, self._cluster, self._guest = plane, plane.cluster, guest
        # By pod and container, of every pod that has been seen.
        self._restarts: dict[tuple[str, str], int] = {}
        # The GPU-hours and the cost of the pod `billed`, as they were first reported.
        self._bill: tuple[float, float] | None = None

    def in_order(self) -> dict[str, Callable[[], str]]:
        return {
            "helm install --wait with no values and no storage": self._install,
            "the node is labelled and tracked": self._label,
            "with a default StorageClass and no Prometheus, a job is billed": self._bill_a_job,
            "the bill outlives the operator's pod": self._delete_the_operator,
            "a backup goes out and in through kubectl exec": self._back_up_and_restore,
            "a researcher asks with no flags, and sees one namespace": self._ask_as_researcher,
            "a pod takes a card, ends and frees it": self._take_and_free,
            "a card turns unhealthy": self._fail_a_card,
            "a held card turns unhealthy and recovers": self._fail_a_held_card,
            "the plugin restarts with time slices": self._slice,
            "the agent starts before the driver, says so and recovers": self._late_driver,
            "the agent names the holder": self._name_the_holder,
            "an upgrade from the first release keeps every object": self._upgrade_first_release,
            "an upgrade from the last release keeps every object, fault and bill": self._upgrade_last_release,
            "no container restarts": self._no_restarts,
        }

    def _install(self) -> str:
        self._until("the node to be Ready", lambda: _condition(self._get("Node", NODE), "Ready"), "True")
        self._helm("install", _CHART, "--create-namespace", *_WAIT)
        self._until_ready("operator")
        self._until("no history", self._history, ("False", "NotConfigured"))
        self._until("no claim", lambda: self._cluster.all("PersistentVolumeClaim"), [])
        self._until("an empty tracker", lambda: self._get("GPUTracker", DEFAULT_TRACKER)["gpu_nodes"], "")
        system = self._get("Node", NODE)["status"]["nodeInfo"]
        return f"Ready on kubelet {system['kubeletVersion']}, {system['containerRuntimeVersion']}"

    def _label(self) -> str:
        self._offer()
        self._cluster.create(plugin_pod())
        self._until(
            "the cards to be missed", lambda: _condition(self._get("GPUTracker", DEFAULT_TRACKER), "Complete"), "False"
        )
        # The labels beside ours are those of GPU feature discovery.
        described = {f"{GPU}.product": "Tesla-T4", f"{GPU}.count": str(_CARDS), f"{GPU}.memory": "15360"}
        self._cluster.patch("Node", NODE, {"metadata": {"labels": {"node-type": "gpu-node", **described}}})
        self._until("the list", lambda: self._get("GPUTracker", DEFAULT_TRACKER)["gpu_nodes"], NODE)
        self._until("an object for each card", lambda: len(self._cluster.all("GPU")), _CARDS)
        return self._until_counted(held=0, free=4)

    def _bill_a_job(self) -> str:
        self._helm("uninstall", "--wait")
        self._until("its pod to end", lambda: self._cluster.all("Pod", NAMESPACE), [])
        self._cluster.patch("GPUNode", NODE, {"spec": {"costPerHour": _NODE_PRICE}})
        self._cluster.call("POST", "/apis/storage.k8s.io/v1/storageclasses", default_storage_class())
        self._add_volume("history", "10Gi")
        self._helm("install", _CHART, *_WAIT)
        self._until("the history", self._history, ("True", "Recording"))

        self._run("billed", "until [ -e /cards/billed ]; do sleep 1; done; sleep 20")
        self._until_counted(held=1, free=3)
        self._guest.shell("touch /cards/billed")
        self._until("the pod to end", lambda: self._get("Pod", "billed")["status"]["phase"], "Succeeded")
        seconds = _allocated_seconds(self._get("Pod", "billed"))
        self._until_counted(held=0, free=4)
        # From here on, only the database knows of the pod.
        self._cluster.delete("Pod", "billed")

        self._until("the seconds on the bill", lambda: round(self._read_bill()[0] * 3600), seconds)
        self._bill = hours, cost = self._read_bill()
        expected_cost = hours * float(_NODE_PRICE) / _CARDS
        # JSON has six decimals.
        if abs(cost - expected_cost) > 2e-6:
            raise AssertionError(f"{hours} GPU-hours should cost {expected_cost}, not {cost}")
        return f"one card for {seconds} s: {hours} GPU-hours, which cost {cost}"

    def _delete_the_operator(self) -> str:
        (old_pod,) = (pod["metadata"]["name"] for pod in self._cluster.all("Pod", NAMESPACE))
        self._kubectl("delete", "pod", old_pod)
        self._until_ready("operator")
        self._until("the history", self._history, ("True", "Recording"))
        return self._until_same_bill()

    def _back_up_and_restore(self) -> str:
        backup = self._gputracker("history", "backup", "-")
        empty_database = "--history=sqlite:////var/lib/gputracker/restored.db"
        self._gputracker("history", "restore", "-", empty_database, stdin=backup)
        self._until_same_bill(empty_database)
        # The operator's own database has these records already, and must not count them twice.
        self._gputracker("history", "restore", "-", stdin=backup)
        self._until("the history", self._history, ("True", "Recording"))
        return f"{len(backup)} bytes, into an empty database and into the one in use; {self._until_same_bill()}"

    def _ask_as_researcher(self) -> str:
        seen = TwoTeams(self._plane, self._guest, NAMESPACE, _PATIENCE_SECONDS).ask_as_each_user()
        self._until_counted(held=0, free=4)
        return seen

    def _read_bill(self, *flags: str, pod: str = "billed") -> tuple[float, float]:
        total = json.loads(self._gputracker("report", f"--pod={pod}", "--output=json", *flags))["total"]
        return total["held_gpu_hours"], total["cost"]

    def _until_same_bill(self, *flags: str) -> str:
        self._until("the same bill", lambda: self._read_bill(*flags), self._bill)
        return f"the GPU-hours and cost are still {self._bill}"

    def _history(self) -> tuple[str, str]:
        conditions = self._get("GPUTracker", DEFAULT_TRACKER)["status"]["conditions"]
        (history,) = (condition for condition in conditions if condition["type"] == "History")
        return history["status"], history["reason"]

    def _take_and_free(self) -> str:
        self._run("brief", "until [ -e /cards/done ]; do sleep 1; done")
        taken = self._until_counted(held=1, free=3)
        self._guest.shell("touch /cards/done")
        self._until("the pod to end", lambda: self._get("Pod", "brief")["status"]["phase"], "Succeeded")
        return f"{taken}; then {self._until_counted(held=0, free=4)}"

    def _fail_a_card(self) -> str:
        self._offer(broken=2)
        broken = self._until_counted(held=0, free=3, down=1)
        self._until("the condition", lambda: _condition(self._get("GPUNode", NODE), "Degraded"), "True")
        self._offer()
        return f"{broken}; then {self._until_counted(held=0, free=4)}"

    def _fail_a_held_card(self) -> str:
        self._run("hit", "until [ -e /cards/mended ]; do sleep 1; done")
        unit, earlier = self._unit_of("hit"), len(self._faults())
        # Or it would count as the last fault, come back.
        time.sleep(FLAP_SECONDS + 1)
        self._offer(broken=int(unit[-1]))

        def told() -> list[str]:
            events = self._cluster.all("Event", "default", fieldSelector="involvedObject.name=hit,reason=GPUFault")
            return [one["message"] for one in events]

        self._until("the pod's Event", lambda: len(told()), 1)
        self._offer()
        self._until("its end", lambda: [one.get("recovery") for one in self._faults()[earlier:]], ["Withdrawn"])
        self._until("the card", lambda: self._faults()[-1].get("uuid"), unit)
        fault = self._faults()[-1]
        self._until(
            "the pod", lambda: [(one["podName"], one["attribution"]) for one in fault["pods"]], [("hit", "Exact")]
        )
        self._guest.shell("touch /cards/mended")
        self._until_counted(held=0, free=4)
        return (
            f"{unit}, {'+'.join(fault['signals'])}, {fault['start']} to {fault['end']}; the pod was told: {told()[0]}"
        )

    def _faults(self) -> list[Json]:
        return list(self._get("GPUNode", NODE)["status"].get("faults", ()))

    def _unit_of(self, pod: str) -> str:
        """By the kubelet's own record of whom it gave what, which gputracker does not read."""
        checkpoint = json.loads(self._guest.shell("cat /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"))
        uid = self._get("Pod", pod)["metadata"]["uid"]
        (entry,) = (one for one in checkpoint["Data"]["PodDeviceEntries"] if one["PodUID"] == uid)
        ((unit,),) = entry["DeviceIDs"].values()
        return str(unit)

    def _slice(self) -> str:
        cards, faults = self._uids("GPU"), self._faults()
        self._cluster.call("DELETE", "/api/v1/namespaces/default/pods/plugin")
        self._until("the plugin to have gone", lambda: self._cluster.get("Pod", "plugin"), None)
        away = self._until_counted(held=0, free=0, down=4)
        self._offer(slices=_SLICES)
        shared = {
            f"{GPU}.product": "Tesla-T4-SHARED",
            f"{GPU}.replicas": str(_SLICES),
            f"{GPU}.sharing-strategy": "time-slicing",
        }
        self._cluster.patch("Node", NODE, {"metadata": {"labels": shared}})
        self._cluster.create(plugin_pod())
        self._until("16 units", lambda: self._get("Node", NODE)["status"]["allocatable"][GPU], "16")
        self._run("sliced", "sleep infinity")
        counted = self._until_counted(held=0.25, free=3.75)
        self._until("the way of sharing", lambda: self._get("GPUNode", NODE)["status"]["sharing"], "TimeSlicing")
        self._until("the same objects", lambda: self._uids("GPU"), cards)
        self._until("no new fault", self._faults, faults)
        return f"while it is away {away}; with 16 units {counted}; no fault"

    def _late_driver(self) -> str:
        """The node is laid out as GKE's are, and the values are the example for GKE."""
        self._guest.shell(f"for card in $(seq 0 {_CARDS - 1}); do mknod /dev/nvidia$card c 195 $card; done")
        self._add_volume("prometheus", "20Gi")
        self._helm("upgrade", _CHART, "--reset-then-reuse-values", *_AGENT, _TELEMETRY, _UNVERIFIED_KUBELET)
        self._until_ready("agent", "operator", "prometheus")
        self._name_prometheus()
        self._until("the agent to say so", lambda: "cannot be read" in self._agent().get("message", ""), True)
        before = self._agent()
        self._guest.shell(f"install -D {DRIVER_STAND_IN} /home/kubernetes/bin/nvidia/lib64/libnvidia-ml.so.1")
        self._until("the agent to recover", lambda: self._agent()["hypervisorState"], "Running")
        self._until("readings", lambda: _condition(self._get("GPUTracker", DEFAULT_TRACKER), "Telemetry"), "True")
        return f"{before['hypervisorState']} ({before['message'].partition('.')[0]}), then Running"

    def _name_the_holder(self) -> str:
        unit = self._unit_of("sliced")

        def holdings() -> object:
            details = self._get("GPUNode", NODE)["status"]["allocationDetails"]
            return [(one["podName"], one["devices"], one["attribution"]) for one in details]

        def held() -> object:
            return [one["status"].get("uuid") for one in self._cluster.all("GPU") if one["status"].get("holders")]

        card = unit.partition("::")[0]
        self._until("the holder", holdings, [("sliced", [card], "Exact")])
        self._until("the GPU that shows it", held, [card])
        return f"default/sliced holds {card}, Exact; the kubelet gave it {unit}"

    def _upgrade_first_release(self) -> str:
        self._uninstall_with_crds()
        self._install_release(FIRST_RELEASE)
        kept = self._upgrade("--reuse-values")
        # The volume has outlived an uninstall, and the upgrade has adopted it.
        self._until_same_bill()
        return f"{kept}; {self._until_counted(held=0.25, free=3.75)}"

    def _upgrade_last_release(self) -> str:
        """That release has no database. It keeps faults in the GPUNode, and its history in Prometheus."""
        self._uninstall_with_crds()
        self._replace_history_volume()
        self._install_release(LAST_RELEASE)
        spare = next(card for card in range(_CARDS) if not self._unit_of("sliced").startswith(f"GPU-{card}:"))

        self._offer(broken=spare, slices=_SLICES)
        self._until("a fault", self._recoveries, [None])
        self._offer(slices=_SLICES)
        self._until("its end", self._recoveries, ["Withdrawn"])
        # The pod also keeps the two faults so far apart that they do not count as one.
        seconds = self._run_under_last_release("earlier", FLAP_SECONDS + 1)
        self._offer(broken=spare, slices=_SLICES)
        self._until("a second fault", self._recoveries, [None, "Withdrawn"])
        self._until_counted(held=0.25, free=2.75, down=1)
        starts = _starts(self._faults())

        kept = self._upgrade("--reset-then-reuse-values", _UNVERIFIED_KUBELET)
        self._until_counted(held=0.25, free=2.75, down=1)
        self._until("the same faults", lambda: _starts(self._faults()), starts)
        self._until("one still open", self._recoveries, [None, "Withdrawn"])
        self._offer(slices=_SLICES)
        self._until("its end", self._recoveries, ["Withdrawn", "Withdrawn"])
        self._until("no other fault", lambda: _starts(self._faults()), starts)

        def recorded_faults() -> object:
            recorded = _starts(json.loads(self._gputracker("faults", "--output=json"))["faults"])
            # Prometheus also has the faults of the earlier scenarios.
            return {fault_id: recorded.get(fault_id) for fault_id in starts}

        self._until("both in the database", recorded_faults, starts)
        self._until_billed_for_a_slice("earlier", seconds)
        return f"{kept}; an ended and an open fault with the same ids and starts; a slice for {seconds} s is imported"

    def _recoveries(self) -> list[str | None]:
        """Returns how each fault has ended. Those that are open come first, as None."""
        return sorted((fault.get("recovery") for fault in self._faults()), key=bool)

    def _run_under_last_release(self, pod: str, least_seconds: float) -> int:
        """Runs a pod of which only Prometheus knows afterwards, and returns the seconds for which it had its slice."""
        self._run(pod, f"until [ -e /cards/{pod} ]; do sleep 1; done; sleep {least_seconds}")
        self._until_counted(held=0.5, free=3.5)
        self._guest.shell(f"touch /cards/{pod}")
        self._until("the pod to end", lambda: self._get("Pod", pod)["status"]["phase"], "Succeeded")
        seconds = _allocated_seconds(self._get("Pod", pod))
        self._until_counted(held=0.25, free=3.75)
        self._cluster.delete("Pod", pod)

        def outcomes() -> object:
            prometheus = "--prometheus-url=http://gputracker-prometheus:9090"
            jobs = json.loads(self._gputracker("jobs", pod, "--period=1h", "--output=json", prometheus))["jobs"]
            return [job["outcome"] for job in jobs]

        self._until("Prometheus to have its end", outcomes, ["Completed"])
        return seconds

    def _until_billed_for_a_slice(self, pod: str, seconds: int) -> None:
        def seconds_by_hours_and_by_cost() -> object:
            hours, cost = self._read_bill(pod=pod)
            return round(hours * _SLICES * 3600), round(cost / float(_NODE_PRICE) * _CARDS * _SLICES * 3600)

        self._until("the seconds on the bill", seconds_by_hours_and_by_cost, (seconds, seconds))

    def _uninstall_with_crds(self) -> None:
        self._helm("uninstall", "--wait")
        self._until("its pods to end", lambda: self._cluster.all("Pod", NAMESPACE), [])
        for crd in self._cluster.all("CustomResourceDefinition"):
            self._cluster.delete("CustomResourceDefinition", crd["metadata"]["name"])
        self._until("a cluster without it", lambda: self._cluster.all("CustomResourceDefinition"), [])

    def _replace_history_volume(self) -> None:
        claim = "PersistentVolumeClaim", "gputracker-history"
        self._cluster.delete(*claim, NAMESPACE)
        # The controller that would take this finalizer off does not run here.
        self._cluster.patch(*claim, {"metadata": {"finalizers": None}}, NAMESPACE)
        self._add_volume("empty-history", "10Gi")

    def _install_release(self, commit: str) -> None:
        """Installs a release's chart and program, and adds a price and one object of each kind."""
        (directory := self._plane.directory / commit).mkdir()
        self._helm("install", released("charts/gputracker", directory, commit), f"--set=image.tag={commit}", _TELEMETRY)
        self._until_ready("agent", "operator", "prometheus")
        self._name_prometheus()
        self._until_counted(held=0.25, free=3.75)
        self._cluster.patch("GPUNode", NODE, {"spec": {"costPerHour": _NODE_PRICE}})
        self._cluster.add(
            custom("GPUTracker", "pool", nodeSelector={"matchLabels": {"node-type": "gpu-node"}}),
            custom("GPUNode", "spare", manageMode="Manual"),
            custom("GPU", "desk", "default", model="RTX 3090", nodeName="desk"),
        )
        self._until(
            "every status", lambda: sum("status" in one for kind in _OUR_KINDS for one in self._cluster.all(kind)), 9
        )

    def _upgrade(self, *flags: str) -> str:
        objects, claims = self._uids(*_OUR_KINDS), self._uids("PersistentVolumeClaim")
        self._helm("upgrade", _CHART, *flags, "--set=image.tag=", *_AGENT)
        self._until_ready("agent", "operator", "prometheus")
        self._name_prometheus()
        # This takes the new agent, which has the driver, and the new operator, which reads its series.
        self._name_the_holder()
        self._until("the same objects", lambda: self._uids(*_OUR_KINDS), objects)
        self._until("no lost claim", lambda: claims - self._uids("PersistentVolumeClaim"), set())
        self._until("one claim each for history and Prometheus", lambda: len(self._uids("PersistentVolumeClaim")), 2)
        self._until("the price", lambda: self._get("GPUNode", NODE)["spec"]["costPerHour"], _NODE_PRICE)
        self._until("the history", self._history, ("True", "Recording"))
        return f"{len(objects | claims)} objects with the same UIDs"

    def _no_restarts(self) -> str:
        self._note_restarts()
        if restarted := {name: count for name, count in self._restarts.items() if count}:
            raise AssertionError(f"containers have restarted: {restarted}")
        return f"0 restarts in {len(self._restarts)} containers"

    def _helm(self, verb: str, *more: object) -> None:
        self._note_restarts()
        where = (f"--namespace={NAMESPACE}", f"--kubeconfig={self._plane.kubeconfig}")
        command = [tool("helm"), verb, "gputracker", *where, *more]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)

    def _kubectl(self, *arguments: str, stdin: bytes = b"") -> bytes:
        self._note_restarts()
        return kubectl(self._plane, f"--namespace={NAMESPACE}", *arguments, stdin=stdin, seconds=_PATIENCE_SECONDS)

    def _gputracker(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Runs a command in the operator's pod, and returns its output."""
        flags = ["--stdin"] if stdin else []
        return self._kubectl("exec", *flags, "deployment/gputracker", "--", "gputracker", *arguments, stdin=stdin)

    def _add_volume(self, name: str, size: str) -> None:
        volume = local_volume(name, size)
        self._guest.shell(f"mkdir -p {volume['spec']['local']['path']}")
        self._cluster.create(volume)

    def _offer(self, broken: int | None = None, slices: int = 0) -> None:
        """The ids have the form that NVIDIA's plugin gives them."""
        lines = "".join(
            f"GPU-{card}{part} {'Unhealthy' if card == broken else 'Healthy'}\\n"
            for card in range(_CARDS)
            for part in [f"::{number}" for number in range(slices)] or [""]
        )
        self._guest.shell(f"mkdir -p /cards && printf '{lines}' >/cards/next && mv /cards/next /cards/offered")

    def _run(self, name: str, script: str) -> None:
        self._cluster.create(gpu_pod(name, script))
        self._until(f"{name} to run", lambda: self._get("Pod", name)["status"]["phase"], "Running")

    def _name_prometheus(self) -> None:
        address = self._get("Pod", "gputracker-prometheus-0", NAMESPACE)["status"]["podIP"]
        self._guest.shell(f"echo {address} gputracker-prometheus.{NAMESPACE}.svc.cluster.local >/etc/hosts.d/services")

    def _until_ready(self, *components: str) -> None:
        def rolled_out() -> object:
            owners = [one for kind in ("Deployment", "DaemonSet", "StatefulSet") for one in self._cluster.all(kind)]
            current = all(
                one["status"].get("observedGeneration") == one["metadata"]["generation"]
                and one["status"].get("updatedReplicas", one["status"].get("updatedNumberScheduled")) == 1
                for one in owners
            )
            return current and sorted(
                (one["metadata"]["labels"]["app.kubernetes.io/component"], _condition(one, "Ready"))
                for one in self._cluster.all("Pod", NAMESPACE)
            )

        self._until("one Ready pod of each part", rolled_out, [(component, "True") for component in components])

    def _until_counted(self, *, held: float, free: float, down: int = 0) -> str:
        fields = ("totalGPUs", "allocatedGPUs", "availableGPUs", "unhealthyGPUs")

        def figures() -> object:
            shown = (self._get("GPUTracker", DEFAULT_TRACKER), self._get("GPUNode", NODE))
            return {tuple(one["status"][field] for field in fields) for one in shown}

        self._until("the figures of the tracker and the GPUNode", figures, {(_CARDS, held, free, down)})
        return f"{_CARDS} cards: {held:g} held, {free:g} free, {down} down"

    def _until(self, what: str, look: Callable[[], object], expected: object) -> None:
        def equal() -> bool:
            self._note_restarts()
            if (found := look()) != expected:
                raise AssertionError(f"waiting for {what}: expected {expected!r}, found {found!r}")
            return True

        wait_for(equal, what, _PATIENCE_SECONDS)

    def _note_restarts(self) -> None:
        for one in self._cluster.all("Pod"):
            for container in one["status"].get("containerStatuses", ()):
                self._restarts[one["metadata"]["uid"], container["name"]] = container["restartCount"]

    def _agent(self) -> Json:
        return dict(self._get("GPUNode", NODE)["status"]["hypervisorStatus"])

    def _uids(self, *kinds: str) -> set[str]:
        return {one["metadata"]["uid"] for kind in kinds for one in self._cluster.all(kind)}

    def _get(self, kind: str, name: str, namespace: str = "default") -> Json:
        if (found := self._cluster.get(kind, name, namespace)) is None:
            raise LookupError(f"there is no {kind} {name}")
        return found


def _allocated_seconds(pod: Json) -> int:
    """Returns the time from the pod's binding to the end of its container, by the pod's own status."""
    status = pod["status"]
    (bound,) = (one["lastTransitionTime"] for one in status["conditions"] if one["type"] == "PodScheduled")
    ended = status["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
    return round((datetime.fromisoformat(ended) - datetime.fromisoformat(bound)).total_seconds())


def _starts(faults: list[Json]) -> dict[str, str]:
    return {fault["id"]: fault["start"] for fault in faults}


def _condition(body: Json, kind: str) -> str | None:
    return next((one["status"] for one in body["status"].get("conditions", ()) if one["type"] == kind), None)
