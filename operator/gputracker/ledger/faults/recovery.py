"""Decides whether there is evidence that a fault is over. A source that stops reporting is not evidence."""

from gputracker.ledger.faults.attribution import CardAttribution
from gputracker.ledger.faults.fault import Fault, FaultRecords, places
from gputracker.ledger.faults.reports import NodeObservation, moment
from gputracker.ledger.faults.signals import DETECTOR_CONDITIONS, Signal, signal

# The type of the node condition that reports each of these signals.
_CONDITION_TYPES = {row.code: row.code for row in DETECTOR_CONDITIONS}
_CONDITION_TYPES |= {"NodeNotReady": "Ready", "Maintenance": "Ready"}


def recovery(fault: Fault, scene: NodeObservation, blame: CardAttribution, records: FaultRecords) -> str:
    """Returns why a fault with no current signal is over (Reboot or Withdrawn), or "" if it may not be over."""
    indices = places(fault, scene.cards)
    reasons = set()
    for row in map(signal, fault.signals):
        if not (indices or row.code in _CONDITION_TYPES):
            return ""
        if _is_withdrawn(row, fault, scene, blame, records):
            reasons.add("Withdrawn")
        elif row.code in fault.rebooted and _is_clean(row, indices, scene, blame, records):
            reasons.add("Reboot")
        else:
            return ""
    return min(reasons)


def ended_at(fault: Fault, scene: NodeObservation, now: int) -> int:
    """Returns when the fault ended, preferring a condition's own time, as the operator may have seen it late."""
    condition = scene.condition(_CONDITION_TYPES.get(fault.signals[0], ""))
    since = moment(condition.since) if condition else None
    return since if since and fault.start < since < now else max(now, fault.start)


def _is_withdrawn(
    row: Signal, fault: Fault, scene: NodeObservation, blame: CardAttribution, records: FaultRecords
) -> bool:
    """Returns whether the source of the signal now shows that the problem is gone."""
    indices = places(fault, scene.cards)
    if row.code in _CONDITION_TYPES:
        condition = scene.condition(_CONDITION_TYPES[row.code])
        if condition is None:
            return not row.binding
        return condition.status != "Unknown" or condition.type == "Ready"
    if row.code == "PodRejected":
        rejections = (suppressed.until or 0 for suppressed in records.spent if suppressed.signal == row.code)
        started = (pod.life.bound or 0 for pod in scene.pods.values() if pod.phase == "Running")
        return max(started, default=0) > max(rejections, default=fault.start)
    if row.nature != "verdict":
        return False
    if row.needs_readings:
        reading = scene.reading_of(indices[0])
        return bool(reading and row.code in reading.denied)
    if row.code == "DeviceUnhealthy" and scene.inventory.devices:
        # ResourceSlices may never show this fault, so a pod that ends is no evidence. A holder must report recovery.
        holders = {hit.uid for hit in fault.pods if not hit.guess}
        return any(pod.uid in holders and pod.life.unhealthy == () for pod in scene.pods.values())
    return row.code in ("NVSentinel", "PlatformGPUFault", "OtherCondition") or _is_offered(indices, scene, blame)


def _is_clean(
    row: Signal, indices: tuple[int, ...], scene: NodeObservation, blame: CardAttribution, records: FaultRecords
) -> bool:
    """Returns whether the card has been seen to work since the reboot."""
    if not row.needs_readings:
        return scene.node.ready and _is_offered(indices, scene, blame)
    reading = scene.reading_of(indices[0])
    return bool(reading and reading.seen_at > (records.booted or 0))


def _is_offered(indices: tuple[int, ...], scene: NodeObservation, blame: CardAttribution) -> bool:
    return not scene.unjudged and blame.silent.isdisjoint(indices)
