"""Whether more cards are needed: for each model, what jobs waited for, and what its cards were doing meanwhile."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from msgspec import UNSET
from msgspec.structs import asdict

from gputracker.answers.answer import Viewer
from gputracker.answers.demand_figures import DemandAnswer, DemandFigures, ModelDemand
from gputracker.answers.demand_finding import finding_in_words, finding_of
from gputracker.answers.demand_sums import figures_of, total_of_clusters
from gputracker.answers.filters import Filter, Subject
from gputracker.answers.history_coverage import HistoryCoverage, TimeSpan, hours_outside
from gputracker.answers.history_filter import HistoryFilter, NodePools
from gputracker.answers.history_jobs import require_within_limit
from gputracker.history.cluster_history import ClusterHistory, Histories
from gputracker.history.demand.card_levels import CARD
from gputracker.history.demand.cluster_demand import ClusterDemand
from gputracker.history.demand.job_records import JobSubject, Models
from gputracker.history.pricing import cards_named
from gputracker.history.sums import figure, readable
from gputracker.ledger.periods import ArgumentError
from gputracker.ledger.phrases import counted, listed, timestamp
from gputracker.ledger.spans import outside

_WHEN_SAMPLED = "it has neither jobs nor waits, and is in no figure here"
_WHEN_BRIDGED = "a wait that began or ended in that time lacks that part"
# Anybody can make up the name of a model in a node selector.
_MOST_ABSENT_MODELS = 10
# A note tells of a model whose last number of cards differs from the mean by more than this part.
_NOTABLE_CHANGE = 0.1


@dataclass(frozen=True)
class DemandQuestion:
    wanted: Filter = field(default_factory=Filter)
    # The most pods and waits that one cluster may have in the period. None: no limit.
    most_rows: int | None = None

    def __post_init__(self) -> None:
        for name in ("pod", "state"):
            if self.wanted.only(name):
                raise ArgumentError(
                    name, "does not apply to demand, which counts whole jobs whatever became of them: filter by job"
                )


def demand(question: DemandQuestion, histories: Histories, pools: NodePools | None = None) -> DemandAnswer:
    """The answer reveals every node and every namespace, so the caller must be one who may see all of them."""
    wanted, coverage = HistoryFilter(question.wanted, Viewer(), pools), HistoryCoverage(histories)
    several, period = len(histories.clusters) > 1, histories.period
    clusters = [_ClusterAnswer(history, question, pools) for history in histories.clusters]
    rows = [row for cluster in clusters for row in cluster.rows]
    total = total_of_clusters([cluster.total for cluster in clusters if cluster.total])
    without_waits = [
        TimeSpan.of(start, end, cluster.sums.history.cluster if several else UNSET)
        for cluster in clusters
        for start, end in outside(cluster.sums.wait_time.spans, period.start, period.end)
    ] or ([] if clusters else coverage.spans("gap"))
    notes = [
        *coverage.notes(when_sampled=_WHEN_SAMPLED, when_bridged=_WHEN_BRIDGED),
        *wanted.notes(is_empty=False),
        *dict.fromkeys(note for cluster in clusters for note in cluster.filter_notes),
        *(
            f"{cluster.sums.history.cluster}: {note}" if several else note
            for cluster in clusters
            for note in cluster.notes()
        ),
    ]
    return DemandAnswer(
        notes=notes,
        start=timestamp(period.start),
        end=timestamp(period.end),
        timezone=str(period.zone),
        period_hours=coverage.period_hours,
        has_history=coverage.has_history,
        covered_hours=coverage.covered_hours,
        waits_covered_hours=hours_outside(without_waits, coverage.period_hours),
        gaps=coverage.spans("gap"),
        sampled=coverage.spans("sampled"),
        bridged=coverage.spans("bridged"),
        lossy=coverage.spans("lossy"),
        without_waits=without_waits,
        models=rows,
        total=total,
    )


class _ClusterAnswer:
    def __init__(self, history: ClusterHistory, question: DemandQuestion, pools: NodePools | None) -> None:
        # A filter on models only chooses rows, because a job may be served by the cards of another model.
        of_nodes = HistoryFilter(question.wanted.only("node", "pool"), Viewer(), pools)
        self._of_models, others = _split_off_models(question.wanted, history)
        of_jobs = others.without("node", "pool")
        self._names_nodes = bool(of_nodes.wanted)
        # Some jobs' waits against all cards, or all jobs' waits against some cards, say nothing about a model.
        self._is_filtered = bool(others)
        self.filter_notes = list(_filter_notes(others))
        self.sums = ClusterDemand(
            history,
            partial(_matches, of_jobs) if of_jobs else None,
            cache(of_nodes.matches_node),
            partial(require_within_limit, most_rows=question.most_rows, things="pods and waits"),
        )
        self.rows: list[ModelDemand] = []
        self.total: DemandFigures | None = None
        self._choices: set[Models] = set()
        self._rows_left_out = 0
        if self.sums.card_time.seconds:
            self._add_rows()

    def notes(self) -> Iterator[str]:
        if not (total := self.total):
            return
        if imported := self.sums.history.spans("imported"):
            yield (
                f"The history until {timestamp(imported[-1][1])} is from Prometheus. Of that time, the hours of "
                "waiting and the unhealthy and fragmented hours are unknown, and only jobs that started have a wait."
            )
        if count := total.jobs.wait_unknown:
            yield f"The wait of {counted(count, 'job')} is unknown, because it began before the history does."
        if count := total.jobs.mistaken or 0:
            yield f"The median and P90 leave out {counted(count, 'job')} that only a mistake kept from starting."
        # The last seconds of a running pod never have a reading yet.
        if (hours := total.cards.unmeasured_gpu_hours) > total.cards.allocated_gpu_hours / 1000:
            yield f"{readable(hours)} allocated GPU-hours have no reading, so more cards may have been idle."
        if hours := readable(sum(self.sums.hours_in_gaps[row.model] for row in self.rows if row.model)):
            yield f"The cards' hours include {hours} without history, because their pods still existed afterwards."
        if hours := readable(total.cards.unallocatable_gpu_hours):
            yield f"{hours} GPU-hours of the capacity were unallocatable, such as what MIG leaves of a card."
        if mixed := [row.model for row in self.rows if row.model and ", " in row.model]:
            yield f"History does not divide a node by model, so these rows have several: {listed(mixed, 3, '; ')}."
        if self._rows_left_out:
            yield f"Only the total has the waits for {counted(self._rows_left_out, 'more model')} that no node had."
        yield from self._notes_on_changed_fleet()
        yield from self._notes_on_waiting(total)

    def _notes_on_changed_fleet(self) -> Iterator[str]:
        """Cards that were bought or removed within the period may have overtaken a finding."""
        for row in self.rows:
            levels = self.sums.levels.get(row.model or "")
            if levels and row.mean_cards:
                last = levels.cards_until(self.sums.card_time.spans[-1][1]) // CARD
                if abs(last - row.mean_cards) > _NOTABLE_CHANGE * row.mean_cards:
                    yield (
                        f"{row.model} had {counted(last, 'card')} at the end, and {readable(row.mean_cards):g} on "
                        "average. Its row describes the whole period."
                    )

    def _notes_on_waiting(self, total: DemandFigures) -> Iterator[str]:
        if not (waiting := total.waiting):
            return
        if sum(row.waiting.gpu_hours for row in self.rows if row.waiting) > waiting.gpu_hours + 1e-3:
            yield "A job that could use several models waits in the row of each, and only once in the total."
        if skewed := [row.model for row in self.rows if row.model and self._is_skewed(row, row.model)]:
            yield (
                f"The median and P90 of {listed(skewed, 3)} are mostly of jobs that did not start and could have used "
                "other models too. A job that started counts only for the model that it got."
            )
        if hours := readable(waiting.paused_gpu_hours):
            yield f"{hours} GPU-hours of suspended jobs are not counted as waiting."
        if hours := readable(waiting.unsized_job_hours):
            yield f"Jobs waited for {hours} hours for an unknown number of cards, which no GPU-hours include."
        largest = max((wait for models, wait in self.sums.largest.items() if models in self._choices), default=None)
        hours = waiting.cards_gpu_hours + waiting.quota_gpu_hours
        matters = any(row.finding not in ("Enough", "Mistakes", "Other", "NoCards") for row in self.rows)
        if largest and matters and largest.gpu_seconds / 3600 > hours / 2:
            name, part = self.sums.records.name_of(largest.job_key), largest.gpu_seconds / 3600 / hours
            yield f"One job, {name}, has {part:.0%} of the waiting for cards or quota."

    def _is_skewed(self, row: ModelDemand, model: str) -> bool:
        """Returns whether most of the row's jobs are ones that did not start, and are in other rows too."""
        shared = (times for models, times in self.sums.times.items() if model in models and len(models) > 1)
        jobs = row.jobs.started + (row.jobs.still_waiting or 0) + (row.jobs.withdrawn or 0)
        return sum(times.unstarted.total() for times in shared) > jobs / 2

    def _add_rows(self) -> None:
        sums = self.sums
        present = {model for model, balance in sums.balances.items() if balance.capacity.hours}
        # By model: each choice of models that includes it. None stands for the empty choice.
        choices: defaultdict[str | None, list[Models]] = defaultdict(list)
        for models in sorted({*sums.times, *sums.waited_seconds}):
            for model in models or (None,):
                choices[model].append(models)
        shown = [model for model in {*present, *choices} if self._is_shown(model, is_present=model in present)]
        self._choices = {models for model in shown for models in choices[model]}
        self.total = figures_of(sums, sorted(filter(None, shown)), sorted(self._choices))
        rows = sorted((self._row(model, choices) for model in shown), key=_most_wanted_first)
        absent = [row for row in rows if row.model not in present]
        self.rows = [row for row in rows if row.model in present] + absent[:_MOST_ABSENT_MODELS]
        self._rows_left_out = len(rows) - len(self.rows)

    def _is_shown(self, model: str | None, *, is_present: bool) -> bool:
        cards = cards_named(model) if model else ()
        return (is_present or not self._names_nodes) and self._of_models.matches(Subject(cards=cards))

    def _row(self, model: str | None, choices: Mapping[str | None, Sequence[Models]]) -> ModelDemand:
        self.sums.history.reader.checkpoint()
        figures, levels = (
            figures_of(self.sums, [model] if model else [], choices[model]),
            self.sums.levels.get(model or ""),
        )
        known_seconds = levels.seconds_full + levels.seconds_with_room if levels else 0
        finding = finding_of(self.sums, figures.cards, choices[model], is_filtered=self._is_filtered)
        return ModelDemand(
            **asdict(figures),
            cluster=self.sums.history.cluster or None,
            model=model,
            full_share=figure(levels.seconds_full / known_seconds) if levels and known_seconds else None,
            finding=finding,
            finding_in_words=finding_in_words(finding, model),
        )


