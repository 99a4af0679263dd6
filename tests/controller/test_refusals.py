"""Faults in which the API server says no."""

import itertools
import json
import time

import pytest

from hack.builders import access, custom, gpu_node, pod
from hack.cluster import RefusedError
from hack.proxy import refusal
from tests.watching import eventually, listed, names, status, writes


@pytest.fixture
def with_api():
    return True


@pytest.fixture(autouse=True)
def fleet(cluster):
    cluster.add(gpu_node("a", 2), gpu_node("b", 2), pod("p").on("b").gpus(2))


def test_conflicts_and_server_errors_and_lost_replies(start, proxy, settled):
    answers, lost = itertools.cycle([409, 500, None, 503, None, None]), itertools.cycle([True, False, False])
    proxy.fault = lambda request: refusal(code) if request.method != "GET" and (code := next(answers)) else None
    proxy.loses_reply = lambda request: request.method != "GET" and next(lost)
    operator = start(kubeconfig=proxy.kubeconfig, wait=False)
    settled(120)
    assert all(operator.metric("gputracker_write_errors_total", code=code) for code in ("409", "500", "503"))


def test_retry_after_is_honoured(cluster, start, proxy, settled):
    start(kubeconfig=proxy.kubeconfig)
    attempts = []

    def throttle(request):
        if request.method == "PUT" and "gpunodes/a" in request.path:
            attempts.append(time.monotonic())
            return refusal(429, Retry_After="2") if len(attempts) == 1 else None
        return None

    proxy.fault = throttle
    cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
    settled()
    assert attempts[1] - attempts[0] >= 2


def test_a_right_that_is_granted_later(plane, cluster, start, settled, cli):
    groups = ("suse.tests.dev", "tensor-fusion.ai", "example.com", "apiextensions.k8s.io", "resource.k8s.io")
    cluster.add(*access("late", [*((group, "*", "*") for group in groups), ("", "nodes events", "*")]))
    kubeconfig, before = plane.write_kubeconfig("late", {"token": cluster.token_of("late")}), writes(cluster)
    operator = start(kubeconfig=kubeconfig, wait=False)
    eventually(lambda: "pods is forbidden" in operator.probes.get("/readyz").text + operator.output(), True)
    assert (operator.is_ready(), writes(cluster)) == (False, before)

    done = cli("status", "-o", "json", KUBECONFIG=kubeconfig)
    assert "you may not list pods" in done.err
    assert (json.loads(done.out)["totalGPUs"], "availableGPUs" in done.out) == (4, False)
    assert "availableGPUs" not in cli("nodes", "-o", "json", KUBECONFIG=kubeconfig).out
    assert "schedulableGPUs" not in cli("nodes", "-o", "json", KUBECONFIG=kubeconfig).out
    assert cli("fit", "--gpus", 1, KUBECONFIG=kubeconfig).returncode == 2

    cluster.patch("ClusterRole", "late", {"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]})
    settled()


def test_a_watch_that_is_refused_does_not_list_again_and_again(cluster, start, proxy, settled):
    lists, watches = [], []

    def refuse_watches(request):
        if request.path == "/api/v1/nodes" and "watch" in request.query:
            watches.append(request.path)
            return refusal(403)
        if request.path == "/api/v1/nodes" and "limit" in request.query:
            lists.append(request.path)
        return None

    proxy.fault = refuse_watches
    operator = start(kubeconfig=proxy.kubeconfig, wait=False)
    eventually(lambda: len(watches) > 4, True)
    assert (len(lists), operator.is_ready(), operator.output().count("cannot watch")) == (1, False, 1)
    cluster.delete("Node", "a")
    proxy.fault = lambda request: None
    settled()


def test_a_rotated_token(plane, cluster, start, proxy, settled, tmp_path):
    cluster.add(*access("rotated", [("*", "*", "*")]))
    old, new, file = cluster.token_of("rotated"), cluster.token_of("rotated", seconds=7200), tmp_path / "token"
    file.write_text(old)
    start(kubeconfig=plane.write_kubeconfig("rotated", {"tokenFile": str(file)}, proxy.url))
    file.write_text(new)
    proxy.fault = lambda request: refusal(401) if old in request.headers.get("Authorization", old) else None
    proxy.cut()
    cluster.delete("Node", "a")
    settled()


def test_one_object_that_is_always_refused_delays_no_other(cluster, start, settled):
    rules = [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["gpunodes"]}]
    policy = {
        "matchConstraints": {"resourceRules": rules},
        "validations": [{"expression": "object.metadata.name != 'a'"}],
    }
    cluster.add(
        {"kind": "ValidatingAdmissionPolicy", "metadata": {"name": "not-a"}, "spec": policy},
        {
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": "not-a"},
            "spec": {"policyName": "not-a", "validationActions": ["Deny"]},
        },
    )

    def refused():
        try:
            cluster.create(custom("GPUNode", "a"))
        except RefusedError as error:
            return error.status == 422
        return cluster.delete("GPUNode", "a")

    eventually(refused, True)
    operator = start(wait=False)
    eventually(lambda: (listed(cluster), names(cluster, "GPUNode"), len(names(cluster, "GPU"))), ("a,b", ["b"], 4))
    cluster.delete("Pod", "p")
    eventually(lambda: status(cluster, "GPUNode", "b")["availableGPUs"], 2)
    assert operator.output().count("cannot write") == 1
    cluster.delete("ValidatingAdmissionPolicyBinding", "not-a")
    settled()
