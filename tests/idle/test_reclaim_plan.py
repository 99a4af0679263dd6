"""Which idle jobs are warned, stopped or left alone."""

from dataclasses import replace

import pytest

from gputracker.advice.findings import job_findings
from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter
from gputracker.answers.reclaim import ReclaimQuestion, answer_reclaim
from gputracker.ledger.marks import OPT_OUT, RECLAIM_LABEL, RECLAIM_PODS_LABEL, RECLAIM_WARNING
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.recent_use import Activity
from gputracker.ledger.settings import Settings
from hack import job_builders as jobs
from hack.builders import autoscaler, disruption_budget, gpu_node, pod, service
from tests.idle.fleets import BUSY, HOUR, NOW, OTHER_KINDS, idle_for, namespace, snapshot_of

CONSENTING = namespace("default", RECLAIM_LABEL, RECLAIM_PODS_LABEL)


def warned(body, given=NOW - 3 * HOUR, deadline=NOW - HOUR):
    return body.annotated(RECLAIM_WARNING, f"{timestamp(given)}/{timestamp(deadline)}")


def member(kind="Deployment", name="x-1", owner="x", api=None):
    body = warned(pod(name).on("a").gpus(1).labels({"app": owner}))
    return body if kind == "Pod" else body.of(kind, owner, api)


def headless(body):
    return body | {"spec": body["spec"] | {"clusterIP": "None"}}


def controller(kind, owner=None, annotations=None, **spec):
    body = pod("x").gpus(1).deployment() | {"kind": kind, "status": {"replicas": 1}}
    body["apiVersion"], body["spec"] = "batch/v1" if kind == "Job" else "apps/v1", body["spec"] | spec
    body["metadata"]["annotations"] = annotations or {}
    if owner:
        reference = dict(zip(("apiVersion", "kind"), owner, strict=True))
        body["metadata"]["ownerReferences"] = [reference | {"name": "top", "uid": "top", "controller": True}]
    return body


def snapshot(*objects, activity=None, consent=CONSENTING, known=OTHER_KINDS, **more):
    names = (body["metadata"]["name"] for body in objects if body["kind"] == "Pod")
    activity = dict.fromkeys(names, idle_for(5)) | (activity or {})
    return snapshot_of([gpu_node("a", 32), consent, *objects, *known], activity, **more)


def plan_of(state, limit=5, percent=80, viewer=None, **wanted):
    return answer_reclaim(ReclaimQuestion(Filter.of(**wanted), limit, percent), viewer or Viewer(), state)


def outcomes(*objects, **more):
    return [(job.action, job.reason or job.method) for job in plan_of(snapshot(*objects, **more)).jobs]


NOTEBOOK = [member("StatefulSet"), controller("StatefulSet", ("kubeflow.org/v1", "Notebook")), service("top", app="x")]
IN_KUEUE = jobs.owned_by(
    jobs.workload(pod("x").gpus(1), 1, "q", timestamp(NOW)), {"metadata": {"name": "x", "uid": "x"}}
)
STOPPED = {
    "ScaleToZero": [member()],
    "Suspend": [member("Job"), member("Job", "x-2"), headless(service("workers", app="x"))],
    "DeactivateWorkload": [member("Job"), IN_KUEUE],
    "StopNotebook": NOTEBOOK,
    "Evict": [member("Pod").spec(restartPolicy="OnFailure")],
}


@pytest.mark.parametrize(("method", "objects"), STOPPED.items(), ids=STOPPED)
def test_each_kind_is_stopped_in_its_own_way_and_only_by_consent(method, objects):
    assert outcomes(*objects) == [("Stop", method)]
    assert outcomes(*objects, consent=namespace("default", RECLAIM_PODS_LABEL)) == [("Keep", "NamespaceNotOptedIn")]
    without_pods = ("Keep", "PodsNotOptedIn") if method == "Evict" else ("Stop", method)
    assert outcomes(*objects, consent=namespace("default", RECLAIM_LABEL)) == [without_pods]


