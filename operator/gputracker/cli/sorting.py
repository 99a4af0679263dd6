"""--sort-by: by a column of the table, or as with kubectl by a path into the JSON."""

import re
from dataclasses import replace

from gputracker.cluster.decode.quantities import quantity
from gputracker.ledger.errors import UserError
from gputracker.presentation.result import Result, csv_name
from gputracker.presentation.text import Figure

_SIZE = re.compile(r"[0-9]{1,12}(\.[0-9]{1,9})?[KMGTP]i")


def sorted_by(result: Result, stated: str) -> Result:
    """Sorts the rows and the JSON alike. Rows without a value come last, in either direction."""
    if result.items_at is None:
        raise UserError("--sort-by: this answer is not a list")
    key = stated.strip().lstrip("-").strip("{} ")
    values = _of_column(result, key) if result.rows else []
    # In CSV the total may be a row, and stays the last.
    values = [None if row is result.total else value for row, value in zip(result.rows, values, strict=True)]
    with_value = [position for position, value in enumerate(values) if value not in (None, "")]
    order = sorted(with_value, key=lambda position: _rank(values[position]), reverse=stated.strip().startswith("-"))
    order += [position for position, value in enumerate(values) if value in (None, "")]

    def data() -> object:
        reply = result.json()
        items = result.items(reply)
        # A JSON object has no order, so only a list is sorted.
        if not isinstance(items, list):
            return reply
        items = [items[position] for position in order]
        return reply | {result.items_at: items} if result.items_at else items

    return replace(result, rows=[result.rows[position] for position in order], data=data)


def _of_column(result: Result, key: str) -> list[object]:
    names = [_plain(name) for name in result.columns]
    if "." not in key and _plain(key) in names:
        return [row[names.index(_plain(key))] for row in result.rows]
    items = result.items(result.json())
    values = [_at(item, key.strip(".").split(".")) for item in items] if isinstance(items, list) else []
    if all(value is None for value in values):
        columns = ", ".join(name.lower() for name in result.columns)
        raise UserError(f"--sort-by: no column or field is named {key}; the columns are {columns}")
    return values


def _plain(name: str) -> str:
    return re.sub("[-_ ]", "", csv_name(name.replace("-", " ")))


def _at(item: object, path: list[str]) -> object:
    for step in path:
        item = {key.lower(): value for key, value in item.items()}.get(step.lower()) if isinstance(item, dict) else None
    return item


def _rank(value: object) -> tuple[float, list[str]]:
    """Numbers come before words, and node-2 before node-10."""
    if isinstance(value, Figure):
        return value.number, []
    if isinstance(value, int | float):
        return value, []
    if _SIZE.fullmatch(text := str(value)):
        return float(quantity(text)), []
    return float("inf"), [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text.lower())]
