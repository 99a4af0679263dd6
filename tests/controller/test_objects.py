"""GPUNodes and GPUs: what is the operator's is put back, and what is a user's is never lost."""

import json

from hack.builders import GPU, custom, dra_device, gpu_node, node, pod, resource_claim, resource_slice
from hack.tools import KUBERNETES_MINOR
from tests.ledgers import condition, message
from tests.watching import TRACKER, eventually, listed, names, reasons, status


def uids(cluster):
    return {gpu["metadata"]["name"]: gpu["metadata"]["uid"] for gpu in cluster.all("GPU")}


def test_a_holding_shows_from_binding_to_end(cluster, start, settled):
    cluster.create(gpu_node("a", 2))
    start()
    cluster.create(pod("p", "team-a").on("a").gpus(1).of("Deployment", "chat"))
    settled()
    held, free = cluster.all("GPU")
    assert (held["spec"]["status"], held["status"]["holders"][0]["workload"]) == ("in-use", "Deployment/chat")
    assert (free["spec"]["status"], condition(free["status"], "Ready")) == ("available", ("True", "GPUAvailable"))
    assert free["metadata"]["labels"] == {"app.kubernetes.io/managed-by": "gputracker", "gputracker.dev/node": "a"}
    cluster.patch("Pod", "p/status", {"status": {"phase": "Succeeded"}}, "team-a")
    eventually(lambda: cluster.get("GPU", "a-gpu-0")["spec"]["status"], "available")
    for cordoned, state, reason in ((True, "unavailable", "NodeCordoned"), (False, "available", "GPUAvailable")):
        cluster.patch("Node", "a", {"spec": {"unschedulable": cordoned}})
        eventually(lambda: condition(status(cluster, "GPU", "a-gpu-1"), "Ready"), ("True", reason))
        assert cluster.get("GPU", "a-gpu-1")["spec"]["status"] == state
    cluster.patch("Node", "a/status", {"status": {"allocatable": {GPU: "1"}}})
    eventually(lambda: "GPUsUnhealthy" in reasons(cluster, "a"), True)
    settled()


def test_the_command_line_and_the_operator_agree(plane, cluster, start, settled, cli):
    claiming = pod("q").on("dra").spec(resourceClaims=[{"name": "gpu", "resourceClaimName": "c"}])
    cluster.add(gpu_node("n" * 253, 2).time_sliced(3), pod("p").on("n" * 253).gpus(2))
    start()
    if KUBERNETES_MINOR >= 34:  # Earlier releases' DRA is in test_dra_versions.py.
        cluster.add(
            node("dra").labels({"node-type": "gpu-node"}),
            resource_slice("dra", [dra_device(f"gpu-{at}", "24Gi", uuid=f"GPU-{at}", productName="L4") for at in "01"]),
            claiming,
            resource_claim("c", "dra", "gpu-1"),
        )
        eventually(lambda: status(cluster, "GPUNode", "dra")["allocationDetails"][0]["devices"], ["GPU-1"])
    settled()
    printed = json.loads(cli("nodes", "-o", "json", "--kubeconfig", plane.kubeconfig, "--context", "local").out)
    for ours, stored in zip(printed["items"], cluster.all("GPUNode"), strict=True):
        assert ours["status"].keys() | {"observedGeneration"} == stored["status"].keys()
        assert all(stored["status"][key] == value for key, value in ours["status"].items() if key != "conditions")


def test_hand_edits_are_put_back(cluster, start, settled):
    cluster.create(gpu_node("a", 2))
    start()
    cluster.patch("GPUTracker", TRACKER, {"gpu_nodes": "other"})
    cluster.patch("GPUNode", "a/status", {"status": {"totalGPUs": 9, "loadedModels": ["x"]}})
    cluster.patch("GPU", "a-gpu-0", {"metadata": {"labels": None}, "spec": {"model": "X", "cudaVersion": "1"}})
    cluster.delete("GPU", "a-gpu-1")
    settled()
    eventually(lambda: cluster.get("GPU", "a-gpu-0")["spec"], cluster.get("GPU", "a-gpu-1")["spec"])
    cluster.delete("GPUTracker", TRACKER)
    cluster.delete("GPUNode", "a")
    settled()


