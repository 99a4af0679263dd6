"""The tables that follow a command's first one, each on its own and with its exact figures, for `--table`."""

from collections.abc import Iterable, Sequence

from gputracker.answers.jobs import JobsAnswer
from gputracker.answers.report_figures import ReportAnswer
from gputracker.presentation.history_results import csv_cell
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.view import JobsTable, ReportTable

# The parts of the balance, by the word that begins their keys in JSON.
_BALANCE_PARTS = {
    "held": "allocated",
    "free": "free",
    "stranded": "unallocatable",
    "down": "unavailable",
    "capacity": "capacity",
}
_OF_JOB = ("cluster", "namespace", "workload")
_OF_POD = (
    *("name", "node", "cards", "attribution", "gpus", "outcome", "exit_code", "started", "ended", "gpu_hours"),
    *("mean_load", "peak_memory_bytes", "cost"),
)
_OF_UNSTARTED_JOB = (*_OF_JOB, "user", "queue", "outcome", "submitted", "waited_seconds")
_OF_LAST_WAIT = ("gpus", "asked_models", "reason")


def report_table(answer: ReportAnswer, table: ReportTable) -> Result:
    rows: Iterable[Sequence[Cell]]
    if table == ReportTable.BALANCE:
        columns: Sequence[str] = ("cards", "gpu_hours", "cost", "currency")
        rows = (
            [word, *_cells(answer.balance, (f"{key}_gpu_hours", f"{key}_cost")), answer.currency]
            for key, word in (_BALANCE_PARTS.items() if answer.balance else ())
        )
    else:
        keys = ("model", "price", "gpu_hours", "rule")
        columns, rows = (*keys, "currency"), ([*_cells(price, keys), answer.currency] for price in answer.prices)
    return _result(answer, columns, rows)


def jobs_table(answer: JobsAnswer, table: JobsTable) -> Result:
    if table == JobsTable.PODS:
        rows = ([*_cells(job, _OF_JOB), *_cells(pod, _OF_POD)] for job in answer.jobs for pod in job.pods)
        return _result(answer, (*_OF_JOB, *_OF_POD), rows)
    rows = ([*_cells(job, _OF_UNSTARTED_JOB), *_cells(job.waits[-1], _OF_LAST_WAIT)] for job in answer.not_started)
    return _result(answer, (*_OF_UNSTARTED_JOB, *_OF_LAST_WAIT), rows)


def _cells(item: object, keys: Sequence[str]) -> list[Cell]:
    return [csv_cell(getattr(item, key)) for key in keys]


def _result(answer: ReportAnswer | JobsAnswer, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Result:
    """In JSON and YAML, it is a list with an object for each row."""
    listed = list(rows)
    return Result(
        lambda: [dict(zip(columns, row, strict=True)) for row in listed],
        [name.upper().replace("_", " ") for name in columns],
        listed,
        when_empty="This table has no rows.",
        notes=answer.notes,
    )
