"""Gathers a burst of changes into few writes, without delaying a single change for long."""

import asyncio
from collections.abc import Callable

from gputracker.clock import Clock

_QUIET_SECONDS = 0.25
# This many changes at once are a burst. A burst stutters on a busy API server, so it takes a longer pause to end one.
_BURST_CHANGES, _BURST_QUIET_SECONDS, _CALM_SECONDS = 8, 0.7, 2.0
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.6, 5.0


class Debounce:
    """Fires once changes stop. While they continue, it fires at intervals that double up to five seconds."""

    def __init__(self, fire: Callable[[], None], clock: Clock) -> None:
        self._fire, self._clock = fire, clock
        self._timer: asyncio.TimerHandle | None = None
        self._first = self._last = 0.0
        self._longest = _FIRST_WAIT_SECONDS
        self._changes, self._after_burst = 0, False

    def poke(self) -> None:
        now = self._clock.monotonic()
        if self._timer is None:
            self._after_burst = self._changes >= _BURST_CHANGES and now - self._last < _CALM_SECONDS
            if now - self._last > _QUIET_SECONDS and not self._after_burst:
                self._longest = _FIRST_WAIT_SECONDS
            self._first, self._changes = now, 0
            self._timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._check)
        self._last = now
        self._changes += 1

    def _check(self) -> None:
        quiet = _BURST_QUIET_SECONDS if self._after_burst or self._changes >= _BURST_CHANGES else _QUIET_SECONDS
        due = min(self._last + quiet, self._first + self._longest)
        if self._clock.monotonic() < due - 0.001:
            self._timer = asyncio.get_running_loop().call_later(due - self._clock.monotonic(), self._check)
            return
        self._timer = None
        self._longest = min(_LONGEST_WAIT_SECONDS, 2 * self._longest)
        self._fire()
