"""One cluster's history for a period: its nodes and their prices, and how well each part of the period is covered."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from sys import intern
from typing import TYPE_CHECKING, Literal, NamedTuple

from gputracker.history.coverage import CoverageKind, spans_of, stretch_at, stretches
from gputracker.history.pricing import Currencies, Pricing
from gputracker.history.records import OPEN, AllocationRecord, FaultRecord, NodeRecord, Record, SampleRecord
from gputracker.ledger.periods import Period
from gputracker.ledger.settings import Settings
from gputracker.ledger.spans import Span, outside

if TYPE_CHECKING:
    from gputracker.history.database.reading import ClusterReader

SpanKind = CoverageKind | Literal["lossy", "elsewhere", "imported"]
# This much is read around the period, because the records just outside it show how it began and ended.
MARGIN_SECONDS = 900
# A period that ends now ends with the last write, if that write is no older than this.
RECENT_SECONDS = 330
# Remote write may have brought the series of one scrape a little apart.
_LAG_SECONDS = 60


class ClusterHistory:
    """It reads from the database as it is asked, so it can be used only while the reader's transaction lasts."""

    def __init__(self, reader: "ClusterReader", period: Period, settings: Settings, *, with_samples: bool) -> None:
        self.reader, self.cluster, self.period = reader, reader.cluster, period
        self._coverage_records = reader.coverage()
        self._samples = reader.sample_spans() if with_samples else []
        self.watched = spans_of(self._coverage_records, "watched")
        self.coverage = stretches(self._coverage_records, self._samples)
        self.pricing = Pricing(settings, reader.node_details)
        # Allocations count only from this time.
        self.counted_from = -math.inf

    @cached_property
    def nodes(self) -> dict[str, list[NodeRecord]]:
        return self.records_by_node()

    def records_by_node(self, **allowed: Sequence[str]) -> dict[str, list[NodeRecord]]:
        """Returns each node's records in order, with those next to any break in which the period begins or ends."""
        first, last = stretch_at(self.coverage, self.period.start), stretch_at(self.coverage, self.period.end)
        start = self.period.start if first.kind == "watched" or math.isinf(first.start) else first.start
        end = self.period.end if last.kind == "watched" or math.isinf(last.end) else last.end
        by_node: defaultdict[str, list[NodeRecord]] = defaultdict(list)
        for record in self.reader.records(NodeRecord, start - MARGIN_SECONDS, end + MARGIN_SECONDS, **allowed):
            # Equal text is shared, as a year of a large fleet has hundreds of thousands of these records.
            values = (intern(value) if type(value) is str else value for value in record)
            by_node[record.node].append(NodeRecord._make(values)._replace(until=self.end_of(record)))
        return {node: sorted(records, key=lambda record: record.since) for node, records in by_node.items()}

    def currencies_of(self, records: Sequence[NodeRecord]) -> Iterator[tuple[float, str | None]]:
        """Yields the currency of each price of one node that may count in the period, with the last time it does."""
        start, end = self.period.start, self.period.end
        yield from self.pricing.currencies(records, start, end)
        # While no operator watched, the price of the nearest record counts: the one before, or else the first one.
        if records and stretch_at(self.coverage, start).kind in ("gap", "bridged"):
            nearest = next((record for record in reversed(records) if record.since <= start), records[0])
            if price := self.pricing.price_at(nearest, start):
                yield start, price.currency

    def end_of(self, record: Record) -> int:
        """Returns when the record ended, or was last known to last."""
        return max(record.since, self.reader.recorded_until or 0) if record.until == OPEN else record.until

    def is_current(self, record: Record) -> bool:
        """Returns whether a record that has no outcome still lasted when the history ends."""
        if record.until == OPEN or self.reader.recorded_until is not None or not self.watched:
            return record.until == OPEN
        start, end = self.watched[-1]
        return record.until >= max(start, end - _LAG_SECONDS)

    def spans(self, kind: SpanKind) -> list[Span]:
        """Returns the parts of the period that have this kind of history."""
        start, end = self.period.start, self.period.end
        if kind in ("lossy", "imported"):
            spans = spans_of(self._coverage_records, kind)
        elif kind == "elsewhere":
            spans = [part for span in spans_of(self._coverage_records, kind) for part in outside(self.watched, *span)]
        else:
            spans = [(stretch.start, stretch.end) for stretch in self.coverage if stretch.kind == kind]
        return [(max(first, start), min(last, end)) for first, last in spans if first < end and start < last]

    @cached_property
    def samples(self) -> list[tuple[SampleRecord, Span]]:
        """The samples that count in the period, without their means, each with the span for which it counts."""
        start, end = self.period.start, self.period.end
        touching = (sample for sample in self._samples if sample.since < end and start < sample.until)
        return [
            (sample, span)
            for sample in touching
            for span in outside(self.watched, max(start, sample.since), min(end, sample.until))
        ]

    def unsure_hours(self) -> Iterator[tuple[AllocationRecord, float]]:
        """Yields the pods that were deleted while no operator watched, with the most GPU-hours that each may lack."""
        earliest = max(0, min(self.period.start, stretch_at(self.coverage, self.period.start).start))
        for record in self.reader.allocations_with_unseen_end(earliest, self.period.end):
            unseen = stretch_at(self.coverage, record.until)
            seconds = min(unseen.end, self.period.end) - max(record.until, self.period.start)
            if unseen.kind in ("gap", "bridged") and seconds > 0 and (record.outcome or not self.is_current(record)):
                yield record, record.gpus * seconds / 3600


