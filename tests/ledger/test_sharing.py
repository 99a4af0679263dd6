"""Each row of the sharing table, and each kind of trouble: cards, held, available, unhealthy."""

import json
from fractions import Fraction

import pytest

from gputracker.ledger.settings import ResourceRow, Settings
from hack.builders import GPU, dra_device, gpu_node, node, pod, resource_claim, resource_slice
from tests.ledgers import account_of, condition, figures, message, status_of

A100 = ("NVIDIA-A100-SXM4-80GB", 81920)
REGISTER, ALLOCATED = "hami.io/node-nvidia-register", "hami.io/vgpu-devices-allocated"
GIB = 2**30


def holder(resource=GPU, units=1, name="p"):
    return pod(name).on("a").asks(resource, units)


def mig_single(slices, profile="1g.10gb", product=A100[0]):
    return gpu_node("a", slices, f"{product}-MIG-{profile}", 9728).labels({"nvidia.com/mig.strategy": "single"})


def hami(register, cards=2):
    return gpu_node("a", cards).offers(GPU, 10 * cards).annotated(REGISTER, register)


def hami_text(*health, mib=15360):
    return "".join(f"GPU-{at},10,{mib},100,NVIDIA-Tesla T4,0,{ok}:" for at, ok in enumerate(health))


def hami_json(cards):
    fixed = {"count": 10, "devmem": 15360, "devcore": 100, "type": "NVIDIA-Tesla T4", "health": True}
    return json.dumps([{"id": f"GPU-{at}", "index": at, **fixed} for at in range(cards)])


def on_hami(allocation):
    return holder().annotated(ALLOCATED, allocation)


def amd(cards):
    return node("a").labels(
        {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "beta.amd.com/gpu.device-id.74a1": str(cards)}
    )


def whole_card(index):
    return dra_device(f"gpu-{index}", "80Gi", uuid=f"GPU-{index}", productName="NVIDIA A100-SXM4-80GB")


def mig_device(index, profile):
    return dra_device(f"gpu-{index}-mig-{profile[0]}", "40Gi", parentUUID=f"GPU-{index}", profile=profile)


def claiming(name, claim="c"):
    return pod(name).on("a").claims(claim)


def reservation(group):
    labels = {"app": "kai-resource-reservation", "runai-gpu-group": group}
    return pod(f"keep-{group}", "kai-resource-reservation").on("a").gpus(1).labels(labels)


