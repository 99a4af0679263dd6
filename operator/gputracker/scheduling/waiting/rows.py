"""A waiting pod or job with its reason, and the merging of pods into one row for each job."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from gputracker.ledger.phrases import counted, listed, sentences, timestamp
from gputracker.ledger.records import Workload
from gputracker.scheduling.queues.system import QuotaHolder
from gputracker.scheduling.waiting.wait_classes import WaitClass
from gputracker.scheduling.wording import Text, paragraph, shown

_MOST_NAMED = 3
REASON_MEANINGS = {
    "Queued": "The job's queue has not admitted it.",
    "Quota": "A quota in the job's namespace refuses its pods.",
    "Refused": "The API server refuses the job's pods.",
    "Suspended": "The job is suspended.",
    "Held": "The job's controller waits for a lock, a limit of its own or an earlier part of the job.",
    "Gated": "The pod has a scheduling gate.",
    "Gang": "The job's pods start only together, and there is not room for all of them.",
    "Fragmented": "Enough cards are free, but they are spread over several nodes or cards.",
    "InsufficientGPU": "Too few cards are free on the nodes that the pod may use.",
    "InsufficientCPU": "Too little CPU is free on the nodes that the pod may use.",
    "InsufficientMemory": "Too little memory is free on the nodes that the pod may use.",
    "InsufficientResource": "The nodes that the pod may use are short of something else, such as a network device.",
    "RolloutBlocked": "Another revision of the same Deployment or service still holds the cards.",
    "PluginMissing": "A node has the cards, but no device plugin offers them.",
    "TooLarge": "The pod would not fit on any node, even an empty one.",
    "UnknownResource": "The pod asks for a resource that no node offers.",
    "Taint": "The nodes that are large enough have a taint that the pod does not tolerate.",
    "NodeSelector": "The pod's node selector matches none of the nodes that are large enough.",
    "Unschedulable": "The nodes that are large enough are cordoned or not Ready.",
    "Affinity": "The pod's affinity rules exclude the nodes that have room.",
    "Volume": "A volume of the pod cannot be used on the nodes that have room.",
    "Claim": "A ResourceClaim of the pod cannot be met on the nodes that have room.",
    "NotStarted": "The pod has a node, but has not started.",
    "Rejected": "The pod's node has rejected it.",
    "Other": "None of the checked rules explains the wait. See `kubectl describe pod`.",
}


@dataclass(frozen=True, slots=True)
class Waiting:
    """A pod, or a job that has none."""

    namespace: str
    name: str
    kind: str
    workload: Workload
    reason: str
    # Sentences that explain the wait. They name nothing of another namespace.
    cause: Text
    gpus: float | None = None
    # Unix time.
    since: float | None = None
    queue: str | None = None
    ahead: int | None = None
    holders: Sequence[QuotaHolder] = ()
    free_at: float | None = None
    person: str | None = None
    # The nodes that it could run on, once they have room.
    nodes: frozenset[str] = frozenset()
    # The models that its pods select by a label. Empty if they select none.
    asked_models: frozenset[str] = frozenset()
    # Set only if the wait is not of the class that its reason usually has.
    wait_class: WaitClass | None = None

    def in_brief(self) -> "Waiting":
        """Replaces the cause with a general sentence for its reason."""
        return replace(self, cause=REASON_MEANINGS.get(self.reason, ""), holders=(), free_at=None)

    @property
    def message(self) -> str:
        return self.message_for(lambda _: True, sees_nodes=True)

    def message_for(self, sees: Callable[[str], bool], *, sees_nodes: bool) -> str:
        """Returns the message for a reader who may see the pods of the namespaces for which `sees` is true."""
        first = self.holders[:_MOST_NAMED]
        named = [
            f"{holder.namespace}/{holder.workload} ({counted(holder.gpus, 'card')})"
            for holder in first
            if sees(holder.namespace)
        ]
        if sizes := [counted(holder.gpus, "card") for holder in first if not sees(holder.namespace)]:
            others = "a job of another namespace" if len(sizes) == 1 else f"{len(sizes)} jobs of other namespaces"
            named.append(f"{others} ({', '.join(sizes)})")
        more = f" and {len(self.holders) - len(first)} more" if len(self.holders) > _MOST_NAMED else ""
        freed = self.free_at and f"The deadlines of those jobs will free enough cards by {timestamp(self.free_at)}."
        return sentences(
            shown(self.cause, sees_nodes=sees_nodes),
            f"The cards that the job could use are held by {', '.join(named)}{more}." if named else "",
            freed or "",
        )


def by_job(rows: Iterable[Waiting]) -> list[Waiting]:
    """Returns one row for each job, with the cause that most of its pods have."""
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
    besides = f"This applies to {count} of the job's pods. The others wait for other reasons: {rest}." if others else ""
    is_of_one_pod = len(rows) > 1 and first.kind == "Pod" and reason not in ("Gang", "Queued", "Suspended", "Gated")
    alone = f"The job has {len(rows)} waiting pods. For {first.name}:" if is_of_one_pod else ""
    return replace(
        first,
        name=first.workload.name,
        kind=first.workload.kind,
        cause=paragraph(alone, first.cause, besides),
        gpus=None if None in asked else sum(filter(None, asked)),
        person=next((row.person for row in rows if row.person), None),
        nodes=first.nodes.union(*{row.nodes for row in rows} - {first.nodes}) if len(rows) > 1 else first.nodes,
        asked_models=first.asked_models.union(*(row.asked_models for row in rows)),
        since=min((row.since for row in rows if row.since), default=None),
    )
