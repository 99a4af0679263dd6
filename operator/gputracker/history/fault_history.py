"""One cluster's faults, each with the pods that it hit: from the history, or as far as the GPUNodes have them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from gputracker.history.cluster_history import MARGIN_SECONDS, ClusterHistory
from gputracker.history.lives import PodLife, pod_lives
from gputracker.history.records import AllocationRecord, FaultRecord, NodeRecord, indices_in
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.ledger.faults.hits import EARLIER_SECONDS, Suspect, harms, pods_hit
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.periods import Period
from gputracker.ledger.pools import UNKNOWN_MODEL
from gputracker.ledger.spans import merged

# The recovery of a fault that dropped out of the history without an end.
END_NOT_SEEN = "Unknown"


class NodeFault(NamedTuple):
    node: str
    fault: Fault
    # When the fault ended, or was last seen.
    until: int


class WatchedSpan(NamedTuple):
    start: float
    end: float
    cards: int


class PodOwner(NamedTuple):
    person: str | None = None
    queue: str | None = None
    # None for a pod that exists now.
    namespace_uid: str | None = None


@dataclass(frozen=True)
class FaultHistory:
    cluster: str
    # The faults that touch the period, by their start.
    faults: list[NodeFault]
    # When each node was watched. Empty if that is not known.
    watched: Mapping[str, Sequence[WatchedSpan]]
    # Each node's most recent model.
    models: Mapping[str, str]
    # The owners of the pods for which they are known, by UID.
    owners: Mapping[str, PodOwner]

    def model_of(self, entry: NodeFault) -> str:
        return entry.fault.model or self.models.get(entry.node, UNKNOWN_MODEL)


def faults_in_history(history: ClusterHistory, only_nodes: Sequence[str] = ()) -> FaultHistory:
    """With `only_nodes`, no other node's records are read, which keeps a node's whole history quick."""
    allowed = {"node": only_nodes} if only_nodes else {}
    faults, owners = faults_with_hits(history, **allowed)
    nodes = history.records_by_node(**allowed)
    watched = _while_watched(history, nodes)
    models = {
        node: record.model
        for node in watched
        for record in nodes[node]
        if record.model != UNKNOWN_MODEL and record.since < history.period.end
    }
    return FaultHistory(history.cluster, faults, watched, models, owners)


def faults_with_hits(history: ClusterHistory, **allowed: Sequence[str]) -> tuple[list[NodeFault], dict[str, PodOwner]]:
    """Returns the period's faults in order, and the owners of the pods that they may have hit."""
    period = history.period
    records = history.reader.records(FaultRecord, period.start, period.end + 1, **allowed)
    entries = [(entry, record) for record in records if _touches(entry := _entry(history, record), period)]
    lives: defaultdict[str, list[PodLife]] = defaultdict(list)
    for life in pod_lives(history, _near_faults(history, [entry for entry, _ in entries if harms(entry.fault)])):
        lives[life.last.node].append(life)
    owners = {
        life.last.uid: PodOwner(life.last.person, life.last.queue, life.last.namespace_uid)
        for on_node in lives.values()
        for life in on_node
    }
    faults = []
    for entry, record in entries:
        fault, reporting_uids = entry.fault, set(filter(None, record.reporting_uids.split(",")))
        suspects = list(_suspects(entry, reporting_uids, lives[entry.node])) if harms(fault) else []
        hits = list(pods_hit(fault, fault.cards, fault.node_cards, suspects))
        hits += (hit for hit in msgspec.json.decode(record.pods or "[]", type=list[Hit]) if hit.uid not in owners)
        faults.append(entry._replace(fault=fault._replace(pods=tuple(sorted(hits, key=lambda hit: (hit.guess, hit))))))
    return _in_order(faults), owners


def faults_in_gpu_nodes(ledger: Ledger, period: Period, now: int) -> FaultHistory:
    accounts = {name: account for name, account in ledger.accounts.items() if account.fault_records.recorded}
    faults = [
        NodeFault(name, fault, now if fault.end is None else fault.end)
        for name, account in accounts.items()
        for fault in account.fault_records.recorded
    ]
    models = {name: account.model for name, account in accounts.items() if account.model}
    owners = owners_of_holdings(accounts.values())
    return FaultHistory("", _in_order([entry for entry in faults if _touches(entry, period)]), {}, models, owners)