GKE = {"cloud.google.com/gke-accelerator": "nvidia-l4", "cloud.google.com/gke-accelerator-count": "2"}
GKE_SHARED = {
    "cloud.google.com/gke-gpu-sharing-strategy": "time-sharing",
    "cloud.google.com/gke-max-shared-clients-per-gpu": "3",
}
CASES = {
    "whole": ([gpu_node("a", 8), holder(units=3)], (8, 3, 5, 0)),
    "capacity alone": ([node("a").offers(GPU, 2), holder()], (2, 1, 1, 0)),
    "time slicing": ([gpu_node("a", 2).time_sliced(4), holder(units=3)], (2, 0.75, 1.25, 0)),
    "mps": ([gpu_node("a", 1).time_sliced(10, "mps"), holder(units=2)], (1, 0.2, 0.8, 0)),
    "renamed": (
        [gpu_node("a", 2).offers(GPU, 0).offers(f"{GPU}.shared", 16), holder(f"{GPU}.shared", 4)],
        (2, 0.5, 1.5, 0),
    ),
    "renamed, the old name lingering": ([gpu_node("a", 2).offers(GPU, 2, 0).offers(f"{GPU}.shared", 8)], (2, 0, 2, 0)),
    "some cards renamed": ([gpu_node("a", 4).offers(GPU, 2).offers(f"{GPU}.shared", 8), holder()], (4, 1, 3, 0)),
    "a sliced card lost": ([gpu_node("a", 4).time_sliced(4).failing(4)], (4, 0, 3, 1)),
    "a sliced card off the bus": ([gpu_node("a", 4).time_sliced(4).offers(GPU, 12)], (4, 0, 3, 1)),
    "mig single": ([mig_single(21), holder(units=2)], (3, 0.286, 2.714, 0)),
    "mig single strands a slice": ([mig_single(4, "3g.40gb"), holder()], (2, 0.429, 1.286, 0)),
    "mig single on an A30": ([mig_single(8, "1g.6gb", "NVIDIA-A30"), holder()], (2, 0.25, 1.75, 0)),
    "mig single, time-sliced": ([mig_single(7).time_sliced(2), holder()], (1, 0.071, 0.929, 0)),
    "mig mixed": (
        [gpu_node("a", 2, *A100).mig({"3g.40gb": 1, "2g.20gb": 2}, whole=1), holder("nvidia.com/mig-3g.40gb")],
        (2, 0.429, 1.571, 0),
    ),
    "leftover mig at 0": ([gpu_node("a", 2, *A100).offers("nvidia.com/mig-1g.10gb", 0)], (2, 0, 2, 0)),
    "hami, text": ([hami(hami_text("true", "true")), on_hami("GPU-1,NVIDIA,3840,50:;")], (2, 0.5, 1.5, 0)),
    "hami, json": ([hami(hami_json(2)), on_hami("GPU-0,NVIDIA,7680,10:GPU-1,NVIDIA,3840,0:;")], (2, 0.75, 1.25, 0)),
    "hami, a failed card": ([hami(hami_text("true", "false"))], (2, 0, 1, 1)),
    "hami, requests alone": ([hami(hami_json(2)), holder().asks("nvidia.com/gpumem", 3840)], (2, 0.25, 1.75, 0)),
    "amd": ([amd(8).offers("amd.com/gpu", 8), holder("amd.com/gpu", 2)], (8, 2, 6, 0)),
    "amd partitions": ([amd(8).offers("amd.com/gpu", 64), holder("amd.com/gpu", 2)], (8, 0.25, 7.75, 0)),
    "amd named partitions": ([amd(2).offers("amd.com/cpx_nps4", 16), holder("amd.com/cpx_nps4", 4)], (2, 0.5, 1.5, 0)),
    "intel shared": (
        [
            node("a").labels({"gpu.intel.com/device.count": "2"}).offers("gpu.intel.com/i915", 20),
            holder("gpu.intel.com/i915", 1),
        ],
        (2, 0.1, 1.9, 0),
    ),
    "dra": (
        [
            node("a"),
            resource_slice("a", [whole_card(0), whole_card(1)]),
            resource_claim("c", "a", "gpu-1"),
            claiming("p"),
        ],
        (2, 1, 1, 0),
    ),
    "dra, a shared claim counts once": (
        [node("a"), resource_slice("a", [whole_card(0)]), resource_claim("c", "a", "gpu-0"), *map(claiming, "pqr")],
        (1, 1, 0, 0),
    ),
    "dra, whole and as mig": (
        [
            node("a"),
            resource_slice("a", [whole_card(0), mig_device(0, "3g.40gb"), mig_device(0, "4g.40gb")]),
            resource_claim("c", "a", "gpu-0-mig-3"),
            claiming("p"),
        ],
        (1, 0.429, 0.571, 0),
    ),
    "dra, the newest generation": (
        [node("a"), resource_slice("a", [whole_card(0), whole_card(1)]), resource_slice("a", [whole_card(0)], 2)],
        (1, 0, 1, 0),
    ),
    "dra, admin access": (
        [
            node("a"),
            resource_slice("a", [whole_card(0)]),
            resource_claim("c", "a", "gpu-0", adminAccess=True),
            claiming("p"),
        ],
        (1, 0, 1, 0),
    ),
    "dra beside the device plugin": ([gpu_node("a", 1, *A100), resource_slice("a", [whole_card(0)])], (1, 0, 1, 0)),
    "kai": (
        [gpu_node("a", 2), reservation("g"), pod("p").on("a").fraction(0.3).labels({"runai-gpu-group": "g"})],
        (2, 0.3, 1.7, 0),
    ),
    "kai by memory": ([gpu_node("a", 1), pod("p").on("a").annotated("gpu-memory", "3840")], (1, 0.25, 0.75, 0)),
    "tensorfusion takes the larger part": (
        [
            gpu_node("a", 1),
            pod("p")
            .on("a")
            .annotated("tensor-fusion.ai/vram-request", "3Gi")
            .annotated("tensor-fusion.ai/tflops-request", "32.5"),
        ],
        (1, 0.5, 0.5, 0),
    ),
    "gke, time-shared": ([node("a").labels(GKE | GKE_SHARED).offers(GPU, 6), holder()], (2, 0.333, 1.667, 0)),
    "gke before the driver": ([node("a").labels(GKE)], (2, 0, 0, 2)),
    "a table row": ([node("a").offers("huawei.com/Ascend910", 8), holder("huawei.com/Ascend910", 2)], (8, 2, 6, 0)),
    "a card off the bus": ([gpu_node("a", 8).offers(GPU, 7), holder()], (8, 1, 6, 1)),
    "a card failed while held": ([gpu_node("a", 4).failing(1), holder(units=4)], (4, 4, 0, 1)),
    "more held than exists": ([gpu_node("a", 2), holder(units=5)], (2, 5, 0, 0)),
    "mixed models": ([gpu_node("a", 1).offers(GPU, 4)], (4, 0, 4, 0)),
    "empty labels": ([gpu_node("a", 2).labels({f"{GPU}.count": "", f"{GPU}.replicas": ""})], (2, 0, 2, 0)),
    "a finished pod": ([gpu_node("a", 2), pod("p").on("a", "Succeeded").gpus(2)], (2, 0, 2, 0)),
    "a pod bound but not started": ([gpu_node("a", 2), pod("p").on("a", "Pending").gpus(2)], (2, 2, 0, 0)),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_counts(objects, expected):
    assert figures(account_of(*objects)) == expected


def test_init_containers_run_alone_and_sidecars_add_up():
    def container(name, units, **more):
        return {"name": name, "resources": {"limits": {GPU: units}}, **more}

    sidecar = container("sidecar", 1, restartPolicy="Always")
    for inits, held in (([container("a", 4), sidecar], 4), ([sidecar, container("a", 4)], 5), ([sidecar], 3)):
        assert account_of(gpu_node("a", 8), holder(units=2).spec(initContainers=inits)).allocated.gpus == held


def test_shares_are_exact():
    pods = [holder(name=f"p{number}") for number in range(3)]
    account = account_of(gpu_node("a", 1).time_sliced(3), *pods)
    assert [one.request.gpus for one in account.holdings] == [Fraction(1, 3)] * 3
    assert (account.allocated.gpus, account.available.gpus) == (1, 0)


@pytest.mark.parametrize(("strategy", "limit"), [("time-slicing", "15Gi"), ("mps", "3840Mi")])
def test_only_a_time_slice_may_use_the_whole_card(strategy, limit):
    (held,) = status_of(gpu_node("a", 1).time_sliced(4, strategy), holder())["allocationDetails"]
    assert (held["requests"]["vram"], held["limits"]["vram"]) == ("3840Mi", limit)


def test_a_limit_does_not_depend_on_the_cards_that_slices_are_guessed_to_be_on():
    pods = [holder(units=3, name="p"), holder(units=3, name="q"), holder(units=5, name="r")]
    details = status_of(gpu_node("a", 3).time_sliced(4), *pods)["allocationDetails"]
    assert [(len(one["devices"]), one["limits"]["vram"]) for one in details] == [(1, "15Gi"), (2, "15Gi"), (2, "30Gi")]


def test_hami_names_the_card_and_the_labels_give_its_memory():
    status = status_of(hami(hami_text("true", "true", mib=30720)), on_hami("GPU-1,NVIDIA,15360,0:;"))
    (held,) = status["allocationDetails"]
    assert (status["totalVRAM"], held["gpus"], held["devices"], held["attribution"]) == (
        "30Gi",
        0.5,
        ["GPU-1"],
        "Exact",
    )


def test_pods_of_one_kai_group_share_a_card():
    members = [pod(name).on("a").fraction(0.2).labels({"runai-gpu-group": name[0]}) for name in ("g1", "g2", "h1")]
    g1, g2, h1 = account_of(gpu_node("a", 4), reservation("g"), reservation("h"), *members).holdings
    assert g1.shares == g2.shares != h1.shares


@pytest.mark.parametrize(
    ("labels", "model", "vram"),
    [
        (GKE, "L4", "48Gi"),
        (
            {"karpenter.k8s.aws/instance-gpu-name": "a10g", "karpenter.k8s.aws/instance-gpu-memory": "22888"},
            "A10G",
            "45776Mi",
        ),
        ({"eks.amazonaws.com/instance-gpu-name": "t4"}, "T4", "32Gi"),
        ({"karpenter.azure.com/sku-gpu-name": "V100S"}, "V100S PCIe", "64Gi"),
        ({f"{GPU}.product": "Tesla-T4", f"{GPU}.memory": str(15 * GIB)}, "T4", "30Gi"),
    ],
)
def test_model_and_memory_come_from_whichever_labels_there_are(labels, model, vram):
    status = status_of(node("a").labels(labels).offers(GPU, 2))
    assert (status["nodeInfo"]["gpuModel"], status["totalVRAM"]) == (model, vram)


def test_unknown_is_left_out():
    status = status_of(node("a").offers(GPU, 2))
    assert not {"totalVRAM", "availableVRAM", "totalTFlops", "virtualVRAM"} & status.keys()
    assert condition(status, "Identified") == ("False", "UnknownModel")


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([gpu_node("a", 2).labels({f"{GPU}.count": "eight"})], "count=eight"),
        ([gpu_node("a", 2).labels({f"{GPU}.count": "99999"})], "99999 cards"),
        ([gpu_node("a", 2).labels({f"{GPU}.memory": "lots"})], "memory=lots"),
    ],
)
def test_a_label_that_cannot_be_read_is_named_and_changes_no_count(objects, cause):
    status = status_of(*objects)
    assert (status["totalGPUs"], status["availableGPUs"]) == (2, 2)
    assert condition(status, "Consistent")[0] == "False"
    assert cause in message(status, "Consistent")


