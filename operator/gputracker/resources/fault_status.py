"""Keeps a node's faults in its GPUNode's status, and reads them back."""

from gputracker.ledger.faults.fault import Fault, FaultRecords, Hit, SuppressedSignal
from gputracker.ledger.inventory import MAX_CARDS_PER_NODE
from gputracker.ledger.phrases import attribution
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
        attribution=attribution(exact=not fault.guess),
        model=fault.model or None,
        uuid=fault.uuid or None,
        serial=fault.serial or None,
        pci_address=fault.pci_address or None,
        driver_version=fault.driver or None,
        pods=[_hit_pod(hit) for hit in fault.pods] or None,
        pods_left_out=fault.pods_left_out or None,
        relapses=fault.relapses or None,
        node_cards=fault.node_cards,
        node_uuids=fault.node_uuids or None,
        rebooted=list(fault.rebooted) or None,
    )


def suppressed_signal_status(spent: SuppressedSignal) -> gpu_node.SuppressedSignalStatus:
    until = None if spent.until is None else timestamp(spent.until)
    return gpu_node.SuppressedSignalStatus(card=spent.card, signal=spent.signal, until=until)


def fault_records_in(status: Json) -> FaultRecords:
    """Reads the fault records from a status. A malformed fault is skipped, and the others are kept."""
    stored = status.get("lastKnown") or {}
    return FaultRecords(
        tuple(filter(None, map(_fault_in, status.get("faults") or ()))),
        stored.get("bootID", ""),
        _time(stored.get("booted")),
        tuple(
            SuppressedSignal(entry.get("card"), entry["signal"], _time(entry.get("until")))
            for entry in stored.get("spent") or ()
        ),
    )


def _hit_pod(hit: Hit) -> gpu_node.HitPod:
    return gpu_node.HitPod(
        namespace=hit.namespace,
        pod_name=hit.pod,
        pod_id=hit.uid or None,
        workload=hit.workload,
        attribution=attribution(exact=not hit.guess),
    )


def _fault_in(entry: Json) -> Fault | None:
    try:
        status = gpu_node.FaultStatus.model_validate(entry)
        start, end = int(seconds(status.start)), _time(status.end)
    except ValueError:
        return None
    if not (status.signals and status.cards and all(0 <= at < MAX_CARDS_PER_NODE for at in status.cards)):
        return None
    return Fault(
        id=status.id,
        start=start,
        signals=tuple(status.signals),
        cards=tuple(status.cards),
        of_node=status.scope == "Node",
        guess=status.attribution == "Inferred",
        detail=status.detail or "",
        model=status.model or "",
        uuid=status.uuid or "",
        serial=status.serial or "",
        pci_address=status.pci_address or "",
        driver=status.driver_version or "",
        end=end,
        recovery=status.recovery or "",
        pods=tuple(
            Hit(pod.namespace, pod.pod_name, pod.pod_id or "", pod.workload, pod.attribution == "Inferred")
            for pod in status.pods or ()
        ),
        pods_left_out=bool(status.pods_left_out),
        node_cards=status.node_cards or 0,
        node_uuids=status.node_uuids or 0,
        rebooted=tuple(status.rebooted or ()),
        relapses=status.relapses or 0,
    )


def _time(text: str | None) -> int | None:
    return int(seconds(text)) if text else None
