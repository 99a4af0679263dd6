"""Readings of hosts, cards and containers as points in time."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from gputracker.ledger.records import Node, PodKey
from gputracker.telemetry.card_queries import card_in, card_queries
from gputracker.telemetry.clusters import require_one_cluster
from gputracker.telemetry.current import all_of, is_from_agent
from gputracker.telemetry.host_queries import container_queries, host_queries
from gputracker.telemetry.nodes import NodeFinder, for_all, for_node
from gputracker.telemetry.prometheus import Labels, Points, Prometheus
from gputracker.telemetry.promql import one_of

SECTIONS = ("cpu", "memory", "disk", "network", "gpu", "container")
_PARTS = {"disk": ("device", "mount_point"), "network": ("interface",)}

# By time, then by field.
Timeline = dict[float, dict[str, float]]


@dataclass
class Series:
    # By node and section, then by part: a disk's device and mount point, an interface, a card's index.
    hosts: defaultdict[tuple[str, str], dict[tuple[str, ...], Timeline]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    # By pod, then by container; "" has what the pod's containers share.
    containers: defaultdict[PodKey, dict[str, Timeline]] = field(default_factory=lambda: defaultdict(dict))
    container_ids: dict[tuple[PodKey, str], str] = field(default_factory=dict)


@dataclass(frozen=True)
class QueryRange:
    start: float
    end: float
    step: float


async def read_series(
    prometheus: Prometheus,
    nodes: Mapping[str, Node],
    sections: Collection[str],
    span: QueryRange,
    only: tuple[Node, Collection[PodKey]] | None = None,
) -> Series:
    """Reads the series of every node and pod, or with `only` those of one node and these pods."""
    await require_one_cluster(prometheus, span.end, span.end - span.start + span.step)
    series, find = Series(), NodeFinder(nodes)

    async def ask(query: str) -> list[tuple[Labels, Points]]:
        return await prometheus.over(query, span.start, span.end, span.step)

    async def host(section: str, name: str, query: str) -> None:
        rows = [row for part in (for_node(query, only[0]) if only else [for_all(query)]) for row in await ask(part)]
        if section == "gpu":
            rows.sort(key=lambda row: is_from_agent(row[0]))
            parts = [(card[0], (str(card[1]),), points) for labels, points in rows if (card := card_in(labels, find))]
        else:
            named = (
                (find(labels), tuple(labels.get(label, "") for label in _PARTS.get(section, ())), points)
                for labels, points in rows
            )
            parts = [(node, part, points) for node, part, points in named if node]  # type: ignore[misc]
        for node, part, points in parts:
            _add(series.hosts[node, section].setdefault(part, {}), name, points)

    async def container(name: str, query: str) -> None:
        query = query.replace("$M", f"pod=~{one_of(sorted({pod for _, pod in only[1]}))}") if only else for_all(query)
        for labels, points in await ask(query):
            pod = labels.get("namespace", ""), labels.get("pod", "")
            if only is None or pod in only[1]:
                _add(series.containers[pod].setdefault(labels.get("container", ""), {}), name, points)
                if "name" in labels:
                    series.container_ids[pod, labels.get("container", "")] = labels["name"]

    queries = host_queries() | {"gpu": card_queries()}
    work = [host(section, *query) for section in queries if section in sections for query in queries[section].items()]
    if "container" in sections and (only is None or only[1]):
        work += [container(*query) for query in container_queries().items()]
    await all_of(work)
    return series


def _add(timeline: Timeline, name: str, points: Points) -> None:
    for at, value in points.items():
        timeline.setdefault(at, {})[name] = value
