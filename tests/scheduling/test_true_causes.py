"""Waits whose first explanation is the wrong one."""

import pytest

from gputracker.scheduling.waiting.rows import by_job
from gputracker.scheduling.whole_cards import fit_whole_cards
from hack.builders import GPU, dra_device, gpu_node, node, pod, resource_slice
from hack.job_builders import NOW, ago, bound_volume, claim_template, device_class, job, thing
from tests.asking import fit_of, waits_of
from tests.ledgers import ledger_of

DRA = [node("a"), resource_slice("a", [dra_device("gpu-0", "16Gi", type="gpu")]), pod("web")]
CLASS = device_class("gpu.nvidia.com", "device.driver == 'gpu.nvidia.com'")


def asking(cards=1, name="job"):
    return pod(name).gpus(cards)


def holder(name, node_name, cards):
    return pod(name).on(node_name).gpus(cards)


def with_status(body, **status):
    body["status"] = body.get("status", {}) | status
    return body


def refused(body, message):
    return with_status(body, conditions=[{"type": "PodScheduled", "status": "False", "message": message}])


def bound(seconds, reason):
    scheduled = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": ago(seconds)}]
    states = [{"name": "main", "state": {"waiting": {"reason": reason}}}]
    return with_status(asking().on("a", "Pending"), conditions=scheduled, containerStatuses=states)


def gang(size, cards):
    marks = {"scheduling.x-k8s.io/pod-group": "train"}
    return [asking(cards, f"train-{at}").labels(marks).of("Job", "train") for at in range(size)]


def quota(used):
    hard = {f"requests.{GPU}": 4}
    return thing(
        "v1",
        "ResourceQuota",
        "cards",
        "default",
        spec={"hard": hard},
        status={"hard": hard, "used": {f"requests.{GPU}": used}},
    )


NEW_REVISION = asking(4).of("ReplicaSet", "serve-5c6d7f8b9").labels({"pod-template-hash": "5c6d7f8b9"})
ON_VOLUME = asking().spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
CASES = {
    "broken cards": ("InsufficientGPU", "unhealthy", [gpu_node("a").failing(2), asking(3)]),
    "no plugin": (
        "PluginMissing",
        "no device plugin",
        [gpu_node("a").offers(GPU, 0), gpu_node("b"), holder("p", "b", 4), asking()],
    ),
    "own old pod": (
        "RolloutBlocked",
        "maxSurge",
        [gpu_node("a"), holder("p", "a", 4).of("Deployment", "serve"), NEW_REVISION],
    ),
    "scheduler knows more": ("Other", 'says: "no licence"', [gpu_node("a"), refused(asking(), "no licence")]),
    "sliced": ("TooLarge", "slices that make 1 card", [gpu_node("a", 1).time_sliced(12), asking(16)]),
    "sliced beside whole": (
        "TooLarge",
        "the largest node has 8 cards",
        [gpu_node("a", 1).time_sliced(12), gpu_node("b", 8), asking(16)],
    ),
    "narrowed": (
        "TooLarge",
        "matches pool=small",
        [gpu_node("a", 8), gpu_node("b", 2).labels({"pool": "small"}), asking(4).spec(nodeSelector={"pool": "small"})],
    ),
    "volume": ("Volume", "data", [gpu_node("a"), *bound_volume("data", "zone", "b"), ON_VOLUME]),
    "no card size": (
        "NodeSelector",
        f"{GPU}.memory",
        [gpu_node("a", product="Unheard-Of", mib=None), pod("job").annotated("gpu-memory", "2000")],
    ),
    "never starts": ("NotStarted", "kubectl describe pod", [gpu_node("a"), bound(600, "ContainerCreating")]),
    "no image": ("NotStarted", "Correct the image", [gpu_node("a"), bound(5, "ImagePullBackOff")]),
    "rejected": (
        "Rejected",
        "GPU is lost",
        [
            gpu_node("a"),
            with_status(asking().on("a", "Failed"), reason="UnexpectedAdmissionError", message="GPU is lost"),
        ],
    ),
    "node leaves": ("Taint", "a is leaving", [gpu_node("a").tainted("ToBeDeletedByClusterAutoscaler"), asking()]),
    "quota": ("Quota", "cards", [gpu_node("a"), quota(3), job(asking(2))]),
    "suspended": ("Suspended", "spec.suspend", [gpu_node("a"), job(asking(2), suspend=True)]),
}


