"""The names and labels of what the operator makes."""

import hashlib
import re

DEFAULT_TRACKER = "suse-gpu-tracker"
DEFAULT_SELECTOR = "node-type=gpu-node"
MANAGED_BY = "app.kubernetes.io/managed-by"
OPERATOR = "gputracker"
NODE_LABEL = "gputracker.dev/node"
# Helm overwrites managed-by on whatever it installs, so the chart's CRDs carry this mark too.
CRD_LABEL = "gputracker.dev/crd"

_GPU_NAME = re.compile(r"(.+)-gpu-(0|[1-9][0-9]{0,2})")
_LONGEST_NAME = 253
_LONGEST_LABEL = 63


def gpu_prefix(node: str) -> str:
    return _shorten(node, _LONGEST_NAME - len("-gpu-255"))


def gpu_name(node: str, index: int) -> str:
    return f"{gpu_prefix(node)}-gpu-{index}"


def split_gpu_name(name: str) -> tuple[str, int] | None:
    """Returns the node prefix and the card index, if the operator could have generated this name."""
    match = _GPU_NAME.fullmatch(name)
    return (match[1], int(match[2])) if match else None


def node_label(node: str) -> str:
    return _shorten(node, _LONGEST_LABEL)


def _shorten(name: str, longest: int) -> str:
    if len(name) <= longest:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:10]
    return f"{name[: longest - len(digest) - 1].rstrip('.-')}-{digest}"