def _split_off_models(wanted: Filter, history: ClusterHistory) -> tuple[Filter, Filter]:
    """Returns the terms that choose models, and the others. A search word in a model's name chooses that model."""
    models = {record.model for records in history.nodes.values() for record in records} if wanted.values("word") else ()
    known = Subject(cards=[card for model in models for card in cards_named(model)])
    of_models = [
        term for term in wanted.terms if term.field == "model" or (term.field == "word" and term.matches(known))
    ]
    return Filter(tuple(of_models)), Filter(tuple(term for term in wanted.terms if term not in of_models))


def _most_wanted_first(row: ModelDemand) -> tuple[float, float, str]:
    waiting = row.waiting
    return (-waiting.shortage_gpu_hours, -waiting.gpu_hours, row.model or "") if waiting else (0, 0, row.model or "")


def _matches(wanted: Filter, job: JobSubject) -> bool:
    cards = [card for model in job.models for card in cards_named(model)]
    return wanted.matches(
        Subject(
            namespaces=(job.namespace,), jobs=(job.workload,), persons=(job.person,), queues=(job.queue,), cards=cards
        )
    )


def _filter_notes(wanted: Filter) -> Iterator[str]:
    if wanted.without("node", "pool", "model"):
        yield (
            "The filter chooses the jobs that wait. The cards' figures are those of all jobs, and idle cards are "
            "offered to the chosen jobs alone."
        )
    if wanted.only("node", "pool"):
        yield (
            "A wait records models and not nodes, so the hours of waiting are those of all jobs that could use a model "
            "of the chosen nodes."
        )
