"""Alibaba's gpushare, and ACK's form of it: a node offers its cards' memory, and a pod gets memory on one card.

https://github.com/AliyunContainerService/gpushare-scheduler-extender/blob/master/pkg/utils/pod.go
https://github.com/AliyunContainerService/gpushare-device-plugin/blob/master/pkg/gpu/nvidia/nvidia.go
"""

import json
from collections import Counter
from dataclasses import replace
from fractions import Fraction

from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, WHOLE, Allocation, Card, Inventory, Request
from gputracker.ledger.records import Pod
from gputracker.ledger.sizes import MAX_CARD_BYTES, memory_unit_bytes
from gputracker.ledger.vendors import nvidia
from gputracker.ledger.vendors.labels import UNREADABLE_JSON, even_unit
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme, one_of

_NAME = "GPUShare"
_MEMORY, _CORES = "aliyun.com/gpu-mem", "aliyun.com/gpu-core.percentage"
# This is both a node's resource, and the label with which a pod spreads its memory over several cards.
_COUNT = "aliyun.com/gpu-count"
_INDEX, _ALLOCATION = "ALIYUN_COM_GPU_MEM_IDX", "scheduler.framework.gpushare.allocation"


def _discover(facts: DiscoveryInput) -> Inventory | None:
    memory, stated = (max(0, facts.node.capacity.get(name, 0)) for name in (_MEMORY, _COUNT))
    if not (memory or stated):
        return None
    labels = nvidia.describe(facts)
    offered = stated or labels.count or 0
    if not 0 < offered <= MAX_CARDS_PER_NODE:
        return None
    count, per_card = max(offered, labels.count or 0), memory // offered
    if not per_card:
        # The count stays on the node after its plugin has gone.
        return labels.inventory([labels.card] * count, [even_unit(_MEMORY, range(count), 1)], _NAME, ())
    if (size := per_card * (unit := memory_unit_bytes(per_card))) > MAX_CARD_BYTES:
        return None
    card = replace(labels.card, vram_bytes=labels.card.vram_bytes or size, scheme=_NAME)
    card = replace(card, offered_vram_bytes=size, memory_unit_bytes=unit)
    return labels.inventory([card] * count, [even_unit(_MEMORY, range(count), per_card)], _NAME, ("capacity",))


def _request(pod: Pod, inventory: Inventory) -> Request | None:
    if not (memory := pod.requests.get(_MEMORY)):
        return None
    cards = inventory.cards_of(_NAME)
    first, card = next(iter(cards.items()))
    cores = Fraction(pod.requests.get(_CORES, 0), 100)
    try:
        named, doubts = _memory_by_card(pod, memory), []
    except UNREADABLE_JSON:
        named, doubts = {}, [f"Pod {pod.namespace}/{pod.name}: the annotation that names its card cannot be read."]
    if named:
        parts = (_part(card, Fraction(amount), cores / len(named)) for amount in named.values())
        placed = (first + index if first + index in cards else None for index in named)
        return Request(tuple(replace(part, card=index) for part, index in zip(parts, placed, strict=True)))
    spread = pod.labels.get(_COUNT, "")
    count = max(1, int(spread)) if spread.isdecimal() else 1
    return Request((replace(_part(card, Fraction(memory, count), cores / count), count=count),), tuple(doubts))


def _memory_by_card(pod: Pod, memory: int) -> dict[int, int]:
    """Returns the memory that the pod's annotations assign to it on each card, by the card's index."""
    by_card: Counter[int] = Counter()
    if text := pod.annotations.get(_ALLOCATION, "").strip():
        for container in json.loads(text).values():
            by_card.update({int(index): int(amount) for index, amount in container.items()})
    elif text := pod.annotations.get(_INDEX, "").strip():
        by_card[int(text)] = memory
    if len(by_card) > MAX_CARDS_PER_NODE or any(index < 0 or amount < 0 for index, amount in by_card.items()):
        raise ValueError("no node has such cards")
    return by_card


def _part(card: Card, memory: Fraction, cores: Fraction) -> Allocation:
    vram_bytes = min(MAX_CARD_BYTES, int(memory * card.memory_unit_bytes))
    share = max(Fraction(vram_bytes, card.offered_vram_bytes or 1), cores)
    return Allocation(min(WHOLE, share), vram_bytes=vram_bytes, one_per_card=True)


SCHEME = Scheme(
    name=_NAME,
    discover=_discover,
    counts=one_of(_MEMORY),
    sizes=one_of(_CORES, _COUNT),
    request=_request,
    whole_card=lambda card: (_MEMORY, (card.offered_vram_bytes or 0) // card.memory_unit_bytes),
    word_annotations=(_INDEX,),
    listing_annotations=(_ALLOCATION,),
)