def owners_of_holdings(accounts: Iterable[NodeAccount]) -> dict[str, PodOwner]:
    pods = (holding.pod for account in accounts for holding in account.holdings)
    return {pod.uid: PodOwner(pod.life.person, pod.life.queue) for pod in pods}


def _in_order(faults: list[NodeFault]) -> list[NodeFault]:
    return sorted(faults, key=lambda entry: (entry.fault.start, entry.node, entry.fault.cards, entry.fault.id))


def _touches(entry: NodeFault, period: Period) -> bool:
    start = entry.fault.start
    return start < period.end + bool(period.moving) and (entry.until > period.start or start >= period.start)


def _entry(history: ClusterHistory, record: FaultRecord) -> NodeFault:
    fault = Fault(
        id=record.fault_id,
        start=record.since,
        signals=tuple(record.signals.split(",")),
        cards=indices_in(record.cards),
        of_node=record.of_node,
        guess=record.guess,
        detail=record.detail,
        model=record.model,
        uuid=record.uuid,
        serial=record.serial,
        pci_address=record.pci_address,
        driver=record.driver,
        end=record.until if record.recovery else None,
        recovery=record.recovery or ("" if history.is_current(record) else END_NOT_SEEN),
        node_cards=record.node_cards,
        relapses=record.relapses,
    )
    return NodeFault(record.node, fault, history.end_of(record))


def _near_faults(history: ClusterHistory, faults: Sequence[NodeFault]) -> Iterator[AllocationRecord]:
    """Yields the allocations that were on a node at about the time of one of its faults, within the period."""
    period, spans = history.period, defaultdict(list)
    for entry in faults:
        spans[entry.node].append((entry.fault.start - EARLIER_SECONDS, entry.until + 1))
    if not spans:
        return
    everywhere = merged(span for of_node in spans.values() for span in of_node)
    start, end = (
        max(everywhere[0][0], period.start - MARGIN_SECONDS),
        min(everywhere[-1][1], period.end + MARGIN_SECONDS),
    )
    for record in history.reader.records(AllocationRecord, start, end, node=list(spans)):
        if any(record.started < last and record.until >= first for first, last in spans[record.node]):
            yield record


def _while_watched(
    history: ClusterHistory, by_node: Mapping[str, Sequence[NodeRecord]]
) -> dict[str, list[WatchedSpan]]:
    """Returns each node's records, cut to the time in which an operator recorded faults."""
    spans = merged([*history.spans("watched"), *history.spans("bridged")])
    nodes = {
        node: [
            WatchedSpan(max(record.since, start), min(record.until, end), record.cards)
            for record in records
            for start, end in spans
            if start < record.until and record.since < end
        ]
        for node, records in by_node.items()
    }
    return {node: watched for node, watched in nodes.items() if watched}


def _suspects(entry: NodeFault, reporting_uids: set[str], lives: Sequence[PodLife]) -> Iterator[Suspect]:
    fault = entry.fault
    # A pod that started in the fault's last second counts only if the fault is open or has no length.
    started_before = entry.until + 1 if entry.until == fault.start or fault.end is None else entry.until
    for life in lives:
        last = life.last
        ended_after = fault.start - EARLIER_SECONDS if life.outcome in ("Failed", "Rejected") else fault.start
        if last.started < started_before and life.end > ended_after:
            cards = indices_in(last.cards)
            yield Suspect(
                pod=Hit(last.namespace, last.pod, last.uid, last.workload, guess=not last.cards_exact),
                shares={index: last.gpus / len(cards) for index in cards},
                start=last.started,
                end=life.end,
                reported=last.uid in reporting_uids or (life.outcome == "Rejected" and "PodRejected" in fault.signals),
                # A kubelet that reports one pod's device health reports that of all its pods.
                reports_health=bool(reporting_uids),
            )
