"""What a drain, advice and a quota must not do. No controller runs, so that each test sets its own scene."""

import json
import shlex
import subprocess
import time

import jwt
import pytest

from hack.builders import access, autoscaler, custom, gpu_node, pod, service
from hack.builders import disruption_budget as budget
from hack.exporter import dcgm_card, dcgm_samples
from hack.kubelet import RUNNING, kubelet
from hack.tools import tool
from tests.api.conftest import client
from tests.api.shapes import RESOURCES
from tests.watching import eventually, names, reasons, status

NODE_A, ADVICE = f"{RESOURCES}/nodes/a", f"{RESOURCES}/recommendations"
DRAINING = [("", "nodes", "get list patch"), ("", "pods", "list"), ("", "pods/eviction", "create")]


def web(name):
    body = pod(name).on("a").of("Deployment", "web").labels({"app": name})
    return body | {"status": RUNNING}


def by_name(entries):
    return {one["name"]: one["reason"] for one in entries}


def test_a_preview_names_what_would_go_stay_and_be_held_back(cluster, serve):
    trainer = pod("trainer").on("a").of("PyTorchJob", "t", "kubeflow.org/v1")
    cluster.add(
        gpu_node("a"),
        *map(web, ("free", "guarded", "twice")),
        *(budget(name, app) for name, app in (("one", "guarded"), ("two", "twice"), ("three", "twice"))),
        pod("daemon").on("a").of("DaemonSet", "daemon"),
        pod("done").on("a", "Succeeded"),
        trainer.annotated("karpenter.sh/do-not-disrupt", "true"),
    )
    api = serve()
    shown = api.post(f"{NODE_A}/drain?dry_run=true").json()
    by_budgets = {"guarded": "DisruptionBudget", "twice": "SeveralDisruptionBudgets"}
    assert ([one["name"] for one in shown["evict"]], by_name(shown["stay"])) == (
        ["done", "free"],
        {"daemon": "DaemonSet"},
    )
    assert (by_name(shown["held_back"]), shown["would_start"]) == (by_budgets | {"trainer": "Marked"}, False)
    forced = api.post(f"{NODE_A}/drain?dry_run=true&force=true").json()
    assert (by_name(forced["held_back"]), forced["would_start"]) == (by_budgets, True)
    assert "default/trainer is marked" in api.post(f"{NODE_A}/drain").json()["error"]["message"]
    assert cluster.get("Node", "a")["spec"] == {}
    assert not any("deletionTimestamp" in one["metadata"] for one in cluster.all("Pod"))


def test_advice_to_empty_a_node_with_a_worker_of_a_gang_cannot_be_applied(cluster, serve):
    worker = pod("worker-0").on("a").gpus(1).of("PyTorchJob", "t", "kubeflow.org/v1")
    worker.labels({"training.kubeflow.org/job-name": "t"})
    cluster.add(gpu_node("a"), gpu_node("b"), worker, pod("bare").on("b").gpus(1))
    api = serve()
    (found,) = api.get(ADVICE).json()["recommendations"]
    refused = api.post(f"{ADVICE}/{found['id']}/apply")
    assert (found["applicable"], refused.status_code, cluster.get("Node", "a")["spec"]) == (False, 400, {})
    assert "default/worker-0 is one of a group" in refused.text


def test_a_step_of_a_plan_is_applied_though_a_new_plan_would_prefer_another(cluster, serve):
    held = {"first": ("a", 1), "second": ("b", 1), "third": ("c", 1), "large": ("d", 2)}
    cluster.add(*map(gpu_node, "abcd"), *(pod(n).on(on).gpus(c).of("Deployment", n) for n, (on, c) in held.items()))
    api = serve()
    plan = {one["target"]["name"]: one["id"] for one in api.get(ADVICE).json()["recommendations"]}
    assert list(plan) == ["a", "b"]
    with kubelet(cluster):
        api.post(f"{ADVICE}/{plan['a']}/apply").raise_for_status()
        eventually(lambda: cluster.get("Pod", "first"), None)
    cluster.create(pod("first-again").on("b").gpus(1).of("Deployment", "first"))

    def applicable_by_node():
        return {one["target"]["name"]: one["applicable"] for one in api.get(ADVICE).json()["recommendations"]}

    eventually(applicable_by_node, {"a": False, "c": True})
    assert "DrainStarted" in reasons(cluster, "a")
    change = api.post(f"{ADVICE}/{plan['b']}/apply?dry_run=true").json()["change"]
    assert (change["action"], change["pods"]) == ("drain", ["default/first-again", "default/second"])


