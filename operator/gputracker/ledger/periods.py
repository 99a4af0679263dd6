"""The period of a report, as people state it: a length, a month or a day, or a start and an end, in a time zone."""

import contextlib
import re
import zoneinfo
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Literal

from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.errors import UserError

MOST_DAYS = 400
_DEFAULT_PERIOD = "7d"
_YEARS = range(1971, 2201)
_FORMS = "like 24h, 7d, 2026-11, 2026-11-05, last-month, this-month, yesterday or today"


class ArgumentError(UserError):
    """An invalid argument. Its name is kept apart, because the command line and the API spell it differently."""

    def __init__(self, argument: str, problem: str) -> None:
        super().__init__(f"--{argument} {problem}")
        self.argument, self.problem = argument, problem


@dataclass(frozen=True, slots=True)
class Period:
    # Unix time.
    start: int
    end: int
    zone: tzinfo = UTC
    # Which ends of the period were not stated, and so depend on the current time.
    moving: Literal["", "end", "both"] = ""

    def up_to(self, newest: int) -> "Period":
        """Moves a period that ends now back to `newest`, because its last seconds have not been scraped yet."""
        start = self.start - (self.end - newest) * (self.moving == "both")
        return replace(self, start=start, end=newest) if self.moving and start < newest < self.end else self

    def days(self) -> list[tuple[str, int, int]]:
        """Returns each date, with the start and the end of the part of the period that falls on it."""
        days, start, day = [], self.start, datetime.fromtimestamp(self.start, self.zone).date()
        while start < self.end:
            end = min(self.end, _midnight(day + timedelta(1), self.zone))
            if end > start:
                days.append((day.isoformat(), start, end))
            start, day = max(start, end), day + timedelta(1)
        return days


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
    if span.end - span.start > MOST_DAYS * 86400:
        raise ArgumentError("period" if period else "start", f"may span at most {MOST_DAYS}d")
    return span


def _calendar_period(text: str, zone: tzinfo, now: int) -> Period:
    today = datetime.fromtimestamp(now, zone).date()
    name, month = re.sub(r"[\s_-]+", "-", text.lower()), today.replace(day=1)
    if name in ("today", "this-month"):
        return Period(_midnight(today if name == "today" else month, zone), now, zone, "end")
    name = {"yesterday": str(today - timedelta(1)), "last-month": f"{month - timedelta(1):%Y-%m}"}.get(name, name)
    with contextlib.suppress(ValueError):
        match = re.fullmatch(r"(\d{4})[-/](\d\d?)(?:[-/](\d\d?))?", name)
        if match and int(match[1]) in _YEARS:
            first = date(int(match[1]), int(match[2]), int(match[3] or 1))
            after = first + timedelta(1) if match[3] else (first + timedelta(31)).replace(day=1)
            return Period(_midnight(first, zone), _midnight(after, zone), zone)
    raise ArgumentError("period", f"must be {_FORMS}")


def _midnight(day: date, zone: tzinfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp())


def _zone(text: str) -> tzinfo:
    name = "_".join(text.split()).lower()
    if name in ("", "z", "utc"):
        return UTC
    if offset := re.fullmatch(r"(?:utc)?([-+_]?)(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        return timezone((-1 if offset[1] == "-" else 1) * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    if zone_key := next((key for key in zoneinfo.available_timezones() if key.lower() == name), None):
        return zoneinfo.ZoneInfo(zone_key)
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
