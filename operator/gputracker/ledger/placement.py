"""Puts each allocation on a card: the one that a source names, the one it had before, or the one it fits best."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction

from gputracker.ledger.checkpoint import Shares
from gputracker.ledger.inventory import NONE, WHOLE, Allocation
from gputracker.ledger.records import PodKey

# An allocation, the card that some of its shares lie on (None: the node has no card), and how many.
Assignment = tuple[Allocation, int | None, int]


class CardPlacement:
    def __init__(self, cards: int, preferred: Collection[int]) -> None:
        self.assignments: defaultdict[PodKey, list[Assignment]] = defaultdict(list)
        self._load = [NONE] * cards
        self._preferred = preferred
        self._groups: dict[str, int] = {}

    def place(
        self,
        allocations: Mapping[PodKey, Sequence[Allocation]],
        named: Mapping[PodKey, Sequence[int]],
        before: Mapping[PodKey, Shares],
    ) -> None:
        """Places all allocations. `named` has each pod's cards from the kubelet, and `before` its last shares."""
        waiting = [
            (key, allocation, self._place_named(key, allocation, named.get(key, ())))
            for key in allocations
            for allocation in allocations[key]
        ]
        budgets = {key: dict(before[key]) for key in allocations if key in before}
        waiting = [
            (key, allocation, self._place_as_before(key, allocation, left, budgets.get(key, {})))
            for key, allocation, left in waiting
            if left
        ]
        # Large shares are placed first, because small ones could leave no card with room for them.
        for key, allocation, left in sorted(waiting, key=lambda entry: -entry[1].share):
            self._place_best_fit(key, allocation, left)

    def _put(self, key: PodKey, allocation: Allocation, card: int | None, count: int) -> None:
        self.assignments[key].append((allocation, card, count))
        if card is not None:
            self._load[card] += allocation.share * count
            if allocation.group:
                self._groups.setdefault(allocation.group, card)

    def _place_named(self, key: PodKey, allocation: Allocation, named: Sequence[int]) -> int:
        """Places the shares on the cards that a source names. Returns how many shares are left to place."""
        if allocation.card is not None:
            self._put(key, allocation, allocation.card, allocation.count)
            return 0
        if not named:
            return allocation.count
        used = {card for _, card, _ in self.assignments[key]}
        cards = [card for card in named if allocation.unit is None or card in allocation.unit.cards] or named
        self._spread(key, allocation, allocation.count, sorted(cards, key=lambda card: card in used))
        return 0

    def _place_as_before(self, key: PodKey, allocation: Allocation, left: int, budget: dict[int, Fraction]) -> int:
        """Places shares on the cards that the pod had before. Returns how many shares are left to place."""
        for card, share in budget.items():
            if card >= len(self._load) or not self._allows(allocation, card):
                continue
            if count := min(left, self._count_fitting(allocation, min(share, WHOLE - self._load[card]), left)):
                self._put(key, allocation, card, count)
                budget[card] -= allocation.share * count
                left -= count
        return left

    def _place_best_fit(self, key: PodKey, allocation: Allocation, left: int) -> None:
        if not left:
            return
        cards = [card for card in range(len(self._load)) if self._allows(allocation, card)]
        # Parts that a pod asks for on several cards are on different ones.
        used = {card for other, card, _ in self.assignments[key] if other.unit is None}
        cards.sort(key=lambda card: (card not in self._preferred, card in used, -self._load[card]))
        for card in cards:
            if count := min(left, self._count_fitting(allocation, WHOLE - self._load[card], left)):
                self._put(key, allocation, card, count)
                if not (left := left - count):
                    return
        # More is allocated than exists, so the rest is spread over the least loaded cards.
        self._spread(key, allocation, left, sorted(cards, key=lambda card: self._load[card]) or [None])

    def _spread(self, key: PodKey, allocation: Allocation, count: int, cards: Sequence[int | None]) -> None:
        each, more = divmod(count, len(cards))
        for position, card in enumerate(cards[:count]):
            self._put(key, allocation, card, each + (position < more))

    def _allows(self, allocation: Allocation, card: int) -> bool:
        if allocation.group in self._groups:
            return card == self._groups[allocation.group]
        if allocation.group:
            return card not in self._groups.values() or len(self._groups) >= len(self._load)
        return allocation.unit is None or card in allocation.unit.cards

    @staticmethod
    def _count_fitting(allocation: Allocation, spare: Fraction, wanted: int) -> int:
        fitting = max(0, spare // allocation.share) if allocation.share else wanted
        return min(1, fitting) if allocation.one_per_card else fitting
