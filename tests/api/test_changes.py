"""The routes that change the cluster, with the real scheduler and controllers."""

import json
import time

import pytest

from hack.builders import custom, gpu_node, node, pod
from hack.kubelet import kubelet
from tests.api.conftest import client
from tests.api.shapes import RESOURCES
from tests.watching import eventually, names, reasons

GPUS, NODE_A = "/api/kubernetes/gpus", f"{RESOURCES}/nodes/a"


@pytest.fixture(scope="module", autouse=True)
def controllers(plane):
    plane.start_scheduler()
    plane.start_controllers()


def running_on(cluster):
    return sorted(
        one["spec"].get("nodeName", "") if one["status"]["phase"] == "Running" else "" for one in cluster.all("Pod")
    )


def drain(api):
    return (api.get(NODE_A).json()["drain"] or {}).get("state")


def test_a_gpu_is_created_read_updated_and_deleted(cluster, serve):
    api = serve()
    body = custom("GPU", "desk", model="RTX 3090", nodeName="desk") | {"status": {"phase": "Running"}}
    assert api.post(f"{GPUS}?namespace=team-a", json=body).json() == {
        "success": True,
        "cluster": "cluster-local",
        "name": "desk",
        "message": "GPU created successfully",
    }
    assert "desk" in api.get(f"{GPUS}?namespace=team-a").text
    assert api.post(f"{GPUS}?namespace=team-a", json=body).status_code == 409
    one = f"{GPUS}/desk?namespace=team-a"
    eventually(lambda: api.get(one).json()["status"]["phase"], "Pending")
    read = api.get(one).json()
    read["spec"]["model"] = "RTX 4090"
    assert [api.put(one, json=read).status_code for _ in range(2)] == [200, 409]
    assert cluster.get("GPU", "desk", "team-a")["spec"]["model"] == "RTX 4090"
    assert [api.delete(one).status_code for _ in range(2)] == [200, 404]


def test_a_quota_update_leaves_other_limits_alone(cluster, serve):
    hard = {"requests.cpu": "4", "pods": "9"}
    cluster.create({"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "team-a"}, "spec": {"hard": hard}})
    wanted = {"cpu": 6, "memory": 0.5, "gpu": 2, "network": 100}
    body = {"quotas": [{"resource_type": kind, "limit": limit} for kind, limit in wanted.items()]}
    reply = serve().put(f"{RESOURCES}/quotas/team-a", json=body).json()
    assert [one["limit"] for one in reply["updated_quotas"]] == [6, 0.5, 2, None]
    assert "cannot enforce" in reply["message"]
    changed = {"requests.cpu": "6", "requests.memory": "512Mi", "requests.nvidia.com/gpu": "2"}
    assert cluster.get("ResourceQuota", "q", "team-a")["spec"]["hard"] == hard | changed
    (event,) = cluster.all("Event", "team-a")
    assert "requests.cpu from 4000m to 6000m, requests.memory from no limit to 512Mi" in event["message"]


def test_without_prometheus_a_route_says_what_to_turn_on_and_anonymous_callers_only_read(cluster, serve):
    cluster.create(gpu_node("a"))
    anyone = client(serve("--api-anonymous-read").base_url.port, None)
    assert "--prometheus-url" in anyone.get("/node/metrics").json()["error"]["message"]
    assert (anyone.get(NODE_A).status_code, anyone.post(f"{NODE_A}/cordon").status_code) == (200, 401)


def test_prometheus_out_of_reach_is_an_internal_error(serve, prometheus):
    prometheus.stop()
    reply = serve(f"--prometheus-url={prometheus.url}").get(f"{RESOURCES}/usage")
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "INTERNAL_ERROR")


def test_drain_refuses_a_bare_pod_unless_forced_and_leaves_daemons_and_mirrors(cluster, serve):
    daemon_set = pod("daemons").deployment() | {"kind": "DaemonSet"}
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "daemons", "controller": True}
    daemon = pod("daemon").on("a")
    daemon["metadata"]["ownerReferences"] = [owner | {"uid": cluster.create(daemon_set)["metadata"]["uid"]}]
    cluster.add(
        gpu_node("a"), pod("bare").on("a"), daemon, pod("mirror").on("a").annotated("kubernetes.io/config.mirror", "x")
    )
    api = serve()
    assert "default/bare" in api.post(f"{NODE_A}/drain").json()["error"]["message"]
    assert cluster.get("Node", "a")["spec"] == {}
    assert api.post(f"{NODE_A}/drain?force=true&grace_period=77").json()["status"] == "draining"
    eventually(lambda: cluster.get("Pod", "bare")["metadata"].get("deletionGracePeriodSeconds"), 77)
    with kubelet(cluster):
        eventually(lambda: drain(api), "drained")
    assert names(cluster, "Pod") == ["daemon", "mirror"]
    assert [api.post(f"{NODE_A}/{verb}").json()["status"] for verb in ("uncordon", "cordon")] == ["ready", "cordoned"]
    assert reasons(cluster, "a") >= {"DrainStarted", "Uncordoned", "Cordoned"}


