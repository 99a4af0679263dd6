"""Waits that other jobs' cards do not explain: the job's own pods, other devices, slices and autoscalers."""

import json

import pytest

from gputracker.scheduling.deadlines import Deadlines
from gputracker.scheduling.waiting.rows import by_job
from hack import job_builders as jobs
from hack.builders import GPU, access, gpu_node, pod, resource_claim, resource_slice
from hack.job_builders import NOW, ago, claim_template, thing
from hack.processes import free_port
from tests.api.conftest import client
from tests.asking import fit_of, waits_of
from tests.chart.rendering import rendered
from tests.ledgers import ledger_of
from tests.watching import eventually

EFA, DOMAINS, CHANNELS = (
    "vpc.amazonaws.com/efa",
    "compute-domain.nvidia.com",
    "compute-domain-default-channel.nvidia.com",
)
FOR_OTHERS = ("another job to end", "held by", "enough jobs on one")


def holder_names(row):
    return [holder.workload.name for holder in row.holders]


def created(body, seconds):
    body["metadata"]["creationTimestamp"] = ago(seconds)
    return body


def knative(name, revision, service="chat", **labels):
    marks = {"serving.knative.dev/service": service, "serving.knative.dev/revision": f"{service}-{revision}"}
    return pod(name).of("Deployment", f"{service}-{revision}-deployment").labels(marks | labels)


def kserve(name, revision, component="predictor"):
    return knative(name, revision, f"chat-{component}", **{"serving.kserve.io/inferenceservice": "chat"})


def ray(name, role, cluster="ray", service=None):
    marks = {"ray.io/cluster": cluster, "ray.io/node-type": role}
    if service:
        marks |= {"ray.io/originated-from-crd": "RayService", "ray.io/originated-from-cr-name": service}
    return pod(name).of("RayCluster", cluster, "ray.io/v1").labels(marks)


def argo(name):
    return pod(name).of("Workflow", "flow", "argoproj.io/v1alpha1").labels({"workflows.argoproj.io/workflow": "flow"})


def tekton(name):
    return pod(name).of("TaskRun", name, "tekton.dev/v1").labels({"tekton.dev/pipelineRun": "run"})


def in_job_set(name, step):
    marks = {"jobset.sigs.k8s.io/jobset-name": "set", "jobset.sigs.k8s.io/replicatedjob-name": step}
    return pod(name).of("Job", f"set-{step}-0").labels(marks)


def in_group(name, group, revision):
    marks = {"name": "big", "group-index": group, "template-revision-hash": revision}
    labels = {f"leaderworkerset.sigs.k8s.io/{key}": value for key, value in marks.items()}
    return pod(name).of("StatefulSet", f"big-{group}").labels(labels)


def torch(name):
    return pod(name).of("PyTorchJob", "train", "kubeflow.org/v1").labels({"training.kubeflow.org/job-name": "train"})


def in_batch(name, owner="sweep"):
    return pod(name).of("Job", owner).spec(restartPolicy="Never")


OWN = {
    "Knative": ("RolloutBlocked", "Knative keeps the old revision", knative("old", 1), knative("new", 2)),
    "KServe": ("RolloutBlocked", "same InferenceService", kserve("old", 1), kserve("new", 2)),
    "RayService": ("RolloutBlocked", "upgradeStrategy", ray("old", "worker", "a", "s"), ray("new", "worker", "b", "s")),
    "LeaderWorkerSet": ("RolloutBlocked", "maxSurge", in_group("old", "0", "x"), in_group("new", "1", "y")),
    "its other group": ("InsufficientGPU", "of the same job", in_group("old", "0", "x"), in_group("new", "1", "x")),
    "its transformer": ("InsufficientGPU", "of the same job", kserve("old", 1, "transformer"), kserve("new", 2)),
    "its replica": ("InsufficientGPU", "fewer or smaller replicas", knative("old", 1), knative("new", 1)),
    "Argo": ("InsufficientGPU", "another step of the same Workflow", argo("old"), argo("new")),
    "Tekton": ("InsufficientGPU", "another step of the same pipeline", tekton("old"), tekton("new")),
    "JobSet": ("InsufficientGPU", "step of the same JobSet", in_job_set("old", "fetch"), in_job_set("new", "train")),
    "CronJob": ("InsufficientGPU", "another run", in_batch("old", "c-29000000"), in_batch("new", "c-29000060")),
    "Job": ("InsufficientGPU", "Run fewer pods at once", in_batch("old"), in_batch("new")),
    "half a gang": ("InsufficientGPU", "for ever", torch("old"), torch("new")),
}


