"""The tables of `report` and `jobs`."""

import math
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo

from msgspec import UNSET

from gputracker.answers.cost_caveats import CostAnswer
from gputracker.answers.demand_figures import DemandAnswer
from gputracker.answers.faults import FaultsAnswer
from gputracker.answers.history_coverage import NO_HISTORY, PeriodAnswer
from gputracker.answers.jobs import JobsAnswer, PastJob, PastPod
from gputracker.answers.past_waits import UnstartedJob
from gputracker.answers.report_figures import ReportAnswer
from gputracker.history.sums import readable
from gputracker.ledger.grouping import LABEL
from gputracker.ledger.phrases import Attribution, listed
from gputracker.ledger.pools import rounded
from gputracker.presentation.result import GROUP_TITLES, Cell, Result, csv_name
from gputracker.presentation.text import VERIFIED_LEGEND, Figure, age, marked_person
from gputracker.presentation.view import Format, View

_REPORT_KEYS = {
    "ALLOCATED": "held_gpu_hours",
    "USED": "used_gpu_hours",
    "IDLE": "idle_gpu_hours",
    "COST": "cost",
    "IDLE COST": "idle_cost",
    "UNPRICED": "unpriced_gpu_hours",
}
_SHARE_KEYS = {"SHARED": "shared_gpu_hours", "SHARED COST": "shared_cost", "TOTAL COST": "total_cost"}
_JOB_CSV_KEYS = (
    *("cluster", "namespace", "workload", "user", "queue", "outcome", "exit_code", "submitted", "started", "ended"),
    *("waited_seconds", "ran_seconds", "gpus", "models", "nodes", "gpu_hours", "mean_load", "peak_memory_bytes"),
    *("cost", "unpriced_gpu_hours"),
)
# The columns that only -o wide has, so that the other tables fit 120 characters.
_WIDE_WITH_SHARES = ("USED", "IDLE", "IDLE COST")
_WIDE_OF_JOBS = ("QUEUE", "WAITED", "ENDED", "RAN", "GPUS", "MODELS", "NODES", "LOAD", "PEAK")
_MOST_PRICES, _MOST_UNSTARTED = 10, 20
_BALANCE_LEGEND = (
    "UNAVAILABLE cards were unhealthy, or on a node that took no pods. UNALLOCATABLE is the part of a split card "
    "that is in no slice. The first table is in GPU-hours too, except for its costs."
)


def report_result(answer: ReportAnswer, zone: tzinfo, view: View) -> Result:
    figures = _REPORT_KEYS
    if answer.unshared:
        left_out = _WIDE_WITH_SHARES if view.is_table and not view.is_wide else ()
        figures = {title: key for title, key in (figures | _SHARE_KEYS).items() if title not in left_out}
    if answer.total.regained_gpu_hours is not UNSET:
        figures = figures | {"REGAINED": "regained_gpu_hours"}
    rows = [[row.value_of(key) for key in (*answer.by, *figures.values())] for row in answer.rows]
    totals = (shown_figure(answer.total.value_of(key)) for key in figures.values())
    return Result(
        lambda: answer,
        # A file is read without the notes that name the currency.
        columns=(*map(_group_title, answer.by), *figures, *(() if view.is_table else ("CURRENCY",))),
        rows=[list(map(shown_figure, row)) if view.is_table else [*row, answer.currency] for row in rows],
        when_empty=when_empty(answer, "allocation"),
        notes=_notes(answer, zone),
        more=[*_balance_table(answer), *_prices_table(answer, view)],
        caption=f"The total covers {covered_part(answer.covered_hours, answer.period_hours)}.",
        total=["TOTAL", *(" " for _ in answer.by[1:]), *totals],
        items_at="rows",
    )


def covered_part(covered_hours: float, period_hours: float) -> str:
    """Returns the coverage in words. The percentage is rounded down, so only a period without a gap has 100%."""
    percent = math.floor(1000 * covered_hours / period_hours + 1e-9) / 10
    share = "under 0.1%" if covered_hours and not percent else f"{percent:g}%"
    return f"{share} of the period ({readable(covered_hours):g} of {readable(period_hours):g} hours)"


def when_empty(answer: CostAnswer | DemandAnswer | FaultsAnswer, noun: str) -> str:
    if not answer.has_history:
        return NO_HISTORY
    covered = covered_part(answer.covered_hours or 0, answer.period_hours)
    return f"The history has no matching {noun}. It covers {covered}."


