"""What `pending` and `fit` tell a person who may see only the namespace `default`."""

import copy
import json
import re
from collections import Counter
from dataclasses import replace

import msgspec
import pytest

from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter
from gputracker.answers.fit import FitAnswer, FitQuestion, WholeCards, answer_fit
from gputracker.answers.own_manifest import ForeignNamespaceError
from gputracker.answers.pending import Pending, PendingQuestion, answer_pending, find_waits
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.errors import UserError
from gputracker.scheduling.effort import TooMuchWorkError
from gputracker.scheduling.waiting.rows import REASON_MEANINGS
from hack.builders import GPU, gpu_node, pod, resource_claim
from hack.job_builders import (
    KAI,
    NOW,
    VOLCANO,
    admitted,
    ago,
    bound_volume,
    cluster_queue,
    flavor,
    job,
    local_queue,
    thing,
    workload,
)
from tests.asking import manifest
from tests.ledgers import ledger_of
from tests.scheduling import test_hidden_causes, test_pending, test_podless, test_true_causes
from tests.scheduling.scheduler_cases import case_of
from tests.scheduling.test_true_causes import quota, with_status

ADMIN, RESEARCHER = Viewer(), Viewer(sees_nodes=False, namespaces=frozenset({"default"}))
HOSTNAME, REQUIRED = "kubernetes.io/hostname", "requiredDuringSchedulingIgnoredDuringExecution"
ADD_NODE = "add a suitable node"
# Every name that the researcher must not read has this word in it.
SECRET = "classified"
NODE, THEIRS = f"{SECRET}-node", f"{SECRET}-team"


def snapshot_of(*objects):
    listed = [{"kind": f"{kind}List", "items": []} for kind in ("PersistentVolumeClaim", "ResourceQuota")]
    return Snapshot(ledger_of(*objects, *listed), NOW)


def waits(snapshot, viewer=RESEARCHER, *, brief=False, **wanted):
    return answer_pending(PendingQuestion(Filter.of(**wanted), brief), viewer, snapshot, find_waits(snapshot))


def fits(snapshot, *bodies, viewer=RESEARCHER, **wanted):
    return answer_fit(FitQuestion(manifest(*bodies), Filter.of(**wanted)), viewer, snapshot)


def mine(cards=1):
    return pod("mine").gpus(cards)


def theirs(cards, name="run"):
    return pod(f"{SECRET}-{name}", THEIRS).gpus(cards)


def kueue(cards):
    return [flavor("any"), cluster_queue("q", {"any": cards}), local_queue("q")]


NO_CLAIM = mine().spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
EXAMPLES = {
    "queue": (
        [*kueue(16), workload(mine(4), 8, "q", ago(60))],
        job(mine(4), 8, "q"),
        "Kueue has given no reason. ",
        "The job asks for 32 cards, and ClusterQueue q allows at most 16 cards in flavor any, so waiting will not "
        "help. Ask for less, or have the quota raised.",
    ),
    "resource": (
        [pod("mine").asks("nvidia.com/gpus", 1)],
        pod("mine").asks("nvidia.com/gpus", 1),
        "",
        "None of 1 node offers nvidia.com/gpus. Did you mean nvidia.com/gpu?",
    ),
    "claim": (
        [NO_CLAIM],
        NO_CLAIM,
        "",
        "The pod's PersistentVolumeClaim data does not exist. Create it, or correct the name.",
    ),
    "quota": (
        [quota(3), job(mine(2))],
        job(mine(2)),
        "The job's next pod is refused. ",
        f"The pod asks for 2 {GPU}, and ResourceQuota cards has 1 {GPU} left of 4 {GPU}. "
        f"End another job in the namespace, or have requests.{GPU} raised.",
    ),
    "memory": (
        [mine().asks("memory", "2Ti")],
        mine().asks("memory", "2Ti"),
        "",
        "The pod asks for 2048 GiB of memory, and the largest node has 512 GiB of memory. "
        f"Ask for less, or {ADD_NODE}.",
    ),
}


@pytest.mark.parametrize(("objects", "body", "preface", "cause"), EXAMPLES.values(), ids=EXAMPLES)
def test_a_researcher_reads_the_full_cause(objects, body, preface, cause):
    snapshot = snapshot_of(gpu_node(NODE, 32), *objects)
    assert [entry.message for entry in waits(snapshot).jobs] == [preface + cause]
    result = fits(snapshot, body).fit
    assert (result.verdict, result.message[: len(cause)]) == ("no", cause)