@pytest.mark.parametrize(("reason", "words", "old", "new"), OWN.values(), ids=OWN)
def test_a_job_that_waits_for_itself_is_not_told_to_wait_for_others(reason, words, old, new):
    bystander = pod("bystander").on("a").gpus(1)
    (row,) = waits_of(gpu_node("a"), bystander, old.on("a").gpus(3), new.gpus(2))
    assert (row.reason, words in row.message, "allocated to old" in row.message) == (reason, True, True), row.message
    assert not row.holders
    assert not any(wrong in row.message for wrong in FOR_OTHERS)


@pytest.mark.parametrize("other", [knative("old", 1, "other"), knative("old", 1)], ids=["service", "namespace"])
def test_the_revision_of_another_service_is_another_job(other):
    if "other" not in other["metadata"]["labels"].values():
        other["metadata"]["namespace"] = "elsewhere"
    (row,) = waits_of(gpu_node("a"), other.on("a").gpus(4), knative("new", 2).gpus(1))
    assert (row.reason, len(row.holders)) == ("InsufficientGPU", 1)


def test_a_job_that_others_could_make_room_for_is_not_its_own_holder():
    own = in_batch("old").on("a").gpus(4).started(NOW).spec(activeDeadlineSeconds=100)
    others = [pod(f"p{n}").on("b").gpus(1).started(NOW).spec(activeDeadlineSeconds=200 + n) for n in range(4)]
    (row,) = waits_of(gpu_node("a"), gpu_node("b"), own, *others, in_batch("new").gpus(2))
    assert (holder_names(row), row.free_at) == (["p0", "p1", "p2", "p3"], NOW + 201)
    assert "default/Pod/p2 (1 card) and 1 more" in row.message


def test_a_step_that_others_could_make_room_for_hears_of_both():
    objects = [gpu_node("a"), gpu_node("b"), argo("old").on("a").gpus(4), pod("p").on("b").gpus(4)]
    (row,) = waits_of(*objects, argo("new").gpus(4))
    assert ("old, of another step" in row.message, FOR_OTHERS[0] in row.message, holder_names(row)) == (
        True,
        False,
        ["p"],
    )


def test_the_rest_of_a_gang_does_not_wait_for_others_if_its_own_pods_are_in_the_way():
    running = [torch("w0").on("a").gpus(4), pod("p").on("b").gpus(4)]
    (row,) = by_job(waits_of(gpu_node("a"), gpu_node("b"), *running, torch("w1").gpus(4), torch("w2").gpus(4)))
    assert (row.reason, "allocated to w0, of the same job" in row.message, holder_names(row)) == ("Gang", True, [])


def test_an_old_revision_that_fills_the_quota_is_the_jobs_own():
    full = {f"requests.{GPU}": 2}
    quota = thing("v1", "ResourceQuota", "cards", "default", spec={"hard": full}, status={"hard": full, "used": full})
    new = knative("new", 2).gpus(2).deployment() | {"kind": "ReplicaSet"}
    (row,) = waits_of(gpu_node("a"), quota, knative("old", 1).on("a").gpus(2), new)
    assert (row.reason, "own pods use that quota (old)" in row.message) == ("Quota", True), row.message


def test_an_own_pod_that_is_terminating_will_make_room():
    old = knative("old", 1).on("a").gpus(4)
    old["metadata"]["deletionTimestamp"] = ago(0)
    (row,) = waits_of(gpu_node("a"), old, knative("new", 2).gpus(1))
    assert (row.reason, "being terminated" in row.message, holder_names(row)) == ("InsufficientGPU", True, [])


def in_init_container(body):
    body.on("a", "Pending").gpus(1).spec(initContainers=[{"name": "wait", "image": "example.invalid/job"}])
    body["status"]["initContainerStatuses"] = [{"name": "wait", "state": {"running": {}}}]
    return body


