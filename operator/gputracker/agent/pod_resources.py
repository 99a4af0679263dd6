"""Reads which container holds which device from the kubelet's pod-resources API.

https://github.com/kubernetes/kubelet/blob/master/pkg/apis/podresources/v1/api.proto
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from gputracker.agent.amdgpu import addresses_by_render_minor
from gputracker.agent.samples import Sample, SourceError

# The fields that are read, each with its number and its type. `*` marks a repeated one.
_MESSAGES = {
    "Devices": {"resource_name": (1, "string"), "device_ids": (2, "*string")},
    "ClaimResource": {"driver_name": (2, "string"), "device_name": (4, "string"), "share_id": (5, "string")},
    "DynamicResource": {"claim_resources": (4, "*ClaimResource")},
    "Container": {"name": (1, "string"), "devices": (2, "*Devices"), "dynamic_resources": (5, "*DynamicResource")},
    "Pod": {"name": (1, "string"), "namespace": (2, "string"), "containers": (3, "*Container")},
    "Reply": {"pod_resources": (1, "*Pod")},
}
# The size that the kubelet's own client allows.
_LARGEST_REPLY_BYTES = 16 * 2**20
# NVIDIA's plugin numbers replicas GPU-…::3; GKE's writes nvidia0/vgpu3 and nvidia0/gi3.
_PART = re.compile(r"(::\d+|(/gi\d+)?(/vgpu\d+)?)$")
# A card is named after its /dev/nvidia<minor>, which is not its index, and a MIG device after its card:
# https://github.com/kubernetes-sigs/dra-driver-nvidia-gpu/blob/main/cmd/gpu-kubelet-plugin/deviceinfo.go
_NVIDIA_DRA_DEVICE = re.compile(r"gpu-(?P<minor>[0-9]+)(?:-mig-.+)?")
# A card or a partition is named after its /dev/dri/card<number> and /dev/dri/renderD<minor>:
# https://github.com/ROCm/k8s-gpu-dra-driver/blob/main/cmd/gpu-kubeletplugin/deviceinfo.go
_AMD_DRA_DEVICE = re.compile(r"gpu-[0-9]+-(?P<render_minor>[0-9]+)")
DEVICE = "device"


def held_devices(socket: Path, sys_root: Path, seconds: float) -> Iterator[Sample]:
    """Yields a sample for each allocated device. `with_holders` later turns its `device` label into a card's index."""
    if not socket.exists():
        raise SourceError("absent", f"there is no {socket}")
    options = [("grpc.max_receive_message_length", _LARGEST_REPLY_BYTES), ("grpc.default_authority", "localhost")]
    with grpc.insecure_channel(f"unix:{socket}", [*options, ("grpc.enable_http_proxy", 0)]) as channel:
        call: Any = channel.unary_unary("/v1.PodResourcesLister/List", response_deserializer=_reply_class().FromString)
        try:
            reply = call(b"", timeout=seconds * 0.8)
        except grpc.RpcError as error:
            timed_out = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
            raise SourceError("timeout" if timed_out else "error", f"the kubelet answers {error.code().name}") from None
    amd_addresses = addresses_by_render_minor(sys_root)
    for pod in reply.pod_resources:
        for container in pod.containers:
            holder = {"holder_namespace": pod.namespace, "holder_pod": pod.name, "holder_container": container.name}
            for resource, device in (*_plugin_devices(container), *_dra_devices(container, amd_addresses)):
                yield Sample("card_holder", 1, holder | {"resource": resource, DEVICE: device})


def _plugin_devices(container: Any) -> Iterator[tuple[str, str]]:
    """Yields the resource, and the id of the card or MIG device, of each unit from a device plugin."""
    for devices in container.devices:
        for device_id in devices.device_ids:
            yield devices.resource_name, _PART.sub("", device_id, count=1)


def _dra_devices(container: Any, amd_addresses: Mapping[int, str]) -> Iterator[tuple[str, str]]:
    """Yields the driver, and the id of the card, of each DRA device whose name identifies its card."""
    # A container may refer to one claim several times, once for each request in it.
    devices = dict.fromkeys(
        (device.driver_name, device.device_name, device.share_id)
        for claim in container.dynamic_resources
        for device in claim.claim_resources
    )
    for driver, name, _ in devices:
        if driver == "gpu.nvidia.com" and (nvidia := _NVIDIA_DRA_DEVICE.fullmatch(name)):
            yield driver, f"nvidia{nvidia['minor']}"
        elif driver == "gpu.amd.com" and (amd := _AMD_DRA_DEVICE.fullmatch(name)):
            yield driver, amd_addresses.get(int(amd["render_minor"]), name)


def with_holders(samples: list[Sample]) -> list[Sample]:
    """Replaces the device in each holder sample with its card's index, and drops the devices that are not cards."""
    cards = {}
    for name, _, labels in samples:
        if name in ("card_info", "card_mig_memory_total_bytes"):
            ids = (
                labels.get("uuid"),
                labels.get("mig_uuid"),
                labels.get("pci_address"),
                f"nvidia{labels.get('minor', '?')}" if labels.get("vendor") == "nvidia" else None,
            )
            cards.update(dict.fromkeys(filter(None, ids), labels["index"]))
    units = Counter(
        (*((key, value) for key, value in labels.items() if key != DEVICE), ("index", cards[labels[DEVICE]]))
        for name, _, labels in samples
        if name == "card_holder" and labels[DEVICE] in cards
    )
    others = [sample for sample in samples if sample.name != "card_holder"]
    return others + [Sample("card_holder", count, dict(labels)) for labels, count in units.items()]


@cache
def _reply_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="pod_resources.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            added = message.field.add(name=field_name, number=number, type=field.TYPE_STRING)
            added.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            if not kind.endswith("string"):
                added.type, added.type_name = field.TYPE_MESSAGE, kind.lstrip("*")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Reply"))