KEPT = {
    "an annotation on a pod": ("OptedOut", [member().annotated(OPT_OUT, "true")]),
    "an annotation on the Job": ("OptedOut", [member("Job"), controller("Job", annotations={OPT_OUT: "yes"})]),
    "a label on a pod": ("OptedOut", [member().labels({OPT_OUT: "true"})]),
    "a Service of a Job with one pod": ("Serving", [member("Job"), headless(service("front", app="x"))]),
    "a Service with an address, of a Job": (
        "Serving",
        [member("Job"), member("Job", "x-2"), service("front", app="x")],
    ),
    "a second Service of a Notebook": ("Serving", [*NOTEBOOK, service("top-api", app="x")]),
    "a replica without a card": ("PartlyUnmeasured", [member(), pod("x-2").on("a").of("Deployment", "x")]),
    "a pod that manages it": (
        "NoReversibleStop",
        [warned(pod("executor").on("a").gpus(1).of("Pod", "driver", "v1")), pod("driver").on("a")],
    ),
    "a Service": ("Serving", [member(), service("front", app="x")]),
    "a Service of a bare pod": ("Serving", [member("Pod").spec(restartPolicy="Never"), service("front", app="x")]),
    "a Job that serves a model": ("Serving", [member("Job").annotated("gputracker.dev/models", "llama")]),
    "an autoscaler": ("Serving", [member(), autoscaler("x")]),
    "KServe": ("Serving", [member().labels({"serving.kserve.io/inferenceservice": "x"})]),
    "a budget with room": ("DisruptionBudget", [member("Pod"), disruption_budget("pdb", "x", allowed=1)]),
    "a mark": ("Marked", [member().annotated("karpenter.sh/do-not-disrupt", "true")]),
    "a pod without a node": ("NotAllStarted", [member("Job"), pod("x-2").gpus(1).of("Job", "x")]),
    "an owner": ("NoReversibleStop", [member(), controller("Deployment", ("example.com/v1", "App"))]),
    "Volcano's Job": ("NoReversibleStop", [member("Job", api="batch.volcano.sh/v1alpha1")]),
    "a run of a CronJob": ("NoReversibleStop", [member("Job", owner="x-29000000")]),
    "volumes that would be deleted": (
        "NoReversibleStop",
        [
            member("StatefulSet"),
            controller("StatefulSet", persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"}),
        ],
    ),
}


@pytest.mark.parametrize(("reason", "objects"), KEPT.values(), ids=KEPT)
def test_a_protected_job_is_kept(reason, objects):
    assert outcomes(*objects) == [("Keep", reason)]


@pytest.mark.parametrize(
    ("value", "opts_in"), {"true": True, "TRUE": True, "yes": False, "1": False, "": False}.items()
)
def test_only_true_opts_a_namespace_in(value, opts_in):
    consent = namespace()
    consent["metadata"]["labels"] = {RECLAIM_LABEL: value}
    (job,) = plan_of(snapshot(member(), consent=consent)).jobs
    assert (job.action == "Stop", f"has {RECLAIM_LABEL}={value}," in job.message) == (opts_in, not opts_in)


@pytest.mark.parametrize("value", ["true", "True ", "yes", "1", "", "until Friday", "false", " False"])
def test_all_but_false_opts_a_job_out(value):
    expected = ("Stop", "ScaleToZero") if "alse" in value else ("Keep", "OptedOut")
    assert outcomes(member().annotated(OPT_OUT, value)) == [expected]


def test_the_alert_has_a_deadline_only_for_a_job_that_would_be_stopped():
    def deadlines(*objects):
        return [finding.reclaim_deadline for finding in job_findings(snapshot(*objects).ledger, NOW)]

    assert deadlines(member()) == [NOW - HOUR]
    assert deadlines(member(), disruption_budget("pdb", "x")) == [None]


def test_a_deployment_that_resumes_by_itself_is_kept_but_a_notebook_is_not():
    daily = {"x-1": idle_for(5, longest_pause_seconds=20 * HOUR)}
    assert outcomes(member(), activity=daily) == [("Keep", "WorksInBursts")]
    assert outcomes(*NOTEBOOK, activity=daily) == [("Stop", "StopNotebook")]


@pytest.mark.parametrize(
    "join",
    [
        lambda body: body.annotated("scheduling.k8s.io/group-name", "gang"),
        lambda body: body.labels({"kueue.x-k8s.io/pod-group-name": "gang"}),
        lambda body: body.labels({"grove.io/podgang": "gang"}),
    ],
)
def test_a_gang_is_kept_while_any_member_may_work(join):
    first, second = (join(member("Pod", name)) for name in "pq")
    assert outcomes(first, second) == [("Stop", "Evict")] * 2
    assert outcomes(first, second, activity={"q": BUSY}) == [("Keep", "Gang")]
    assert outcomes(first, second, join(pod("launcher").on("a"))) == [("Keep", "Gang")] * 2
    assert outcomes(first, second.annotated(OPT_OUT, "true")) == [("Keep", "Gang"), ("Keep", "OptedOut")]
    assert outcomes(first, pod("other").on("a").annotated("scheduling.k8s.io/group-name", "b")) == [("Stop", "Evict")]


def in_gang(name, **marks):
    return member("Pod", name).labels({"scheduling.x-k8s.io/pod-group": "gang"} | marks)


def test_a_gang_has_one_grace_period_and_the_work_of_any_member_voids_it():
    def actions(second, **more):
        return {job.workload: job.action for job in plan_of(snapshot(in_gang("p"), second, **more)).jobs}

    assert actions(in_gang("q"), activity={"q": idle_for(2)}) == {"Pod/p": "Warn", "Pod/q": "Warn"}
    assert actions(warned(in_gang("q"), NOW - HOUR, NOW + HOUR)) == {"Pod/p": "Wait", "Pod/q": "Wait"}
    assert actions(in_gang("q").annotated(RECLAIM_WARNING, "")) == {"Pod/p": "Wait", "Pod/q": "Warn"}


def test_gangs_that_share_a_pod_are_kept_together():
    outer = {"grove.io/podgang": "outer"}
    pods = in_gang("p"), in_gang("q", **outer), member("Pod", "works").labels(outer)
    assert outcomes(*pods, activity={"works": BUSY}) == [("Keep", "Gang")] * 2


def test_a_job_is_not_idle_while_a_replica_has_cards_that_are_not_counted():
    assert outcomes(member(), member(name="x-2").on("gone")) == []


@pytest.mark.parametrize(
    "state",
    [
        {"activity": {"x-2": BUSY}},
        {"activity": {"x-2": Activity(last_busy=0)}},
        {"activity": {"x-2": idle_for(0.5)}},
        {"unread": ["x-2"]},
        {"busy_now": ["x-2"]},
        {"settings": Settings(idle_after_seconds=6 * HOUR)},
    ],
)
def test_a_job_is_not_idle_unless_every_pod_is_seen_to_be(state):
    assert outcomes(member(), member(name="x-2"), **state) == []


WARNINGS = {
    "none": (lambda body: body.annotated(RECLAIM_WARNING, ""), "Warn"),
    "mistyped": (lambda body: body.annotated(RECLAIM_WARNING, "yesterday/today"), "Warn"),
    "from before its last work": (lambda body: warned(body, NOW - 6 * HOUR, NOW - 4 * HOUR), "Warn"),
    "dated in the future": (lambda body: warned(body, NOW + HOUR, NOW + 2 * HOUR), "Warn"),
    "within its grace period": (lambda body: warned(body, NOW - HOUR, NOW + 1), "Wait"),
    "past its grace period": (lambda body: warned(body, NOW - HOUR, NOW), "Stop"),
}


@pytest.mark.parametrize(("warn", "action"), WARNINGS.values(), ids=WARNINGS)
def test_a_job_is_stopped_only_after_every_pod_was_warned_in_this_idle_spell(warn, action):
    assert outcomes(member(), warn(member(name="x-2"))) == [(action, "ScaleToZero")]


@pytest.mark.parametrize("ended", ["x-b7k2q", "x-3-b7k2q"])
def test_the_work_of_a_pod_that_has_ended_voids_the_warning_of_its_job(ended):
    state = snapshot(member("Job"))
    activity = state.ledger.activity | {("default", ended): Activity(last_busy=NOW - 2 * HOUR)}
    plan = plan_of(replace(state, ledger=replace(state.ledger, activity=activity)))
    assert [job.action for job in plan.jobs] == ["Warn"]


def many(count):
    return [member("Pod", f"p{number}") for number in range(count)]


def test_the_limit_goes_to_the_jobs_that_have_wasted_most():
    state = snapshot(*many(3), activity={"p2": idle_for(9)})
    assert [(job.workload, job.action) for job in plan_of(state, limit=1).jobs] == [
        ("Pod/p2", "Stop"),
        ("Pod/p0", "NextRun"),
        ("Pod/p1", "NextRun"),
    ]
    assert [(job.workload, job.action) for job in plan_of(state, limit=1, job="p1").jobs] == [("Pod/p1", "Stop")]


def test_one_namespace_cannot_use_up_the_limit():
    other = warned(pod("q", "other").on("a").gpus(1)), namespace("other", RECLAIM_LABEL, RECLAIM_PODS_LABEL)
    plan = plan_of(snapshot(*many(3), *other, activity={"q": idle_for(4)}), limit=2)
    assert [job.workload for job in plan.jobs if job.action == "Stop"] == ["Pod/p0", "Pod/q"]


def test_many_pods_on_one_card_halt_nothing():
    crowd = [pod(f"c{number}", "other").on("b").fraction(0.9) for number in range(30)]
    objects = member(), member("Pod", "works"), gpu_node("b", 1), *crowd
    for unread in ([], [body["metadata"]["name"] for body in crowd]):
        assert plan_of(snapshot(*objects, activity={"works": BUSY}, unread=unread)).halted is None


def test_nothing_is_done_if_too_much_looks_idle_whatever_the_filter():
    state = snapshot(*many(10), activity={"p0": BUSY})
    plan = plan_of(state, job="p1")
    assert (plan.halted, [job.action for job in plan.jobs]) == ("TooMuchIdle", ["Keep"])
    assert "9 of 10 allocated cards" in plan.notes[0]
    assert "9 of 10" not in str(plan_of(state, viewer=Viewer(False, frozenset({"default"}))))
    assert plan_of(state, viewer=Viewer(False, frozenset({"other"}))).jobs == []
    assert (plan_of(state, percent=90).halted, plan_of(snapshot(*many(8))).halted) == (None, None)


def test_nothing_is_done_on_stale_readings_or_without_knowing_what_protects_a_job():
    whole = snapshot(*many(3))
    states = {
        "StaleReadings": snapshot(*many(3), unread=["p0", "p1"]),
        "NoReadings": replace(whole, ledger=replace(whole.ledger, readings={})),
        "ObjectsUnread": snapshot(*many(3), known=OTHER_KINDS[1:]),
    }
    for reason, state in states.items():
        plan = plan_of(state)
        assert (plan.halted, {job.action for job in plan.jobs}) == (reason, {"Keep"})


def test_a_plan_says_that_it_cannot_see_the_opt_out_of_a_notebook():
    (note,) = plan_of(snapshot(*NOTEBOOK)).notes
    assert "does not read Notebooks" in note
    assert plan_of(snapshot(member())).notes == []
