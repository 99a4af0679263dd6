"""A fault, and all that is remembered of a node's faults. Times are whole seconds of Unix time."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gputracker.ledger.faults.signals import Signal, signal
from gputracker.ledger.inventory import Card
from gputracker.ledger.phrases import listed

# On a GPUNode: the ids of the faults that an admin knows to be over.
RECOVERED = "gputracker.dev/recovered"
FAULT_ID = re.compile("f[0-9a-f]{7}")


class Hit(NamedTuple):
    namespace: str
    pod: str
    uid: str
    workload: str
    # It was on the node, and no source says whether it had the card.
    guess: bool


class Fault(NamedTuple):
    id: str
    start: int
    # Every signal that has been part of it, the cause first.
    signals: tuple[str, ...]
    # The indices of the cards that it concerns: one, unless it is the node's.
    cards: tuple[int, ...]
    of_node: bool = False
    # A card has failed, but the index may be another's. The identity below is never a guess.
    guess: bool = False
    # In the source's words.
    detail: str = ""
    model: str = ""
    uuid: str = ""
    serial: str = ""
    pci_address: str = ""
    driver: str = ""
    end: int | None = None
    # Why it has ended: Withdrawn, Reboot, Replaced, Admin, Momentary or NodeRemoved.
    recovery: str = ""
    pods: tuple[Hit, ...] = ()
    pods_left_out: bool = False
    # How many cards the node had, and how many of them had a UUID. A card that vanishes shifts the others' indices.
    node_cards: int = 0
    node_uuids: int = 0
    # The signals that have not been seen since a reboot.
    rebooted: tuple[str, ...] = ()
    # How often it came back at once, up to the number that makes it flapping.
    relapses: int = 0
    # These two are never written, as they change with every flap. What is tentative may be a plugin's restart.
    clear_since: int | None = None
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
    """What a source has said of a card, or of the node, and must not open another fault."""

    card: int | None
    signal: str
    # None: for as long as it goes on saying so.
    until: int | None


class Crash(NamedTuple):
    """A pod that has just failed. A fault is often seen only after it has killed the pod."""

    at: int
    hit: Hit
    cards: tuple[int, ...]


class FaultRecords(NamedTuple):
    # By their start.
    faults: tuple[Fault, ...] = ()
    boot_id: str = ""
    # When that boot was first seen. An error from before is not the running driver's.
    booted: int | None = None
    spent: tuple[SuppressedSignal, ...] = ()
    crashes: tuple[Crash, ...] = ()

    @property
    def recorded(self) -> list[Fault]:
        return [one for one in self.faults if not one.tentative]

    @property
    def down_now(self) -> list[Fault]:
        return [one for one in self.faults if one.end is None and one.is_down]


def places(fault: Fault, cards: Sequence[Card]) -> tuple[int, ...]:
    """Its cards' indices today. None is left if the card has gone from the node's count."""
    if fault.of_node:
        return tuple(at for at in fault.cards if at < len(cards))
    if fault.uuid and (found := [at for at, card in enumerate(cards) if card.uuid == fault.uuid]):
        return (found[0],)
    if len(cards) < fault.node_cards or fault.cards[0] >= len(cards):
        return ()
    if fault.uuid and cards[fault.cards[0]].uuid:
        return tuple(at for at, card in enumerate(cards) if not card.uuid)[-1:]
    return fault.cards


def is_replaced(fault: Fault, cards: Sequence[Card]) -> bool:
    if fault.of_node or not fault.uuid or len(cards) < max(fault.node_cards, fault.cards[0] + 1):
        return False
    uuids = [card.uuid for card in cards if card.uuid]
    return bool(cards[fault.cards[0]].uuid) and fault.uuid not in uuids and len(uuids) >= fault.node_uuids


def on_card(faults: Iterable[Fault], cards: Sequence[Card], index: int) -> Fault | None:
    """The card's own before the node's."""
    return min((one for one in faults if index in places(one, cards)), key=lambda one: one.of_node, default=None)
