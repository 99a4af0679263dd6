import json
import subprocess

import pytest

from gputracker.resources.tracker_status import node_list
from hack.builders import custom
from hack.cluster import RefusedError
from hack.generate import generated_files
from hack.tools import tool


def test_generated_files_have_not_drifted():
    assert [path.name for path, text in generated_files().items() if path.read_text() != text] == []


@pytest.mark.parametrize(
    "body",
    [
        custom("GPUNode", "a", gpuCardIndices=[-1]),
        custom("GPUNode", "a", gpuCardIndices=[1, 1]),
        custom("GPUNode", "a", manageMode="Sometimes"),
        custom("GPU", "a", memory={"total": "plenty"}),
        custom("GPU", "a", status="busy"),
        custom("GPU", "a", utilization={"gpu": 101}),
    ],
    ids=lambda body: json.dumps(body["spec"]),
)
def test_the_api_server_refuses_nonsense(cluster, body):
    with pytest.raises(RefusedError, match="422"):
        cluster.create(body)


def test_a_full_gpu_is_stored_unchanged(cluster):
    body = custom(
        "GPU",
        "desk",
        model="RTX 3090",
        memory={"total": "24GB", "available": "20 gb"},
        computeCapability="8.6",
        architecture="Ampere",
        powerLimit={"max": 350, "current": 120.5},
        temperature={"current": 51, "max": 93},
        utilization={"gpu": 12, "memory": 17},
        status="in-use",
        nodeName="desk",
        driverVersion="550.54.14",
        cudaVersion="12.4",
    )
    ready = {"type": "Ready", "status": "True", "reason": "GPUAvailable", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    body["status"] = {"phase": "Running", "conditions": [ready], "lastUpdated": "2026-01-01T00:00:00Z"}
    stored = cluster.create(body)
    assert (stored["spec"], stored["status"]) == (body["spec"], body["status"])


def test_defaults(cluster):
    assert cluster.create({"kind": "GPUNode", "metadata": {"name": "a"}})["spec"] == {"manageMode": "AutoSelect"}
    assert cluster.create(custom("GPUTracker", "a"))["gpu_nodes"] == ""


@pytest.mark.parametrize(
    ("old", "new"), [("Manual", "Provisioned"), ("Provisioned", "AutoSelect"), ("Provisioned", None)]
)
def test_manage_mode_cannot_change_to_or_from_provisioned(cluster, old, new):
    cluster.create(custom("GPUNode", "a", manageMode=old))
    with pytest.raises(RefusedError, match="cannot be changed"):
        cluster.patch("GPUNode", "a", {"spec": new and {"manageMode": new}})


def test_etcd_takes_a_tracker_with_5000_of_the_longest_names(cluster):
    text, whole = node_list([f"{number:0253}" for number in range(5000)], ", ")
    assert whole
    assert cluster.create(custom("GPUTracker", "a") | {"gpu_nodes": text})["gpu_nodes"] == text


def test_kubectl_explains_a_field_and_knows_the_short_name(plane, cluster, tmp_path):
    def kubectl(*arguments):
        command = [tool("kubectl"), f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={tmp_path}", *arguments]
        return subprocess.check_output(command, text=True)

    cluster.create(custom("GPUTracker", "a"))
    assert kubectl("get", "gputkr").split()[:6] == ["NAME", "NODES", "GPUS", "ALLOCATED", "FREE", "UNHEALTHY"]
    assert "TFLOPS" in kubectl("get", "gputkr", "--output=wide")
    assert "sum of the shares" in kubectl("explain", "gpunode.status.allocatedGPUs")
