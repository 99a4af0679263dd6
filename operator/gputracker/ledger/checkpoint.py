"""What the last account of a node leaves to the next, so that a restart of anything changes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from gputracker.ledger.faults.fault import FaultRecords
from gputracker.ledger.inventory import Inventory
from gputracker.ledger.records import PodKey

# As long as the kubelet waits for a device plugin to come back.
GRACE_SECONDS = 300

# Card index and the share held of it, by index.
Shares = tuple[tuple[int, Fraction], ...]


@dataclass(frozen=True, slots=True)
class Checkpoint:
    node_uid: str = ""
    # As the vendors described it, without what the catalog, readings and registered GPUs add.
    inventory: Inventory = field(default_factory=Inventory)
    unhealthy: tuple[int, ...] = ()
    # Since when (Unix time) the inventory has stood in for labels or capacity that vanished.
    missing_since: float | None = None
    shares: Mapping[PodKey, Shares] = field(default_factory=dict)
    # Those of the pods whose cards a source has named.
    exact: frozenset[PodKey] = frozenset()
    memory: FaultRecords = field(default_factory=FaultRecords)


def standing(fresh: Inventory, checkpoint: Checkpoint, now: float) -> tuple[Inventory, float | None]:
    """The inventory to count by, and since when it has been the remembered one."""
    known = checkpoint.inventory
    if not known.cards or set(known.evidence) <= set(fresh.evidence):
        return fresh, None
    # What a scheme that has just taken over does not read has not vanished. Older checkpoints name no schemes.
    if fresh.advertised and known.schemes and not set(fresh.schemes) <= set(known.schemes):
        return fresh, None
    since = float(int(now)) if checkpoint.missing_since is None else checkpoint.missing_since
    return (known, since) if now < since + GRACE_SECONDS else (fresh, None)