def test_holders_are_named_only_in_the_namespaces_that_the_viewer_may_see():
    timed = theirs(4).on(NODE).started(NOW).spec(activeDeadlineSeconds=60)
    others = [pod("old").gpus(2).on(NODE), pod("peer", "lab").gpus(1).on(NODE)]
    snapshot = snapshot_of(gpu_node(NODE, 7), timed, *others, mine(4))
    (entry,) = waits(snapshot).jobs
    assert "held by default/Pod/old (2 cards), 2 jobs of other namespaces (4 cards, 1 card)." in entry.message
    assert ([holder.workload for holder in entry.holders], entry.free_at) == (["Pod/old"], ago(-60))
    (entry,) = waits(snapshot, Viewer(namespaces=frozenset({"default", "lab"}))).jobs
    assert "lab/Pod/peer (1 card), a job of another namespace (4 cards)." in entry.message
    (entry,) = waits(snapshot, brief=True).jobs
    assert (entry.message, entry.holders) == (REASON_MEANINGS["InsufficientGPU"], [])


@pytest.mark.parametrize("sees_nodes", [False, True])
@pytest.mark.parametrize("namespaces", [None, frozenset({"default"})])
def test_each_right_shows_its_own_names(sees_nodes, namespaces):
    viewer = Viewer(sees_nodes, namespaces)
    snapshot = snapshot_of(gpu_node(NODE).failing(1), theirs(2).on(NODE), mine(2))
    for answer in (waits(snapshot, viewer), fits(snapshot, mine(2), viewer=viewer)):
        text = msgspec.json.encode(answer).decode()
        assert (NODE in text, THEIRS in text) == (sees_nodes, namespaces is None)
        assert (bool(answer.hidden), "leaves out" in " ".join(answer.notes)) == (viewer != ADMIN,) * 2


def test_a_name_that_is_also_a_word_changes_no_sentence():
    def message(node_name, namespace):
        holder = pod("cards", namespace).gpus(1).asks("cpu", 60).on(node_name)
        return waits(snapshot_of(gpu_node(node_name), holder, mine().asks("cpu", 8))).jobs[0].message

    assert message("a", "node") == message("free", "pod") == message(NODE, THEIRS)
    assert "the node that comes closest has 4 CPUs free" in message("a", "node")


def test_an_empty_list_does_not_confirm_another_tenants_job():
    snapshot = snapshot_of(gpu_node("a"), theirs(1).on("a"), pod("own").gpus(1).on("a"))
    assert waits(snapshot, name=f"{SECRET}*").when_empty == (
        f"Nothing named {SECRET}* waits for cards or holds any in the namespaces that you may see."
    )
    assert THEIRS in waits(snapshot, ADMIN, name=f"{SECRET}*").when_empty
    assert waits(snapshot, name="own").when_empty == "default/Pod/own is not waiting: its pod own holds cards on a."
    assert waits(snapshot, namespace="default").when_empty == "No GPU job is waiting in namespace default."
    assert waits(snapshot, namespace=THEIRS) == waits(snapshot, namespace="nobody")


