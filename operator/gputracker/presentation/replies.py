"""The replies of one cluster or of several to one question, and how they are put side by side."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from gputracker.ledger.errors import UserError
from gputracker.presentation.result import INCOMPLETE, Result

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Reply(Generic[_Answer]):
    answer: _Answer
    # Says where the answer is from, as in "the operator in namespace gputracker".
    source: str = ""
    # What the source could not read. The answer has its own notes.
    notes: Sequence[str] = ()
    # The time until which waits and other durations are counted.
    now: float = field(default_factory=lambda: time.time())
    # Set if the answer is about this namespace alone.
    only_namespace: str | None = None
    # True if the user could read only a part of the cluster's pods.
    is_partial: bool = False
    # False: an empty list of holders does not mean that nobody holds a card.
    knows_holders: bool = True
    # The nodes that the question names and that the cluster does not have.
    unknown_nodes: Collection[str] = ()
    # Two replies that share one of these UIDs are from the same cluster.
    uids: Collection[str] = ()


@dataclass
class Replies(Generic[_Answer]):
    # True if more than one cluster was asked for. Every row then names its cluster.
    several: bool
    by_cluster: dict[str, Reply[_Answer]] = field(default_factory=dict)
    # By cluster: why it could not be read, and why the question does not apply to it.
    missed: dict[str, str] = field(default_factory=dict)
    not_applicable: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_one(cls, answer: _Answer) -> "Replies[_Answer]":
        return cls(several=False, by_cluster={"": Reply(answer)})

    @property
    def answers(self) -> dict[str, _Answer]:
        return {name: reply.answer for name, reply in self.by_cluster.items()}

    def count_each_cluster_once(self) -> None:
        """Of two contexts for one cluster the first is kept, unless the other shows more or another namespace."""
        owners: dict[tuple[str, str | None], str] = {}
        for name, reply in sorted(
            self.by_cluster.items(), key=lambda pair: (bool(pair[1].only_namespace), pair[1].is_partial)
        ):
            keys = ((uid, namespace) for uid in reply.uids for namespace in (None, reply.only_namespace))
            if same := next(filter(None, map(owners.get, keys)), None):
                self.notes.append(f"{name} is the same cluster as {same}, and is counted once.")
                del self.by_cluster[name]
            else:
                owners |= {(uid, reply.only_namespace): name for uid in reply.uids}

    def require_an_answer(self) -> None:
        if not self.by_cluster:
            reasons = self.not_applicable | self.missed
            raise UserError("; ".join(self.named(name, why) for name, why in reasons.items()))
        first, *others = (reply.unknown_nodes for reply in self.by_cluster.values())
        if unknown := [node for node in first if all(node in nodes for nodes in others)]:
            unread = f", unless it is in {', '.join(self.missed)}" if self.missed else ""
            raise UserError(f"there is no node named {unknown[0]}{unread}")

    def named(self, cluster: str, text: str) -> str:
        return f"{cluster}: {text}" if self.several else text

    def joined(self, present: Callable[[Reply[_Answer]], Result]) -> Result:
        """Returns one table, and one list in JSON, in which every row names its cluster."""
        results = {name: present(reply) for name, reply in self.by_cluster.items()}
        first = next(iter(results.values()))
        if not self.several:
            return self.completed(first)
        widest = sorted(results.values(), key=lambda result: -len(result.columns))
        columns = list(dict.fromkeys(name for result in widest for name in result.columns))
        rows = [
            [cluster, *map(dict(zip(result.columns, row, strict=True)).get, columns)]
            for cluster, result in results.items()
            for row in result.rows
        ]

        def data() -> object:
            replies: dict[str, Any] = {cluster: result.json() for cluster, result in results.items()}
            items = [{"cluster": cluster} | item for cluster, reply in replies.items() for item in first.items(reply)]
            return next(iter(replies.values())) | {first.items_at: items} if first.items_at else items

        notes = self.merged({cluster: result.notes for cluster, result in results.items()})
        empties = self.merged({name: [result.when_empty] for name, result in results.items() if result.when_empty})
        return self.completed(
            replace(
                first, data=data, columns=["CLUSTER", *columns], rows=rows, when_empty=" ".join(empties), notes=notes
            )
        )

    def merged(self, notes: Mapping[str, Sequence[str]]) -> list[str]:
        """Puts the cluster's name before each note. A note that all clusters have appears once, without a name."""
        common = set.intersection(*map(set, notes.values())) if notes.keys() == self.by_cluster.keys() else set()
        pairs = ((cluster, note) for cluster in notes for note in notes[cluster])
        return list(dict.fromkeys(note if note in common else self.named(cluster, note) for cluster, note in pairs))

    def completed(self, result: Result) -> Result:
        """Adds to a result its sources, and which clusters are missing from it."""

        def data() -> object:
            reply = result.json()
            return reply | {"unreachable": self.missed} if self.several and isinstance(reply, dict) else reply

        notes = [
            *result.notes,
            *self.notes,
            *(f"{self.named(name, why)}." for name, why in self.not_applicable.items()),
        ]
        notes += [f"{name} is left out: {why}." for name, why in self.missed.items()]
        source = "; ".join(self.merged({name: [reply.source] for name, reply in self.by_cluster.items()}))
        status = INCOMPLETE if self.missed else result.status
        return replace(result, data=data, notes=notes, source=source, status=status)
