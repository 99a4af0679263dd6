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
    """Managed cards only. Memory and compute are summed over the nodes where they are known."""

    nodes: int = 0
    cards: int = 0
    unhealthy: int = 0
    allocated: Fraction = NONE
    available: Fraction = NONE
    # The available cards are of three kinds: these, those on nodes that are not Ready, and those on cordoned ones.
    schedulable: Fraction = NONE
    not_ready: Fraction = NONE
    # Working cards that nobody holds on nodes that are out of service. They are not available.
    out_of_service: Fraction = NONE
    vram_bytes: int = 0
    available_vram_bytes: int = 0
    gflops: int = 0
    available_gflops: int = 0
    # Cards that the two sums above leave out.
    cards_without_vram: int = 0
    cards_without_gflops: int = 0
    models: Counter[str] = field(default_factory=Counter)

    @property
    def cordoned(self) -> Fraction:
        return self.available - self.schedulable - self.not_ready

    def add(self, account: NodeAccount, sign: int = 1) -> None:
        """With `sign` -1 it takes the account out again, so that one change costs the same in any fleet."""
        total, free, cards = account.total, account.available, len(account.managed)
        self.nodes += sign
        self.cards += sign * cards
        self.unhealthy += sign * sum(index in account.managed for index in account.unhealthy)
        self.allocated += sign * account.allocated.gpus
        self.available += sign * free.gpus
        if account.node.schedulable:
            self.schedulable += sign * free.gpus
        elif not account.node.ready:
            self.not_ready += sign * free.gpus
        self.out_of_service += sign * account.out_of_service_gpus
        self.vram_bytes += sign * (total.vram_bytes or 0)
        self.available_vram_bytes += sign * (free.vram_bytes or 0)
        self.gflops += sign * (total.gflops or 0)
        self.available_gflops += sign * (free.gflops or 0)
        self.cards_without_vram += sign * cards * (total.vram_bytes is None)
        self.cards_without_gflops += sign * cards * (total.gflops is None)
        for index in account.managed:
            self.models[account.cards[index].model or UNKNOWN_MODEL] += sign


def totals(accounts: Iterable[NodeAccount]) -> Totals:
    found = Totals()
    for account in accounts:
        found.add(account)
    return found


def rounded(share: Fraction | float) -> int | float:
    """A number of cards as it is shown: to three decimals, and whole where it is."""
    number = round(float(share), 3)
    return int(number) if number.is_integer() else number
