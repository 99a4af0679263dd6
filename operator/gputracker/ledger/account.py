"""Defines the account of one node: its cards, the pods that hold them and what is unallocated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Literal

from gputracker.ledger.checkpoint import Checkpoint, Shares
from gputracker.ledger.faults.fault import FaultRecords
from gputracker.ledger.faults.signals import signal
from gputracker.ledger.inventory import NONE, Card, Inventory
from gputracker.ledger.records import Node, Pod, PodKey

Qos = Literal["low", "medium", "high", "critical"]


@dataclass(frozen=True, slots=True)
class Amount:
    """A number of cards, with their memory and their dense FP16 compute."""

    gpus: Fraction = NONE
    vram_bytes: int | None = 0
    gflops: int | None = 0
    # `gpus` as a float. It is stored because converting a Fraction is slow, and each scrape needs it for every pod.
    float_gpus: float = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "float_gpus", float(self.gpus))


def amount_of(
    card: Card, share: Fraction, count: int = 1, vram_bytes: int | None = None, gflops: int | None = None
) -> Amount:
    """Returns the amount of `count` shares of a card. `vram_bytes` and `gflops`, if given, are those of one share."""
    numerator, denominator = share.numerator * count, share.denominator
    return _shared_amount(
        numerator,
        denominator,
        card.vram_bytes and card.vram_bytes * numerator // denominator if vram_bytes is None else vram_bytes * count,
        card.gflops and card.gflops * numerator // denominator if gflops is None else gflops * count,
    )


def total_of(amounts: Iterable[Amount]) -> Amount:
    """Returns the sum. A figure of the sum is unknown if it is unknown in any amount."""
    # Whole numbers add up many times faster than fractions.
    whole, parts = 0, NONE
    vram_bytes: int | None = 0
    gflops: int | None = 0
    for amount in amounts:
        numerator, denominator = amount.gpus.as_integer_ratio()
        if denominator == 1:
            whole += numerator
        else:
            parts += amount.gpus
        vram_bytes = None if vram_bytes is None or amount.vram_bytes is None else vram_bytes + amount.vram_bytes
        gflops = None if gflops is None or amount.gflops is None else gflops + amount.gflops
    if not parts:
        return _shared_amount(whole, 1, vram_bytes, gflops)
    return _shared_amount(parts.numerator + whole * parts.denominator, parts.denominator, vram_bytes, gflops)


@lru_cache(maxsize=4096)
def _shared_amount(numerator: int, denominator: int, vram_bytes: int | None, gflops: int | None) -> Amount:
    """A fleet has few different amounts, and tens of thousands of holdings."""
    return Amount(Fraction(numerator, denominator), vram_bytes, gflops)


def remainder(whole: Amount, taken: Amount) -> Amount:
    """Returns `whole` minus `taken`, with no figure below 0."""
    return Amount(
        max(NONE, whole.gpus - taken.gpus),
        None if whole.vram_bytes is None or taken.vram_bytes is None else max(0, whole.vram_bytes - taken.vram_bytes),
        None if whole.gflops is None or taken.gflops is None else max(0, whole.gflops - taken.gflops),
    )


def least(first: Amount, second: Amount) -> Amount:
    return Amount(
        min(first.gpus, second.gpus),
        None if first.vram_bytes is None or second.vram_bytes is None else min(first.vram_bytes, second.vram_bytes),
        None if first.gflops is None or second.gflops is None else min(first.gflops, second.gflops),
    )


@dataclass(frozen=True, slots=True)
class Holding:
    """The shares that one pod holds on one node."""

    pod: Pod
    request: Amount
    limit: Amount
    shares: Shares
    # True if a source named the cards, False if they are inferred.
    exact: bool
    qos: Qos


@dataclass(frozen=True, slots=True)
class NodeAccount:
    node: Node
    inventory: Inventory
    # The inventory before the catalog, readings and registered GPUs completed its cards.
    discovered: Inventory
    # Indices of the cards that the GPUNode's spec leaves in the account.
    managed: tuple[int, ...]
    unhealthy: tuple[int, ...]
    # The holdings, sorted by namespace and name.
    holdings: tuple[Holding, ...]
    # `total` and `available` count only managed cards. `available` is the healthy amount that no pod holds.
    total: Amount
    allocated: Amount
    available: Amount
    # What one hour of the whole node costs.
    cost_per_hour: Decimal | None
    # Sentences that say what is wrong with the GPUNode's spec.
    spec_errors: tuple[str, ...]
    # Sentences that say where the sources, pods included, disagree or cannot be read.
    doubts: tuple[str, ...]
    # Since when (Unix time) the last known inventory has been used in place of labels or capacity that vanished.
    missing_since: float | None
    # The card index of each GPU that was registered by hand.
    registered: Mapping[PodKey, int]
    # A sentence that says why the node could not be counted. `available` is then 0.
    failure: str | None = None
    # False if the node could not be counted, and there is no earlier account to take the holdings from.
    holdings_known: bool = True
    # The accelerator resources, DRA drivers and signs of GPU sharing, of the node or its pods, that `failure` is about.
    uncounted: tuple[str, ...] = ()
    # The KAI reservation pods that reserve a card of which no counted pod has a share.
    idle_reservations: tuple[PodKey, ...] = ()
    # A sentence that says why misconfigured cards cannot be used, if there are any.
    misconfiguration: str | None = None
    fault_records: FaultRecords = field(default_factory=FaultRecords)
    # How many outages in `memory` began within the last `RECENT_DAYS`.
    recent_outages: int = 0
    # When (Unix time) the account must be computed again even if nothing in the cluster changes.
    expires: float | None = None
    # The cards that would be in `available` if the node were in service.
    out_of_service_gpus: Fraction = NONE
    # Each card's part of `cost_per_hour`, unless they all have the same.
    unequal_prices: tuple[Decimal, ...] = ()

    @property
    def cards(self) -> tuple[Card, ...]:
        return self.inventory.cards

    @property
    def has_accelerators(self) -> bool:
        """Returns whether the node has accelerators, counted or not."""
        return bool(
            self.cards
            or self.uncounted
            or self.misconfiguration
            or self.inventory.unreadable
            or self.inventory.vanished
        )

    @property
    def has_remembered_fault(self) -> bool:
        """Returns whether a card is unhealthy for a cause that the Node and its pods may no longer show."""
        signals = (signal(code) for fault in self.fault_records.open_failures for code in fault.signals)
        return bool(self.cards and self.inventory.vanished) or any(
            row.needs_readings or row.nature == "event" for row in signals
        )

    @property
    def model(self) -> str | None:
        """Returns the cards' model, or their models joined with commas."""
        return ", ".join({card.model: None for card in self.cards if card.model}) or None

    @property
    def checkpoint(self) -> Checkpoint:
        shares = {holding.pod.key: holding.shares for holding in self.holdings}
        exact = frozenset(holding.pod.key for holding in self.holdings if holding.exact)
        return Checkpoint(
            self.node.uid, self.discovered, self.unhealthy, self.missing_since, shares, exact, self.fault_records
        )

    @property
    def card_price_per_hour(self) -> float | None:
        return float(self.cost_per_hour) / len(self.cards) if self.cost_per_hour is not None and self.cards else None

    def allocated_by_card(self) -> list[float]:
        """Returns the allocated share of each card, by index."""
        allocated = [0.0] * len(self.cards)
        for holding in self.holdings:
            for index, share in holding.shares:
                allocated[index] += share.numerator / share.denominator
        return allocated

    def holders(self, index: int) -> list[tuple[Holding, Fraction]]:
        """Returns each holding on this card, with its share of the card."""
        return [(holding, share) for holding in self.holdings for at, share in holding.shares if at == index]
