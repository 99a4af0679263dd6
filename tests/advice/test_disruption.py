"""Only what is known to be safe to restart is applicable."""

import pytest

from gputracker.advice.advise import advise
from gputracker.advice.disruption import risk_of
from gputracker.ledger.recent_use import Activity, RecentUse, Use
from hack.builders import gpu_node, node, pod
from tests.advice.entries import as_json
from tests.ledgers import NO_DEPENDENTS, ledger_of

DAY = 86400
KEY = ("default", "p")
SAFE_TO_EVICT, DO_NOT_DISRUPT = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"


def bare():
    return pod("p").on("a").gpus(1).asks("cpu", 8)


def service():
    return bare().of("Deployment", "web")


def with_volume(**source):
    return service().spec(volumes=[{"name": "v", **source}])


CASES = {
    "a Deployment's": (service(), None),
    "a StatefulSet's": (bare().of("StatefulSet", "web"), None),
    "shared memory": (with_volume(emptyDir={"medium": "Memory"}), None),
    "a mark that is off": (service().annotated(DO_NOT_DISRUPT, "false"), None),
    "declared safe": (bare().of("Cluster", "db", "example.com/v1").annotated(SAFE_TO_EVICT, "true"), None),
    "Karpenter's mark": (service().annotated(DO_NOT_DISRUPT, "true"), "Marked"),
    "Karpenter's mark for a while": (service().annotated(DO_NOT_DISRUPT, "30m"), "Marked"),
    "the autoscaler's mark": (service().annotated(SAFE_TO_EVICT, " False"), "Marked"),
    "a PyTorchJob's": (
        bare().of("PyTorchJob", "t", "kubeflow.org/v1").labels({"training.kubeflow.org/job-name": "t"}),
        "Gang",
    ),
    "a LeaderWorkerSet's": (bare().of("StatefulSet", "s").labels({"leaderworkerset.sigs.k8s.io/name": "s"}), "Gang"),
    "in a Volcano group": (service().annotated("scheduling.k8s.io/group-name", "g"), "Gang"),
    "in Kubernetes' own group": (service().spec(workloadRef={"name": "w", "podGroup": "g"}), "Gang"),
    "a Job's": (bare().of("Job", "j"), "UnfinishedWork"),
    "a Job's, declared safe": (bare().of("Job", "j").annotated(SAFE_TO_EVICT, "true"), "UnfinishedWork"),
    "a workflow's step": (bare().of("Workflow", "w", "argoproj.io/v1").spec(restartPolicy="Never"), "UnfinishedWork"),
    "an emptyDir": (with_volume(emptyDir={}), "LocalData"),
    "a hostPath": (with_volume(hostPath={"path": "/data"}), "LocalData"),
    "a bare pod": (bare(), "NoController"),
    "a Volcano Job's": (bare().of("Job", "j", "batch.volcano.sh/v1alpha1"), "UnknownController"),
    "another group's StatefulSet": (bare().of("StatefulSet", "s", "apps.kruise.io/v1beta1"), "UnknownController"),
}


def advice(*objects, **history):
    return [as_json(one) for one in advise(ledger_of(*objects, *NO_DEPENDENTS), RecentUse(0, DAY, **history), DAY)]


@pytest.mark.parametrize(("body", "risk"), CASES.values(), ids=CASES)
def test_no_advice_that_restarts_a_pod_at_risk_is_applicable(body, risk):
    assert risk_of(ledger_of(gpu_node("a"), body).pods["a"][KEY]) == risk
    fleet = gpu_node("a"), gpu_node("b"), pod("other").on("b").gpus(1), pod("agent").on("a").of("DaemonSet", "agent")
    found = advice(*fleet, body, activity={KEY: Activity(0)}) + advice(*fleet, body, cpu={KEY: {"main": Use(1, DAY)}})
    # The bare pod keeps the hot node from being emptied, which would be the better advice.
    found += advice(*fleet, body, pod("anchor").on("a"), node_load={"a": {"cpu": 0.9}})
    assert "resize" in {one["recommendation_type"] for one in found}
    applicable = {one["recommendation_type"] for one in found if one["applicable"]}
    assert applicable >= {"consolidate", "distribute"} if risk is None else applicable == set()


def test_a_node_that_must_not_be_drained_yet_says_why_and_yields_to_one_that_may():
    marked = service().annotated(DO_NOT_DISRUPT, "true")
    (found,) = advice(gpu_node("a"), gpu_node("b"), marked, pod("bare").on("b").gpus(1))
    assert found["why_not_applicable"] == "Pod default/p is marked as not to be disturbed"
    assert "Do not drain it yet" in found["reason"]
    (found,) = advice(gpu_node("a"), gpu_node("b"), marked, pod("web").on("b").gpus(2).of("Deployment", "web"))
    assert (found["target"]["name"], found["applicable"]) == ("b", True)


def test_a_marked_node_is_not_given_up():
    (found,) = advice(gpu_node("a").annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"))
    assert found["why_not_applicable"] == "Node a is marked as not to be disturbed"


def test_a_job_is_not_evicted_to_free_stranded_cards():
    found = advice(gpu_node("a"), node("b"), service(), pod("hog").on("a").of("Job", "hog").asks("cpu", 55))
    assert [(one["current_value"], one["applicable"]) for one in found] == [({"stranded_gpus": 3}, False)]


def test_jobs_of_one_name_in_two_groups_are_two_workloads():
    jobs = bare().of("Job", "j"), pod("q").on("a").gpus(1).of("Job", "j", "batch.volcano.sh/v1alpha1")
    found = advice(gpu_node("a"), *jobs, activity=dict.fromkeys((KEY, ("default", "q")), Activity(0)))
    assert sorted(one["target"]["api_group"] for one in found) == ["batch", "batch.volcano.sh"]
    assert len({one["id"] for one in found}) == 2


def test_earlier_pods_raise_a_peak_but_do_not_make_a_new_pod_idle():
    new, old = ("default", "web-7d4b9c8f6-aaaaa"), ("default", "web-7d4b9c8f6-bbbbb")
    fleet = gpu_node("a"), pod(new[1]).on("a").gpus(1).of("Deployment", "web")
    assert advice(*fleet, activity={new: Activity(DAY - 900), old: Activity()}) == []
    assert advice(*fleet, activity={new: Activity(0), old: Activity(last_busy=DAY - 900)}) == []
    assert len(advice(*fleet, activity={new: Activity(0), old: Activity()})) == 1
