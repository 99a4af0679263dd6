"""What `report` and `jobs` print."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import cast

from gputracker.cli.options import View
from gputracker.cli.result import Cell, Result
from gputracker.cli.sources import ask
from gputracker.cli.text import Figure, age
from gputracker.history.books import Books, amount, books_of
from gputracker.history.jobs import Filter, jobs
from gputracker.history.report import Question, Report
from gputracker.history.sums import UNHELD, Json
from gputracker.ledger.errors import UserError
from gputracker.ledger.periods import Period
from gputracker.ledger.phrases import listed
from gputracker.ledger.pools import rounded
from gputracker.ledger.settings import Settings
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.past import Wanted, read_past

_OF_ROW = {
    "HELD": "held_gpu_hours",
    "USED": "used_gpu_hours",
    "IDLE": "idle_gpu_hours",
    "COST": "cost",
    "IDLE COST": "idle_cost",
    "UNPRICED": "unpriced_gpu_hours",
}
_OF_SHARES = {"SHARED": "shared_gpu_hours", "SHARED COST": "shared_cost", "TOTAL COST": "total_cost"}
_OF_JOB_CSV = (
    *("cluster", "namespace", "workload", "user", "queue", "outcome", "exit_code", "submitted", "started", "ended"),
    *("waited_seconds", "ran_seconds", "gpus", "models", "nodes", "gpu_hours", "mean_load", "peak_memory_bytes"),
    *("cost", "unpriced_gpu_hours"),
)
_OF_USE = ("GPU-HOURS", "LOAD", "PEAK", "COST")


def report_result(
    access: PrometheusAccess,
    period: Period,
    question: Question,
    namespace: str | None,
    config: Settings | None,
    view: View,
) -> Result:
    books = _books(access, period, Wanted(question.gauge_labels, namespace=namespace))
    report = Report(books, question, namespace, with_balance=True)
    found = report.to_json(config.currency if config else None)
    found["notes"] += _config_notes(config)
    shown = _OF_ROW | (_OF_SHARES if question.share else {})
    rows: list[list[Cell]] = [[row[key] for key in (*report.names, *shown.values())] for row in found["rows"]]
    total = ["TOTAL", *(" " for _ in report.names[1:]), *(shown_figure(found["total"][key]) for key in shown.values())]
    if view.is_table:
        rows = [[shown_figure(cell) for cell in row] for row in rows]
    empty = "No card was held, as far as there is history."
    columns = (*(name.upper() for name in report.names), *shown)
    notes, more = _notes(found, books, access), _balance(found, namespace)
    return Result(lambda: found, columns, rows, empty, notes, more=more, total=total, items_at="rows")


def _balance(found: Json, namespace: str | None) -> list[Result]:
    balance, parts = found["balance"], ("held", *UNHELD, "capacity")
    if not (balance["capacity_gpu_hours"] or balance["held_gpu_hours"]):
        return []
    rows = [
        [title, *(shown_figure(balance[f"{part}_{key}"]) for part in parts)]
        for title, key in (("GPU-hours", "gpu_hours"), (found["currency"], "cost"))
    ]
    return [Result(dict, ("ALL NAMESPACES" if namespace else "BALANCE", *(part.upper() for part in parts)), rows)]


def jobs_result(
    access: PrometheusAccess, period: Period, wanted: Filter, config: Settings | None, view: View
) -> Result:
    books = _books(access, period, Wanted(with_memory=True, with_faults=True, namespace=wanted.namespace))
    found = jobs(books, wanted, config.currency if config else None)
    found["notes"] += _config_notes(config)
    notes = _notes(found, books, access)
    if not view.is_table:
        cells = [[*(_flat(job[key]) for key in _OF_JOB_CSV), _flat(_faults(job))] for job in found["jobs"]]
        return Result(lambda: found, (*_OF_JOB_CSV, "faults"), cells, notes=notes, items_at="jobs")
    named = ("cluster",) * (len(books) > 1) + ("namespace",) * (wanted.namespace is None) + ("workload",)
    named += tuple(key for key in ("user", "queue") if any(job[key] for job in found["jobs"]))
    any_hit = any(job["faults"] for job in found["jobs"])
    rows = [
        [
            *(job[key] for key in named),
            _outcome(job),
            local_time(job["started"], period.zone),
            None if job["waited_seconds"] is None else age(job["waited_seconds"]),
            age(job["ran_seconds"]),
            rounded(job["gpus"]),
            listed(job["nodes"], 1),
            *_use(job),
            *[listed(_faults(job), 2) or None] * any_hit,
            *([listed(job["models"]), local_time(job["ended"], period.zone)] if view.is_wide else []),
        ]
        for job in found["jobs"]
    ]
    columns = (*(key.upper() for key in named), "OUTCOME", "STARTED", "WAITED", "RAN", "GPUS", "NODES", *_OF_USE)
    columns += ("FAULTS",) * any_hit + (("MODELS", "ENDED") if view.is_wide else ())
    if any(one["hit"] == "Inferred" for job in found["jobs"] for one in job["faults"]):
        notes.append("A fault with ? was on the job's node, and no source says whether on one of its cards.")
    pods = [_pods(found["jobs"], period.zone)] if wanted.name and rows else []
    return Result(
        lambda: found,
        columns,
        rows,
        "No such job held a card, as far as there is history.",
        notes,
        more=pods,
        items_at="jobs",
    )


def _faults(job: Json) -> list[str]:
    return list(
        dict.fromkeys(f"{one['cause']}{'?' * (one['hit'] == 'Inferred')}@{one['node']}" for one in job["faults"])
    )


def _pods(found: Sequence[Json], zone: tzinfo) -> Result:
    pods = [pod for job in found for pod in job["pods"]]
    rows = [
        [
            pod["name"],
            _outcome(pod),
            *(local_time(pod[key], zone) for key in ("started", "ended")),
            pod["node"],
            ",".join(map(str, pod["cards"])) + "?" * (pod["attribution"] == "Inferred"),
            *_use(pod),
        ]
        for pod in pods
    ]
    guessed = any(pod["attribution"] == "Inferred" for pod in pods)
    notes = ["Cards with ? are a guess: no exporter has named them."] * guessed
    return Result(dict, ("POD", "OUTCOME", "STARTED", "ENDED", "NODE", "CARDS", *_OF_USE), rows, notes=notes)


def strictly(result: Result) -> Result:
    """With the exit status 3 if part of its period has no history."""
    found = cast(Json, result.data())
    lacking = found["gaps"] or found["lossy"] or ("jobs" in found and found["sampled"])
    return replace(result, status=3) if lacking or found["covered_hours"] is None else result


def _books(access: PrometheusAccess, period: Period, wanted: Wanted) -> list[Books]:
    if not access.url:
        raise UserError("history is in Prometheus: add --prometheus-url, of one that scrapes the operator")
    period, pasts = ask(access, lambda prometheus: read_past(prometheus, period, wanted, time.time()))
    return books_of(pasts, period)


def _config_notes(config: Settings | None) -> list[str]:
    if not (config and config.prices):
        return []
    return [
        "The prices in --config are not applied: past costs use the prices that the operator recorded at the time. "
        "To change future costs, give the prices to the operator."
    ]


def _notes(found: Json, books: Sequence[Books], access: PrometheusAccess) -> list[str]:
    zone = books[0].period.zone
    start, end = (datetime.fromisoformat(found[key]).astimezone(zone).isoformat() for key in ("start", "end"))
    notes = [f"GPU-hours from {start} to {end}; cost in {found['currency']}.".replace("+00:00", "Z"), *found["notes"]]
    if not found["covered_hours"] and len(books) == 1:
        notes.append(f"Does Prometheus scrape the operator{', and does the selector match' * bool(access.selector)}?")
    return notes


def shown_figure(cell: Cell) -> Cell:
    return amount(cell) if isinstance(cell, float) else cell


def _flat(value: Cell | list[str]) -> Cell:
    return ";".join(value) if isinstance(value, list) else value


def _outcome(row: Mapping[str, Cell]) -> str:
    return f"{row['outcome']}{f' ({code})' if (code := row['exit_code']) and row['outcome'] == 'Failed' else ''}"


def local_time(moment: str | None, zone: tzinfo) -> str | None:
    return moment and f"{datetime.fromisoformat(moment).astimezone(zone):%Y-%m-%dT%H:%M}"


def _use(row: Json) -> list[Cell]:
    load, peak = row["mean_load"], row["peak_memory_bytes"]
    shown = None if load is None else Figure.of(load, f"{load:.0%}"), None if peak is None else f"{peak / 2**30:.1f}Gi"
    return [shown_figure(row["gpu_hours"]), *shown, shown_figure(row["cost"])]
