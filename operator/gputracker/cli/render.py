"""The one place that prints results: a table for people, JSON, YAML and CSV for programs."""

import json
import shutil
import sys
import textwrap
from collections.abc import Sequence

import msgspec
import yaml

from gputracker.presentation.csv_file import write_csv
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.text import printable
from gputracker.presentation.view import Format, View

_BAR_WIDTH = 8
_WIDTH_WITHOUT_TERMINAL = 120
# Sentences are hard to read in a column that is narrower than this.
_NARROWEST_TEXT_COLUMN = 50


def render(result: Result, view: View) -> None:
    for_people = view.is_table and not view.no_headers
    if view.output == Format.JSON:
        # With `indent`, the json module would use its encoder in Python, which is ten times slower.
        print(msgspec.json.format(json.dumps(result.json())))
    elif view.output == Format.YAML:
        # Through JSON, so that nothing is written as an alias of something equal.
        print(yaml.dump(json.loads(json.dumps(result.json())), Dumper=yaml.CSafeDumper, sort_keys=False), end="")
    elif view.output == Format.CSV:
        write_csv(result, sys.stdout, with_header=not view.no_headers)
    elif for_people:
        _print_table(result)
    else:
        sys.stdout.writelines(f"{line}\n" for line in _aligned(result.columns, result.rows)[1:])
        if result.when_empty and not result.rows:
            print(result.when_empty, file=sys.stderr)
    for table in result.more if for_people else ():
        print()
        render(table, view)
    for note in result.notes:
        if note == result.when_empty and view.is_table and not result.rows:
            continue
        if for_people:
            print(*_wrapped(note, _width(), indent="  "), sep="\n")
        else:
            print(printable(note), file=sys.stderr)
    if result.source:
        sys.stdout.flush()
        print(f"Source: {printable(result.source)}.", file=sys.stderr)


def _print_table(result: Result) -> None:
    rows = [*result.rows, result.total] if result.total else result.rows
    if not result.rows:
        sys.stdout.writelines(f"{line}\n" for line in _wrapped(result.when_empty, _width()))
    elif sys.stdout.isatty() and all(len(_text(row[-1])) <= _NARROWEST_TEXT_COLUMN for row in rows):
        _print_with_bars(result.columns, rows)
    else:
        print(*_fitted(result.columns, rows), sep="\n")
    if result.rows and result.caption:
        print(*_wrapped(result.caption, _width()), sep="\n")


def _width() -> int:
    return shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 0)).columns


def _fitted(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[str]:
    """Wraps the last column. If it has too little room beside the others, it is put under its row."""
    width, lines = _width(), _aligned(columns, rows)
    if max(map(len, lines)) <= width:
        return lines
    heading, *starts = _aligned(columns[:-1], [row[:-1] for row in rows])
    margin, texts = max(map(len, (heading, *starts))) + 2, [_text(row[-1]) for row in rows]
    if width - margin < _NARROWEST_TEXT_COLUMN < max(map(len, texts)):
        under = ([f"    {line}" for line in _wrapped(text, width - 4)] for text in texts)
        return [heading, *(line for start, lines in zip(starts, under, strict=True) for line in (start, *lines))]
    return [
        (" " * margin if position else start.ljust(margin)) + line
        for start, text in zip((heading, *starts), (columns[-1], *texts), strict=True)
        for position, line in enumerate(_wrapped(text, width - margin) or [""])
    ]


def _wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """A word is never broken, because it may be a name that the next command needs."""
    return textwrap.wrap(
        printable(text), max(width, 1), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _text(cell: Cell) -> str:
    return "-" if cell is None or cell == "" else printable(str(cell))


def _aligned(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[str]:
    lines = [list(columns), *([_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _print_with_bars(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """Prints a table for a terminal, with a bar for each percentage."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def drawn(name: str, cell: Cell) -> Text:
        if not name.endswith("%") or not isinstance(cell, int | float):
            return Text(_text(cell))
        filled = min(_BAR_WIDTH, max(cell > 0, round(cell / 100 * _BAR_WIDTH)))
        full, empty = "█░" if (sys.stdout.encoding or "").lower().startswith("utf") else "#."
        return Text.assemble((full * filled, "blue"), (empty * (_BAR_WIDTH - filled), "dim"), f"{cell:>4.0f}")

    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    for position, name in enumerate(columns):
        is_text = any(isinstance(row[position], str) for row in rows)
        # A name is folded, never cut: it may be needed for the next command.
        table.add_column(name, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold")
    for row in rows:
        table.add_row(*map(drawn, columns, row))
    Console(highlight=False).print(table)
