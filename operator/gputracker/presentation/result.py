"""What a command answers, before it is printed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from gputracker.answers.answer import camel_case

Cell = str | int | float | None
# The exit status of an incomplete answer.
INCOMPLETE = 3
# The headings of the groups whose JSON key is another word.
GROUP_TITLES = {"workload": "JOB", "user": "PERSON"}
# Scripts read CSV by its header, so these columns have their documented names there.
_CSV_NAMES = {
    "allocated": "held",
    "allocated_percent": "held_percent",
    "unhealthy": "down",
    "person": "user",
    "job": "workload",
}


def csv_name(column: str) -> str:
    name = column.lower().replace("%", "percent").replace(" ", "_")
    return _CSV_NAMES.get(name, name)


def camel_keys(answer: object) -> Any:
    """Returns an answer as JSON values, with its keys spelled as in our custom resources."""
    value = msgspec.to_builtins(answer)
    if isinstance(value, dict):
        return {camel_case(key): camel_keys(item) for key, item in value.items()}
    return [camel_keys(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Result:
    # Returns the typed answer. It is called only for JSON and YAML.
    data: Callable[[], object]
    # A column whose name ends in % is drawn as a bar on a terminal.
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    # Printed in place of a table that has no rows.
    when_empty: str = ""
    # Printed under the table, or on stderr with other formats.
    notes: Sequence[str] = field(default_factory=tuple)
    # Further tables, which are left out of CSV and with --no-headers.
    more: Sequence["Result"] = ()
    # The last row of the table. It is left out with --no-headers.
    total: Sequence[Cell] = ()
    # A sentence that is printed directly under the table's last row.
    caption: str = ""
    # The key of the list in `data` that has an item for each row. "": `data` is that list. None: rows have no order.
    items_at: str | None = ""
    status: int = 0
    # Where the answer is from. It is printed on stderr in every format.
    source: str = ""

    def json(self) -> Any:
        return msgspec.to_builtins(self.data())

    def items(self, data: Any) -> Any:
        return data[self.items_at] if self.items_at else data
