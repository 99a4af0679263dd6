"""GPU-hours and cost over a period, by any grouping, and the balance that they are part of."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from gputracker.history.books import Books, Caveats, amount
from gputracker.history.sharing import Scope, Sharing
from gputracker.history.sums import UNHELD, Balance, Entry, HeldHours, Json, figure
from gputracker.ledger.grouping import LABEL, groups_in
from gputracker.ledger.past import Sampled
from gputracker.ledger.usage import label_name

KINDS = ("namespace", "workload", "user", "queue", "node", "model", "cluster", "day")
# What cards that nobody held can be grouped by.
_OF_CAPACITY = ("cluster", "day", "node", "model")
_NOT_SAMPLED = "(unknown)"
_WHEN_SAMPLED = "short jobs may be missing, and what nobody held has no price"

_Key = tuple[str, ...]


@dataclass(frozen=True)
class Question:
    groups: Sequence[str]
    # Whether what nobody held is shared among those who did.
    share: bool = False

    @classmethod
    def of(cls, by: str, *, share: bool = False) -> "Question":
        named = groups_in(by, KINDS)
        # The name of a workload is unique only in its namespace.
        named = [one for name in named for one in (("namespace", name) if name == "workload" else (name,))]
        return cls(list(dict.fromkeys(named)), share)

    @property
    def gauge_labels(self) -> list[str]:
        known = (_label(one) for one in self.groups if one not in ("user", "queue", "cluster", "day"))
        return list(dict.fromkeys(("namespace", *known)))


class Report:
    def __init__(
        self, books: Sequence[Books], question: Question, namespace: str | None, *, with_balance: bool
    ) -> None:
        self._question, self._namespace, self._with_balance = question, namespace, with_balance
        self._groups = list(dict.fromkeys((*(("cluster",) if len(books) > 1 else ()), *question.groups)))
        self._labels = [_label(one) for one in self._groups]
        self._parts = [one for one in self._groups if one in _OF_CAPACITY]
        self._caveats = Caveats(books, lambda fact: self._shows(fact.namespace))
        self._currencies, self._sharing = books[0].currencies, Sharing()
        self._rows: defaultdict[_Key, HeldHours] = defaultdict(HeldHours)
        self._balances: defaultdict[Scope, Balance] = defaultdict(Balance)
        self._whole = Balance()
        self._uncounted_hours = 0.0
        for one in books:
            self._add_facts(one)
            for sampled in one.past.sampled:
                day = datetime.fromtimestamp(sampled.start, one.period.zone).date().isoformat()
                self._add_sampled({"cluster": one.past.cluster, "day": day}, sampled)

    @property
    def names(self) -> list[str]:
        """The keys of a row's group. A label has its own name, unless something else has that."""
        taken = {*self._groups, *HeldHours().to_json()}
        return [one if one.removeprefix(LABEL) in taken else one.removeprefix(LABEL) for one in self._groups]

    def to_json(self, configured_currency: str | None) -> Json:
        total, whole = HeldHours(), self._whole
        for held in self._rows.values():
            total.merge(held)
        rows = [
            dict(zip(self.names, key, strict=True)) | held.to_json() | self._shares([key])
            for key, held in sorted(self._rows.items(), key=self._order)
        ]
        balances = [
            dict(zip(self._parts, key, strict=True)) | balance.to_json()
            for key, balance in sorted(self._balances.items())
            if key
        ]
        return self._caveats.to_json() | {
            "currency": self._currencies.shown(configured_currency),
            "rows": rows,
            "total": total.to_json() | self._shares(list(self._rows)),
            **({"unshared": self._sharing.unshared()} if self._question.share else {}),
            "balance": whole.to_json() if self._with_balance else None,
            "balances": balances if self._with_balance else None,
            "notes": [
                *self._caveats.notes(_WHEN_SAMPLED),
                *self._notes(total, whole),
                *self._currencies.notes(configured_currency),
            ],
        }

    def _shows(self, namespace: str) -> bool:
        return self._namespace in (None, namespace)

    def _order(self, row: tuple[_Key, HeldHours]) -> tuple[object, ...]:
        key, held = row
        values = dict(zip(self._groups, key, strict=True))
        return values.get("cluster", ""), values.get("day", ""), -figure(held.hours), key

    def _scope(self, traits: Mapping[str, str]) -> Scope:
        return tuple(traits.get(name, _NOT_SAMPLED) for name in self._parts)

    def _add_facts(self, books: Books) -> None:
        cluster = books.past.cluster
        for node, settled in books.nodes():
            self._uncounted_hours += settled.uncounted_hours
            for (day, model), balance in settled.balances.items():
                self._whole.merge(balance)
                self._add_balance({"cluster": cluster, "day": day, "node": node, "model": model}, balance)
            for entry in settled.entries(books.past):
                traits = _traits(cluster, entry)
                self._sharing.add_held(self._scope(traits), entry.held)
                if self._shows(entry.fact.namespace):
                    self._caveats.add(entry)
                    self._add_row(traits, entry.held, "")

    def _add_sampled(self, when: Mapping[str, str], sampled: Sampled) -> None:
        hours, balance = (sampled.end - sampled.start) / 3600, Balance()
        # The gauges of workloads name no node, and those of nodes no holder.
        needs_nodes = "node" in self._parts or "model" in self._parts
        rows_from_nodes = needs_nodes and sampled.nodes and self._parts == self._groups and not self._namespace
        for labels, means in sampled.workloads:
            held = _sampled_held(means, hours)
            balance.parts["held"].merge(held)
            if held.hours and not rows_from_nodes:
                self._sharing.add_held(self._scope(when), held)
                if self._shows(labels["namespace"]):
                    self._add_row({**when, **labels}, held, _NOT_SAMPLED)
        balance.costs_known, balance.hours_known = False, bool(sampled.nodes)
        of_nodes = [({**when, **labels}, _sampled_balance(cards, hours)) for labels, cards in sampled.nodes]
        for traits, node_balance in of_nodes:
            if rows_from_nodes and (held := HeldHours(node_balance.parts["held"].hours)).hours:
                self._sharing.add_held(self._scope(traits), held)
                self._add_row(traits, held, _NOT_SAMPLED)
            for name in UNHELD:
                balance.parts[name].merge(node_balance.parts[name])
        self._whole.merge(balance)
        for traits, scope_balance in of_nodes if needs_nodes else [(dict(when), balance)]:
            self._add_balance(traits, scope_balance)
        if needs_nodes and not rows_from_nodes:
            for traits in (dict(when), *(traits for traits, _ in of_nodes)):
                self._sharing.mark_unknown(self._scope(traits))

    def _add_row(self, traits: Mapping[str, str], held: HeldHours, missing: str) -> None:
        self._rows[tuple(traits.get(label, missing) for label in self._labels)].merge(held)

    def _add_balance(self, traits: Mapping[str, str], balance: Balance) -> None:
        self._balances[self._scope(traits)].merge(balance)
        self._sharing.add_unheld(self._scope(traits), balance)

    def _shares(self, keys: Sequence[_Key]) -> Json:
        if not self._question.share:
            return {}
        return self._sharing.shares(
            [(self._scope(dict(zip(self._groups, key, strict=True))), self._rows[key]) for key in keys]
        )

    def _notes(self, total: HeldHours, whole: Balance) -> Iterator[str]:
        if hours := amount(total.hours - total.priced):
            yield f"{hours} GPU-hours are on nodes without a price, and in no cost."
        if hours := amount(total.hours - total.measured):
            yield f"{hours} GPU-hours have no reading, and are neither used nor idle."
        for position, group in enumerate(self._groups):
            if group.startswith(LABEL) and self._rows and not any(key[position] for key in self._rows):
                yield f"No series has the label {group.removeprefix(LABEL)}: is it among the operator's reportLabels?"
        if not self._with_balance:
            return
        unheld = whole.sum_of(*UNHELD)
        if whole.costs_known and (hours := amount(unheld.hours - unheld.priced)):
            yield f"{hours} GPU-hours that nobody held are on nodes without a price."
        if hours := amount(self._uncounted_hours):
            yield f"Nodes were not fully counted for {hours} hours: what is stranded of them may have been held."
        if self._question.share:
            yield from self._sharing.notes(self._parts)


