"""What Prometheus has kept of one cluster for a period: records, and sampled gauges for the time without records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gputracker.ledger.facts import FaultFact, HoldingFact, NodeFact

# A start and an end, in Unix time.
Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Sampled:
    """A span of time within one day, and the means of the gauges in it."""

    start: float
    end: float
    interval: float
    # Each group's labels, and its means by the names in `usage.MEASURES`.
    workloads: Sequence[tuple[Mapping[str, str], Mapping[str, float]]]
    # Each group's labels, and its cards by state.
    nodes: Sequence[tuple[Mapping[str, str], Mapping[str, float]]]


@dataclass(slots=True)
class HistoryRecords:
    cluster: str = ""
    # The spans in which an operator watched the cluster, in order. They may reach past the period.
    watched: list[Span] = field(default_factory=list)
    # The days on which Prometheus has fewer records than the operator exposed.
    lossy: list[Span] = field(default_factory=list)
    # Each record, with the latest end that any scrape has for it.
    holdings: dict[HoldingFact, int] = field(default_factory=dict)
    nodes: dict[NodeFact, int] = field(default_factory=dict)
    faults: dict[FaultFact, int] = field(default_factory=dict)
    # By a pod's UID and a date: the pod's mean load, and the fraction of its scrapes that had a reading.
    loads: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    peak_bytes: dict[str, float] = field(default_factory=dict)
    sampled: list[Sampled] = field(default_factory=list)


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def outside(spans: Iterable[Span], start: float, end: float) -> Iterator[Span]:
    """Yields the parts of the time from `start` to `end` that are in none of `spans`, which must be in order."""
    for first, last in spans:
        if start < min(first, end):
            yield start, min(first, end)
        start = max(start, last)
    if start < end:
        yield start, end
