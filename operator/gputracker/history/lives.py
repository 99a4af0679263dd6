"""Puts together what several replicas, before and after restarts, have told of one pod or node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from gputracker.ledger.facts import HoldingFact, NodeFact
from gputracker.ledger.past import Past, Span, merged, outside

_Fact = TypeVar("_Fact", HoldingFact, NodeFact)
# Remote write may bring the series of one scrape a little apart.
LAG_SECONDS = 60
_MAY_GO_ON = ("", "Changed", "Unknown", "NodeLost")


class Spell(NamedTuple, Generic[_Fact]):
    start: float
    end: float
    fact: _Fact


@dataclass(frozen=True, slots=True)
class PodLife:
    spells: list[Spell[HoldingFact]]
    # What is known of it in the end.
    fact: HoldingFact
    # When it let its cards go, or was last seen with them.
    end: int
    # An `Outcome`, `Running` or `Released`.
    outcome: str
    # It may have gone on after `end`.
    unsure: bool


def node_spells(past: Past) -> dict[str, list[Spell[NodeFact]]]:
    told: defaultdict[str, list[tuple[int, NodeFact]]] = defaultdict(list)
    for fact, until in past.nodes.items():
        told[fact.node].append((until, fact))
    return {node: _spells(facts) for node, facts in told.items()}


def pod_lives(past: Past) -> Iterator[PodLife]:
    told: defaultdict[str, list[tuple[int, HoldingFact]]] = defaultdict(list)
    for fact, until in past.holdings.items():
        told[fact.uid].append((until, fact))
    return (_life(facts, past.watched[-1] if past.watched else (0, 0)) for facts in told.values())


def _life(told: list[tuple[int, HoldingFact]], last_watch: Span) -> PodLife:
    # Of two that end in one second, the one that goes on from the other is the last.
    told.sort(key=lambda one: (one[0], one[1].since, one[1].outcome))
    # Of two replicas, the first to see the end is the nearer to it. A node that is lost may come back with its pods.
    ends = (one for one in told if one[1].outcome not in _MAY_GO_ON and not one[1].outcome.endswith("?"))
    end, last = next(ends, told[-1])
    outcome = {"": "Unknown", "Changed": "Released"}.get(last.outcome, last.outcome)
    if not last.outcome and end >= max(last_watch[0], last_watch[1] - LAG_SECONDS):
        outcome = "Running"
    elif outcome == "Unknown":
        hints = (fact for until, fact in told if fact.outcome.endswith("?") or until >= end - LAG_SECONDS)
        last = next((fact for fact in hints if fact.outcome not in ("", "Changed", "Unknown")), last)
        outcome = last.outcome or outcome
    # An owner may be learnt late, and be deleted before its pod.
    longest = max(told, key=lambda one: (not one[1].outcome, one[0] - one[1].since))[1]
    fact = last._replace(
        workload=longest.workload,
        queue=next((fact.queue for _, fact in told if fact.queue), ""),
        cards=next((fact.cards for _, fact in reversed(told) if not fact.cards.endswith("?")), last.cards),
        submitted=min(fact.submitted for _, fact in told),
        created=min(fact.created for _, fact in told),
        started=min(fact.started for _, fact in told),
    )
    return PodLife(
        _spells((min(until, end), fact) for until, fact in told),
        fact,
        end,
        outcome.rstrip("?"),
        outcome == "Unknown" or outcome.endswith("?"),
    )


def _spells(told: Iterable[tuple[int, _Fact]]) -> list[Spell[_Fact]]:
    """Where facts overlap, the one that was told first holds: a new process dates what it finds back to the start."""
    found: list[Spell[_Fact]] = []
    taken: list[Span] = []
    for until, fact in sorted(told, key=lambda one: one[0]):
        found += [Spell(*span, fact) for span in outside(taken, fact.since, until)]
        taken = merged([*taken, (fact.since, until)]) if fact.since < until else taken
    return sorted(found, key=lambda spell: spell.start)
