"""What each source says of a node at this moment."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gputracker.ledger.faults.signals import APPLICATION_XIDS, DETECTOR_CONDITIONS
from gputracker.ledger.inventory import Card, Inventory
from gputracker.ledger.out_of_service import reports_failed_gpu
from gputracker.ledger.readings import CardReading, NodeReading, reading_of
from gputracker.ledger.records import Node, NodeCondition, Pod, PodKey, ResourceClaim, ResourceSlice

_OF_DETECTOR = frozenset(one.code for one in DETECTOR_CONDITIONS)
_OF_KUBELET = frozenset({"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"})
_ABOUT_GPUS = re.compile("gpu|xid|nvlink|nvidia|accelerat", re.IGNORECASE)
_GOOD_IF_TRUE = re.compile("(?<!Not)(Ready|Healthy|OK|Available)$")
# NVSentinel writes each event as `ErrorCode:79 GPU:1 PCI:0000:17:00 GPU_UUID:GPU-… words Recommended Action=…;`.
_ENTITY = re.compile(r"(?:^| )(ErrorCode|GPU|GPU_UUID|PCI):(\S+)")
_ACTION = re.compile(r"Recommended Action=\w+")
# NVML's words, as the device plugin passes them on. "No healthy devices" is also said after any reboot.
_LOST = re.compile("Allocate failed.*(GPU is lost|GPU requires re(set|start)|nvlink state: Unknown Error)")
# This check of NVSentinel's fails when it cannot reach DCGM, which says nothing about the cards.
_MONITORING_IS_DOWN = "GpuDcgmConnectivityFailure"
_LONGEST_DETAIL = 160


class Sighting(NamedTuple):
    signal: str
    # Empty: one card, but the source does not say which.
    cards: tuple[int, ...] = ()
    of_node: bool = False
    guess: bool = False
    detail: str = ""
    uuid: str = ""
    # By the source's own times: since when it has said so, and for a gauge or an event, when it last did.
    since: int | None = None
    last: int | None = None
    # It is known to have the card.
    pod: Pod | None = None


@dataclass(frozen=True, slots=True)
class Scene:
    node: Node
    inventory: Inventory
    reading: NodeReading | None
    pods: Mapping[PodKey, Pod]
    rejected: Sequence[Pod]
    slices: Sequence[ResourceSlice]
    claims: Mapping[PodKey, ResourceClaim]
    # The ids that the GPUNode's annotation has.
    recovered: tuple[str, ...]
    # The inventory is the last known, as the device plugin or the driver is away.
    away: bool
    # Which cards are on offer says nothing of their health, as they are not counted or are set up wrongly.
    unjudged: bool

    @property
    def cards(self) -> tuple[Card, ...]:
        return self.inventory.cards

    @property
    def in_maintenance(self) -> bool:
        why_out = self.node.out_of_service
        return self.node.cordoned or bool(why_out and why_out.state in ("under maintenance", "leaving"))

    def reading_of(self, index: int) -> CardReading | None:
        return reading_of(index, self.cards[index], self.reading)

    def condition(self, name: str) -> NodeCondition | None:
        return next((one for one in self.node.conditions if one.type == name), None)


def moment(text: str | None) -> int | None:
    try:
        return int(datetime.fromisoformat(text).timestamp()) if text else None
    except ValueError:
        return None


def named_sightings(scene: Scene) -> Iterator[Sighting]:
    """All but what follows from the number of units on offer."""
    yield from _of_readings(scene)
    yield from _of_conditions(scene)
    yield from _of_pods(scene)
    yield from _of_rejections(scene)
    if scene.inventory.devices and not scene.away:
        yield from _of_devices(scene)


def _of_readings(scene: Scene) -> Iterator[Sighting]:
    if scene.reading is None or not any(card.signs for card in scene.reading.cards.values()):
        return
    for index in range(len(scene.cards)):
        for sign in seen.signs if (seen := scene.reading_of(index)) else ():
            yield Sighting(sign.signal, (index,), since=sign.first, last=sign.last)


def _of_conditions(scene: Scene) -> Iterator[Sighting]:
    every = tuple(range(len(scene.cards)))
    for one in scene.node.conditions:
        if one.type in _OF_KUBELET:
            if one.type == "Ready" and one.status != "True":
                yield Sighting("NodeNotReady", every, True, detail=_detail(one.reason), since=moment(one.since))
        elif reports_failed_gpu(one):
            yield Sighting("PlatformGPUFault", detail=_detail(one.type, one.reason), since=moment(one.since))
        elif one.reason in (f"{one.type}IsNotHealthy", f"{one.type}IsHealthy") and one.type != _MONITORING_IS_DOWN:
            yield from _of_sentinel(scene, one) if one.status == "True" else ()
        elif one.type in _OF_DETECTOR:
            if one.status == "True":
                yield Sighting(one.type, every, True, detail=_detail(one.reason), since=moment(one.since))
        elif _ABOUT_GPUS.search(one.type) and one.status == str(not _GOOD_IF_TRUE.search(one.type)):
            detail = _detail(f"{one.type} is {one.status}", one.reason)
            yield Sighting("OtherCondition", every, True, detail=detail, since=moment(one.since))


def _of_sentinel(scene: Scene, condition: NodeCondition) -> Iterator[Sighting]:
    """Only its fatal events become conditions."""
    for event in [part for part in (condition.message or "").split(";") if part.strip()] or [""]:
        entities = _ENTITY.findall(event)
        codes, named = [value for key, value in entities if key == "ErrorCode"], dict(reversed(entities))
        if condition.type == "SysLogsXIDError" and codes and {*codes} <= {*map(str, APPLICATION_XIDS)}:
            continue
        action = _ACTION.search(event)
        seen = Sighting("NVSentinel", detail=_detail(condition.type, *codes, action and action[0]))
        seen = seen._replace(since=moment(condition.since))
        # An NVSwitch or a network card has a PCI address too.
        by_address = "PCI" in named and condition.type.startswith(("SysLogsXID", "SysLogsGPU"))
        if by_address or "GPU" in named or "GPU_UUID" in named:
            yield from _located(scene, seen, [named.get(key, "") for key in ("GPU_UUID", "PCI", "GPU")])
        # A long message is cut, and its last event may be in pieces.
        elif action or not _ACTION.search(condition.message or ""):
            yield seen._replace(cards=tuple(range(len(scene.cards))), of_node=True)


def _of_pods(scene: Scene) -> Iterator[Sighting]:
    for pod in scene.pods.values():
        for resource, device in pod.life.unhealthy or ():
            seen = Sighting("DeviceUnhealthy", pod=pod)
            if resource.startswith("claim:"):
                yield from _of_claim(scene, seen, pod, device)
            elif any(unit.resource == resource for unit in scene.inventory.units) or _card_named(scene, device):
                yield from _located(scene, seen, [device])


def _of_claim(scene: Scene, seen: Sighting, pod: Pod, device_id: str) -> Iterator[Sighting]:
    """The id is the driver's own, and mostly ends with the device's name. A claim may be for a network card too."""
    claimed = [
        one for name in pod.claims if (claim := scene.claims.get((pod.namespace, name))) for one in claim.devices
    ]
    cards = {one.name: one.card for one in scene.inventory.devices}
    named = [one for one in claimed if re.search(f"(^|[-=/]){re.escape(one.device)}$", device_id)] or claimed
    found = {cards.get(f"{one.driver}/{one.pool}/{one.device}", -1) for one in named}
    if found and -1 not in found:
        yield seen._replace(cards=(max(found),), guess=len(found) > 1)


def _of_rejections(scene: Scene) -> Iterator[Sighting]:
    said = [(pod, _LOST.search(refusal(pod))) for pod in scene.rejected]
    if lost := [(rejected_at(pod), found[1]) for pod, found in said if found]:
        at, words = max(lost)
        yield Sighting("PodRejected", detail=words, since=at, last=at)


def refusal(pod: Pod) -> str:
    """The kubelet's message, if it could not give the pod its devices."""
    reason, message = pod.life.kubelet or ("", "")
    return message if reason == "UnexpectedAdmissionError" else ""