def _prices_table(answer: ReportAnswer, view: View) -> list[Result]:
    most_used = sorted(answer.prices, key=lambda price: -price.gpu_hours)[: None if view.is_wide else _MOST_PRICES]
    rows: list[list[Cell]] = [
        [
            price.model,
            price.price,
            readable(price.gpu_hours),
            "recorded" if price.rule is None else f"price rule {price.rule}",
        ]
        for price in sorted(most_used, key=lambda price: price.model)
    ]
    others = len(answer.prices) - len(rows)
    caption = f"{others} more prices are in -o wide and -o json." if others else ""
    columns = "PRICES USED", f"{answer.currency} PER GPU-HOUR", "GPU-HOURS", "SOURCE"
    return [Result(dict, columns, rows, caption=caption)] if rows else []


def _group_title(key: str) -> str:
    # A label such as `job` would otherwise get the CSV header of the column with the same name.
    is_renamed = csv_name(key) != key.lower()
    return GROUP_TITLES.get(key) or (LABEL + key if is_renamed else key).upper()


def _balance_table(answer: ReportAnswer) -> list[Result]:
    balance = answer.balance
    if not balance or not (balance.capacity_gpu_hours or balance.held_gpu_hours):
        return []
    columns = {
        "ALL CARDS": ("GPU-hours", answer.currency),
        "ALLOCATED": (balance.held_gpu_hours, balance.held_cost),
        "FREE": (balance.free_gpu_hours, balance.free_cost),
        "UNALLOCATABLE": (balance.stranded_gpu_hours, balance.stranded_cost),
        "UNAVAILABLE": (balance.down_gpu_hours, balance.down_cost),
        "CAPACITY": (balance.capacity_gpu_hours, balance.capacity_cost),
    }
    rows = [list(map(shown_figure, row)) for row in zip(*columns.values(), strict=True)]
    return [Result(dict, list(columns), rows, notes=[_BALANCE_LEGEND])]


def jobs_result(answer: JobsAnswer, zone: tzinfo, view: View, *, with_namespace: bool, with_pods: bool) -> Result:
    jobs, notes = answer.jobs, _notes(answer, zone)
    if not view.is_table:
        # JSON and YAML need the rows only to be sorted by them.
        in_rows = jobs if view.output == Format.CSV or view.sort_by else []
        columns = (*_JOB_CSV_KEYS, "faults", "user_verified")
        return Result(lambda: answer, columns, list(map(_job_csv_row, in_rows)), notes=notes, items_at="jobs")
    rows = [_job_cells(job, zone) for job in jobs]
    left_out = {title for title in ("PERSON", "QUEUE", "FAULTS") if not any(row[title] for row in rows)}
    if len({job.cluster for job in jobs}) < 2:
        left_out.add("CLUSTER")
    if not with_namespace:
        left_out.add("NAMESPACE")
    if not view.is_wide:
        left_out.update(_WIDE_OF_JOBS)
    if any(fault.hit == "Inferred" for job in jobs for fault in job.faults):
        notes.append("A fault with ? was on the job's node, but no source says whether on one of the job's cards.")
    if any(job.user_verified for job in jobs):
        notes.append(VERIFIED_LEGEND)
    more = [_pods_table([pod for job in jobs for pod in job.pods], zone, view)] if with_pods and jobs else []
    if answer.not_started:
        more.append(_unstarted_table(answer.not_started, zone, view))
    return Result(
        lambda: answer,
        *select_columns(rows, left_out),
        when_empty=when_empty(answer, "job that had a card"),
        notes=notes,
        more=more,
        caption=f"The history covers {covered_part(answer.covered_hours, answer.period_hours)}.",
        items_at="jobs",
    )


def _job_csv_row(job: PastJob) -> list[Cell]:
    cells = (csv_cell(getattr(job, key)) for key in _JOB_CSV_KEYS)
    return [*cells, csv_cell(_faults(job)), str(job.user_verified).lower()]


def _job_cells(job: PastJob, zone: tzinfo) -> dict[str, Cell]:
    return {
        "CLUSTER": job.cluster,
        "NAMESPACE": job.namespace,
        "JOB": job.workload,
        "PERSON": job.user and marked_person(job.user, verified=job.user_verified),
        "QUEUE": job.queue,
        **_outcome_cells(job, zone),
        "WAITED": None if job.waited_seconds is None else age(job.waited_seconds),
        "RAN": age(job.ran_seconds),
        "GPUS": rounded(job.gpus),
        "MODELS": listed(job.models),
        "NODES": listed(job.nodes, 1),
        **_use_cells(job),
        "FAULTS": listed(_faults(job), 2),
    }


