"""Collects the signals that each source reports for a node at this moment."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gputracker.ledger.faults.signals import APPLICATION_XIDS, DETECTOR_CONDITIONS, signal
from gputracker.ledger.inventory import Card, Inventory
from gputracker.ledger.out_of_service import reports_failed_gpu
from gputracker.ledger.readings import CardReading, NodeReading, reading_of
from gputracker.ledger.records import Node, NodeCondition, Pod, PodKey, ResourceClaim, ResourceSlice

_DETECTOR_TYPES = frozenset(row.code for row in DETECTOR_CONDITIONS)
_KUBELET_TYPES = frozenset({"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"})
_ABOUT_GPUS = re.compile("gpu|xid|nvlink|nvidia|accelerat", re.IGNORECASE)
_GOOD_IF_TRUE = re.compile("(?<!Not)(Ready|Healthy|OK|Available)$")
# NVSentinel writes each event as `ErrorCode:79 GPU:1 PCI:0000:17:00 GPU_UUID:GPU-… words Recommended Action=…;`.
_ENTITY = re.compile(r"(?:^| )(ErrorCode|GPU|GPU_UUID|PCI|NVSWITCH):(\S+)")
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(\.[0-7])?", re.IGNORECASE)
_ACTION = re.compile(r"Recommended Action=\w+")
# The device plugin passes on these NVML errors. "No healthy devices" is left out, as it follows any reboot.
_LOST = re.compile("Allocate failed.*(GPU is lost|GPU requires re(set|start)|nvlink state: Unknown Error)")
# This check of NVSentinel's fails when it cannot reach DCGM, which says nothing about the cards.
_MONITORING_IS_DOWN = "GpuDcgmConnectivityFailure"
_LONGEST_DETAIL = 160


class SignalReport(NamedTuple):
    """One signal that a source reports now."""

    signal: str
    # The indices of the affected cards. Empty if one card is affected and the source does not name it.
    cards: tuple[int, ...] = ()
    of_node: bool = False
    guess: bool = False
    detail: str = ""
    uuid: str = ""
    pci_address: str = ""
    # The source's timestamps: when it first reported the signal and, for a gauge or an event, when it last did.
    since: int | None = None
    last: int | None = None
    # A pod that is known to hold the card.
    pod: Pod | None = None

    @property
    def fails_card(self) -> bool:
        """Returns whether the signal makes a single card unhealthy, as opposed to a warning or a node's signal."""
        return not self.of_node and signal(self.signal).severity == "Down"


@dataclass(frozen=True, slots=True)
class NodeObservation:
    """The current state of one node, from which its faults are detected."""

    node: Node
    inventory: Inventory
    reading: NodeReading | None
    pods: Mapping[PodKey, Pod]
    rejected: Sequence[Pod]
    slices: Sequence[ResourceSlice]
    claims: Mapping[PodKey, ResourceClaim]
    # The fault ids in the GPUNode's annotation `gputracker.dev/recovered`.
    recovered: tuple[str, ...]
    # True if the device plugin or the DRA driver is absent, so that `inventory` is the last known inventory.
    away: bool
    # True if cards are uncounted or misconfigured, so that missing units say nothing about their health.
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
        return next((condition for condition in self.node.conditions if condition.type == name), None)


def moment(text: str | None) -> int | None:
    """Parses an ISO 8601 timestamp to Unix time. Returns None if the text is missing or invalid."""
    try:
        return int(datetime.fromisoformat(text).timestamp()) if text else None
    except ValueError:
        return None


def reported_signals(scene: NodeObservation) -> Iterator[SignalReport]:
    """Yields the signals that sources report directly. `blame.py` adds those inferred from missing units."""
    yield from _scan_readings(scene)
    yield from _scan_conditions(scene)
    yield from _scan_pods(scene)
    yield from _scan_rejections(scene)
    if scene.inventory.devices and not scene.away:
        yield from _scan_devices(scene)


