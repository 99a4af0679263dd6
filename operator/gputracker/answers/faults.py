"""Which faults there were in a period, which pods they hit, and which nodes, cards and models keep failing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast, get_args

from msgspec import UNSET, Struct, UnsetType, structs

from gputracker.answers.answer import Viewer
from gputracker.answers.fault_entry import FaultEntry, fault_entry, visible_hits
from gputracker.answers.filters import Filter
from gputracker.answers.history_coverage import HistoryCoverage, PeriodAnswer, TimeSpan
from gputracker.answers.history_filter import HistoryFilter, NodePools, recorded_node_subject
from gputracker.answers.vendor_sheets import VendorSheet, vendor_sheets
from gputracker.history.cluster_history import Histories
from gputracker.history.fault_history import (
    END_NOT_SEEN,
    FaultHistory,
    NodeFault,
    PodOwner,
    faults_in_gpu_nodes,
    faults_in_history,
)
from gputracker.history.reliability import OutageGroup, OutageGrouping, OutageTally, tally_outages
from gputracker.history.sums import figure
from gputracker.ledger.faults.fault import Fault
from gputracker.ledger.faults.outages import RECENT_DAYS, REPEATED_OUTAGES, recent_outages
from gputracker.ledger.faults.signals import signal
from gputracker.ledger.faults.updates import MOST_ENDED
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.periods import ArgumentError, Period
from gputracker.ledger.phrases import counted, listed, timestamp
from gputracker.ledger.pools import UNKNOWN_MODEL


@dataclass(frozen=True)
class FaultQuestion:
    by: OutageGrouping
    wanted: Filter = field(default_factory=Filter)

    @classmethod
    def of(cls, by: str | None, wanted: Filter) -> "FaultQuestion":
        grouping = (by or "").strip().lower().removesuffix("s") or ("card" if wanted.values("node") else "node")
        if grouping not in get_args(OutageGrouping):
            raise ArgumentError("by", "takes node, card or model")
        return cls(cast(OutageGrouping, grouping), wanted)


class Reliability(Struct, kw_only=True):
    """The outages of one node, card or model. Only the fields that `by` groups by are set, and none in the total."""

    cluster: str | UnsetType | None = UNSET
    node: str | UnsetType = UNSET
    # None: no source names the card.
    card: int | UnsetType | None = UNSET
    uuid: str | UnsetType | None = UNSET
    model: str | UnsetType = UNSET
    outages: int
    lasting: int
    # The outages whose end was seen in the period. `mttr_hours` is their mean length.
    repaired: int
    down_hours: float
    gpu_hours_lost: float
    availability: float | None
    mtbf_hours: float | None
    mttr_hours: float | None
    # The number of outages for each cause, the most frequent first.
    causes: dict[str, int]


class FailingNode(Struct, kw_only=True):
    """A node that the rule of the condition KeepsFailing finds among the answer's faults, at the period's end."""

    cluster: str | UnsetType | None = UNSET
    node: str
    outages: int
    message: str


class FaultsAnswer(PeriodAnswer, kw_only=True):
    # These four are as in a report. They are unknown if the source is the GPUNodes.
    covered_hours: float | None = None
    gaps: list[TimeSpan] | None = None
    bridged: list[TimeSpan] | None = None
    lossy: list[TimeSpan] | None = None
    source: Literal["Database", "Prometheus", "GPUNodes"] = "GPUNodes"
    by: OutageGrouping
    faults: list[FaultEntry]
    rows: list[Reliability]
    # None: the period has neither history nor a fault on record.
    total: Reliability | None
    keeps_failing: list[FailingNode]
    # Empty unless the filter names a node.
    vendor_sheets: list[VendorSheet]


def faults_from_history(
    question: FaultQuestion, viewer: Viewer, histories: Histories, pools: NodePools | None = None
) -> FaultsAnswer:
    """Sampled history has no faults, so `histories` must be without samples."""
    coverage = HistoryCoverage(histories)
    faults = [faults_in_history(history, question.wanted.values("node")) for history in histories.clusters]
    notes = list(coverage.notes(when_bridged="a fault that began and ended in that time may be missing"))
    nodes = {node for history in faults for node in (*history.watched, *(entry.node for entry in history.faults))}
    for node in question.wanted.values("node"):
        if node not in nodes and coverage.has_history:
            notes.append(f"The history has no node named {node} in this period.")
    wanted = HistoryFilter(question.wanted, viewer, pools)
    if wanted.of_records:
        notes.append("Availability and MTBF are left out, because they need all faults of a node.")
    answer = _answer(question.by, wanted, faults, histories.period, notes)
    return structs.replace(
        answer,
        source="Database",
        has_history=coverage.has_history,
        total=answer.total if coverage.has_history or answer.faults else None,
        covered_hours=coverage.covered_hours,
        gaps=coverage.spans("gap"),
        bridged=coverage.spans("bridged"),
        lossy=coverage.spans("lossy"),
    )


def faults_from_gpu_nodes(
    question: FaultQuestion, viewer: Viewer, ledger: Ledger, now: float, period: Period, pools: NodePools | None = None
) -> FaultsAnswer:
    wanted = HistoryFilter(question.wanted, viewer, pools)
    notes = [f"There is no node named {node}." for node in question.wanted.values("node") if node not in ledger.nodes]
    notes.append(
        f"These are the open faults, and the last {MOST_ENDED} ended ones that each GPUNode records. "
        "Availability and MTBF need the history database."
    )
    if question.wanted.only("person", "queue"):
        notes.append("GPUNodes record no person or queue: only pods that still hold cards and name theirs can match.")
    without_plugin = [
        name
        for name, account in ledger.accounts.items()
        if any(fault.tentative and fault.end is None for fault in account.fault_records.faults)
        and wanted.matches_node(name, account.model or UNKNOWN_MODEL)
    ]
    if names := listed(sorted(without_plugin)):
        notes.append(f"No cards are offered on {names}. That is a fault unless the device plugin is back in 5 minutes.")
    history = faults_in_gpu_nodes(ledger, period, int(now))
    if period.is_whole_history:
        period = replace(period, start=min([period.end - 1, *(entry.fault.start for entry in history.faults)]))
    return _answer(question.by, wanted, [history], period, notes)


def _answer(
    by: OutageGrouping, wanted: HistoryFilter, unfiltered: Sequence[FaultHistory], period: Period, notes: list[str]
) -> FaultsAnswer:
    histories = [_apply_filter(history, wanted) for history in unfiltered]
    faults = [
        structs.replace(fault_entry(*entry, wanted.viewer, history.owners), cluster=history.cluster or None)
        for history in histories
        for entry in history.faults
    ]
    if unseen := sum(fault.recovery == END_NOT_SEEN for fault in faults):
        notes.append(f"The end of {counted(unseen, 'fault')} was not seen: each counts until it was last seen.")
    if by == "card" and any(fault.scope == "Node" and fault.severity == "Down" for fault in faults):
        notes.append("Faults of a whole node are in the total, and in no card's row.")
    hidden = [] if wanted.viewer.sees_all_pods else ["faults.pods"]
    if wanted.may_hide_pods and wanted.of_records.without("state"):
        hidden += ["faults", "rows", "total"]
        notes.append("Only the pods that you may list were compared with the filter.")
    complete = not wanted.of_records and all(history.watched for history in histories if history.faults)
    tallies, total = tally_outages(histories, period, by)
    rows = [_with_group(_reliability(tally, complete=complete), group, by) for group, tally in tallies.items()]
    return FaultsAnswer(
        notes=[
            *notes,
            *wanted.notes(is_empty=not faults, states="open, ended, unhealthy, warning, or the cause of a fault"),
        ],
        hidden=hidden,
        start=timestamp(period.start),
        end=timestamp(period.end),
        timezone=str(period.zone),
        period_hours=figure((period.end - period.start) / 3600),
        has_history=False,
        by=by,
        faults=faults,
        rows=sorted(rows, key=lambda row: (-row.outages, -row.gpu_hours_lost)),
        total=_reliability(total, complete=complete),
        keeps_failing=[node for history in histories for node in _failing_nodes(history, period)],
        vendor_sheets=vendor_sheets(faults) if wanted.wanted.values("node") else [],
    )


def _failing_nodes(history: FaultHistory, period: Period) -> Iterator[FailingNode]:
    by_node: defaultdict[str, list[Fault]] = defaultdict(list)
    for entry in history.faults:
        by_node[entry.node].append(entry.fault._replace(end=entry.until))
    when = f"the last {RECENT_DAYS} days" if period.moving else f"the {RECENT_DAYS} days before the period's end"
    for node, faults in sorted(by_node.items()):
        if (outages := len(recent_outages(faults, period.end))) >= REPEATED_OUTAGES:
            # A short period or a filter may leave out some of them.
            message = f"{node} keeps failing: it has had at least {outages} outages in {when}."
            yield FailingNode(cluster=history.cluster or None, node=node, outages=outages, message=message)


def _apply_filter(history: FaultHistory, wanted: HistoryFilter) -> FaultHistory:
    faults = [entry for entry in history.faults if _matches(history, entry, wanted)]
    # Nodes without a matching fault count only towards availability, which a filter on faults leaves out.
    watched = {
        node: spells
        for node, spells in history.watched.items()
        if not wanted.of_records and wanted.matches_node(node, history.models.get(node, UNKNOWN_MODEL))
    }
    return replace(history, faults=faults, watched=watched)


def _matches(history: FaultHistory, entry: NodeFault, wanted: HistoryFilter) -> bool:
    """Returns whether the fault matches, alone or together with one hit pod that the caller may list."""
    fault, model = entry.fault, history.model_of(entry)
    states = ("ended", fault.recovery) if fault.recovery else ("open", "unhealthy" if fault.is_down else "warning")
    identity = (fault.id, fault.uuid, fault.serial, fault.pci_address, fault.driver)
    words = (fault.detail, fault.cause.action, *(signal(code).meaning for code in fault.signals))
    subject = recorded_node_subject(entry.node, model)._replace(
        states=(*states, *fault.signals), other_text=(*identity, *words)
    )
    subjects = [subject]
    for hit in visible_hits(fault, wanted.viewer, history.owners) if wanted.of_records else ():
        owner = history.owners.get(hit.uid, PodOwner())
        subjects.append(subject.with_pod(hit.namespace, hit.workload, hit.pod, owner.person, owner.queue))
    return any(map(wanted.of_records.matches, subjects)) and wanted.matches_node(entry.node, model)


def _reliability(tally: OutageTally, *, complete: bool) -> Reliability:
    """`complete` says that the tally has every fault of its nodes, and all the time for which they were watched."""
    watched, card_seconds = tally.watched_seconds if complete else 0, tally.card_seconds_watched if complete else 0
    return Reliability(
        outages=tally.outages,
        lasting=tally.lasting,
        repaired=tally.repaired,
        down_hours=figure(tally.outage_seconds / 3600),
        gpu_hours_lost=figure(tally.card_seconds_lost / 3600),
        availability=_availability(tally.card_seconds_lost, card_seconds) if card_seconds else None,
        mtbf_hours=figure((watched - tally.outage_seconds) / tally.begun / 3600) if watched and tally.begun else None,
        mttr_hours=figure(tally.repair_seconds / tally.repaired / 3600) if tally.repaired else None,
        causes=dict(sorted(tally.causes.items(), key=lambda cause: (-cause[1], cause[0]))),
    )


def _availability(lost_seconds: float, watched_seconds: float) -> float:
    """Returns the available fraction of the watched time. It is never rounded up to 1 if any time was lost."""
    return min(figure(1 - lost_seconds / watched_seconds), 0.999999 if lost_seconds else 1.0)


def _with_group(row: Reliability, group: OutageGroup, by: OutageGrouping) -> Reliability:
    row = structs.replace(row, cluster=group.cluster or None, model=group.model, node=group.node or UNSET)
    return structs.replace(row, card=group.card, uuid=group.uuid) if by == "card" else row
