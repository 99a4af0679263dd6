"""The period of a report, as people state it: a length, a part of the calendar, or a start and an end."""

import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from typing import Literal, NamedTuple

from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.errors import UserError

_DEFAULT_PERIOD = "7d"
_YEARS = range(1971, 2201)
_FORMS = (
    "like 24h, 7d, 2026, 2026-Q4, 2026-11, 2026-W45, 2026-11-05, ytd, today, yesterday, all, "
    "or this- or last- with week, month, quarter or year"
)
_SYNONYMS = {"today": "this-day", "yesterday": "last-day", "ytd": "this-year", "year-to-date": "this-year"}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
# The units that a report can be grouped by, each with the format of its names. Weeks are ISO 8601's, from Monday.
CALENDAR_GROUPS = {"month": "%Y-%m", "week": "%G-W%V", "day": "%Y-%m-%d"}


class ArgumentError(UserError):
    """An invalid argument. Its name is kept apart, because the command line and the API spell it differently."""

    def __init__(self, argument: str, problem: str) -> None:
        super().__init__(f"--{argument} {problem}")
        self.argument, self.problem = argument, problem


class PeriodPart(NamedTuple):
    # Pairs of a calendar unit and the part's name in it, such as ("month", "2026-11").
    names: tuple[tuple[str, str], ...]
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Period:
    # Unix time.
    start: int
    end: int
    zone: tzinfo = UTC
    # Which ends of the period were not stated, and so depend on the current time.
    moving: Literal["", "end", "both"] = ""
    # If true, the start is only a bound, and the history's first record takes its place.
    is_whole_history: bool = False

    def up_to(self, newest: int) -> "Period":
        """Moves a period that ends now back to `newest`, because its last seconds have not been stored yet."""
        start = self.start - (self.end - newest) * (self.moving == "both")
        return replace(self, start=start, end=newest) if self.moving and start < newest < self.end else self

    def parts(self, units: Sequence[str]) -> list[PeriodPart]:
        """Cuts the period wherever one of these calendar units begins."""
        parts, start, day = [], self.start, datetime.fromtimestamp(self.start, self.zone).date()
        while start < self.end:
            following = min((_unit_around(day, unit)[1] for unit in units), default=None)
            end = min(self.end, _midnight(following, self.zone)) if following else self.end
            if end > start:
                parts.append(
                    PeriodPart(tuple((unit, day.strftime(CALENDAR_GROUPS[unit])) for unit in units), start, end)
                )
            start, day = max(start, end), following or day
        return parts


class PeriodText(NamedTuple):
    """A period as the user typed it. The names are those of the REST parameters."""

    period: str | None
    start_time: str | None
    end_time: str | None
    timezone: str | None

    def read(self, now: float) -> Period:
        return read_period(*self, now)


def read_period(period: str | None, start: str | None, end: str | None, zone: str | None, now: float) -> Period:
    where, period, present = _zone(zone or ""), (period or "").strip(), int(now)
    first, last = read_moment("start", start, where), read_moment("end", end, where)
    length = duration_seconds(period or _DEFAULT_PERIOD)
    if period and (None not in (first, last) or (length is None and (first or last))):
        raise ArgumentError("period", "can be given with a start or with an end, and only if it is a length like 7d")
    if length is None:
        span = _calendar_period(period, where, present)
    elif first is None:
        span = Period((last or present) - length, last or present, where, "" if last else "both")
    else:
        last = first + length if period else last
        span = Period(first, last or present, where, "" if last else "end")
    if span.start >= min(span.end, present):
        raise ArgumentError("start" if first else "period", "must begin in the past, and before its end")
    if span.start < _midnight(date(_YEARS[0] - 1, 12, 30), UTC) or span.end > _midnight(date(_YEARS.stop, 1, 2), UTC):
        raise ArgumentError("period", f"must lie within the years {_YEARS[0]} to {_YEARS[-1]}")
    return span