@pytest.mark.parametrize(
    ("objects", "cause", "free"),
    [
        ([gpu_node("a", 2).annotated(REGISTER, "[{")], REGISTER, 0),
        ([gpu_node("a", 2).annotated(REGISTER, f"GPU-0,10,{'9' * 400},100,T4,0,true:")], REGISTER, 0),
        *(
            ([gpu_node("a", 2), pod("p").on("a").fraction(text)], "default/p", 1)
            for text in ("half", "1e999999", "NaN")
        ),
        ([gpu_node("a", 2), pod("p").on("a").fraction(1).annotated("gpu-fraction-num-devices", "x")], "default/p", 0),
    ],
)
def test_an_annotation_that_cannot_be_read_is_named_and_its_cards_are_not_free(objects, cause, free):
    status = status_of(*objects)
    assert (status["totalGPUs"], status["availableGPUs"], condition(status, "Consistent")[0]) == (2, free, "False")
    assert cause in message(status, "Consistent")


def test_only_a_pod_in_a_reservation_namespace_is_a_reservation():
    objects = gpu_node("a", 2), pod("p", "kai").on("a").gpus(1).labels({"app": "kai-resource-reservation"})
    assert figures(account_of(*objects)) == (2, 1, 1, 0)
    assert figures(account_of(*objects, settings=Settings(reservation_namespaces=("kai",)))) == (2, 0, 1, 0)


def test_a_configured_resource_counts():
    objects = node("a").offers("example.com/npu", 8), holder("example.com/npu", 1)
    assert account_of(*objects).uncounted == ("example.com/npu",)
    settings = Settings(resources=(ResourceRow("example.com/npu", units_per_card=4),))
    assert figures(account_of(*objects, settings=settings)) == (2, 0.25, 1.75, 0)
