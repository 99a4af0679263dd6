"""One cluster's history for a period: its pods, its nodes, and how well each part of the period is covered."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from gputracker.history.coverage import CoverageKind, stretch_at, stretches
from gputracker.history.currency import Currencies
from gputracker.history.lives import PodLife, node_spells, pod_lives
from gputracker.history.settling import SettledNode
from gputracker.ledger.past import HistoryRecords, Span, merged
from gputracker.ledger.periods import Period

SpanKind = CoverageKind | Literal["lossy"]


class ClusterHistory:
    def __init__(self, records: HistoryRecords, period: Period, currencies: Currencies, *, alone: bool) -> None:
        """`currencies` are those of all the clusters in the answer, and `alone` says that there is no other."""
        self.records, self.period, self.currencies = currencies.drop_other_prices(records), period, currencies
        self.cluster = records.cluster
        self.coverage = stretches(records, period)
        self.lives = list(pod_lives(records))
        if not alone and records.watched:
            # Before its first scrape the cluster may be in Prometheus under another name, and be counted there.
            first = records.watched[0][0]
            for life in self.lives:
                spells = [spell for spell in life.spells if spell.end > first]
                life.spells[:] = [spell._replace(start=max(spell.start, first)) for spell in spells]

    def lives_by_node(self) -> defaultdict[str, list[PodLife]]:
        lives: defaultdict[str, list[PodLife]] = defaultdict(list)
        for life in self.lives:
            lives[life.fact.node].append(life)
        return lives

    def settled_nodes(self) -> Iterator[tuple[str, SettledNode]]:
        spells, lives, days = node_spells(self.records), self.lives_by_node(), self.period.days()
        for node in sorted(spells.keys() | lives.keys()):
            yield node, SettledNode(spells.get(node, ()), lives[node], self.coverage, days)

    def spans(self, kind: SpanKind) -> list[Span]:
        """Returns the parts of the period that have this kind of history."""
        start, end = self.period.start, self.period.end
        if kind == "lossy":
            spans = merged(self.records.lossy)
        else:
            spans = [(stretch.start, stretch.end) for stretch in self.coverage if stretch.kind == kind]
        return [(max(first, start), min(last, end)) for first, last in spans if first < end and start < last]

    def unsure_hours(self, life: PodLife) -> float:
        """Returns how many more GPU-hours a pod may have had, if it was deleted while no operator watched."""
        if not life.unsure or life.end >= self.period.end:
            return 0
        unseen = stretch_at(self.coverage, life.end)
        if unseen.kind not in ("gap", "bridged") or unseen.start > life.end:
            return 0
        return life.fact.gpus * (min(unseen.end, self.period.end) - max(life.end, self.period.start)) / 3600


def cluster_histories(clusters: Sequence[HistoryRecords], period: Period) -> list[ClusterHistory]:
    currencies = Currencies.of(clusters, period)
    return [ClusterHistory(records, period, currencies, alone=len(clusters) == 1) for records in clusters]
