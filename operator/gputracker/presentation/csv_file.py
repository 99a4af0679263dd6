"""Writes a result as CSV. A command prints, and the API sends, exactly this text."""

import csv
from typing import TextIO

from gputracker.presentation.result import Result, csv_name
from gputracker.presentation.text import for_spreadsheet


def write_csv(result: Result, file: TextIO, *, with_header: bool = True) -> None:
    writer = csv.writer(file, lineterminator="\n")
    if with_header:
        writer.writerow(map(csv_name, result.columns))
    writer.writerows([for_spreadsheet(cell) if isinstance(cell, str) else cell for cell in row] for row in result.rows)
