"""What `reclaim` prints."""

from gputracker.answers.reclaim import ReclaimEntry, ReclaimPlan
from gputracker.presentation.replies import Reply
from gputracker.presentation.result import INCOMPLETE, Cell, Result
from gputracker.presentation.text import age, marked_person
from gputracker.presentation.view import View

_CSV = (
    *("namespace", "workload", "user", "gpus", "idle_since", "wasted_gpu_hours", "wasted_cost", "action", "reason"),
    *("method", "deadline", "result", "message"),
)
_ABOUT_THE_JOB = ("NAMESPACE", "JOB", "PERSON", "GPUS", "IDLE", "WASTED")
_FAILED = 1


def reclaim_result(reply: Reply[ReclaimPlan], view: View, *, has_acted: bool) -> Result:
    plan, notes = reply.answer, [*reply.notes, *reply.answer.notes]
    if not has_acted and any(job.action in ("Stop", "Warn") for job in plan.jobs):
        notes.append("Nothing was changed. Add --yes to warn and to stop these jobs.")
    if view.is_table:
        columns: tuple[str, ...] = (*_ABOUT_THE_JOB, "RESULT" if has_acted else "ACTION", "WHY")
        rows = [_row(job) for job in plan.jobs]
        notes += ["WASTED is the idle time of the job's cards, in GPU-hours."] if rows else []
    else:
        columns, rows = _CSV, [[getattr(job, key) for key in _CSV] for job in plan.jobs]
    empty = (
        "It is unknown whether a job is idle." if plan.halted else "No job with readings has been idle for long enough."
    )
    status = _FAILED if any(job.result == "Failed" for job in plan.jobs) else INCOMPLETE if plan.halted else 0
    return Result(lambda: plan, columns, rows, empty, notes, items_at="jobs", status=status if has_acted else 0)


def _row(job: ReclaimEntry) -> list[Cell]:
    person = job.user and marked_person(job.user, verified=job.user_verified)
    figures = job.gpus, age(job.idle_seconds), job.wasted_gpu_hours
    return [job.namespace, job.workload, person, *figures, job.result or job.action, job.message]
