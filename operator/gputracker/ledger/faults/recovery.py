"""The evidence that ends a fault. That a source has fallen silent is none."""

from gputracker.ledger.faults.blame import Blame
from gputracker.ledger.faults.fault import Fault, FaultRecords, places
from gputracker.ledger.faults.sightings import Scene, moment
from gputracker.ledger.faults.signals import DETECTOR_CONDITIONS, Signal, signal

_OF_CONDITIONS = {one.code: one.code for one in DETECTOR_CONDITIONS} | {"NodeNotReady": "Ready", "Maintenance": "Ready"}


def recovery(fault: Fault, scene: Scene, blame: Blame, memory: FaultRecords) -> str:
    """For a fault of which nothing is seen now: why all of its signals are over, or nothing."""
    at = places(fault, scene.cards)
    found = set()
    for one in map(signal, fault.signals):
        if not (at or one.code in _OF_CONDITIONS):
            return ""
        if _is_withdrawn(one, fault, scene, blame, memory):
            found.add("Withdrawn")
        elif one.code in fault.rebooted and _is_clean(one, at, scene, blame, memory):
            found.add("Reboot")
        else:
            return ""
    return min(found)


def ended_at(fault: Fault, scene: Scene, now: int) -> int:
    """A condition says when it changed, which may have been while no operator watched."""
    condition = scene.condition(_OF_CONDITIONS.get(fault.signals[0], ""))
    since = moment(condition.since) if condition else None
    return since if since and fault.start < since < now else max(now, fault.start)


def _is_withdrawn(one: Signal, fault: Fault, scene: Scene, blame: Blame, memory: FaultRecords) -> bool:
    at = places(fault, scene.cards)
    if one.code in _OF_CONDITIONS:
        condition = scene.condition(_OF_CONDITIONS[one.code])
        return condition.status != "Unknown" or condition.type == "Ready" if condition else not one.binding
    if one.code == "PodRejected":
        last = max((spent.until or 0 for spent in memory.spent if spent.signal == one.code), default=fault.start)
        started = (pod.life.bound or 0 for pod in scene.pods.values() if pod.phase == "Running")
        return max(started, default=0) > last
    if one.nature != "verdict":
        return False
    if one.needs_readings:
        seen = scene.reading_of(at[0])
        return bool(seen and one.code in seen.denied)
    if one.code == "DeviceUnhealthy" and scene.inventory.devices:
        # The slices need not show it, so it does not end with the pod.
        holders = {hit.uid for hit in fault.pods if not hit.guess}
        return any(pod.uid in holders and pod.life.unhealthy == () for pod in scene.pods.values())
    return one.code in ("NVSentinel", "PlatformGPUFault", "OtherCondition") or _is_offered(at, scene, blame)


def _is_clean(one: Signal, at: tuple[int, ...], scene: Scene, blame: Blame, memory: FaultRecords) -> bool:
    if not one.needs_readings:
        return scene.node.ready and _is_offered(at, scene, blame)
    seen = scene.reading_of(at[0])
    return bool(seen and seen.seen_at > (memory.booted or 0))


def _is_offered(at: tuple[int, ...], scene: Scene, blame: Blame) -> bool:
    return not scene.unjudged and blame.silent.isdisjoint(at)
