"""The Karpenter NodeClaim that asks for a provisioned GPUNode's machine.

https://github.com/kubernetes-sigs/karpenter/blob/main/pkg/apis/crds/karpenter.sh_nodeclaims.yaml
"""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, StringConstraints, ValidationError

from gputracker.resources import kinds
from gputracker.resources.base import Json, Part
from gputracker.resources.names import MANAGED_BY, OPERATOR

_LabelValue = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, max_length=63, pattern=r"^\s*[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?\s*$"
    ),
]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=253, pattern=r"^\s*[^/\s]+\s*$")]
_CapacityType = Annotated[
    Literal["on-demand", "spot", "reserved"],
    BeforeValidator(lambda text: text.strip().lower().replace("_", "-") if isinstance(text, str) else text),
]


class _NodeClassRef(Part):
    model_config = ConfigDict(extra="forbid")

    group: _Name
    kind: _Name
    name: _Name


class MachineParameters(Part):
    """Unknown keys are refused, as a misspelt zone or capacity type would launch and bill the wrong machine."""

    model_config = ConfigDict(extra="forbid")

    instance_type: _LabelValue
    zone: _LabelValue | None = None
    # Without a capacity type, Karpenter would choose spot.
    capacity_type: _CapacityType = "on-demand"
    node_class_ref: _NodeClassRef


def machine_parameters(text: str | None) -> tuple[MachineParameters | None, tuple[str, ...]]:
    """Returns the parsed parameters, or None and the validation errors."""
    if not (text or "").strip():
        return None, ("spec.cloudVendorParam is empty: it needs JSON with instanceType and nodeClassRef.",)
    try:
        return MachineParameters.model_validate_json(text or ""), ()
    except ValidationError as error:
        paths = (".".join(("spec.cloudVendorParam", *map(str, item["loc"]))) for item in error.errors())
        return None, tuple(f"{path}: {item['msg']}." for path, item in zip(paths, error.errors(), strict=True))


def claim_name(gpu_node_uid: str) -> str:
    """Returns a name that never changes, so that the API server itself refuses a second claim."""
    return f"{OPERATOR}-{gpu_node_uid}"


def requirements(parameters: MachineParameters) -> list[Json]:
    wanted = {
        "node.kubernetes.io/instance-type": parameters.instance_type,
        "topology.kubernetes.io/zone": parameters.zone,
        "karpenter.sh/capacity-type": parameters.capacity_type,
    }
    return [{"key": key, "operator": "In", "values": [value]} for key, value in wanted.items() if value]


def node_claim(gpu_node: Json, parameters: MachineParameters, node_labels: Mapping[str, str]) -> Json:
    """`gpu_node` is the GPUNode's metadata. Karpenter copies the labels and annotations to the Node."""
    owner = {"apiVersion": kinds.GPU_NODE.api_version, "kind": kinds.GPU_NODE.name}
    return {
        "metadata": {
            "labels": {**node_labels, MANAGED_BY: OPERATOR},
            "annotations": {"karpenter.sh/do-not-disrupt": "true"},
            # If someone removes the GPUNode's finalizer, the garbage collector still deletes the claim and its machine.
            "ownerReferences": [owner | {"name": gpu_node["name"], "uid": gpu_node["uid"]}],
        },
        "spec": {
            "nodeClassRef": parameters.node_class_ref.to_json(),
            "requirements": requirements(parameters),
            "expireAfter": "Never",
        },
    }
