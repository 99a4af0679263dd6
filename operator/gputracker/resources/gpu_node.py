"""The GPUNode kind."""

from typing import Annotated, Literal

from pydantic import Field

from gputracker.resources.base import Conditions, Int32, Int64, Number, Part, Quantity, Time

Phase = Literal["Pending", "Provisioning", "Migrating", "Running", "Succeeded", "Failed", "Unknown", "Destroying"]
_STAYS_PROVISIONED = {
    "rule": "(self == 'Provisioned') == (oldSelf == 'Provisioned')",
    "message": "manageMode cannot be changed to or from Provisioned: delete the GPUNode and make a new one",
}


class GPUNodeSpec(Part):
    manage_mode: Literal["Manual", "AutoSelect", "Provisioned"] = Field(
        "AutoSelect", json_schema_extra={"x-kubernetes-validations": [{**_STAYS_PROVISIONED}]}
    )
    """AutoSelect: for a node that a tracker selects. Manual: for the node of this name, selected or not.
    Provisioned: asks for a machine."""
    gpu_card_indices: list[Annotated[int, Field(ge=0)]] | None = Field(
        None, max_length=256, json_schema_extra={"x-kubernetes-list-type": "set"}
    )
    """The cards to keep in the account, counted from 0. Empty: all of them."""
    cost_per_hour: str | None = None
    """What an hour of the whole node costs, as a decimal number in quotes."""
    cloud_vendor_param: str | None = None
    """For Provisioned: JSON with instanceType and nodeClassRef, and optionally zone and capacityType."""


class Compute(Part):
    tflops: Quantity | None = None
    """Dense FP16 TFLOPS."""
    vram: Quantity | None = None
    """Card memory."""


class AllocationDetail(Part):
    namespace: str | None = None
    """The pod's namespace."""
    pod_name: str | None = None
    """The pod's name."""
    pod_id: str | None = Field(None, alias="podID")
    """The pod's UID."""
    workload: str | None = None
    """The pod's top owner, such as Deployment/chat."""
    qos: Literal["low", "medium", "high", "critical"] | None = None
    """From the tensor-fusion.ai/qos annotation, else from the pod's priority and QoS class."""
    requests: Compute | None = None
    """What the pod holds."""
    limits: Compute | None = None
    """What the pod may use; a time slice may use its whole card."""
    gpus: Number | None = None
    """The sum of the pod's shares."""
    devices: list[str] | None = None
    """The cards that it holds: each one's UUID where known, else <node>-gpu-<index>."""
    shares: dict[str, str] | None = None
    """The exact fraction held of each card, by index."""
    attribution: Literal["Exact", "Inferred"] | None = None
    """Exact when the way of sharing or the kubelet names the cards."""


class Hypervisor(Part):
    hypervisor_state: str | None = None
    """Running, or Degraded when the agent cannot read a source that the node has."""
    message: str | None = None
    """While it is Degraded: a source that it cannot read, and why."""
    hypervisor_version: str | None = None
    """The agent's version."""
    last_heartbeat_time: Time | None = None
    """When the agent was seen; renewed at most every ten minutes."""


class NodeInfoStatus(Part):
    architecture: str | None = None
    """The CPU architecture."""
    data_disk_size: Quantity | None = None
    """The node's ephemeral storage."""
    gpu_count: Int32 | None = None
    """Physical cards."""
    gpu_driver_version: str | None = None
    """The version of the cards' driver."""
    gpu_model: str | None = None
    """The cards' model, or their models."""
    hostname: str | None = None
    """The host name."""
    instance_id: str | None = Field(None, alias="instanceID")
    """The cloud's id of a provisioned machine."""
    ip: str | None = None
    """The internal IP address."""
    kernel_version: str | None = None
    """The kernel's version."""
    operating_system: str | None = None
    """The operating system's family."""
    os_image: str | None = None
    """The operating system's name and release."""
    ram_size: Quantity | None = None
    """The node's main memory."""
    region: str | None = None
    """From the label topology.kubernetes.io/region."""


class HitPod(Part):
    namespace: str
    """The pod's namespace."""
    pod_name: str
    """The pod's name."""
    pod_id: str | None = Field(None, alias="podID")
    """The pod's UID."""
    workload: str
    """Its top owner, as Kind/name."""
    attribution: Literal["Exact", "Inferred"]
    """Inferred: it was on the node, and no source says whether it had the card."""


class FaultStatus(Part):
    id: str
    """What the annotation gputracker.dev/recovered takes."""
    severity: str
    """Down or Warning."""
    cause: str
    """The most telling of its signals."""
    signals: list[str]
    """Every signal that has been part of it."""
    message: str | None = None
    """What the cause means, and what to do."""
    detail: str | None = None
    """In the source's own words."""
    start: Time
    """When a source first showed it."""
    end: Time | None = None
    """Absent while it lasts."""
    recovery: str | None = None
    """Why it has ended: Withdrawn, Reboot, Replaced, Admin or Momentary."""
    scope: Literal["Card", "Node"]
    """Whether it is one card's or the node's."""
    cards: list[int]
    """The indices of the cards that it concerns."""
    attribution: Literal["Exact", "Inferred"]
    """Inferred: a card has failed, but no source names its index."""
    model: str | None = None
    """The card's model."""
    uuid: str | None = None
    """The card's UUID. It is never a guess."""
    serial: str | None = None
    """The card's serial number."""
    pci_address: str | None = None
    """Where the card sits."""
    driver_version: str | None = None
    """The driver that it had."""
    pods: list[HitPod] | None = None
    """The pods that it hit."""
    pods_left_out: bool | None = None
    """There were more pods than are listed."""
    relapses: Int32 | None = None
    """How often it came back within 30 seconds. 2 stands for more: it flaps."""
    node_cards: Int32 | None = None
    """How many cards the node had."""
    node_uuids: Int32 | None = Field(None, alias="nodeUUIDs")
    """How many of them had a UUID."""
    rebooted: list[str] | None = None
    """The signals that have not been seen since a reboot."""


