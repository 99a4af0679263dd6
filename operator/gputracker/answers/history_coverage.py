"""The part of every answer about history that says how well its period is covered."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import UNSET, Struct, UnsetType

from gputracker.answers.answer import Answer
from gputracker.history.cluster_history import ClusterHistory, SpanKind
from gputracker.history.sums import PodDay, figure, readable
from gputracker.ledger.facts import HoldingFact
from gputracker.ledger.past import merged
from gputracker.ledger.phrases import counted, listed, timestamp


class TimeSpan(Struct, kw_only=True):
    # Set only if the answer is about several clusters.
    cluster: str | UnsetType = UNSET
    start: str
    end: str
    hours: float


class CostAnswer(Answer, kw_only=True):
    """What the answers with GPU-hours and costs have in common."""

    start: str
    end: str
    timezone: str
    covered_hours: float
    # The spans without history, with gauges only, with a short break in the operator, and with dropped series.
    gaps: list[TimeSpan]
    sampled: list[TimeSpan]
    bridged: list[TimeSpan]
    lossy: list[TimeSpan]
    # The most GPU-hours that can be missing because pods were deleted while no operator watched.
    unsure_gpu_hours: float
    currency: str


class HistoryCoverage:
    """Gathers caveats only from the pods that the answer shows, so that they reveal nothing about any other."""

    def __init__(self, histories: Sequence[ClusterHistory], is_shown: Callable[[HoldingFact], bool]) -> None:
        self._histories, self._period = histories, histories[0].period
        self._in_gaps = self._waived = 0.0
        self._unsure = [
            hours
            for history in histories
            for life in history.lives
            if (hours := history.unsure_hours(life)) and is_shown(life.fact)
        ]
        gaps = merged(span for history in histories for span in history.spans("gap"))
        self._period_hours = (self._period.end - self._period.start) / 3600
        self.covered_hours = figure(self._period_hours - sum(end - start for start, end in gaps) / 3600)

    def add(self, pod_day: PodDay) -> None:
        self._in_gaps += pod_day.in_gaps
        self._waived += pod_day.waived

    def cost_answer(self, notes: list[str], hidden: list[str], configured_currency: str | None) -> CostAnswer:
        currencies = self._histories[0].currencies
        return CostAnswer(
            notes=[*notes, *currencies.notes(configured_currency)],
            hidden=hidden,
            start=timestamp(self._period.start),
            end=timestamp(self._period.end),
            timezone=str(self._period.zone),
            covered_hours=self.covered_hours,
            gaps=self.spans("gap"),
            sampled=self.spans("sampled"),
            bridged=self.spans("bridged"),
            lossy=self.spans("lossy"),
            unsure_gpu_hours=figure(sum(self._unsure)),
            currency=currencies.shown(configured_currency),
        )

    def notes(
        self, when_sampled: str = "", when_bridged: str = "a pod that was created and deleted in that time is missing"
    ) -> Iterator[str]:
        """The arguments say what sampled history and a short break mean for this answer."""
        if len(self._histories) > 1:
            names = listed([history.cluster or "one with no name" for history in self._histories], 10)
            yield f"Prometheus has several clusters, each counted on its own: {names}. --prometheus-selector picks one."
        if gaps := self._list_spans("gap"):
            covered = f"{self.covered_hours:.1f} of {self._period_hours:.1f} hours are covered"
            yield f"Gaps in history, which are not counted: {gaps}. {covered}."
        if hours := readable(self._in_gaps):
            yield f"{hours} GPU-hours in those gaps are counted, because their pods still existed afterwards."
        if sampled := self._list_spans("sampled"):
            interval = max(span.interval for history in self._histories for span in history.records.sampled)
            yield f"History is only sampled, at most {interval:.0f} s apart, from {sampled}: {when_sampled}."
        if bridged := self._list_spans("bridged"):
            yield f"No operator watched from {bridged}: {when_bridged}."
        if lossy := self._list_spans("lossy"):
            yield f"Prometheus has dropped some records from {lossy}: check its limits and relabelling rules."
        if self._unsure:
            pods, hours = counted(len(self._unsure), "pod"), readable(sum(self._unsure))
            yield f"The end of {pods} was not seen: up to {hours} GPU-hours are missing."
        if self._waived > 1e-6:
            yield f"Nodes were overbooked by {readable(self._waived)} GPU-hours, which nobody is charged for."

    def spans(self, kind: SpanKind) -> list[TimeSpan]:
        return [
            TimeSpan(
                cluster=history.cluster if len(self._histories) > 1 else UNSET,
                start=timestamp(start),
                end=timestamp(end),
                hours=figure((end - start) / 3600),
            )
            for history in self._histories
            for start, end in history.spans(kind)
        ]

    def _list_spans(self, kind: SpanKind) -> str:
        spans = self.spans(kind)
        return listed([f"{span.start} to {span.end}{f' in {span.cluster}' if span.cluster else ''}" for span in spans])
