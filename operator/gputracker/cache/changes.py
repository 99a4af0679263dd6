"""A node's state in the cache, and the changes that the cache publishes to its subscribers."""

from dataclasses import dataclass

from gputracker.cluster.decode.wire import Key
from gputracker.ledger.account import NodeAccount
from gputracker.resources.base import Json
from gputracker.resources.kinds import Kind


@dataclass(frozen=True, slots=True)
class NodeState:
    """A node that has cards, is selected by a tracker, or has a user's GPUNode."""

    account: NodeAccount
    # The name of the node's GPUNode. It differs from the node's name only for a provisioned machine.
    gpu_node: str
    # Whether a tracker selects the node.
    tracked: bool
    # Whether the node is tracked or has a user's GPUNode. Only then do its cards get GPU objects.
    covered: bool


@dataclass(frozen=True, slots=True)
class NodeChanged:
    name: str
    before: NodeState | None
    after: NodeState | None
    # The time of the first event that caused the change. None if only readings have changed.
    since: float | None


@dataclass(frozen=True, slots=True)
class ObjectChanged:
    kind: Kind
    key: Key
    body: Json | None
    # Whether the change is the operator's own write.
    ours: bool


@dataclass(frozen=True, slots=True)
class PoolChanged:
    name: str
    only_totals: bool = False


Change = NodeChanged | ObjectChanged | PoolChanged
