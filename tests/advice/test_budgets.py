"""What is said of a drain agrees with what the real API server does with its evictions."""

import json

import pytest

from gputracker.advice.advise import advise
from gputracker.advice.draining import drain_verdicts
from gputracker.ledger.recent_use import RecentUse
from hack.builders import disruption_budget, gpu_node, node, pod
from hack.cluster import path_of
from tests.ledgers import NO_DEPENDENTS, ledger_of


def web(name="web", phase="Running", ready=True):
    return pod(name).on("a", phase).of("Deployment", "web").labels({"app": "web"}).ready(ready).gpus(1)


def verdicts(*objects):
    """DRAIN, and whether advice to drain the node is applicable."""
    ledger = ledger_of(gpu_node("a"), gpu_node("b"), pod("bare").on("b").gpus(1), *objects)
    (advice,) = advise(ledger, RecentUse(), 0)
    return drain_verdicts(ledger, ["a"])["a"].verdict, advice.why_not_applicable is None


def with_status(budget, **status):
    return budget | {"status": budget["status"] | status}


CASES = {
    "no eviction allowed": (web(), [disruption_budget("one", "web")], False),
    "one allowed": (web(), [disruption_budget("one", "web", 1)], True),
    "another app's": (web(), [disruption_budget("one", "db")], True),
    "two budgets": (web(), [disruption_budget("one", "web", 1), disruption_budget("two", "web", 1)], False),
    "an empty selector": (web(), [disruption_budget("one", "", selector={})], False),
    "no selector": (web(), [disruption_budget("one", "", selector=None)], True),
    "a stale status": (web(), [with_status(disruption_budget("one", "web", 1), observedGeneration=0)], False),
    "a pod that has not started": (web(phase="Pending"), [disruption_budget("one", "web")], True),
    "an unready pod, budget met": (web(ready=False), [disruption_budget("one", "web")], True),
    "an unready pod, budget missed": (
        web(ready=False),
        [with_status(disruption_budget("one", "web"), currentHealthy=0)],
        False,
    ),
    "an unready pod, always allowed": (
        web(ready=False),
        [with_status(disruption_budget("one", "web", unhealthyPodEvictionPolicy="AlwaysAllow"), currentHealthy=0)],
        True,
    ),
}


def test_a_drain_is_called_possible_only_where_the_api_server_evicts(cluster):
    for case, (body, budgets, evicts) in CASES.items():
        stored = [cluster.create(one) for one in (body, *budgets)]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}}
        reply = cluster.http.post(path_of("Pod", "web/eviction"), params={"dryRun": "All"}, json=eviction)
        assert (reply.is_success, verdicts(*stored)) == (evicts, ("yes" if evicts else "no", evicts)), case
        for one in stored:
            cluster.delete(one["kind"], one["metadata"]["name"])


def test_the_command_line_reads_the_budgets(plane, cluster, cli):
    cluster.add(gpu_node("a"), gpu_node("b"), web(), disruption_budget("one", "web"))
    drainable = cli("nodes", "--drainable", "-o", "json", KUBECONFIG=plane.kubeconfig)
    assert [one["metadata"]["name"] for one in json.loads(drainable.out)["items"]] == ["b"]


def test_pods_of_one_budget_take_turns_in_a_drain():
    assert verdicts(web(), web("web-2"), disruption_budget("one", "web", 1)) == ("yes", True)


@pytest.mark.parametrize(("known", "expected"), [([], ("unknown", False)), (NO_DEPENDENTS, ("yes", True))])
def test_budgets_that_were_not_read_leave_a_drain_unknown(known, expected):
    assert verdicts(web(), *known) == expected


@pytest.mark.parametrize(("allowed", "applicable"), [(0, False), (1, False), (2, True)])
def test_pods_are_moved_together_only_if_their_budget_has_room_for_all(allowed, applicable):
    hogs = [pod(name).on("a").of("Deployment", "web").labels({"app": "web"}).asks("cpu", 16) for name in "xy"]
    holder = pod("holder").on("a").gpus(1).asks("cpu", 32)
    ledger = ledger_of(gpu_node("a"), node("b"), holder, *hogs, disruption_budget("one", "web", allowed))
    stranded = [one for one in advise(ledger, RecentUse(), 0) if one.topic == "stranded" and not one.why_not_applicable]
    assert bool(stranded) == applicable
