"""What `fit` foretells, held against what kube-scheduler does. SCHEDULER_ROUNDS=10 tries ten times as many cases."""

import copy
import gc
import json
import os
import time
from collections import Counter

import pytest

from gputracker.answers.filters import Filter
from gputracker.cli.asking import Question, ask_clusters
from gputracker.cli.direct_reading import DirectReading
from gputracker.cli.options import Where
from gputracker.cluster.decode.tables import ALL
from gputracker.presentation.replies import Reply
from hack.builders import gpu_node, pod
from hack.cluster import in_parallel
from hack.job_builders import device_class, job
from tests.asking import fit_of
from tests.scheduling.scheduler_cases import CLASS, case_of
from tests.watching import eventually

ROUNDS, PODS, GANGS = range(int(os.environ.get("SCHEDULER_ROUNDS", "1"))), 100, 150


@pytest.fixture(scope="module", autouse=True)
def scheduler(plane, tmp_path_factory):
    """It scores only by a pod's preference, and otherwise takes any node that passes its filters."""
    score = {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeAffinity"}]}
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 1000, "burst": 1000},
        "leaderElection": {"leaderElect": False},
        "podMaxBackoffSeconds": 1,
        "profiles": [{"plugins": {"score": score}}],
    }
    config = tmp_path_factory.mktemp("scheduler") / "config.json"
    config.write_text(json.dumps(settings))
    plane.start_scheduler(f"--config={config}")
    plane.start_controllers("resource-claim-controller")
    plane.cluster.add(device_class(CLASS, f"device.driver == '{CLASS}'"))


def set_up(plane, cases):
    """Makes the cases' objects, and reads them back as the command does."""
    cluster, last = plane.cluster, f"last-{cases[0].name}"
    in_parallel(cluster.create, [one for case in cases for one in case.objects])
    # The scheduler has seen every node and pod once it has bound a later pod to a later node.
    cluster.add(gpu_node(last).labels({"case": last}), pod(last).spec(nodeSelector={"case": last}))
    eventually(lambda: cluster.get("Pod", last)["spec"].get("nodeName"), last, 60)
    try:
        question = Question(Filter(), None, DirectReading(lambda source: Reply(source.ledger), ALL))
        return ask_clusters(question, Where(kubeconfig=str(plane.kubeconfig))).answers[""]
    finally:
        gc.enable()


def outcomes(cluster, pods, sure):
    """Each pod's node or None, once those that are `sure` have one and a retry of the others has changed nothing."""
    names = {one["metadata"]["name"] for one in pods}
    in_parallel(cluster.create, pods)

    def judged():
        found = (one for one in cluster.all("Pod") if one["status"].get("conditions"))
        return {one["metadata"]["name"]: one["spec"].get("nodeName") for one in found}

    eventually(lambda: names - judged().keys(), set(), 120)
    before, patience = None, time.monotonic() + 60
    while (now := judged()) != before or (not all(now[name] for name in sure) and time.monotonic() < patience):
        before = now
        # The scheduler does not wake every waiting pod that another's binding would let in; a new node does.
        cluster.add(gpu_node(f"wake-{time.monotonic_ns()}"))
        time.sleep(3)
    return now


@pytest.mark.parametrize("turn", ROUNDS)
def test_a_pod_may_go_to_exactly_the_nodes_that_fit_names(plane, cluster, turn):
    """A case is made once for each of its nodes, with a pod that prefers that node."""
    copies = [
        (case_of(seed, f"p{seed}-{at}", gang=False), at)
        for seed in range(turn * PODS, (turn + 1) * PODS)
        for at in range(len(case_of(seed, "", gang=False).nodes))
    ]
    ledger, probes, foretold = set_up(plane, [case for case, _ in copies]), [], {}
    for case, at in copies:
        ((body, _),) = case.sets
        foretold[body["metadata"]["name"]] = fit_of(ledger, body), case.nodes[at]
        preference = {"matchExpressions": [{"key": f"host-{case.name}", "operator": "In", "values": [case.nodes[at]]}]}
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": preference}]}
        body["spec"]["affinity"].setdefault("nodeAffinity", {}).update(preferred)
        probes.append(body)
    actual = outcomes(cluster, probes, [name for name, (found, _) in foretold.items() if found.fits])
    wrong = {
        name: (found.verdict, found.nodes, actual[name])
        for name, (found, preferred) in foretold.items()
        if (actual[name] == preferred) != (preferred in found.nodes)
        or found.verdict != ("yes" if actual[name] else "no")
    }
    assert wrong == {}
    verdicts = Counter(found.verdict for found, preferred in foretold.values() if preferred.endswith("n0"))
    print("pods:", dict(verdicts))
    assert min(verdicts["yes"], verdicts["no"]) > PODS / 5


@pytest.mark.parametrize("turn", ROUNDS)
def test_a_gang_starts_whole_if_and_only_if_fit_says_so(plane, cluster, turn):
    cases = [case_of(seed, f"g{seed}", gang=True) for seed in range(turn * GANGS, (turn + 1) * GANGS)]
    ledger, pods, foretold = set_up(plane, cases), [], []
    for case in cases:
        members = [copy.deepcopy(body) for body, count in case.sets for _ in range(count)]
        for number, member in enumerate(members):
            member["metadata"]["name"] += f"-{number}"
        found = fit_of(ledger, *(job(body, count) for body, count in case.sets))
        foretold.append((case, found, [member["metadata"]["name"] for member in members]))
        pods += members
    actual = outcomes(cluster, pods, [name for _, found, names in foretold if found.verdict == "yes" for name in names])
    wrong = {}
    for case, found, names in foretold:
        placed = sum(bool(actual[name]) for name in names)
        if placed > found.replicas_that_fit or found.verdict == ("no" if placed == len(names) else "yes"):
            wrong[case.name] = found.verdict, found.message, placed
    assert wrong == {}
    verdicts = Counter(found.verdict for _, found, _ in foretold)
    print("gangs:", dict(verdicts))
    assert min(verdicts["yes"], verdicts["no"]) > GANGS / 10 > verdicts["unknown"]
