"""Divides a period by the kind of history that each part of it has."""

import bisect
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gputracker.ledger.past import HistoryRecords, merged, outside
from gputracker.ledger.periods import Period

# A break up to this long, such as a restart, is no gap. Pods' statuses cover it, and nodes are assumed not to change.
BRIDGED_SECONDS = 300

CoverageKind = Literal["watched", "sampled", "bridged", "gap"]


class Stretch(NamedTuple):
    """A span of time with one kind of history. It may reach past the period."""

    start: float
    end: float
    kind: CoverageKind


def stretches(records: HistoryRecords, period: Period) -> list[Stretch]:
    """Returns the stretches that touch the period, in order. Together they cover it."""
    coverage = [Stretch(*span, "watched") for span in records.watched]
    coverage += [
        Stretch(*span, "sampled") for span in merged((sampled.start, sampled.end) for sampled in records.sampled)
    ]
    recorded = merged(stretch[:2] for stretch in coverage)
    first, last = (recorded[0][0], recorded[-1][1]) if recorded else (period.end, period.start)
    for start, end in outside(recorded, min(first, period.start), max(last, period.end)):
        is_short = first <= start and end <= last and end - start <= BRIDGED_SECONDS
        coverage.append(Stretch(start, end, "bridged" if is_short else "gap"))
    return sorted(stretch for stretch in coverage if max(stretch.start, period.start) < min(stretch.end, period.end))


def stretch_at(coverage: Sequence[Stretch], at: float) -> Stretch:
    return coverage[max(0, bisect.bisect_right(coverage, at, key=lambda stretch: stretch.start) - 1)]
