"""Joins the records that several replicas, before and after restarts, have made of one pod or node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from gputracker.ledger.facts import HoldingFact, NodeFact
from gputracker.ledger.past import HistoryRecords, Span, merged, outside

_Fact = TypeVar("_Fact", HoldingFact, NodeFact)
# Remote write may bring the series of one scrape a little apart.
_LAG_SECONDS = 60
# After a record with one of these outcomes, the pod may still hold cards.
_MAY_GO_ON = ("", "Changed", "Unknown", "NodeLost")


class Spell(NamedTuple, Generic[_Fact]):
    """The span of time for which one record counts."""

    start: float
    end: float
    fact: _Fact


@dataclass(frozen=True, slots=True)
class PodLife:
    spells: list[Spell[HoldingFact]]
    # The pod's final record, completed from its earlier ones.
    fact: HoldingFact
    # When the pod released its cards, or was last seen with them.
    end: int
    # An `Outcome`, `Running` or `Released`.
    outcome: str
    # True if the pod may have held its cards after `end`.
    unsure: bool

    def outcome_at(self, time: int) -> tuple[str, int | None]:
        """Returns the pod's outcome and exit code as they were at this time."""
        return ("Running", None) if self.end > time else (self.outcome, self.fact.exit_code)


def is_current(until: int, records: HistoryRecords) -> bool:
    """Returns whether a record that ends at `until` was still in the last scrape."""
    start, end = records.watched[-1] if records.watched else (0, 0)
    return until >= max(start, end - _LAG_SECONDS)


def node_spells(records: HistoryRecords) -> dict[str, list[Spell[NodeFact]]]:
    by_node: defaultdict[str, list[tuple[int, NodeFact]]] = defaultdict(list)
    for fact, until in records.nodes.items():
        by_node[fact.node].append((until, fact))
    return {node: _spells(facts) for node, facts in by_node.items()}


def pod_lives(records: HistoryRecords) -> Iterator[PodLife]:
    by_uid: defaultdict[str, list[tuple[int, HoldingFact]]] = defaultdict(list)
    for fact, until in records.holdings.items():
        by_uid[fact.uid].append((until, fact))
    return (_life(facts, records) for facts in by_uid.values())


def _life(with_ends: list[tuple[int, HoldingFact]], records: HistoryRecords) -> PodLife:
    # Of two records that end in the same second, the one that started later comes last.
    with_ends.sort(key=lambda record: (record[0], record[1].since, record[1].outcome))
    # Of two replicas, the first to see the end has the more exact time. A lost node may come back with its pods.
    ends = ((until, fact) for until, fact in with_ends if fact.outcome not in _MAY_GO_ON and not fact.may_end_later)
    end, last = next(ends, with_ends[-1])
    outcome = {"": "Unknown", "Changed": "Released"}.get(last.outcome, last.outcome)
    if not last.outcome and is_current(end, records):
        outcome = "Running"
    elif outcome == "Unknown":
        hints = (fact for until, fact in with_ends if fact.may_end_later or until >= end - _LAG_SECONDS)
        last = next((fact for fact in hints if fact.outcome not in ("", "Changed", "Unknown")), last)
        outcome = last.outcome or outcome
    # The longest record names the job, as a pod's owner may be learnt late, or be deleted before the pod.
    longest = max(with_ends, key=lambda record: (not record[1].outcome, record[0] - record[1].since))[1]
    placed = next((fact for _, fact in reversed(with_ends) if fact.cards_exact), last)
    final = last._replace(
        workload=longest.workload,
        queue=next((fact.queue for _, fact in with_ends if fact.queue), ""),
        cards=placed.cards,
        cards_exact=placed.cards_exact,
        submitted=min(fact.submitted for _, fact in with_ends),
        created=min(fact.created for _, fact in with_ends),
        started=min(fact.started for _, fact in with_ends),
    )
    spells = _spells((min(until, end), fact) for until, fact in with_ends)
    for position, spell in enumerate(spells):
        if (spell.fact.workload, spell.fact.queue) != (final.workload, final.queue):
            spells[position] = spell._replace(fact=spell.fact._replace(workload=final.workload, queue=final.queue))
    return PodLife(spells, final, end, outcome, unsure=outcome == "Unknown" or last.may_end_later)


def _spells(with_ends: Iterable[tuple[int, _Fact]]) -> list[Spell[_Fact]]:
    """Returns spells that do not overlap. The record that ends first wins, as a new process backdates what it finds."""
    spells: list[Spell[_Fact]] = []
    taken: list[Span] = []
    for until, fact in sorted(with_ends, key=lambda record: record[0]):
        spells += [Spell(*span, fact) for span in outside(taken, fact.since, until)]
        taken = merged([*taken, (fact.since, until)]) if fact.since < until else taken
    return sorted(spells, key=lambda spell: spell.start)
