"""A small, made-up fleet in which every answer has something to say."""

import functools
import uuid
from datetime import date, timedelta

from hack import job_builders as jobs
from hack.builders import GPU, Json, PodBody, custom, gpu_node, node, pod

NAMESPACES = ("research", "serving", "notebooks")
_A100, _H100 = ("NVIDIA-A100-SXM4-80GB", 81920), ("NVIDIA-H100-80GB-HBM3", 81559)
_PRICES = {
    **dict.fromkeys(("h100-1", "h100-2"), "32.00"),
    **dict.fromkeys(("l4-1", "l4-2"), "2.40"),
    "a100-1": "12.00",
    "a100-mig": "6.00",
    "l40s-1": "8.00",
}
_PEOPLE = {
    **dict.fromkeys(("pretrain", "giant"), "user-a"),
    "sweep": "user-d",
    **dict.fromkeys(("finetune", "simulate", "evaluate", "distill"), "user-b"),
    **dict.fromkeys(("lab", "forgotten"), "user-c"),
}
# The other jobs of the namespace research are the team language's. Each other namespace is one team.
_OF_SCIENCE = ("simulate", "preprocess", "evaluate")
MISSING_IMAGE = "example.invalid/rerank:no-such-tag"
_PCI_BUSES = ("18", "2A", "3A", "5D", "9A", "AB", "BA", "DB")
# Each node's block and rack. The names of racks repeat, and t4-sliced is in none.
_RACKS = {
    "h100-1": ("block-1", "rack-1"),
    "a100-1": ("block-1", "rack-1"),
    "l4-1": ("block-1", "rack-2"),
    "cpu-1": ("block-1", "rack-2"),
    "h100-2": ("block-2", "rack-1"),
    "a100-mig": ("block-2", "rack-1"),
    "l4-2": ("block-2", "rack-2"),
    "mi300x-1": ("block-2", "rack-2"),
    "l40s-1": ("block-2", "rack-2"),
    "l4-3": ("block-2", "rack-1"),
}
_GANG = pod("llm", "research").gpus(8)


