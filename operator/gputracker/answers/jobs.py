"""Which jobs held cards in a period: who ran each, where, for how long, how it ended and what it cost."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import asdict

from gputracker.answers.answer import Viewer
from gputracker.answers.cost_caveats import CostAnswer, CostCaveats
from gputracker.answers.fault_entry import FaultDetails, fault_details
from gputracker.answers.filters import Filter
from gputracker.answers.history_filter import HistoryFilter, NodePools, pod_subject
from gputracker.answers.history_jobs import load_job_runs
from gputracker.answers.past_waits import PastWait, UnstartedJob, Waits
from gputracker.history.cluster_history import ClusterHistory, Histories
from gputracker.history.fault_history import faults_with_hits
from gputracker.history.jobs import PROMPT_SECONDS, UNFINISHED, JobRun
from gputracker.history.lives import PodLife
from gputracker.history.records import indices_in
from gputracker.history.settling import CapacityUse, Charge, Holder, settle
from gputracker.history.sums import AllocatedHours, figure
from gputracker.ledger.phrases import Attribution, attribution, counted, listed, timestamp
from gputracker.ledger.spans import merged

_WHEN_SAMPLED = "sampled history has no jobs, but `report --by job` has their hours"
_WITHOUT_END = (*UNFINISHED, "Unknown")


@dataclass(frozen=True)
class JobsQuestion:
    # A `name` term chooses whole jobs, by their name or by one of their pods. Every other term chooses pods.
    wanted: Filter = field(default_factory=Filter)
    # The most pods, and the most waits, that the jobs may have. None: no limit.
    most_rows: int | None = None


class PastUse(Struct, kw_only=True):
    gpu_hours: float
    mean_load: float | None
    # These three are about its whole life, and about its busiest or fullest card.
    peak_load: float | None
    peak_memory_bytes: int | None
    last_busy: str | None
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
    # None: it is not recorded, or the namespace is older than the one that had this name at the import.
    namespace_uid: str | None
    workload: str
    user: str | None
    # True if `user` is the authenticated user who created the job, and not a name from a label.
    user_verified: bool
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
    waits: list[PastWait]


class JobsTotal(Struct, kw_only=True):
    jobs: int
    gpu_hours: float
    # It leaves out the hours without a price.
    cost: float | None
    unpriced_gpu_hours: float


class JobsAnswer(CostAnswer, kw_only=True):
    jobs: list[PastJob]
    # The sum of `jobs`. None: the period has no history.
    total: JobsTotal | None
    # The jobs that waited in the period, and had no card by its end.
    not_started: list[UnstartedJob]


def past_jobs(
    question: JobsQuestion,
    viewer: Viewer,
    histories: Histories,
    pools: NodePools | None = None,
    configured_currency: str | None = None,
) -> JobsAnswer:
    wanted, by_name = HistoryFilter(question.wanted.without("name"), viewer, pools), question.wanted.only("name")
    runs = [load_job_runs(history, wanted, by_name, question.most_rows) for history in histories.clusters]
    faults = [_faults_by_pod(history) for history in histories.clusters]
    shown: set[Holder] = set()
    for cluster_runs, cluster_faults in zip(runs, faults, strict=True):
        for run in cluster_runs:
            holders = [Holder.of(record) for life in run.lives for record in life.records]
            if not by_name or any(by_name.matches(pod_subject(holder)) for holder in holders):
                causes = {fault.cause for holder in holders for fault in cluster_faults.get(holder.uid, ())}
                shown.update(holder for holder in holders if wanted.matches_pod(holder, (*run.states, *causes)))
    caveats, jobs, narrowed = CostCaveats(histories, shown.__contains__), [], 0
    not_started: list[UnstartedJob] = []
    shown_runs: list[JobRun] = []
    for history, cluster_runs, cluster_faults in zip(histories.clusters, runs, faults, strict=True):
        hours, waits = _PodHours(shown, caveats), Waits(history, wanted, question.most_rows)
        if shown:
            settle(history, caveats.currencies, history.period.parts([]), Holder._fields, hours)
        for run in cluster_runs:
            history.reader.checkpoint()
            if lives := [life for life in run.lives if not shown.isdisjoint(map(Holder.of, life.records))]:
                jobs.append(_past_job(history, run, lives, hours.by_uid, cluster_faults, waits.of_run(run)))
                narrowed += len(lives) < len(run.lives)
                shown_runs.append(run)
        not_started += waits.unstarted_jobs(by_name)
    jobs.sort(key=lambda job: (job.started, job.cluster or "", job.namespace, job.workload))
    not_started.sort(key=lambda job: (job.submitted, job.cluster or "", job.namespace, job.workload))
    notes = list(wanted.notes(is_empty=not (jobs or not_started)))
    if earlier := sum(not job.whole for job in jobs):
        notes.append(f"{counted(earlier, 'job')} began earlier: hours, load and cost cover only the recorded period.")
    notes += _notes_on_stuck_pods(shown_runs)
    if narrowed:
        notes.append(f"The filter leaves out some pods of {counted(narrowed, 'job')}, with their hours and cost.")
    if imported := [end for history in histories.clusters for _, end in history.spans("imported")]:
        notes.append(
            f"The history until {timestamp(max(imported))} is from Prometheus, which has neither the reasons for waits "
            "nor the jobs that did not start."
        )
    hidden = ["jobs", "not_started"] if wanted.may_hide_pods else []
    common = caveats.answer(_WHEN_SAMPLED, notes, hidden, configured_currency)
    total = jobs_total(jobs) if common.has_history or jobs else None
    return JobsAnswer(**asdict(common), jobs=jobs, total=total, not_started=not_started)


def _notes_on_stuck_pods(runs: Sequence[JobRun]) -> Iterator[str]:
    stuck = (run.lives[0].last for run in runs if run.outcome == "NotStarted" or run.is_partly_started)
    if names := listed(sorted({f"{pod.namespace}/{pod.workload}" for pod in stuck})):
        yield (
            f"These jobs have pods that hold cards but have not started, and whose hours count: {names}. "
            "`gputracker pending` says why."
        )


def jobs_total(jobs: Sequence[PastJob]) -> JobsTotal:
    costs = [job.cost for job in jobs if job.cost is not None]
    return JobsTotal(
        jobs=len(jobs),
        gpu_hours=figure(sum(job.gpu_hours for job in jobs)),
        cost=figure(sum(costs)) if costs else None,
        unpriced_gpu_hours=figure(sum(job.unpriced_gpu_hours for job in jobs)),
    )


class _PodHours:
    def __init__(self, shown: set[Holder], caveats: CostCaveats) -> None:
        self._shown, self._caveats = shown, caveats
        self.by_uid: defaultdict[str, AllocatedHours] = defaultdict(AllocatedHours)

    def add_charge(self, history: ClusterHistory, charge: Charge) -> None:
        if charge.holder in self._shown:
            self.by_uid[charge.holder.uid].merge(charge.allocated)
            self._caveats.add(charge)

    def add_capacity(self, history: ClusterHistory, use: CapacityUse) -> None:
        """Cards without a holder belong to no job."""


def _faults_by_pod(history: ClusterHistory) -> Mapping[str, list[JobFault]]:
    faults: defaultdict[str, list[JobFault]] = defaultdict(list)
    for entry in faults_with_hits(history)[0]:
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
    waits: list[PastWait],
) -> PastJob:
    """`lives` are the job's pods that match the filter. `hours` and `faults` are by a pod's UID."""
    period, watched, first, total = history.period, history.watched, run.lives[0].last, AllocatedHours()
    for life in lives:
        total.merge(hours[life.last.uid])
    submitted = min(life.last.submitted for life in run.lives)
    # Such a job either waited in a queue or had earlier pods, and the history of this period cannot tell which.
    wait_unknown = submitted < min(max(period.start, watched[0][0] if watched else 0), first.created - PROMPT_SECONDS)
    spans = merged((life.last.started, min(life.end, period.end)) for life in run.lives)
    counted_from = max([period.start, *(end for _, (start, end) in history.samples if start < spans[-1][1])])
    named = next((life.last for life in lives if life.last.person), None)
    return PastJob(
        **asdict(_past_use(total, lives)),
        cluster=history.cluster or None,
        namespace=first.namespace,
        namespace_uid=first.namespace_uid or None,
        workload=first.workload,
        user=named.person if named else None,
        user_verified=named.person_verified if named else False,
        queue=next((life.last.queue for life in lives if life.last.queue), None),
        outcome=run.outcome,
        exit_code=run.exit_code,
        submitted=timestamp(submitted),
        started=timestamp(first.started),
        ended=None if run.outcome in _WITHOUT_END else timestamp(spans[-1][1]),
        waited_seconds=None if wait_unknown else first.started - submitted,
        ran_seconds=int(sum(end - start for start, end in spans)),
        gpus=figure(_most_cards_at_once(lives)),
        models=sorted({life.last.model for life in lives}),
        nodes=sorted({life.last.node for life in lives}),
        unpriced_gpu_hours=figure(total.unpriced),
        whole=first.started >= counted_from,
        pods=[_past_pod(history, run, life, hours[life.last.uid]) for life in lives],
        faults=[fault for life in lives for fault in faults.get(life.last.uid, ())],
        waits=waits,
    )


def _past_pod(history: ClusterHistory, run: JobRun, life: PodLife, hours: AllocatedHours) -> PastPod:
    last, (outcome, exit_code) = life.last, life.outcome_at(history.period.end)
    if outcome == "Running":
        outcome = run.outcome
    return PastPod(
        **asdict(_past_use(hours, [life])),
        name=last.pod,
        uid=last.uid,
        node=last.node,
        cards=list(indices_in(last.cards)),
        attribution=attribution(exact=last.cards_exact),
        gpus=figure(last.gpus),
        started=timestamp(last.started),
        ended=None if outcome in _WITHOUT_END else timestamp(life.end),
        outcome=outcome,
        exit_code=exit_code,
    )


def _past_use(hours: AllocatedHours, lives: Sequence[PodLife]) -> PastUse:
    records = [life.last for life in lives]
    peak_load = max((record.peak_load for record in records if record.peak_load is not None), default=None)
    peak_bytes = [record.peak_memory_bytes for record in records if record.peak_memory_bytes is not None]
    last_busy = max(record.last_busy or 0 for record in records)
    return PastUse(
        gpu_hours=figure(hours.hours),
        mean_load=round(hours.used / hours.measured, 4) if hours.measured else None,
        peak_load=peak_load and round(peak_load, 4),
        peak_memory_bytes=max(peak_bytes, default=None),
        last_busy=timestamp(last_busy) if last_busy else None,
        cost=hours.known_cost,
    )


def _most_cards_at_once(lives: Sequence[PodLife]) -> float:
    records = [record for life in lives for record in life.records if record.since < record.until]
    changes = sorted(
        change for record in records for change in ((record.since, record.gpus), (record.until, -record.gpus))
    )
    return max(itertools.accumulate(change for _, change in changes), default=lives[0].last.gpus)
