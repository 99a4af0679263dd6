"""The tables of `faults`."""

from dataclasses import replace
from datetime import tzinfo

from msgspec import structs

from gputracker.answers.fault_entry import FaultEntry
from gputracker.answers.faults import FaultsAnswer, Reliability
from gputracker.answers.vendor_sheets import VendorSheet
from gputracker.history.sums import readable
from gputracker.ledger.phrases import Attribution, listed
from gputracker.presentation.history_results import (
    covered_part,
    csv_cell,
    local_time,
    mark_guess,
    select_columns,
    when_empty,
)
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.text import Figure, age
from gputracker.presentation.view import View

# The most ended faults in a table, unless a node is named.
_MOST_ENDED = 20
_CSV_KEYS = (
    *("cluster", "id", "node", "severity", "cause", "signals", "detail", "start", "end", "recovery", "hours", "scope"),
    *("cards", "attribution", "model", "uuid", "serial", "pci_address", "driver_version"),
)
_GROUP_KEYS = {"node": ("node", "model"), "card": ("node", "card", "uuid", "model"), "model": ("model",)}
_FIGURE_KEYS = ("outages", "lasting", "down_hours", "gpu_hours_lost", "availability", "mtbf_hours", "mttr_hours")


def faults_result(answer: FaultsAnswer, zone: tzinfo, view: View, *, of_node: bool, only_figures: bool) -> Result:
    faults, notes = answer.faults, [*(node.message for node in answer.keeps_failing), *answer.notes]
    if not view.is_table and only_figures:
        keys = ("cluster", *_GROUP_KEYS[answer.by], *_FIGURE_KEYS)
        cells = [[getattr(row, key) for key in keys] for row in answer.rows]
        return Result(lambda: answer, keys, cells, notes=notes, items_at="rows")
    if not view.is_table:
        cells = [[*(csv_cell(getattr(fault, key)) for key in _CSV_KEYS), csv_cell(_jobs(fault))] for fault in faults]
        return Result(lambda: answer, (*_CSV_KEYS, "jobs"), cells, notes=notes, items_at="faults")
    left_out = set() if view.is_wide else {"UUID", "SERIAL", "DETAIL"}
    clusters = {fault.cluster for fault in faults} | {row.cluster for row in answer.rows}
    if len(clusters) < 2 and not (answer.source == "GPUNodes" and any(clusters)):
        left_out.add("CLUSTER")
    figures = _figures_table(answer, left_out)
    period = f"From {local_time(answer.start, zone)} to {local_time(answer.end, zone)}, {zone}."
    is_from_history = answer.source != "GPUNodes"
    empty = when_empty(answer, "fault") if is_from_history else "The GPUNodes record no matching fault in this period."
    if only_figures:
        return replace(figures, when_empty=empty, notes=[period, *notes])
    ended = [fault for fault in reversed(faults) if fault.recovery]
    if not of_node and len(ended) > _MOST_ENDED:
        notes = [f"{len(ended) - _MOST_ENDED} earlier faults are not listed: name a node, or use -o csv.", *notes]
        ended = ended[:_MOST_ENDED]
    shown = [*(fault for fault in faults if not fault.recovery), *ended]
    if any("Inferred" in (fault.attribution, *(pod.attribution for pod in fault.pods or ())) for fault in shown):
        notes = ["? marks a guess: no source names the card, or says which pod had it.", *notes]
    more = [figures, *map(_sheet_table, answer.vendor_sheets)] if shown else []
    return Result(
        lambda: structs.replace(answer, faults=shown),
        *select_columns([_fault_cells(fault, zone) for fault in shown], left_out),
        when_empty=empty,
        notes=[period, *notes],
        more=[table for table in more if table.rows],
        items_at="faults",
    )


def _fault_cells(fault: FaultEntry, zone: tzinfo) -> dict[str, Cell]:
    return {
        "CLUSTER": fault.cluster or None,
        "ID": fault.id,
        "NODE": fault.node,
        "CARD": _card(fault),
        "CAUSE": fault.cause,
        "STARTED": local_time(fault.start, zone),
        "LASTED": None if fault.recovery == "Momentary" else _duration(fault.hours),
        "STATE": "Ended"
        if fault.recovery == "Withdrawn"
        else fault.recovery or ("Unhealthy" if fault.severity == "Down" else "Warning"),
        "UUID": fault.uuid,
        "SERIAL": fault.serial,
        "DETAIL": fault.detail,
        "JOBS": listed(_jobs(fault), 2),
    }


def _card(fault: FaultEntry) -> str:
    return "node" if fault.scope == "Node" else mark_guess(str(fault.cards[0]), fault.attribution)


def _duration(hours: float | None) -> str | None:
    return None if hours is None else age(hours * 3600 + 0.5)


def _jobs(fault: FaultEntry) -> list[str]:
    """Returns the jobs that the fault hit, with the certain ones first."""
    attributions: dict[str, Attribution] = {}
    for pod in fault.pods or ():
        attributions.setdefault(f"{pod.namespace}/{pod.workload}", pod.attribution)
    jobs = [mark_guess(job, attribution) for job, attribution in attributions.items()]
    return [*jobs, "others"] if fault.pods_left_out else jobs


def _figures_table(answer: FaultsAnswer, left_out: set[str]) -> Result:
    keys = [key for key in ("cluster", *_GROUP_KEYS[answer.by]) if key.upper() not in left_out]
    rows = [
        [*("?" if key == "card" and row.card is None else getattr(row, key) for key in keys), *_figure_cells(row)]
        for row in answer.rows
    ]
    total = ["TOTAL", *(" " for _ in keys[1:]), *_figure_cells(answer.total)] if answer.total else []
    covered = answer.covered_hours
    caption = "" if covered is None else f"The total covers {covered_part(covered, answer.period_hours)}."
    columns = (*map(str.upper, keys), "OUTAGES", "GPU-HOURS LOST", "AVAILABILITY", "MTBF", "MTTR", "CAUSES")
    return Result(lambda: answer, columns, rows, total=total, caption=caption, items_at="rows")


def _figure_cells(row: Reliability) -> list[Cell]:
    availability = None if row.availability is None else Figure.of(row.availability, _in_percent(row.availability))
    means = _duration(row.mtbf_hours), _duration(row.mttr_hours)
    causes = listed([f"{count} {cause}" for cause, count in row.causes.items()], 2)
    return [row.outages, readable(row.gpu_hours_lost), availability, *means, causes]


def _sheet_table(sheet: VendorSheet) -> Result:
    return Result(dict, (sheet.title.upper(), " "), [[line.label, line.text] for line in sheet.lines])


def _in_percent(availability: float) -> str:
    return "over 99.999%" if 0.99999 < availability < 1 else f"{availability:.3%}"