def test_a_pod_under_two_budgets_is_named_and_holds_up_no_other(cluster, serve):
    cluster.add(gpu_node("a"), web("a-twice"), web("b-free"), budget("one", "a-twice"), budget("two", "a-twice"))
    cluster.add(*access("nodes-only", [("", "nodes", "get list")]))
    api = serve()
    with kubelet(cluster):
        assert by_name(api.post(f"{NODE_A}/drain").json()["held_back"]) == {"a-twice": "SeveralDisruptionBudgets"}
        eventually(lambda: api.get(NODE_A).json()["drain"]["state"], "failed")
    assert names(cluster, "Pod") == ["a-twice"]
    assert "default/a-twice is under more than one" in api.get(NODE_A).json()["drain"]["message"]
    outsider = client(api.base_url.port, cluster.token_of("nodes-only"))
    assert outsider.get(NODE_A).json()["drain"]["held_back"] == []
    assert "a-twice" not in outsider.get(NODE_A).text + json.dumps([cluster.get("Node", "a"), cluster.all("Event")])


def test_a_job_that_lands_during_a_drain_is_left_to_finish(cluster, serve):
    cluster.add(gpu_node("a"), web("guarded"), budget("one", "guarded"))
    api = serve()
    api.post(f"{NODE_A}/drain").raise_for_status()
    cluster.create(pod("late").on("a").of("Job", "late"))
    cluster.delete("Pod", "guarded")
    eventually(lambda: by_name(api.get(NODE_A).json()["drain"]["held_back"]), {"late": "UnfinishedWork"})
    assert "deletionTimestamp" not in cluster.get("Pod", "late")["metadata"]
    cluster.patch("Pod", "late/status", {"status": {"phase": "Succeeded"}})
    eventually(lambda: api.get(NODE_A).json()["drain"]["state"], "drained")


def expiring_token(plane, account, seconds):
    """Signed with the control plane's key, as the API server issues none for less than ten minutes."""
    token = plane.cluster.token_of(account)
    claims = jwt.decode(token, options={"verify_signature": False}) | {"exp": int(time.time()) + seconds}
    return jwt.encode(claims, plane.key_file.read_bytes(), headers=jwt.get_unverified_header(token))


@pytest.mark.parametrize("how", ["expires", "revoked"])
def test_a_drain_whose_token_ends_leaves_a_record(plane, cluster, serve, how):
    cluster.add(gpu_node("a"), web("guarded"), budget("one", "guarded"), *access(how, DRAINING))
    api = serve()
    token = expiring_token(plane, how, 15) if how == "expires" else cluster.token_of(how)
    client(api.base_url.port, token).post(f"{NODE_A}/drain").raise_for_status()
    if how == "revoked":
        cluster.delete("ServiceAccount", how)
    eventually(lambda: api.get(NODE_A).json()["drain"]["state"], "failed")
    assert "token that began the drain has expired" in api.get(NODE_A).json()["drain"]["message"]
    eventually(lambda: "DrainFailed" in reasons(cluster, "a"), True)
    on_node = json.loads(cluster.get("Node", "a")["metadata"]["annotations"]["gputracker.dev/drain"])
    assert on_node["state"] == ("failed" if how == "expires" else "draining")


def notebook(cluster, name, age_seconds):
    """A StatefulSet and its pod, on a card of its own."""
    owner = cluster.create(pod(name).gpus(1).deployment() | {"kind": "StatefulSet"})
    body = (
        pod(f"{name}-0")
        .on("a")
        .gpus(1)
        .of("StatefulSet", name)
        .labels({"app": name})
        .started(time.time() - age_seconds)
    )
    body["metadata"]["ownerReferences"][0]["uid"] = owner["metadata"]["uid"]
    cluster.create(body)


def test_a_pod_is_judged_by_its_own_history_and_changed_by_its_uid(cluster, serve, prometheus):
    now, hour = int(time.time()), 3600
    ages = {"new": 5, "old": 100 * hour, "again": 2 * hour, "busy-now": 3 * hour, "replaced": 100 * hour}
    cluster.add(gpu_node("a", 8), pod("bare-0").on("a").gpus(1))
    for name, age in ages.items():
        notebook(cluster, name, age)

    def history(index, name):
        ((series, labels, _),) = dcgm_samples(dcgm_card("a", index, namespace="default", pod=f"{name}-0"), GPU_UTIL=0)
        loads = [
            (at, 90 * (name == "busy-now" and 3 * hour > now - at > hour / 2))
            for at in range(now - 72 * hour, now, 240)
        ]
        return labels | {"__name__": series}, loads

    prometheus.backfill(history(*one) for one in enumerate([*ages, "bare"]))
    api = serve(f"--prometheus-url={prometheus.url}")
    found = api.get(f"{ADVICE}?recommendation_type=resize").json()["recommendations"]
    idle = {one["target"]["name"]: one for one in found}
    confidence = {name: one["confidence"] for name, one in idle.items()}
    assert confidence == {"old": "medium", "replaced": "medium", "again": "low"}

    cluster.delete("StatefulSet", "replaced")
    cluster.create(pod("replaced").deployment() | {"kind": "StatefulSet"})
    cluster.patch("StatefulSet", "again", {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}})
    replies = {name: api.post(f"{ADVICE}/{one['id']}/apply").status_code for name, one in idle.items()}
    assert replies == {"old": 200, "replaced": 400, "again": 400}
    assert [one["metadata"]["name"] for one in cluster.all("StatefulSet") if not one["spec"]["replicas"]] == ["old"]


