"""What each workload holds, uses and costs at one moment."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gputracker.ledger.account import Holding, NodeAccount
from gputracker.ledger.readings import NodeReading, reading_of
from gputracker.ledger.records import Pod

IDLE_LOAD = 0.05
MOST_WORKLOADS = 5000
OTHER = "(other)"
MEASURES = {
    "held_gpus": "The cards that are allocated to a job.",
    "measured_gpus": "The allocated cards that have a reading of their load.",
    "used_gpus": "The measured cards, weighted by their load.",
    "priced_gpus": "The allocated cards whose node has a price.",
    "cost_per_hour": "The hourly cost of the allocated cards that have a price.",
    "idle_cost_per_hour": "The part of the hourly cost that measured cards spend idle.",
}


@functools.lru_cache(maxsize=256)
def label_name(pod_label: str) -> str:
    """Returns the name of the series label for a pod label, spelled as kube-state-metrics does."""
    return "label_" + re.sub(r"[^A-Za-z0-9_]", "_", pod_label)


def usage_by_workload(
    accounts: Iterable[NodeAccount], readings: Mapping[str, NodeReading], labels: Sequence[str]
) -> dict[tuple[str, ...], dict[str, float]]:
    """Adds up the measures by namespace, job and the values of `labels`. An unknown measure is left out."""
    by_workload: dict[tuple[str, ...], dict[str, float]] = {}
    blanks = ["" for _ in labels]
    for _, holding, usage, _ in holdings_with_usage(accounts, readings):
        pod = holding.pod
        key = (pod.namespace, str(pod.workload), *map(pod.labels.get, labels, blanks))
        if (sums := by_workload.get(key)) is None:
            sums = by_workload.setdefault(key if len(by_workload) < MOST_WORKLOADS else (OTHER, OTHER, *blanks), {})
        for name, value in usage.items():
            sums[name] = sums.get(name, 0) + value
    return by_workload


class HoldingUse(NamedTuple):
    account: NodeAccount
    holding: Holding
    usage: dict[str, float]
    # The `busy_parts` of the node's cards.
    busy: Mapping[int, float]

    @property
    def measured_gpus(self) -> float:
        return self.usage.get("measured_gpus", 0)

    @property
    def used_gpus(self) -> float:
        return self.usage.get("used_gpus", 0)

    @property
    def is_idle(self) -> bool:
        """True if each of the pod's cards has a reading, and none of them shows work."""
        return bool(self.measured_gpus) and self.has_all_readings and not self.is_busy

    @property
    def is_busy(self) -> bool:
        """True if the newest reading of any of the pod's cards shows work."""
        loads = (self.busy.get(index, 0) for index, _ in self.holding.shares)
        return bool(self.measured_gpus) and not all(map(is_idle, loads))

    def is_card_idle(self, index: int) -> bool:
        return index in self.busy and is_idle(self.busy[index])

    @property
    def has_all_readings(self) -> bool:
        return bool(self.holding.shares) and all(index in self.busy for index, _ in self.holding.shares)

    @property
    def is_card_load(self) -> bool:
        """True if the load was measured on a card that other pods may use too."""
        if "used_gpus" not in self.usage or not _shares_cards(self.holding):
            return False
        its_cards = {index for index, _ in self.holding.shares}
        return any(
            not (self.holding.exact and other.exact) or its_cards.intersection(dict(other.shares))
            for other in self.account.holdings
            if other is not self.holding
        )


def holdings_with_usage(accounts: Iterable[NodeAccount], readings: Mapping[str, NodeReading]) -> Iterator[HoldingUse]:
    for account in accounts:
        busy = busy_parts(account, readings.get(account.node.name))
        for holding in account.holdings:
            yield HoldingUse(account, holding, holding_usage(account, holding, busy), busy)


def is_idle(load: float) -> bool:
    """`load` is from 0 to 1."""
    return load < IDLE_LOAD


def card_loads(account: NodeAccount, reading: NodeReading | None) -> dict[int, float]:
    """Returns the load, from 0 to 1, of each card that has a reading."""
    return {
        index: seen.utilization
        for index, card in enumerate(account.cards if reading else ())
        if (seen := reading_of(index, card, reading)) and seen.utilization is not None
    }


