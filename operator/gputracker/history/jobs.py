"""Groups the pods of a period into jobs, and decides how each job ended."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from gputracker.history.lives import PodLife
from gputracker.history.records import AllocationRecord, WaitRecord
from gputracker.ledger.endings import Outcome
from gputracker.ledger.periods import Period

# The operator sees the end of a wait up to this long after the job has started.
WAIT_LAG_SECONDS = 900
# A job's first pods are created within this time, unless it waits in a queue.
PROMPT_SECONDS = 60
_WORST_FIRST = ("Running", *get_args(Outcome), "Released")
# The outcomes of a job that still holds cards. NotStarted: all of its pods have a node and yet wait, as for an image.
UNFINISHED = ("Running", "NotStarted")
JOB_STATES = (*_WORST_FIRST, "NotStarted", "ended", "failed")


# A namespace's name and UID, and a top owner.
JobName = tuple[str, str, str]


def job_name(record: AllocationRecord | WaitRecord) -> JobName:
    return record.namespace, record.namespace_uid, record.workload


class JobRun(NamedTuple):
    # The job's pods, in the order in which they started.
    lives: list[PodLife]
    # The outcome and the exit code at the end of the period.
    outcome: str
    exit_code: int | None
    # True if the job is running, but some of its pods with cards have not started.
    is_partly_started: bool = False

    @property
    def states(self) -> tuple[str, ...]:
        """The values that the filter `state` matches."""
        if self.outcome in UNFINISHED:
            return (self.outcome,)
        has_failed = self.outcome not in ("Completed", "Deleted", "Reclaimed", "Released", "Unknown")
        return (self.outcome, "ended", "failed") if has_failed else (self.outcome, "ended")


def job_runs(lives: Iterable[PodLife], period: Period) -> Iterator[JobRun]:
    """Yields the jobs. A name may be used again, so pods are one job only if they share a controller or overlap."""
    by_workload: defaultdict[JobName, dict[int, list[PodLife]]] = defaultdict(lambda: defaultdict(list))
    start, end = period.start, period.end
    for life in lives:
        last = life.last
        if last.started < end and (life.end > start or last.started >= start):
            by_workload[job_name(last)][last.run].append(life)
    for (*_, workload), runs in by_workload.items():
        joined: list[PodLife] = []
        last_end = 0
        for run in sorted(runs.values(), key=lambda run: min(life.last.created for life in run)):
            apart = workload.startswith(("CronJob/", "Pod/")) or min(life.last.created for life in run) >= last_end
            if joined and apart:
                yield _job_run(joined, end)
                joined = []
            joined += run
            last_end = max(last_end, *(life.end for life in run))
        yield _job_run(joined, end)


def with_stuck_pods(run: JobRun, wait: WaitRecord | None, period_end: int) -> JobRun:
    """`wait` is that of the job's pods which had a node and had not started at the end of the period."""
    if wait is None or run.outcome != "Running":
        return run
    holding = (life for life in run.lives if life.outcome_at(period_end)[0] == "Running")
    if wait.gpus is not None and math.isclose(wait.gpus, sum(life.last.gpus for life in holding), abs_tol=1e-6):
        return run._replace(outcome="NotStarted")
    return run._replace(is_partly_started=True)


def _job_run(lives: list[PodLife], period_end: int) -> JobRun:
    lives.sort(key=lambda life: (life.last.started, life.last.pod))
    # Pods that had ended before the last one started were retried, so their outcome does not count.
    last_try = [life for life in lives if life.end > lives[-1].last.started] or lives[-1:]
    outcomes = (life.outcome_at(period_end) for life in last_try)
    return JobRun(lives, *min(outcomes, key=lambda end: _WORST_FIRST.index(end[0]) if end[0] in _WORST_FIRST else 1))
