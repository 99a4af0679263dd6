"""The tables of `demand`."""

from collections.abc import Callable
from datetime import tzinfo

from msgspec.structs import asdict

from gputracker.answers.demand_figures import (
    CardHours,
    DemandAnswer,
    DemandFigures,
    JobWaits,
    ModelDemand,
    WaitingHours,
)
from gputracker.answers.demand_finding import NOTABLE_PART, PART_OF_CAPACITY, PART_OF_SHORTAGE
from gputracker.history.sums import readable
from gputracker.presentation.history_results import covered_part, period_in_words, when_empty
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.text import Figure, age
from gputracker.presentation.view import View

_NO_MODEL = "(none)"
_CSV_PARTS = {"jobs": JobWaits, "waiting": WaitingHours, "cards": CardHours}
_LEGEND = (
    "CARDS: the mean number. FULL: the share of time in which no card of the model was free, not even a part of one.",
    "WAIT: from submission to the first card, including jobs that started at once. Nine jobs in ten waited no longer "
    "than P90. + means at least, as some jobs had not started.",
    "GPU-HOURS WAITING: the cards that jobs asked for, times the hours they waited. ALL is the sum of the next four.",
    "SHORTAGE: the waits for cards, plus the waits for quota that the free cards could not have served either.",
    "IDLE COULD COVER: the most of the shortage that fully idle cards of a suitable model could have served.",
    "IDLE: allocated, but not used. FULLY IDLE: allocated, with a load under 5% for the hour.",
    "FRAGMENTED: free while a job waited, because the free cards were spread over too many nodes.",
    "UNAVAILABLE: unhealthy, cordoned or not Ready. A dash means unknown.",
    f"FINDING: a rule of thumb. Waiting matters from {NOTABLE_PART:.0%} of the capacity. Another remedy comes before "
    f"buying if it covers {PART_OF_SHORTAGE:.0%} of the shortage, or frees {PART_OF_CAPACITY:.0%} of the capacity.",
)


def demand_result(answer: DemandAnswer, zone: tzinfo, view: View) -> Result:
    notes = [f"From {period_in_words(answer, zone)}.", *answer.notes]
    if not view.is_table:
        columns = ["cluster", "model", "finding", "mean_cards", "full_share"]
        parts = [(part, key) for part, kind in _CSV_PARTS.items() for key in kind.__struct_fields__ if key != "reasons"]
        rows = [
            [*(getattr(row, key) for key in columns), *(getattr(getattr(row, part), key, None) for part, key in parts)]
            for row in answer.models
        ]
        columns += [f"{part}_{key}" for part, key in parts]
        return Result(lambda: answer, columns, rows, notes=notes, items_at="models")
    first = _table(answer, "MODEL", _summary_cells)
    more = [
        _table(answer, "GPU-HOURS WAITING", _waiting_cells),
        _table(answer, "GPU-HOURS OF CARDS", _card_cells),
        *([_reasons_table(answer)] if view.is_wide else []),
        Result(dict, (), (), notes=_LEGEND),
    ]
    return Result(
        lambda: answer,
        first.columns,
        first.rows,
        when_empty=when_empty(answer, "model"),
        notes=notes,
        more=more if answer.models else (),
        total=first.total,
        caption=f"Waits are recorded for {covered_part(answer.waits_covered_hours, answer.period_hours)}.",
        items_at="models",
    )


def _table(answer: DemandAnswer, title: str, cells_of: Callable[[DemandFigures], dict[str, Cell]]) -> Result:
    if not (answer.models and answer.total):
        return Result(dict, (), ())
    rows = [[*_names(answer, row), *cells_of(row).values()] for row in answer.models]
    names, total = ["CLUSTER", title] if _has_clusters(answer) else [title], cells_of(answer.total)
    return Result(
        dict, [*names, *total], rows, total=["TOTAL", *(" " for _ in names[1:]), *total.values()] if rows[1:] else ()
    )


def _has_clusters(answer: DemandAnswer) -> bool:
    return any(row.cluster for row in answer.models)


def _names(answer: DemandAnswer, row: ModelDemand) -> list[Cell]:
    return [row.cluster, row.model or _NO_MODEL] if _has_clusters(answer) else [row.model or _NO_MODEL]


def _summary_cells(figures: DemandFigures) -> dict[str, Cell]:
    jobs = figures.jobs
    cells: dict[str, Cell] = {
        "CARDS": _amount(figures.mean_cards),
        "FULL": " ",
        "JOBS": _amount(jobs.started + (jobs.still_waiting or 0) + (jobs.withdrawn or 0)),
        "MEDIAN WAIT": _wait(jobs.median_seconds, is_lower_bound=jobs.median_is_lower_bound),
        "P90 WAIT": _wait(jobs.p90_seconds, is_lower_bound=jobs.p90_is_lower_bound),
        "FINDING": " ",
    }
    if isinstance(figures, ModelDemand):
        cells["FULL"] = _share(figures.full_share)
        cells["FINDING"] = figures.finding_in_words
    return cells


def _waiting_cells(figures: DemandFigures) -> dict[str, Cell]:
    keys = {
        "ALL": "gpu_hours",
        "FOR CARDS": "cards_gpu_hours",
        "FOR QUOTA": "quota_gpu_hours",
        "MISTAKES": "mistake_gpu_hours",
        "OTHER": "other_gpu_hours",
        "SHORTAGE": "shortage_gpu_hours",
        "IDLE COULD COVER": "idle_could_cover_gpu_hours",
    }
    return {title: _amount(getattr(figures.waiting, key, None)) for title, key in keys.items()}


def _card_cells(figures: DemandFigures) -> dict[str, Cell]:
    titles = "CAPACITY", "ALLOCATED", "IDLE", "FULLY IDLE", "FREE", "FRAGMENTED", "UNAVAILABLE", "UNHEALTHY"
    hours = asdict(figures.cards)
    return {title: _amount(hours[f"{title.lower().replace(' ', '_')}_gpu_hours"]) for title in titles}


def _reasons_table(answer: DemandAnswer) -> Result:
    rows: list[list[Cell]] = [
        [*_names(answer, row), reason.reason, reason.wait_class, _amount(reason.gpu_hours)]
        for row in answer.models
        for reason in (row.waiting.reasons if row.waiting else ())
    ]
    names = ["CLUSTER", "MODEL"] if _has_clusters(answer) else ["MODEL"]
    return Result(dict, [*names, "REASON", "CLASS", "GPU-HOURS"], rows, when_empty="No wait is recorded.")


def _amount(number: float | None) -> Cell:
    """Large amounts have no decimals, so that the tables fit 120 characters."""
    if number is None:
        return None
    return Figure.of(number, f"{number:,.0f}" if number >= 100 else f"{readable(number):g}")


def _share(share: float | None) -> Cell:
    """Only a model that was never or always full has 0% or 100%."""
    if share is None:
        return None
    return Figure.of(share, "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}")


def _wait(seconds: int | None, *, is_lower_bound: bool) -> Cell:
    if seconds is None:
        return None
    return Figure.of(seconds, f"{age(seconds)}+" if is_lower_bound else age(seconds))
