"""Decides which currency the costs of a period are in. Costs are never converted, or added across currencies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gputracker.ledger.past import HistoryRecords
from gputracker.ledger.periods import Period
from gputracker.ledger.settings import Settings


@dataclass(frozen=True, slots=True)
class Currencies:
    """The currencies that the operator recorded with the prices of a period."""

    # The most recently used one comes first. Only its prices are counted.
    recorded: tuple[str, ...]
    # Some prices have no currency: gauges never have one, nor do records from before an upgrade.
    partly_unrecorded: bool

    @classmethod
    def of(cls, histories: Sequence[HistoryRecords], period: Period) -> "Currencies":
        priced = [
            (min(until, period.end), fact.currency)
            for history in histories
            for fact, until in history.nodes.items()
            if fact.price is not None and fact.since < period.end and until > period.start
        ]
        sampled_costs = (
            means.get("cost_per_hour")
            for history in histories
            for sampled in history.sampled
            for _, means in sampled.workloads
        )
        latest_first = sorted(((until, currency) for until, currency in priced if currency), reverse=True)
        return cls(
            recorded=tuple(dict.fromkeys(currency for _, currency in latest_first)),
            partly_unrecorded=any(currency is None for _, currency in priced) or any(sampled_costs),
        )

    def shown(self, configured: str | None) -> str:
        if self.recorded:
            return self.recorded[0]
        return configured or Settings().currency

    def drop_other_prices(self, history: HistoryRecords) -> HistoryRecords:
        """Returns the history without the prices that are in another currency than the one shown."""
        others = self.recorded[1:]
        if not others:
            return history
        nodes = {
            fact._replace(price=None) if fact.currency in others else fact: until
            for fact, until in history.nodes.items()
        }
        return replace(history, nodes=nodes)

    def notes(self, configured: str | None) -> Iterator[str]:
        shown = self.shown(configured)
        if configured not in (None, shown):
            yield (
                f"Costs are in {shown}, the currency that was recorded with the prices. "
                f"They are not converted to the configured currency, {configured}."
            )
        if others := ", ".join(self.recorded[1:]):
            yield (
                f"Some prices were recorded in {others}, which cannot be added to {shown}, so their hours count as "
                "unpriced. To see those costs, choose a period or a cluster that has only one currency."
            )
        if self.partly_unrecorded:
            yield (
                f"{'Some prices' if self.recorded else 'The prices'} were recorded without a currency, and are not "
                f"converted. They are shown as {shown}, which is right only if the operator's currency was {shown}."
            )
