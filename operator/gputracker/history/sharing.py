"""Shares the hours and cost of cards without a holder among the holders of the same cluster, day, node or model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gputracker.history.sums import Balance, Hours, figure, readable

# The values of those of cluster, day, node and model that a report is grouped by.
Scope = tuple[str, ...]


class Sharing:
    def __init__(self) -> None:
        # The allocated hours are those of every holder, including the pods that the report does not show.
        self.scopes: defaultdict[Scope, Balance] = defaultdict(Balance)

    def mark_unknown(self, scope: Scope) -> None:
        self.scopes[scope].costs_known = self.scopes[scope].hours_known = False

    def shares(self, rows: Sequence[tuple[Scope, Hours]]) -> tuple[float | None, float | None]:
        """Returns these rows' share of hours, in proportion to their hours, and of money, in proportion to cost."""
        shared = Hours()
        for scope, row in rows:
            to_share, allocated = self.scopes[scope].without_holder, self.scopes[scope].allocated
            shared.hours += to_share.hours * row.hours / allocated.hours if allocated.hours else 0
            shared.cost += to_share.cost * row.cost / allocated.cost if allocated.cost else 0
        balances = [self.scopes[scope] for scope, _ in rows]
        has_hours = all(balance.hours_known for balance in balances)
        has_cost = all(balance.costs_known for balance in balances) and any(row.priced for _, row in rows)
        return shared.hours if has_hours else None, shared.cost if has_cost else None

    def unshared(self) -> tuple[float | None, float | None]:
        """Returns the hours and the cost that are in no row, because their scope has no holder."""
        unshared, balances = self._sum_unshared(), self.scopes.values()
        has_hours = all(balance.hours_known for balance in balances)
        has_prices = any(balance.capacity.priced for balance in balances)
        has_cost = has_prices and all(balance.costs_known for balance in balances)
        return figure(unshared.hours) if has_hours else None, figure(unshared.cost) if has_cost else None

    def notes(self, scope_names: Sequence[str]) -> Iterator[str]:
        unshared, same_scope = self._sum_unshared(), f"the same {' and '.join(scope_names) or 'cluster'}"
        if hours := readable(unshared.hours):
            yield f"{hours} GPU-hours are not shared out, as no pod had a card of {same_scope}."
        if cost := readable(unshared.cost):
            yield f"A cost of {cost} is not shared out, as no pod had a card of {same_scope} that has a price."
        if not all(balance.hours_known for balance in self.scopes.values()):
            yield "Some shares are unknown, because sampled history does not record which nodes the pods ran on."

    def _sum_unshared(self) -> Hours:
        unshared = Hours()
        for balance in self.scopes.values():
            if balance.hours_known and not balance.allocated.hours:
                unshared.hours += balance.without_holder.hours
            if not balance.allocated.cost:
                unshared.cost += balance.without_holder.cost
        return unshared
