"""What `pending` prints."""

from gputracker.answers.pending import Pending, WaitingEntry
from gputracker.ledger.pools import rounded
from gputracker.presentation.replies import Reply
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.text import age
from gputracker.presentation.view import View
from gputracker.resources.base import seconds

_CSV = (
    *("namespace", "name", "reason", "message", "kind", "workload", "gpus", "since", "queue", "ahead", "free_at"),
    "user",
)
_TABLE = ("NAMESPACE", "JOB", "GPUS", "WAITED", "QUEUE", "AHEAD", "REASON", "MESSAGE")


def pending_result(reply: Reply[Pending], view: View) -> Result:
    """A table has a row for each job. The other formats have one for each pod."""
    answer, notes = reply.answer, [*reply.notes, *reply.answer.notes]
    if not view.is_table:
        rows = [[getattr(pod, key) for key in _CSV] for pod in answer.pending]
        return Result(lambda: answer.pending, _CSV, rows, notes=notes)
    rows = [_job_row(job, reply.now) for job in answer.jobs]
    return Result(lambda: answer.jobs, _TABLE, rows, answer.when_empty or "", notes)


def _job_row(job: WaitingEntry, now: float) -> list[Cell]:
    waited = age(now - seconds(job.since)) if job.since and seconds(job.since) <= now else None
    return [
        job.namespace,
        job.workload,
        job.gpus and rounded(job.gpus),
        waited,
        job.queue,
        job.ahead,
        job.reason,
        job.message,
    ]
