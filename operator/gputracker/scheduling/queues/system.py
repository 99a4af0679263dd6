"""What the rest of the advice asks of a system of queues."""

import abc
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from gputracker.ledger.jobs import Job, PodSet, QueueEntry
from gputracker.ledger.records import PodKey, Workload
from gputracker.ledger.tables import Table, Tables
from gputracker.scheduling.cards import Cards
from gputracker.scheduling.doubts import Check, Refusal


@dataclass(frozen=True, slots=True)
class QuotaHolder:
    namespace: str
    workload: Workload
    gpus: float


@dataclass(frozen=True, slots=True)
class Hold:
    """Why a queue keeps a job back."""

    refusal: Refusal
    # Those who have what it needs, the largest first; and when their deadlines leave enough.
    holders: Sequence[QuotaHolder] = ()
    free_at: float | None = None
    # In place of `holders`, where only their pods tell how much they have: their PodGroups.
    groups: frozenset[PodKey] | None = None


@dataclass(frozen=True, slots=True)
class Admission:
    check: Check = field(default_factory=Check)
    # As the queue would release them, if it changes them.
    pod_sets: Sequence[PodSet] | None = None


class QueueSystem(abc.ABC):
    """One view of the cluster's queues. Each job that it admits counts against the next."""

    name: ClassVar[str]
    entries: ClassVar[Table[QueueEntry]]

    def __init__(self, tables: Tables, cards: Cards) -> None:
        self.tables, self.cards = tables, cards

    @abc.abstractmethod
    def queue_of(self, job: Job) -> str | None:
        """None if the job is not one of this system's."""

    @abc.abstractmethod
    def admit(self, job: Job, queue: str) -> Admission:
        """Whether the queue has room for it now."""

    @abc.abstractmethod
    def hold(self, entry: QueueEntry, pod_sets: Sequence[PodSet]) -> Hold | None:
        """For one that has not started, and its waiting pods. None if it is not the queue that keeps it."""

    @abc.abstractmethod
    def place(self, entry: QueueEntry) -> tuple[Hashable, int] | None:
        """The line that it waits in, and its priority there. None if that does not tell its turn."""

    def ahead(self, entry: QueueEntry) -> int | None:
        return self._turns.get((entry.namespace, entry.own))

    @cached_property
    def _turns(self) -> dict[tuple[str, Workload], int]:
        lines: defaultdict[Hashable, list[tuple[int, float, str, str, QueueEntry]]] = defaultdict(list)
        for entry in () if self.tables.gap(self.entries) else self.tables.of(self.entries).values():
            if not (entry.reserved or entry.paused) and (place := self.place(entry)):
                lines[place[0]].append((-place[1], entry.ordered_at or 0, entry.namespace, entry.own.name, entry))
        return {(one[2], one[4].own): turn for line in lines.values() for turn, one in enumerate(sorted(line))}
