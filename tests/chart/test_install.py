"""Helm against the real API server, and the Deployment's own arguments under its own ServiceAccount."""

import json
import socket

import httpx
import pytest

from hack import REPOSITORY
from hack.builders import custom, gpu_node, pod
from hack.cluster import RefusedError, path_of
from hack.processes import free_port
from hack.released import FIRST_RELEASE, LAST_RELEASE, released
from hack.scenarios import run_scenarios
from hack.tools import HELM_VERSION
from tests.agent.running import agent
from tests.chart.installing import SERVER_VALIDATES, SPACE, admit, storage_class
from tests.chart.rendering import rendered
from tests.foreign_crds import NODE_CLAIM, OLD_TRACKER, TENSOR_FUSION
from tests.watching import TRACKER, eventually, listed, names, status


@pytest.fixture
def start_as_deployed(plane, cluster, start):
    def run():
        template = cluster.get("Deployment", "gputracker", SPACE)["spec"]["template"]["spec"]
        token = cluster.token_of(template["serviceAccountName"], SPACE)
        return start(*template["containers"][0]["args"][1:], kubeconfig=plane.write_kubeconfig("own", {"token": token}))

    return run


def may(cluster, verb, resource, group="", namespace=""):
    name, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "group": group, "resource": name, "subresource": subresource, "namespace": namespace}
    review = {"spec": {"user": f"system:serviceaccount:{SPACE}:gputracker", "resourceAttributes": attributes}}
    return cluster.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def test_install_upgrade_uninstall_and_install_again(cluster, helm, start_as_deployed, settled):
    assert "kubectl get gputrackers" in helm("install").stdout
    assert admit(cluster, "Deployment", "gputracker")
    operator = start_as_deployed()
    run_scenarios(cluster)
    cluster.add(gpu_node("a", 2), pod("p").on("a").gpus(1), custom("GPUNode", "mine", manageMode="Manual"))
    settled()
    cluster.create(custom("GPU", "registered", "team-a", nodeName="a"))
    eventually(lambda: status(cluster, "GPU", "registered", "team-a")["phase"], "Running")
    assert operator.terminate() == 0
    assert "forbidden" not in operator.output()

    name = "gpunodes.tensor-fusion.ai"
    versions = cluster.get("CustomResourceDefinition", name)["spec"]["versions"]
    helm("upgrade", "--set=replicaCount=2")
    assert names(cluster, "PodDisruptionBudget") == ["gputracker"]
    helm("uninstall")
    assert (names(cluster, "Deployment"), names(cluster, "GPUNode")) == ([], ["a", "mine"])
    helm("install")
    assert cluster.get("CustomResourceDefinition", name)["spec"]["versions"] == versions
    assert names(cluster, "GPUNode") == ["a", "mine"]


@pytest.mark.skipif(not SERVER_VALIDATES, reason="Helm 3 runs with its own validation")
def test_a_misspelt_field_in_a_template_would_fail_these_tests(helm, tmp_path):
    (chart := tmp_path / "chart/templates").mkdir(parents=True)
    (chart.parent / "Chart.yaml").write_text("{apiVersion: v2, name: typo, version: 1.0.0}")
    (chart / "map.yaml").write_text("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: typo}\n{{ .Values.field }}: {}")
    assert "dtaa" in helm("install", "--set=field=dtaa", chart=chart.parent, check=False).stderr
    helm("upgrade", "--set=field=data", chart=chart.parent)
    assert "dtaa" in helm("upgrade", "--set=field=dtaa", chart=chart.parent, check=False).stderr


def test_with_everything_on_the_operator_still_cannot_harm_the_cluster(cluster, helm):
    cluster.create(NODE_CLAIM)
    helm("install")
    assert not may(cluster, "create", "nodeclaims", "karpenter.sh")
    everything = "provisioner=karpenter,telemetry.enabled=true,api.service.enabled=true,api.tlsSecret=tls"
    helm("upgrade", f"--set={everything},dashboard.enabled=true,config.currency=EUR")
    eventually(lambda: may(cluster, "create", "nodeclaims", "karpenter.sh"), True)
    for resource in ("nodes", "nodes/status", "pods", "pods/eviction", "resourcequotas", "secrets"):
        assert not any(
            may(cluster, verb, resource, namespace=SPACE) for verb in ("create", "update", "patch", "delete")
        )
    assert not any(may(cluster, verb, "secrets", namespace=SPACE) for verb in ("get", "list", "watch"))
    assert not may(cluster, "delete", "gpus", "example.com", "team-a")

    assert admit(cluster, "Deployment", "gputracker")
    assert admit(cluster, "StatefulSet", "gputracker-prometheus")
    with pytest.raises(RefusedError, match="restricted"):
        admit(cluster, "DaemonSet", "gputracker-agent")
    assert "nvidia.com/gpu" not in json.dumps(cluster.get("DaemonSet", "gputracker-agent", SPACE))


# Helm takes a released default for the user's own choice, and keeps it.
RELEASED_DEFAULTS = {
    FIRST_RELEASE: "resources.requests.cpu=100m,resources.requests.memory=320Mi,resources.limits.memory=768Mi,"
    "telemetry.prometheus.retention=31d,telemetry.prometheus.verifyKubelets=false",
    LAST_RELEASE: "telemetry.prometheus.verifyKubelets=false",
}


