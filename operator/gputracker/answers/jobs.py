"""Which jobs held cards in a period: who ran each, where, for how long, how it ended and what it cost."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import asdict

from gputracker.answers.answer import Viewer
from gputracker.answers.fault_entry import FaultDetails, fault_details
from gputracker.answers.filters import Filter
from gputracker.answers.history_coverage import CostAnswer, HistoryCoverage
from gputracker.answers.history_filter import HistoryFilter, NodePools, pod_subject
from gputracker.history.cluster_history import ClusterHistory
from gputracker.history.fault_history import faults_in_history
from gputracker.history.jobs import JobRun, job_runs
from gputracker.history.lives import PodLife
from gputracker.history.sums import AllocatedHours, figure
from gputracker.ledger.facts import HoldingFact
from gputracker.ledger.past import merged
from gputracker.ledger.phrases import Attribution, attribution, counted, timestamp
from gputracker.telemetry.past import HistoryQuery

_WHEN_SAMPLED = "sampled history has no jobs, but `report --by job` has their hours"
# A job's first pods are created within this time, unless it waits in a queue.
_PROMPT_SECONDS = 60
_WITHOUT_END = ("Running", "Unknown")


@dataclass(frozen=True)
class JobsQuestion:
    # A `name` term chooses whole jobs, by their name or by one of their pods. Every other term chooses pods.
    wanted: Filter = field(default_factory=Filter)

    @property
    def query(self) -> HistoryQuery:
        return HistoryQuery(with_memory=True, with_faults=True, namespace=self.wanted.value("namespace"))


class PastUse(Struct, kw_only=True):
    gpu_hours: float
    mean_load: float | None
    peak_memory_bytes: int | None
    cost: float | None


class PastPod(PastUse, kw_only=True):
    name: str
    uid: str
    node: str
    cards: list[int]
    attribution: Attribution
    gpus: float
    started: str
    ended: str | None
    outcome: str
    exit_code: int | None


class JobFault(FaultDetails, kw_only=True):
    # The job's pod that the fault hit, and whether that is certain.
    pod: str
    hit: Attribution


class PastJob(PastUse, kw_only=True):
    """The outcome and the times are those of the whole job. The rest is of its pods that match the filter."""

    cluster: str | None
    namespace: str
    workload: str
    user: str | None
    queue: str | None
    outcome: str
    exit_code: int | None
    submitted: str
    started: str
    ended: str | None
    waited_seconds: int | None
    ran_seconds: int
    # The most cards that it had at one time.
    gpus: float
    models: list[str]
    nodes: list[str]
    unpriced_gpu_hours: float
    # False if the job began before the time that is counted.
    whole: bool
    pods: list[PastPod]
    faults: list[JobFault]


class JobsAnswer(CostAnswer, kw_only=True):
    jobs: list[PastJob]


def past_jobs(
    question: JobsQuestion,
    viewer: Viewer,
    histories: Sequence[ClusterHistory],
    pools: NodePools | None = None,
    configured_currency: str | None = None,
) -> JobsAnswer:
    wanted, by_name = HistoryFilter(question.wanted.without("name"), viewer, pools), question.wanted.only("name")
    faults = [_faults_by_pod(history) for history in histories]
    runs = [list(job_runs(history)) for history in histories]
    shown: set[HoldingFact] = set()
    for cluster_runs, cluster_faults in zip(runs, faults, strict=True):
        for run in cluster_runs:
            if not by_name or any(by_name.matches(pod_subject(life.fact)) for life in run.lives):
                causes = {fault.cause for life in run.lives for fault in cluster_faults[life.fact.uid]}
                states, facts = (*run.states, *causes), (fact for life in run.lives for fact in _facts_of(life))
                shown.update(fact for fact in facts if wanted.matches_pod(fact, states))

    coverage, jobs, narrowed = HistoryCoverage(histories, shown.__contains__), [], 0
    for history, cluster_runs, cluster_faults in zip(histories, runs, faults, strict=True):
        hours: defaultdict[str, AllocatedHours] = defaultdict(AllocatedHours)
        for _, settled in history.settled_nodes():
            for pod_day in settled.pod_days(history.records):
                if pod_day.fact in shown:
                    hours[pod_day.fact.uid].merge(pod_day.allocated)
                    coverage.add(pod_day)
        for run in cluster_runs:
            if lives := [life for life in run.lives if not shown.isdisjoint(_facts_of(life))]:
                jobs.append(_past_job(history, run, lives, hours, cluster_faults))
                narrowed += len(lives) < len(run.lives)
    jobs.sort(key=lambda job: (job.started, job.cluster or "", job.namespace, job.workload))

    notes = [*coverage.notes(_WHEN_SAMPLED), *wanted.notes(is_empty=not jobs)]
    if earlier := sum(not job.whole for job in jobs):
        notes.append(f"{counted(earlier, 'job')} began earlier: hours, load and cost cover only the recorded period.")
    if narrowed:
        notes.append(f"The filter leaves out some pods of {counted(narrowed, 'job')}, with their hours and cost.")
    hidden = ["jobs"] if wanted.may_hide_pods else []
    return JobsAnswer(**asdict(coverage.cost_answer(notes, hidden, configured_currency)), jobs=jobs)


def _facts_of(life: PodLife) -> Iterator[HoldingFact]:
    yield life.fact
    yield from (spell.fact for spell in life.spells)


def _faults_by_pod(history: ClusterHistory) -> defaultdict[str, list[JobFault]]:
    faults: defaultdict[str, list[JobFault]] = defaultdict(list)
    for entry in faults_in_history(history).faults:
        details = asdict(fault_details(*entry))
        for hit in entry.fault.pods:
            faults[hit.uid].append(JobFault(**details, pod=hit.pod, hit=attribution(exact=not hit.guess)))
    return faults


def _past_job(
    history: ClusterHistory,
    run: JobRun,
    lives: Sequence[PodLife],
    hours: Mapping[str, AllocatedHours],
    faults: Mapping[str, list[JobFault]],
) -> PastJob:
    """`lives` are the job's pods that match the filter. `hours` and `faults` are by a pod's UID."""
    period, watched, first, total = history.period, history.records.watched, run.lives[0].fact, AllocatedHours()
    for life in lives:
        total.merge(hours[life.fact.uid])
    pods = [_past_pod(history, life, hours[life.fact.uid]) for life in lives]
    peak_bytes = max((pod.peak_memory_bytes for pod in pods if pod.peak_memory_bytes is not None), default=None)
    submitted = min(life.fact.submitted for life in run.lives)
    # Such a job either waited in a queue or had earlier pods, and the history of this period cannot tell which.
    wait_unknown = submitted < min(max(period.start, watched[0][0] if watched else 0), first.created - _PROMPT_SECONDS)
    spans = merged((life.fact.started, min(life.end, period.end)) for life in run.lives)
    counted_from = max([period.start, *(end for start, end in history.spans("sampled") if start < spans[-1][1])])
    return PastJob(
        **asdict(_past_use(total, peak_bytes)),
        cluster=history.cluster or None,
        namespace=first.namespace,
        workload=first.workload,
        user=next((life.fact.user for life in lives if life.fact.user), None),
        queue=next((life.fact.queue for life in lives if life.fact.queue), None),
        outcome=run.outcome,
        exit_code=run.exit_code,
        submitted=timestamp(submitted),
        started=timestamp(first.started),
        ended=None if run.outcome in _WITHOUT_END else timestamp(spans[-1][1]),
        waited_seconds=None if wait_unknown else first.started - submitted,
        ran_seconds=int(sum(end - start for start, end in spans)),
        gpus=figure(_most_cards_at_once(lives)),
        models=sorted({life.fact.model for life in lives}),
        nodes=sorted({life.fact.node for life in lives}),
        unpriced_gpu_hours=figure(total.unpriced),
        whole=first.started >= counted_from,
        pods=pods,
        faults=[fault for life in lives for fault in faults[life.fact.uid]],
    )


def _past_pod(history: ClusterHistory, life: PodLife, hours: AllocatedHours) -> PastPod:
    fact, (outcome, exit_code) = life.fact, life.outcome_at(history.period.end)
    return PastPod(
        **asdict(_past_use(hours, history.records.peak_bytes.get(fact.uid))),
        name=fact.pod,
        uid=fact.uid,
        node=fact.node,
        cards=list(fact.cards),
        attribution=attribution(exact=fact.cards_exact),
        gpus=figure(fact.gpus),
        started=timestamp(fact.started),
        ended=None if outcome in _WITHOUT_END else timestamp(life.end),
        outcome=outcome,
        exit_code=exit_code,
    )


def _past_use(hours: AllocatedHours, peak_bytes: float | None) -> PastUse:
    return PastUse(
        gpu_hours=figure(hours.hours),
        mean_load=round(hours.used / hours.measured, 4) if hours.measured else None,
        peak_memory_bytes=None if peak_bytes is None else int(peak_bytes),
        cost=hours.known_cost,
    )


def _most_cards_at_once(lives: Sequence[PodLife]) -> float:
    changes = sorted(
        change
        for life in lives
        for spell in life.spells
        for change in ((spell.start, spell.fact.gpus), (spell.end, -spell.fact.gpus))
    )
    return max(itertools.accumulate(change for _, change in changes), default=lives[0].fact.gpus)
