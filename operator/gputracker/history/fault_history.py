"""One cluster's faults, each with the pods that it hit: from Prometheus, or as far as the GPUNodes have them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gputracker.history.books import Books
from gputracker.history.lives import LAG_SECONDS, PodLife, Spell, node_spells
from gputracker.ledger.facts import NodeFact
from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.ledger.faults.hits import EARLIER_SECONDS, harms
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.periods import Period


class Case(NamedTuple):
    node: str
    fault: Fault
    # Its end, or when it was last seen.
    until: int
    # It has no end, and yet is no longer told of.
    lost_sight: bool = False


@dataclass(frozen=True)
class FaultHistory:
    cluster: str
    # Those that touch the period, by their start.
    cases: list[Case]
    # When each node was watched. Empty if that is not known.
    nodes: dict[str, list[Spell[NodeFact]]] = field(default_factory=dict)


def told_history(books: Books) -> FaultHistory:
    past, last = books.past, {}
    # A later telling has more relapses, or an end, or a later one. An end may be dated back.
    for fact, until in sorted(
        past.faults.items(), key=lambda one: (one[0].fault.relapses, bool(one[0].fault.recovery), one[1], one[0])
    ):
        last[fact.node, fact.fault.id] = fact, until
    on: defaultdict[str, list[PodLife]] = defaultdict(list)
    for life in books.lives:
        on[life.fact.node].append(life)
    watch = past.watched_faults[-1] if past.watched_faults else (0, 0)
    cases = []
    for (node, fault), until in last.values():
        lost_sight = not fault.recovery and until < max(watch[0], watch[1] - LAG_SECONDS)
        case = Case(node, fault._replace(end=until if fault.recovery else None), until, lost_sight)
        if _touches(case, books.period):
            hits = tuple(sorted(_hits(case, on[node]), key=lambda one: (one.guess, one))) if harms(fault) else ()
            cases.append(case._replace(fault=case.fault._replace(pods=hits)))
    return FaultHistory(past.cluster, _in_order(cases), node_spells(past))


def recorded_history(cluster: str, ledger: Ledger, period: Period, now: int) -> FaultHistory:
    cases = [
        Case(name, one, now if one.end is None else one.end)
        for name, account in ledger.accounts.items()
        for one in account.memory.recorded
    ]
    return FaultHistory(cluster, _in_order([one for one in cases if _touches(one, period)]))


def _in_order(cases: list[Case]) -> list[Case]:
    return sorted(cases, key=lambda one: (one.fault.start, one.node, one.fault.cards, one.fault.id))


def _touches(case: Case, period: Period) -> bool:
    start = case.fault.start
    return start < period.end + bool(period.moving) and (case.until > period.start or start >= period.start)


def _hits(case: Case, lives: Sequence[PodLife]) -> Iterator[Hit]:
    """By the rules that the operator has for its Events."""
    fault, said = case.fault, {one.uid for one in case.fault.pods}
    unsure = fault.guess or fault.signals[0] == "NoneOffered"
    there = [
        life
        for life in lives
        if life.fact.started < case.until + (case.until == fault.start or fault.end is None)
        and life.end > fault.start - (EARLIER_SECONDS if life.outcome in ("Failed", "Rejected") else 0)
    ]
    named = [life for life in there if not life.fact.cards.endswith("?") and _cards(life).intersection(fault.cards)]
    for life in there:
        fact = life.fact
        has_all = len(_cards(life)) == fault.node_cards and fault.signals[0] != "NoneOffered"
        refused = life.outcome == "Rejected" and "PodRejected" in fault.signals
        if fact.uid in said or has_all or refused or (not unsure and (fault.of_node or life in named)):
            yield Hit(fact.namespace, fact.pod, fact.uid, fact.workload, guess=False)
        elif (unsure and not said) or (not unsure and fact.cards.endswith("?") and not _fill(named, life)):
            yield Hit(fact.namespace, fact.pod, fact.uid, fact.workload, guess=True)


def _fill(named: Sequence[PodLife], other: PodLife) -> bool:
    """Whether named holders had all of the card at some time in the other's life, so that it had none of it."""
    together = (one for one in named if one.fact.started < other.end and other.fact.started < one.end)
    return any(one.fact.gpus >= len(_cards(one)) for one in together)


def _cards(life: PodLife) -> set[int]:
    return {int(index) for index in life.fact.cards.rstrip("?").split(",") if index.isdecimal()}
