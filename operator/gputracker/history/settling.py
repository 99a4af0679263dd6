"""Settles one node: divides each second of its cards, and of its price, among its holders and the rest."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputracker.history.coverage import BRIDGED_SECONDS, Stretch, stretch_at
from gputracker.history.lives import PodLife, Spell
from gputracker.history.sums import AllocatedHours, Balance, PodDay
from gputracker.ledger.facts import NodeFact
from gputracker.ledger.past import HistoryRecords

# A date, with the start and the end of its part of the period.
Day = tuple[str, int, int]
_HOUR = 3600
# Shares that add up to a card may come to a little more as floats.
_TOLERANCE = 1e-9


class _Rates(NamedTuple):
    """The hours and the money that one allocated card adds up to."""

    hours: float = 0.0
    priced: float = 0.0
    cost: float = 0.0
    watched: float = 0.0
    in_gaps: float = 0.0
    waived: float = 0.0


class SettledNode:
    def __init__(
        self,
        states: Sequence[Spell[NodeFact]],
        lives: Sequence[PodLife],
        coverage: Sequence[Stretch],
        days: Sequence[Day],
    ) -> None:
        self._states, self._lives, self._days = states, lives, days
        self._start, self._end = days[0][1], days[-1][2]
        # The node's balance for each date and model.
        self.balances: defaultdict[tuple[str, str], Balance] = defaultdict(Balance)
        self.uncounted_hours = 0.0
        changes: defaultdict[float, float] = defaultdict(float)
        for spell in (spell for life in lives for spell in life.spells):
            changes[self._clipped(spell.start)] += spell.fact.gpus
            changes[self._clipped(spell.end)] -= spell.fact.gpus
        edges = {*changes, self._end, *(day[1] for day in days), *(stretch.start for stretch in coverage)}
        edges.update(at for state in states for at in (state.start, state.end, state.fact.created))
        self._so_far = {float(self._start): _Rates()}
        allocated = 0.0
        for start, end in itertools.pairwise(sorted(set(map(self._clipped, edges)))):
            allocated += changes.get(start, 0)
            rates = self._settle(start, end, allocated if allocated > _TOLERANCE else 0, stretch_at(coverage, start))
            self._so_far[end] = _Rates(*map(float.__add__, self._so_far[start], rates))

    def pod_days(self, records: HistoryRecords) -> Iterator[PodDay]:
        for life in self._lives:
            for spell in life.spells:
                fact = spell.fact
                for day, day_start, day_end in itertools.islice(self._days, self._day_at(spell.start), None):
                    if (start := max(spell.start, day_start)) >= (end := min(spell.end, day_end)):
                        break
                    steps = zip(self._so_far[start], self._so_far[end], strict=True)
                    part = _Rates(*(fact.gpus * (after - before) for before, after in steps))
                    if part.hours:
                        yield PodDay(fact, day, _with_load(part, records.loads.get((fact.uid, day))), *part[-2:])

    def _clipped(self, at: float) -> float:
        return min(self._end, max(self._start, at))

    def _day_at(self, at: float) -> int:
        return max(0, bisect.bisect_right(self._days, at, key=lambda day: day[1]) - 1)

    def _settle(self, start: float, end: float, allocated: float, stretch: Stretch) -> _Rates:
        state, applies = self._state(start, stretch)
        if stretch.kind == "sampled" or not (allocated or applies):
            return _Rates()
        hours, cards = (end - start) / _HOUR, state.cards if state else 0
        price = state.price / cards if state and state.price is not None and cards else None
        # More may be allocated than there is, as where cards are oversold. The node costs no more for that.
        charged = hours * cards / allocated if cards and allocated > cards + _TOLERANCE else hours
        model = state.model if state else self._lives[0].fact.model
        balance = self.balances[self._days[self._day_at(start)][0], model]
        balance.allocated.add(allocated * charged, price)
        if state and applies:
            left = max(0.0, cards - allocated)
            unavailable = min(left, state.down)
            unallocatable = min(left - unavailable, state.stranded)
            balance.unavailable.add(unavailable * hours, price)
            balance.unallocatable.add(unallocatable * hours, price)
            balance.free.add((left - unavailable - unallocatable) * hours, price)
            if not state.counted:
                self.uncounted_hours += hours
        in_gaps = charged if stretch.kind == "gap" else 0.0
        priced = 0.0 if price is None else charged
        return _Rates(charged, priced, charged * (price or 0), charged - in_gaps, in_gaps, hours - charged)

    def _state(self, at: float, stretch: Stretch) -> tuple[NodeFact | None, bool]:
        """Returns the node's record that is nearest to this time, and whether it can be assumed to apply then."""
        position = bisect.bisect_right(self._states, at, key=lambda spell: spell.start)
        before = self._states[position - 1] if position else None
        after = self._states[position] if position < len(self._states) else None
        if before and at < before.end:
            return before.fact, stretch.kind != "gap"
        if after and after.fact.created <= at:
            # The last samples before a break may be lost, or NaN.
            previous = before if before and before.fact.created == after.fact.created else None
            edge = stretch.start if stretch.kind == "bridged" else stretch.end
            previous = previous if previous and previous.end >= edge - BRIDGED_SECONDS else None
            if stretch.kind == "bridged" and after.start <= stretch.end:
                return (previous or after).fact, True
            if stretch.kind == "watched" and previous and after.start >= stretch.end:
                return previous.fact, True
        nearest = before or after
        return nearest.fact if nearest else None, False


def _with_load(part: _Rates, load: tuple[float, float] | None) -> AllocatedHours:
    allocated = AllocatedHours(part.hours, part.priced, part.cost)
    if load and part.watched:
        allocated.measured = part.watched * load[1]
        allocated.used = allocated.measured * load[0]
        allocated.idle_cost = part.cost * (allocated.measured - allocated.used) / part.hours if part.priced else None
    return allocated
