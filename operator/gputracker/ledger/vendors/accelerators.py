"""Decides from its name whether a resource or a DRA driver hands out accelerators."""

import re
from functools import lru_cache

from gputracker.ledger.vendors import mig


def _words(*patterns: str) -> str:
    """Returns a pattern for any of these as a whole word, so that `tpu` does not match in `throughput`."""
    return rf"(?<![a-z])(?:{'|'.join(patterns)})(?![a-z])"


_KINDS = re.compile(
    r"gpu|cuda|fpga|accel|ascend|gaudi|neuron|inferentia|trainium|spyre|qaic|directx|davinci|mncore|^nec\.com/ve$|tflops|vram|"
    + _words(
        r"(?:[vsp]|edge)?(?:npu|tpu|xpu|mlu|dcu|gcu|ipu|ppu|vpu|hpu|lpu|rdu|aiu)(?:s|num|count|cores?|mem|memory)?"
    )
)
# Admins name a resource after its model, or after its MIG profile.
_MODELS = re.compile(
    r"rtx|gtx|tesla|quadro|geforce|radeon|instinct|xilinx|"
    + _words(
        r"(?:[abhpv]|g[bh])[1-38]00[ds]?(?!\d)", r"(?:[tlp]4|[al]40|a[13][06]|[hl]20)[gs]?(?!\d)", r"mi\d{2,3}[ax]?"
    )
    + r"|"
    + _words("mig", "nvidia", "grid", "dri", "i915", "arc")
)
# Every device plugin of these manufacturers offers accelerators.
_MAKERS = re.compile(
    _words(
        "axelera|birentech|bitmain|cambricon|cerebras|deepx|enflame|furiosa|graphcore|groq|habana|hailo|hygon",
        "iluvatar|kunlunxin|metax|mobilint|mthreads|rebellions|sambanova|sophgo|tenstorrent|vastaitech|xilinx",
    )
)
# KubeVirt's plugin names a card by its chip or PCI id. Some model names are clear only after `nvidia.com/`.
_NVIDIA_CARD = re.compile(r"nvidia\.com/(?:(?:g[kmpvahb]|tu|ad)\d{2,3}|[0-9a-f]{4}$|(?:[akm]\d{1,4}|titan)(?![a-z\d]))")
# A network or a switch is often named after the GPUs that it serves.
_NEAR_ACCELERATORS = re.compile(
    r"rdma|roce|sriov_?net|infiniband|network|netdev|nvswitch|gpudirect|hugepages|monitoring|compute-domain|"
    + _words("[vp]?nics?", "net", "ib", "efa", "eni", "eth", "rail", "mlnx", "mlx", "imex", r"cx\d", "audio", "usb")
)
_NETWORK_DOMAINS = re.compile(
    r"rdma|networking\.gke\.io|network\.kubevirt\.io|cni\.cncf\.io|mellanox\.com|^openshift\.io$"
)
_OTHER_DRIVERS = re.compile(_words("cpus?|memory|numa|nvme|storage|disk|qat|cni|usb|sriov|dranet|dpu|kvm"))
_TOP_LEVEL_DOMAIN = re.compile(r"(?<!^dra)\.[a-z]+$")


@lru_cache(maxsize=1024)
def is_accelerator(resource: str) -> bool:
    """Returns whether the resource's name suggests an accelerator."""
    text = resource.casefold()
    domain, slash, name = text.partition("/")
    if slash and mig.profile_in(name):
        return True
    # Intel's IPU is a network card.
    if not slash or _NETWORK_DOMAINS.search(domain) or _NEAR_ACCELERATORS.search(name) or text == "intel.com/ipu":
        return False
    if domain == "deviceclass.resource.kubernetes.io":
        return is_accelerator_driver(name)
    return bool(_KINDS.search(text) or _MODELS.search(name) or _MAKERS.search(domain) or _NVIDIA_CARD.match(text))


def names_gpu(name: str) -> bool:
    """Returns whether a resource or DRA driver is named after GPUs or a GPU model, not another kind of accelerator."""
    text = name.casefold()
    return "xilinx" not in text and ("gpu" in text or "cuda" in text or bool(_MODELS.search(text)))


@lru_cache(maxsize=256)
def is_accelerator_driver(driver: str) -> bool:
    """Returns True unless the driver's name suggests other hardware, since DRA is mostly used for accelerators."""
    name = _TOP_LEVEL_DOMAIN.sub("", driver.casefold())
    if _NEAR_ACCELERATORS.search(name):
        return False
    return bool(_KINDS.search(name)) or not _OTHER_DRIVERS.search(name)
