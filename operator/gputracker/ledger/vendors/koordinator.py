"""Koordinator: a node offers 100 of each resource for every healthy card, and a pod asks for its total.

https://github.com/koordinator-sh/koordinator/blob/main/apis/extension/device_share.go
https://github.com/koordinator-sh/koordinator/blob/main/pkg/scheduler/plugins/deviceshare/devicehandler_gpu.go
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, NONE, WHOLE, Allocation, Card, Inventory, Request
from gputracker.ledger.records import Pod
from gputracker.ledger.sizes import MAX_CARD_BYTES
from gputracker.ledger.vendors import amd, nvidia
from gputracker.ledger.vendors.labels import UNREADABLE_JSON, Description, ceiling, even_unit
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme, one_of

_NAME = "Koordinator"
_BOTH, _CORE, _RATIO, _MEMORY = (f"koordinator.sh/gpu{end}" for end in ("", "-core", "-memory-ratio", "-memory"))
# The number of cards that a pod's total is spread over. Koordinator's code has a dot, and its manual a hyphen.
_SHARED = ("koordinator.sh/gpu.shared", "koordinator.sh/gpu-shared")
_RESOURCES = (_BOTH, _CORE, _RATIO, _MEMORY, *_SHARED)
_WHOLE = (nvidia.GPU, amd.GPU)
_ALLOCATED = "scheduling.koordinator.sh/device-allocated"
_LABEL = "node.koordinator.sh/gpu-"
_VENDORS = {"nvidia": "NVIDIA", "amd": "AMD", "huawei": "Huawei", "metax": "MetaX"}
_UNITS_PER_CARD = 100


def _discover(facts: DiscoveryInput) -> Inventory | None:
    node = facts.node
    resource = next((name for name in (_RATIO, _CORE, _BOTH) if node.capacity.get(name, 0) > 0), None)
    if resource is None or (healthy := ceiling(node.capacity[resource], _UNITS_PER_CARD)) > MAX_CARDS_PER_NODE:
        return None
    maker = node.labels.get(f"{_LABEL}vendor", "").strip().lower()
    maker = maker or ("amd" if node.capacity.get(amd.GPU) else "nvidia")
    labels = nvidia.describe(facts) if maker == "nvidia" else Description(Card(_VENDORS.get(maker, maker)))
    # A card that fails leaves the capacity, so only a label still counts it.
    count = max(healthy, labels.count or 0)
    memory = min(MAX_CARD_BYTES, max(0, node.capacity.get(_MEMORY, 0)) // healthy) or None
    card = replace(
        labels.card,
        model=labels.card.model or node.labels.get(f"{_LABEL}model") or None,
        vram_bytes=memory or labels.card.vram_bytes,
        scheme=_NAME,
    )
    unit = even_unit(resource, range(count), _UNITS_PER_CARD)
    if node.capacity.get(nvidia.GPU) == count and 0 < node.allocatable.get(nvidia.GPU, 0) < healthy:
        # NVIDIA's plugin offers the same cards, and knows of a failure that Koordinator does not.
        unit = even_unit(nvidia.GPU, range(count), 1)
    return labels.inventory([card] * count, [unit], _NAME, ("capacity",))


def _request(pod: Pod, inventory: Inventory) -> Request | None:
    asked = pod.requests
    if not any(name in asked for name in (*_RESOURCES, *_WHOLE)):
        return None
    cards = inventory.cards_of(_NAME)
    first, card = next(iter(cards.items()))
    part, doubts = _part(asked, card), []
    if not part.share:
        part = replace(part, share=WHOLE)
        doubts.append(f"Pod {pod.namespace}/{pod.name}: its share is unknown, so it counts as holding the whole card.")
    try:
        devices = json.loads(pod.annotations.get(_ALLOCATED) or "{}").get("gpu", ())
        minors = [int(device.get("minor", 0)) for device in devices]
    except UNREADABLE_JSON:
        minors = []
        doubts.append(f"Pod {pod.namespace}/{pod.name}: annotation {_ALLOCATED} cannot be read.")
    named = [first + minor for minor in minors if first + minor in cards]
    if len(named) == part.count:
        return Request(tuple(replace(part, count=1, card=index) for index in named), tuple(doubts))
    return Request((part,), tuple(doubts))


def _part(asked: Mapping[str, int], card: Card) -> Allocation:
    """Returns the pod's allocation: an equal share of each of its cards."""
    both = asked.get(_BOTH) or sum(asked.get(name, 0) for name in _WHOLE) * _UNITS_PER_CARD
    percent = max(both, asked.get(_CORE, 0), asked.get(_RATIO, 0))
    count = next(filter(None, map(asked.get, _SHARED)), 0) or max(1, ceiling(percent, _UNITS_PER_CARD))
    vram_bytes = min(MAX_CARD_BYTES, asked.get(_MEMORY, 0) // count) or None
    if vram_bytes is None and card.vram_bytes and _RATIO in asked:
        vram_bytes = card.vram_bytes * min(_UNITS_PER_CARD * count, asked[_RATIO]) // (_UNITS_PER_CARD * count)
    memory = Fraction(vram_bytes, card.vram_bytes) if vram_bytes and card.vram_bytes else NONE
    share = min(WHOLE, max(memory, Fraction(percent, _UNITS_PER_CARD * count)))
    return Allocation(share, count, vram_bytes=vram_bytes, one_per_card=True)


SCHEME = Scheme(
    name=_NAME,
    discover=_discover,
    counts=one_of(*_RESOURCES, *_WHOLE),
    sizes=one_of(*_RESOURCES),
    request=_request,
    whole_card=lambda card: (_RATIO, _UNITS_PER_CARD),
    listing_annotations=(_ALLOCATED,),
    label_prefixes=(_LABEL,),
)
