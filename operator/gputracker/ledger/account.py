"""The account of one node: its cards, who holds them and what is free."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from gputracker.ledger.checkpoint import Checkpoint, Shares
from gputracker.ledger.faults.fault import FaultRecords
from gputracker.ledger.faults.signals import signal
from gputracker.ledger.inventory import NONE, Card, Inventory
from gputracker.ledger.records import Node, Pod, PodKey

Qos = Literal["low", "medium", "high", "critical"]


@dataclass(frozen=True, slots=True)
class Amount:
    """Cards, with the memory and the dense FP16 compute that they stand for."""

    gpus: Fraction = NONE
    vram_bytes: int | None = 0
    gflops: int | None = 0


def amount_of(
    card: Card, share: Fraction, count: int = 1, vram_bytes: int | None = None, gflops: int | None = None
) -> Amount:
    """`count` shares of a card. Memory and compute, where given, are those of one share."""
    top, bottom = share.numerator * count, share.denominator
    return Amount(
        share if count == 1 else share * count,
        card.vram_bytes and card.vram_bytes * top // bottom if vram_bytes is None else vram_bytes * count,
        card.gflops and card.gflops * top // bottom if gflops is None else gflops * count,
    )


def total_of(amounts: Iterable[Amount]) -> Amount:
    """The sum; a figure is unknown when any part of it is."""
    # Whole numbers add up many times faster than fractions.
    whole, parts = 0, NONE
    vram_bytes: int | None = 0
    gflops: int | None = 0
    for amount in amounts:
        if amount.gpus.denominator == 1:
            whole += amount.gpus.numerator
        else:
            parts += amount.gpus
        vram_bytes = None if vram_bytes is None or amount.vram_bytes is None else vram_bytes + amount.vram_bytes
        gflops = None if gflops is None or amount.gflops is None else gflops + amount.gflops
    return Amount(parts + whole, vram_bytes, gflops)


def remainder(whole: Amount, taken: Amount) -> Amount:
    """What is left, never less than nothing."""
    return Amount(
        max(NONE, whole.gpus - taken.gpus),
        None if whole.vram_bytes is None or taken.vram_bytes is None else max(0, whole.vram_bytes - taken.vram_bytes),
        None if whole.gflops is None or taken.gflops is None else max(0, whole.gflops - taken.gflops),
    )


def least(one: Amount, other: Amount) -> Amount:
    return Amount(
        min(one.gpus, other.gpus),
        None if one.vram_bytes is None or other.vram_bytes is None else min(one.vram_bytes, other.vram_bytes),
        None if one.gflops is None or other.gflops is None else min(one.gflops, other.gflops),
    )


@dataclass(frozen=True, slots=True)
class Holding:
    """The shares that one pod holds on one node."""

    pod: Pod
    request: Amount
    limit: Amount
    shares: Shares
    # A source named the cards; otherwise they are inferred.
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
    # Sorted by namespace and name.
    holdings: tuple[Holding, ...]
    # `total` and `available` count managed cards.
    total: Amount
    allocated: Amount
    available: Amount
    # What one hour of the whole node costs.
    cost_per_hour: Decimal | None
    # Sentences that say what is wrong with the GPUNode's spec.
    spec_errors: tuple[str, ...]
    # Sentences that say where the sources, pods included, disagree or cannot be read.
    doubts: tuple[str, ...]
    # Since when (Unix time) the last known inventory has stood in for labels or capacity that vanished.
    missing_since: float | None
    # The card that each GPU registered by hand stands for.
    registered: Mapping[PodKey, int]
    # A sentence that says why the node could not be counted. Nothing is available then.
    failure: str | None = None
    # False when there is no earlier account to take the holdings from either.
    holdings_known: bool = True
    # The accelerator resources, DRA drivers and signs of GPU sharing, of the node or its pods, that `failure` is about.
    uncounted: tuple[str, ...] = ()
    # The KAI reservation pods that keep a card of which no counted pod has a part.
    idle_reservations: tuple[PodKey, ...] = ()
    # A sentence, when there are cards that cannot be used as they are set up.
    broken: str | None = None
    memory: FaultRecords = field(default_factory=FaultRecords)
    # How many outages have begun lately, as far as `memory` goes back.
    recent_outages: int = 0
    # When time alone changes the account. Unix time.
    expires: float | None = None
    # The cards that would be available if the node were in service.
    out_of_service_gpus: Fraction = NONE

    @property
    def cards(self) -> tuple[Card, ...]:
        return self.inventory.cards

    @property
    def has_accelerators(self) -> bool:
        """It has cards, counted or not."""
        return bool(self.cards or self.uncounted or self.broken or self.inventory.unreadable or self.inventory.vanished)

    @property
    def has_remembered_fault(self) -> bool:
        """A card is down for a cause that the Node and its pods need not show any more."""
        signals = (signal(code) for fault in self.memory.down_now for code in fault.signals)
        return bool(self.cards and self.inventory.vanished) or any(
            one.needs_readings or one.nature == "event" for one in signals
        )

    @property
    def model(self) -> str | None:
        """The cards' model, or all of their models."""
        return ", ".join(dict.fromkeys(card.model for card in self.cards if card.model)) or None

    @property
    def checkpoint(self) -> Checkpoint:
        shares = {holding.pod.key: holding.shares for holding in self.holdings}
        exact = frozenset(holding.pod.key for holding in self.holdings if holding.exact)
        return Checkpoint(
            self.node.uid, self.discovered, self.unhealthy, self.missing_since, shares, exact, self.memory
        )

    @property
    def card_price_per_hour(self) -> float | None:
        return float(self.cost_per_hour) / len(self.cards) if self.cost_per_hour is not None and self.cards else None

    def held_by_card(self) -> list[float]:
        held = [0.0] * len(self.cards)
        for holding in self.holdings:
            for index, share in holding.shares:
                held[index] += share.numerator / share.denominator
        return held

    def holders(self, index: int) -> list[tuple[Holding, Fraction]]:
        """Who holds the card of this index, and how much of it."""
        return [(holding, share) for holding in self.holdings for at, share in holding.shares if at == index]