def _scan_readings(scene: NodeObservation) -> Iterator[SignalReport]:
    if scene.reading is None or not any(card.signs for card in scene.reading.cards.values()):
        return
    for index in range(len(scene.cards)):
        for sign in reading.signs if (reading := scene.reading_of(index)) else ():
            yield SignalReport(sign.signal, (index,), since=sign.first, last=sign.last)


def _scan_conditions(scene: NodeObservation) -> Iterator[SignalReport]:
    all_cards = tuple(range(len(scene.cards)))
    for condition in scene.node.conditions:
        reason, since = _format_detail(condition.reason), moment(condition.since)
        if condition.type in _KUBELET_TYPES:
            if condition.type == "Ready" and condition.status != "True":
                yield SignalReport("NodeNotReady", all_cards, of_node=True, detail=reason, since=since)
        elif reports_failed_gpu(condition):
            yield SignalReport("PlatformGPUFault", detail=_format_detail(condition.type, condition.reason), since=since)
        elif _is_from_nvsentinel(condition) and condition.type != _MONITORING_IS_DOWN:
            yield from _parse_nvsentinel(scene, condition) if condition.status == "True" else ()
        elif condition.type in _DETECTOR_TYPES:
            if condition.status == "True":
                yield SignalReport(condition.type, all_cards, of_node=True, detail=reason, since=since)
        elif _ABOUT_GPUS.search(condition.type) and condition.status == str(not _GOOD_IF_TRUE.search(condition.type)):
            detail = _format_detail(f"{condition.type} is {condition.status}", condition.reason)
            yield SignalReport("OtherCondition", all_cards, of_node=True, detail=detail, since=since)


def _is_from_nvsentinel(condition: NodeCondition) -> bool:
    return condition.reason in (f"{condition.type}IsNotHealthy", f"{condition.type}IsHealthy")


def _parse_nvsentinel(scene: NodeObservation, condition: NodeCondition) -> Iterator[SignalReport]:
    """Yields a sighting for each event in the condition. NVSentinel puts only fatal events in conditions."""
    for event in [part for part in (condition.message or "").split(";") if part.strip()] or [""]:
        entities = _ENTITY.findall(event)
        codes, ids = [value for key, value in entities if key == "ErrorCode"], dict(reversed(entities))
        if condition.type == "SysLogsXIDError" and codes and {*codes} <= {*map(str, APPLICATION_XIDS)}:
            continue
        action = _ACTION.search(event)
        detail = _format_detail(condition.type, *codes, action and action[0])
        sighting = SignalReport("NVSentinel", detail=detail, since=moment(condition.since))
        # An NVSwitch or a network card has a PCI address too.
        by_address = "PCI" in ids and condition.type.startswith(("SysLogsXID", "SysLogsGPU"))
        if by_address or "GPU" in ids or "GPU_UUID" in ids:
            # The event of an NVSwitch names the card at the far end of the link, but has the switch's address.
            if "NVSWITCH" not in ids and _PCI_ADDRESS.fullmatch(ids.get("PCI", "")):
                sighting = sighting._replace(pci_address=ids["PCI"])
            yield from _locate_card(scene, sighting, [ids.get(key, "") for key in ("GPU_UUID", "PCI", "GPU")])
        # NVSentinel truncates a long message, so an event without its action may be only a fragment.
        elif action or not _ACTION.search(condition.message or ""):
            yield sighting._replace(cards=tuple(range(len(scene.cards))), of_node=True)


def _scan_pods(scene: NodeObservation) -> Iterator[SignalReport]:
    for pod in scene.pods.values():
        for resource, device in pod.life.unhealthy or ():
            sighting = SignalReport("DeviceUnhealthy", pod=pod)
            if resource.startswith("claim:"):
                yield from _locate_claimed_card(scene, sighting, pod, device)
            elif any(unit.resource == resource for unit in scene.inventory.units) or _find_card(scene, device):
                yield from _locate_card(scene, sighting, [device])


