"""The answer to `faults`: what is broken and what was, who was hit, and what keeps failing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gputracker.history.books import Books, Caveats, books_of
from gputracker.history.fault_history import Case, FaultHistory, recorded_history, told_history
from gputracker.history.reliability import GROUPINGS, reliability
from gputracker.history.sums import Json, figure
from gputracker.ledger.faults.fault import Hit
from gputracker.ledger.faults.following import MOST_ENDED
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.past import Past
from gputracker.ledger.periods import ArgumentError, Period
from gputracker.ledger.phrases import counted, listed, timestamp


@dataclass(frozen=True)
class FaultQuestion:
    by: str
    node: str | None
    # False for a caller who may not list pods.
    with_pods: bool = True

    @classmethod
    def of(cls, by: str | None, node: str | None) -> "FaultQuestion":
        node = (node or "").strip().lower() or None
        grouping = (by or "").strip().lower().removesuffix("s") or ("card" if node else "node")
        if grouping not in GROUPINGS:
            raise ArgumentError("by", "takes node, card or model")
        return cls(grouping, node)


def told_faults(pasts: Sequence[Past], period: Period, question: FaultQuestion) -> Json:
    """From Prometheus. The time of an operator that kept no faults is a gap."""
    books = books_of([replace(one, watched=one.watched_faults, sampled=[]) for one in pasts], period)
    caveats = Caveats(books, lambda fact: False)
    histories = [_watched(one, told_history(one)) for one in books]
    covered = {key: value for key, value in caveats.to_json().items() if key not in ("sampled", "unsure_gpu_hours")}
    notes = list(caveats.notes("", when_bridged="a fault that came and went in that time may be missing"))
    return covered | {"source": "Prometheus"} | _answer(histories, period, question, notes)


def recorded_faults(snapshots: Mapping[str, tuple[Ledger, float]], period: Period, question: FaultQuestion) -> Json:
    """`snapshots` has each cluster's ledger and its time, by the cluster's name, which is empty if there is one."""
    histories = [recorded_history(name, ledger, period, int(now)) for name, (ledger, now) in snapshots.items()]
    ledgers = [ledger for ledger, _ in snapshots.values()]
    notes = [
        f"These are the faults that show now, and the last {MOST_ENDED} that each GPUNode has on record. "
        "Availability and the time between failures need the whole history, from Prometheus."
    ]
    if question.node and not any(question.node in one.nodes for one in ledgers):
        notes.insert(0, f"There is no node named {question.node}.")
    accounts = [
        one for ledger in ledgers for name, one in sorted(ledger.accounts.items()) if question.node in (None, name)
    ]
    if quiet := [one.node.name for one in accounts if any(f.tentative and f.end is None for f in one.memory.faults)]:
        notes.append(
            f"No cards are offered on {listed(quiet)}: a fault, unless the device plugin is back in 5 minutes."
        )
    times = {"start": timestamp(period.start), "end": timestamp(period.end), "timezone": str(period.zone)}
    return (
        times
        | dict.fromkeys(("covered_hours", "gaps", "bridged", "lossy"))
        | {"source": "GPUNodes"}
        | _answer(histories, period, question, notes)
    )


def fault_json(case: Case) -> Json:
    fault, cause = case.fault, case.fault.cause
    return {
        "id": fault.id,
        "node": case.node,
        "severity": cause.severity,
        "cause": cause.code,
        "meaning": cause.meaning,
        "signals": list(fault.signals),
        "detail": fault.detail or None,
        "action": cause.action,
        "start": timestamp(fault.start),
        "end": None if fault.end is None else timestamp(fault.end),
        "recovery": "Unknown" if case.lost_sight else fault.recovery or None,
        "hours": figure((case.until - fault.start) / 3600),
        "scope": "Node" if fault.of_node else "Card",
        "cards": list(fault.cards),
        "attribution": "Inferred" if fault.guess else "Exact",
        "model": fault.model or None,
        "uuid": fault.uuid or None,
        "serial": fault.serial or None,
        "pci_address": fault.pci_address or None,
        "driver_version": fault.driver or None,
        "relapses": fault.relapses,
    }


def hit_json(hit: Hit) -> Json:
    named = {"namespace": hit.namespace, "name": hit.pod, "uid": hit.uid, "workload": hit.workload}
    return named | {"attribution": "Inferred" if hit.guess else "Exact"}


def _watched(books: Books, history: FaultHistory) -> FaultHistory:
    """Of each node's time, only that in which its faults were kept."""
    spans = [*books.spans("watched"), *books.spans("bridged")]
    nodes = {
        node: [
            one._replace(start=max(one.start, start), end=min(one.end, end))
            for one in spells
            for start, end in spans
            if start < one.end and one.start < end
        ]
        for node, spells in history.nodes.items()
    }
    return replace(history, nodes={node: spells for node, spells in nodes.items() if spells})


def _answer(histories: Sequence[FaultHistory], period: Period, question: FaultQuestion, notes: list[str]) -> Json:
    if node := question.node:
        histories = [
            FaultHistory(one.cluster, own, {node: one.nodes[node]} if node in one.nodes else {})
            for one in histories
            if (own := [case for case in one.cases if case.node == node]) or node in one.nodes or not one.nodes
        ]
        notes += [f"The history has no node named {node} in this period."] * (not histories)
    rows, total = reliability(histories, period, question.by)
    cases = [(one.cluster, case) for one in histories for case in one.cases]
    if lost := sum(case.lost_sight for _, case in cases):
        notes.append(f"The end of {counted(lost, 'fault')} was not seen: each counts until it was last seen.")
    if question.by == "card" and any(case.fault.of_node and case.fault.is_down for _, case in cases):
        notes.append("Faults of a whole node are in the total, and in no card's row.")
    faults = [{"cluster": cluster or None} | fault_json(case) | _pods(case, question) for cluster, case in cases]
    return {"by": question.by, "faults": faults, "rows": rows, "total": total, "notes": notes}


def _pods(case: Case, question: FaultQuestion) -> Json:
    pods = [hit_json(one) for one in case.fault.pods] if question.with_pods else None
    return {"pods": pods, "pods_left_out": case.fault.pods_left_out}
