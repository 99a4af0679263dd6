"""The newest readings of every node, in a number of queries that does not depend on the fleet."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from sys import intern
from typing import Any, TypeVar

from gputracker.ledger.readings import AgentState, CardReading, NodeReading
from gputracker.ledger.records import Node
from gputracker.telemetry.card_queries import FAULTS, HOLDERS, IDENTITY, card_queries, fresh, holder_in
from gputracker.telemetry.nodes import NODE, NodeFinder, for_all
from gputracker.telemetry.prometheus import Labels, Prometheus

_Value = TypeVar("_Value")
_Fields = dict[str, Any]

_FAULTS = {
    "lost": "The card has fallen off the bus.",
    "uncorrected_ecc": "The card has had a memory error that ECC could not correct.",
    "reset_required": "The card must be reset.",
}
_XIDS = {48: "uncorrected_ecc", 79: "lost"}
_IDENTITY_LABELS = {
    "uuid": ("uuid", "UUID"),
    "model": ("model", "modelName"),
    "driver_version": ("driver_version", "DCGM_FI_DRIVER_VERSION"),
    "cuda_version": ("cuda_version",),
    "compute_capability": ("compute_capability",),
}
_PROBLEMS = 'gputracker_agent_source_problem{reason!="absent"}'
_HOST = {
    "agent": f"max by ({NODE},version) (timestamp(gputracker_agent_info) > time() - 90)",
    "problems": f"max by ({NODE},source,message) ({fresh(_PROBLEMS)})",
    "cpu_model": f"max by ({NODE},cpu_model,model_name) ({fresh('gputracker_host_info')} or {fresh('node_cpu_info')})",
    "memory_bytes": f"max by ({NODE}) ({fresh('gputracker_host_memory_total_bytes')})",
    "disk_bytes": f"max by ({NODE}) ({fresh('gputracker_host_disk_total_bytes')})",
}


async def all_of(work: Iterable[Awaitable[_Value]]) -> list[_Value]:
    """Like `gather`, but the first failure ends the rest."""
    tasks = [asyncio.ensure_future(one) for one in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def by_card(rows: list[tuple[Labels, _Value]], find: NodeFinder) -> Iterator[tuple[str, int, Labels, _Value]]:
    """The agent's rows come last, so that they win where a node has both exporters."""
    for labels, value in sorted(rows, key=lambda row: "index" in row[0]):
        index = labels.get("index") or labels.get("gpu", "")
        if index.isdecimal() and (node := find(labels)):
            yield node, int(index), labels, value


async def current_readings(prometheus: Prometheus, nodes: Mapping[str, Node], now: float) -> dict[str, NodeReading]:
    """All or nothing: with a part missing, a card would seem to have lost its holder or its fault."""
    find = NodeFinder(nodes)
    cards: defaultdict[str, defaultdict[int, _Fields]] = defaultdict(lambda: defaultdict(dict))
    hosts: defaultdict[str, dict[str, tuple[Labels, float]]] = defaultdict(dict)

    async def read_cards(field: str, query: str) -> None:
        for node, index, labels, value in by_card(await prometheus.instant(for_all(query), now), find):
            _note(cards[node][index], field, labels, value)

    async def read_hosts(field: str, query: str) -> None:
        # Of several problems the last is kept, which is the cards' if they have one.
        rows = await prometheus.instant(query, now)
        for labels, value in sorted(rows, key=lambda row: (row[0].get("source") == "nvidia", row[0].get("source", ""))):
            if node := find(labels):
                hosts[node][field] = labels, value

    queries = card_queries() | {"identity": IDENTITY, "holders": HOLDERS, "fault": FAULTS}
    await all_of([*(read_cards(*query) for query in queries.items()), *(read_hosts(*query) for query in _HOST.items())])
    readings = {}
    for position, node in enumerate(cards.keys() | hosts.keys()):
        readings[node] = _node_reading(cards.pop(node, {}), hosts[node])
        if position % 200 == 0:
            await asyncio.sleep(0)
    return readings


def _note(card: _Fields, field: str, labels: Labels, value: float) -> None:
    if field == "identity":
        for name, spellings in _IDENTITY_LABELS.items():
            if text := next((labels[one].strip() for one in spellings if one in labels), None):
                card[name] = text if name == "uuid" else intern(text)
    elif field == "holders":
        card[field] = tuple(sorted({*card.get(field, ()), holder_in(labels)}))
    elif field == "fault":
        card[field] = _FAULTS.get(labels.get("reason") or _XIDS.get(int(value), ""), "The card has failed.")
    elif value >= 0 or field == "temperature_celsius":
        card[field] = int(value) if field.endswith("_bytes") else min(1.0, value) if field == "utilization" else value


def _node_reading(cards: Mapping[int, _Fields], host: dict[str, tuple[Labels, float]]) -> NodeReading:
    agent, port = None, ""
    if "agent" in host:
        labels, seen_at = host["agent"]
        said = host.get("problems", ({}, 0))[0]
        problem = f"{said.get('source')}: {said.get('message')}" if said else None
        agent = AgentState("Degraded" if problem else "Running", labels.get("version"), seen_at, problem)
        port = labels.get("instance", "").rpartition(":")[2]
    cpu = host.get("cpu_model", ({}, 0))[0]
    memory, disk = (int(host[field][1]) if field in host else None for field in ("memory_bytes", "disk_bytes"))
    return NodeReading(
        {index: CardReading(index, **fields) for index, fields in cards.items()},
        agent,
        cpu.get("cpu_model") or cpu.get("model_name"),
        memory,
        disk,
        int(port) if port.isdecimal() else None,
    )