def test_a_worker_says_why_its_head_has_no_node():
    head = created(ray("head", "head").spec(nodeSelector={"pool": "cpu"}), 600)
    (row,) = waits_of(gpu_node("a"), in_init_container(ray("worker", "worker")), head)
    assert (row.name, row.reason, row.since) == ("worker", "NotStarted", NOW - 600)
    assert "own head head has no node. For head: 1 node could run the pod, but none matches pool=cpu" in row.message


@pytest.mark.parametrize(("owner", "rows"), [(("Simulation", "sim", "example.com/v1"), 1), (("Job", "sweep"), 0)])
def test_a_worker_of_an_unknown_kind_may_wait_in_its_init_container(owner, rows):
    server = created(pod("server").of(*owner).asks("cpu", 100), 600)
    assert len(waits_of(gpu_node("a"), in_init_container(pod("worker").of(*owner)), server)) == rows


def test_a_running_worker_waits_for_its_launcher():
    marks = {"training.kubeflow.org/job-name": "train", "training.kubeflow.org/job-role": "launcher"}
    launcher = created(pod("start").of("Job", "train-launcher").labels(marks).asks("cpu", 8), 600)
    (row,) = waits_of(gpu_node("a"), torch("worker").on("a").gpus(4).asks("cpu", 60), launcher)
    assert (row.name, row.gpus) == ("worker", 4)
    assert (
        "For start: The pod asks for 8 CPUs. On the nodes that it may use, that is allocated to worker" in row.message
    )


@pytest.mark.parametrize(
    "head",
    [
        created(ray("head", "head", "a", "s"), 5),
        created(ray("head", "head", "b", "s"), 600),
        created(ray("cpu", "worker", "a", "s"), 600),
    ],
    ids=["new", "of the next cluster", "no head"],
)
def test_a_running_worker_does_not_wait_for_every_pod_without_a_node(head):
    assert waits_of(gpu_node("a"), ray("worker", "worker", "a", "s").on("a").gpus(1), head) == []


@pytest.mark.parametrize(("reserved", "is_named"), [({"cpu": "1"}, True), ({"cpu": "2"}, False), ({"cpu": "?"}, False)])
def test_a_head_that_is_larger_than_its_placeholder(reserved, is_named):
    head = created(ray("head", "head").asks("cpu", 2).spec(schedulerName="yunikorn"), 600)
    head.annotated("yunikorn.apache.org/task-group-name", "heads")
    head.annotated("yunikorn.apache.org/task-groups", json.dumps([{"name": "heads", "minResource": reserved}]))
    (row,) = waits_of(gpu_node("a"), in_init_container(ray("worker", "worker")), head)
    assert ("2 CPUs, but the minResource of its YuniKorn task group heads is 1 CPU" in row.message) == is_named


def with_efa(name="job", cards=1):
    return pod(name).gpus(cards).asks(EFA, 1)


def channel_on(node_name):
    channel = {"name": "channel-0", "attributes": {"type": {"string": "channel"}, "id": {"int": 0}}}
    return resource_slice(node_name, [channel], driver=DOMAINS)


def with_channel(name="job"):
    return pod(name).gpus(2).spec(resourceClaims=[{"name": "imex", "resourceClaimTemplateName": "imex"}])


IMEX = [claim_template("imex", CHANNELS), channel_on("a")]
CHANNEL_TAKEN = [resource_claim("taken", "a", "channel-0", driver=DOMAINS), pod("p").on("a").gpus(2).claims("taken")]
OTHER_DEVICES = {
    "only on the busy node": (
        "InsufficientGPU",
        f"free on b, but the pod also asks for 1 EFA device ({EFA}), and that node has none",
        [gpu_node("a").offers(EFA, 1), gpu_node("b"), pod("p").on("a").gpus(4), with_efa()],
    ),
    "free cards without it are no fragments": (
        "InsufficientGPU",
        "have 0 cards free",
        [gpu_node("a").offers(EFA, 1), gpu_node("b", 1), gpu_node("c", 1), pod("p").on("a").gpus(4), with_efa(cards=2)],
    ),
    "allocated": (
        "InsufficientResource",
        "allocated there to p.",
        [gpu_node("a").offers(EFA, 1), with_efa("p").on("a"), with_efa()],
    ),
    "unhealthy": (
        "InsufficientResource",
        f"({EFA}). Node a has 1, but offers none",
        [gpu_node("a").offers(EFA, 1, 0), pod("p").on("a").gpus(4), with_efa()],
    ),
    "not beside the cards": (
        "TooLarge",
        f"({EFA}), and the nodes that have its kind of card have none",
        [gpu_node("a"), gpu_node("b", 0).offers(EFA, 1), with_efa()],
    ),
    "channel allocated": (
        "InsufficientResource",
        "Enough cards are free on 1 node, but the pod asks for 1 IMEX channel",
        [gpu_node("a"), *IMEX, *CHANNEL_TAKEN, with_channel()],
    ),
    "channel only on the busy node": (
        "InsufficientGPU",
        "free on b, but the pod also asks for 1 IMEX channel",
        [gpu_node("a"), gpu_node("b"), *IMEX, pod("p").on("a").gpus(4), with_channel()],
    ),
    "one channel for two pods": (
        "Gang",
        "would do for 2 pods, but each pod also asks for 1 IMEX channel",
        [gpu_node("a"), *IMEX, *(with_channel(n).labels({"pod-group-name": "g"}).of("Job", "g") for n in "pq")],
    ),
}


