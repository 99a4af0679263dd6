"""The schedulers that hand cards out in parts, and passthrough: cards, held, available, unhealthy."""

import json

import pytest

from gputracker.scheduling.waiting.pending import pending
from gputracker.scheduling.whole_cards import fit_whole_cards
from hack.builders import GPU, gpu_node, node, pod
from tests.asking import fit_of
from tests.ledgers import account_of, condition, figures, ledger_of, status_of

NUMBER, MEMORY, CORES = (f"volcano.sh/vgpu-{name}" for name in ("number", "memory", "cores"))
CORE, RATIO, SHARED = (f"koordinator.sh/gpu{end}" for end in ("-core", "-memory-ratio", ".shared"))
GPU_MEM, MILLI, COUNT = "aliyun.com/gpu-mem", "alibabacloud.com/gpu-milli", "alibabacloud.com/gpu-count"


def holder(name="p", **annotations):
    body = pod(name).on("a")
    body["metadata"]["annotations"] = annotations
    return body


def labelled(cards=2):
    """Feature discovery's labels, without NVIDIA's device plugin."""
    return gpu_node("a", cards).offers(GPU, 0)


def volcano(base, health=("true", "true"), memory=15360, mode=",hami-core"):
    register = "".join(f"GPU-{at},10,{memory},NVIDIA-Tesla T4,{ok}{mode}:" for at, ok in enumerate(health))
    return base.annotated("volcano.sh/node-vgpu-register", register).offers(NUMBER, 20).offers(CORES, 200)


def on_volcano(listed):
    return holder().asks(NUMBER, 1).annotated("volcano.sh/vgpu-ids-new", listed)


def registered(key, kind, resource, cores=100, slots=4, memory=65536):
    fixed = {"count": slots, "devmem": memory, "devcore": cores, "type": kind, "health": True}
    register = json.dumps([{"id": f"d{at}", "index": at, **fixed} for at in range(2)])
    return node("a").annotated(key, register).offers(resource, 2 * slots)


def ascend(chip):
    return registered(f"hami.io/node-register-Ascend{chip}", f"Ascend{chip}", f"huawei.com/Ascend{chip}", cores=20)


def on_ascend(chip, memory, cores=0):
    listed = f"d1,Ascend{chip},{memory},{cores}:;"
    return holder().asks(f"huawei.com/Ascend{chip}", 1).annotated(f"hami.io/Ascend{chip}-devices-allocated", listed)


def hami():
    return registered("hami.io/node-nvidia-register", "NVIDIA L4", GPU, memory=1000)


def with_init(listed, *, sidecar=False, ended=False):
    init = {"name": "init", "resources": {"limits": {GPU: 1}}} | ({"restartPolicy": "Always"} if sidecar else {})
    body = holder().gpus(1).spec(initContainers=[{"name": "fetch"}, init])
    body["status"]["initContainerStatuses"] = [{"state": {"terminated" if ended else "running": {}}}] * 2
    return body.annotated("hami.io/vgpu-devices-allocated", listed)


def gpushare(memory=30, allocatable=None):
    return node("a").offers(GPU_MEM, memory, allocatable).offers("aliyun.com/gpu-count", 2)


def koordinator(base, healthy=2):
    return base.offers(CORE, 100 * healthy).offers(RATIO, 100 * healthy).offers("koordinator.sh/gpu-memory", "30Gi")


def on_minor(body, *minors):
    return body.annotated(
        "scheduling.koordinator.sh/device-allocated", json.dumps({"gpu": [{"minor": at} for at in minors]})
    )


def open_share():
    return node("a").offers(COUNT, 4).offers(MILLI, 4000).labels({"alibabacloud.com/gpu-card-model": "V100M16"})


def fusion(base):
    return base.offers("tensor-fusion.ai/index_0", 36).offers("tensor-fusion.ai/index_f", 36)


def worker(key, value):
    return holder().asks("tensor-fusion.ai/index_0", 3).annotated(f"tensor-fusion.ai/{key}", value)


