"""Decides whether a pod's label, annotation or environment variable suggests that the pod was given a GPU."""

import itertools
import re

# NVIDIA's container runtime gives a container the GPUs that this environment variable lists.
VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"

# Patterns for the start of a value. A value of 0 asks for nothing, but 0 is also the index of the first GPU.
_ANYTHING = re.compile(r"\s*\S")
_AMOUNT = re.compile(r"\s*(?=[\d.]*[1-9])(?:\d*\.)?\d+ ?(?:%|[a-z]{1,3}|g\.\d+gb\S*)?\s*$", re.IGNORECASE)
_FRACTION = re.compile(r"\s*(?:0?\.0*[1-9]\d*|[1-9]\d{0,2}m|[1-9]\d?%)\s*$")
_DEVICES = re.compile(r"\s*\d{1,3}(?:[-,;:_ ]+\d{1,3})*\s*$|.*\b(?:GPU|MIG)-\w|\s*[\[{].*\d", re.DOTALL)
_UUID = re.compile(r".*\b(?:GPU|MIG)-[0-9a-f]{8}-[0-9a-f]{4}-", re.DOTALL)
# The GPU Operator gives its own pods `management.nvidia.com/gpu=all`, which takes no GPU from anyone.
_CDI_DEVICES = re.compile(r"(?!management\.)(?:(?=[^=]*gpu)[^=]*=\w|(?:GPU|MIG)-\w)")

# Keys that the words below would miss or misjudge, each with the values that are a sign. The first match decides.
_KNOWN_KEYS: tuple[tuple[re.Pattern[str], re.Pattern[str] | None], ...] = tuple(
    (re.compile(key), values)
    for key, values in (
        # https://github.com/kai-scheduler/KAI-Scheduler/blob/main/pkg/common/constants/constants.go
        (r"runai-gpu-group(?:/.*)?", _ANYTHING),
        (r"received-resource-type", re.compile(r"(?!Regular$)\S")),
        # https://github.com/kai-scheduler/KAI-Scheduler/blob/main/docs/gpu-sharing/README.md
        (r"nvidia\.com/container\..*\.gpu-compute\.mode", None),
        (r"(?:nvidia\.com|kai\.scheduler)/container\..*\.gpus?\b.*", _ANYTHING),
        # https://github.com/run-ai/fake-gpu-operator/tree/main/design/samples
        (r"runai-gpu", _DEVICES),
        # https://github.com/NTHU-LSALAB/KubeShare
        (r"sharedgpu/gpu_(?:request|limit)", _AMOUNT),
        # https://github.com/Mr-Linus/Yoda-Scheduler
        (r"scv/(?:memory|number)", _AMOUNT),
        # https://github.com/alibaba/open-simulator/blob/main/pkg/type/open-gpu-share/utils/pod.go
        (r"alibabacloud\.com/gpu-count", _AMOUNT),
        # https://github.com/cncf-tags/container-device-interface
        (r"(?:.*\.)?cdi\.k8s\.io/.*", _CDI_DEVICES),
        # https://github.com/GoogleCloudPlatform/container-engine-accelerators/tree/master/nri_device_injector
        (r"devices\.gke\.io/container\..*", re.compile(r".*/dev/nvidia\d", re.DOTALL)),
        # Some tools copy the labels of GPU feature discovery from a node to its pods.
        (r"nvidia\.com/(?:v?gpu|cuda|mig|mps|mig-.*gb)\.(?!shared$|me$).*", None),
        (r"gputracker\.dev/.*", None),
        (r".*(?<![a-z\d])[1-8]g\.\d+gb(?:[-.+][a-z-]+)?", _AMOUNT),
    )
)


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_GPU_WORDS = _word_set("gpu gpus vram cuda vcuda mig mps npu")
_SIZE_WORDS = _word_set(
    "fraction fractions fractional frac portion share shares shared slice slices partition profile milli millicores "
    "percent percentage ratio mem memory vram core cores compute tflops sm quota allocated"
)
_DEVICE_WORDS = _word_set("device devices id ids idx index indexes indices uuid uuids assigned assignment allocation")
# Words that may appear among the others without changing what the key is about.
_FILLER_WORDS = _word_set(
    "request requests requested limit limits size amount num number count visible thread active "
    "mb mib mi gb gib gi bytes v pod container per new"
)
# A key with one of these words describes a whole job, a node, a preference or a measurement.
_DESCRIPTIVE_WORDS = _word_set(
    "total podgroup node instance min minimum target use nouse preferred recommended estimated used free alert"
)
_WORD = re.compile(r"gpu(?:s(?![a-z]))?|(?:(?!gpu)[a-z])+")
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")


def sign_values(key: str) -> re.Pattern[str] | None:
    """Returns the pattern of the values with which this key is a sign of GPU use, or None if it never is one."""
    for key_pattern, values in _KNOWN_KEYS:
        if key_pattern.fullmatch(key):
            return values
    domain, _, name = key.rpartition("/")
    words = _WORD.findall(_CAMEL_CASE_BREAK.sub("-", name).lower())
    if not _DESCRIPTIVE_WORDS.isdisjoint(words):
        return None
    # The end of a key says what its value is: `gpu-memory` is a size, and `gpu-memory-dashboard` is not.
    ending = set(itertools.takewhile(_is_known_word, reversed(words)))
    if all(map(_is_known_word, words)):
        ending |= _GPU_WORDS.intersection(_WORD.findall(domain.lower()))
    if ending.isdisjoint(_GPU_WORDS):
        return None if _GPU_WORDS.isdisjoint(words) else _UUID
    if not ending.isdisjoint(_DEVICE_WORDS) and ending.isdisjoint(("num", "number", "count")):
        return _DEVICES
    if not ending.isdisjoint(_SIZE_WORDS):
        return _AMOUNT
    # A whole number of GPUs is often only informational, as on a job's launcher. A fraction is a request.
    return _FRACTION if "gpu" in ending or "gpus" in ending else None


def names_devices(value: str) -> bool:
    """Returns whether this value of NVIDIA_VISIBLE_DEVICES picks GPUs. `all`, which monitoring pods use, does not."""
    return bool(_DEVICES.match(value.removeprefix("nvidia.com/gpu=")))


def _is_known_word(word: str) -> bool:
    return word in _GPU_WORDS or word in _SIZE_WORDS or word in _DEVICE_WORDS or word in _FILLER_WORDS
