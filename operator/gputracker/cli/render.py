"""The one place that prints results: a table for people, JSON, YAML and CSV for programs."""

import csv
import json
import shutil
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import replace

import yaml

from gputracker.cli.options import Format, View
from gputracker.cli.result import Cell, Result, csv_name
from gputracker.cli.text import for_spreadsheet, printable

_BAR_WIDTH = 8


def render(result: Result, view: View) -> None:
    for_people = view.is_table and not view.no_headers
    if view.output == Format.JSON:
        print(json.dumps(result.json(), indent=2))
    elif view.output == Format.YAML:
        # Through JSON, so that nothing is written as an alias of something equal.
        print(yaml.dump(json.loads(json.dumps(result.json())), Dumper=yaml.CSafeDumper, sort_keys=False), end="")
    elif view.output == Format.CSV:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        if not view.no_headers:
            writer.writerow(map(csv_name, result.columns))
        writer.writerows(
            [for_spreadsheet(cell) if isinstance(cell, str) else cell for cell in row] for row in result.rows
        )
    elif not result.rows:
        print(result.when_empty, end="\n" if result.when_empty else "", file=sys.stdout if for_people else sys.stderr)
    elif for_people:
        _table(replace(result, rows=[*result.rows, result.total]) if result.total else result)
    else:
        print("\n".join(_aligned(result.columns, result.rows)[1:]))
    for table in result.more if for_people else ():
        print()
        render(table, view)
    for note in result.notes:
        print(printable(note), file=sys.stdout if for_people else sys.stderr)


def _table(result: Result) -> None:
    if not sys.stdout.isatty():
        print("\n".join(_aligned(result.columns, result.rows)))
    elif result.ends_in_prose:
        _rows_with_prose(result)
    else:
        _rich_table(result)


def _text(cell: Cell) -> str:
    return "-" if cell is None or cell == "" else printable(str(cell))


def _aligned(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[str]:
    lines = [list(columns), *([_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _rows_with_prose(result: Result) -> None:
    heading, *lines = _aligned(result.columns[:-1], [row[:-1] for row in result.rows])
    wrapper = textwrap.TextWrapper(shutil.get_terminal_size().columns, "    ", "    ", break_on_hyphens=False)
    print(heading)
    for line, row in zip(lines, result.rows, strict=True):
        print(line, wrapper.fill(_text(row[-1])), sep="\n")


def _rich_table(result: Result) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def shown(name: str, cell: Cell) -> Text:
        if not name.endswith("%") or not isinstance(cell, int | float):
            return Text(_text(cell))
        filled = min(_BAR_WIDTH, max(cell > 0, round(cell / 100 * _BAR_WIDTH)))
        full, empty = "█░" if (sys.stdout.encoding or "").lower().startswith("utf") else "#."
        return Text.assemble((full * filled, "blue"), (empty * (_BAR_WIDTH - filled), "dim"), f"{cell:>4.0f}")

    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    for position, name in enumerate(result.columns):
        words = any(isinstance(row[position], str) for row in result.rows)
        # A name is folded, never cut: it may be needed for the next command.
        table.add_column(name, justify="left" if words else "right", no_wrap=not words, overflow="fold")
    for row in result.rows:
        table.add_row(*map(shown, result.columns, row))
    Console(highlight=False).print(table)
