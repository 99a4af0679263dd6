"""What only a running operator shows of DRA and of accelerators that are not counted."""

import json

from gputracker.resources.crds import custom_resource_definitions
from hack.builders import GPU, access, dra_device, gpu_node, node, pod, resource_slice, taint_rule
from hack.control_plane import ControlPlane
from hack.operator_process import OperatorProcess
from tests.ledgers import condition, message
from tests.watching import TRACKER, eventually, status

CARDS = resource_slice("a", [dra_device(f"gpu-{at}", "16Gi", uuid=f"GPU-{at}") for at in "01"])


def figures(cluster):
    shown = status(cluster, "GPUNode", "a")
    return shown["phase"], shown["allocatedGPUs"], shown["availableGPUs"]


def test_a_dra_node_runs_as_soon_as_its_slice_comes(cluster, start):
    start()
    cluster.create(gpu_node("a", 2).offers(GPU, 0))
    eventually(lambda: figures(cluster), ("Failed", 0, 0))
    cluster.create(CARDS)
    eventually(lambda: figures(cluster), ("Running", 0, 2))
    assert condition(status(cluster, "GPUNode", "a"), "Consistent")[0] == "True"


def test_the_tracker_names_what_is_not_counted_while_it_is_there(cluster, start):
    def complete():
        shown = status(cluster, "GPUTracker", TRACKER)
        return condition(shown, "Complete")[1], shown["availableGPUs"]

    cluster.add(gpu_node("a"), pod("p").on("a").asks("example.com/vgpu", 1), node("b").offers("google.com/tpu", 4))
    start()
    eventually(complete, ("NodesNotCounted", 0))
    assert "a (example.com/vgpu)" in message(status(cluster, "GPUTracker", TRACKER), "Complete")
    eventually(lambda: {card["spec"]["status"] for card in cluster.all("GPU")}, {"unavailable"})
    cluster.delete("Pod", "p")
    eventually(complete, ("UntrackedGPUNodes", 4))
    assert "b (google.com/tpu)" in message(status(cluster, "GPUTracker", TRACKER), "Complete")


def test_nothing_is_counted_until_the_role_grants_taint_rules(plane, cluster, start):
    groups = ("", "apiextensions.k8s.io", "suse.tests.dev", "tensor-fusion.ai", "example.com")
    rules = [
        *((group, "*", "*") for group in groups),
        ("resource.k8s.io", "resourceslices resourceclaims", "list watch"),
    ]
    cluster.add(*access("narrow", rules), node("a").labels({"node-type": "gpu-node"}), CARDS)
    operator = start(kubeconfig=plane.write_kubeconfig("narrow", {"token": cluster.token_of("narrow")}), wait=False)
    eventually(lambda: "devicetaintrules" in operator.output() and "forbidden" in operator.output(), True)
    assert (operator.is_ready(), cluster.all("GPUNode")) == (False, [])
    cluster.patch("ClusterRole", "narrow", {"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]})
    eventually(lambda: figures(cluster), ("Running", 0, 2))


def test_taint_rules_and_extended_resources_agree_with_the_real_scheduler(tmp_path, cli):
    gates = "--feature-gates=DRADeviceTaints=true,DRAExtendedResource=true"
    with ControlPlane(
        tmp_path / "plane", gates, "--runtime-config=resource.k8s.io/v1alpha3=true", version="1.34"
    ) as plane:
        cluster, rules = plane.cluster, "/apis/resource.k8s.io/v1alpha3/devicetaintrules"
        device_class = {"metadata": {"name": "cards"}, "spec": {"extendedResourceName": GPU}}
        cluster.call("POST", "/apis/resource.k8s.io/v1/deviceclasses", device_class)
        cluster.add(*custom_resource_definitions(), node("a").labels({"node-type": "gpu-node"}), CARDS)
        operator = OperatorProcess(plane.kubeconfig, tmp_path / "log", program=None)
        try:
            eventually(lambda: figures(cluster), ("Running", 0, 2))
            cluster.call("POST", rules, taint_rule(pool="a", device="gpu-0"))
            eventually(lambda: figures(cluster), ("Running", 0, 1))
            plane.start_scheduler(gates)
            cluster.create(pod("p").gpus(1))
            eventually(lambda: figures(cluster), ("Running", 1, 0))
            (shown,) = json.loads(cli("nodes", "-o", "json", KUBECONFIG=plane.kubeconfig).out)["items"]
            assert (shown["status"]["allocationDetails"][0]["devices"], shown["status"]["unhealthyGPUs"]) == (
                ["GPU-1"],
                1,
            )
            cluster.call("DELETE", f"{rules}/repair")
            eventually(lambda: figures(cluster), ("Running", 1, 1))
        finally:
            operator.stop()
