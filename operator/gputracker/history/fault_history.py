"""One cluster's faults, each with the pods that it hit: from the history, or as far as the GPUNodes have them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gputracker.history.cluster_history import ClusterHistory
from gputracker.history.lives import PodLife, Spell, is_current, node_spells
from gputracker.ledger.facts import NodeFact
from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.ledger.faults.hits import EARLIER_SECONDS, Suspect, harms, pods_hit
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.periods import Period
from gputracker.ledger.pools import UNKNOWN_MODEL

# The recovery of a fault that dropped out of the history without an end.
END_NOT_SEEN = "Unknown"


class NodeFault(NamedTuple):
    node: str
    fault: Fault
    # When the fault ended, or was last seen.
    until: int


@dataclass(frozen=True)
class FaultHistory:
    cluster: str
    # The faults that touch the period, by their start.
    faults: list[NodeFault]
    # When each node was watched. Empty if that is not known.
    watched: Mapping[str, Sequence[Spell[NodeFact]]]
    # Each node's most recent model.
    models: Mapping[str, str]
    # The person and the queue of the pods for which they are known, by UID.
    owners: Mapping[str, tuple[str | None, str | None]]

    def model_of(self, entry: NodeFault) -> str:
        return entry.fault.model or self.models.get(entry.node, UNKNOWN_MODEL)


def faults_in_history(history: ClusterHistory) -> FaultHistory:
    records, lives, latest = history.records, history.lives_by_node(), {}
    # A later record of a fault has more relapses, or an end, or a later time. An end may be dated back.
    for fact, until in sorted(
        records.faults.items(), key=lambda item: (item[0].fault.relapses, bool(item[0].fault.recovery), item[::-1])
    ):
        latest[fact.node, fact.fault.id] = fact, until
    faults = []
    for (node, fault), until in latest.values():
        recovery = fault.recovery or ("" if is_current(until, records) else END_NOT_SEEN)
        entry = NodeFault(node, fault._replace(end=until if fault.recovery else None, recovery=recovery), until)
        if _touches(entry, history.period):
            suspects = list(_suspects(entry, lives[node])) if harms(fault) else []
            hits = sorted(pods_hit(fault, fault.cards, fault.node_cards, suspects), key=lambda hit: (hit.guess, hit))
            faults.append(entry._replace(fault=entry.fault._replace(pods=tuple(hits))))
    watched = _while_watched(history)
    models = {
        node: spell.fact.model
        for node, spells in watched.items()
        for spell in spells
        if spell.fact.model != UNKNOWN_MODEL
    }
    owners = {life.fact.uid: (life.fact.user, life.fact.queue) for life in history.lives}
    return FaultHistory(history.cluster, _in_order(faults), watched, models, owners)


def faults_in_gpu_nodes(cluster: str, ledger: Ledger, period: Period, now: int) -> FaultHistory:
    accounts = {name: account for name, account in ledger.accounts.items() if account.fault_records.recorded}
    faults = [
        NodeFault(name, fault, now if fault.end is None else fault.end)
        for name, account in accounts.items()
        for fault in account.fault_records.recorded
    ]
    models = {name: account.model for name, account in accounts.items() if account.model}
    pods = (holding.pod for account in accounts.values() for holding in account.holdings)
    owners = {pod.uid: (pod.life.person, pod.life.queue) for pod in pods}
    return FaultHistory(cluster, _in_order([entry for entry in faults if _touches(entry, period)]), {}, models, owners)


def _in_order(faults: list[NodeFault]) -> list[NodeFault]:
    return sorted(faults, key=lambda entry: (entry.fault.start, entry.node, entry.fault.cards, entry.fault.id))


def _touches(entry: NodeFault, period: Period) -> bool:
    start = entry.fault.start
    return start < period.end + bool(period.moving) and (entry.until > period.start or start >= period.start)


def _while_watched(history: ClusterHistory) -> dict[str, list[Spell[NodeFact]]]:
    """Returns each node's spells, cut to the time in which an operator recorded faults."""
    spans = [*history.spans("watched"), *history.spans("bridged")]
    nodes = {
        node: [
            spell._replace(start=max(spell.start, start), end=min(spell.end, end))
            for spell in spells
            for start, end in spans
            if start < spell.end and spell.start < end
        ]
        for node, spells in node_spells(history.records).items()
    }
    return {node: spells for node, spells in nodes.items() if spells}


def _suspects(entry: NodeFault, lives: Sequence[PodLife]) -> Iterator[Suspect]:
    fault, reporting_uids = entry.fault, {hit.uid for hit in entry.fault.pods}
    # A pod that started in the fault's last second counts only if the fault is open or has no length.
    started_before = entry.until + 1 if entry.until == fault.start or fault.end is None else entry.until
    for life in lives:
        fact = life.fact
        ended_after = fault.start - EARLIER_SECONDS if life.outcome in ("Failed", "Rejected") else fault.start
        if fact.started < started_before and life.end > ended_after:
            yield Suspect(
                pod=Hit(fact.namespace, fact.pod, fact.uid, fact.workload, guess=not fact.cards_exact),
                shares={index: fact.gpus / len(fact.cards) for index in fact.cards},
                start=fact.started,
                end=life.end,
                reported=fact.uid in reporting_uids or (life.outcome == "Rejected" and "PodRejected" in fault.signals),
                # A kubelet that reports one pod's device health reports that of all its pods.
                reports_health=bool(reporting_uids),
            )