def _label(group: str) -> str:
    return label_name(group.removeprefix(LABEL)) if group.startswith(LABEL) else group


def _traits(cluster: str, entry: Entry) -> dict[str, str]:
    fact = entry.fact
    of_pod = {"namespace": fact.namespace, "workload": fact.workload, "user": fact.user, "queue": fact.queue}
    return {"cluster": cluster, "day": entry.day, "node": fact.node, "model": fact.model, **of_pod, **dict(fact.labels)}


def _sampled_held(means: Mapping[str, float], hours: float) -> HeldHours:
    held, priced, cost, measured, used = (
        means.get(name, 0) * hours
        for name in ("held_gpus", "priced_gpus", "cost_per_hour", "measured_gpus", "used_gpus")
    )
    idle_cost = means["idle_cost_per_hour"] * hours if "idle_cost_per_hour" in means else None
    return HeldHours(
        held, priced or (held if cost else 0), cost, measured if "used_gpus" in means else 0, used, idle_cost
    )


def _sampled_balance(cards: Mapping[str, float], hours: float) -> Balance:
    found = Balance()
    found.costs_known = False
    left = max(0.0, cards.get("total", 0) - cards.get("allocated", 0))
    free = min(left, cards.get("available", 0))
    down = min(left - free, cards.get("unhealthy", 0))
    for name, count in zip(found.parts, (cards.get("allocated", 0), free, left - free - down, down), strict=True):
        found.parts[name].add(count * hours, None)
    return found