@pytest.mark.parametrize(("reason", "words", "objects"), CASES.values(), ids=CASES)
def test_the_true_cause(reason, words, objects):
    (found,) = waits_of(*objects)
    assert (found.reason, words in found.message) == (reason, True), found.message
    assert not any(wrong in found.message for wrong in ("Wait for another job", "would fit", "held by"))


def test_a_jobs_row_does_not_pass_off_one_pods_room_as_its_own():
    (found,) = by_job(waits_of(gpu_node("a"), *(asking(4, name).of("Job", "sweep") for name in "pq")))
    assert (found.gpus, found.message.startswith("The job has 2 waiting pods. For p: The pod would fit")) == (8, True)


def test_the_pods_of_a_training_job_are_a_gang():
    workers = [
        asking(4, name).labels({"training.kubeflow.org/job-name": "train"}).of("PyTorchJob", "train", "kubeflow.org/v1")
        for name in "pq"
    ]
    assert [one.reason for one in waits_of(gpu_node("a"), *workers)] == ["Gang", "Gang"]


def test_a_failed_card_does_not_hide_a_holder_whose_end_would_help():
    (found,) = waits_of(gpu_node("a").failing(1), holder("p", "a", 2), asking(2))
    assert ("1 is unhealthy" in found.message, [str(one.workload) for one in found.holders]) == (True, ["Pod/p"])


def test_a_pod_that_is_starting_is_not_listed():
    assert waits_of(gpu_node("a"), bound(30, "ContainerCreating")) == []


def test_one_member_does_not_fit_where_its_gang_does_not():
    rows = waits_of(gpu_node("a"), gpu_node("b"), holder("p", "b", 1), *gang(2, 4))
    (found,) = by_job(rows)
    assert (len(rows), found.name, found.reason, found.gpus) == (2, "train", "Gang", 8)
    assert ("would fit" in found.message, [str(one.workload) for one in found.holders]) == (False, ["Pod/p"])


@pytest.mark.parametrize(("cards", "seconds"), [(1, 100), (2, 200), (3, None)])
def test_cards_are_free_when_enough_deadlines_have_passed(cards, seconds):
    timed = [holder(f"p{n}", "a", 1).started(NOW).spec(activeDeadlineSeconds=n) for n in (200, 100)]
    (found,) = waits_of(gpu_node("a"), *timed, holder("endless", "a", 2), asking(cards))
    assert found.free_at == (seconds and NOW + seconds)


@pytest.mark.parametrize(
    ("objects", "fits"), [([gpu_node("a", 1).time_sliced(4), pod("web")], False), ([*DRA, CLASS], True), (DRA, True)]
)
def test_whole_cards_need_no_device_plugin(objects, fits):
    ledger = ledger_of(*objects)
    found = fit_whole_cards(ledger, 1, 1, "default", ledger.accounts)
    assert (found.fits, "plugin" in found.message) == (fits, False)


def test_a_claims_own_selector_is_not_judged():
    picky = claim_template("one", "gpu.nvidia.com", selectors=[{"cel": {"expression": "device.attributes.size() > 9"}}])
    claiming = pod("job").spec(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
    templates = claim_template("one", "gpu.nvidia.com"), picky, claim_template("one", "gpu.nvidia.com", 2)
    assert [fit_of(ledger_of(*DRA, CLASS), one, claiming).verdict for one in templates] == ["yes", "unknown", "no"]


@pytest.mark.parametrize("closed", [False, True])
def test_room_on_another_model_is_named_only_on_a_node_that_takes_pods(closed):
    other = gpu_node("b", 4, "NVIDIA-L4", None)
    picky = asking(2, "picky").spec(nodeSelector={f"{GPU}.product": "Tesla-T4"})
    (waiting,) = waits_of(gpu_node("a"), pod("holder").on("a").gpus(4), other.cordoned() if closed else other, picky)
    assert ("There is room on b" in waiting.message) is not closed
