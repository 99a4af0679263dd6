"""Objects that the API server accepts: known cases, each on a node of its own with four cards, and random ones."""

import json

from hypothesis import strategies as st

from gputracker.ledger.vendors import registry
from hack.builders import GPU, gpu_node, pod

HAMI_REGISTER = "".join(f"GPU-{index},10,15360,100,NVIDIA-Tesla T4,0,true:" for index in range(4))


def hami_node(name):
    return gpu_node(name).offers(GPU, 40).annotated("hami.io/node-nvidia-register", HAMI_REGISTER)


def with_limit(body, resource, amount):
    body["spec"]["containers"][0]["resources"].setdefault("limits", {})[resource] = amount
    return body


def with_owner(body, name):
    body.of("Job", "job")["metadata"]["ownerReferences"][0]["name"] = name
    return body


def deep_claim(depth):
    """As text, since it is nested deeper than Python's own encoder goes."""
    config = [{"opaque": {"driver": "gpu.nvidia.com", "parameters": {"deep": "HERE"}}}]
    requests = [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}]
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "deep"}}
    text = json.dumps(claim | {"spec": {"devices": {"requests": requests, "config": config}}})
    return text.replace('"HERE"', "[" * depth + "]" * depth)


def _on(name, count=1):
    return [pod(f"{name}-{number}", "team-a").on(name) for number in range(count)]


_HUGE_MIB = f"GPU-0,NVIDIA,{'9' * 400},10:;"
# By node: its pods; how many cards are then held and free; and whether the node names a pod as unreadable.
CASES = {
    "memory": ([with_limit(one.gpus(4), "memory", "1e30") for one in _on("memory")], 4, 0, False),
    "hami": ([one.gpus(1).annotated("hami.io/vgpu-devices-allocated", _HUGE_MIB) for one in _on("hami")], 1, 3, True),
    "long": ([one.fraction(f"0.{'3' * 4400}") for one in _on("long")], 1, 3, True),
    "longer": ([one.fraction(f"0.{'3' * 236_000}") for one in _on("longer")], 1, 3, True),
    "devices": (
        [one.fraction(0.01).annotated("gpu-fraction-num-devices", "256") for one in _on("devices", 100)],
        4,
        0,
        True,
    ),
    "owner": ([with_owner(one.gpus(1), "x" * 800_000) for one in _on("owner", 2)], 2, 2, False),
    "label": (
        [one.gpus(3).labels({"app": "kai-resource-reservation", "runai-gpu-group": "g"}) for one in _on("label")],
        3,
        1,
        False,
    ),
    "units": ([one.gpus("1e30") for one in _on("units")], 4, 0, True),
}


def objects_of(name):
    return [hami_node(name) if name == "hami" else gpu_node(name), *CASES[name][0]]


