"""Defines a row of the catalog, and the two ways in which rows are combined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

FIGURES = ("vendor", "vram_bytes", "gflops", "architecture", "compute_capability", "power_watts", "mig_slices")


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    vendor: str | None = None
    # The memory as sold. A driver reports a few percent less.
    vram_bytes: int | None = None
    # Dense FP16 compute.
    gflops: int | None = None
    architecture: str | None = None
    compute_capability: str | None = None
    power_watts: int | None = None
    # The compute slices that MIG cuts the card into.
    mig_slices: int | None = None
    aliases: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    # The part of a physical card that one device of this name is; None for a part of unknown size.
    part: Fraction | None = Fraction(1)
    # The name of the whole card, where this model is a vGPU profile or a virtual function.
    base: str | None = None


def completed(row: Model, fallback: Model) -> Model:
    """Returns `row` with its missing figures taken from `fallback`. `part` and `base` always come from `fallback`."""
    missing = {figure: getattr(fallback, figure) for figure in FIGURES if getattr(row, figure) is None}
    return replace(row, sources=row.sources + fallback.sources, part=fallback.part, base=fallback.base, **missing)


def agreed(rows: Sequence[Model]) -> Model:
    """Returns a model with the figures that all the rows share, named by the words that their names share."""
    first, *others = rows
    if not others:
        return first
    words = [word for word in first.name.split() if all(word in row.name.split() for row in others)]
    shared = {
        figure: getattr(first, figure)
        for figure in FIGURES
        if all(getattr(row, figure) == getattr(first, figure) for row in others)
    }
    sources = tuple(dict.fromkeys(source for row in rows for source in row.sources))
    part = first.part if all(row.part == first.part for row in others) else None
    base = first.base if all(row.base == first.base for row in others) else None
    return Model(" ".join(words) or first.name, sources=sources, part=part, base=base, **shared)
