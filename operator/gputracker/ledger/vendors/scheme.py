"""The record with which a vendor, or a way of sharing cards, is registered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gputracker.ledger.inventory import Card, Inventory, Request
from gputracker.ledger.records import Node, Pod, ResourceSlice, TaintRule
from gputracker.ledger.settings import Settings

# Tells whether a resource's name is one of some.
Names = Callable[[str], bool]


def one_of(*names: str) -> Names:
    return frozenset(names).__contains__


_NO_NAME = one_of()


@dataclass(frozen=True, slots=True)
class NodeFacts:
    """What a node's cards are read from."""

    node: Node
    settings: Settings
    slices: Sequence[ResourceSlice] = ()
    taint_rules: Sequence[TaintRule] = ()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scheme:
    # The cards that it hands out in parts carry this as `Card.scheme`.
    name: str
    # The cards that it finds on a node. Where it finds any, its resources count as read there.
    discover: Callable[[NodeFacts], Inventory | None] | None = None
    # The resources with which a pod asks for cards.
    counts: Names = _NO_NAME
    # The resources that say how large a part is. Its own scheduler judges them, so a node need not offer them.
    sizes: Names = _NO_NAME
    # What a pod holds; None if the scheme has no part in the pod. Without this, a pod holds the units that it requests.
    request: Callable[[Pod, Inventory], Request | None] | None = None
    # Whether a pod asks by annotation. `request` then applies only to a pod that was given nothing else.
    asks: Callable[[Pod], bool] | None = None
    # The resource, and the amount of it, with which a pod asks for the whole of a card that is handed out in parts.
    whole_card: Callable[[Card], tuple[str, int]] | None = None
    # Where no resource does that: the annotations with which a pod asks for so many whole cards.
    whole_card_annotations: Callable[[int], dict[str, str]] | None = None
    # The label that its scheduler must find on a node, to place this pod there.
    needs_label: Callable[[Pod], str | None] | None = None
    # Records keep only the annotations that are named here.
    node_annotations: tuple[str, ...] = ()
    # A pod's: short words, Kubernetes quantities, and lists of cards, which may be long.
    # In the key of a quantity, `*` stands for the name of a container.
    word_annotations: tuple[str, ...] = ()
    quantity_annotations: tuple[str, ...] = ()
    listing_annotations: tuple[str, ...] = ()
    # The annotations that its scheduler takes as a request for the resource of the same name.
    resource_annotations: Names = _NO_NAME
    # Whether a pod uses cards on another node, through a worker pod that is counted there.
    is_remote_client: Callable[[Pod], bool] = lambda pod: False
    # The labels that vanish while its labeller restarts.
    label_prefixes: tuple[str, ...] = ()

    def reads(self, resource: str) -> bool:
        return self.counts(resource) or self.sizes(resource)
