"""Applies a question's filter to history records, which have no pools and know a model only by its name."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter, FilterField, Subject
from gputracker.ledger.catalog.catalog import BUILT_IN_CATALOG
from gputracker.ledger.facts import HoldingFact
from gputracker.ledger.identity import with_catalog_data
from gputracker.ledger.inventory import Card
from gputracker.ledger.phrases import listed

NODE_FIELDS: tuple[FilterField, ...] = ("node", "model", "pool")
_JOB_STATES = "ended, failed, or an outcome such as Running, Completed or OOMKilled"
# By node: the pools that it is in now.
NodePools = Mapping[str, Sequence[str]]


class HistoryFilter:
    def __init__(self, wanted: Filter, viewer: Viewer, pools: NodePools | None) -> None:
        self.wanted, self.viewer = wanted, viewer
        # The terms that choose nodes, and the terms that choose among the pods or the faults on those nodes.
        self.of_nodes, self.of_records = wanted.only(*NODE_FIELDS), wanted.without(*NODE_FIELDS)
        # Only a `pool` term matches pools. A search word cannot, as the command line reads no cluster for one.
        self._pools = pools or {}
        self._mixed_nodes: set[str] = set()

    @property
    def may_hide_pods(self) -> bool:
        """True if the filter could match pods that the caller may not list."""
        return not (self.viewer.sees_all_pods or any(map(self.viewer.sees, self.wanted.values("namespace"))))

    def matches_node(self, node: str, model: str) -> bool:
        if not self.of_nodes:
            return True
        subject = recorded_node_subject(node, model)._replace(pools=self._pools.get(node, ()))
        matches = self.of_nodes.matches(subject)
        if matches and len(subject.cards) > 1 and self.of_nodes.values("model"):
            self._mixed_nodes.add(node)
        return matches

    def matches_pod(self, fact: HoldingFact, states: Sequence[str]) -> bool:
        """Returns whether the caller may see the pod and it passes the filter, given the states of its job."""
        return (
            self.viewer.sees(fact.namespace)
            and (not self.of_records or self.of_records.matches(pod_subject(fact)._replace(states=states)))
            and self.matches_node(fact.node, fact.model)
        )

    def notes(self, *, is_empty: bool, states: str = _JOB_STATES) -> Iterator[str]:
        if is_empty:
            yield from self.wanted.note_on_states(states)
        existing = {pool.casefold() for pools in self._pools.values() for pool in pools}
        for pool in self.wanted.values("pool"):
            if pool in existing:
                yield f"History does not record pools: this is the history of the nodes that are in {pool} now."
            else:
                yield f"History does not record pools, and no node is known to be in a pool named {pool} now."
        if self._mixed_nodes:
            yield (
                "History does not divide a node's hours by model, so these nodes count with all of their models: "
                f"{listed(sorted(self._mixed_nodes))}."
            )


def recorded_node_subject(node: str, model: str) -> Subject:
    return Subject(nodes=(node,), cards=_cards_of(model))


def pod_subject(fact: HoldingFact) -> Subject:
    node = recorded_node_subject(fact.node, fact.model)
    return node.with_pod(fact.namespace, fact.workload, fact.pod, fact.user, fact.queue)


@lru_cache(maxsize=256)
def _cards_of(model: str) -> tuple[Card, ...]:
    """Returns a card for each of a node's models. The catalog adds the memory, which `H100 80GB` asks about."""
    return tuple(
        Card(model=name, vram_bytes=with_catalog_data(Card(model=name), BUILT_IN_CATALOG).vram_bytes)
        for name in model.split(", ")
    )
