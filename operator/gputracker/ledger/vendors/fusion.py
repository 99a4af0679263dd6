"""TensorFusion: a worker pod asks for its part by annotation, with NVIDIA's device plugin or without it.

https://github.com/NexusGPU/tensor-fusion/blob/main/pkg/constants/constants.go
"""

import re
from dataclasses import replace
from fractions import Fraction

from gputracker.ledger.inventory import NONE, WHOLE, Allocation, Card, Inventory, Request
from gputracker.ledger.records import Pod
from gputracker.ledger.vendors import nvidia
from gputracker.ledger.vendors.annotated import number_of_cards, part_of
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme

_NAME = "TensorFusion"
_PREFIX = "tensor-fusion.ai/"
_AMOUNTS = ("vram", "tflops", "compute-percent")
_ASKING = _VRAM, _TFLOPS, _PERCENT = tuple(f"{_PREFIX}{name}-request" for name in _AMOUNTS)
_LIMITS = _VRAM_LIMIT, _TFLOPS_LIMIT, _PERCENT_LIMIT = tuple(f"{_PREFIX}{name}-limit" for name in _AMOUNTS)
_COUNT, _IDS, _ISOLATION, QOS = (f"{_PREFIX}{name}" for name in ("gpu-count", "gpu-ids", "isolation", "qos"))
# The index resources only signal to the hypervisor which pod is starting. Their amounts say nothing about cards.
_FUSION_RESOURCE = re.compile(r"tensor-fusion\.ai/(?:index(?:_[0-9a-f])?|tflops|vram)")


def _is_fusion_resource(resource: str) -> bool:
    return bool(_FUSION_RESOURCE.fullmatch(resource))


def _discover(facts: DiscoveryInput) -> Inventory | None:
    node = facts.node
    resources = [
        name
        for name, amount in node.capacity.items()
        if name.startswith(_PREFIX) and amount and _is_fusion_resource(name)
    ]
    if not resources:
        return None
    if any(amount and nvidia.counts(name) for name, amount in node.allocatable.items()):
        return nvidia.discover(facts)
    labels = nvidia.describe(facts)
    stopped = not any(node.allocatable.get(name) for name in resources)
    cards = [replace(labels.card, scheme=_NAME, failed=stopped)] * (labels.count or 0)
    return labels.inventory(cards, (), _NAME, ("capacity",)) if cards else None


def _is_client(pod: Pod) -> bool:
    """Returns whether the pod is a client, whose annotations are copied to a worker pod on the card's node."""
    return pod.labels.get(f"{_PREFIX}component") == "client"


def _asks(pod: Pod) -> bool:
    if _is_client(pod):
        return False
    return _takes_whole_cards(pod) or any(key in pod.annotations for key in _ASKING)


def _takes_whole_cards(pod: Pod) -> bool:
    """Returns whether the pod gets whole cards.

    The isolation `shared` means none. Releases that number their index resources give such a pod whole cards.
    """
    if pod.annotations.get(_ISOLATION, "").strip().lower() != "shared":
        return False
    return any(name.startswith(f"{_PREFIX}index_") for name in pod.requests) or not any(map(pod.amounts.get, _ASKING))


def _request(pod: Pod, inventory: Inventory) -> Request | None:
    if not _asks(pod):
        return None
    uuids = {card.uuid.lower(): index for index, card in enumerate(inventory.cards) if card.uuid}
    listed = dict.fromkeys(text.strip().lower() for text in pod.annotations.get(_IDS, "").split(","))
    named = [uuids[uuid] for uuid in listed if uuid in uuids]
    card = inventory.cards[named[0] if named else 0] if inventory.cards else Card()
    whole = Allocation(WHOLE, one_per_card=True), ()
    part, doubts = whole if _takes_whole_cards(pod) else part_of(pod, card, _ASKING, _part)
    if part is None:
        return Request()
    if named:
        return Request(tuple(replace(part, card=index) for index in named), doubts)
    return Request((replace(part, count=number_of_cards(pod, _COUNT)),), doubts)


def _part(pod: Pod, card: Card) -> Allocation:
    amounts = {key: amount for key, amount in pod.amounts.items() if amount > 0}
    vram, gflops = amounts.get(_VRAM), _gflops(amounts, _TFLOPS, _PERCENT, card)
    share = max(
        amounts.get(_PERCENT, NONE) / 100,
        vram / card.vram_bytes if vram and card.vram_bytes else NONE,
        Fraction(gflops, card.gflops) if gflops and card.gflops else NONE,
    )
    return Allocation(
        share,
        one_per_card=True,
        vram_bytes=int(vram) if vram else None,
        gflops=gflops,
        vram_limit_bytes=int(amounts.get(_VRAM_LIMIT, 0)) or None,
        gflops_limit=_gflops(amounts, _TFLOPS_LIMIT, _PERCENT_LIMIT, card),
    )


def _gflops(amounts: dict[str, Fraction], tflops: str, percent: str, card: Card) -> int | None:
    return int(amounts.get(tflops, NONE) * 1000 or amounts.get(percent, NONE) * (card.gflops or 0) / 100) or None


SCHEME = Scheme(
    name=_NAME,
    discover=_discover,
    counts=nvidia.counts,
    sizes=_is_fusion_resource,
    request=_request,
    asks=_asks,
    is_remote_client=_is_client,
    whole_card_annotations=lambda count: {_PERCENT: "100", _COUNT: str(count)},
    word_annotations=(_COUNT, _ISOLATION, QOS),
    quantity_annotations=(*_ASKING, *_LIMITS),
    listing_annotations=(_IDS,),
)