# Quantities that the API server takes, for a resource of whole units and for any other.
_WHOLE = st.sampled_from(["0", "1", "2", "7", "257", "100k", "1Ei", str(2**63), "1e30", "1e400", "9" * 70])
_QUANTITY = _WHOLE | st.sampled_from(["1n", "1e-400", "0.1", "1.5Gi", f"0.{'3' * 100}"])
_NUMBER = _QUANTITY | st.sampled_from(["", " ", "-1", "nan", "inf", "²", "٣", "1_0", "1e999999999", "9" * 4400])
_LABEL = (
    st.sampled_from(
        [
            "",
            "0",
            "1",
            "3",
            "256",
            "257",
            "9" * 18,
            "9" * 63,
            "1e30",
            "16G",
            "x" * 63,
            "mps",
            "mixed",
            "single",
            "cpx_nps4",
        ]
    )
    | st.sampled_from(["g6f.large", "p4d.24xlarge", "true", "A100-MIG-INVALID"])
    | st.builds("A100-MIG-{}g.{}gb-SHARED".format, *[st.sampled_from(["0", "1", "7", "9" * 20])] * 2)
)
_NAME = st.sampled_from(["job", "x" * 5000, '"\\\n'])
_EXTENDED = st.sampled_from(
    [
        *(f"nvidia.com/{name}" for name in ("gpu", "gpu", "gpu.shared", "gpumem", "gpucores", "gpumem-percentage")),
        *(f"nvidia.com/mig-{profile}" for profile in ("1g.10gb", "0g.0gb", "9g.1gb", f"1g.{'9' * 50}gb")),
        *("amd.com/gpu", "amd.com/cpx_nps4", "gpu.intel.com/i915", "habana.ai/gaudi"),
        *(f"volcano.sh/vgpu-{name}" for name in ("number", "memory", "cores")),
        *(f"koordinator.sh/gpu{end}" for end in ("", "-core", "-memory", "-memory-ratio", ".shared")),
        *(f"aliyun.com/gpu-{name}" for name in ("mem", "count", "core.percentage")),
        *(f"alibabacloud.com/gpu-{name}" for name in ("count", "milli", "mem")),
        *("nvidia.com/TU104GL_TESLA_T4", "nvidia.com/GRID_T4-1Q", "tensor-fusion.ai/index_0", "example.com/npu"),
    ]
)
_NODE_LABELS = st.sampled_from(
    [
        *(f"{GPU}.{fact}" for fact in ("count", "replicas", "product", "memory", "sharing-strategy")),
        *("nvidia.com/mig.strategy", "nvidia.com/mig-1g.10gb.memory", "nvidia.com/mig-1g.10gb.replicas"),
        *("amd.com/gpu.vram", "amd.com/gpu.compute-memory-partition", "gpu.intel.com/device-id.0380-0bd5.count"),
        *("karpenter.k8s.aws/instance-gpu-count", "cloud.google.com/gke-max-shared-clients-per-gpu"),
        *(
            "node.kubernetes.io/instance-type",
            "gpu.nvidia.com/vram",
            "nvidia.com/vgpu.present",
            "nvidia.com/mig.config",
        ),
    ]
)
_PARTS = st.one_of(
    st.builds("GPU-{},NVIDIA,{},{}:".format, st.integers(0, 5), _NUMBER, _NUMBER),
    st.builds('{{"gpu": [{{"minor": {}}}]}}'.format, _NUMBER),
    st.builds('{{"0": {{"{}": {}}}}}'.format, _NUMBER, _NUMBER),
)
_REGISTERS = st.one_of(
    st.just(HAMI_REGISTER),
    st.builds("GPU-0,{},{},{},{},0,true:".format, _NUMBER, _NUMBER, _NUMBER, _NAME),
    st.builds('[{{"id": "GPU-0", "count": {}, "devmem": {}, "health": true}}]'.format, _NUMBER, _NUMBER),
    st.builds("GPU-0,{},{},{},true,hami-core:".format, _NUMBER, _NUMBER, _NAME),
    st.just("[" * 50_000),
)
_RESOURCES = st.builds(
    dict.__or__,
    st.dictionaries(_EXTENDED, _WHOLE, max_size=4),
    st.dictionaries(st.sampled_from(["cpu", "memory", "ephemeral-storage"]), _QUANTITY, max_size=2),
)


@st.composite
def any_node(draw, name):
    body = gpu_node(name).labels(draw(st.dictionaries(_NODE_LABELS, _LABEL, max_size=4)))
    for resource, amount in draw(_RESOURCES).items():
        body.offers(resource, amount, draw(st.none() | _WHOLE))
    return (
        body.annotated(draw(st.sampled_from(sorted(registry.NODE_ANNOTATIONS))), draw(_REGISTERS))
        if draw(st.booleans())
        else body
    )


@st.composite
def any_pod(draw, node):
    body = with_owner(pod(f"p{draw(st.integers(0, 99))}", "team-a"), draw(_NAME))
    body["spec"]["containers"] = [
        {"name": f"c{number}", "image": "job", "resources": {"limits": limits}}
        for number, limits in enumerate(draw(st.lists(_RESOURCES, min_size=1, max_size=2)))
    ]
    for key in draw(st.sets(st.sampled_from(sorted(registry.POD_ANNOTATIONS)), max_size=3)):
        body.annotated(
            key.replace("*", "c0"),
            draw(_PARTS) * draw(st.integers(1, 9)) if key in registry.LISTING_ANNOTATIONS else draw(_NUMBER),
        )
    body.labels(draw(st.dictionaries(st.sampled_from(["runai-gpu-group", "app", "team"]), _LABEL, max_size=2)))
    return body.on(node) if node else body
