"""Finds the catalog's rows that a name may mean."""

from collections import defaultdict
from dataclasses import dataclass

from gputracker.ledger.catalog.model import Model
from gputracker.ledger.catalog.names import Spelling, spelling
from gputracker.ledger.sizes import GIB

# ECC and the driver keep up to about 8% of the memory that a card is sold with.
_LEAST_REPORTED = 0.88
_MOST_REPORTED = 1.02


@dataclass(frozen=True, slots=True)
class _IndexEntry:
    row: Model
    traits: frozenset[str]
    # The traits that a name may state without meaning another model.
    allowed: frozenset[str]
    configured: bool

    def closeness(self, asked: Spelling) -> tuple[bool, bool]:
        exact = self.traits == asked.traits
        return exact and self.configured, exact


class Index:
    def __init__(self) -> None:
        self._families: defaultdict[str, list[_IndexEntry]] = defaultdict(list)

    def add(self, row: Model, named_as: Model, *, configured: bool = False) -> None:
        """Lists `row` under the name and the aliases of `named_as`."""
        name = named_as.name
        row_traits = spelling(name).traits
        if row.vram_bytes:
            row_traits |= {f"{round(row.vram_bytes / GIB)}gb"}
        for text in {name, name.removeprefix("RTX "), f"{row.vendor or ''} {name}", *named_as.aliases}:
            alias = spelling(text)
            if alias.family:
                self._families[alias.family].append(
                    _IndexEntry(row, alias.traits, alias.traits | row_traits, configured)
                )

    def fitting(self, name: str, vram_bytes: int | None) -> list[Model]:
        asked = spelling(name)
        entries = [entry for entry in self._families.get(asked.family, ()) if asked.traits <= entry.allowed]
        if vram_bytes and not asked.sliced:
            # Memory only chooses among rows, as a size that fits none may be oversubscribed or a partition's.
            entries = [entry for entry in entries if may_report(entry.row, vram_bytes)] or entries
        closest = max((entry.closeness(asked) for entry in entries), default=None)
        return list(dict.fromkeys(entry.row for entry in entries if entry.closeness(asked) == closest))


def may_report(row: Model, vram_bytes: int) -> bool:
    """Returns whether a whole card of this model can report that much memory."""
    if row.vram_bytes is None:
        return True
    return _LEAST_REPORTED * row.vram_bytes <= vram_bytes <= _MOST_REPORTED * row.vram_bytes