def test_a_service_that_works_every_day_is_not_stopped_and_a_stop_can_be_undone(plane, cluster, serve, prometheus):
    now, day = int(time.time()), 86400
    works = {
        "served": lambda age: age % day // 2700 == 12,
        "nightly": lambda age: age % day // 2700 == 12,
        "done": lambda age: age > 1.1 * day,
    }
    cluster.add(gpu_node("a"), service("front", app="served"), autoscaler("served", "StatefulSet"))
    cluster.create(budget("served", "served", 1))
    series = []
    for index, (name, is_busy) in enumerate(works.items()):
        notebook(cluster, name, 5 * day)
        labels = dcgm_card("a", index, namespace="default", pod=f"{name}-0", __name__="DCGM_FI_DEV_GPU_UTIL")
        series.append((labels, [(now - age, 90 * is_busy(age)) for age in range(4 * day, 0, -240)]))
    prometheus.backfill(series)
    api = serve(f"--prometheus-url={prometheus.url}")
    advice = {one["target"]["name"]: one for one in api.get(ADVICE).json()["recommendations"]}
    assert {name: one["applicable"] for name, one in advice.items()} == {
        "served": False,
        "nightly": False,
        "done": True,
    }
    assert "scaling it on demand" in advice["served"]["reason"]
    assert api.post(f"{ADVICE}/{advice['served']['id']}/apply").status_code == 400

    def replicas():
        return {one["metadata"]["name"]: one["spec"]["replicas"] for one in cluster.all("StatefulSet")}

    api.post(f"{ADVICE}/{advice['done']['id']}/apply?dry_run=true").raise_for_status()
    assert reasons(cluster, "done") == set()
    undo = api.post(f"{ADVICE}/{advice['done']['id']}/apply").json()["change"]["undo"]
    assert replicas() == {"served": 1, "nightly": 1, "done": 0}
    (event,) = (one for one in cluster.all("Event") if one["reason"] == "RecommendationApplied")
    assert (event["involvedObject"]["name"], undo in event["message"]) == ("done", True)
    annotations = cluster.get("StatefulSet", "done")["metadata"]["annotations"]
    assert json.loads(annotations["gputracker.dev/undo-idle"]) == {"spec": {"replicas": 1}}
    subprocess.run([tool("kubectl"), f"--kubeconfig={plane.kubeconfig}", *shlex.split(undo)[1:]], check=True)
    assert replicas()["done"] == 1


@pytest.mark.parametrize(("kind", "used"), [("gpu", 3), ("cpu", 6), ("memory", 4), ("storage", 10)])
def test_a_first_quota_below_present_use_is_refused(cluster, serve, kind, used):
    space = f"first-{kind}"
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    cluster.namespaces(space)
    cluster.add(
        gpu_node("a"),
        pod("runs", space).on("a").gpus(2).asks("cpu", 4).asks("memory", "3Gi"),
        pod("waits", space).gpus(1).asks("cpu", 2).asks("memory", "1Gi"),
        pod("done", space).on("a", "Succeeded").gpus(1).asks("cpu", 9),
        pod("elsewhere").on("a").gpus(1).asks("cpu", 9),
        {"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": space}, "spec": claim},
    )
    api = serve()

    def limit(amount):
        return api.put(f"{RESOURCES}/quotas/{space}", json={"quotas": [{"resource_type": kind, "limit": amount}]})

    error = limit(used - 1).json()["error"]
    assert (error["code"], error["details"]["used"], cluster.all("ResourceQuota", space)) == (
        "QUOTA_EXCEEDED",
        used,
        [],
    )
    assert limit(used).json()["updated_quotas"][0]["limit"] == used
    for name in ("runs", "waits", "done"):
        cluster.delete("Pod", name, space)


def test_a_tenants_gpu_names_only_the_tenants_pods(cluster, start):
    pods = (pod(name, space).on("a").gpus(1) for name, space in (("mine", "team-a"), ("secret", "team-b")))
    cluster.add(gpu_node("a", 1).time_sliced(4), *pods, custom("GPU", "peek", "team-a", nodeName="a"))
    start()
    shown = status(cluster, "GPU", "peek", "team-a")
    assert ([one["podName"] for one in shown["holders"]], shown["allocated"]) == (["mine"], 0.5)
    assert "secret" not in json.dumps(shown)
    cluster.delete("GPU", "peek", "team-a")
    eventually(lambda: len(status(cluster, "GPU", "a-gpu-0")["holders"]), 2)
