"""Reads values from a node's labels, and records which were present and which could not be read."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction

from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, Card, Inventory, Unit
from gputracker.ledger.records import Node
from gputracker.ledger.sizes import MAX_CARD_BYTES, MIB, card_memory_bytes

# What reading an annotation raises, if its JSON is broken or of another shape.
UNREADABLE_JSON = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_NUMBER = re.compile(r"[0-9]{1,18}")
# No card has 16 TiB, or less than 16 MiB: a larger number is in bytes.
_MOST_MIB = MAX_CARD_BYTES // MIB


@dataclass(frozen=True, slots=True)
class Description:
    """A node's cards according to its labels, for a scheme that replaces the vendor's device plugin."""

    card: Card
    # The number of physical cards.
    count: int | None = None
    # An inventory without cards, which carries the evidence, the doubts and the driver's versions.
    rest: Inventory = field(default_factory=Inventory)

    def inventory(self, cards: list[Card], units: Iterable[Unit], sharing: str, evidence: Iterable[str]) -> Inventory:
        combined = tuple(sorted({*self.rest.evidence, *evidence}))
        return replace(self.rest, cards=tuple(cards), units=tuple(units), sharing=sharing, evidence=combined)


class LabelReader:
    """Reads one node's labels for one vendor. An empty label counts as absent.

    Each `evidence` argument names a kind of information. It is added to `Inventory.evidence` if a label provides it.
    """

    def __init__(self, node: Node) -> None:
        self.node = node
        self.doubts: list[str] = []
        self._evidence: set[str] = set()

    def text(self, evidence: str, *keys: str) -> str | None:
        """Returns the value of the first of these labels that has one."""
        label = self._first(evidence, keys)
        return label and label[1]

    def number(self, evidence: str, *keys: str) -> int | None:
        """Returns the label's whole number, or None if it is absent, invalid or 0."""
        if (label := self._first(evidence, keys)) is None:
            return None
        if not _NUMBER.fullmatch(label[1]):
            self.doubts.append(f"Label {label[0]}={label[1]} is not a whole number and is ignored.")
            return None
        return int(label[1]) or None

    def memory(self, evidence: str, *keys: str) -> int | None:
        """Returns a size in bytes, from a label with a number of MiB, a number of bytes or a size like `16G`."""
        if (label := self._first(evidence, keys)) is None:
            return None
        if _NUMBER.fullmatch(label[1]):
            number = int(label[1])
            size: int | None = number if number > _MOST_MIB else number * MIB
        else:
            size = card_memory_bytes(label[1])
        if size is None or size > MAX_CARD_BYTES:
            self.doubts.append(f"Label {label[0]}={label[1]} is not a memory size and is ignored.")
            return None
        return size or None

    def capacity(self, resource: str) -> int:
        units = max(0, self.node.capacity.get(resource, 0))
        if units:
            self.saw("capacity")
        return units

    def capacities(self, resources: Iterable[str]) -> dict[str, int]:
        """Returns the capacity of each of these resources that the node offers."""
        return {resource: units for resource in resources if (units := self.capacity(resource))}

    def saw(self, evidence: str) -> None:
        self._evidence.add(evidence)

    def plausible(self, cards: int, source: str) -> int:
        """Returns `cards`, or records a doubt and returns 0 if no machine has that many."""
        if cards <= MAX_CARDS_PER_NODE:
            return cards
        self.doubts.append(f"{source} reports {cards} cards, over {MAX_CARDS_PER_NODE}, and is ignored.")
        return 0

    def inventory(
        self,
        cards: list[Card],
        units: list[Unit],
        sharing: str = "None",
        driver_version: str | None = None,
        cuda_version: str | None = None,
    ) -> Inventory:
        return Inventory(
            tuple(cards),
            tuple(units) if cards else (),
            sharing=sharing,
            evidence=tuple(sorted(self._evidence)),
            driver_version=driver_version,
            cuda_version=cuda_version,
            doubts=tuple(self.doubts),
        )

    def _first(self, evidence: str, keys: tuple[str, ...]) -> tuple[str, str] | None:
        for key in keys:
            if value := self.node.labels.get(key, "").strip():
                self.saw(evidence)
                return key, value
        return None


def even_unit(resource: str, cards: range, per_card: int, *, burst: bool = False) -> Unit:
    """Returns the unit of a resource that divides each of these cards into equal parts."""
    return Unit(resource, Fraction(1, per_card), tuple(cards), len(cards) * per_card, burst=per_card if burst else 1)


def ceiling(amount: int, per_card: int) -> int:
    return -(-amount // per_card)