def _pods_table(pods: Sequence[PastPod], zone: tzinfo, view: View) -> Result:
    rows = [
        {
            "POD": pod.name,
            **_outcome_cells(pod, zone),
            "NODE": pod.node,
            "CARDS": mark_guess(",".join(map(str, pod.cards)), pod.attribution),
            **_use_cells(pod),
        }
        for pod in pods
    ]
    guessed = any(pod.attribution == "Inferred" for pod in pods)
    notes = ["Cards with ? are a guess: no exporter has named them."] if guessed else []
    return Result(dict, *select_columns(rows, () if view.is_wide else _WIDE_OF_JOBS), notes=notes)


def _unstarted_table(jobs: Sequence[UnstartedJob], zone: tzinfo, view: View) -> Result:
    latest = jobs if view.is_wide else jobs[-_MOST_UNSTARTED:]
    rows: list[dict[str, Cell]] = [
        {
            "CLUSTER": job.cluster,
            "NAMESPACE": job.namespace,
            "JOB THAT DID NOT START": job.workload,
            "OUTCOME": job.outcome,
            "SUBMITTED": local_time(job.submitted, zone),
            "WAITED": age(job.waited_seconds),
            "GPUS": None if (gpus := job.waits[-1].gpus) is None else rounded(gpus),
            "MODEL": listed(job.waits[-1].asked_models) or "any",
            "REASON": job.waits[-1].reason,
        }
        for job in latest
    ]
    caption = f"{len(jobs) - len(latest)} earlier ones are in -o wide and -o json." if len(jobs) > len(latest) else ""
    return Result(
        dict, *select_columns(rows, ["CLUSTER"] if len({job.cluster for job in jobs}) < 2 else []), caption=caption
    )


def _outcome_cells(run: PastJob | PastPod, zone: tzinfo) -> dict[str, Cell]:
    return {
        "OUTCOME": f"Failed ({run.exit_code})" if run.outcome == "Failed" and run.exit_code else run.outcome,
        "STARTED": local_time(run.started, zone),
        "ENDED": local_time(run.ended, zone),
    }


def _use_cells(run: PastJob | PastPod) -> dict[str, Cell]:
    return {
        "GPU-HOURS": readable(run.gpu_hours),
        "LOAD": None if run.mean_load is None else Figure.of(run.mean_load, f"{run.mean_load:.0%}"),
        "PEAK": None if run.peak_memory_bytes is None else f"{run.peak_memory_bytes / 2**30:.1f}Gi",
        "COST": shown_figure(run.cost),
    }


def _faults(job: PastJob) -> list[str]:
    return list(dict.fromkeys(f"{mark_guess(fault.cause, fault.hit)}@{fault.node}" for fault in job.faults))


def _notes(answer: CostAnswer, zone: tzinfo) -> list[str]:
    return [f"GPU-hours from {period_in_words(answer, zone)}; cost in {answer.currency}.", *answer.notes]


def period_in_words(answer: PeriodAnswer, zone: tzinfo) -> str:
    start, end = (datetime.fromisoformat(time).astimezone(zone).isoformat() for time in (answer.start, answer.end))
    return f"{start} to {end}".replace("+00:00", "Z")


def select_columns(rows: Sequence[dict[str, Cell]], left_out: Collection[str]) -> tuple[list[str], list[list[Cell]]]:
    """Returns a table's titles and rows, given each row's cells by title."""
    titles = [title for title in rows[0] if title not in left_out] if rows else []
    return titles, [[row[title] for title in titles] for row in rows]


def mark_guess(text: str, attribution: Attribution) -> str:
    return f"{text}?" if attribution == "Inferred" else text


def shown_figure(cell: Cell) -> Cell:
    return readable(cell) if isinstance(cell, float) else cell


def csv_cell(value: Cell | list[str] | list[int]) -> Cell:
    return ";".join(map(str, value)) if isinstance(value, list) else value


def local_time(moment: str | None, zone: tzinfo) -> str | None:
    return moment and f"{datetime.fromisoformat(moment).astimezone(zone):%Y-%m-%dT%H:%M}"
