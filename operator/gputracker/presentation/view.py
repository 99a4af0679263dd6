"""The choices about how a result is shown."""

import enum
from dataclasses import dataclass


class Format(enum.StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


class ReportTable(enum.StrEnum):
    BALANCE = "balance"
    PRICES = "prices"


class JobsTable(enum.StrEnum):
    PODS = "pods"
    NOT_STARTED = "not-started"


@dataclass(frozen=True)
class View:
    """How a result is shown."""

    output: Format = Format.TABLE
    sort_by: str | None = None
    no_headers: bool = False
    watch: bool = False
    all_namespaces: bool = False

    @property
    def is_table(self) -> bool:
        return self.output in (Format.TABLE, Format.WIDE)

    @property
    def is_wide(self) -> bool:
        return self.output == Format.WIDE


AS_CSV = View(Format.CSV)
