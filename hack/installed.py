"""Gives an operator on this machine what the chart gives one in a pod: its account, its roles and its Service."""

import json
import subprocess
from pathlib import Path

from hack.cluster import Json
from hack.control_plane import ControlPlane
from hack.pod_network import PodNetwork
from hack.processes import free_port
from hack.tools import tool

NAMESPACE = "gputracker"
_CHART = Path(__file__).parent.parent / "charts/gputracker"
_SERVICE = "gputracker-read-api"
_TEMPLATES = ("rbac", "read-api", "readers", "budget-roles")
# An address that is reserved for documentation. Only the PodNetwork's tunnel knows it.
_POD_IP, _POD_PORT = "192.0.2.10", 8443


def install_access(plane: ControlPlane, network: PodNetwork, *values: str) -> tuple[Path, str]:
    """Returns the kubeconfig of the chart's account, and the flag for the port. `values` are as for `helm --set`."""
    cluster = plane.cluster
    cluster.namespaces(NAMESPACE)
    command = [str(tool("helm")), "template", "gputracker", str(_CHART), f"--namespace={NAMESPACE}"]
    command += [*(f"--show-only=templates/{name}.yaml" for name in _TEMPLATES), *(f"--set={value}" for value in values)]
    _apply(plane, subprocess.run(command, capture_output=True, check=True).stdout)
    kubeconfig = plane.write_kubeconfig("operator", {"token": cluster.token_of("gputracker", NAMESPACE, 7 * 86400)})
    return kubeconfig, publish_operator(plane, network)


def uninstall_access(plane: ControlPlane) -> None:
    """Afterwards the command line finds no operator, and `install_access` can be called again."""
    plane.cluster.delete("ClusterRole", "gputracker-discovery")
    plane.cluster.delete("Pod", _SERVICE, NAMESPACE)


def editor_of(plane: ControlPlane, namespace: str, user: str) -> Json:
    """Gives a user the built-in role `edit` in a namespace, and returns a kubeconfig's `user` that acts as them."""
    cluster = plane.cluster
    if not cluster.get("ServiceAccount", "default", namespace):
        cluster.create({"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": namespace}})
    # A controller gathers `edit` from these two roles, and most of our control planes do not run it.
    for part in ("view", "edit"):
        binding = {"kind": "RoleBinding", "metadata": {"name": f"{user}-{part}", "namespace": namespace}}
        role = {"kind": "ClusterRole", "name": f"system:aggregate-to-{part}"}
        cluster.create(binding | {"roleRef": role, "subjects": [{"kind": "User", "name": user}]})
    return {"token": plane.token, "as": user}


def publish_operator(plane: ControlPlane, network: PodNetwork) -> str:
    """Does the work of a kubelet and of the endpoints controllers, and returns the operator's flag for its port."""
    port = network.routes[f"{_POD_IP}:{_POD_PORT}"] = free_port()
    name, spec = _SERVICE, {"containers": [{"name": "operator", "image": "gputracker-operator"}]}
    metadata = {"name": name, "namespace": NAMESPACE}
    pod = {"kind": "Pod", "metadata": metadata, "spec": spec | {"schedulingGates": [{"name": "gputracker.dev/local"}]}}
    plane.cluster.create(pod | {"status": {"podIP": _POD_IP, "podIPs": [{"ip": _POD_IP}]}})
    target, ports = {"kind": "Pod", **metadata}, [{"name": "https", "port": _POD_PORT}]
    endpoints = {"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata}
    subsets = [{"addresses": [{"ip": _POD_IP, "targetRef": target}], "ports": ports}]
    endpoint_slice = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": metadata | {"labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [_POD_IP], "targetRef": target, "conditions": {"ready": True}}],
        "ports": ports,
    }
    items = [endpoints | {"subsets": subsets}, endpoint_slice]
    _apply(plane, json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode())
    return f"--read-api-port={port}"


def _apply(plane: ControlPlane, manifests: bytes) -> None:
    where = f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.directory / 'kubectl'}"
    command = [str(tool("kubectl")), *where, "apply", "--validate=false", "--filename=-"]
    if (done := subprocess.run(command, input=manifests, capture_output=True)).returncode:
        raise RuntimeError(done.stderr.decode())