@pytest.mark.parametrize(("reason", "words", "objects"), OTHER_DEVICES.values(), ids=OTHER_DEVICES)
def test_the_device_that_is_short_is_named(reason, words, objects):
    (row,) = by_job(waits_of(*objects))
    assert (row.reason, words in row.message) == (reason, True), row.message


def sliced_beside_whole(*more):
    return [gpu_node("a", 8), gpu_node("b", 8), gpu_node("t4", 1).time_sliced(12).labels({"pool": "shared"}), *more]


@pytest.mark.parametrize("others", [[], [pod("p").on("t4").gpus(1)]], ids=["free", "in use"])
def test_slices_do_not_make_a_node_large_enough(others):
    (row,) = waits_of(*sliced_beside_whole(*others), pod("job").gpus(12))
    assert (row.reason, holder_names(row)) == ("TooLarge", [])
    assert "largest node has 8 whole cards" in row.message


def test_fit_follows_the_scheduler_onto_slices_and_warns():
    free = fit_of(ledger_of(*sliced_beside_whole()), pod("job").gpus(12))
    assert (free.verdict, free.nodes, "they make only 1 card" in free.warnings[0]) == ("yes", ["t4"], True)
    busy = fit_of(ledger_of(*sliced_beside_whole(pod("p").on("t4").gpus(1))), pod("job").gpus(12))
    assert (busy.verdict, "8 whole cards" in busy.message, busy.warnings) == ("no", True, [])


def test_fit_warns_if_only_slices_have_room_now():
    assert fit_of(ledger_of(*sliced_beside_whole()), pod("job").gpus(6)).warnings == []
    full = ledger_of(*sliced_beside_whole(*(pod(name).on(name).gpus(8) for name in "ab")))
    result = fit_of(full, pod("job").gpus(6))
    assert (result.verdict, "slices that make at most 0.5 cards" in result.warnings[0]) == ("yes", True)
    assert fit_of(full, pod("job").gpus(6).spec(nodeSelector={"pool": "shared"})).warnings == []


def test_a_pod_that_selects_slices_waits_for_slices():
    selecting = pod("job").gpus(12).spec(nodeSelector={"pool": "shared"})
    (row,) = waits_of(*sliced_beside_whole(pod("p").on("t4").gpus(1)), selecting)
    assert (row.reason, holder_names(row)) == ("InsufficientGPU", ["p"])


def test_free_slices_are_not_added_to_free_cards():
    running = [pod(name).on(name).gpus(cards) for name, cards in (("a", 8), ("b", 7), ("t4", 5))]
    (row,) = waits_of(*sliced_beside_whole(*running), pod("job").gpus(8))
    assert (row.reason, "have 1 card free" in row.message) == ("InsufficientGPU", True)


def naming_nodes():
    """Yields clusters whose messages name a node, for the test of what a researcher may read."""
    yield sliced_beside_whole(pod("job").gpus(12))
    yield [gpu_node("a"), kserve("old", 1).on("a").gpus(4), kserve("new", 2).gpus(1)]
    yield [gpu_node("a"), in_init_container(ray("worker", "worker")), created(ray("head", "head"), 600)]