class SuppressedSignalStatus(Part):
    card: Int32 | None = None
    """Absent for the node."""
    signal: str
    """What a source has said."""
    until: Time | None = None
    """Absent: for as long as it goes on saying so."""


class LastKnown(Part):
    node_uid: str | None = Field(None, alias="nodeUID")
    """The node that it was seen on."""
    inventory: str | None = None
    """The cards and units, in a form that only the operator reads."""
    unhealthy: list[int] | None = None
    """The indices of the cards that did not work."""
    missing_since: Time | None = None
    """Since when it has stood in for labels or capacity that vanished."""
    boot_id: str | None = Field(None, alias="bootID")
    """The node's boot, by which a reboot is noticed."""
    booted: Time | None = None
    """When that boot was first seen."""
    spent: list[SuppressedSignalStatus] | None = None
    """Signals that have been dealt with, and open no further fault."""


class MachineStatus(Part):
    claim: str | None = None
    """The name of the NodeClaim."""
    generation: Int64 | None = None
    """The last generation of the spec at which the claim existed."""
    failure: str | None = None
    """Why the launch failed."""


class GPUNodeStatus(Part):
    phase: Phase = "Pending"
    """Running; Pending with no node or no cards; Migrating or Succeeded when cordoned, with holdings or
    without; Failed with no healthy card or a failed launch; Unknown when the node is not Ready, or has only
    accelerators that are not counted."""
    kubernetes_node_name: str | None = None
    """The Node that this is the account of."""
    total_gpus: Int32 | None = Field(None, alias="totalGPUs")
    """Physical cards in the node."""
    managed_gpus: Int32 | None = Field(None, alias="managedGPUs")
    """Cards within spec.gpuCardIndices."""
    allocated_gpus: Number | None = Field(None, alias="allocatedGPUs")
    """The sum of the shares that pods hold."""
    available_gpus: Number | None = Field(None, alias="availableGPUs")
    """Unallocated cards: managed, healthy, and held by no pod. 0 while the node is out of service."""
    schedulable_gpus: Number | None = Field(None, alias="schedulableGPUs")
    """Free cards, which a job could use now: availableGPUs, or 0 if the node is cordoned or not Ready. Absent if
    the node's allocations are unknown."""
    unhealthy_gpus: Int32 | None = Field(None, alias="unhealthyGPUs")
    """Cards that do not work."""
    sharing: str | None = None
    """None, TimeSlicing, MPS, MIG, MIG+TimeSlicing, MIG+MPS, HAMi, Volcano, GPUShare, OpenGPUShare, Koordinator,
    TensorFusion, Passthrough, vGPU, Partitions, Shared or DRA."""
    total_vram: Quantity | None = Field(None, alias="totalVRAM")
    """The memory of the managed cards."""
    available_vram: Quantity | None = Field(None, alias="availableVRAM")
    """The memory that is free."""
    total_tflops: Quantity | None = Field(None, alias="totalTFlops")
    """The dense FP16 TFLOPS of the managed cards."""
    available_tflops: Quantity | None = Field(None, alias="availableTFlops")
    """The TFLOPS that are free."""
    virtual_vram: Quantity | None = Field(None, alias="virtualVRAM")
    """totalVRAM times the configured ratio, plus the configured parts of RAM and disk."""
    virtual_available_vram: Quantity | None = Field(None, alias="virtualAvailableVRAM")
    """What is left of virtualVRAM."""
    virtual_tflops: Quantity | None = Field(None, alias="virtualTFlops")
    """totalTFlops times the configured ratio."""
    virtual_available_tflops: Quantity | None = Field(None, alias="virtualAvailableTFlops")
    """What is left of virtualTFlops."""
    managed_gpu_device_ids: list[str] | None = Field(None, alias="managedGPUDeviceIDs")
    """The UUIDs of the managed cards, where they are known."""
    allocation_details: list[AllocationDetail] | None = None
    """One item for each pod that holds cards, sorted."""
    loaded_models: list[str] | None = None
    """The models that the holders serve."""
    hypervisor_status: Hypervisor | None = None
    """The node's gputracker agent; absent without one."""
    node_info: NodeInfoStatus | None = None
    """Facts about the machine."""
    machine: MachineStatus | None = None
    """For Provisioned: the request for a machine."""
    faults: list[FaultStatus] | None = None
    """Those that last, and up to 20 that have ended, by their start."""
    last_known: LastKnown | None = None
    """What stands for five minutes when the node's labels or capacity vanish."""
    observed_generation: Int64 | None = None
    """The generation that this status was worked out for."""
    conditions: Conditions | None = None
    """Ready, Degraded, Schedulable, Identified, Consistent, SpecValid; at times Overheated, HoldersListed and
    KeepsFailing."""


class GPUNode(Part):
    """The account of one node's cards: what it has, who holds it and what is free."""

    spec: GPUNodeSpec = Field(default_factory=GPUNodeSpec, json_schema_extra={"default": {}})
    """What the user says of the node. The operator never changes it."""
    status: GPUNodeStatus | None = None
    """The account."""
