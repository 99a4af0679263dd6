"""The newest readings of every node, in a number of queries that does not depend on the fleet."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterable, Mapping
from sys import intern
from typing import Any, TypeVar

from gputracker.ledger.readings import AgentState, CardReading, NodeReading
from gputracker.ledger.records import Node
from gputracker.telemetry.card_queries import HOLDERS, IDENTITY, card_in, card_queries, fresh, holder_in
from gputracker.telemetry.clusters import SeveralClustersError, require_one_cluster
from gputracker.telemetry.dcgm_names import DRIVER_LABELS, SERIAL_LABELS
from gputracker.telemetry.nodes import NODE, NodeFinder, for_all
from gputracker.telemetry.prometheus import LONG_SECONDS, SHORT_SECONDS, Labels, Prometheus
from gputracker.telemetry.signs import read_cleared_signals, read_signs

_Value = TypeVar("_Value")

_LONGEST_LABEL = 100
# A query over all cards may take one second for each this many nodes.
_NODES_PER_SECOND = 100
_IDENTITY_SPELLINGS = {
    "uuid": ("uuid", "UUID"),
    "model": ("model", "modelName"),
    "driver_version": ("driver_version", *DRIVER_LABELS),
    "cuda_version": ("cuda_version",),
    "compute_capability": ("compute_capability",),
    "serial": ("serial", *SERIAL_LABELS, "serial_number"),
    "pci_address": ("pci_bus_id",),
}
# For each label: its field, and the spellings that count in its place if a row has both.
_IDENTITY_LABELS = {
    label: (field, spellings[:position])
    for field, spellings in _IDENTITY_SPELLINGS.items()
    for position, label in enumerate(spellings)
    if label not in spellings[:position]
}
_PROBLEMS = 'gputracker_agent_source_problem{reason!="absent"}'
_HOST = {
    "agent": f"max by ({NODE},version) (timestamp(gputracker_agent_info) > time() - 90)",
    "problems": f"max by ({NODE},source,message) ({fresh(_PROBLEMS)})",
    "cpu_model": f"max by ({NODE},cpu_model,model_name) ({fresh('gputracker_host_info')} or {fresh('node_cpu_info')})",
    "memory_bytes": f"max by ({NODE}) ({fresh('gputracker_host_memory_total_bytes')})",
    "disk_bytes": f"max by ({NODE}) ({fresh('gputracker_host_disk_total_bytes')})",
}


async def all_of(work: Iterable[Coroutine[Any, Any, _Value]]) -> list[_Value]:
    """Like `gather`, but the first failure cancels the rest."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in work]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


def is_from_agent(labels: Labels) -> bool:
    """Returns whether a row is from our agent, whose rows win where a node also has another exporter."""
    return "index" in labels