def event(reason, seconds, source="cluster-autoscaler", uid="uid-job", message="1 max node group size reached"):
    about = {"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "job", "uid": uid}
    fields = {"reason": reason, "message": message, "source": {"component": source}, "lastTimestamp": ago(seconds)}
    return thing("v1", "Event", f"job.{reason.lower()}", "default", involvedObject=about, **fields)


def status_map(text, namespace="kube-system"):
    return thing("v1", "ConfigMap", "cluster-autoscaler-status", namespace, data={"status": text})


def groups(*described, health="Healthy"):
    listed = [
        {"name": name, "health": {"cloudProviderTarget": size, "maxSize": 2}, "scaleUp": {"status": scale_up}}
        for name, size, scale_up in described
    ]
    return json.dumps({"clusterWide": {"health": {"status": health}}, "nodeGroups": listed})


AS_TEXT = """Cluster-autoscaler status at 2026-01-01 00:00:00 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=2 unready=0)
  ScaleUp:     NoActivity (ready=2 registered=2)

NodeGroups:
  Name:        big
  Health:      Healthy (ready=2 unready=0 cloudProviderTarget=2 (minSize=0, maxSize=2))
  ScaleUp:     NoActivity (ready=2 cloudProviderTarget=2)
"""
WEB, FULL = ("web", 1, "NoActivity"), ("eks-ml-1a2b", 2, "NoActivity")
REPORTS = {
    "nothing": ("", []),
    "refused": (
        'cannot add a node for the pod, as of 2027-01-15T07:59:00Z. It says: "1 max',
        [event("NotTriggerScaleUp", 60)],
    ),
    "refused later": ("cannot add", [event("TriggeredScaleUp", 90), event("NotTriggerScaleUp", 60)]),
    "triggered later": ("has asked for a node", [event("TriggeredScaleUp", 30), event("NotTriggerScaleUp", 60)]),
    "an earlier pod": ("", [event("NotTriggerScaleUp", 60, uid="uid-earlier")]),
    "Karpenter": ("Karpenter cannot add", [event("FailedScheduling", 60, "karpenter")]),
    "the scheduler": ("", [event("FailedScheduling", 60, "default-scheduler")]),
    "its pool is full": ("eks-ml-1a2b (it is at its maximum size of 2)", [status_map(groups(WEB, FULL))]),
    "its pool is growing": ("", [status_map(groups(WEB, ("eks-ml-1a2b", 2, "InProgress")))]),
    "another pool is full": ("", [status_map(groups(WEB, ("db", 2, "NoActivity")))]),
    "backoff": ("p5 (its last scale-up failed)", [status_map(groups(WEB, ("p5", 0, "Backoff")))]),
    "halted": ("cluster is unhealthy", [status_map(groups(WEB, health="Unhealthy"))]),
    "as text": ("any of its node groups now: big (it is at", [status_map(AS_TEXT)]),
    "a tenant's": ("", [status_map(groups(FULL), "default")]),
    "unreadable": ("", [status_map("a: [")]),
}


def full_pool():
    waiting = pod("job").gpus(1)
    waiting["metadata"]["uid"] = "uid-job"
    return [gpu_node("a").labels({"eks.amazonaws.com/nodegroup": "ml"}), pod("p").on("a").gpus(4), waiting]


@pytest.mark.parametrize(("words", "objects"), REPORTS.values(), ids=REPORTS)
def test_an_autoscaler_is_mentioned_only_with_what_it_reports(words, objects):
    (row,) = waits_of(*full_pool(), *objects)
    assert words in row.message
    assert ("autoscaler" in row.message or "Karpenter" in row.message) == bool(words), row.message
    guarded = row.message_for(lambda _: True, sees_nodes=False)
    assert not any(name in guarded for name in ("max node group", "eks-ml", "p5", "big"))


def test_the_charts_role_reads_the_autoscalers_reports_and_no_other_config_map(plane, cluster, start, cli):
    account, role, binding = access("tracker", [])
    own = rendered("")["ClusterRole", "gputracker"]
    # The chart gives the rights to GPU objects and the Lease in a Role.
    in_namespace = access("more", [("example.com", "gpus", "*"), ("coordination.k8s.io", "leases", "*")])[1]
    cluster.add(account, role | {"rules": own["rules"] + in_namespace["rules"]}, binding)
    cluster.namespaces("kube-system")
    uid = [cluster.create(body) for body in full_pool()][-1]["metadata"]["uid"]
    cluster.create(status_map(groups(WEB, FULL)))
    token, port = cluster.token_of("tracker"), free_port()
    kubeconfig = plane.write_kubeconfig("tracker", {"token": token})
    start(f"--api-port={port}", kubeconfig=kubeconfig)

    def both_say(words):
        through_operator = client(port, plane.token).get("/api/v1/fleet/pending").text
        return words in through_operator and words in cli("pending", "-o", "json", KUBECONFIG=kubeconfig).out

    eventually(lambda: both_say("maximum size of 2"), True)
    cluster.create(event("FailedScheduling", 0, "karpenter", uid, "all available instance types exceed limits"))
    eventually(lambda: both_say("exceed limits"), True)
    assert cluster.http.get("/api/v1/configmaps", headers={"Authorization": f"Bearer {token}"}).status_code == 403


def resized(asked, allocated, running, pending=None):
    body = pod("p").on("a").asks("cpu", asked)
    sizes = {"name": "main", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": running}}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": pending}] if pending else []
    body["status"] |= {"containerStatuses": [sizes], "conditions": conditions}
    return body