class Histories(NamedTuple):
    """The history that one question is answered from."""

    period: Period
    # The clusters that have any history in the period, by name. Empty if there is none.
    clusters: list[ClusterHistory]
    # The names of the database's other clusters.
    left_out: list[str]

    def currencies(self) -> Currencies:
        return Currencies.of(
            use
            for history in self.clusters
            for records in history.nodes.values()
            for use in history.currencies_of(records)
        )


def histories_of(
    readers: Sequence["ClusterReader"], period: Period, settings: Settings, now: float, *, with_samples: bool = True
) -> Histories:
    """A period that ends now is moved back to the last write. Without samples, their time is a gap."""
    ends = (max((span.until for span in reader.coverage() if span.kind == "watched"), default=0) for reader in readers)
    period = period.up_to(int(min((end for end in ends if end >= now - RECENT_SECONDS), default=now)))
    if period.is_whole_history:
        first = min((start for reader in readers for start in _first_times(reader)), default=period.end)
        period = replace(period, start=min(first, period.end - 1))
    clusters = [ClusterHistory(reader, period, settings, with_samples=with_samples) for reader in readers]
    if len(clusters) < 2:
        return Histories(period, clusters, [])
    # A cluster that was retired before the period, or added after it, leaves no gap in it.
    chosen = [history for history in clusters if _spans_period(history)]
    for history in chosen if len(chosen) > 1 else ():
        # Before its first record, the cluster may have had another name, under which its pods are counted.
        history.counted_from = history.watched[0][0] if history.watched else -math.inf
    return Histories(period, chosen, [history.cluster for history in clusters if history not in chosen])


def _first_times(reader: "ClusterReader") -> list[int]:
    """Returns when each kind of history begins. A fault may be older than the operator that has recorded it."""
    starts = [*(span.since for span in reader.coverage()), *(sample.since for sample in reader.sample_spans()[:1])]
    return [*starts, *(fault.since for fault in reader.records(FaultRecord, 0, min(starts, default=0)))]


def _spans_period(history: ClusterHistory) -> bool:
    """The first and the last stretch are the gaps before and after all history."""
    # Unless an admin has retired a cluster, its operator may only be unable to write.
    may_still_run = history.reader.recorded_until is not None
    began = history.coverage[0].end < history.period.end
    return began and (may_still_run or history.period.start < history.coverage[-1].start)
