"""How often nodes, cards and models fail, what that loses, and how long they take to mend."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields

from gputracker.history.fault_history import Case, FaultHistory
from gputracker.history.sums import Json, figure
from gputracker.ledger.past import Span, merged, outside
from gputracker.ledger.periods import Period
from gputracker.ledger.pools import UNKNOWN_MODEL

GROUPINGS = ("node", "card", "model")


@dataclass(slots=True)
class OutageTally:
    """In seconds, of one node or card, or summed over several."""

    outages: int = 0
    # Of those: the ones that began in the period, and the ones that ended in it with their whole length.
    begun: int = 0
    mended: int = 0
    to_mend: float = 0
    down: float = 0
    cards_lost: float = 0
    watched: float = 0
    cards_watched: float = 0
    lasting: int = 0
    causes: Counter[str] = field(default_factory=Counter)

    def add(self, other: "OutageTally") -> None:
        for name in (one.name for one in fields(self)):
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def to_json(self, *, whole: bool) -> Json:
        """`whole`: it is known for how long it was watched, and none of its faults has been forgotten."""
        up = self.watched - self.down
        return {
            "outages": self.outages,
            "lasting": self.lasting,
            "down_hours": figure(self.down / 3600),
            "gpu_hours_lost": figure(self.cards_lost / 3600),
            "availability": figure(1 - self.cards_lost / self.cards_watched) if whole and self.cards_watched else None,
            "mtbf_hours": figure(up / self.begun / 3600) if whole and self.begun else None,
            "mttr_hours": figure(self.to_mend / self.mended / 3600) if self.mended else None,
            "causes": dict(sorted(self.causes.items(), key=lambda one: (-one[1], one[0]))),
        }


def reliability(histories: Sequence[FaultHistory], period: Period, by: str) -> tuple[list[Json], Json]:
    """The rows, repeat offenders first, and the total of all nodes."""
    rows: defaultdict[tuple[tuple[str, object], ...], OutageTally] = defaultdict(OutageTally)
    total, whole = OutageTally(), all(one.nodes for one in histories)
    for history in histories:
        on: defaultdict[str, list[Case]] = defaultdict(list)
        for case in history.cases:
            if case.fault.is_down:
                on[case.node].append(case)
        cluster = ("cluster", history.cluster or None)
        for node in sorted(on.keys() | history.nodes.keys()):
            spells, cases = history.nodes.get(node, ()), on[node]
            watched = [(one.start, one.end, one.fact.cards) for one in spells]
            model = next((one.fault.model for one in cases if one.fault.model), UNKNOWN_MODEL)
            model = next((one.fact.model for one in reversed(spells) if one.fact.model != UNKNOWN_MODEL), model)
            total.add(tally := _tally(cases, watched, period))
            if by == "model":
                rows[cluster, ("model", model)].add(tally)
            elif by == "node" and cases:
                rows[cluster, ("node", node), ("model", model)].add(tally)
            for (index, uuid), own in _by_card(cases) if by == "card" else ():
                key = cluster, ("node", node), ("card", index), ("uuid", uuid), ("model", own[0].fault.model or model)
                one_card = [(start, end, 1) for start, end, _ in watched]
                rows[key].add(_tally(own, one_card if index is not None else [], period, known=index is not None))
    found: list[Json] = [dict(key) | tally.to_json(whole=whole and tally.watched > 0) for key, tally in rows.items()]
    found.sort(key=lambda row: (-row["outages"], -row["gpu_hours_lost"]))
    return found, total.to_json(whole=whole)


def _by_card(cases: Iterable[Case]) -> Iterator[tuple[tuple[int | None, str | None], list[Case]]]:
    """A card that takes another's place is another card. Guesses are not held against any."""
    cards: defaultdict[tuple[int | None, str | None], list[Case]] = defaultdict(list)
    for case in cases:
        if not case.fault.of_node:
            cards[None if case.fault.guess else case.fault.cards[0], case.fault.uuid or None].append(case)
    return iter(cards.items())


def _tally(
    cases: Sequence[Case], watched: Sequence[tuple[float, float, int]], period: Period, *, known: bool = True
) -> OutageTally:
    def within(spans: Iterable[Span]) -> float:
        return sum(max(0, min(end, period.end) - max(start, period.start)) for start, end in spans)

    tally, outages = OutageTally(), merged((one.fault.start, one.until) for one in cases)
    unfinished = [one for one in cases if one.fault.end is None]
    for start, end in outages:
        tally.outages += 1
        tally.begun += start >= period.start
        tally.causes[next(one.fault.cause.code for one in cases if one.fault.start == start)] += 1
        lasting = [one for one in unfinished if start <= one.fault.start <= end]
        tally.lasting += end > period.end or any(not one.lost_sight for one in lasting)
        if end <= period.end and not lasting:
            tally.mended, tally.to_mend = tally.mended + 1, tally.to_mend + end - start
    by_card: defaultdict[int, list[Span]] = defaultdict(list)
    for case in cases:
        for index in case.fault.cards:
            by_card[index].append((case.fault.start, case.until))
    tally.down, tally.cards_lost = within(outages), sum(within(merged(spans)) for spans in by_card.values())
    if known:
        # A fault is known to have lasted through a time in which nobody watched.
        seen = merged(one[:2] for one in watched)
        unseen = within(span for outage in outages for span in outside(seen, *outage))
        cards = max((one[2] for one in watched), default=len(by_card))
        tally.watched = within(seen) + unseen
        tally.cards_watched = max(tally.cards_lost, sum(within([one[:2]]) * one[2] for one in watched) + unseen * cards)
    return tally
