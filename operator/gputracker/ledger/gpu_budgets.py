"""What a GPUBudget asks for, and the period that it is in."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from gputracker.ledger.periods import Period, _midnight, _unit_around, named_zone
from gputracker.ledger.selectors import Selector

ALL_NAMESPACES = "*"


@dataclass(frozen=True, slots=True, kw_only=True)
class GPUBudget:
    namespace: str
    name: str
    uid: str = ""
    generation: int = 1
    created: str = ""
    # Why the spec cannot be used. The fields below then mean nothing.
    mistake: str | None = None
    limit: float | None = None
    in_money: bool = False
    currency: str | None = None
    # "month", "quarter" or "year", or else the first and the last day.
    period: str | tuple[date, date] = "month"
    time_zone: str = "UTC"
    pod_selector: Selector = ()
    person: str = ""
    model: str = ""
    namespaces: frozenset[str] = frozenset()
    namespace_selector: Selector | None = None

    def period_at(self, now: float) -> Period | None:
        """Returns the whole period, which may end in the future, or None if the time zone is unknown."""
        if (zone := named_zone(self.time_zone)) is None:
            return None
        if isinstance(self.period, str):
            first, after = _unit_around(datetime.fromtimestamp(now, zone).date(), self.period)
        else:
            first, after = self.period[0], self.period[1] + timedelta(1)
        return Period(_midnight(first, zone), _midnight(after, zone), zone)
