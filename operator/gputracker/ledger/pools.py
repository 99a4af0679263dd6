"""Sums over the accounts of several nodes."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.inventory import NONE

UNKNOWN_MODEL = "unknown"


@dataclass(slots=True)
class Totals:
    """Counts only managed cards. Memory and compute are summed over the nodes where they are known."""

    nodes: int = 0
    cards: int = 0
    unhealthy: int = 0
    allocated: Fraction = NONE
    available: Fraction = NONE
    # The free cards. The other unallocated (`available`) cards are on nodes that are cordoned or not Ready.
    schedulable: Fraction = NONE
    not_ready: Fraction = NONE
    # The healthy, unallocated cards of nodes that are out of service. They are not part of `available`.
    out_of_service: Fraction = NONE
    vram_bytes: int = 0
    available_vram_bytes: int = 0
    gflops: int = 0
    available_gflops: int = 0
    # The cards whose memory or compute is unknown, and so is missing from the sums above.
    cards_without_vram: int = 0
    cards_without_gflops: int = 0
    models: Counter[str] = field(default_factory=Counter)

    @property
    def cordoned(self) -> Fraction:
        return self.available - self.schedulable - self.not_ready

    def add(self, account: NodeAccount, times: int = 1) -> None:
        """With `times` -1 this subtracts the account, so that a change to one node needs no new sum of all."""
        total, unallocated, cards = account.total, account.available, len(account.managed)
        self.nodes += times
        self.cards += times * cards
        self.unhealthy += times * sum(index in account.managed for index in account.unhealthy)
        self.allocated += times * account.allocated.gpus
        self.available += times * unallocated.gpus
        if account.node.schedulable:
            self.schedulable += times * unallocated.gpus
        elif not account.node.ready:
            self.not_ready += times * unallocated.gpus
        self.out_of_service += times * account.out_of_service_gpus
        self.vram_bytes += times * (total.vram_bytes or 0)
        self.available_vram_bytes += times * (unallocated.vram_bytes or 0)
        self.gflops += times * (total.gflops or 0)
        self.available_gflops += times * (unallocated.gflops or 0)
        self.cards_without_vram += times * cards * (total.vram_bytes is None)
        self.cards_without_gflops += times * cards * (total.gflops is None)
        for index in account.managed:
            self.models[account.cards[index].model or UNKNOWN_MODEL] += times


def summands(account: NodeAccount) -> Hashable:
    """Returns all that `Totals.add` reads of an account. Fractions are taken apart, because hashing one is slow."""
    cards, available = account.cards, account.available
    return (
        tuple([cards[index].model for index in account.managed]),
        account.unhealthy and (account.unhealthy, account.managed),
        account.node.schedulable,
        account.node.ready,
        account.allocated.gpus.as_integer_ratio(),
        available.gpus.as_integer_ratio(),
        account.out_of_service_gpus.as_integer_ratio(),
        (account.total.vram_bytes, account.total.gflops, available.vram_bytes, available.gflops),
    )


def totals(accounts: Iterable[NodeAccount]) -> Totals:
    sums = Totals()
    for account in accounts:
        sums.add(account)
    return sums


def with_own_totals(accounts: Iterable[NodeAccount]) -> Iterator[tuple[NodeAccount, Totals]]:
    """Yields each account with its own totals. Equal nodes share one Totals object, so callers must not change it."""
    known: dict[Hashable, Totals] = {}
    for account in accounts:
        if (key := summands(account)) not in known:
            known[key] = totals([account])
        yield account, known[key]


def rounded(share: Fraction | float) -> int | float:
    """Rounds a number of cards to three decimals, and returns an int if it is whole."""
    number = round(float(share), 3)
    return int(number) if number.is_integer() else number
