"""What a command answers, before it is printed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

Cell = str | int | float | None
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


@dataclass(frozen=True)
class Result:
    # Returns the typed answer. It is called only for JSON and YAML.
    data: Callable[[], object]
    # A column whose name ends in % is drawn as a bar on a terminal.
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    # Said in place of a table without rows.
    when_empty: str = ""
    # Said under the table, or on stderr beside other formats.
    notes: Sequence[str] = field(default_factory=tuple)
    # The last column has sentences, which a terminal shows under their row.
    ends_in_prose: bool = False
    # Further tables, which only people get.
    more: Sequence["Result"] = ()
    # The last row of a table for people.
    total: Sequence[Cell] = ()
    # The key of the list in `data` that has an item for each row. "": `data` is that list. None: rows have no order.
    items_at: str | None = ""
    status: int = 0

    def json(self) -> Any:
        return msgspec.to_builtins(self.data())

    def items(self, data: Any) -> Any:
        return data[self.items_at] if self.items_at else data
