"""Holds what is carried from one count of a node to the next, so that no restart changes the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from gputracker.ledger.faults.fault import FaultRecords
from gputracker.ledger.inventory import Inventory
from gputracker.ledger.records import PodKey

# How long the last known inventory is kept. The kubelet waits equally long for a device plugin to return.
GRACE_SECONDS = 300

# Pairs of a card's index and the share held of that card, sorted by index.
Shares = tuple[tuple[int, Fraction], ...]


@dataclass(frozen=True, slots=True)
class Checkpoint:
    node_uid: str = ""
    # The inventory as the vendors described it, without what the catalog, readings and registered GPUs add.
    inventory: Inventory = field(default_factory=Inventory)
    unhealthy: tuple[int, ...] = ()
    # Since when (Unix time) this inventory has been used in place of labels or capacity that vanished.
    missing_since: float | None = None
    shares: Mapping[PodKey, Shares] = field(default_factory=dict)
    # The pods whose cards a source has named.
    exact: frozenset[PodKey] = frozenset()
    memory: FaultRecords = field(default_factory=FaultRecords)


def effective_inventory(fresh: Inventory, checkpoint: Checkpoint, now: float) -> tuple[Inventory, float | None]:
    """Returns the inventory to count by and, if that is the checkpoint's, since when it has been used.

    The checkpoint's inventory is used for GRACE_SECONDS after labels or capacity vanish.
    """
    previous = checkpoint.inventory
    if not previous.cards or set(previous.evidence) <= set(fresh.evidence):
        return fresh, None
    # A scheme that has just taken over may read fewer labels, which is no loss. Older checkpoints name no schemes.
    if fresh.advertised and previous.schemes and not set(fresh.schemes) <= set(previous.schemes):
        return fresh, None
    since = float(int(now)) if checkpoint.missing_since is None else checkpoint.missing_since
    return (previous, since) if now < since + GRACE_SECONDS else (fresh, None)
