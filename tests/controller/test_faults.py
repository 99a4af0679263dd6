"""Faults of the operator's own, and changes that its faces once took differently."""

import sys

import httpx
import pytest
from aiohttp import web

from hack.builders import access, gpu_node, pod
from tests.ledgers import condition, message
from tests.watching import TRACKER, eventually, listed, names, reasons, status, writes

# The real program, with a fault in the counting of one pod.
FAULTY = f"""#!{sys.executable}
from gputracker.cli.main import main
from gputracker.ledger import vendors

sound = vendors.request_of
vendors.request_of = lambda pod, *rest: 1 / 0 if pod.name == "poison" else sound(pod, *rest)
main()
"""


@pytest.fixture
def with_api():
    return True


@pytest.fixture(autouse=True)
def fleet(cluster):
    cluster.add(gpu_node("a", 2), gpu_node("b", 4), pod("p").on("b").gpus(1))


def gpus(cluster):
    return {(gpu["metadata"]["namespace"], gpu["metadata"]["name"]): gpu for gpu in cluster.all("GPU")}


def test_a_node_held_by_a_finalizer_keeps_its_holders_on_every_face(plane, cluster, start, settled, prometheus):
    cluster.patch("Node", "b", {"metadata": {"finalizers": ["example.com/hold"]}})
    operator = start(f"--prometheus-url={prometheus.url}")
    cluster.delete("Node", "b")
    try:
        settled(20)
        headers = {"Authorization": f"Bearer {plane.token}"}
        usage = httpx.get(f"{operator.api_url}/api/v1/resources/usage", headers=headers, trust_env=False).json()
        totals = status(cluster, "GPUTracker", TRACKER)
        assert usage["resources"]["gpu"]["capacity"] == totals["totalGPUs"] == 6
        assert (totals["allocatedGPUs"], totals["availableGPUs"], totals["schedulableGPUs"]) == (1, 2, 2)
    finally:
        cluster.patch("Node", "b", {"metadata": {"finalizers": None}})


def test_a_fault_in_the_counting_keeps_the_last_account(cluster, start, started, settled, tmp_path):
    def shown():
        found = status(cluster, "GPUNode", "b")
        return found["totalGPUs"], found.get("allocatedGPUs"), found["availableGPUs"], condition(found, "Consistent")

    (program := tmp_path / "faulty").write_text(FAULTY)
    program.chmod(0o755)
    operator = start(program=program)
    before = {key: gpu["metadata"]["uid"] for key, gpu in gpus(cluster).items()}
    cluster.create(pod("poison").on("b").gpus(1))
    eventually(shown, (4, 1, 0, ("False", "CountingFailed")), 15)
    eventually(lambda: "CountingFailed" in reasons(cluster, "b"), True)
    assert "ZeroDivisionError" in message(status(cluster, "GPUNode", "b"), "Consistent")
    assert started.pop().stop() and "Traceback" in operator.output()
    # After a restart there is no last account, but the GPUNode knows the cards.
    operator = start(program=program)
    assert (shown(), listed(cluster)) == ((4, None, 0, ("False", "CountingFailed")), "a,b")
    assert condition(status(cluster, "GPU", "b-gpu-3"), "Ready") == ("Unknown", "NotCounted")
    cluster.delete("Pod", "poison")
    settled()
    assert {key: gpu["metadata"]["uid"] for key, gpu in gpus(cluster).items()} == before
    started.pop().stop()


def test_gpu_objects_follow_a_change_of_namespace(cluster, start):
    start("--namespace=team-a").stop()
    start("--namespace=team-b")
    assert [namespace for namespace, _ in gpus(cluster)] == ["team-b"] * 6


def test_gpu_objects_that_may_not_be_deleted_lose_their_holders(plane, cluster, start):
    groups = ("", "suse.tests.dev", "tensor-fusion.ai", "apiextensions.k8s.io", "resource.k8s.io")
    rules = [("example.com", "gpus gpus/status", "get list watch create update patch")]
    cluster.add(*access("moved", [*((group, "*", "*") for group in groups), *rules]))
    kubeconfig = plane.write_kubeconfig("moved", {"token": cluster.token_of("moved")})
    start("--namespace=team-a").stop()
    start("--namespace=team-b", kubeconfig=kubeconfig).stop()
    left = status(cluster, "GPU", "b-gpu-0", "team-a")
    assert (left.get("holders"), condition(left, "Ready")) == (None, ("Unknown", "NoLongerKept"))
    before = writes(cluster)
    start("--namespace=team-b", kubeconfig=kubeconfig)
    assert writes(cluster) == before


@pytest.mark.parametrize("resource", ["pods", "nodes"])
def test_a_dead_watcher_ends_the_process_and_frees_the_lease(cluster, start, started, proxy, resource):
    operator = start("--leader-elect", kubeconfig=proxy.kubeconfig)
    eventually(lambda: operator.metric("gputracker_leader"), 1)
    proxy.fault = lambda request: (
        web.Response(text="no event\n") if request.path == f"/api/v1/{resource}" and "watch" in request.query else None
    )
    proxy.cut()
    eventually(lambda: operator.running, False, 20)
    assert (started.pop().stop(), cluster.get("Lease", "gputracker")["spec"]["holderIdentity"]) == (1, "")
    assert "DecodeError" in operator.output()


def test_a_resync_writes_nothing_when_all_is_right_and_finds_what_events_missed(cluster, start, proxy, settled):
    def resyncs():
        return operator.metric("gputracker_resyncs_total")

    operator = start("--resync-seconds=1", kubeconfig=proxy.kubeconfig)
    settled()
    before, count = writes(cluster), resyncs()
    eventually(lambda: resyncs() >= count + 3, True)
    assert writes(cluster) == before
    proxy.drops = lambda line: b'"DELETED"' in line
    cluster.delete("Node", "a")
    eventually(lambda: names(cluster, "GPUNode"), ["b"], 15)
