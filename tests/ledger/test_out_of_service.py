"""A node that its platform has taken out of service keeps its holders, and has no free card."""

import json

import pytest

from gputracker.ledger.jobs import Job, PodSet
from gputracker.ledger.pools import totals
from gputracker.scheduling.fit import fit
from hack.builders import GPU, custom, gpu_node, pod
from tests.ledgers import account_of, condition, dump_of, figures, ledger_of, status_of


def deleting(body):
    return body | {"metadata": body["metadata"] | {"deletionTimestamp": "2026-01-02T00:00:00Z"}}


def eks(reason, message=""):
    return gpu_node("a").condition("AcceleratedHardwareReady", "False", reason, message)


def fit_of(*objects, **spec):
    ledger = ledger_of(*objects, pod("new").gpus(1).spec(**spec))
    asking = ledger.pods[None]["default", "new"]
    return fit(ledger_of(*objects), [Job("default", asking.workload, (PodSet(asking, 1),))])


HYPERPOD = "sagemaker.amazonaws.com/node-health-status"
OUT = {
    "being deleted": deleting(gpu_node("a")),
    "Karpenter": gpu_node("a").tainted("karpenter.sh/disrupted"),
    "the autoscaler": gpu_node("a").tainted("ToBeDeletedByClusterAutoscaler", "1767225600"),
    "a spot notice": gpu_node("a").tainted("aws-node-termination-handler/spot-itn", "event"),
    "GKE": gpu_node("a").tainted("cloud.google.com/impending-node-termination"),
    "AKS": gpu_node("a").tainted("remediator.kubernetes.azure.com/unschedulable"),
    "HyperPod": gpu_node("a").tainted(HYPERPOD, "Unschedulable"),
    "HyperPod's label": gpu_node("a").labels({HYPERPOD: "UnschedulablePendingReplacement"}),
    "Kubernetes": gpu_node("a").tainted("node.kubernetes.io/out-of-service", "nodeshutdown", "NoExecute"),
    "disk pressure": gpu_node("a").tainted("node.kubernetes.io/disk-pressure"),
    "a CNI": gpu_node("a").tainted("node.cilium.io/agent-not-ready", "true", "NoExecute"),
    "behind another taint": gpu_node("a").tainted("dedicated", "ml").tainted("amd-gpu-unhealthy"),
    "a condition": gpu_node("a").condition("KernelReady", "False", "ForkFailedOutOfPIDs"),
}


@pytest.mark.parametrize("body", OUT.values(), ids=OUT)
def test_no_card_is_free_and_no_toleration_is_suggested(body):
    holder = pod("p").on("a").gpus(1)
    account, answer = account_of(body, holder), fit_of(body, holder)
    assert (figures(account), totals([account]).out_of_service) == ((4, 1, 0, 0), 3)
    assert condition(status_of(body), "Schedulable")[0] == "False"
    assert (answer.verdict, "in service" in answer.message, "tolerat" in answer.message) == ("no", True, False)


IN = {
    "a soft taint": gpu_node("a").tainted("karpenter.sh/disrupted", effect="PreferNoSchedule"),
    "the usual GPU taint": gpu_node("a").tainted(GPU, "present"),
    "a sound HyperPod node": gpu_node("a").labels({HYPERPOD: "Schedulable"}),
    "a sound condition": gpu_node("a").condition("KernelReady", "True").condition("GPUMissing", "Unknown"),
}


@pytest.mark.parametrize("body", IN.values(), ids=IN)
def test_other_signs_leave_a_node_in_service(body):
    assert totals([account_of(body)]).schedulable == 4


def test_a_pod_that_tolerates_everything_gets_no_plain_yes_from_such_a_node():
    everything = [{"operator": "Exists"}]
    answer = fit_of(OUT["Karpenter"], tolerations=everything)
    assert (answer.verdict, "out of service" in " ".join(answer.not_judged)) == ("unknown", True)
    assert fit_of(OUT["being deleted"], tolerations=everything).verdict == "no"


@pytest.mark.parametrize(
    ("body", "is_fatal"),
    [
        (eks("NvidiaXID79Error", "detected XID-79 on the instance"), True),
        (eks("NvidiaDoubleBitError"), True),
        (eks("NvidiaDeviceCountMismatch"), True),
        (eks("AReasonOfALaterRelease"), True),
        (eks("DCGMError", "detected XID-48 on the instance; failed to initialize DCGM"), True),
        (eks("NvidiaXID13Error", "detected XID-79 on the instance; detected XID-13 on the instance"), True),
        (eks("NvidiaXID13Error", "detected XID-13 on the instance"), False),
        (eks("NvidiaXID63Error"), False),
        (eks("NvidiaXID999Warning", "detected unknown XID-999 on the instance"), False),
        (eks("NvidiaThermalError"), False),
        (eks("DCGMError", "failed to initialize DCGM"), False),
        (gpu_node("a").condition("XidCriticalError", "True", '{"79":true}'), True),
        (gpu_node("a").condition("XidCriticalError", "True", '{"63":true}'), False),
    ],
)
def test_a_health_agents_condition_is_fatal_or_not_by_its_reason(body, is_fatal):
    assert figures(account_of(body)) == ((4, 0, 0, 1) if is_fatal else (4, 0, 4, 0))
    assert condition(status_of(body), "Degraded")[0] == str(is_fatal)


def test_status_says_which_cards_need_a_toleration_and_where_faults_are_unknown(cli):
    fleet = [
        gpu_node("team").tainted("dedicated", "ml"),
        gpu_node("usual").tainted(GPU),
        OUT["HyperPod"],
        pod("web").on("a"),
    ]
    written = [custom("GPUNode", name) | {"status": {"phase": "Running"}} for name in ("a", "team")]
    done = cli("status", "-f", "-", "-o", "json", stdin=json.dumps(dump_of(*fleet, *written)).encode())
    assert [json.loads(done.out)[f"{key}GPUs"] for key in ("schedulable", "needToleration", "outOfService")] == [
        8,
        4,
        4,
    ]
    assert "toleration for dedicated=ml:NoSchedule to use 4 of the free cards (on team)" in done.err
    assert "Faults are unknown for usual," in done.err