def nodes() -> list[Json]:
    amd = {"node-type": "gpu-node", "amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "amd.com/gpu.vram": "192G"}
    fleet = [
        gpu_node("h100-1", 8, *_H100, cpu=128, memory="1024Gi"),
        gpu_node("h100-2", 8, *_H100, cpu=128, memory="1024Gi").failing(1),
        gpu_node("a100-1", 4, *_A100, cpu=32),
        gpu_node("a100-mig", 2, *_A100).mig({"1g.10gb": 7, "3g.40gb": 1, "2g.20gb": 2}),
        gpu_node("l4-1", 4, "NVIDIA-L4", 23034),
        gpu_node("l4-2", 4, "NVIDIA-L4", 23034),
        gpu_node("t4-sliced", 1).time_sliced(12),
        node("mi300x-1").labels({**amd}).offers("amd.com/gpu", 8),
        node("cpu-1"),
        gpu_node("l40s-1", 4, "NVIDIA-L40S", 46068),
    ]
    return [
        one.labels({"kubernetes.io/hostname": one["metadata"]["name"], **_placed(one, at)}).at(f"192.0.2.{at}")
        for at, one in enumerate(fleet, 1)
    ]


def other_nodes() -> list[Json]:
    """Of a second cluster. It has a node of a name that the first has too."""
    fleet = [gpu_node("h100-1", 8, *_H100), gpu_node("l4-3", 4, "NVIDIA-L4", 23034).cordoned()]
    return [one.labels(_placed(one, at)) for at, one in enumerate(fleet)]


def _placed(body: Json, number: int) -> dict[str, str | None]:
    """Its zone, block and rack, and as GPU feature discovery labels them, its driver and CUDA."""
    labels: dict[str, str | None] = {"topology.kubernetes.io/zone": f"zone-{'ab'[number % 2]}"}
    if place := _RACKS.get(body["metadata"]["name"]):
        labels |= {"example.com/block": place[0], "example.com/rack": place[1]}
    if product := body["metadata"]["labels"].get(f"{GPU}.product"):
        driver, cuda = ("550.144.03", "12.4") if "T4" in product else ("570.86.15", "12.8")
        labels |= {"nvidia.com/cuda.driver-version.full": driver, "nvidia.com/cuda.runtime-version.full": cuda}
    return labels


@functools.cache
def card_identity(node_name: str, index: int) -> tuple[str, str]:
    """Returns a card's UUID and PCI address, as NVML writes them."""
    return f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{node_name}')}", f"00000000:{_PCI_BUSES[index]}:00.0"


def resources() -> list[Json]:
    priced = [custom("GPUNode", name, costPerHour=price) for name, price in _PRICES.items()]
    return [*priced, custom("GPUTracker", "training", nodeSelector={"matchLabels": {f"{GPU}.product": _H100[0]}})]


def budgets(today: date) -> list[Json]:
    """They begin after the gap in the history, so that their figures are exact."""
    days = {"firstDay": str(today - timedelta(days=6)), "lastDay": str(today + timedelta(days=23))}
    return [
        custom("GPUBudget", "project", "research", gpuHours=8000, **days),
        custom("GPUBudget", "production", "serving", cost=1500, **days),
        custom("GPUBudget", "user-c", "notebooks", gpuHours=180, person="user-c", **days),
    ]


def _job(name: str, namespace: str, cpu: int, gib: int) -> PodBody:
    person = {"gputracker.dev/user": _PEOPLE[name]} if name in _PEOPLE else {}
    team = "science" if name in _OF_SCIENCE else "language" if namespace == "research" else namespace
    return pod(name, namespace).labels({"team": team, **person}).asks("cpu", cpu).asks("memory", f"{gib}Gi")


def _only(body: PodBody, label: str, value: str) -> PodBody:
    return body.spec(nodeSelector={label: value})


def workloads() -> list[Json]:
    """The real controllers make their pods, and the real scheduler places them."""
    host, product = "kubernetes.io/hostname", f"{GPU}.product"
    there = {"weight": 100, "preference": {"matchExpressions": [{"key": host, "operator": "In", "values": ["a100-1"]}]}}
    free_to_move = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [there]}}
    without_image = _only(_job("rerank", "serving", 4, 16).gpus(1), product, "NVIDIA-L40S")
    without_image["spec"]["containers"][0]["image"] = MISSING_IMAGE
    return [
        _only(_job("pretrain", "research", 48, 256).gpus(6), product, _H100[0]).deployment(2),
        _only(_job("finetune", "research", 8, 64).gpus(1), host, "a100-1").deployment(),
        _job("preprocess", "research", 23, 32).spec(affinity=free_to_move).deployment(),
        _job("simulate", "research", 16, 128).asks("amd.com/gpu", 5).deployment(),
        _only(_job("chat", "serving", 4, 16).gpus(1), product, "NVIDIA-L4").deployment(2),
        _job("embed", "serving", 2, 8).asks("nvidia.com/mig-1g.10gb", 1).deployment(3),
        _only(_job("lab", "notebooks", 1, 4).gpus(1), host, "t4-sliced").deployment(4),
        _only(_job("forgotten", "notebooks", 2, 16).gpus(1), host, "h100-1").deployment(),
        _only(_job("evaluate", "research", 4, 32).gpus(1), product, "NVIDIA-L40S").deployment(),
        jobs.job(_only(_job("distill", "research", 8, 64).gpus(1), product, "NVIDIA-L40S"), 2),
        without_image.deployment(),
    ]


def waiting_pods() -> list[Json]:
    return [
        _only(_job("sweep", "research", 8, 32).gpus(2), f"{GPU}.product", _H100[0]),
        _job("giant", "research", 8, 32).gpus(16),
        _job("typo", "notebooks", 1, 4).asks("nvidia.com/gpus", 1),
    ]


def whole_h100_node(name: str) -> PodBody:
    return _only(_job(name, "research", 8, 32).gpus(8), f"{GPU}.product", _H100[0])


def queued_job() -> Json:
    """A gang that asks for more than its queue's quota."""
    return jobs.job(_GANG, 4, "training", suspend=True)


def queue(stored_job: Json) -> list[Json]:
    """Kueue's objects as it would write them; Kueue itself does not run."""
    since, says = stored_job["metadata"]["creationTimestamp"], f"insufficient quota for {GPU} in flavor h100"
    return [
        *jobs.kueue_crds(),
        jobs.flavor("h100", nodeLabels={f"{GPU}.product": _H100[0]}),
        jobs.cluster_queue("training", {"h100": 16}),
        jobs.local_queue("training", "research"),
        jobs.owned_by(jobs.workload(_GANG, 4, "training", since, says), stored_job),
    ]