def node_affinity(kind, key, name):
    terms = [{kind: [{"key": key, "operator": "In", "values": [name]}]}]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def pod_affinity(**where):
    return {"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {}, **where}]}}}


@pytest.mark.parametrize(
    "guess",
    [
        lambda name: {"nodeName": name},
        lambda name: {"nodeSelector": {HOSTNAME: name}},
        lambda name: {"nodeSelector": {"csi.example.com/node": name}},
        lambda name: node_affinity("matchExpressions", HOSTNAME, name),
        lambda name: node_affinity("matchFields", "metadata.name", name),
        lambda name: pod_affinity(namespaces=[name]),
        lambda name: pod_affinity(namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": name}}),
    ],
)
def test_fit_does_not_confirm_a_guessed_name(guess):
    machine = gpu_node("right").labels({HOSTNAME: "right", "csi.example.com/node": "right"})
    snapshot = snapshot_of(machine, pod("p", "right").gpus(1).on("right"))
    bodies = [mine().spec(**guess(name)) for name in ("right", "wrong")]
    assert [fits(snapshot, body, viewer=ADMIN).fit.verdict for body in bodies] == ["yes", "no"]
    right, wrong = (fits(snapshot, body) for body in bodies)
    assert (right, right.fit.verdict) == (wrong, "unknown")


def test_a_filter_does_not_confirm_a_guessed_name():
    snapshot = replace(snapshot_of(gpu_node("right"), theirs(4).on("right"), mine()), pool_names=[THEIRS])
    for field in ("node", "search"):
        assert waits(snapshot, **{field: "right"}) == waits(snapshot, **{field: "wrong"})
    for field in ("node", "search", "namespace", "person"):
        with pytest.raises(UserError, match="only by model and pool"):
            fits(snapshot, mine(), **{field: "right"})
    with pytest.raises(UserError, match=r"^No pool named wrong is known$"):
        fits(snapshot, mine(), pool="wrong")


@pytest.mark.parametrize(
    "body",
    [
        theirs(1),
        thing("v1", "ConfigMap", "c", THEIRS),
        thing("example.com/v1", "Unknown", "c", THEIRS),
        thing("v1", "PersistentVolumeClaim", "c", THEIRS, spec={}),
        thing("v1", "Namespace", THEIRS),
        bound_volume("data", HOSTNAME, NODE)[0],
        cluster_queue("spy", {"any": 0}, cohortName="theirs"),
        local_queue("their-queue"),
        flavor("spy", nodeLabels={HOSTNAME: NODE}),
    ],
    ids=lambda body: body["kind"],
)
def test_a_manifest_may_not_reach_beyond_its_namespaces(body):
    snapshot = snapshot_of(gpu_node(NODE), *kueue(4))
    with pytest.raises(ForeignNamespaceError):
        fits(snapshot, mine(), body)
    assert fits(snapshot, mine(), body, viewer=ADMIN).fit.fits
    assert fits(snapshot, mine(), thing("v1", "Namespace", "default"), local_queue("q")).fit.fits


def test_whole_cards_and_an_allocation_are_checked_too():
    snapshot = snapshot_of(gpu_node(NODE))
    with pytest.raises(ForeignNamespaceError):
        answer_fit(FitQuestion(WholeCards(1, 1, THEIRS), Filter()), RESEARCHER, snapshot)
    with pytest.raises(UserError, match="remove its status"):
        fits(snapshot, mine(), resource_claim("new", NODE, "gpu-0"))


def test_huge_numbers_are_answered_and_huge_work_is_refused():
    snapshot = snapshot_of(*(gpu_node(f"n{at}", 8) for at in range(100)))
    assert fits(snapshot, job(mine(), 2**31 - 1)).fit.replicas_that_fit == 800
    huge = answer_fit(FitQuestion(WholeCards(10**6, 2**31 - 1, "default"), Filter()), RESEARCHER, snapshot)
    assert huge.fit.verdict == "no"
    terms = [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"n": str(at)}}} for at in range(200)]
    with pytest.raises(TooMuchWorkError):
        fits(snapshot, *(job(mine(cards).spec(affinity={"podAffinity": {REQUIRED: terms}})) for cards in range(1, 9)))
    with pytest.raises(UserError, match="from 1 to"):
        answer_fit(FitQuestion(WholeCards(10**400, 1, "default"), Filter()), RESEARCHER, snapshot)


def of_queue_systems():
    """Yields the objects of clusters in which another tenant uses up a queue, or in which a queue is inactive."""
    running = admitted(workload(theirs(3), 1, "q", ago(90), maximumExecutionTimeSeconds=600), "any", 3)
    ahead = workload(theirs(2, "next"), 1, f"{SECRET}-queue", ago(80))
    their_queue = local_queue("q", THEIRS) | {"metadata": {"name": f"{SECRET}-queue", "namespace": THEIRS}}
    waiting = workload(mine(2), 1, "q", ago(60))
    yield [*kueue(4), their_queue, running, ahead, waiting]
    down = [{"type": "Active", "status": "False", "message": f"the flavor of {THEIRS} is missing"}]
    yield [flavor("any"), with_status(cluster_queue("q", {"any": 4}), conditions=down), local_queue("q"), waiting]
    yield [flavor("any", nodeLabels={HOSTNAME: f"{NODE}-gone"}), *kueue(4)[1:], waiting]
    for api, queue, mark in (
        (
            VOLCANO,
            thing(VOLCANO, "Queue", "q", spec={"capability": {GPU: 4}}, status={"allocated": {GPU: 3}}),
            "scheduling.k8s.io/group-name",
        ),
        (
            f"{KAI}/v2alpha2",
            thing(f"{KAI}/v2", "Queue", "q", spec={"resources": {"gpu": {"limit": 4}}}, status={"allocated": {GPU: 3}}),
            "pod-group-name",
        ),
    ):
        spec = {"queue": "q", "minMember": 1}
        groups = [
            thing(api, "PodGroup", SECRET, THEIRS, spec=spec),
            thing(api, "PodGroup", "own", "default", spec=spec),
        ]
        yield [queue, *groups, theirs(3).on(NODE).annotated(mark, SECRET), mine(2).annotated(mark, "own")]


