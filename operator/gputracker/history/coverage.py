"""What kind of history each part of a period has."""

import bisect
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gputracker.ledger.past import Past, merged, outside
from gputracker.ledger.periods import Period

# A restart or a failover takes less. Pods tell what they held in it, and nodes are taken to have stayed as they were.
BRIDGED_SECONDS = 300

CoverageKind = Literal["watched", "sampled", "bridged", "gap"]


class Stretch(NamedTuple):
    """It may reach past the period."""

    start: float
    end: float
    kind: CoverageKind


def stretches(past: Past, period: Period) -> list[Stretch]:
    """Those that touch the period, in order. Together they cover it."""
    found = [Stretch(*span, "watched") for span in past.watched]
    found += [Stretch(*span, "sampled") for span in merged((one.start, one.end) for one in past.sampled)]
    known = merged(one[:2] for one in found)
    first, last = (known[0][0], known[-1][1]) if known else (period.end, period.start)
    for start, end in outside(known, min(first, period.start), max(last, period.end)):
        is_short = first <= start and end <= last and end - start <= BRIDGED_SECONDS
        found.append(Stretch(start, end, "bridged" if is_short else "gap"))
    return sorted(one for one in found if max(one.start, period.start) < min(one.end, period.end))


def stretch_at(found: Sequence[Stretch], at: float) -> Stretch:
    return found[max(0, bisect.bisect_right(found, at, key=lambda one: one.start) - 1)]
