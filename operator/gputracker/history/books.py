"""One cluster's books for a period, and what must be said of how far they can be trusted."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from gputracker.history.coverage import CoverageKind, stretch_at, stretches
from gputracker.history.currency import Currencies
from gputracker.history.lives import PodLife, node_spells, pod_lives
from gputracker.history.settling import NodeBooks
from gputracker.history.sums import Entry, Json, figure
from gputracker.ledger.facts import HoldingFact
from gputracker.ledger.past import Past, Span, merged
from gputracker.ledger.periods import Period
from gputracker.ledger.phrases import counted, listed, timestamp

_Trouble = CoverageKind | Literal["lossy"]


class Books:
    def __init__(self, past: Past, period: Period, currencies: Currencies, *, alone: bool) -> None:
        """`currencies` are those of all the clusters in the answer."""
        self.past, self.period, self.alone = currencies.drop_other_prices(past), period, alone
        self.currencies = currencies
        self.cover = stretches(past, period)
        self.lives = list(pod_lives(past))
        if not alone and past.watched:
            # Before its first scrape the cluster may be in the store under another name, and be counted there.
            first = past.watched[0][0]
            for life in self.lives:
                life.spells[:] = [one._replace(start=max(one.start, first)) for one in life.spells if one.end > first]

    def nodes(self) -> Iterator[tuple[str, NodeBooks]]:
        states, days = node_spells(self.past), self.period.days()
        on: defaultdict[str, list[PodLife]] = defaultdict(list)
        for life in self.lives:
            on[life.fact.node].append(life)
        for node in sorted(states.keys() | on.keys()):
            yield node, NodeBooks(states.get(node, ()), on[node], self.cover, days)

    def spans(self, kind: _Trouble) -> list[Span]:
        start, end = self.period.start, self.period.end
        found = merged(self.past.lossy) if kind == "lossy" else [one[:2] for one in self.cover if one.kind == kind]
        return [(max(first, start), min(last, end)) for first, last in found if first < end and start < last]

    def unsure_hours(self, life: PodLife) -> float:
        """How much more a pod may have held, if it went while no operator watched."""
        if not life.unsure or life.end >= self.period.end:
            return 0
        unseen = stretch_at(self.cover, life.end)
        if unseen.kind not in ("gap", "bridged") or unseen.start > life.end:
            return 0
        return life.fact.gpus * (min(unseen.end, self.period.end) - max(life.end, self.period.start)) / 3600


class Caveats:
    """Gathers them from the entries that are shown, so that they tell nothing of any other."""

    def __init__(self, books: Sequence[Books], shown: Callable[[HoldingFact], bool]) -> None:
        self._books, self._period = books, books[0].period
        self._in_gaps = self._waived = 0.0
        unsure = (one.unsure_hours(life) for one in books for life in one.lives if shown(life.fact))
        self._unsure = [hours for hours in unsure if hours]
        gaps = merged(span for one in books for span in one.spans("gap"))
        self._covered = (self._period.end - self._period.start - sum(end - start for start, end in gaps)) / 3600

    def add(self, entry: Entry) -> None:
        self._in_gaps += entry.in_gaps
        self._waived += entry.waived

    def to_json(self) -> Json:
        return {
            "start": timestamp(self._period.start),
            "end": timestamp(self._period.end),
            "timezone": str(self._period.zone),
            "covered_hours": figure(self._covered),
            "gaps": self._spans("gap"),
            "sampled": self._spans("sampled"),
            "bridged": self._spans("bridged"),
            "lossy": self._spans("lossy"),
            "unsure_gpu_hours": figure(sum(self._unsure)),
        }

    def notes(
        self, when_sampled: str, when_bridged: str = "a pod that was made and deleted in that time is missing"
    ) -> Iterator[str]:
        if len(self._books) > 1:
            names = listed([one.past.cluster or "one with no name" for one in self._books], 10)
            yield f"Prometheus has several clusters, each counted on its own: {names}. --prometheus-selector picks one."
        if gaps := self._listed("gap"):
            length = (self._period.end - self._period.start) / 3600
            covered = f"{self._covered:.1f} of {length:.1f} hours are covered"
            yield f"Gaps in history, which are not counted: {gaps}. {covered}."
        if self._in_gaps:
            yield f"Only {amount(self._in_gaps)} GPU-hours in those gaps do count: pods that were seen later held them."
        if sampled := self._listed("sampled"):
            interval = max(one.interval for books in self._books for one in books.past.sampled)
            yield f"History is only sampled, at most {interval:.0f} s apart, from {sampled}: {when_sampled}."
        if bridged := self._listed("bridged"):
            yield f"No operator watched from {bridged}: {when_bridged}."
        if lossy := self._listed("lossy"):
            yield f"Prometheus has dropped some facts from {lossy}: see to its limits and relabelling."
        if self._unsure:
            yield (
                f"The end of {counted(len(self._unsure), 'pod')} was not seen: up to "
                f"{amount(sum(self._unsure))} GPU-hours are missing."
            )
        if self._waived > 1e-6:
            yield f"Nodes were overbooked by {amount(self._waived)} GPU-hours, which nobody is charged."

    def _spans(self, kind: _Trouble) -> list[Json]:
        return [
            ({} if one.alone else {"cluster": one.past.cluster})
            | {"start": timestamp(start), "end": timestamp(end), "hours": figure((end - start) / 3600)}
            for one in self._books
            for start, end in one.spans(kind)
        ]

    def _listed(self, kind: _Trouble) -> str:
        return listed(
            [
                f"{one['start']} to {one['end']}" + (f" in {one['cluster']}" if one.get("cluster") else "")
                for one in self._spans(kind)
            ]
        )


def books_of(pasts: Sequence[Past], period: Period) -> list[Books]:
    currencies = Currencies.of(pasts, period)
    return [Books(past, period, currencies, alone=len(pasts) == 1) for past in pasts]


def amount(number: float) -> float:
    """As it is shown to people: to two decimals, unless that would be nothing."""
    return round(number, 2) or round(number, 4)
