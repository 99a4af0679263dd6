"""Faults that overlap on one node are one outage."""

from gputracker.ledger.faults.fault import FaultRecords
from gputracker.ledger.past import merged

# A node keeps failing when so many outages have begun within so many days.
REPEATED, RECENT_DAYS = 3, 30
RECENT_SECONDS = RECENT_DAYS * 86400


def recent_outages(memory: FaultRecords, now: float) -> list[float]:
    """Their starts."""
    spans = merged((one.start, now if one.end is None else one.end) for one in memory.faults if one.is_down)
    return [start for start, _ in spans if now < start + RECENT_SECONDS]