def used_of(held: float, load: float) -> float:
    """Returns the used cards: the load, but never more than is allocated."""
    return min(held, load)


def node_used(account: NodeAccount, reading: NodeReading | None) -> float | None:
    if not (loads := card_loads(account, reading)):
        return None
    if not all(holding.exact for holding in account.holdings):  # The busy cards may not be those that were guessed.
        return used_of(account.allocated.float_gpus, sum(loads.values()))
    held = account.allocated_by_card()
    return sum(used_of(held[index], load) for index, load in loads.items())


def busy_parts(account: NodeAccount, reading: NodeReading | None) -> dict[int, float]:
    """Returns, for each allocated card with a reading, how much of its allocated part is used.

    A card reports one load for all of its holders, so they are assumed to be equally busy.
    """
    loads = card_loads(account, reading)
    held = [min(1.0, share) for share in account.allocated_by_card()] if loads else []
    return {index: used_of(held[index], load) / held[index] for index, load in loads.items() if held[index]}


def holding_usage(account: NodeAccount, holding: Holding, busy: Mapping[int, float]) -> dict[str, float]:
    held = holding.request.float_gpus
    usage = {"held_gpus": held}
    measured, used, has_reading = 0.0, 0.0, False
    for index, share in holding.shares:
        if index in busy:
            cards = share.numerator / share.denominator
            measured += cards
            used += cards * busy[index]
            has_reading = True
    if has_reading and (holding.exact or _any_card_would_do(account, holding, busy)):
        usage["measured_gpus"], usage["used_gpus"] = measured, used
    if (price := account.card_price_per_hour) is not None:
        usage |= {"priced_gpus": held, "cost_per_hour": held * price}
        if "used_gpus" in usage:
            usage["idle_cost_per_hour"] = (usage["measured_gpus"] - usage["used_gpus"]) * price
    return usage


def memory_by_pod(account: NodeAccount, reading: NodeReading) -> Iterator[tuple[Pod, int]]:
    """Yields each pod with the memory used on its fullest card. Pods that share a card are left out."""
    holders = Counter(index for holding in account.holdings for index, _ in holding.shares)
    for holding in account.holdings:
        cards = [index for index, _ in holding.shares]
        if holding.exact and all(holders[index] == 1 for index in cards):
            card_readings = (reading_of(index, account.cards[index], reading) for index in cards)
            if used := [card.vram_used_bytes for card in card_readings if card and card.vram_used_bytes is not None]:
                yield holding.pod, max(used)


def _any_card_would_do(account: NodeAccount, holding: Holding, busy: Mapping[int, float]) -> bool:
    """Returns whether the pod's load is the same whichever cards it has, so that a wrong guess does no harm."""
    if len(account.cards) == 1 or (len(account.holdings) == 1 and account.allocated.gpus == len(account.cards)):
        return True
    all_alike = len(busy) == len(account.cards) and max(busy.values()) - min(busy.values()) < IDLE_LOAD
    return all_alike and _shares_cards(holding)


def _shares_cards(holding: Holding) -> bool:
    return any(share < 1 for _, share in holding.shares) or holding.request.gpus != len(holding.shares)


def sharers(accounts: Iterable[NodeAccount]) -> Iterator[tuple[Pod, list[tuple[str, int]]]]:
    """Yields each pod that holds part of a card, with the cards that it may be on."""
    for account in accounts:
        for holding in account.holdings:
            cards = [index for index, _ in holding.shares] if holding.exact else range(len(account.cards))
            if _shares_cards(holding):
                yield holding.pod, [(account.node.name, index) for index in cards]


def holders_of_several_cards(accounts: Iterable[NodeAccount]) -> Iterator[tuple[Pod, list[tuple[str, int]]]]:
    """Yields each pod that has more than one whole card, with those cards, if it is known which they are."""
    for account in accounts:
        for holding in account.holdings:
            if holding.exact and len(holding.shares) > 1 and not _shares_cards(holding):
                yield holding.pod, [(account.node.name, index) for index, _ in holding.shares]
