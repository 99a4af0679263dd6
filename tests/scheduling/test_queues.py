"""Jobs that wait in a queue, and whether a queue would let one in."""

import pytest

from gputracker.advice.advise import advise
from gputracker.ledger.recent_use import RecentUse
from hack.builders import GPU, gpu_node, pod
from hack.job_builders import (
    KAI,
    KUEUE,
    NOW,
    VOLCANO,
    admitted,
    ago,
    cluster_queue,
    flavor,
    job,
    local_queue,
    thing,
    workload,
)
from tests.asking import fit_of, waits_of
from tests.ledgers import ledger_of

FLEET = [*(gpu_node(name, 8).labels({"pool": name}) for name in "abc"), pod("web"), flavor("any")]


def entry(name, cards, queue="q", waited=60, **more):
    return workload(pod(name).gpus(cards), 1, queue, ago(waited), **more)


def running(name, cards, queue="q", **more):
    return admitted(entry(name, cards, queue, **more), "any", cards)


def verdict(cards, *objects):
    return fit_of(ledger_of(*FLEET, local_queue("q"), *objects), job(pod("new").gpus(1), cards, "q")).verdict


def test_a_job_without_pods_has_its_place_its_holders_and_its_queues_words():
    queue = [cluster_queue("q", {"any": 8}), local_queue("q"), running("old", 6, maximumExecutionTimeSeconds=600)]
    waiting = [entry("first", 4, waited=50, says="insufficient unused quota"), entry("last", 4, waited=9)]
    first, last, urgent = waits_of(*FLEET, *queue, *waiting, entry("urgent", 4, waited=1, priority=10))
    assert [(one.name, one.ahead) for one in (urgent, first, last)] == [("urgent", 0), ("first", 1), ("last", 2)]
    assert (first.kind, first.reason, first.gpus, first.queue, first.since) == ("Job", "Queued", 4, "q", NOW - 50)
    assert ([str(one.workload) for one in first.holders], first.free_at) == (["Job/old"], NOW - 60 + 600)
    assert first.message.startswith('Kueue says: "insufficient unused quota"')


def test_no_time_is_guessed_and_no_holder_blamed_in_vain():
    queue = [cluster_queue("q", {"any": 6}), local_queue("q"), running("old", 6)]
    large, small = waits_of(*FLEET, *queue, entry("large", 8), entry("small", 4))
    assert (small.free_at, len(small.holders), large.holders) == (None, 1, ())
    assert "waiting will not help" in large.message


def test_an_admission_check_is_quoted():
    reserved = admitted(entry("job", 4), "any", 4, "QuotaReserved")
    reserved["status"]["admissionChecks"] = [{"name": "machines", "state": "Pending", "message": "out of stock"}]
    (found,) = waits_of(*FLEET, cluster_queue("q", {"any": 8}), local_queue("q"), reserved)
    assert ("out of stock" in found.message, "admission check" in found.message) == (True, True)


def test_what_has_been_admitted_or_has_ended_does_not_wait():
    ended = admitted(entry("ended", 4), "any", 4, "QuotaReserved", "Admitted", "Finished")
    objects = [cluster_queue("q", {"any": 8}), running("runs", 4), ended]
    assert (waits_of(*FLEET, local_queue("q"), *objects), verdict(4, *objects)) == ([], "yes")


def lender(**limits):
    return cluster_queue("lender", {"any": {"nominalQuota": 8, **limits}}, cohortName="all")


def borrower(**limits):
    return cluster_queue("q", {"any": {"nominalQuota": 4, **limits}}, cohortName="all")


@pytest.mark.parametrize(
    ("most", "objects"),
    [
        (5, [cluster_queue("q", {"any": 8}), running("old", 3)]),
        (12, [borrower(), lender()]),
        (6, [borrower(borrowingLimit=2), lender()]),
        (7, [borrower(), lender(lendingLimit=3)]),
        (7, [borrower(), lender(), running("theirs", 5, "lender")]),
        (14, [borrower(), lender(), cluster_queue("all", {"any": 2}) | {"kind": "Cohort"}]),
        (8, [cluster_queue("q", {"on-a": 20}), flavor("on-a", nodeLabels={"pool": "a"})]),
    ],
)
def test_the_most_that_a_queue_lets_in(most, objects):
    assert (verdict(most, *objects), verdict(most + 1, *objects)) == ("yes", "no")


