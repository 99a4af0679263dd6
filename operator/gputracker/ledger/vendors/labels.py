"""Reads facts from a node's labels, noting what was there and what could not be read."""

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
    """What labels say of a node's cards, for a scheme that hands them out in place of their vendor's plugin."""

    card: Card
    # Physical cards.
    count: int | None = None
    # Without cards: the evidence, the doubts and the driver's versions.
    rest: Inventory = field(default_factory=Inventory)

    def inventory(self, cards: list[Card], units: Iterable[Unit], sharing: str, evidence: Iterable[str]) -> Inventory:
        seen = tuple(sorted({*self.rest.evidence, *evidence}))
        return replace(self.rest, cards=tuple(cards), units=tuple(units), sharing=sharing, evidence=seen)


class LabelReader:
    """One vendor's look at one node. An empty label counts as absent."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.doubts: list[str] = []
        self._evidence: set[str] = set()

    def text(self, fact: str, *keys: str) -> str | None:
        """The first of these labels that has a value."""
        found = self._first(fact, keys)
        return found and found[1]

    def number(self, fact: str, *keys: str) -> int | None:
        """A count above 0."""
        if (found := self._first(fact, keys)) is None:
            return None
        if not _NUMBER.fullmatch(found[1]):
            self.doubts.append(f"Label {found[0]}={found[1]} is no whole number and is ignored.")
            return None
        return int(found[1]) or None

    def memory(self, fact: str, *keys: str) -> int | None:
        """Bytes, from a number of MiB, a number of bytes or a size such as `16G`."""
        if (found := self._first(fact, keys)) is None:
            return None
        if _NUMBER.fullmatch(found[1]):
            number = int(found[1])
            size: int | None = number if number > _MOST_MIB else number * MIB
        else:
            size = card_memory_bytes(found[1])
        if size is None or size > MAX_CARD_BYTES:
            self.doubts.append(f"Label {found[0]}={found[1]} is no memory size and is ignored.")
            return None
        return size or None

    def capacity(self, resource: str) -> int:
        units = max(0, self.node.capacity.get(resource, 0))
        if units:
            self.saw("capacity")
        return units

    def saw(self, fact: str) -> None:
        self._evidence.add(fact)

    def plausible(self, cards: int, source: str) -> int:
        """The number of cards, or 0 when no machine has that many."""
        if cards <= MAX_CARDS_PER_NODE:
            return cards
        self.doubts.append(f"{source} speaks of {cards} cards, over {MAX_CARDS_PER_NODE}, and is ignored.")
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

    def _first(self, fact: str, keys: tuple[str, ...]) -> tuple[str, str] | None:
        for key in keys:
            if value := self.node.labels.get(key, "").strip():
                self.saw(fact)
                return key, value
        return None


def even_unit(resource: str, cards: range, per_card: int, *, burst: bool = False) -> Unit:
    """The unit of a resource that cuts each of these cards into equal parts."""
    return Unit(resource, Fraction(1, per_card), tuple(cards), len(cards) * per_card, burst=per_card if burst else 1)


def ceiling(amount: int, per_card: int) -> int:
    return -(-amount // per_card)
