"""Volcano and KAI. Only a queue's hard limit is judged: its fair share is its scheduler's to work out."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from gputracker.ledger.jobs import Job, PodSet, QueueEntry
from gputracker.ledger.marks import KAI_QUEUES as KAI_MARKS
from gputracker.ledger.marks import VOLCANO_QUEUES as VOLCANO_MARKS
from gputracker.ledger.queues import CappedQueue
from gputracker.ledger.records import PodKey
from gputracker.ledger.tables import (
    KAI_GROUPS,
    KAI_QUEUES,
    PRIORITY_CLASSES,
    VOLCANO_GROUPS,
    VOLCANO_QUEUES,
    Table,
    Tables,
)
from gputracker.ledger.vendors import kai, nvidia
from gputracker.scheduling.cards import Cards
from gputracker.scheduling.doubts import Check, Refusal, not_found
from gputracker.scheduling.queues.system import Admission, Hold, QueueSystem


class _Capped(QueueSystem):
    queues: ClassVar[Table[CappedQueue]]
    # The labels that name a job's queue; a word in its scheduler's name; and the queue of a job that names none.
    marks: ClassVar[Sequence[str]]
    scheduler: ClassVar[str]
    usual_queue: ClassVar[str]
    # It lets a job into the queue before it looks for nodes.
    enqueues: ClassVar[bool]

    def __init__(self, tables: Tables, cards: Cards) -> None:
        super().__init__(tables, cards)
        self._promised: defaultdict[tuple[str, str], float] = defaultdict(float)

    def queue_of(self, job: Job) -> str | None:
        pods = [one.pod for one in job.pod_sets if self.scheduler in one.pod.constraints.scheduler]
        named = (
            *(job.marks.get(key) for key in self.marks),
            *(pod.life.queue or pod.labels.get(key) for pod in pods for key in self.marks),
        )
        return next(filter(None, named), self.usual_queue) if pods else None

    def admit(self, job: Job, queue: str) -> Admission:
        if self.tables.get(self.queues, queue) is None and (
            doubt := not_found(self.tables, self.queues, f"its queue {queue}")
        ):
            return Admission(Check(None, [doubt]))
        asked = _totals(job.pod_sets)
        if (hold := self._hold(queue, asked)) is None:
            for name, _ in self._upwards(queue):
                for resource, amount in asked.items():
                    self._promised[name, resource] += amount
        return Admission(Check(hold.refusal if hold else None))

    def hold(self, entry: QueueEntry, pod_sets: Sequence[PodSet]) -> Hold | None:
        queue, waiting = entry.queue or self.usual_queue, sum(one.count for one in pod_sets)
        # A group that may start with some of its pods need not have room for all.
        asked = _totals(pod_sets) if 0 < waiting <= max(1, entry.min_members) else entry.totals if self.enqueues else {}
        is_known = self.tables.get(self.queues, queue) or not self.tables.gap(self.queues)
        if is_known and (hold := self._hold(queue, asked)):
            return hold
        if entry.reserved or not self.enqueues:
            return None
        return Hold(
            Refusal("Queued", f"Queue {queue} has not let it in: see its share, and what the cluster has free.")
        )

    def place(self, entry: QueueEntry) -> tuple[Hashable, int] | None:
        priority = self.tables.get(PRIORITY_CLASSES, entry.priority_class)
        return (entry.queue, priority.value if priority else 0) if priority or not entry.priority_class else None

    def _upwards(self, queue: str) -> Iterator[tuple[str, CappedQueue]]:
        seen: set[str] = set()
        while queue not in seen and (found := self.tables.get(self.queues, queue)):
            seen.add(queue)
            yield queue, found
            queue = found.parent or ""

    def _hold(self, queue: str, asked: Mapping[str, float]) -> Hold | None:
        if self.tables.get(self.queues, queue) is None:
            return Hold(
                Refusal("Queued", f"{self.name} has no queue {queue}. Name one that exists, in {self.marks[0]}.")
            )
        for name, found in self._upwards(queue):
            if found.closed:
                return Hold(Refusal("Queued", f"Queue {name} is {found.closed}. Ask its admin, or use another queue."))
            for resource in sorted(
                asked.keys() & found.cap.keys(), key=lambda resource: ("/" not in resource, resource)
            ):
                most = found.cap[resource]
                left = max(0, most - found.allocated.get(resource, 0) - self._promised[name, resource])
                if round(asked[resource] - left, 6) > 0:
                    words = [self.cards.briefly(resource, amount) for amount in (asked[resource], left, most)]
                    never = f"allows at most {words[2]}, so waiting will not help. Ask for less"
                    state = (
                        never
                        if asked[resource] > most
                        else f"has {words[1]} left of {words[2]}. Wait for a job in it to end"
                    )
                    message = f"It asks for {words[0]}, and queue {name} {state}, or have its limit raised."
                    return Hold(
                        Refusal("Queued", message), groups=None if asked[resource] > most else self._groups[name]
                    )
        return None

    @cached_property
    def _groups(self) -> Mapping[str, frozenset[PodKey]]:
        """By queue: its PodGroups, and those of the queues below it."""
        found = defaultdict(set)
        for key, entry in self.tables.of(self.entries).items():
            for name, _ in self._upwards(entry.queue or self.usual_queue):
                found[name].add(key)
        return defaultdict(frozenset, {name: frozenset(keys) for name, keys in found.items()})


class Volcano(_Capped):
    name, entries, queues = "Volcano", VOLCANO_GROUPS, VOLCANO_QUEUES
    marks, scheduler, usual_queue, enqueues = VOLCANO_MARKS, "volcano", "default", True


class Kai(_Capped):
    name, entries, queues = "KAI", KAI_GROUPS, KAI_QUEUES
    marks, scheduler, usual_queue, enqueues = KAI_MARKS, "kai-", "default-queue", False


def _totals(pod_sets: Sequence[PodSet]) -> Mapping[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for one in pod_sets:
        for resource, amount in (*one.pod.requests.items(), (nvidia.GPU, one.pod.amounts.get(kai.FRACTION, 0))):
            totals[resource] += float(amount) * one.count
    return {resource: amount for resource, amount in totals.items() if amount}
