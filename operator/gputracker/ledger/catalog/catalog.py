"""Combines the built-in models with the configured ones, and caches look-ups by name."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from gputracker.ledger.catalog import vgpu
from gputracker.ledger.catalog.index import Index
from gputracker.ledger.catalog.model import Model, agreed, completed
from gputracker.ledger.catalog.rows import BUILT_IN

# No card has a longer name. The limit bounds the cost of a look-up and the size of the cache.
MAX_NAME_LENGTH = 256
_CACHED_NAMES = 4096


class Catalog:
    """An immutable set of models. Two catalogs with the same extra rows are equal."""

    def __init__(self, extra: Iterable[Model] = ()) -> None:
        self._extra = tuple(extra)
        self._hash = hash(self._extra)
        self._index = _build_index(self._extra)
        self._cached_match = lru_cache(_CACHED_NAMES)(self._match)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Catalog) and self._extra == other._extra

    def find(self, name: str, vram_bytes: int | None = None) -> Model | None:
        """Returns the model of that name and memory. If several models match, returns only what they have in common."""
        return self._cached_match(name, vram_bytes) if len(name) <= MAX_NAME_LENGTH else None

    def _match(self, name: str, vram_bytes: int | None) -> Model | None:
        row = self._row(name, vram_bytes)
        profile = vgpu.profile(name)
        guest = profile.model(self._row(profile.card, None)) if profile else None
        # A configured row may correct a profile's figures, but it does not make the profile a whole card.
        return completed(row, guest) if row and guest else row or guest

    def _row(self, name: str, vram_bytes: int | None) -> Model | None:
        rows = self._index.fitting(name, vram_bytes)
        return agreed(rows) if rows else None


def _build_index(extra: tuple[Model, ...]) -> Index:
    built_in = Index()
    for row in BUILT_IN:
        built_in.add(row, row)
    if not extra:
        return built_in

    index = Index()
    # For each built-in row, the user's versions of it, by how many rows each one covers.
    versions: defaultdict[Model, defaultdict[int, list[Model]]] = defaultdict(lambda: defaultdict(list))
    for row in extra:
        matches = (built_in.fitting(name, row.vram_bytes) for name in (row.name, *row.aliases))
        covered = next(filter(None, matches), [])
        for base in covered:
            versions[base][len(covered)].append(completed(row, base))
        for version in [completed(row, base) for base in covered] or [row]:
            index.add(version, row, configured=True)
    for base in BUILT_IN:
        # A row for `A100 PCIe 40GB` overrides a row for every `A100`.
        for version in versions[base][min(versions[base])] if base in versions else [base]:
            index.add(version, base)
    return index


BUILT_IN_CATALOG = Catalog()
