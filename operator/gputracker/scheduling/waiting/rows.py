"""One thing that waits, and the jobs that such things make up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gputracker.ledger.phrases import counted, listed, sentences, timestamp
from gputracker.ledger.records import Workload
from gputracker.scheduling.queues.system import QuotaHolder

_MOST_HOLDERS, _MOST_NAMED = 10, 3
_IN_BRIEF = {
    "Queued": "Its queue holds it back.",
    "Quota": "A quota of its namespace refuses its pods.",
    "Refused": "The API server refuses its pods.",
    "Suspended": "It is suspended.",
    "Gated": "It has a scheduling gate.",
    "Gang": "Its pods start only together, and not all of them have room.",
    "Fragmented": "Enough cards are free, but not in one place.",
    "InsufficientGPU": "Too few cards are free where it may run.",
    "InsufficientCPU": "Too little CPU is free where it may run.",
    "InsufficientMemory": "Too little memory is free where it may run.",
    "RolloutBlocked": "The old pod of its own Deployment holds the cards.",
    "PluginMissing": "A node has the cards, but no device plugin offers them.",
    "TooLarge": "No node could hold it, even when empty.",
    "UnknownResource": "No node offers a resource that it asks for.",
    "Taint": "The nodes that could hold it have a taint that it does not tolerate.",
    "NodeSelector": "It selects none of the nodes that could hold it.",
    "Unschedulable": "The nodes that could hold it are cordoned or not Ready.",
    "Affinity": "Its rules about other pods keep it from the nodes that have room.",
    "Volume": "A volume keeps it from the nodes that have room.",
    "Claim": "A ResourceClaim keeps it from the nodes that have room.",
    "NotStarted": "It has a node, but has not started.",
    "Rejected": "Its node has rejected it.",
    "Other": "Nothing that was judged explains it: see `kubectl describe pod`.",
}


@dataclass(frozen=True, slots=True)
class Waiting:
    """A pod, or a job that has none."""

    namespace: str
    name: str
    kind: str
    workload: Workload
    reason: str
    # It names nothing of another namespace.
    cause: str
    gpus: float | None = None
    # Unix time.
    since: float | None = None
    queue: str | None = None
    ahead: int | None = None
    holders: Sequence[QuotaHolder] = ()
    free_at: float | None = None

    def seen_from(self, namespace: str) -> "Waiting":
        """For someone who may not know who else holds cards."""
        return replace(self, holders=[one for one in self.holders if one.namespace == namespace])

    def in_brief(self) -> "Waiting":
        """For someone who may not know of nodes either."""
        return replace(self, cause=_IN_BRIEF.get(self.reason, ""), holders=(), free_at=None)

    @property
    def message(self) -> str:
        first = self.holders[:_MOST_NAMED]
        named = [f"{one.namespace}/{one.workload} ({counted(one.gpus, 'card')})" for one in first]
        more = f" and {len(self.holders) - len(first)} more" if self.holders[_MOST_NAMED : _MOST_NAMED + 1] else ""
        freed = self.free_at and f"Their deadlines free enough by {timestamp(self.free_at)}."
        return sentences(self.cause, f"Held by {', '.join(named)}{more}." if named else "", freed or "")

    def to_json(self) -> dict[str, Any]:
        return {
            "namespace": self.namespace,
            "name": self.name,
            "reason": self.reason,
            "message": self.message,
            "kind": self.kind,
            "workload": str(self.workload),
            "gpus": self.gpus and round(self.gpus, 3),
            "since": timestamp(self.since) if self.since else None,
            "queue": self.queue,
            "ahead": self.ahead,
            "holders": [
                {"namespace": one.namespace, "workload": str(one.workload), "gpus": round(one.gpus, 3)}
                for one in self.holders[:_MOST_HOLDERS]
            ],
            "freeAt": timestamp(self.free_at) if self.free_at else None,
        }


def by_job(rows: Iterable[Waiting]) -> list[Waiting]:
    """One row a job, with the cause that most of its pods have."""
    groups: defaultdict[tuple[str, Workload], list[Waiting]] = defaultdict(list)
    for row in rows:
        groups[row.namespace, row.workload].append(row)
    return [_merged(group) for group in groups.values()]


def _merged(rows: list[Waiting]) -> Waiting:
    reasons = Counter(row.reason for row in rows)
    (reason, count), *others = reasons.most_common()
    first = next(row for row in rows if row.reason == reason)
    # A controller replaces a rejected pod, so those do not add up.
    asked = [row.gpus for row in rows if row.reason != "Rejected"] or [first.gpus]
    rest = listed([f"{number} {name}" for name, number in others])
    besides = f"That holds for {count} of its pods; the others: {rest}." if others else ""
    is_of_one_pod = len(rows) > 1 and reason not in ("Gang", "Queued", "Suspended", "Gated")
    alone = f"Of its {len(rows)} pods, {first.name} taken alone:" if is_of_one_pod else ""
    return replace(
        first,
        name=first.workload.name,
        kind=first.workload.kind,
        cause=sentences(alone, first.cause, besides),
        gpus=None if None in asked else sum(filter(None, asked)),
        since=min((row.since for row in rows if row.since), default=None),
    )