def _locate_claimed_card(
    scene: NodeObservation, sighting: SignalReport, pod: Pod, device_id: str
) -> Iterator[SignalReport]:
    """Yields the sighting with the card of an unhealthy DRA device, unless the device may not be a card.

    The id has the DRA driver's own format, and usually ends with the device's name. A claim may also be for a network
    card.
    """
    claims = filter(None, (scene.claims.get((pod.namespace, name)) for name in pod.claims))
    claimed = [device for claim in claims for device in claim.devices]
    cards = {device.name: device.card for device in scene.inventory.devices}
    named = [device for device in claimed if re.search(f"(^|[-=/]){re.escape(device.device)}$", device_id)] or claimed
    indices = {cards.get(f"{device.driver}/{device.pool}/{device.device}", -1) for device in named}
    if indices and -1 not in indices:
        yield sighting._replace(cards=(max(indices),), guess=len(indices) > 1)


def _scan_rejections(scene: NodeObservation) -> Iterator[SignalReport]:
    matches = [(pod, _LOST.search(refusal(pod))) for pod in scene.rejected]
    if lost := [(rejected_at(pod), match[1]) for pod, match in matches if match]:
        latest, error = max(lost)
        yield SignalReport("PodRejected", detail=error, since=latest, last=latest)


def refusal(pod: Pod) -> str:
    """Returns the kubelet's message if it could not give the pod its devices, or else ""."""
    reason, message = pod.life.kubelet or ("", "")
    return message if reason == "UnexpectedAdmissionError" else ""


def rejected_at(pod: Pod) -> int:
    return int(pod.life.bound or pod.life.created or 0)


def _scan_devices(scene: NodeObservation) -> Iterator[SignalReport]:
    if not (tainted := [device for device in scene.inventory.devices if device.tainted]):
        return
    taints = {
        f"{owner.driver}/{owner.pool}/{device.name}": device.taint for owner in scene.slices for device in owner.devices
    }
    for index, name in {device.card: device.name for device in tainted}.items():
        code = "DeviceTaint" if scene.cards[index].failed else "PartTainted"
        yield SignalReport(code, (index,), detail=_format_detail(taints.get(name)))


def _locate_card(scene: NodeObservation, sighting: SignalReport, names: Sequence[str]) -> Iterator[SignalReport]:
    """Yields the sighting with the card of the first name that matches one, or with no card if none does.

    Yields nothing for a UUID that is known not to be on the node, since that card has been removed.
    """
    uuid = names[0].partition("::")[0][:40] if names[0].startswith("GPU-") else ""
    if cards := _find_card(scene, names[0]):
        yield sighting._replace(cards=cards)
    elif not (uuid and all(card.uuid for card in scene.cards)):
        cards = next(filter(None, (_find_card(scene, name) for name in names[1:])), ())
        yield sighting._replace(cards=cards, uuid=uuid)


def _find_card(scene: NodeObservation, name: str) -> tuple[int, ...]:
    """Returns (index,) of the card with this UUID, PCI address or index, or (). A UUID may have a replica number."""
    plain = name.partition("::")[0]
    for index, card in enumerate(scene.cards if name else ()):
        address = reading.pci_address if (reading := scene.reading_of(index)) else None
        by_uuid = card.uuid and (plain == card.uuid or plain.rpartition("-")[0] == card.uuid)
        if by_uuid or plain == str(index) or (address and normalize_address(address) == normalize_address(plain)):
            return (index,)
    return ()


def normalize_address(address: str) -> str:
    """Makes PCI addresses comparable: NVML's domain has eight digits, the kernel's four, and Xids omit the function."""
    return address.lower().partition(".")[0][-10:]


def _format_detail(*parts: str | None) -> str:
    return " ".join(" ".join(filter(None, parts)).split())[:_LONGEST_DETAIL]


def are_other_addresses(first: str, second: str) -> bool:
    """Returns whether both PCI addresses are known, and are those of two cards."""
    return bool(first and second) and normalize_address(first) != normalize_address(second)
