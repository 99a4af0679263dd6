"""Applies a question's filter to history records, which have no pools and know a model only by its name."""

from collections.abc import Iterator, Mapping, Sequence

from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter, FilterField, Subject
from gputracker.history.jobs import JOB_STATES
from gputracker.history.pricing import cards_named
from gputracker.history.records import labels_in
from gputracker.history.settling import Holder
from gputracker.ledger.faults.signals import SIGNALS
from gputracker.ledger.phrases import listed

NODE_FIELDS: tuple[FilterField, ...] = ("node", "model", "pool")
_JOB_STATES = "ended, failed, or an outcome such as Running, Completed or OOMKilled"
# The fields of a holder that each field of a filter is compared with. A job's states are found by a pod's UID.
_HOLDER_FIELDS: dict[FilterField, Sequence[str]] = {
    "namespace": ["namespace"],
    "team": ["namespace", "labels"],
    "job": ["workload"],
    "pod": ["pod"],
    "name": ["workload", "pod"],
    "person": ["person"],
    "queue": ["queue"],
    **{field: ["node", "model"] for field in NODE_FIELDS},
    "state": ["uid"],
    "word": ["namespace", "workload", "pod", "person", "queue", "labels", "node", "model"],
}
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

    @property
    def needs_job_states(self) -> bool:
        """True if it matters how a pod's job ended, or which fault hit it."""
        words = self.wanted.values("word")
        states = [state.casefold() for state in (*JOB_STATES, *(signal.code for signal in SIGNALS))]
        return bool(self.wanted.values("state")) or any(word in state for word in words for state in states)

    @property
    def holder_fields(self) -> set[str]:
        """The fields of a holder that `matches_pod` looks at."""
        fields = {name for term in self.wanted.terms for name in _HOLDER_FIELDS[term.field]}
        if self.needs_job_states:
            fields.add("uid")
        return fields if self.viewer.sees_all_pods else fields | {"namespace", "namespace_uid"}

    @property
    def namespaces(self) -> dict[str, Sequence[str]]:
        """The only namespaces whose records can match, as an argument for `ClusterReader.records`."""
        named = self.wanted.values("namespace")
        if self.viewer.namespaces is not None:
            return {"namespace": [name for name in self.viewer.namespaces if not named or name in named]}
        return {"namespace": named} if named else {}

    def matches_node(self, node: str, model: str) -> bool:
        if not self.of_nodes:
            return True
        subject = recorded_node_subject(node, model)._replace(pools=self._pools.get(node, ()))
        matches = self.of_nodes.matches(subject)
        if matches and len(subject.cards) > 1 and self.of_nodes.values("model"):
            self._mixed_nodes.add(node)
        return matches

    def matches_pod(self, holder: Holder, states: Sequence[str]) -> bool:
        """Returns whether the caller may see the pod and it passes the filter, given the states of its job."""
        return (
            self.viewer.sees_record(holder.namespace, holder.namespace_uid)
            and (not self.of_records or self.of_records.matches(pod_subject(holder)._replace(states=states)))
            and self.matches_node(holder.node, holder.model)
        )

    def notes(self, *, is_empty: bool, states: str = _JOB_STATES) -> Iterator[str]:
        if is_empty:
            yield from self.wanted.note_on_states(states)
        if is_empty and (names := self.wanted.only("namespace", "job", "name", "person", "queue", "node").terms):
            fields = " and ".join(dict.fromkeys(term.field for term in names))
            yield f"Nothing was found for that {fields}. Check the spelling, and the period."
        if is_empty and self.wanted.values("word"):
            yield "In the history, a search word does not match a pool, a zone or a rack. Try pool:NAME or node:NAME."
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
    return Subject(nodes=(node,), cards=cards_named(model))


def pod_subject(holder: Holder) -> Subject:
    node = recorded_node_subject(holder.node, holder.model)._replace(labels=labels_in(holder.labels))
    return node.with_pod(holder.namespace, holder.workload, holder.pod, holder.person, holder.queue)