def with_secret_names(objects):
    """Renames the nodes `a` and `b`, and moves the running pods to another tenant, unless they block a rollout."""
    objects = json.loads(json.dumps(objects))
    for body in objects:
        meta, spec = body["metadata"], body.get("spec", {})
        if body["kind"] == "Node" and SECRET not in meta["name"]:
            meta["name"] = meta["labels"][HOSTNAME] = f"{NODE}-{meta['name']}"
        if body["kind"] == "Pod" and spec.get("nodeName"):
            spec["nodeName"] = spec["nodeName"] if SECRET in spec["nodeName"] else f"{NODE}-{spec['nodeName']}"
            if body.get("status", {}).get("phase", "Running") == "Running" and not meta.get("ownerReferences"):
                meta |= {"namespace": THEIRS, "name": f"{SECRET}-{meta['name']}"}
    return objects


def scenarios():
    """Yields the objects of a cluster, and the bodies of a manifest."""
    refused = job(mine())
    refused["kind"], refused["apiVersion"] = "ReplicaSet", "apps/v1"
    with_status(refused, conditions=[{"type": "ReplicaFailure", "status": "True", "message": "a webhook says no"}])
    built = [
        *(case[2] for case in (*test_pending.CASES, *test_true_causes.CASES.values())),
        [gpu_node("a"), gpu_node("b"), theirs(1).on("b"), *test_true_causes.gang(2, 4)],
        *(case[2] for case in test_hidden_causes.OTHER_DEVICES.values()),
        *test_hidden_causes.naming_nodes(),
        [gpu_node("a"), refused],
        *([gpu_node("a"), *case[-1]] for case in test_podless.LISTED.values()),
        [gpu_node("a").tainted("team", THEIRS), mine()],
        [gpu_node("a"), theirs(4).on("a"), gpu_node("b").cordoned(), mine()],
        [gpu_node("a"), theirs(4).on("a"), with_status(mine(), nominatedNodeName=f"{NODE}-a")],
        [
            gpu_node("a"),
            mine().spec(resourceClaims=[{"name": "gpu", "resourceClaimName": "gone"}]),
            {"kind": "ResourceClaim", "metadata": {"name": "other", "namespace": THEIRS}},
        ],
    ]
    for objects in map(with_secret_names, built):
        unbound = [body for body in objects if body["kind"] == "Pod" and "nodeName" not in body["spec"]]
        yield objects, unbound or [mine()]
    for objects in of_queue_systems():
        yield [gpu_node(NODE, 8), *objects], [job(mine(2), 1, "q")]
    for seed in range(120):
        case = case_of(seed, "case", gang=seed % 2)
        text = json.dumps(case.objects).replace("case-n", f"{NODE}-")
        waiting = []
        for body, count in case.sets:
            for at in range(count):
                member = copy.deepcopy(body).labels({"scheduling.x-k8s.io/pod-group": "train"}).of("Job", "train")
                member["metadata"]["name"] += f"-{at}"
                waiting.append(member)
        yield (
            [test_true_causes.CLASS, *with_secret_names(json.loads(text)), *waiting],
            [job(*pod_set) for pod_set in case.sets],
        )


def figures(text):
    """Counts the numbers in a text, apart from those inside secret names."""
    return Counter(re.findall(r"\d+(?:\.\d+)?", re.sub(rf"\S*{SECRET}\S*", "", text)))


def test_no_secret_name_is_shown_and_no_figure_is_lost():
    reasons, named = set(), Counter()
    for objects, bodies in scenarios():
        snapshot = snapshot_of(*objects)
        questions = [FitQuestion(asked, Filter()) for asked in (manifest(*bodies), WholeCards(2, 2, "default"))]
        full, own = (
            [
                waits(snapshot, viewer, namespace="default"),
                *(answer_fit(asked, viewer, snapshot) for asked in questions),
            ]
            for viewer in (ADMIN, RESEARCHER)
        )
        for position, kind in enumerate((Pending, FitAnswer, FitAnswer)):
            encoded = [msgspec.json.encode(answers[position]) for answers in (full, own)]
            assert [msgspec.json.decode(text, type=kind) for text in encoded] == [full[position], own[position]]
            assert re.findall(f".{{0,40}}{SECRET}.{{0,40}}", encoded[1].decode()) == []
            named[position] += SECRET in encoded[0].decode()
        for admins, entry in zip([*full[0].pending, *full[0].jobs], [*own[0].pending, *own[0].jobs], strict=True):
            assert msgspec.structs.replace(admins, message=entry.message, holders=entry.holders) == entry
            assert figures(admins.message) <= figures(entry.message), entry.message
            reasons.add(entry.reason)
        for admins, answer in zip(full[1:], own[1:], strict=True):
            assert (admins.fit.verdict, admins.fit.replicas_that_fit) == (
                answer.fit.verdict,
                answer.fit.replicas_that_fit,
            )
            assert figures(admins.fit.message) <= figures(answer.fit.message), answer.fit.message
    assert reasons == set(REASON_MEANINGS)
    assert min(named.values()) >= 40
