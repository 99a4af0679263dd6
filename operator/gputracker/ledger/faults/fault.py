"""Defines a fault and a node's record of its faults. Times are whole seconds of Unix time."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gputracker.ledger.faults.signals import Signal, signal
from gputracker.ledger.inventory import Card
from gputracker.ledger.phrases import listed

# This GPUNode annotation lists the ids of the faults that an admin has declared over.
RECOVERED = "gputracker.dev/recovered"
FAULT_ID = re.compile("f[0-9a-f]{7}")


class Hit(NamedTuple):
    """A pod that a fault affected, or may have affected."""

    namespace: str
    pod: str
    uid: str
    workload: str
    # True if the pod was on the node, and no source reports whether it had the card.
    guess: bool


class Fault(NamedTuple):
    id: str
    start: int
    # The code of every signal that has been part of the fault. The first is the cause.
    signals: tuple[str, ...]
    # The indices of the affected cards. There is exactly one, unless `of_node` is set.
    cards: tuple[int, ...]
    of_node: bool = False
    # True if a card has failed but its index is inferred. The UUID, serial and PCI address are never inferred.
    guess: bool = False
    # The source's own description of the problem.
    detail: str = ""
    model: str = ""
    uuid: str = ""
    serial: str = ""
    pci_address: str = ""
    driver: str = ""
    end: int | None = None
    # Why the fault ended: Withdrawn, Reboot, Replaced, Admin, Momentary or NodeRemoved.
    recovery: str = ""
    pods: tuple[Hit, ...] = ()
    pods_left_out: bool = False
    # How many cards the node had, and how many of them had a UUID. A card that vanishes shifts the others' indices.
    node_cards: int = 0
    node_uuids: int = 0
    # The signals that have not been seen since a reboot.
    rebooted: tuple[str, ...] = ()
    # How often the fault returned within `FLAP_SECONDS` of ending. The count stops at `FLAPPING`.
    relapses: int = 0
    # The last two fields are never stored, because they change with every flap.
    # Since when the signals of a flapping fault have been absent.
    clear_since: int | None = None
    # True while the missing cards may only mean that the device plugin is restarting.
    tentative: bool = False

    @property
    def cause(self) -> Signal:
        return signal(self.signals[0])

    @property
    def is_down(self) -> bool:
        return self.cause.severity == "Down" and not self.tentative

    @property
    def place(self) -> str:
        return "the node" if self.of_node else "a card" if self.guess else f"card {self.cards[0]}"

    @property
    def words(self) -> str:
        return f"{self.cause.meaning} ({listed(self.signals)}{f': {self.detail}' if self.detail else ''})"


class SuppressedSignal(NamedTuple):
    """A signal of a card (or of the node, if `card` is None) that must not open another fault."""

    card: int | None
    signal: str
    # Reports up to this time are ignored. None: all are ignored, until the source stops reporting the signal.
    until: int | None


class Crash(NamedTuple):
    """A pod that has just failed. A fault is often seen only after it has killed the pod."""

    at: int
    hit: Hit
    cards: tuple[int, ...]


class FaultRecords(NamedTuple):
    # The faults, sorted by start.
    faults: tuple[Fault, ...] = ()
    boot_id: str = ""
    # When that boot was first seen. Earlier errors did not come from the running driver.
    booted: int | None = None
    spent: tuple[SuppressedSignal, ...] = ()
    crashes: tuple[Crash, ...] = ()

    @property
    def recorded(self) -> list[Fault]:
        """Returns the faults that are not tentative."""
        return [fault for fault in self.faults if not fault.tentative]

    @property
    def open_failures(self) -> list[Fault]:
        """Returns the open faults that make cards unhealthy."""
        return [fault for fault in self.faults if fault.end is None and fault.is_down]


def places(fault: Fault, cards: Sequence[Card]) -> tuple[int, ...]:
    """Returns the current indices of the fault's cards, without those that have left the node's inventory."""
    if fault.of_node:
        return tuple(index for index in fault.cards if index < len(cards))
    if fault.uuid and (matches := [index for index, card in enumerate(cards) if card.uuid == fault.uuid]):
        return (matches[0],)
    if len(cards) < fault.node_cards or fault.cards[0] >= len(cards):
        return ()
    if fault.uuid and cards[fault.cards[0]].uuid:
        # Another card now has the index, so the failed card is taken to be the last one without a UUID.
        return tuple(index for index, card in enumerate(cards) if not card.uuid)[-1:]
    return fault.cards


def is_replaced(fault: Fault, cards: Sequence[Card]) -> bool:
    """Returns whether the node has all its cards again, with another UUID in place of the failed card's."""
    if fault.of_node or not fault.uuid or len(cards) < max(fault.node_cards, fault.cards[0] + 1):
        return False
    uuids = [card.uuid for card in cards if card.uuid]
    return bool(cards[fault.cards[0]].uuid) and fault.uuid not in uuids and len(uuids) >= fault.node_uuids


def on_card(faults: Iterable[Fault], cards: Sequence[Card], index: int) -> Fault | None:
    """Returns a fault of this card. A fault of the card itself is preferred to one of the whole node."""
    affecting = (fault for fault in faults if index in places(fault, cards))
    return min(affecting, key=lambda fault: fault.of_node, default=None)
