"""What `faults` prints."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo

from gputracker.cli.book_results import local_time, shown_figure
from gputracker.cli.options import View
from gputracker.cli.result import Cell, Result
from gputracker.cli.text import Figure, age
from gputracker.history.sums import Json
from gputracker.ledger.faults.fault import RECOVERED
from gputracker.ledger.faults.signals import signal
from gputracker.ledger.phrases import listed

# Of those that have ended, in the table of all nodes.
_LATEST = 20
_OF_CSV = (
    *("cluster", "id", "node", "severity", "cause", "signals", "detail", "start", "end", "recovery", "hours", "scope"),
    *("cards", "attribution", "model", "uuid", "serial", "pci_address", "driver_version"),
)
_KEYS = {"node": ("node", "model"), "card": ("node", "card", "uuid", "model"), "model": ("model",)}
_FIGURES = ("outages", "lasting", "down_hours", "gpu_hours_lost", "availability", "mtbf_hours", "mttr_hours")
_IDENTITY = {
    "model": "model",
    "UUID": "uuid",
    "serial": "serial",
    "PCI address": "pci_address",
    "driver": "driver_version",
}


def faults_result(found: Json, zone: tzinfo, view: View, *, of_node: bool, only_rows: bool) -> Result:
    """With `only_rows`, the figures alone."""
    faults, notes = found["faults"], found["notes"]
    if not view.is_table:
        keys = ("cluster", *_KEYS[found["by"]], *_FIGURES)
        if only_rows:
            return Result(
                lambda: found, keys, [[row[key] for key in keys] for row in found["rows"]], notes=notes, items_at="rows"
            )
        cells: list[list[Cell]] = [[*(_flat(one[key]) for key in _OF_CSV), ";".join(_jobs(one))] for one in faults]
        return Result(lambda: found, (*_OF_CSV, "jobs"), cells, notes=notes, items_at="faults")
    names = {one["cluster"] for one in (*faults, *found["rows"])}
    clusters = ("cluster",) * (len(names) > 1 or (found["source"] == "GPUNodes" and any(names)))
    figures = _figures(found, clusters)
    period = f"From {local_time(found['start'], zone)} to {local_time(found['end'], zone)}, {zone}."
    empty = "No fault is on record for this period."
    if only_rows:
        return replace(figures, when_empty=empty, notes=[period, *notes])
    lasting, ended = [one for one in faults if not one["recovery"]], [one for one in faults if one["recovery"]][::-1]
    if not of_node and len(ended) > _LATEST:
        notes = [f"{len(ended) - _LATEST} earlier faults are not listed: name a node, or use -o csv.", *notes]
    shown = [*lasting, *(ended if of_node else ended[:_LATEST])]
    wide = ("uuid", "serial", "detail") if view.is_wide else ()
    rows = [[*(one[key] for key in clusters), *_row(one, zone), *(one[key] for key in wide)] for one in shown]
    if any("?" in f"{_card(one)}{_jobs(one)}" for one in shown):
        notes = ["? marks a guess: no source names the card, or says which pod had it.", *notes]
    columns = (
        *map(str.upper, clusters),
        "ID",
        "NODE",
        "CARD",
        "CAUSE",
        "STARTED",
        "LASTED",
        "STATE",
        "JOBS",
        *map(str.upper, wide),
    )
    more = [figures, *(_for_the_vendor(faults) if of_node else ())] if rows else []
    listing, more = found | {"faults": shown}, [one for one in more if one.rows]
    return Result(lambda: listing, columns, rows, empty, [period, *notes], more=more, items_at="faults")


def _row(fault: Json, zone: tzinfo) -> list[Cell]:
    state = fault["recovery"] or ("BROKEN" if fault["severity"] == "Down" else "Warning")
    lasted = None if fault["recovery"] == "Momentary" else age(fault["hours"] * 3600 + 0.5)
    when = local_time(fault["start"], zone), lasted
    return [fault["id"], fault["node"], _card(fault), fault["cause"], *when, state, listed(_jobs(fault), 2) or None]


def _card(fault: Json) -> str:
    if fault["scope"] == "Node":
        return "node"
    return f"{fault['cards'][0]}{'?' * (fault['attribution'] == 'Inferred')}"


def _jobs(fault: Json) -> list[str]:
    """The certain come first."""
    guesses: dict[str, bool] = {}
    for pod in fault["pods"]:
        guesses.setdefault(f"{pod['namespace']}/{pod['workload']}", pod["attribution"] == "Inferred")
    return [name + "?" * guess for name, guess in guesses.items()] + ["others"] * fault["pods_left_out"]


def _figures(found: Json, clusters: Sequence[str]) -> Result:
    keys = (*clusters, *_KEYS[found["by"]])

    def cells(row: Json) -> list[Cell]:
        share = None if row["availability"] is None else Figure.of(row["availability"], f"{row['availability']:.3%}")
        means = (row[key] if row[key] is None else age(row[key] * 3600 + 0.5) for key in ("mtbf_hours", "mttr_hours"))
        causes = listed([f"{count} {cause}" for cause, count in row["causes"].items()], 2)
        return [row["outages"], shown_figure(row["gpu_hours_lost"]), share, *means, causes or None]

    rows: list[list[Cell]] = [
        [*("?" if key == "card" and row[key] is None else row[key] for key in keys), *cells(row)]
        for row in found["rows"]
    ]
    total = ["TOTAL", *(" " for _ in keys[1:]), *cells(found["total"])]
    columns = (*map(str.upper, keys), "OUTAGES", "GPU-HOURS LOST", "AVAILABLE", "MTBF", "MTTR", "CAUSES")
    return Result(lambda: found, columns, rows, total=total, items_at="rows")


def _for_the_vendor(faults: Sequence[Json]) -> list[Result]:
    """One sheet for each card, and one for the node."""
    sheets: dict[tuple[str, str | None, str | None], list[Json]] = {}
    for fault in faults:
        sheets.setdefault((_card(fault), fault["uuid"], fault["cluster"]), []).append(fault)
    return [_sheet(card, own) for (card, *_), own in sorted(sheets.items(), key=lambda one: one[0][0])]


def _sheet(card: str, faults: Sequence[Json]) -> Result:
    last = faults[-1]
    rows: list[list[Cell]] = [["node", last["node"]]]
    for title, key in _IDENTITY.items() if card != "node" else ():
        rows.append([title, next((one[key] for one in reversed(faults) if one[key]), "unknown")])
    for one in faults:
        times = f"{one['start']} to {one['end']}" if one["end"] else f"since {one['start']}"
        said = "; ".join(f"{code}: {signal(code).meaning}" for code in one["signals"])
        detail = f" ({one['detail']})" if one["detail"] else ""
        rows.append([one["id"], f"{times}. {said}{detail}{'; it flaps' * (one['relapses'] > 1)}."])
    lasting = [one for one in faults if not one["recovery"]]
    rows.append(["to do", (lasting or faults)[-1]["action"]])
    if card != "node":
        if not any(one["serial"] for one in faults):
            rows.append(["to find", "The serial number: `nvidia-smi -q` or `amd-smi static` on the node."])
        rows.append(["to attach", "The kernel's log from before any reboot: `nvidia-bug-report.sh` gathers it."])
    # What Kubernetes itself acts on ends without anyone's word.
    if ids := ",".join(one["id"] for one in lasting if not all(signal(code).binding for code in one["signals"])):
        rows.append(["if mended", f"kubectl annotate gpunode {last['node']} --overwrite {RECOVERED}={ids}"])
    title = "THE NODE" if card == "node" else "UNNAMED CARD" if "?" in card else f"CARD {card}"
    return Result(dict, (title, " "), rows)


def _flat(value: Cell | list[object]) -> Cell:
    return ";".join(map(str, value)) if isinstance(value, list) else value