RESIZES = {
    "shrinking": (resized(2, "2", "6"), 6),
    "not yet seen by the kubelet": (resized(2, "6", "6"), 6),
    "set aside for an earlier resize": (resized(2, "7", "6"), 7),
    "deferred": (resized(7, "2", "2", "Deferred"), 7),
    "infeasible": (resized(100, "2", "2", "Infeasible"), 2),
    "done": (resized(3, "3", "3000m"), 3),
}


@pytest.mark.parametrize(("running", "cpus"), RESIZES.values(), ids=RESIZES)
def test_a_resized_pod_occupies_what_the_scheduler_counts(running, cpus):
    ledger = ledger_of(gpu_node("a", cpu=8), running)
    verdicts = [fit_of(ledger, pod("job").gpus(1).asks("cpu", asked)).verdict for asked in (8 - cpus, 9 - cpus)]
    assert verdicts == ["yes", "no"]


def test_a_resize_of_the_whole_pod_counts():
    running = pod("p").on("a").spec(resources={"requests": {"cpu": "2"}})
    running["status"] |= {"resources": {"requests": {"cpu": "6"}}}
    assert ledger_of(gpu_node("a"), running).pods["a"]["default", "p"].requests == {"cpu": 6000}


@pytest.mark.parametrize(
    ("pool", "effect", "verdict"),
    [("ml", "NoSchedule", "yes"), ("ml", "NoExecute", "no"), (None, "NoSchedule", "unknown")],
)
def test_gke_adds_the_toleration_for_its_gpu_taint(pool, effect, verdict):
    tainted = gpu_node("a").tainted(GPU, "present", effect).labels({"cloud.google.com/gke-nodepool": pool})
    assert fit_of(ledger_of(tainted), jobs.job(pod("job").gpus(1))).verdict == verdict


@pytest.mark.parametrize(("reason", "wait_class"), [("TriggeredScaleUp", "other"), ("NotTriggerScaleUp", None)])
def test_a_wait_for_a_pool_that_is_scaled_to_zero_is_no_mistake(reason, wait_class):
    waiting = full_pool()[-1].spec(nodeSelector={"eks.amazonaws.com/nodegroup": "ml"})
    (row,) = waits_of(gpu_node("a"), waiting, event(reason, 60))
    assert (row.reason, row.wait_class) == ("NodeSelector", wait_class)


@pytest.mark.parametrize(
    ("words", "quote"), [("at its maximum", '"at its maximum".'), ("It is full.", '"It is full."')]
)
def test_a_quotation_ends_in_one_full_stop(words, quote):
    (row,) = waits_of(*full_pool(), event("NotTriggerScaleUp", 60, message=words))
    assert f"It says: {quote} The cards" in row.message


def test_the_deadline_of_a_job_without_cards_says_when_its_cpus_are_free():
    template = pod("crunch").asks("cpu", 60)
    stored = jobs.job(template, activeDeadlineSeconds=600) | {"status": {"startTime": ago(60), "active": 1}}
    running = pod("crunch-1").on("a").asks("cpu", 60).of("Job", "crunch")
    ledger = ledger_of(gpu_node("a"), stored, running)
    assert Deadlines(ledger.tables).of(*ledger.all_pods()) == NOW + 540
    assert waits_of(gpu_node("a"), stored) == []
