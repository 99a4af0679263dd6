"""Only a workload that is idle, and that nothing is known to depend on, may be stopped."""

import pytest

from gputracker.advice.advise import advise
from gputracker.ledger.recent_use import Activity, RecentUse, Use
from hack.builders import autoscaler, disruption_budget, gpu_node, pod, service
from tests.advice.entries import as_json
from tests.ledgers import NO_DEPENDENTS, ledger_of

HOUR, DAY = 3600, 86400
NOW, KEY, OPT_OUT = 7 * DAY, ("default", "chat-1"), "gputracker.dev/opt-out"
SINCE_YESTERDAY = Activity(idle_since=NOW - DAY, last_busy=NOW - DAY)


def chat():
    return pod("chat-1").on("a").of("Deployment", "chat").labels({"app": "chat"}).gpus(1).asks("cpu", 8)


def deployment(**metadata):
    body = pod("chat").gpus(1).deployment() | {"status": {"replicas": 1}}
    return body | {"metadata": body["metadata"] | metadata}


def advice(*objects, activity=SINCE_YESTERDAY, known=NO_DEPENDENTS, **history):
    ledger = ledger_of(gpu_node("a"), *objects, *known)
    found = advise(ledger, RecentUse(0, NOW, activity={KEY: activity}, **history), NOW)
    return [as_json(one) for one in found if one.type == "resize"]


def test_a_workload_that_went_idle_yesterday_is_idle_since_yesterday():
    unrelated = service("db", app="db"), service("external"), autoscaler("db"), disruption_budget("db", "db")
    (stop,) = advice(chat(), deployment(), *unrelated)
    assert (stop["applicable"], stop["recommended_value"]["request"], stop["confidence"]) == (True, 0, "medium")
    assert stop["evidence"]["idle_since"] == stop["observation_period"]["start_time"] == "1970-01-07T00:00:00Z"


@pytest.mark.parametrize("activity", [Activity(NOW), Activity(NOW - HOUR + 1), Activity(None, last_busy=0)])
def test_recent_work_or_a_missing_reading_is_not_idleness(activity):
    assert advice(chat(), activity=activity) == []


SERVING = {
    "a Service": ([chat(), service("front", app="chat")], "behind Service front"),
    "an autoscaler": ([chat(), autoscaler("chat")], "HorizontalPodAutoscaler chat"),
    "KServe": ([chat().labels({"serving.kserve.io/inferenceservice": "chat"})], "KServe"),
    "Knative": ([chat().labels({"serving.knative.dev/revision": "chat-00001"})], "Knative"),
    "a model": ([chat().annotated("gputracker.dev/models", "llama")], "the model llama"),
}


@pytest.mark.parametrize(("objects", "sign"), SERVING.values(), ids=SERVING)
def test_serving_is_told_when_it_was_last_busy_and_never_stopped(objects, sign):
    (found,) = advice(*objects)
    assert (found["applicable"], found["recommended_value"]["request"]) == (False, 1)
    assert all(text in found["reason"] for text in (sign, "last busy at 1970-01-07T00:00:00Z", "scaling it on demand"))


def test_the_service_of_a_training_job_does_not_make_it_serving():
    (found,) = advice(chat().of("Job", "train"), service("workers", app="chat"))
    assert (found["evidence"]["serving"], found["recommended_value"]["request"]) == (False, 0)


@pytest.mark.parametrize(("idle_hours", "applicable"), [(10, False), (24, False), (48, True)])
def test_a_workload_that_works_every_day_is_not_stopped_between_its_bursts(idle_hours, applicable):
    since = NOW - idle_hours * HOUR
    (found,) = advice(chat(), activity=Activity(since, since, longest_pause_seconds=23 * HOUR))
    assert (found["applicable"], "Stop it" in found["reason"]) == (applicable, applicable)


NOTEBOOK = {"apiVersion": "kubeflow.org/v1", "kind": "Notebook", "name": "nb", "uid": "nb", "controller": True}
PROTECTED = {
    "a budget with room": ([disruption_budget("pdb", "chat", allowed=1)], NO_DEPENDENTS, "PodDisruptionBudget pdb"),
    "an owner": ([deployment(ownerReferences=[NOTEBOOK])], NO_DEPENDENTS, "Notebook/nb manages it"),
    "unread kinds": ([], NO_DEPENDENTS[:1], "the dump has no services, horizontalpodautoscalers"),
}


@pytest.mark.parametrize(("objects", "known", "cause"), PROTECTED.values(), ids=PROTECTED)
def test_a_protected_workload_is_left_to_its_owner(objects, known, cause):
    (found,) = advice(chat(), *objects, known=known)
    assert (found["applicable"], "Stop it" in found["reason"]) == (False, False)
    assert cause in found["why_not_applicable"]


def test_requests_are_not_lowered_under_an_autoscaler():
    (found,) = advice(chat(), autoscaler("chat"), activity=Activity(NOW), cpu={KEY: {"main": Use(1, DAY)}})
    assert (found["resource_type"], found["applicable"]) == ("cpu", False)


@pytest.mark.parametrize(("value", "count"), [("true", 0), (" True ", 0), ("yes", 0), ("", 0), ("False", 1)])
def test_an_annotation_on_the_workload_or_its_pods_opts_it_out(value, count):
    assert len(advice(chat().annotated(OPT_OUT, value))) == count
    assert len(advice(chat(), deployment(annotations={OPT_OUT: value}))) == count
