"""Groups the pods of a period into jobs, and decides how each job ended."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, get_args

from gputracker.history.cluster_history import ClusterHistory
from gputracker.history.lives import PodLife
from gputracker.ledger.facts import Outcome

_WORST_FIRST = ("Running", *get_args(Outcome), "Released")


class JobRun(NamedTuple):
    # The job's pods, in the order in which they started.
    lives: list[PodLife]
    # The outcome and the exit code at the end of the period.
    outcome: str
    exit_code: int | None

    @property
    def states(self) -> tuple[str, ...]:
        """The values that the filter `state` matches."""
        if self.outcome == "Running":
            return (self.outcome,)
        has_failed = self.outcome not in ("Completed", "Deleted", "Released", "Unknown")
        return (self.outcome, "ended", "failed") if has_failed else (self.outcome, "ended")


def job_runs(history: ClusterHistory) -> Iterator[JobRun]:
    """Yields the jobs. A name may be used again, so pods are one job only if they share a controller or overlap."""
    by_workload: defaultdict[tuple[str, str], dict[int, list[PodLife]]] = defaultdict(lambda: defaultdict(list))
    start, end = history.period.start, history.period.end
    for life in history.lives:
        fact = life.fact
        if fact.started < end and (life.end > start or fact.started >= start):
            by_workload[fact.namespace, fact.workload][fact.run].append(life)
    for (_, workload), runs in by_workload.items():
        joined: list[PodLife] = []
        last_end = 0
        for run in sorted(runs.values(), key=lambda run: min(life.fact.created for life in run)):
            apart = workload.startswith(("CronJob/", "Pod/")) or min(life.fact.created for life in run) >= last_end
            if joined and apart:
                yield _job_run(joined, end)
                joined = []
            joined += run
            last_end = max(last_end, *(life.end for life in run))
        yield _job_run(joined, end)


def _job_run(lives: list[PodLife], period_end: int) -> JobRun:
    lives.sort(key=lambda life: (life.fact.started, life.fact.pod))
    # Pods that had ended before the last one started were retried, so their outcome does not count.
    last_try = [life for life in lives if life.end > lives[-1].fact.started] or lives[-1:]
    outcomes = (life.outcome_at(period_end) for life in last_try)
    return JobRun(lives, *min(outcomes, key=lambda end: _WORST_FIRST.index(end[0]) if end[0] in _WORST_FIRST else 1))