T4, VGPU = "nvidia.com/TU104GL_TESLA_T4", "nvidia.com/GRID_T4-4Q"
CASES = {
    "volcano": ([volcano(labelled()), on_volcano("GPU-1,NVIDIA,3840,50:")], (2, 0.5, 1.5, 0)),
    "volcano, the older register and no labels": (
        [volcano(node("a"), mode=""), on_volcano("GPU-0,NVIDIA,3840,0:;GPU-1,NVIDIA,3840,0:")],
        (2, 0.5, 1.5, 0),
    ),
    "volcano, a failed card": ([volcano(labelled(), ("true", "false"))], (2, 0, 1, 1)),
    "volcano, requests alone": ([volcano(labelled()), holder().asks(NUMBER, 2).asks(MEMORY, 3840)], (2, 0.5, 1.5, 0)),
    "volcano, memory in tens": ([volcano(node("a"), memory=1536), on_volcano("GPU-0,NVIDIA,768,0:")], (2, 0.5, 1.5, 0)),
    "volcano has left its register": (
        [volcano(gpu_node("a", 2)).offers(NUMBER, 0).offers(CORES, 0), holder().gpus(1)],
        (2, 1, 1, 0),
    ),
    "volcano has just left": ([volcano(gpu_node("a", 2)).offers(NUMBER, 20, 0), holder().gpus(1)], (2, 1, 1, 0)),
    **{
        f"ascend {chip}": ([ascend(chip), on_ascend(chip, 16384)], (2, 0.25, 1.75, 0))
        for chip in ("310P", "910B", "910B4-1", "910C")
    },
    "ascend's cores are a percentage": ([ascend("910B3"), on_ascend("910B3", 1024, 10)], (2, 0.1, 1.9, 0)),
    "hami on amd": (
        [
            registered("hami.io/node-amd-register", "MI300X", "amd.com/gpu", cores=304),
            holder().asks("amd.com/gpu", 1).annotated("hami.io/amd-devices-allocated", "d0,AMD,1024,152:;"),
        ],
        (2, 0.5, 1.5, 0),
    ),
    "hami, an init container": ([hami(), with_init(";d0,NVIDIA,200,0:;d0,NVIDIA,500,0:;")], (2, 0.5, 1.5, 0)),
    "hami, a larger init container": ([hami(), with_init("d0,NVIDIA,800,0:;d0,NVIDIA,500,0:;")], (2, 0.8, 1.2, 0)),
    "hami, an init container elsewhere": ([hami(), with_init("d1,NVIDIA,200,0:;d0,NVIDIA,500,0:;")], (2, 0.7, 1.3, 0)),
    "hami, an init container that has ended": (
        [hami(), with_init("d0,NVIDIA,800,0:;d0,NVIDIA,500,0:;", ended=True)],
        (2, 0.5, 1.5, 0),
    ),
    "hami, a sidecar": ([hami(), with_init("d0,NVIDIA,200,0:;d0,NVIDIA,500,0:;", sidecar=True)], (2, 0.7, 1.3, 0)),
    "hami before it listed init containers": ([hami(), with_init("d0,NVIDIA,500,0:;", ended=True)], (2, 0.5, 1.5, 0)),
    "gpushare": ([gpushare(), holder().asks(GPU_MEM, 3)], (2, 0.2, 1.8, 0)),
    "gpushare in MiB": ([gpushare(30000), holder().asks(GPU_MEM, 7500)], (2, 0.5, 1.5, 0)),
    "gpushare with cores": (
        [
            gpushare().offers("aliyun.com/gpu-core.percentage", 200),
            holder().asks(GPU_MEM, 3).asks("aliyun.com/gpu-core.percentage", 30),
        ],
        (2, 0.3, 1.7, 0),
    ),
    "gpushare over two cards": (
        [gpushare(), holder().asks(GPU_MEM, 24).labels({"aliyun.com/gpu-count": "2"})],
        (2, 1.6, 0.4, 0),
    ),
    "gpushare blames the idle card": (
        [gpushare(30, 15), holder(ALIYUN_COM_GPU_MEM_IDX="1").asks(GPU_MEM, 3)],
        (2, 0.2, 0.8, 1),
    ),
    "gpushare has left its count": ([gpushare(0).offers(GPU, 2), holder().gpus(1)], (2, 1, 1, 0)),
    "open-gpu-share": ([open_share(), holder(**{MILLI: "250", COUNT: "1"})], (4, 0.25, 3.75, 0)),
    "open-gpu-share, whole cards": ([open_share(), holder(**{MILLI: "1000", COUNT: "3"})], (4, 3, 1, 0)),
    "open-gpu-share, as resources": ([open_share(), holder().asks(MILLI, 460).asks(COUNT, 1)], (4, 0.46, 3.54, 0)),
    "open-gpu-share, by memory": (
        [
            open_share().offers("alibabacloud.com/gpu-mem", "64Gi"),
            holder(**{"alibabacloud.com/gpu-mem": "4Gi", COUNT: "2"}),
        ],
        (4, 0.5, 3.5, 0),
    ),
    "koordinator": ([koordinator(gpu_node("a", 2)), holder().asks(CORE, 20).asks(RATIO, 50)], (2, 0.5, 1.5, 0)),
    "koordinator without labels or plugin": (
        [koordinator(node("a")), holder().asks("koordinator.sh/gpu", 200)],
        (2, 2, 0, 0),
    ),
    "koordinator, by bytes": (
        [koordinator(node("a")), holder().asks("koordinator.sh/gpu-memory", "3Gi")],
        (2, 0.2, 1.8, 0),
    ),
    "koordinator, a total over two cards": (
        [koordinator(labelled()), on_minor(holder().asks(SHARED, 2).asks(RATIO, 60), 0, 1)],
        (2, 0.6, 1.4, 0),
    ),
    "koordinator and a whole card": (
        [koordinator(gpu_node("a", 2)), on_minor(holder().gpus(1), 1), holder("q").asks(RATIO, 25)],
        (2, 1.25, 0.75, 0),
    ),
    "koordinator, a failed card": (
        [koordinator(labelled(), 1), on_minor(holder().asks(RATIO, 50), 1)],
        (2, 0.5, 0.5, 1),
    ),
    "koordinator, a card that only the plugin misses": ([koordinator(gpu_node("a", 2).failing(1))], (2, 0, 1, 1)),
    "passthrough": ([node("a").offers(T4, 4, 3), holder().asks(T4, 1)], (4, 1, 2, 1)),
    "passthrough of what is no card": (
        [node("a").offers("nvidia.com/GH100_H100_SXM5_80GB", 8).offers("nvidia.com/GH100_H100_NVSWITCH", 4)],
        (8, 0, 8, 0),
    ),
    "passthrough under old labels": ([labelled().offers(GPU, 2, 0).offers(T4, 2)], (2, 0, 2, 0)),
    "kata": ([node("a").offers("nvidia.com/pgpu", 2), holder().asks("nvidia.com/pgpu", 1)], (2, 1, 1, 0)),
    "vgpus": ([node("a").offers(VGPU, 8), holder().asks(VGPU, 1)], (2, 0.25, 1.75, 0)),
    "tensorfusion alone": ([fusion(labelled()), worker("vram-request", "3840Mi")], (2, 0.25, 1.75, 0)),
    "tensorfusion without isolation": ([fusion(labelled()), worker("isolation", "shared")], (2, 1, 1, 0)),
    "tensorfusion beside the plugin": (
        [fusion(gpu_node("a", 2)), worker("compute-percent-request", "10"), holder("q").gpus(1)],
        (2, 1.1, 0.9, 0),
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_counts(objects, expected):
    assert figures(account_of(*objects)) == expected
    assert condition(status_of(*objects), "Consistent") == ("True", "SourcesAgree")


@pytest.mark.parametrize(
    ("case", "model", "total", "held"),
    [
        ("volcano, memory in tens", "T4", "32Gi", "8Gi"),
        ("gpushare", None, "30Gi", "3Gi"),
        ("gpushare in MiB", None, "30000Mi", "7500Mi"),
        ("koordinator, a total over two cards", "T4", "30Gi", "9Gi"),
        ("ascend 910C", "Ascend 910C", "128Gi", "16Gi"),
        ("vgpus", "T4", "32Gi", "4Gi"),
    ],
)
def test_memory_is_in_each_schemes_own_unit(case, model, total, held):
    status = status_of(*CASES[case][0])
    assert (status["nodeInfo"].get("gpuModel"), status["totalVRAM"]) == (model, total)
    assert status["allocationDetails"][0]["requests"]["vram"] == held


@pytest.mark.parametrize(
    "objects",
    [
        [gpushare(), holder(ALIYUN_COM_GPU_MEM_IDX="1").asks(GPU_MEM, 3)],
        [
            gpushare(),
            holder(**{"scheduler.framework.gpushare.allocation": '{"0":{"1":1},"1":{"1":2}}'}).asks(GPU_MEM, 3),
        ],
        [open_share(), holder(**{MILLI: "200", COUNT: "1", "alibabacloud.com/gpu-index": "1"})],
        [koordinator(labelled()), on_minor(holder().asks(RATIO, 20), 1)],
    ],
)
def test_the_scheduler_names_the_card(objects):
    (held,) = status_of(*objects)["allocationDetails"]
    assert (held["shares"], held["attribution"]) == ({"1": "1/5"}, "Exact")


# A node with two cards, and how a pod asks for so many fifths of one.
ASKS = {
    "volcano": (volcano(labelled()), lambda body, fifths: body.asks(NUMBER, 1).asks(MEMORY, 3072 * fifths)),
    "gpushare": (gpushare(), lambda body, fifths: body.asks(GPU_MEM, 3 * fifths)),
    "koordinator": (koordinator(labelled()), lambda body, fifths: body.asks(SHARED, 1).asks(RATIO, 20 * fifths)),
    "open-gpu-share": (open_share().offers(COUNT, 2), lambda body, fifths: body.annotated(MILLI, str(200 * fifths))),
    "ascend": (
        ascend("910B"),
        lambda body, fifths: body.asks("huawei.com/Ascend910B", 1).asks("huawei.com/Ascend910B-memory", 13000 * fifths),
    ),
    "tensorfusion": (
        fusion(labelled()),
        lambda body, fifths: body.annotated("tensor-fusion.ai/vram-request", f"{3 * fifths}Gi"),
    ),
}


@pytest.mark.parametrize(("machine", "asks"), ASKS.values(), ids=ASKS)
def test_a_part_must_fit_one_card(machine, asks):
    held = [asks(holder(name), 3) for name in "pq"]
    ledger = ledger_of(machine, *held, asks(pod("large"), 3), asks(pod("small"), 2))
    large, small = pending(ledger, 0)
    assert (large.reason, small.message[:23]) == ("Fragmented", "The pod would fit on a.")
    assert fit_of(ledger, asks(pod("small"), 2)).replicas_that_fit == 2


@pytest.mark.parametrize("scheme", ASKS)
def test_a_whole_card_is_asked_for_in_the_schemes_own_way(scheme):
    machine, asks = ASKS[scheme]
    ledger = ledger_of(machine, asks(holder(), 1))
    assert fit_whole_cards(ledger, 1, 1, "default", ledger.accounts).replicas_that_fit == 1


HAMI = "hami.io/node-nvidia-register", "NVIDIA-Tesla T4"
A10, A10_VGPU = "nvidia.com/GA102GL_A10", "nvidia.com/NVIDIA_A10-12Q"


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([registered(*HAMI, GPU).offers(GPU, 8, 4)], (2, 0, 1, 1)),
        ([volcano(node("a")).offers(NUMBER, 20, 10)], (2, 0, 1, 1)),
        ([registered(*HAMI, "example.com/other").offers("example.com/other", 0)], (2, 0, 0, 2)),
        ([gpu_node("a", 2).offers("nvidia.com/TU104GL_TESLA_T4", 2)], (4, 0, 4, 0)),
        ([node("a").offers(A10, 2, 0).offers(A10_VGPU, 4)], (2, 0, 2, 0)),
        ([node("a").offers(A10, 2).offers(GPU, 8, 0)], (2, 0, 2, 0)),
        ([node("a").offers("amd.com/gpu", 8).offers(RATIO, 800), holder().asks("amd.com/gpu", 2)], (8, 2, 6, 0)),
    ],
)
def test_two_sources_that_speak_of_one_node(objects, expected):
    assert figures(account_of(*objects)) == expected
