"""How many GPU-hours were allocated over a period, at what cost, and what the rest of the capacity was doing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import UNSET
from msgspec.structs import asdict

from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter, Subject
from gputracker.answers.history_coverage import HistoryCoverage
from gputracker.answers.history_filter import HistoryFilter, NodePools
from gputracker.answers.report_figures import (
    FIGURE_KEYS,
    CapacityGroup,
    ReportAnswer,
    ReportRow,
    Unshared,
    report_balance,
    report_row,
)
from gputracker.history.cluster_history import ClusterHistory
from gputracker.history.jobs import job_runs
from gputracker.history.sharing import Scope, Sharing
from gputracker.history.sums import AllocatedHours, Balance, Hours, PodDay, figure, readable
from gputracker.ledger.facts import HoldingFact
from gputracker.ledger.grouping import LABEL, groups_in
from gputracker.ledger.past import Sampled
from gputracker.ledger.usage import label_name
from gputracker.telemetry.past import HistoryQuery

_KINDS = ("namespace", "workload", "user", "queue", "node", "model", "cluster", "day")
# A job's name is unique only in its namespace.
_GROUPS_OF_KIND = {"workload": ("namespace", "workload")}
_NOT_SAMPLED = "(unknown)"
_WHEN_SAMPLED = "short jobs may be missing, and cards without a holder have no price"


@dataclass(frozen=True)
class ReportQuestion:
    groups: Sequence[str]
    wanted: Filter = field(default_factory=Filter)
    # If true, the hours and the cost of the cards without a holder are shared among the holders.
    share: bool = False

    @classmethod
    def of(cls, by: str, wanted: Filter, *, share: bool = False) -> "ReportQuestion":
        groups = (group for kind in groups_in(by, _KINDS) for group in _GROUPS_OF_KIND.get(kind, (kind,)))
        return cls(list(dict.fromkeys(groups)), wanted, share)

    @property
    def query(self) -> HistoryQuery:
        labels = [_series_label(group) for group in self.groups if group not in ("user", "queue", "cluster", "day")]
        if self.wanted.only("job", "word"):
            labels.append("workload")
        if self.wanted.only("node", "model", "pool"):
            labels += ["node", "model"]
        return HistoryQuery(list(dict.fromkeys(["namespace", *labels])), namespace=self.wanted.value("namespace"))


def report(
    question: ReportQuestion,
    viewer: Viewer,
    histories: Sequence[ClusterHistory],
    pools: NodePools | None = None,
    configured_currency: str | None = None,
) -> ReportAnswer:
    return _ReportSums(question, HistoryFilter(question.wanted, viewer, pools), histories).answer(configured_currency)


class _ReportSums:
    def __init__(self, question: ReportQuestion, wanted: HistoryFilter, histories: Sequence[ClusterHistory]) -> None:
        self._filter = wanted
        # The balance and the shares reveal what the nodes and all other pods did.
        self._with_balance = wanted.viewer.sees_nodes and wanted.viewer.sees_all_pods
        self._share, self._share_hidden = (
            question.share and self._with_balance,
            question.share and not self._with_balance,
        )
        self._groups = list(dict.fromkeys(["cluster", *question.groups] if len(histories) > 1 else question.groups))
        self._series_labels = [_series_label(group) for group in self._groups]
        self._scope_names = [group for group in self._groups if group in CapacityGroup.__struct_fields__]
        runs = [run for history in histories for run in job_runs(history)] if wanted.of_records else []
        self._states = {life.fact.uid: run.states for run in runs for life in run.lives}
        self._coverage, self._sharing = HistoryCoverage(histories, self._is_shown), Sharing()
        self._rows: defaultdict[tuple[str, ...], AllocatedHours] = defaultdict(AllocatedHours)
        self._balances: defaultdict[Scope, Balance] = defaultdict(Balance)
        self._whole = Balance()
        self._uncounted_hours = self._undecided_hours = 0.0
        for history in histories:
            self._add_records(history)
            for sampled in history.records.sampled:
                day = datetime.fromtimestamp(sampled.start, history.period.zone).date().isoformat()
                self._add_sampled({"cluster": history.cluster, "day": day}, sampled)

    def answer(self, configured_currency: str | None) -> ReportAnswer:
        # A label's key is its bare name, unless another group or a figure has that key.
        taken = FIGURE_KEYS.union(self._groups)
        keys = [group if group.removeprefix(LABEL) in taken else group.removeprefix(LABEL) for group in self._groups]
        balances = [
            report_balance(dict(zip(self._scope_names, scope, strict=True)), balance)
            for scope, balance in sorted(self._balances.items())
            if scope
        ]
        total = self._row({}, list(self._rows))
        hidden = ["rows", "total"] if self._filter.may_hide_pods else []
        if not self._with_balance:
            hidden += ["balance", "balances"]
        if self._share_hidden:
            hidden.append("unshared")
        notes = [
            *self._coverage.notes(_WHEN_SAMPLED),
            *self._filter.notes(is_empty=not self._rows),
            *self._notes(total),
        ]
        return ReportAnswer(
            **asdict(self._coverage.cost_answer(notes, hidden, configured_currency)),
            by=keys,
            rows=[self._row(dict(zip(keys, key, strict=True)), [key]) for key in sorted(self._rows, key=self._order)],
            total=total,
            undecided_gpu_hours=figure(self._undecided_hours),
            unshared=Unshared(*self._sharing.unshared()) if self._share else UNSET,
            balance=report_balance({}, self._whole) if self._with_balance else None,
            balances=balances if self._with_balance else None,
            balance_ignores=_field_names(self._filter.of_records),
        )

    def _row(self, group: Mapping[str, str], keys: Sequence[tuple[str, ...]]) -> ReportRow:
        """Returns the sum of the rows that have these keys."""
        sums = AllocatedHours()
        for key in keys:
            sums.merge(self._rows[key])
        row = report_row(group, sums)
        if self._share:
            scoped = [(self._scope(dict(zip(self._groups, key, strict=True))), self._rows[key]) for key in keys]
            hours, cost = self._sharing.shares(scoped)
            row.shared_gpu_hours = None if hours is None else figure(hours)
            row.shared_cost = None if cost is None else figure(cost)
            row.total_cost = None if cost is None else figure(sums.cost + cost)
        return row

    def _is_shown(self, fact: HoldingFact) -> bool:
        return self._filter.matches_pod(fact, self._states.get(fact.uid, ()))

    def _order(self, key: tuple[str, ...]) -> tuple[str, str, float, tuple[str, ...]]:
        values = dict(zip(self._groups, key, strict=True))
        return values.get("cluster", ""), values.get("day", ""), -figure(self._rows[key].hours), key

    def _scope(self, labels: Mapping[str, str]) -> Scope:
        return tuple(labels.get(name, _NOT_SAMPLED) for name in self._scope_names)

    def _add_records(self, history: ClusterHistory) -> None:
        for node, settled in history.settled_nodes():
            balances = {key: part for key, part in settled.balances.items() if self._matches_capacity(node, key[1])}
            if balances:
                self._uncounted_hours += settled.uncounted_hours
            for (day, model), balance in balances.items():
                self._whole.merge(balance)
                self._add_balance({"cluster": history.cluster, "day": day, "node": node, "model": model}, balance)
            for pod_day in settled.pod_days(history.records):
                labels = _labels_of(history.cluster, pod_day)
                if self._matches_capacity(node, pod_day.fact.model):
                    self._sharing.scopes[self._scope(labels)].allocated.merge(pod_day.allocated)
                if self._is_shown(pod_day.fact):
                    self._coverage.add(pod_day)
                    self._add_row(labels, pod_day.allocated, missing="")

    def _matches_capacity(self, node: str, model: str) -> bool:
        """No node is matched for a caller who gets no balance, so that no note names a node to them."""
        return self._with_balance and self._filter.matches_node(node, model)

    def _add_sampled(self, when: Mapping[str, str], sampled: Sampled) -> None:
        """Adds a span of sampled history, in which the gauges of jobs name no node, and those of nodes no holder."""
        hours, of_nodes = (sampled.end - sampled.start) / 3600, self._filter.of_nodes
        needs_nodes = bool(of_nodes) or "node" in self._scope_names or "model" in self._scope_names
        asks_about_pods = self._scope_names != self._groups or self._filter.of_records or not self._with_balance
        rows_from_nodes = needs_nodes and sampled.nodes and not asks_about_pods
        nodes = [
            ({**when, **labels}, _sampled_balance(cards, hours))
            for labels, cards in sampled.nodes
            if self._matches_capacity(labels.get("node", ""), labels.get("model", ""))
        ]
        whole = Balance(costs_known=False, hours_known=bool(sampled.nodes))
        for labels, means in sampled.workloads:
            allocated = _sampled_hours(means, hours)
            if not of_nodes:
                whole.allocated.merge(allocated)
            if allocated.hours and not rows_from_nodes:
                self._sharing.scopes[self._scope(when)].allocated.merge(allocated)
                self._add_sampled_job({**when, **labels}, allocated)
        for node_labels, balance in nodes:
            if rows_from_nodes and balance.allocated.hours:
                self._sharing.scopes[self._scope(node_labels)].allocated.merge(balance.allocated)
                self._add_row(node_labels, AllocatedHours(balance.allocated.hours), missing=_NOT_SAMPLED)
            if of_nodes:
                whole.allocated.merge(balance.allocated)
            whole.merge_without_holder(balance)
        self._whole.merge(whole)
        for scope_labels, balance in nodes if needs_nodes else [(dict(when), whole)]:
            self._add_balance(scope_labels, balance)
        if needs_nodes and not rows_from_nodes:
            for labels in (when, *(labels for labels, _ in nodes)):
                self._sharing.mark_unknown(self._scope(labels))

    def _add_sampled_job(self, labels: Mapping[str, str], allocated: AllocatedHours) -> None:
        subject = Subject(namespaces=(labels["namespace"],), jobs=(labels.get("workload", ""),))
        wanted = self._filter.wanted
        if not self._filter.viewer.sees(labels["namespace"]):
            return
        if wanted.matches(subject):
            self._add_row(labels, allocated, missing=_NOT_SAMPLED)
        elif wanted.only("namespace", "job").matches(subject):
            self._undecided_hours += allocated.hours

    def _add_row(self, labels: Mapping[str, str], allocated: AllocatedHours, *, missing: str) -> None:
        self._rows[tuple(labels.get(name, missing) for name in self._series_labels)].merge(allocated)

    def _add_balance(self, labels: Mapping[str, str], balance: Balance) -> None:
        self._balances[self._scope(labels)].merge(balance)
        self._sharing.scopes[self._scope(labels)].merge_without_holder(balance)

    def _notes(self, total: ReportRow) -> Iterator[str]:
        if hours := readable(self._undecided_hours):
            fields = ", ".join(_field_names(self._filter.wanted.without("namespace", "job")))
            yield (
                f"{hours} GPU-hours are left out although they may match the filter ({fields}): "
                "sampled history records only the namespace and the job of a holder."
            )
        if hours := readable(total.unpriced_gpu_hours):
            yield f"{hours} GPU-hours are on nodes without a price, so no cost includes them."
        if hours := readable(total.unmeasured_gpu_hours):
            yield f"{hours} GPU-hours have no reading, and are neither used nor idle."
        for position, group in enumerate(self._groups):
            if group.startswith(LABEL) and self._rows and not any(key[position] for key in self._rows):
                yield f"No pod here has the label {group.removeprefix(LABEL)}: is it among the operator's reportLabels?"
        if not self._with_balance:
            return
        if fields := ", ".join(_field_names(self._filter.of_records)):
            yield f"The figures for all cards (the balance) ignore the filter on {fields}."
        if self._whole.costs_known and (hours := readable(self._whole.without_holder.unpriced)):
            yield f"{hours} GPU-hours that were not allocated are on nodes without a price."
        if hours := readable(self._uncounted_hours):
            yield f"Nodes were not fully counted for {hours} hours: their unallocatable cards may have been allocated."
        if self._share:
            yield from self._sharing.notes(self._scope_names)


def _field_names(wanted: Filter) -> list[str]:
    return list(dict.fromkeys("search" if term.field == "word" else term.field for term in wanted.terms))


def _series_label(group: str) -> str:
    return label_name(group.removeprefix(LABEL)) if group.startswith(LABEL) else group


def _labels_of(cluster: str, pod_day: PodDay) -> dict[str, str]:
    fact = pod_day.fact
    of_pod = {"namespace": fact.namespace, "workload": fact.workload, "user": fact.user, "queue": fact.queue}
    return {"cluster": cluster, "day": pod_day.day, "node": fact.node, "model": fact.model} | of_pod | dict(fact.labels)


def _sampled_hours(means: Mapping[str, float], hours: float) -> AllocatedHours:
    allocated, priced, cost, measured, used = (
        means.get(name, 0) * hours
        for name in ("held_gpus", "priced_gpus", "cost_per_hour", "measured_gpus", "used_gpus")
    )
    return AllocatedHours(
        hours=allocated,
        priced=priced or (allocated if cost else 0),
        cost=cost,
        measured=measured if "used_gpus" in means else 0,
        used=used,
        idle_cost=means["idle_cost_per_hour"] * hours if "idle_cost_per_hour" in means else None,
    )


def _sampled_balance(cards: Mapping[str, float], hours: float) -> Balance:
    left = max(0.0, cards.get("total", 0) - cards.get("allocated", 0))
    free = min(left, cards.get("available", 0))
    unavailable = min(left - free, cards.get("unhealthy", 0))
    return Balance(
        allocated=Hours(cards.get("allocated", 0) * hours),
        free=Hours(free * hours),
        unallocatable=Hours((left - free - unavailable) * hours),
        unavailable=Hours(unavailable * hours),
        costs_known=False,
    )
