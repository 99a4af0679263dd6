"""The part of every answer about history that says how well its period is covered."""

from collections.abc import Iterable, Iterator

from msgspec import UNSET, Struct, UnsetType

from gputracker.answers.answer import Answer
from gputracker.history.cluster_history import Histories, SpanKind
from gputracker.history.sums import figure
from gputracker.ledger.phrases import listed, timestamp
from gputracker.ledger.spans import merged
from gputracker.resources.base import seconds

NO_HISTORY = "There is no history of this period."


class TimeSpan(Struct, kw_only=True):
    # Set only if the answer is about several clusters.
    cluster: str | UnsetType = UNSET
    start: str
    end: str
    hours: float

    @classmethod
    def of(cls, start: float, end: float, cluster: str | UnsetType = UNSET) -> "TimeSpan":
        return cls(cluster=cluster, start=timestamp(start), end=timestamp(end), hours=figure((end - start) / 3600))


def hours_outside(spans: Iterable[TimeSpan], period_hours: float) -> float:
    """Returns the hours of a period that are in none of these spans of it."""
    joined = merged((int(seconds(span.start)), int(seconds(span.end))) for span in spans)
    return figure(period_hours - sum(end - start for start, end in joined) / 3600)


class PeriodAnswer(Answer, kw_only=True):
    start: str
    end: str
    timezone: str
    period_hours: float
    # False if the history has no part of the period, as before the install, or if the answer is not from it.
    has_history: bool


class HistoryCoverage:
    def __init__(self, histories: Histories) -> None:
        self._histories, self._clusters, self._period = histories, histories.clusters, histories.period
        self.period_hours = figure((self._period.end - self._period.start) / 3600)
        gaps = merged(span for history in self._clusters for span in history.spans("gap"))
        uncovered = figure(sum(end - start for start, end in gaps) / 3600) if self._clusters else self.period_hours
        # The hours for which every cluster has history.
        self.covered_hours = figure(self.period_hours - uncovered)
        whole = [(self._period.start, self._period.end)]
        self.has_history = any(history.spans("gap") != whole for history in self._clusters)

    def notes(self, *, when_sampled: str = "", when_bridged: str) -> Iterator[str]:
        """The arguments say what sampled history and a short break mean for this answer."""
        if not self.has_history:
            yield NO_HISTORY
            yield from self._extent()
        if len(self._clusters) > 1:
            names = listed([history.cluster or "one with no name" for history in self._clusters], 10)
            yield f"The history has several clusters, each counted on its own: {names}."
        if names := listed([name or "one with no name" for name in self._histories.left_out], 10):
            yield f"These clusters have no history in this period, and are left out: {names}."
        for history in self._clusters if len(self._clusters) > 1 else ():
            if (last := history.reader.recorded_until) and last <= self._period.start:
                yield (
                    f"The cluster {history.cluster or 'with no name'} has not been recorded since {timestamp(last)}. "
                    "If it is gone for good, say so with `gputracker history retire --cluster-name NAME`."
                )
        if self.has_history and (gaps := self._list_spans("gap")):
            covered = f"{self.covered_hours:.1f} of {self.period_hours:.1f} hours are covered"
            yield f"Gaps in history, in which records may be missing: {gaps}. {covered}."
        if sampled := self._list_spans("sampled"):
            interval = max(sample.scrape_seconds for history in self._clusters for sample, _ in history.samples)
            yield f"History is only sampled, at most {interval:.0f} s apart, from {sampled}: {when_sampled}."
        if elsewhere := self._list_spans("elsewhere"):
            yield (
                f"Prometheus has only gauges from {elsewhere}, because the operator recorded that time in its "
                "database. For exact figures, read that database with --history."
            )
        if bridged := self._list_spans("bridged"):
            yield f"No operator recorded from {bridged}: {when_bridged}."
        if lossy := self._list_spans("lossy"):
            yield f"Prometheus had dropped some records from {lossy}: check its limits and relabelling rules."

    def spans(self, kind: SpanKind) -> list[TimeSpan]:
        if kind == "gap" and not self._clusters:
            return [TimeSpan.of(self._period.start, self._period.end)]
        return [
            TimeSpan.of(start, end, history.cluster if len(self._clusters) > 1 else UNSET)
            for history in self._clusters
            for start, end in history.spans(kind)
        ]

    def _extent(self) -> Iterator[str]:
        for history in self._clusters:
            if len(history.coverage) > 1:
                first, last = history.coverage[0].end, history.coverage[-1].start
                yield f"The history begins at {timestamp(first)} and ends at {timestamp(last)}."

    def _list_spans(self, kind: SpanKind) -> str:
        spans = self.spans(kind)
        return listed([f"{span.start} to {span.end}{f' in {span.cluster}' if span.cluster else ''}" for span in spans])
