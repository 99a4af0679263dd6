"""Settles one node: divides each second of its cards, and of its price, among its holders and the rest."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputracker.history.coverage import BRIDGED_SECONDS, Stretch, stretch_at
from gputracker.history.lives import PodLife, Spell
from gputracker.history.sums import Balance, Entry, HeldHours
from gputracker.ledger.facts import NodeFact
from gputracker.ledger.past import Past

# A date, and its part of the period.
Day = tuple[str, int, int]
_HOUR = 3600
# Shares that add up to a card may come to a little more as floats.
_DUST = 1e-9


class _Rates(NamedTuple):
    """What one card that was held all along has come to, in hours and in money."""

    hours: float = 0.0
    priced: float = 0.0
    cost: float = 0.0
    watched: float = 0.0
    in_gaps: float = 0.0
    waived: float = 0.0


class NodeBooks:
    def __init__(
        self, states: Sequence[Spell[NodeFact]], lives: Sequence[PodLife], cover: Sequence[Stretch], days: Sequence[Day]
    ) -> None:
        self._states, self._lives, self._days = states, lives, days
        self._start, self._end = days[0][1], days[-1][2]
        # By date and model.
        self.balances: defaultdict[tuple[str, str], Balance] = defaultdict(Balance)
        self.uncounted_hours = 0.0
        changes: defaultdict[float, float] = defaultdict(float)
        for spell in (spell for life in lives for spell in life.spells):
            changes[self._clipped(spell.start)] += spell.fact.gpus
            changes[self._clipped(spell.end)] -= spell.fact.gpus
        edges = {*changes, self._end, *(day[1] for day in days), *(one.start for one in cover)}
        edges.update(at for one in states for at in (one.start, one.end, one.fact.created))
        self._so_far = {float(self._start): _Rates()}
        held = 0.0
        for start, end in itertools.pairwise(sorted(set(map(self._clipped, edges)))):
            held += changes.get(start, 0)
            rates = self._settle(start, end, held if held > _DUST else 0, stretch_at(cover, start))
            self._so_far[end] = _Rates(*map(float.__add__, self._so_far[start], rates))

    def entries(self, past: Past) -> Iterator[Entry]:
        for life in self._lives:
            for spell in life.spells:
                fact = spell.fact._replace(workload=life.fact.workload, queue=life.fact.queue)
                for day, dawn, dusk in itertools.islice(self._days, self._day_at(spell.start), None):
                    if (start := max(spell.start, dawn)) >= (end := min(spell.end, dusk)):
                        break
                    steps = zip(self._so_far[start], self._so_far[end], strict=True)
                    part = _Rates(*(fact.gpus * (after - before) for before, after in steps))
                    if part.hours:
                        yield Entry(fact, day, _held(part, past.loads.get((fact.uid, day))), *part[-2:])

    def _clipped(self, at: float) -> float:
        return min(self._end, max(self._start, at))

    def _day_at(self, at: float) -> int:
        return max(0, bisect.bisect_right(self._days, at, key=lambda day: day[1]) - 1)

    def _settle(self, start: float, end: float, held: float, stretch: Stretch) -> _Rates:
        state, stands = self._state(start, stretch)
        if stretch.kind == "sampled" or not (held or stands):
            return _Rates()
        hours, cards = (end - start) / _HOUR, state.cards if state else 0
        price = state.price / cards if state and state.price is not None and cards else None
        # More may be held than there is, as where cards are oversold. The node costs no more for that.
        charged = hours * cards / held if cards and held > cards + _DUST else hours
        model = state.model if state else self._lives[0].fact.model
        parts = self.balances[self._days[self._day_at(start)][0], model].parts
        parts["held"].add(held * charged, price)
        if state and stands:
            left = max(0.0, cards - held)
            down = min(left, state.down)
            stranded = min(left - down, state.stranded)
            for name, amount in (("down", down), ("stranded", stranded), ("free", left - down - stranded)):
                parts[name].add(amount * hours, price)
            self.uncounted_hours += hours * (not state.counted)
        in_gaps = charged * (stretch.kind == "gap")
        priced = charged * (price is not None)
        return _Rates(charged, priced, charged * (price or 0), charged - in_gaps, in_gaps, hours - charged)

    def _state(self, at: float, stretch: Stretch) -> tuple[NodeFact | None, bool]:
        """The nearest that is known, and whether the node may be taken to have stood so."""
        position = bisect.bisect_right(self._states, at, key=lambda spell: spell.start)
        before = self._states[position - 1] if position else None
        after = self._states[position] if position < len(self._states) else None
        if before and at < before.end:
            return before.fact, stretch.kind != "gap"
        if after and after.fact.created <= at:
            # The last samples before a break may be lost, or NaN.
            lately = before if before and before.fact.created == after.fact.created else None
            edge = stretch.start if stretch.kind == "bridged" else stretch.end
            lately = lately if lately and lately.end >= edge - BRIDGED_SECONDS else None
            if stretch.kind == "bridged" and after.start <= stretch.end:
                return (lately or after).fact, True
            if stretch.kind == "watched" and lately and after.start >= stretch.end:
                return lately.fact, True
        nearest = before or after
        return nearest.fact if nearest else None, False


def _held(part: _Rates, load: tuple[float, float] | None) -> HeldHours:
    found = HeldHours(part.hours, part.priced, part.cost)
    if load and part.watched:
        found.measured = part.watched * load[1]
        found.used = found.measured * load[0]
        found.idle_cost = part.cost * (found.measured - found.used) / part.hours if part.priced else None
    return found