def rejected_at(pod: Pod) -> int:
    return int(pod.life.bound or pod.life.created or 0)


def _of_devices(scene: Scene) -> Iterator[Sighting]:
    if not (tainted := [one for one in scene.inventory.devices if one.tainted]):
        return
    taints = {f"{of.driver}/{of.pool}/{one.name}": one.taint for of in scene.slices for one in of.devices}
    for index, name in {one.card: one.name for one in tainted}.items():
        code = "DeviceTaint" if scene.cards[index].failed else "PartTainted"
        yield Sighting(code, (index,), detail=_detail(taints.get(name)))


def _located(scene: Scene, seen: Sighting, names: Sequence[str]) -> Iterator[Sighting]:
    uuid = names[0].partition("::")[0][:40] if names[0].startswith("GPU-") else ""
    if found := _card_named(scene, names[0]):
        yield seen._replace(cards=found)
    elif not (uuid and all(card.uuid for card in scene.cards)):  # Else it is of a card that has been taken out.
        yield seen._replace(cards=next(filter(None, (_card_named(scene, name) for name in names[1:])), ()), uuid=uuid)


def _card_named(scene: Scene, name: str) -> tuple[int, ...]:
    """By UUID, with or without the number of a replica; by PCI address; or by index."""
    plain = name.partition("::")[0]
    for index, card in enumerate(scene.cards if name else ()):
        address = seen.pci_address if (seen := scene.reading_of(index)) else None
        by_uuid = card.uuid and (plain == card.uuid or plain.rpartition("-")[0] == card.uuid)
        if by_uuid or plain == str(index) or (address and _bus(address) == _bus(plain)):
            return (index,)
    return ()


def _bus(address: str) -> str:
    """NVML gives the domain eight digits and the kernel four; an Xid has no function."""
    return address.lower().partition(".")[0][-10:]


def _detail(*parts: str | None) -> str:
    return " ".join(" ".join(filter(None, parts)).split())[:_LONGEST_DETAIL]
