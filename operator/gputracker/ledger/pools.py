"""Sums over the accounts of several nodes."""

from collections import Counter
from collections.abc import Iterable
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

    def add(self, account: NodeAccount, sign: int = 1) -> None:
        """Adds the account, or with `sign` -1 subtracts it, so that a change to one node needs no new sum of all."""
        total, unallocated, cards = account.total, account.available, len(account.managed)
        self.nodes += sign
        self.cards += sign * cards
        self.unhealthy += sign * sum(index in account.managed for index in account.unhealthy)
        self.allocated += sign * account.allocated.gpus
        self.available += sign * unallocated.gpus
        if account.node.schedulable:
            self.schedulable += sign * unallocated.gpus
        elif not account.node.ready:
            self.not_ready += sign * unallocated.gpus
        self.out_of_service += sign * account.out_of_service_gpus
        self.vram_bytes += sign * (total.vram_bytes or 0)
        self.available_vram_bytes += sign * (unallocated.vram_bytes or 0)
        self.gflops += sign * (total.gflops or 0)
        self.available_gflops += sign * (unallocated.gflops or 0)
        self.cards_without_vram += sign * cards * (total.vram_bytes is None)
        self.cards_without_gflops += sign * cards * (total.gflops is None)
        for index in account.managed:
            self.models[account.cards[index].model or UNKNOWN_MODEL] += sign


def totals(accounts: Iterable[NodeAccount]) -> Totals:
    sums = Totals()
    for account in accounts:
        sums.add(account)
    return sums


def rounded(share: Fraction | float) -> int | float:
    """Rounds a number of cards to three decimals, and returns an int if it is whole."""
    number = round(float(share), 3)
    return int(number) if number.is_integer() else number