def test_a_budget_holds_a_drain_back_and_any_replica_can_tell(cluster, serve):
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "chat"}}}
    cluster.add(gpu_node("a"), pod("chat").gpus(1).deployment())
    cluster.create({"kind": "PodDisruptionBudget", "metadata": {"name": "chat"}, "spec": budget})
    with kubelet(cluster):
        eventually(lambda: running_on(cluster), ["a"])
        cluster.create(gpu_node("b"))
        first, second = serve("--leader-elect"), serve("--leader-elect")
        first.post(f"{NODE_A}/drain").raise_for_status()
        eventually(lambda: "PodDisruptionBudget" in second.get(NODE_A).json()["drain"]["message"], True)
        second.post(f"{NODE_A}/uncordon").raise_for_status()
        assert drain(second) is None

        first.post(f"{NODE_A}/drain").raise_for_status()
        first.operator.stop()
        eventually(lambda: drain(second), "interrupted")
        assert running_on(cluster) == ["a"]

        second.post(f"{NODE_A}/drain").raise_for_status()
        cluster.delete("PodDisruptionBudget", "chat")
        eventually(lambda: (drain(second), running_on(cluster)), ("drained", ["b"]))


def test_a_consolidation_plan_carried_out_leaves_no_pod_waiting(cluster, serve):
    cluster.add(
        *(gpu_node(name, 4) for name in "abcd"), pod("small").gpus(1).deployment(3), pod("large").gpus(2).deployment()
    )
    with kubelet(cluster):
        eventually(lambda: len(list(filter(None, running_on(cluster)))), 4)
        api = serve()
        plan = api.get(f"{RESOURCES}/recommendations?recommendation_type=consolidate").json()["recommendations"]
        emptied = {one["target"]["name"] for one in plan}
        assert len(emptied) == 2
        for one in plan:
            apply = f"{RESOURCES}/recommendations/{one['id']}/apply"
            assert api.post(f"{apply}?dry_run=true").json()["change"]["action"] == "drain"
            assert cluster.get("Node", one["target"]["name"])["spec"] == {}
            assert api.post(apply).json()["status"] == "applying"
            node = f"{RESOURCES}/nodes/{one['target']['name']}"
            eventually(lambda: api.get(node).json()["drain"]["state"], "drained")  # noqa: B023
            eventually(lambda: [bool(name) for name in running_on(cluster)], [True] * 4)
            eventually(lambda: api.get("/api/v1/fleet").json()["totals"]["allocatedGPUs"], 5)
            assert api.post(apply).json()["error"]["code"] == "INVALID_RESOURCE_STATE"
        assert not emptied & set(running_on(cluster))


def test_a_resize_from_history_is_applied_once(cluster, serve, prometheus):
    cluster.add(gpu_node("a"), pod("chat").asks("cpu", 8).deployment())
    with kubelet(cluster):
        eventually(lambda: running_on(cluster), ["a"])
    series = {"__name__": "container_cpu_usage_seconds_total", "namespace": "default", "container": "main"}
    now = int(time.time())
    prometheus.backfill(
        [(series | {"pod": names(cluster, "Pod")[0]}, [(now - 10800 + at, at * 0.9) for at in range(0, 10800, 60)])]
    )
    api = serve(f"--prometheus-url={prometheus.url}")
    (found,) = api.get(f"{RESOURCES}/recommendations?resource_type=cpu").json()["recommendations"]
    assert (found["recommended_value"]["request"], found["confidence"]) == (1.2, "low")
    assert [api.post(f"{RESOURCES}/recommendations/{found['id']}/apply").status_code for _ in range(2)] == [200, 400]
    (container,) = cluster.get("Deployment", "chat")["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == {"requests": {"cpu": "1200m"}}
    undo = json.loads(cluster.get("Deployment", "chat")["metadata"]["annotations"]["gputracker.dev/undo-cpu-main"])
    assert undo["spec"]["template"]["spec"]["containers"] == [{"name": "main", "resources": {"requests": {"cpu": "8"}}}]


def test_a_gpu_quota_is_set_on_the_resource_that_the_fleet_has(cluster, serve):
    cluster.create(node("a").offers("aliyun.com/gpu-mem", 30).offers("aliyun.com/gpu-count", 2))
    body = {"quotas": [{"resource_type": "gpu", "limit": 2}]}
    assert serve().put(f"{RESOURCES}/quotas/team-a", json=body).json()["updated_quotas"][0]["limit"] == 2
    assert [one["spec"]["hard"] for one in cluster.all("ResourceQuota")] == [{"requests.aliyun.com/gpu-mem": "30"}]
