"""Shares the GPU-hours and cost that nobody held among the holders of the same cluster, day, node or model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gputracker.history.books import amount
from gputracker.history.sums import UNHELD, Balance, Hours, Json, figure

# The values of those of cluster, day, node and model that a report is grouped by.
Scope = tuple[str, ...]


class Sharing:
    def __init__(self) -> None:
        self._scopes: defaultdict[Scope, Balance] = defaultdict(Balance)

    def add_held(self, scope: Scope, held: Hours) -> None:
        """Takes every holder's hours, including those of namespaces that the report does not show."""
        self._scopes[scope].parts["held"].merge(held)

    def add_unheld(self, scope: Scope, balance: Balance) -> None:
        sums = self._scopes[scope]
        for part in UNHELD:
            sums.parts[part].merge(balance.parts[part])
        sums.costs_known &= balance.costs_known
        sums.hours_known &= balance.hours_known

    def mark_unknown(self, scope: Scope) -> None:
        self._scopes[scope].costs_known = self._scopes[scope].hours_known = False

    def shares(self, rows: Sequence[tuple[Scope, Hours]]) -> Json:
        """The sum of these rows' shares: hours in proportion to the hours held, and money to the cost."""
        shared = Hours()
        for scope, held in rows:
            unheld, all_held = self._scopes[scope].sum_of(*UNHELD), self._scopes[scope].parts["held"]
            shared.hours += unheld.hours * held.hours / all_held.hours if all_held.hours else 0
            shared.cost += unheld.cost * held.cost / all_held.cost if all_held.cost else 0
        balances = [self._scopes[scope] for scope, _ in rows]
        has_cost = all(balance.costs_known for balance in balances) and any(held.priced for _, held in rows)
        return {
            "shared_gpu_hours": figure(shared.hours) if all(balance.hours_known for balance in balances) else None,
            "shared_cost": figure(shared.cost) if has_cost else None,
            "total_cost": figure(sum(held.cost for _, held in rows) + shared.cost) if has_cost else None,
        }

    def unshared(self) -> Json:
        """What is in no row, because its scope has no holder to share it among."""
        unshared, balances = self._unshared(), self._scopes.values()
        has_prices = any(balance.sum_of("held", *UNHELD).priced for balance in balances)
        has_cost = has_prices and all(balance.costs_known for balance in balances)
        return {
            "gpu_hours": figure(unshared.hours) if all(balance.hours_known for balance in balances) else None,
            "cost": figure(unshared.cost) if has_cost else None,
        }

    def notes(self, scope_names: Sequence[str]) -> Iterator[str]:
        unshared, same_scope = self._unshared(), f"the same {' and '.join(scope_names) or 'cluster'}"
        if hours := amount(unshared.hours):
            yield f"{hours} unheld GPU-hours are not shared out, as nobody held a card of {same_scope}."
        if cost := amount(unshared.cost):
            yield f"A cost of {cost} is not shared out, as nobody held a card of {same_scope} that has a price."
        if not all(balance.hours_known for balance in self._scopes.values()):
            yield f"Some shares are unknown: sampled history does not link holders to unheld cards of {same_scope}."

    def _unshared(self) -> Hours:
        unshared = Hours()
        for balance in self._scopes.values():
            held, unheld = balance.parts["held"], balance.sum_of(*UNHELD)
            if balance.hours_known and not held.hours:
                unshared.hours += unheld.hours
            if not held.cost:
                unshared.cost += unheld.cost
        return unshared