@pytest.mark.parametrize(
    "objects",
    [
        [cluster_queue("q", {"any": 8}, admissionChecksStrategy={"admissionChecks": [{"name": "machines"}]})],
        [cluster_queue("q", {"any": 8}, queueingStrategy="StrictFIFO"), entry("before", 16)],
        [cluster_queue("q", {"any": 4}, preemption={"withinClusterQueue": "LowerPriority"}), running("old", 4)],
        [thing(KUEUE, "ResourceFlavor", "unused")],
    ],
    ids=["check", "order", "preemption", "not in the dump"],
)
def test_what_only_kueue_can_tell_is_unknown(objects):
    assert verdict(4, *objects) == "unknown"


def grouped(name, group):
    return pod(name).gpus(4).annotated("scheduling.k8s.io/group-name", group).spec(schedulerName="volcano")


def test_a_volcano_queue_at_its_limit():
    queue = thing(VOLCANO, "Queue", "q", spec={"capability": {GPU: 6}}, status={"allocated": {GPU: 4}})
    old, new = (
        thing(
            VOLCANO,
            "PodGroup",
            name,
            "default",
            spec={"queue": "q", "minMember": 1, "minResources": {GPU: 4}},
            status={"phase": phase},
        )
        for name, phase in (("old", "Running"), ("new", "Pending"))
    )
    (found,) = waits_of(*FLEET, queue, old, new, grouped("old-0", "old").on("a"))
    assert (found.name, found.reason, found.gpus, found.queue) == ("new", "Queued", 4, "q")
    assert "has 2 cards left of 6 cards" in found.message
    assert [str(one.workload) for one in found.holders] == ["Pod/old-0"]


def test_a_kai_queue_is_bound_by_its_parent():
    queues = [
        thing(f"{KAI}/v2", "Queue", "team", spec={"parentQueue": "all", "resources": {"gpu": {"limit": -1}}}),
        thing(f"{KAI}/v2", "Queue", "all", spec={"resources": {"gpu": {"limit": 2}}}),
    ]
    asking = pod("p").gpus(4).labels({"kai.scheduler/queue": "team"}).spec(schedulerName="kai-scheduler")
    group = thing(f"{KAI}/v2alpha2", "PodGroup", "pg", "default", spec={"queue": "team", "minMember": 1})
    assert fit_of(ledger_of(*FLEET, *queues), asking).verdict == "no"
    (found,) = waits_of(*FLEET, *queues, group, asking.annotated("pod-group-name", "pg"))
    assert (found.reason, "queue all allows at most 2 cards" in found.message) == ("Queued", True)


@pytest.mark.parametrize(
    "queued",
    [
        entry("large", 8),
        job(pod("large").gpus(8), queue="q", suspend=True),
        thing(VOLCANO, "PodGroup", "large", "default", spec={"minMember": 4, "minResources": {GPU: 32}}),
    ],
    ids=lambda body: body["kind"],
)
def test_advice_keeps_the_nodes_that_a_queued_job_could_use(queued):
    holders = [pod(f"on-{name}").on(name).gpus(1).of("Deployment", f"on-{name}") for name in "ab"]

    def given_up(*more):
        return [
            one for one in advise(ledger_of(*FLEET, *holders, *more), RecentUse(0, 1), 1) if one.type == "consolidate"
        ]

    assert (bool(given_up()), given_up(queued)) == (True, [])


def test_a_queued_job_could_run_only_on_the_nodes_of_its_queues_flavors():
    flavors = [flavor(name, nodeLabels={"pool": name}) for name in "ab"]
    (waiting,) = waits_of(*FLEET, *flavors, cluster_queue("q", {"a": 1, "b": 1}), local_queue("q"), entry("big", 4))
    assert waiting.nodes == {"a", "b"}
