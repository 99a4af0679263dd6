"""GPU-hours and money that add up. Each sum knows how much of it was measured, and how much priced."""

from dataclasses import dataclass
from typing import Any

from gputracker.ledger.facts import HoldingFact

Json = dict[str, Any]
UNHELD = ("free", "stranded", "down")


def figure(amount: float) -> float:
    """Fine enough for one second of a tenth of a card."""
    return round(amount, 6) + 0.0


@dataclass(slots=True)
class Hours:
    hours: float = 0.0
    priced: float = 0.0
    cost: float = 0.0

    def add(self, hours: float, card_price: float | None) -> None:
        self.hours += hours
        if card_price is not None:
            self.priced += hours
            self.cost += hours * card_price

    def merge(self, other: "Hours") -> None:
        self.hours += other.hours
        self.priced += other.priced
        self.cost += other.cost

    @property
    def known_cost(self) -> float | None:
        return figure(self.cost) if self.priced else None


@dataclass(slots=True)
class HeldHours(Hours):
    measured: float = 0.0
    used: float = 0.0
    idle_cost: float | None = None

    def merge(self, other: Hours) -> None:
        Hours.merge(self, other)
        if isinstance(other, HeldHours):
            self.measured += other.measured
            self.used += other.used
            if other.idle_cost is not None:
                self.idle_cost = (self.idle_cost or 0) + other.idle_cost

    def to_json(self) -> Json:
        return {
            "held_gpu_hours": figure(self.hours),
            "used_gpu_hours": figure(self.used) if self.measured else None,
            "idle_gpu_hours": figure(max(0.0, self.measured - self.used)) if self.measured else None,
            "unmeasured_gpu_hours": figure(max(0.0, self.hours - self.measured)),
            "cost": self.known_cost,
            "idle_cost": None if self.idle_cost is None else figure(self.idle_cost),
            "unpriced_gpu_hours": figure(max(0.0, self.hours - self.priced)),
        }


class Balance:
    def __init__(self) -> None:
        self.parts = {name: Hours() for name in ("held", *UNHELD)}
        # The gauges have no prices of nodes, and a store may lack those of the nodes' cards.
        self.costs_known = self.hours_known = True

    def merge(self, other: "Balance") -> None:
        for name, part in other.parts.items():
            self.parts[name].merge(part)
        self.costs_known &= other.costs_known
        self.hours_known &= other.hours_known

    def sum_of(self, *names: str) -> Hours:
        found = Hours()
        for name in names:
            found.merge(self.parts[name])
        return found

    def to_json(self) -> Json:
        capacity = self.sum_of(*self.parts)
        found: Json = {}
        for name, part in ({"capacity": capacity} | self.parts).items():
            has_cost = (self.costs_known or name == "held") and (part.priced or (capacity.priced and not part.hours))
            found[f"{name}_gpu_hours"] = figure(part.hours) if self.hours_known or name == "held" else None
            found[f"{name}_cost"] = figure(part.cost) if has_cost else None
        return found | {"unpriced_gpu_hours": figure(capacity.hours - capacity.priced) if self.hours_known else None}


@dataclass(slots=True)
class Entry:
    """What one pod held on one day, under one set of labels."""

    fact: HoldingFact
    day: str
    held: HeldHours
    # Of those hours, the ones in a gap; and the hours that it was not charged, as its node had too few cards.
    in_gaps: float
    waived: float
