"""How many GPU-hours were allocated over a period, at what cost, and what the rest of the capacity was doing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import UNSET
from msgspec.structs import asdict

from gputracker.answers.answer import Viewer
from gputracker.answers.cost_caveats import CostCaveats
from gputracker.answers.filters import Filter, Subject
from gputracker.answers.history_filter import HistoryFilter, NodePools
from gputracker.answers.history_jobs import load_job_runs, require_within_limit
from gputracker.answers.report_figures import (
    FIGURE_KEYS,
    CapacityGroup,
    ReportAnswer,
    ReportRow,
    Unshared,
    UsedPrice,
    report_balance,
    report_row,
)
from gputracker.history.cluster_history import ClusterHistory, Histories
from gputracker.history.pricing import CardPrice
from gputracker.history.records import GaugeMeans, labels_in
from gputracker.history.regained import MOST_HOURS_PER_STOP, regained_hours
from gputracker.history.sampled_sums import sampled_balance, sampled_hours, samples_by_part
from gputracker.history.settling import CapacityUse, Charge, Holder, settle
from gputracker.history.sharing import Scope, Sharing
from gputracker.history.sums import AllocatedHours, Balance, figure, readable
from gputracker.ledger.grouping import LABEL, groups_in
from gputracker.ledger.periods import CALENDAR_GROUPS, PeriodPart
from gputracker.ledger.phrases import listed
from gputracker.ledger.usage import label_name

_KINDS = ("namespace", "workload", "user", "queue", "node", "model", "cluster", *CALENDAR_GROUPS)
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
    # If true, the rows also have the GPU-hours that stopping idle jobs has freed.
    with_regained: bool = False
    # The most rows, and the most pods whose jobs may be loaded for a filter on how jobs ended. None: no limit.
    most_rows: int | None = None

    @classmethod
    def of(
        cls, by: str, wanted: Filter, *, share: bool = False, with_regained: bool = False, most_rows: int | None = None
    ) -> "ReportQuestion":
        groups = (group for kind in groups_in(by, _KINDS) for group in _GROUPS_OF_KIND.get(kind, (kind,)))
        return cls(list(dict.fromkeys(groups)), wanted, share, with_regained, most_rows)


def report(
    question: ReportQuestion,
    viewer: Viewer,
    histories: Histories,
    pools: NodePools | None = None,
    configured_currency: str | None = None,
) -> ReportAnswer:
    return _ReportSums(question, HistoryFilter(question.wanted, viewer, pools), histories).answer(configured_currency)


class _ReportSums:
    def __init__(self, question: ReportQuestion, wanted: HistoryFilter, histories: Histories) -> None:
        self._filter, self._most_rows, self._with_regained = wanted, question.most_rows, question.with_regained
        # The balance and the shares reveal what the nodes and all other pods did.
        self._with_balance = wanted.viewer.sees_nodes and wanted.viewer.sees_all_pods
        self._share = question.share and self._with_balance
        self._share_hidden = question.share and not self._with_balance
        groups = ["cluster", *question.groups] if len(histories.clusters) > 1 else question.groups
        self._groups = list(dict.fromkeys(groups))
        if "namespace" in self._groups:
            self._groups.insert(self._groups.index("namespace") + 1, "namespace_uid")
        self._series_labels = [_series_label(group) for group in self._groups]
        self._scope_names = [group for group in self._groups if group in CapacityGroup.__struct_fields__]
        self._states = {
            life.last.uid: run.states
            for history in (histories.clusters if wanted.needs_job_states else ())
            for run in load_job_runs(history, wanted, Filter(), question.most_rows)
            for life in run.lives
        }
        self._caveats, self._sharing = CostCaveats(histories, self._is_shown), Sharing()
        self._rows: defaultdict[tuple[str, ...], AllocatedHours] = defaultdict(AllocatedHours)
        self._balances: defaultdict[Scope, Balance] = defaultdict(Balance)
        self._whole = Balance()
        self._priced_hours: defaultdict[tuple[str, float, int | None], float] = defaultdict(float)
        # The UIDs that the records of the rows have, by cluster and namespace.
        self._namespace_uids: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._uncounted_hours = self._undecided_hours = 0.0
        parts = histories.period.parts([group for group in self._groups if group in CALENDAR_GROUPS])
        for history in histories.clusters:
            settle(history, self._caveats.currencies, parts, self._holder_fields(), self)
            for stop, part, hours in regained_hours(history, parts, wanted.namespaces) if self._with_regained else ():
                self._add_regained(history, Holder.of(stop), part, hours)
            for part, start, hours, means in samples_by_part(history, parts):
                self._add_sampled({"cluster": history.cluster, **dict(part.names)}, start, hours, means)
        self._reused_names = sorted({name for (_, name), uids in self._namespace_uids.items() if len(uids) > 1})
        if "namespace_uid" in self._groups and not self._reused_names:
            position = self._groups.index("namespace_uid")
            del self._groups[position]
            self._rows = defaultdict(
                AllocatedHours, {key[:position] + key[position + 1 :]: row for key, row in self._rows.items()}
            )

    def add_capacity(self, history: ClusterHistory, use: CapacityUse) -> None:
        if self._matches_capacity(use.node, use.model):
            self._uncounted_hours += use.uncounted_hours
            self._whole.merge(use.balance)
            self._add_balance(
                {"cluster": history.cluster, "node": use.node, "model": use.model, **dict(use.part.names)}, use.balance
            )
            self._add_price(use.model, use.price, use.balance.capacity.hours)

    def add_charge(self, history: ClusterHistory, charge: Charge) -> None:
        holder = charge.holder
        labels = _labels_of(history, holder, charge.rate.part)
        if self._matches_capacity(holder.node, holder.model):
            self._sharing.scopes[self._scope(labels)].allocated.merge(charge.allocated)
        if self._is_shown(holder):
            self._caveats.add(charge)
            self._add_recorded(labels, charge.allocated)
            if not self._with_balance:
                self._add_price(holder.model, charge.rate.price, charge.allocated.hours)

    def answer(self, configured_currency: str | None) -> ReportAnswer:
        # A label's key is its bare name, unless another group or a figure has that key.
        taken = FIGURE_KEYS.union(self._groups)
        keys = [group if group.removeprefix(LABEL) in taken else group.removeprefix(LABEL) for group in self._groups]
        balances = [
            report_balance(dict(zip(self._scope_names, scope, strict=True)), balance)
            for scope, balance in sorted(self._balances.items())
            if scope
        ]
        total, is_known = self._row({}, list(self._rows)), self._caveats.has_history or bool(self._rows)
        total.held_gpu_hours = total.held_gpu_hours if is_known else None
        hidden = ["rows", "total"] if self._filter.may_hide_pods else []
        if not self._with_balance:
            hidden += ["balance", "balances"]
        if self._share_hidden:
            hidden.append("unshared")
        notes = [*self._filter.notes(is_empty=not self._rows), *self._notes(total)]
        prices = sorted(self._priced_hours.items(), key=lambda item: (item[0][0], -item[1], item[0][1]))
        return ReportAnswer(
            **asdict(self._caveats.answer(_WHEN_SAMPLED, notes, hidden, configured_currency)),
            by=keys,
            rows=[self._row(dict(zip(keys, key, strict=True)), [key]) for key in sorted(self._rows, key=self._order)],
            total=total,
            prices=[
                UsedPrice(model=model, price=price, rule=rule, gpu_hours=figure(hours))
                for (model, price, rule), hours in prices
            ],
            undecided_gpu_hours=figure(self._undecided_hours),
            unshared=Unshared(*self._sharing.unshared()) if self._share else UNSET,
            balance=report_balance({}, self._whole) if self._with_balance and is_known else None,
            balances=balances if self._with_balance else None,
            balance_ignores=_field_names(self._filter.of_records),
        )

    def _holder_fields(self) -> list[str]:
        """Returns only what this report needs of a holder, so that most allocations share their sums."""
        grouped = (
            "labels" if group.startswith(LABEL) else "person" if group == "user" else group for group in self._groups
        )
        needed = {*grouped, *self._filter.holder_fields, *([] if self._with_balance else ["model"])}
        return [name for name in Holder._fields if name in needed]

    def _add_regained(self, history: ClusterHistory, holder: Holder, part: PeriodPart, hours: float) -> None:
        # A job that was stopped before the period is not among the period's jobs.
        if self._filter.matches_pod(holder, self._states.get(holder.uid, ("Reclaimed", "ended"))):
            self._add_recorded(_labels_of(history, holder, part), AllocatedHours(regained=hours))

    def _add_recorded(self, labels: Mapping[str, str], allocated: AllocatedHours) -> None:
        self._add_row(labels, allocated, missing="")
        if "namespace" in self._groups:
            self._namespace_uids[labels["cluster"], labels["namespace"]].add(labels["namespace_uid"])

    def _add_price(self, model: str, price: CardPrice | None, hours: float) -> None:
        if price and hours:
            self._priced_hours[model, figure(price.amount), None if price.rule is None else price.rule + 1] += hours

    def _row(self, group: Mapping[str, str], keys: Sequence[tuple[str, ...]]) -> ReportRow:
        """Returns the sum of the rows that have these keys."""
        sums = AllocatedHours()
        for key in keys:
            sums.merge(self._rows[key])
        row = report_row(group, sums)
        if self._with_regained:
            row.regained_gpu_hours = figure(sums.regained) if self._caveats.has_history else None
        if self._share:
            scoped = [(self._scope(dict(zip(self._groups, key, strict=True))), self._rows[key]) for key in keys]
            hours, cost = self._sharing.shares(scoped)
            row.shared_gpu_hours = None if hours is None else figure(hours)
            row.shared_cost = None if cost is None else figure(cost)
            row.total_cost = None if cost is None else figure(sums.cost + cost)
        return row

    def _is_shown(self, holder: Holder) -> bool:
        return self._filter.matches_pod(holder, self._states.get(holder.uid, ()))

    def _order(self, key: tuple[str, ...]) -> tuple[list[str], float, tuple[str, ...]]:
        values = dict(zip(self._groups, key, strict=True))
        return [values.get(name, "") for name in ("cluster", *CALENDAR_GROUPS)], -figure(self._rows[key].hours), key

    def _scope(self, labels: Mapping[str, str]) -> Scope:
        return tuple(labels.get(name, _NOT_SAMPLED) for name in self._scope_names)

    def _matches_capacity(self, node: str, model: str) -> bool:
        """No node is matched for a caller who gets no balance, so that no note names a node to them."""
        return self._with_balance and self._filter.matches_node(node, model)

    def _add_sampled(self, when: Mapping[str, str], start: float, hours: float, sampled: GaugeMeans) -> None:
        """Adds a span of sampled history, in which the gauges of jobs name no node, and those of nodes no holder."""
        of_nodes = self._filter.of_nodes
        needs_nodes = bool(of_nodes) or "node" in self._scope_names or "model" in self._scope_names
        asks_about_pods = self._scope_names != self._groups or self._filter.of_records or not self._with_balance
        rows_from_nodes = needs_nodes and sampled.nodes and not asks_about_pods
        nodes = [
            ({**when, **labels}, sampled_balance(cards, hours))
            for labels, cards in sampled.nodes
            if self._matches_capacity(labels.get("node", ""), labels.get("model", ""))
        ]
        whole = Balance(costs_known=False, hours_known=bool(sampled.nodes))
        for labels, means in sampled.workloads:
            allocated = sampled_hours(means, hours)
            self._caveats.has_sampled_costs |= bool(allocated.cost)
            if not of_nodes:
                whole.allocated.merge(allocated)
            if allocated.hours and not rows_from_nodes:
                self._sharing.scopes[self._scope(when)].allocated.merge(allocated)
                self._add_sampled_job({**when, **labels}, start, allocated)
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
            for place in (when, *(labels for labels, _ in nodes)):
                self._sharing.mark_unknown(self._scope(place))

    def _add_sampled_job(self, labels: dict[str, str], start: float, allocated: AllocatedHours) -> None:
        of_pods = {name: value for name, value in labels.items() if name.startswith("label_")}
        subject = Subject(namespaces=(labels["namespace"],), jobs=(labels.get("workload", ""),), labels=of_pods)
        wanted = self._filter.wanted
        if not self._filter.viewer.sees_at(labels["namespace"], start):
            return
        # Gauges have no UID. They join the row of the namespace's records, if those have only one.
        uids = self._namespace_uids.get((labels["cluster"], labels["namespace"]), ())
        labels["namespace_uid"] = min(uids) if len(uids) == 1 else ""
        labels |= {name: "" for name in self._series_labels if name.startswith("label_") and name not in labels}
        if wanted.matches(subject):
            self._add_row(labels, allocated, missing=_NOT_SAMPLED)
        elif wanted.only("namespace", "job").matches(subject):
            self._undecided_hours += allocated.hours

    def _add_row(self, labels: Mapping[str, str], allocated: AllocatedHours, *, missing: str) -> None:
        self._rows[tuple(labels.get(name, missing) for name in self._series_labels)].merge(allocated)
        require_within_limit(len(self._rows), self._most_rows, "rows")

    def _add_balance(self, labels: Mapping[str, str], balance: Balance) -> None:
        if self._with_balance:
            self._balances[self._scope(labels)].merge(balance)
            self._sharing.scopes[self._scope(labels)].merge_without_holder(balance)
            require_within_limit(len(self._balances), self._most_rows, "rows")

    def _notes(self, total: ReportRow) -> Iterator[str]:
        if hours := readable(self._undecided_hours):
            fields = ", ".join(_field_names(self._filter.wanted.without("namespace", "job")))
            yield (
                f"{hours} GPU-hours are left out although they may match the filter ({fields}): "
                "sampled history records only the namespace and the job of a holder."
            )
        if hours := readable(total.unpriced_gpu_hours):
            yield f"{hours} GPU-hours are on nodes without a price, so no cost includes them."
        if total.regained_gpu_hours:
            yield (
                "The regained GPU-hours are an estimate: the cards of each reclaimed job, until it next had a card, "
                f"but for at most {MOST_HOURS_PER_STOP} hours."
            )
        if self._reused_names:
            yield (
                f"Several namespaces have had the name {listed(self._reused_names)}, one after the other. "
                "Each has its own rows, by its UID."
            )
        # The last seconds of a running pod never have a reading yet.
        if total.unmeasured_gpu_hours > (total.held_gpu_hours or 0) / 1000 and (
            hours := readable(total.unmeasured_gpu_hours)
        ):
            yield f"{hours} GPU-hours have no reading, and are neither used nor idle."
        for position, group in enumerate(self._groups):
            if group.startswith(LABEL) and self._rows and not any(key[position] for key in self._rows):
                yield f"No pod here has the label {group.removeprefix(LABEL)}: is it among the operator's reportLabels?"
        if self._with_balance:
            yield from self._balance_notes()

    def _balance_notes(self) -> Iterator[str]:
        if fields := ", ".join(_field_names(self._filter.of_records)):
            yield f"The figures for all cards (the balance) ignore the filter on {fields}."
        if self._whole.costs_known and (hours := readable(self._whole.without_holder.unpriced)):
            yield f"{hours} GPU-hours that were not allocated are on nodes without a price."
        if hours := readable(self._uncounted_hours):
            yield f"Nodes were not fully counted for {hours} hours: their unallocatable cards may have been allocated."
        if self._share:
            yield from self._sharing.notes(self._scope_names)


def _labels_of(history: ClusterHistory, holder: Holder, part: PeriodPart) -> dict[str, str]:
    names = {"cluster": history.cluster, "user": holder.person, **holder._asdict()}
    return {**names, **dict(part.names), **labels_in(holder.labels)}


def _field_names(wanted: Filter) -> list[str]:
    return list(dict.fromkeys("search" if term.field == "word" else term.field for term in wanted.terms))


def _series_label(group: str) -> str:
    return label_name(group.removeprefix(LABEL)) if group.startswith(LABEL) else group
