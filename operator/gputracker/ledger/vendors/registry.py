"""Lists every vendor and sharing scheme that is counted, and answers the questions that involve all of them."""

import fnmatch
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gputracker.ledger.inventory import Card, Inventory
from gputracker.ledger.records import Pod
from gputracker.ledger.settings import Settings
from gputracker.ledger.vendors import (
    amd,
    dra,
    fusion,
    gpushare,
    hami,
    intel,
    kai,
    koordinator,
    kubevirt,
    nvidia,
    open_gpu_share,
    sharing_signs,
    table,
    volcano,
)
from gputracker.ledger.vendors.scheme import Scheme

# If several schemes describe the same cards, the first wins. So sharing schemes come before the vendors' plugins.
SCHEMES: tuple[Scheme, ...] = (
    dra.SCHEME,
    volcano.SCHEME,
    *hami.SCHEMES,
    koordinator.SCHEME,
    gpushare.SCHEME,
    open_gpu_share.SCHEME,
    kai.SCHEME,
    fusion.SCHEME,
    kubevirt.SCHEME,
    nvidia.SCHEME,
    amd.SCHEME,
    intel.SCHEME,
    *table.SCHEMES,
)

NODE_ANNOTATIONS = frozenset(key for scheme in SCHEMES for key in scheme.node_annotations)
LISTING_ANNOTATIONS = frozenset(key for scheme in SCHEMES for key in scheme.listing_annotations)
POD_ANNOTATIONS = LISTING_ANNOTATIONS.union(
    *(scheme.word_annotations + scheme.quantity_annotations for scheme in SCHEMES)
)
LABEL_PREFIXES = tuple(prefix for scheme in SCHEMES for prefix in scheme.label_prefixes)

_BY_NAME = {scheme.name: scheme for scheme in SCHEMES}
_QUANTITY_ANNOTATION = re.compile(
    "|".join(fnmatch.translate(key) for scheme in SCHEMES for key in scheme.quantity_annotations)
)


class KeyMeaning(NamedTuple):
    """What the key of a pod's annotation or label has to do with cards."""

    # A scheme reads the annotation, so the pod's record keeps it.
    is_read: bool
    is_quantity: bool
    # The annotation is a request for the resource of the same name.
    is_resource: bool
    # The values with which the key is a sign of GPU sharing.
    sign_values: re.Pattern[str] | None


def is_read_annotation(key: str) -> bool:
    return key in POD_ANNOTATIONS or bool(_QUANTITY_ANNOTATION.match(key))


def meaning_of(key: str) -> KeyMeaning | None:
    """Returns what the key of a pod's label or annotation says about GPUs, or None if it is unrelated."""
    meaning = KeyMeaning(
        is_read=is_read_annotation(key),
        is_quantity=bool(_QUANTITY_ANNOTATION.match(key)),
        is_resource=any(scheme.resource_annotations(key) for scheme in SCHEMES),
        sign_values=sharing_signs.sign_values(key),
    )
    return meaning if any(meaning) else None


def scheme_of(card: Card) -> Scheme | None:
    """Returns the scheme that hands the card out in parts, if any."""
    return _BY_NAME.get(card.scheme or "")


@lru_cache(maxsize=1024)
def readers_of(resource: str) -> tuple[Scheme, ...]:
    return tuple(scheme for scheme in SCHEMES if scheme.reads(resource))


def is_card_resource(name: str, settings: Settings) -> bool:
    """Returns whether a pod asks for cards, or for parts of them, with this resource."""
    return any(scheme.counts(name) for scheme in readers_of(name)) or is_configured(name, settings)


def is_unit_resource(name: str, settings: Settings) -> bool:
    """Returns whether this is a device plugin's resource, each unit of which is a fixed share of a card."""
    plugins = (scheme for scheme in readers_of(name) if scheme.request is None)
    return any(scheme.counts(name) for scheme in plugins) or is_configured(name, settings)


def is_configured(name: str, settings: Settings) -> bool:
    return any(row.resource == name for row in settings.resources)


def annotation_scheme(pod: Pod) -> Scheme | None:
    """Returns the scheme whose annotations the pod uses to request cards, if any."""
    return next((scheme for scheme in SCHEMES if scheme.asks and scheme.asks(pod)), None) if pod.annotations else None


def card_asks(inventories: Iterable[Inventory], *, whole: bool) -> list[tuple[str, int]]:
    """Returns each resource and amount that requests one card on these nodes, those that reach the most cards first.

    Unless `whole` is set, a device plugin's slice of a card counts as a card. `nvidia.com/gpu` is always included.
    """
    cards: Counter[tuple[str, int]] = Counter({(nvidia.GPU, 1): 0})
    for inventory in inventories:
        for card in inventory.cards:
            if (scheme := scheme_of(card)) and scheme.whole_card:
                cards[scheme.whole_card(card)] += 1
        for unit in inventory.units:
            if unit.expected and unit.cards and not inventory.cards[unit.cards[0]].scheme:
                cards[unit.resource, 1] += len(unit.cards) if unit.share == 1 or not whole else 0
    return sorted(cards, key=lambda ask: (-cards[ask], ask[0] != nvidia.GPU, ask))