def _calendar_period(text: str, zone: tzinfo, now: int) -> Period:
    name = re.sub(r"[\s_/-]+", "-", text.lower())
    if name == "all":
        return Period(_midnight(date(_YEARS[0], 1, 1), zone), now, zone, "end", is_whole_history=True)
    if relative := re.fullmatch("(this|last)-(day|week|month|quarter|year)", _SYNONYMS.get(name, name)):
        first, _ = _unit_around(datetime.fromtimestamp(now, zone).date(), relative[2])
        if relative[1] == "this":
            return Period(_midnight(first, zone), now, zone, "end")
        first, after = _unit_around(first - timedelta(1), relative[2])
    else:
        try:
            first, after = _unit_around(*_named_unit(name))
        except ValueError:
            raise ArgumentError("period", f"must be {_FORMS}") from None
    return Period(_midnight(first, zone), _midnight(after, zone), zone)


def _named_unit(name: str) -> tuple[date, str]:
    """Returns the first day and the unit of a name such as `2026-q4`. Raises ValueError for anything else."""
    name = re.sub(r"^(q\d)-?(\d{4})$", r"\2-\1", name)
    match = re.fullmatch(r"(\d{4})(?:-?q(\d)|-?w(\d\d?)|-(\d\d?)(?:-(\d\d?))?)?", name)
    if match is None or (year := int(match[1])) not in _YEARS:
        raise ValueError(name)
    _, quarter, week, month, day = match.groups()
    if quarter:
        return date(year, 3 * int(quarter) - 2, 1), "quarter"
    if week:
        return date.fromisocalendar(year, int(week), 1), "week"
    return date(year, int(month or 1), int(day or 1)), "day" if day else "month" if month else "year"


def _unit_around(day: date, unit: str) -> tuple[date, date]:
    """Returns the first day of the day, week, month, quarter or year that has `day`, and that of the next one."""
    if unit == "day":
        return day, day + timedelta(1)
    if unit == "week":
        return day - timedelta(day.weekday()), day + timedelta(7 - day.weekday())
    months = _MONTHS[unit]
    first = date(day.year, day.month - (day.month - 1) % months, 1)
    return first, (first + timedelta(31 * months)).replace(day=1)


def _midnight(day: date, zone: tzinfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp())


def named_zone(name: str) -> tzinfo | None:
    """Returns the zone with a name such as Europe/Berlin, in any case and with spaces for underscores."""
    key = _zone_keys().get("_".join(name.lower().split()))
    return zoneinfo.ZoneInfo(key) if key else None


@cache
def _zone_keys() -> dict[str, str]:
    """Listing the time zones opens hundreds of files, so it is done once."""
    return {key.lower(): key for key in zoneinfo.available_timezones()}


def _zone(text: str) -> tzinfo:
    name = "_".join(text.split()).lower()
    if name in ("", "z", "utc"):
        return UTC
    if offset := re.fullmatch(r"(?:utc)?([-+_]?)(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        return timezone((-1 if offset[1] == "-" else 1) * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    if zone := named_zone(text):
        return zone
    raise ArgumentError("timezone", "must be like Europe/Berlin, UTC or +05:30")


def read_moment(argument: str, text: str | None, zone: tzinfo = UTC) -> int | None:
    if not text or not text.strip():
        return None
    try:
        # In a query string, an offset's + that was not escaped arrives as a space.
        head, space, tail = text.strip().upper().rpartition(" ")
        moment = datetime.fromisoformat(f"{head}{'+' if ':' in head and tail[:1].isdigit() else space}{tail}")
    except ValueError:
        moment = None
    if moment is None or moment.year not in _YEARS:
        raise ArgumentError(argument, "must be a date or an ISO 8601 time, such as 2026-01-31T12:00:00Z")
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        if moment.time() != time() and moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ArgumentError(argument, f"falls in a change of the clocks in {zone}: add its offset, such as +01:00")
    return int(moment.timestamp())
