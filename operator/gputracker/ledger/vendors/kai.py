"""KAI Scheduler and Run:ai: a pod asks for its part by annotation, and a reservation pod keeps the card.

https://github.com/kai-scheduler/KAI-Scheduler/blob/main/docs/gpu-sharing/README.md
https://github.com/kai-scheduler/KAI-Scheduler/blob/main/pkg/common/resources/gpu_sharing.go
https://github.com/kai-scheduler/KAI-Scheduler/blob/main/pkg/scheduler/api/pod_info/pod_info.go
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from gputracker.ledger.inventory import NONE, WHOLE, Allocation, Card, Inventory, Request
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.sizes import MAX_CARD_BYTES, MIB
from gputracker.ledger.vendors.annotated import number_of_cards, part_of
from gputracker.ledger.vendors.scheme import Scheme

FRACTION, _MEMORY_MIB = "gpu-fraction", "gpu-memory"
_DEVICES = "gpu-fraction-num-devices"
# `*` is the name of a container. Memory is a Kubernetes quantity, and the others are fractions of a card.
_MEMORY_REQUEST = "nvidia.com/container.*.gpu-memory.request"
_MEMORY_LIMIT = "nvidia.com/container.*.gpu-memory.limit"
_FRACTION_LIMIT = "kai.scheduler/container.*.gpu-memory.portion.limit"
_COMPUTE = tuple(f"nvidia.com/container.*.gpu-compute.{name}" for name in ("request", "portion", "min-guaranteed"))
# Run:ai's dynamic MIG has the resource's name and amount in an annotation.
_MIG_ANNOTATION = re.compile(r"nvidia\.com/mig-[1-8]g\.[1-9][0-9]{0,3}gb(?:\.me)?")
_GROUP = "runai-gpu-group"
_RESERVATIONS = ("kai-resource-reservation", "runai-reservation")


class _SizeKeys(NamedTuple):
    """The keys of the annotations that decide the size of a pod's part."""

    # The keys that give each container's memory in bytes.
    container_memory: list[str]
    # `gpu-fraction` and `gpu-memory`, unless a container's request overrides them.
    pod_wide: list[str]
    compute: list[str]


def looks_like_reservation(labels: Mapping[str, str]) -> bool:
    return _GROUP in labels or labels.get("app") in _RESERVATIONS


def groups(pod: Pod) -> list[str]:
    """Returns the pod's GPU groups. It has one for each card of which KAI gave it a share."""
    return sorted({value for key, value in pod.labels.items() if key == _GROUP or key.startswith(f"{_GROUP}/")})


def reservations_without_members(
    pods: Mapping[PodKey, Pod], allocations: Mapping[PodKey, Sequence[Allocation]]
) -> tuple[PodKey, ...]:
    """Returns the reservation pods whose card none of these allocations accounts for."""
    reservations = sorted(key for key, pod in pods.items() if pod.traits.reservation)
    if not reservations:
        return ()
    parts = [part for key in allocations if _asks(pods[key]) for part in allocations[key] if part.unit is None]
    counted_groups = {part.group for part in parts}
    named = {key: its_groups for key in reservations if (its_groups := groups(pods[key]))}
    unmatched = [key for key, its_groups in named.items() if counted_groups.isdisjoint(its_groups)]
    # A reservation that names no group may keep the card of any group that has no other.
    unreserved_groups = counted_groups.difference([None], *named.values())
    unmatched += [key for key in reservations if key not in named][len(unreserved_groups) :]
    # A part that names no group lies on a reserved card too, which must not be counted twice.
    return tuple(unmatched[sum(part.count for part in parts if part.group is None) :])


def _container_keys(pod: Pod, pattern: str) -> dict[str, str]:
    """Returns the pod's annotation keys of this pattern, by the name of their container."""
    prefix, _, suffix = pattern.partition("*")
    keys = (key for key in pod.annotations if key.startswith(prefix) and key.endswith(suffix))
    return {key.removeprefix(prefix).removesuffix(suffix): key for key in keys}


