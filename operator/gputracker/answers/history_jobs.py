"""Loads the jobs of a period that a filter may match, each with all of its pods."""

from gputracker.answers.filters import Filter
from gputracker.answers.history_filter import HistoryFilter, pod_subject
from gputracker.history.cluster_history import MARGIN_SECONDS, ClusterHistory
from gputracker.history.jobs import JobName, JobRun, job_name, job_runs, with_stuck_pods
from gputracker.history.lives import pod_lives
from gputracker.history.records import AllocationRecord, WaitRecord
from gputracker.history.settling import Holder
from gputracker.ledger.periods import ArgumentError


def load_job_runs(
    history: ClusterHistory, wanted: HistoryFilter, by_name: Filter, most_rows: int | None
) -> list[JobRun]:
    """The jobs take memory, so with `most_rows` a question that may match more is refused."""
    start, end = history.period.start - MARGIN_SECONDS, history.period.end + MARGIN_SECONDS
    # A search word may also be a job's state or the cause of a fault, which are known only later.
    of_pods = HistoryFilter(wanted.wanted.without("state", "word", "pool"), wanted.viewer, None)
    words = Filter() if wanted.needs_job_states else wanted.wanted.only("word")

    def may_match(record: AllocationRecord) -> bool:
        holder = Holder.of(record)
        return of_pods.matches_pod(holder, ()) and (not words or words.matches(pod_subject(holder)))

    names: set[JobName] | None = None
    if words or by_name or of_pods.wanted.without("namespace", "job"):
        with_pod, with_name = set(), set()
        for record in history.reader.records(AllocationRecord, start, end, **wanted.namespaces):
            if may_match(record):
                with_pod.add(job_name(record))
            if by_name and by_name.matches(pod_subject(Holder.of(record))):
                with_name.add(job_name(record))
        names = with_pod & with_name if by_name else with_pod
    records = []
    for record in history.reader.records(AllocationRecord, start, end, **wanted.namespaces):
        if may_match(record) if names is None else job_name(record) in names:
            records.append(record)
            require_within_limit(len(records), most_rows, "pods")
    stuck, period = _stuck_at_end(history, wanted), history.period
    runs = job_runs(pod_lives(history, records), period)
    return [with_stuck_pods(run, stuck.get(job_name(run.lives[0].last)), period.end) for run in runs]


def _stuck_at_end(history: ClusterHistory, wanted: HistoryFilter) -> dict[JobName, WaitRecord]:
    """Returns the waits of the jobs whose pods had a node and had not started when the period ended."""
    end = history.period.end
    waits = history.reader.records(WaitRecord, end, end + 1, reason=["NotStarted"], **wanted.namespaces)
    return {job_name(wait): wait for wait in waits if wait.until > end}


def require_within_limit(count: int, most_rows: int | None, things: str) -> None:
    if most_rows is not None and count > most_rows:
        raise ArgumentError(
            "period",
            f"has over {most_rows:,} {things}, which is more than the operator keeps in memory for one answer: add a "
            "filter, ask for a shorter period, or read the database with --history, which has no such limit",
        )
