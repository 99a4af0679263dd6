"""The record with which a vendor, or a way of sharing cards, is registered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gputracker.ledger.inventory import Card, Inventory, Request
from gputracker.ledger.records import Node, Pod, ResourceSlice, TaintRule
from gputracker.ledger.settings import Settings

# A function that returns whether a name belongs to a set of names.
Names = Callable[[str], bool]


def one_of(*names: str) -> Names:
    return frozenset(names).__contains__


_NO_NAME = one_of()


@dataclass(frozen=True, slots=True)
class DiscoveryInput:
    """What a node's cards are read from."""

    node: Node
    settings: Settings
    slices: Sequence[ResourceSlice] = ()
    taint_rules: Sequence[TaintRule] = ()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scheme:
    # The scheme's name. Cards that it hands out in parts have this name in `Card.scheme`.
    name: str
    # Returns the cards that the scheme finds on a node. If it finds any, its resources count as read there.
    discover: Callable[[DiscoveryInput], Inventory | None] | None = None
    # The resources with which a pod asks for cards.
    counts: Names = _NO_NAME
    # The resources that give a part's size. The scheme's scheduler evaluates them, so a node need not offer them.
    sizes: Names = _NO_NAME
    # Returns what a pod holds, or None if it does not use the scheme. If unset, a pod holds the units it requests.
    request: Callable[[Pod, Inventory], Request | None] | None = None
    # Returns whether a pod asks by annotation. `request` then applies only to a pod that was given nothing else.
    asks: Callable[[Pod], bool] | None = None
    # Returns the resource and amount that request the whole of a card which is handed out in parts.
    whole_card: Callable[[Card], tuple[str, int]] | None = None
    # Returns the annotations that request this many whole cards, for a scheme that has no such resource.
    whole_card_annotations: Callable[[int], dict[str, str]] | None = None
    # Returns the label that the scheme's scheduler needs on a node to place this pod there.
    needs_label: Callable[[Pod], str | None] | None = None
    # Records keep only the annotations that are named here.
    node_annotations: tuple[str, ...] = ()
    # The pod annotations: short words, Kubernetes quantities, and lists of cards, which may be long.
    # In the key of a quantity, `*` stands for the name of a container.
    word_annotations: tuple[str, ...] = ()
    quantity_annotations: tuple[str, ...] = ()
    listing_annotations: tuple[str, ...] = ()
    # The annotations that the scheme's scheduler treats as a request for the resource of the same name.
    resource_annotations: Names = _NO_NAME
    # Returns whether a pod uses cards on another node, through a worker pod that is counted there.
    is_remote_client: Callable[[Pod], bool] = lambda pod: False
    # The prefixes of the labels that vanish while the scheme's labeller restarts.
    label_prefixes: tuple[str, ...] = ()

    def reads(self, resource: str) -> bool:
        return self.counts(resource) or self.sizes(resource)
