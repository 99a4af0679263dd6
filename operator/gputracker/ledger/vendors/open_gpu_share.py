"""Alibaba's open-gpu-share: a node offers `alibabacloud.com/gpu-*`, and a pod asks under the same names.

https://github.com/alibaba/open-simulator/blob/main/pkg/type/open-gpu-share/utils/pod.go
https://github.com/hkust-adsl/kubernetes-scheduler-simulator/blob/main/pkg/type/open-gpu-share/utils/pod.go
"""

from dataclasses import replace
from fractions import Fraction

from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, WHOLE, Allocation, Card, Inventory, Request
from gputracker.ledger.records import Pod
from gputracker.ledger.sizes import MAX_CARD_BYTES, memory_unit_bytes
from gputracker.ledger.vendors import nvidia
from gputracker.ledger.vendors.labels import even_unit
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme, one_of

_NAME = "OpenGPUShare"
# On a node these are totals. On a pod they are its share of each card, as annotations or as resources.
_ASKING = _COUNT, _MILLI, _MEMORY = tuple(f"alibabacloud.com/gpu-{name}" for name in ("count", "milli", "mem"))
_MODEL, _INDEX = "alibabacloud.com/gpu-card-model", "alibabacloud.com/gpu-index"
_CARD_MILLI = 1000


def _discover(facts: DiscoveryInput) -> Inventory | None:
    count, milli, memory = (max(0, facts.node.capacity.get(name, 0)) for name in _ASKING)
    cards = count or milli // _CARD_MILLI
    if not 0 < cards <= MAX_CARDS_PER_NODE or memory // cards > MAX_CARD_BYTES:
        return None
    labels, unit = nvidia.describe(facts), memory_unit_bytes(memory // cards)
    card = replace(
        labels.card,
        model=labels.card.model or facts.node.labels.get(_MODEL) or None,
        vram_bytes=labels.card.vram_bytes or memory // cards * unit or None,
        scheme=_NAME,
        offered_vram_bytes=memory // cards * unit or None,
        memory_unit_bytes=unit if memory else 1,
    )
    units = even_unit(_COUNT, range(cards), 1) if count else even_unit(_MILLI, range(cards), _CARD_MILLI)
    return labels.inventory([card] * cards, [units], _NAME, ("capacity",))


def _asks(pod: Pod) -> bool:
    return any(key in pod.annotations for key in _ASKING)


def _request(pod: Pod, inventory: Inventory) -> Request | None:
    if not (cards := inventory.cards_of(_NAME)):
        return None
    first, card = next(iter(cards.items()))
    stated, milli, memory = (int(pod.requests.get(key) or pod.amounts.get(key, 0)) for key in _ASKING)
    unreadable = [key for key in _ASKING if key in pod.annotations and pod.amounts.get(key, -1) < 0]
    if not (stated or milli or memory or unreadable):
        return None
    count = min(MAX_CARDS_PER_NODE, max(1, stated or milli // _CARD_MILLI))
    part = None if unreadable else _part(card, milli // count if milli > _CARD_MILLI else milli, memory)
    doubt = f"Pod {pod.namespace}/{pod.name}: its share is unknown, so it counts as holding the whole card."
    part, doubts = (part, ()) if part else (Allocation(WHOLE), (doubt,))
    # 2-3-4 is a list, not a range.
    listed = [text.strip() for text in pod.annotations.get(_INDEX, "").split("-")]
    named = [first + int(text) for text in listed if len(text) < 4 and text.isdecimal() and first + int(text) in cards]
    if len(named) == count:
        return Request(tuple(replace(part, card=index) for index in named), doubts)
    return Request((replace(part, count=count, one_per_card=True),), doubts)


def _part(card: Card, milli: int, memory: int) -> Allocation | None:
    whole_bytes = card.offered_vram_bytes or card.vram_bytes
    vram_bytes = min(MAX_CARD_BYTES, memory * card.memory_unit_bytes)
    if vram_bytes and not (whole_bytes or milli):
        return None
    share = max(Fraction(milli, _CARD_MILLI), Fraction(vram_bytes, whole_bytes) if whole_bytes else Fraction(0))
    return Allocation(min(WHOLE, share) or WHOLE, vram_bytes=vram_bytes or None)


SCHEME = Scheme(
    name=_NAME,
    discover=_discover,
    counts=one_of(*_ASKING),
    sizes=one_of(*_ASKING),
    request=_request,
    asks=_asks,
    whole_card=lambda card: (_COUNT, 1),
    quantity_annotations=_ASKING,
    listing_annotations=(_INDEX,),
)
