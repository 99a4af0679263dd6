"""Each kind of job comes to the pods that its controller would make."""

import json

import pytest

from hack.builders import gpu_node, pod
from hack.job_builders import job, template, thing
from tests.asking import fit_of, manifest
from tests.ledgers import ledger_of

CARDS, NONE = template(pod("p").gpus(2)), template(pod("p"))
RAY = {
    "headGroupSpec": {"template": NONE},
    "workerGroupSpecs": [{"replicas": 1, "minReplicas": 2, "numOfHosts": 2, "template": CARDS}],
}
ROLES = {"Master": {"template": CARDS}, "Worker": {"replicas": 3, "template": CARDS}}
# Its spec, and how many pods without cards and with cards it has.
KINDS = {
    "batch/v1 Job": ({"parallelism": 9, "completions": 4, "template": CARDS}, 0, 4),
    "batch/v1 CronJob": ({"jobTemplate": {"spec": {"parallelism": 4, "template": CARDS}}}, 0, 4),
    "jobset.x-k8s.io/v1alpha2 JobSet": (
        {"replicatedJobs": [{"replicas": 2, "template": {"spec": {"parallelism": 2, "template": CARDS}}}]},
        0,
        4,
    ),
    "leaderworkerset.x-k8s.io/v1 LeaderWorkerSet": (
        {"replicas": 2, "leaderWorkerTemplate": {"size": 3, "leaderTemplate": NONE, "workerTemplate": CARDS}},
        2,
        4,
    ),
    "kubeflow.org/v1 PyTorchJob": ({"pytorchReplicaSpecs": ROLES}, 0, 4),
    "kubeflow.org/v1 TFJob": ({"tfReplicaSpecs": ROLES}, 0, 4),
    "kubeflow.org/v2beta1 MPIJob": (
        {"mpiReplicaSpecs": {"Launcher": {"template": NONE}, "Worker": {"replicas": 4, "template": CARDS}}},
        1,
        4,
    ),
    "ray.io/v1 RayCluster": (RAY, 1, 4),
    "ray.io/v1 RayJob": ({"rayClusterSpec": RAY}, 2, 4),
    "batch.volcano.sh/v1alpha1 Job": ({"minAvailable": 4, "tasks": [{"replicas": 6, "template": CARDS}]}, 0, 4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_all_pod_sets_must_fit(kind):
    spec, plain, with_cards = KINDS[kind]
    body = thing(*kind.split(), "train", spec=spec)
    roomy, tight = (fit_of(ledger_of(gpu_node("a", cards)), body) for cards in (2 * with_cards, 2 * with_cards - 1))
    assert (roomy.fits, roomy.replicas, tight.verdict) == (True, plain + with_cards, "no")


def test_another_schedulers_yes_is_unknown():
    found = fit_of(ledger_of(gpu_node("a")), pod("p").gpus(1).spec(schedulerName="volcano"))
    assert (found.fits, found.verdict, "the rules of volcano" in found.not_judged) == (True, "unknown", True)


def test_the_documents_of_a_file_are_placed_together():
    first, second, ledger = job(pod("first").gpus(3)), job(pod("second").gpus(2)), ledger_of(gpu_node("a"))
    assert [fit_of(ledger, *jobs).verdict for jobs in ([first], [second], [first, second])] == ["yes", "yes", "no"]


def test_no_kind_is_skipped_in_silence(cli, tmp_path):
    others = thing("v1", "Service", "web"), thing("example.com/v1", "SparkApplication", "etl")
    assert manifest(job(pod("p").gpus(1)), *others).podless == ("Service/web",)
    (tmp_path / "dump").write_text(json.dumps({"kind": "List", "items": [gpu_node("a"), pod("web")]}))
    typed = "\n---\n".join(map(json.dumps, (job(pod("p").gpus(1)), *others))).encode()
    done, strict = (
        cli("fit", "-", "-f", tmp_path / "dump", "-o", "json", *flag, stdin=typed) for flag in ([], ["--strict"])
    )
    assert (done.returncode, strict.returncode, json.loads(done.out)["verdict"]) == (0, 3, "unknown")
    assert "SparkApplication/etl" in done.out
    assert "Service/web" in done.err


@pytest.mark.parametrize(
    ("owner", "labels", "named"),
    [
        (("RayCluster", "tune-x7k2p", "ray.io/v1"), {}, "RayJob/tune"),
        (("RayCluster", "own", "ray.io/v1"), {}, "RayCluster/own"),
        (("Job", "llm-workers-0"), {"jobset.sigs.k8s.io/jobset-name": "llm"}, "JobSet/llm"),
        (("StatefulSet", "vllm-0"), {"leaderworkerset.sigs.k8s.io/name": "vllm"}, "LeaderWorkerSet/vllm"),
    ],
)
def test_a_holder_is_named_for_what_its_user_made(owner, labels, named):
    generated = thing("ray.io/v1", "RayCluster", "tune-x7k2p", "default")
    generated["metadata"]["ownerReferences"] = pod("p").of("RayJob", "tune", "ray.io/v1")["metadata"]["ownerReferences"]
    ledger = ledger_of(gpu_node("a"), pod("p").on("a").gpus(1).of(*owner).labels(labels), generated)
    assert [str(one.pod.workload) for one in ledger.accounts["a"].holdings] == [named]