@pytest.mark.parametrize("release", RELEASED_DEFAULTS)
def test_an_upgrade_that_reuses_the_released_values_gives_the_pods_of_a_new_install(cluster, helm, tmp_path, release):
    def pods():
        owners = [one for kind in ("Deployment", "DaemonSet", "StatefulSet") for one in cluster.all(kind)]
        return [one["spec"]["template"] for one in owners]

    values = "--set=telemetry.enabled=true,telemetry.agent.migDevices=true,api.service.enabled=true,api.insecure=true"
    storage_class(cluster, "standard")
    helm("install", values, chart=released("charts/gputracker", tmp_path, release))
    helm("upgrade", "--reuse-values")
    upgraded = pods()
    helm("uninstall")
    helm("install", values, f"--set={RELEASED_DEFAULTS[release]}")
    assert (len(upgraded), upgraded) == (3, pods())


def test_the_volumes_template_is_stored_as_it_is_rendered(cluster, helm):
    helm("install", "--set=telemetry.enabled=true")
    key = "StatefulSet", "gputracker-prometheus"
    (ours,), (stored,) = (
        one["spec"]["volumeClaimTemplates"]
        for one in (rendered("telemetry.enabled=true")[key], cluster.get(*key, SPACE))
    )
    assert ours.keys() == stored.keys() - {"status"}


def test_each_platforms_values_give_an_agent_that_the_api_server_takes(cluster, helm):
    cluster.namespaces("agents")
    cluster.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
    pods = {}
    for file in (REPOSITORY / "examples/platforms").iterdir():
        helm("upgrade", "--install", f"--values={file}")
        template = cluster.get("DaemonSet", "gputracker-agent", SPACE)["spec"]["template"]
        body = template | {"metadata": template["metadata"] | {"name": "trial"}}
        pods[file.stem] = cluster.call("POST", path_of("Pod", "", "agents"), body, dryRun="All")
        assert "Not tried there." in file.read_text()
    containers = {name: one["spec"]["containers"][0] for name, one in pods.items()}
    assert {name for name, one in containers.items() if one["securityContext"].get("privileged")} == {
        "gke",
        "openshift",
    }
    assert {name for name, one in pods.items() if "runtimeClassName" in one["spec"]} == {
        "gpu-operator-cdi",
        "openshift",
    }
    assert containers["bottlerocket"]["securityContext"]["capabilities"] == {"add": ["SYS_ADMIN"], "drop": ["ALL"]}
    assert {"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64"} in containers["gke"]["env"]
    asked_for = f"nvidia.cdi.k8s.io/container.{containers['gpu-operator-nri']['name']}"
    assert list(pods["gpu-operator-nri"]["metadata"]["annotations"]) == [asked_for]


def test_every_port_listens_on_both_address_families(cluster, helm, start_as_deployed, monkeypatch, tmp_path):
    port = free_port()
    helm("install", f"--set=api.service.enabled=true,api.insecure=true,api.port={port}")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    ports = {port: "healthz", start_as_deployed().probes.base_url.port: "healthz"}
    flags = rendered("telemetry.enabled=true")["DaemonSet", "gputracker-agent"]["spec"]["template"]["spec"]
    with agent(tmp_path, *(flag for flag in flags["containers"][0]["args"] if flag.startswith("--host="))) as process:
        hosts = ("127.0.0.1", "[::1]") if socket.has_dualstack_ipv6() else ("127.0.0.1",)
        urls = [
            f"http://{host}:{at}/{path}" for at, path in (ports | {process.port: "metrics"}).items() for host in hosts
        ]
        eventually(lambda: [url for url in urls if not httpx.get(url, trust_env=False, timeout=30).is_success], [])


def test_the_provisioner_has_the_rights_that_it_needs(cluster, helm, start_as_deployed):
    cluster.create(NODE_CLAIM)
    helm("install", "--set=provisioner=karpenter")
    start_as_deployed()
    parameters = {"instanceType": "large", "nodeClassRef": {"group": "example.com", "kind": "Class", "name": "a"}}
    cluster.create(custom("GPUNode", "extra", manageMode="Provisioned", cloudVendorParam=json.dumps(parameters)))
    eventually(lambda: len(names(cluster, "NodeClaim")), 1)
    cluster.delete("GPUNode", "extra")
    eventually(lambda: names(cluster, "NodeClaim") + names(cluster, "GPUNode"), [])


@pytest.mark.parametrize(
    ("theirs", "switch"), [(OLD_TRACKER, "gpuTracker"), (TENSOR_FUSION, "gpuNode")], ids=["old", "fusion"]
)
def test_another_owners_crd_is_not_overwritten_unasked(cluster, helm, start_as_deployed, theirs, switch):
    cluster.add(theirs, gpu_node("a", 1))
    before = cluster.get(theirs["kind"], theirs["metadata"]["name"])
    assert theirs["metadata"]["name"] in helm("install", check=False).stderr
    helm("install", f"--set=crds.{switch}=false")
    start_as_deployed()
    eventually(lambda: (listed(cluster), names(cluster, "GPU")), ("a", ["a-gpu-0"]))
    assert cluster.get(theirs["kind"], theirs["metadata"]["name"]) == before


def test_asked_to_it_takes_the_old_operators_crd_over_with_its_object(cluster, helm, start_as_deployed):
    cluster.add(OLD_TRACKER, gpu_node("a"))
    uid = cluster.create({"kind": "GPUTracker", "metadata": {"name": TRACKER}, "gpu_nodes": "a, b"})["metadata"]["uid"]
    helm("install", "--take-ownership", *([] if HELM_VERSION.startswith("3") else ["--force-conflicts"]))
    start_as_deployed()
    eventually(lambda: (listed(cluster), status(cluster, "GPUTracker", TRACKER)["totalGPUs"]), ("a", 4))
    assert cluster.get("GPUTracker", TRACKER)["metadata"]["uid"] == uid