async def current_readings(
    prometheus: Prometheus,
    nodes: Mapping[str, Node],
    now: float,
    last: Callable[[str], NodeReading | None] = lambda node: None,
    *,
    faulty: Mapping[str, Collection[str]] | None = None,
    since: float = 0,
) -> dict[str, NodeReading]:
    """Returns all readings or raises, since with a part missing a card would seem to have lost its holder or fault.

    Values equal to a node's `last` reading share its objects, to save memory. `faulty` has, for each signal, the nodes
    where it is part of an open fault. `since` is when the last readings were taken.
    """
    await require_one_cluster(prometheus, now)
    find = NodeFinder(nodes)
    seconds = min(LONG_SECONDS, max(SHORT_SECONDS, len(nodes) // _NODES_PER_SECOND))
    cards: defaultdict[str, dict[int, CardReading]] = defaultdict(dict)
    hosts: defaultdict[str, dict[str, tuple[Labels, float]]] = defaultdict(dict)

    async def read_cards() -> None:
        # One query after the other, so that only one large reply is in memory.
        for field, query in (card_queries() | {"identity": IDENTITY, "holders": HOLDERS}).items():
            await _read_field(field, prometheus.batches(for_all(query), now, seconds=seconds), cards, find, last)
        await read_signs(prometheus, cards, find, since, now)
        for code, names in (faulty or {}).items():
            await read_cleared_signals(
                prometheus, cards, find, code, [nodes[name] for name in names if name in nodes], now
            )

    async def read_hosts(field: str, query: str) -> None:
        async for labels, value in prometheus.rows(query, now, seconds=seconds):
            node = find(labels)
            if node and (field not in hosts[node] or _rank(labels) > _rank(hosts[node][field][0])):
                hosts[node][field] = labels, value

    await all_of([read_cards(), *(read_hosts(*query) for query in _HOST.items())])
    readings = {}
    for position, node in enumerate(cards.keys() | hosts.keys()):
        readings[node] = _node_reading(cards.pop(node, {}), hosts.pop(node, {}))
        if position % 20 == 0:
            await asyncio.sleep(0)
    return readings


async def _read_field(
    field: str,
    batches: AsyncIterator[list[tuple[Labels, float]]],
    cards: defaultdict[str, dict[int, CardReading]],
    find: NodeFinder,
    last: Callable[[str], NodeReading | None],
) -> None:
    """Adds the rows of one query to the cards."""
    read = _READERS.get(field, _read_figure)
    uuids: dict[tuple[str, int, bool], str] = {}
    async for rows in batches:
        for labels, value in rows:
            if place := card_in(labels, find):
                node, index = place
                card = cards[node].get(index) or cards[node].setdefault(index, CardReading(index))
                if field == "identity":
                    _require_one_card(uuids, place, labels)
                read(card, reading.cards.get(index) if (reading := last(node)) else None, field, labels, value)


def _require_one_card(uuids: dict[tuple[str, int, bool], str], card: tuple[str, int], labels: Labels) -> None:
    """Raises if one index of a node has two UUIDs, which reveals a second cluster that no known label names."""
    uuid = labels.get("uuid") or labels.get("UUID")
    if uuid and uuids.setdefault((*card, is_from_agent(labels)), uuid) != uuid:
        raise SeveralClustersError(f"card {card[1]} of {card[0]} has two UUIDs")


def _rank(labels: Labels) -> tuple[bool, str]:
    """Orders an agent's problems, so that the same one is reported each time and NVIDIA's comes first."""
    return labels.get("source") == "nvidia", labels.get("source", "")


def _read_figure(card: CardReading, before: CardReading | None, field: str, labels: Labels, value: float) -> None:
    if value >= 0 or field == "temperature_celsius":
        figure = int(value) if field.endswith("_bytes") else min(1.0, value) if field == "utilization" else value
        _set(card, before, field, figure, wins=is_from_agent(labels))


def _read_identity(card: CardReading, before: CardReading | None, _: str, labels: Labels, seen_at: float) -> None:
    card.seen_at = max(card.seen_at, seen_at)
    for label, (field, preferred) in _IDENTITY_LABELS.items():
        if label in labels and labels.keys().isdisjoint(preferred) and (text := labels[label].strip()[:_LONGEST_LABEL]):
            _set(card, before, field, text if field in ("uuid", "serial") else intern(text), wins=is_from_agent(labels))


def _read_holder(card: CardReading, before: CardReading | None, field: str, labels: Labels, _: float) -> None:
    namespace, name = holder_in(labels)
    _set(card, before, field, tuple(sorted({*card.holders, (intern(namespace), name)})), wins=True)


_READERS = {"identity": _read_identity, "holders": _read_holder}


def _set(card: CardReading, before: CardReading | None, field: str, value: object, *, wins: bool) -> None:
    if wins or getattr(card, field) is None:
        old = getattr(before, field, None)
        setattr(card, field, old if old == value else value)


def _node_reading(cards: Mapping[int, CardReading], host: dict[str, tuple[Labels, float]]) -> NodeReading:
    agent, port = None, ""
    if "agent" in host:
        labels, seen_at = host["agent"]
        problem_labels = host.get("problems", ({}, 0))[0]
        problem = f"{problem_labels.get('source')}: {problem_labels.get('message')}" if problem_labels else None
        agent = AgentState("Degraded" if problem else "Running", labels.get("version"), seen_at, problem)
        port = labels.get("instance", "").rpartition(":")[2]
    cpu = host.get("cpu_model", ({}, 0))[0]
    memory, disk = (int(host[field][1]) if field in host else None for field in ("memory_bytes", "disk_bytes"))
    return NodeReading(
        cards,
        agent,
        cpu.get("cpu_model") or cpu.get("model_name"),
        memory,
        disk,
        int(port) if port.isdecimal() else None,
    )
