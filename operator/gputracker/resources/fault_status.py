"""Keeps a node's faults in its GPUNode's status, and reads them back."""

from gputracker.ledger.faults.fault import Fault, FaultRecords, Hit, SuppressedSignal
from gputracker.ledger.inventory import MAX_CARDS_PER_NODE
from gputracker.resources import gpu_node
from gputracker.resources.base import Json, seconds, timestamp


def fault_status(fault: Fault) -> gpu_node.FaultStatus:
    cause = fault.cause
    return gpu_node.FaultStatus(
        id=fault.id,
        severity=cause.severity,
        cause=cause.code,
        signals=list(fault.signals),
        message=f"{cause.meaning[0].upper()}{cause.meaning[1:]}. {cause.action}",
        detail=fault.detail or None,
        start=timestamp(fault.start),
        end=None if fault.end is None else timestamp(fault.end),
        recovery=fault.recovery or None,
        scope="Node" if fault.of_node else "Card",
        cards=list(fault.cards),
        attribution="Inferred" if fault.guess else "Exact",
        model=fault.model or None,
        uuid=fault.uuid or None,
        serial=fault.serial or None,
        pci_address=fault.pci_address or None,
        driver_version=fault.driver or None,
        pods=[_hit_pod(one) for one in fault.pods] or None,
        pods_left_out=fault.pods_left_out or None,
        relapses=fault.relapses or None,
        node_cards=fault.node_cards,
        node_uuids=fault.node_uuids or None,
        rebooted=list(fault.rebooted) or None,
    )


def spent_status(spent: SuppressedSignal) -> gpu_node.SuppressedSignalStatus:
    until = None if spent.until is None else timestamp(spent.until)
    return gpu_node.SuppressedSignalStatus(card=spent.card, signal=spent.signal, until=until)


def memory_in(status: Json) -> FaultRecords:
    """A fault that was edited into something else is left out, and takes no other with it."""
    known = status.get("lastKnown") or {}
    return FaultRecords(
        tuple(filter(None, map(_fault_in, status.get("faults") or ()))),
        known.get("bootID", ""),
        _time(known.get("booted")),
        tuple(
            SuppressedSignal(one.get("card"), one["signal"], _time(one.get("until")))
            for one in known.get("spent") or ()
        ),
    )


def _hit_pod(hit: Hit) -> gpu_node.HitPod:
    return gpu_node.HitPod(
        namespace=hit.namespace,
        pod_name=hit.pod,
        pod_id=hit.uid or None,
        workload=hit.workload,
        attribution="Inferred" if hit.guess else "Exact",
    )


def _fault_in(stated: Json) -> Fault | None:
    try:
        one = gpu_node.FaultStatus.model_validate(stated)
        start, end = int(seconds(one.start)), _time(one.end)
    except ValueError:
        return None
    if not (one.signals and one.cards and all(0 <= at < MAX_CARDS_PER_NODE for at in one.cards)):
        return None
    return Fault(
        id=one.id,
        start=start,
        signals=tuple(one.signals),
        cards=tuple(one.cards),
        of_node=one.scope == "Node",
        guess=one.attribution == "Inferred",
        detail=one.detail or "",
        model=one.model or "",
        uuid=one.uuid or "",
        serial=one.serial or "",
        pci_address=one.pci_address or "",
        driver=one.driver_version or "",
        end=end,
        recovery=one.recovery or "",
        pods=tuple(
            Hit(pod.namespace, pod.pod_name, pod.pod_id or "", pod.workload, pod.attribution == "Inferred")
            for pod in one.pods or ()
        ),
        pods_left_out=bool(one.pods_left_out),
        node_cards=one.node_cards or 0,
        node_uuids=one.node_uuids or 0,
        rebooted=tuple(one.rebooted or ()),
        relapses=one.relapses or 0,
    )


def _time(text: str | None) -> int | None:
    return int(seconds(text)) if text else None
