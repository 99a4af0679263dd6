"""Before Kubernetes 1.34, DRA has other API versions. Each is read from the release that brought it."""

import json

import pytest

from gputracker.resources.crds import custom_resource_definitions
from hack.builders import dra_device, node, pod, resource_claim, resource_slice
from hack.control_plane import ControlPlane
from hack.operator_process import OperatorProcess
from tests.watching import TRACKER, eventually, status


def add_claim(cluster, version, name, device):
    claim, path = (
        resource_claim(name, "a", device),
        f"/apis/resource.k8s.io/{version}/namespaces/default/resourceclaims",
    )
    if version in ("v1beta1", "v1alpha3"):
        claim["spec"]["devices"]["requests"] = [{"name": "gpu", "deviceClassName": "gpu.nvidia.com"}]
    cluster.call("POST", path, claim | {"apiVersion": f"resource.k8s.io/{version}"})
    cluster.call("PATCH", f"{path}/{name}/status", {"status": claim["status"]})
    cluster.create(pod(name).on("a").spec(resourceClaims=[{"name": "gpu", "resourceClaimName": name}]))


def add_slice(cluster, version):
    devices = [dra_device(f"gpu-{at}", "24Gi", uuid=f"GPU-{at}", productName="L4") for at in "01"]
    if version == "v1alpha3":
        devices = [device | {"capacity": {"memory": "24Gi"}} for device in devices]
    if version in ("v1beta1", "v1alpha3"):
        devices = [{"name": device.pop("name"), "basic": device} for device in devices]
    body = resource_slice("a", devices) | {"apiVersion": f"resource.k8s.io/{version}"}
    cluster.call("POST", f"/apis/resource.k8s.io/{version}/resourceslices", body)


@pytest.mark.parametrize(("release", "version"), [("1.31", "v1alpha3"), ("1.32", "v1beta1"), ("1.33", "v1beta2")])
def test_cards_are_counted_in_whichever_version_is_served(release, version, tmp_path, cli):
    # 1.33 does not start with v1beta2 alone.
    served = [version, "v1beta1"] if version == "v1beta2" else [version]
    enabled = ",".join(f"resource.k8s.io/{one}=true" for one in served)
    switches = ("--feature-gates=DynamicResourceAllocation=true", f"--runtime-config={enabled}")
    with ControlPlane(tmp_path / "plane", *switches, version=release) as plane:
        cluster = plane.cluster

        def figures():
            shown = status(cluster, "GPUTracker", TRACKER)
            return shown["totalGPUs"], shown["totalVRAM"], shown["allocatedGPUs"]

        assert [one["version"] for one in cluster.call("GET", "/apis/resource.k8s.io")["versions"]] == served
        cluster.add(*custom_resource_definitions(), node("a").labels({"node-type": "gpu-node"}))
        add_slice(cluster, version)
        operator = OperatorProcess(plane.kubeconfig, tmp_path / "log", program=None)
        try:
            eventually(figures, (2, "48Gi", 0))
            add_claim(cluster, version, "first", "gpu-0")
            eventually(figures, (2, "48Gi", 1))
            (shown,) = json.loads(cli("nodes", "-o", "json", KUBECONFIG=plane.kubeconfig).out)["items"]
            assert shown["status"]["allocatedGPUs"] == 1

            if release == "1.33":  # The version that is being watched goes away.
                plane.upgrade("1.34")
                add_claim(cluster, "v1", "second", "gpu-1")
                eventually(figures, (2, "48Gi", 2))
        finally:
            operator.stop()