def test_an_edited_or_manual_gpunode_is_the_users_and_outlives_its_node(cluster, start, settled):
    cluster.add(gpu_node("a"), gpu_node("b").unlabelled(), custom("GPUNode", "b", manageMode="Manual"))
    start()
    assert cluster.get("GPUNode", "a")["metadata"]["ownerReferences"][0]["kind"] == "Node"
    cluster.patch("GPUNode", "a", {"spec": {"gpuCardIndices": [1, 9], "costPerHour": "cheap"}})
    eventually(lambda: cluster.get("GPUNode", "a")["metadata"].get("ownerReferences"), None)
    settled()
    assert names(cluster, "GPU") == ["a-gpu-1", "b-gpu-0", "b-gpu-1", "b-gpu-2", "b-gpu-3"]
    assert (listed(cluster), condition(status(cluster, "GPUNode", "a"), "SpecValid")[0]) == ("a", "False")
    for name in "ab":
        cluster.delete("Node", name)
        eventually(lambda: condition(status(cluster, "GPUNode", name), "Ready"), ("False", "NodeNotFound"))  # noqa: B023
    assert cluster.get("GPUNode", "a")["spec"]["costPerHour"] == "cheap"
    eventually(lambda: names(cluster, "GPU"), [])


def test_a_registered_gpu_keeps_its_spec_and_counts_once(cluster, start):
    mine = custom("GPU", "mine", "team-a", nodeName="a", model="my card", memory={"total": "16 gb"})
    cluster.create(mine)
    start()
    assert condition(status(cluster, "GPU", "mine", "team-a"), "Ready") == ("False", "NodeNotFound")
    cluster.create(gpu_node("a", 2))
    eventually(lambda: status(cluster, "GPU", "mine", "team-a")["phase"], "Running")
    eventually(lambda: (names(cluster, "GPU"), status(cluster, "GPUNode", "a")["totalGPUs"]), (["a-gpu-1", "mine"], 2))
    assert cluster.get("GPU", "mine", "team-a")["spec"] == mine["spec"]
    cluster.delete("GPU", "mine", "team-a")
    eventually(lambda: names(cluster, "GPU"), ["a-gpu-0", "a-gpu-1"])


def test_gpus_survive_a_restart_of_the_device_plugin_and_of_the_operator(cluster, start, settled):
    body = gpu_node("a", 2).time_sliced(4)
    cluster.add(body, pod("p").on("a").gpus(2))
    operator = start()
    before = uids(cluster)
    # The kubelet first keeps the capacity of a plugin that has stopped.
    cluster.patch("Node", "a/status", {"status": {"allocatable": {GPU: "0"}}})
    eventually(lambda: "device plugin" in message(status(cluster, "GPU", "a-gpu-1"), "Ready"), True)
    cluster.patch(
        "Node", "a", {"metadata": {"labels": {key: None for key in body["metadata"]["labels"] if GPU in key}}}
    )
    cluster.patch("Node", "a/status", {"status": {"capacity": {GPU: "0"}, "allocatable": {GPU: "0"}}})
    eventually(lambda: condition(status(cluster, "GPUNode", "a"), "Consistent")[1], "LastKnownInventory")
    assert status(cluster, "GPUNode", "a")["availableGPUs"] == 0
    operator.stop()
    start()
    shown = status(cluster, "GPUNode", "a")
    assert (shown["totalGPUs"], shown["allocatedGPUs"], condition(shown, "Consistent")[1]) == (
        2,
        0.5,
        "LastKnownInventory",
    )
    cluster.patch("Node", "a/status", {"status": body["status"]})
    cluster.patch("Node", "a", {"metadata": body["metadata"]})
    settled()
    assert uids(cluster) == before


def test_no_gpu_objects(cluster, start):
    cluster.add(gpu_node("a"), custom("GPU", "mine", nodeName="elsewhere"))
    start().stop()
    start("--no-gpu-objects")
    assert (names(cluster, "GPU"), names(cluster, "GPUNode")) == (["mine"], ["a"])