def _size_keys(pod: Pod) -> _SizeKeys:
    requests = _container_keys(pod, _MEMORY_REQUEST)
    pod_wide = [] if requests else [key for key in (FRACTION, _MEMORY_MIB) if key in pod.annotations]
    # A container's limit is its request, if nothing else states one.
    memory = {} if pod_wide else _container_keys(pod, _MEMORY_LIMIT) | requests
    compute = [key for pattern in _COMPUTE for key in _container_keys(pod, pattern).values()]
    return _SizeKeys(list(memory.values()), pod_wide, compute)


def _asks(pod: Pod) -> bool:
    if FRACTION in pod.annotations or _MEMORY_MIB in pod.annotations:
        return True
    return bool(_container_keys(pod, _MEMORY_REQUEST) or _container_keys(pod, _MEMORY_LIMIT))


def _needed_label(pod: Pod) -> str | None:
    keys = _size_keys(pod)
    return "nvidia.com/gpu.memory" if keys.container_memory or _MEMORY_MIB in keys.pod_wide else None


def _request(pod: Pod, inventory: Inventory) -> Request:
    card, keys = inventory.cards[0] if inventory.cards else Card(), _size_keys(pod)
    part, doubts = part_of(pod, card, [*keys.container_memory, *keys.pod_wide, *keys.compute], partial(_part, keys))
    if part is None:
        return Request()
    count = number_of_cards(pod, _DEVICES)
    grouped = [replace(part, group=group) for group in groups(pod)[:count]]
    others = [replace(part, count=count - len(grouped))] if count > len(grouped) else []
    return Request((*grouped, *others), doubts)


def _part(keys: _SizeKeys, pod: Pod, card: Card) -> Allocation:
    """Returns the allocation for the larger of the memory share and the compute share. Its share is 0 if unknown."""
    pod_wide = {key: pod.amounts[key] for key in keys.pod_wide}
    fraction = pod_wide.get(FRACTION, NONE)
    vram_bytes = sum((pod.amounts[key] for key in keys.container_memory), pod_wide.get(_MEMORY_MIB, NONE) * MIB)
    memory_share = max(fraction, vram_bytes / card.vram_bytes if card.vram_bytes else NONE)
    if not memory_share:
        return Allocation(NONE)
    share = max([memory_share, *(pod.amounts[key] for key in keys.compute)])
    vram_bytes = vram_bytes or fraction * (card.vram_bytes or 0)
    limit_bytes = _memory_limit_bytes(pod, card)
    return Allocation(
        share,
        one_per_card=True,
        vram_bytes=int(vram_bytes) or None,
        vram_limit_bytes=limit_bytes if limit_bytes > vram_bytes else None,
    )


def _memory_limit_bytes(pod: Pod, card: Card) -> int:
    """Returns the pod's limit on card memory, or 0 if it states no limit that can be read."""

    def add_up(keys: Mapping[str, str]) -> Fraction:
        return sum((max(NONE, pod.amounts.get(key, NONE)) for key in keys.values()), NONE)

    in_bytes = add_up(_container_keys(pod, _MEMORY_REQUEST) | _container_keys(pod, _MEMORY_LIMIT))
    as_fraction = min(WHOLE, add_up(_container_keys(pod, _FRACTION_LIMIT)))
    limit_bytes = int(max(in_bytes, as_fraction * (card.vram_bytes or 0)))
    return min(limit_bytes, card.vram_bytes or MAX_CARD_BYTES)


SCHEME = Scheme(
    name="KAI",
    request=_request,
    asks=_asks,
    needs_label=_needed_label,
    word_annotations=(_DEVICES,),
    quantity_annotations=(FRACTION, _MEMORY_MIB, _MEMORY_REQUEST, _MEMORY_LIMIT, _FRACTION_LIMIT, *_COMPUTE),
    resource_annotations=lambda key: bool(_MIG_ANNOTATION.fullmatch(key)),
)
