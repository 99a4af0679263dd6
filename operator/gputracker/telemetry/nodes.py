"""Tells which node a series is from."""

from collections.abc import Collection, Mapping

from gputracker.ledger.records import Node
from gputracker.telemetry.prometheus import Labels
from gputracker.telemetry.promql import literal, one_of

# The labels that may name a node. Newer releases of dcgm-exporter spell `hostname` in lower case.
_NAMING = ("node", "Hostname", "hostname", "kubernetes_node")
NODE = ",".join((*_NAMING, "instance"))
# VictoriaMetrics refuses a query of over 16 KiB, and a selector may yet be added.
LONGEST_QUERY = 10_000


class NodeFinder:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        # A node's name wins over another node's host name or address.
        self._names = {alias: node.name for node in nodes.values() for alias in (node.ip, node.hostname) if alias}
        self._names |= {name: name for name in nodes}

    def __call__(self, labels: Labels) -> str | None:
        for label in _NAMING:
            if label in labels and (name := self._names.get(labels[label])):
                return name
        instance = labels.get("instance", "")
        # Prometheus 3 adds no port to a target that has none, so an IPv6 address may end with its bracket.
        host = instance if instance.endswith("]") else instance.rpartition(":")[0]
        return self._names.get(instance) or self._names.get(host.strip("[]"))


def for_all(query: str) -> str:
    """Returns the query for all nodes. In our queries, `$M` marks where more label matchers may go."""
    return query.replace("$M", "")


def for_node(query: str, node: Node) -> list[str]:
    """Returns one query if that is short enough, and otherwise one for each label that may name the node."""
    whole = for_nodes(query, [node])
    return [whole] if len(whole) < LONGEST_QUERY else _by_each_label(query, [node])


def for_nodes(query: str, nodes: Collection[Node]) -> str:
    return " or ".join(f"({part})" for part in _by_each_label(query, nodes))


def _by_each_label(query: str, nodes: Collection[Node]) -> list[str]:
    names = sorted({name for node in nodes for name in (node.name, node.hostname) if name})
    hosts = [*names, *(host for node in nodes if node.ip for host in (node.ip, f"[{node.ip}]"))]
    matchers = [f"{label}=~{one_of(names)}" for label in _NAMING] + [f"instance=~{one_of(hosts, '(:[0-9]+)?')}"]
    return [query.replace("$M", matcher) for matcher in matchers]


def for_namespace(query: str, namespace: str) -> str:
    return query.replace("$M", f"namespace={literal(namespace)}")
