"""The tests play Karpenter's part, on a real API server."""

import json

import pytest

from hack.builders import custom, gpu_node
from tests.foreign_crds import NODE_CLAIM
from tests.ledgers import condition, message
from tests.watching import eventually, listed, names, status, writes

CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
PARAMETERS = {"instanceType": "g6.xlarge", "zone": "zone-a", "capacityType": "spot", "nodeClassRef": CLASS}
ON = "--provisioner=karpenter"


def wanted(**changes):
    return custom("GPUNode", "extra", manageMode="Provisioned", cloudVendorParam=json.dumps(PARAMETERS | changes))


@pytest.fixture(autouse=True)
def karpenter(cluster):
    cluster.create(NODE_CLAIM)


def phase(cluster):
    return status(cluster, "GPUNode", "extra")["phase"]


def test_a_machine_from_request_to_end(cluster, start):
    cluster.create(wanted())
    start(ON)
    (claim,) = cluster.all("NodeClaim")
    name, asked = claim["metadata"]["name"], {one["key"]: one["values"] for one in claim["spec"]["requirements"]}
    assert (phase(cluster), claim["spec"]["expireAfter"], claim["spec"]["nodeClassRef"]) == (
        "Provisioning",
        "Never",
        CLASS,
    )
    assert asked == {
        "node.kubernetes.io/instance-type": ["g6.xlarge"],
        "topology.kubernetes.io/zone": ["zone-a"],
        "karpenter.sh/capacity-type": ["spot"],
    }

    cluster.patch("NodeClaim", name, {"metadata": {"finalizers": ["karpenter.sh/termination"]}})
    cluster.patch("NodeClaim", f"{name}/status", {"status": {"providerID": "cloud:///i-1"}})
    eventually(lambda: status(cluster, "GPUNode", "extra")["nodeInfo"]["instanceID"], "cloud:///i-1")
    cluster.create(gpu_node("machine", 1) | {"spec": {"providerID": "cloud:///i-1"}})
    eventually(lambda: (phase(cluster), listed(cluster)), ("Running", "machine"))
    assert (names(cluster, "GPUNode"), status(cluster, "GPUNode", "extra")["kubernetesNodeName"]) == (
        ["extra"],
        "machine",
    )

    cluster.delete("GPUNode", "extra")
    eventually(lambda: "deletionTimestamp" in cluster.get("NodeClaim", name)["metadata"], True)
    eventually(lambda: phase(cluster), "Destroying")
    cluster.delete("Node", "machine")
    cluster.patch("NodeClaim", name, {"metadata": {"finalizers": None}})
    eventually(lambda: names(cluster, "GPUNode"), [])


@pytest.mark.parametrize("writes_before_crash", [1, 2, 3])
def test_a_crash_after_any_write_neither_doubles_nor_leaks(cluster, start, proxy, writes_before_crash):
    operator, made = start(ON, kubeconfig=proxy.kubeconfig), []

    def crash(request):
        if request.method != "GET" and ("nodeclaims" in request.path or "extra" in request.path):
            made.append(request.path)
            if len(made) == writes_before_crash:
                operator.stop()
        return len(made) >= writes_before_crash

    proxy.loses_reply = crash
    cluster.create(wanted())
    eventually(lambda: operator.running, False)
    start(ON).stop()
    assert (len(names(cluster, "NodeClaim")), phase(cluster)) == (1, "Provisioning")
    cluster.delete("GPUNode", "extra")
    start(ON)
    eventually(lambda: names(cluster, "NodeClaim") + names(cluster, "GPUNode"), [])


def test_a_claim_that_vanishes_means_failed_until_the_spec_changes(cluster, start):
    cluster.create(wanted())
    operator = start(ON)
    (name,) = names(cluster, "NodeClaim")
    said = {"type": "Warning", "reason": "InsufficientCapacityError", "message": "sold out"}
    cluster.create(
        {"kind": "Event", "metadata": {"name": "why"}, "involvedObject": {"kind": "NodeClaim", "name": name}} | said
    )
    cluster.delete("NodeClaim", name)
    eventually(lambda: phase(cluster), "Failed")
    before = writes(cluster, "nodeclaims")
    operator.stop()
    cluster.delete("Event", "why")
    start(ON)
    assert "sold out" in message(status(cluster, "GPUNode", "extra"), "Ready")
    assert writes(cluster, "nodeclaims") == before
    cluster.patch("GPUNode", "extra", wanted(zone="zone-b"))
    eventually(lambda: (phase(cluster), names(cluster, "NodeClaim")), ("Provisioning", [name]))


def test_no_provisioner_or_bad_parameters_ask_for_nothing(cluster, start):
    cluster.create(wanted(zoen="zone-b"))
    start().stop()
    assert "--provisioner" in message(status(cluster, "GPUNode", "extra"), "Ready")
    start(ON)
    shown = status(cluster, "GPUNode", "extra")
    assert (shown["phase"], condition(shown, "SpecValid")[0], names(cluster, "NodeClaim")) == ("Pending", "False", [])
    assert "zoen" in message(shown, "SpecValid")
