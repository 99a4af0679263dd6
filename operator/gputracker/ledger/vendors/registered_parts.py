"""Reads a pod's shares of the cards in a register: from its allocation annotation, or else from its requests.

https://github.com/Project-HAMi/HAMi/blob/master/pkg/device/initContainer.go
"""

from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from gputracker.ledger.inventory import WHOLE, Allocation, Card, Inventory, Request
from gputracker.ledger.records import Container, Pod, Resources
from gputracker.ledger.sizes import MAX_CARD_BYTES
from gputracker.ledger.vendors.register import ALL_CORES, Dialect, discover, figure
from gputracker.ledger.vendors.scheme import Scheme, one_of

# The limit on the parts of one pod, over all of its containers.
_MOST_PARTS = 64


class _Part(NamedTuple):
    uuid: str
    memory: int
    cores: int


def scheme_of(dialect: Dialect) -> Scheme:
    return Scheme(
        name=dialect.name,
        discover=partial(discover, dialect),
        counts=dialect.counts,
        sizes=one_of(dialect.memory, dialect.cores, *filter(None, [dialect.memory_percent]), *dialect.other_sizes),
        request=partial(_request, dialect),
        whole_card=lambda card: (dialect.count, 1),
        node_annotations=dialect.registers,
        listing_annotations=dialect.allocations,
    )


def _request(dialect: Dialect, pod: Pod, inventory: Inventory) -> Request | None:
    cards = inventory.cards_of(dialect.name)
    first = next(iter(cards.values()))
    key = next((key for key in dialect.allocations if pod.annotations.get(key, "").strip(" ;:,")), None)
    if key is None:
        return _read_requests(dialect, pod, first)
    try:
        parts = _current_parts(dialect, pod, _parse_parts(pod.annotations[key]))
    except (ValueError, LookupError):
        doubt = f"Pod {pod.namespace}/{pod.name}: annotation {key} cannot be read; its requests count instead."
        return replace(_read_requests(dialect, pod, first) or Request(), doubts=(doubt,))
    indices = {card.uuid: index for index, card in cards.items()}
    allocations = []
    for part in parts:
        card = cards.get(indices.get(part.uuid, -1), first)
        cores = Fraction(part.cores, card.offered_cores or ALL_CORES)
        allocation = _allocation(card, part.memory * card.memory_unit_bytes, cores)
        allocations.append(replace(allocation, card=indices.get(part.uuid)))
    return Request(tuple(allocations))


def _parse_parts(text: str) -> list[list[_Part]]:
    """Returns each container's parts, if it has any. `;` ends a container, `:` a card (id,type,memory,cores)."""
    containers = []
    for listed in text.split(";"):
        rows = ([field.strip() for field in entry.split(",")] for entry in listed.split(":"))
        # A MIG instance is written id[template-position].
        if parts := [_Part(row[0].partition("[")[0], figure(row[2]), figure(row[3])) for row in rows if row[0]]:
            containers.append(parts)
    if sum(map(len, containers)) > _MOST_PARTS:
        raise ValueError("too many parts")
    return containers


def _current_parts(dialect: Dialect, pod: Pod, listed: list[list[_Part]]) -> list[_Part]:
    """Returns the parts that the pod holds now.

    Init containers run one at a time, and release their parts when all of them have ended.
    """
    inits = _requesting(dialect, pod.init_containers)
    # Newer releases list init containers first, older ones not at all; only the number of entries shows which.
    if len(listed) != len(inits) + len(_requesting(dialect, pod.containers)):
        inits = []
    alone = {position for position, container in enumerate(inits) if not container.sidecar}
    running = [part for position, parts in enumerate(listed) if position not in alone for part in parts]
    if pod.initialized:
        return running
    for position in sorted(alone):
        sums = _sum_by_card(running)
        for uuid, (memory, cores) in _sum_by_card(listed[position]).items():
            if memory > sums[uuid][0] or cores > sums[uuid][1]:
                peak = _Part(uuid, max(memory, sums[uuid][0]), max(cores, sums[uuid][1]))
                running = [*(part for part in running if part.uuid != uuid), peak]
    return running


def _sum_by_card(parts: list[_Part]) -> defaultdict[str, tuple[int, int]]:
    sums: defaultdict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))
    for uuid, memory, cores in parts:
        sums[uuid] = sums[uuid][0] + memory, sums[uuid][1] + cores
    return sums


def _requesting(dialect: Dialect, containers: tuple[Container, ...]) -> list[Container]:
    return [container for container in containers if _count(dialect, container.requests)]


def _count(dialect: Dialect, requests: Resources) -> int:
    """Returns the number of cards requested. A request for memory alone means one card."""
    stated = sum(amount for name, amount in requests.items() if amount > 0 and dialect.counts(name))
    return stated or any(requests.get(name or "", 0) > 0 for name in (dialect.memory, dialect.memory_percent))


def _read_requests(dialect: Dialect, pod: Pod, card: Card) -> Request | None:
    if not _count(dialect, pod.requests):
        return None
    asking = [container.requests for container in _requesting(dialect, pod.containers)]
    if not 0 < len(asking) <= _MOST_PARTS or _requesting(dialect, pod.init_containers):
        asking = [pod.requests]
    allocations = []
    for requests in asking:
        percent = max(0, requests.get(dialect.memory_percent or "", 100))
        memory = max(0, requests.get(dialect.memory, 0)) * card.memory_unit_bytes
        cores = Fraction(requests.get(dialect.cores, 0), ALL_CORES)
        part = _allocation(card, memory or (card.offered_vram_bytes or 0) * percent // 100, cores)
        allocations.append(replace(part, count=int(_count(dialect, requests))))
    return Request(tuple(allocations))


def _allocation(card: Card, vram_bytes: int, cores: Fraction) -> Allocation:
    memory = Fraction(vram_bytes, card.offered_vram_bytes) if card.offered_vram_bytes else WHOLE
    return Allocation(min(WHOLE, max(memory, cores)), vram_bytes=min(vram_bytes, MAX_CARD_BYTES))
