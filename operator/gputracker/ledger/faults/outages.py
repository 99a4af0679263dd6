"""Finds a node's outages. Faults that overlap in time on one node count as one outage."""

from collections.abc import Iterable

from gputracker.ledger.faults.fault import Fault
from gputracker.ledger.spans import merged

# A node "keeps failing" when REPEATED outages have begun within RECENT_DAYS.
REPEATED_OUTAGES, RECENT_DAYS = 3, 30
RECENT_SECONDS = RECENT_DAYS * 86400


def recent_outages(faults: Iterable[Fault], now: float) -> list[float]:
    """Returns the start times of the outages that began within the last RECENT_DAYS."""
    spans = merged((fault.start, now if fault.end is None else fault.end) for fault in faults if fault.is_down)
    return [start for start, _ in spans if now < start + RECENT_SECONDS]
