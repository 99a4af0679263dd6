"""Finds the fewest jobs whose end would make room for a job in one place.

Each node gets a table of the cheapest way to each number of pods, and a place's table is the combination of its nodes'.
A job that is on several of the nodes does not fit that scheme, so each set of such jobs is tried in turn.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from gputracker.ledger.records import Pod
from gputracker.scheduling.node_info import NodeInfo, PodRequest, stays_on_node
from gputracker.scheduling.node_sets import NodeSet, positions
from gputracker.scheduling.places.divisions import NamedPlace
from gputracker.scheduling.places.room import Need, Room, SliceRules

_Job = TypeVar("_Job", bound=Hashable)
# On a node that lacks several resources, every set of its jobs is tried if it has at most this many.
_MOST_JOBS_TRIED = 8
# A step combines two entries of tables. Each search may take half of the steps that its answer has left,
# and then settles for the best way so far.
_STEPS_PER_ANSWER = 250_000
_STEPS_PER_TABLE = 5


class Way(NamedTuple, Generic[_Job]):
    """Jobs that must end. Of two ways, the one with fewer jobs is better, and then the one that is free earlier."""

    size: int = 0
    # When the last of their deadlines passes. Infinite if one has none.
    free_at: float = 0
    jobs: tuple[_Job, ...] = ()

    def is_better_than(self, other: "Way[_Job] | None") -> bool:
        return other is None or self[:2] < other[:2]

    def plus(self, other: "Way[_Job]") -> "Way[_Job]":
        return Way(self.size + other.size, max(self.free_at, other.free_at), self.jobs + other.jobs)


@dataclass(frozen=True, slots=True)
class Opening(Generic[_Job]):
    place: NamedPlace
    way: Way[_Job]
    # False if the search was cut short, so that fewer jobs might do.
    is_fewest: bool


@dataclass(frozen=True, slots=True)
class _NodeJobs(Generic[_Job]):
    # The pods that have some of what the node lacks, by their job, with the job that has the most first.
    pods: Mapping[_Job, Sequence[Pod]]
    # Whether taking jobs in that order needs the fewest, as it does when only one resource is lacking.
    order_is_best: bool


class OpeningSearch(Generic[_Job]):
    def __init__(
        self,
        room: Room,
        job_of: Callable[[Pod], _Job | None],
        deadline_of: Callable[[Pod], float | None],
        *,
        counts_jobs: bool = True,
    ) -> None:
        """`job_of` returns None for a pod that must stay. Without `counts_jobs`, only the time matters."""
        self._room, self._job_of, self._deadline_of, self._size_of_job = room, job_of, deadline_of, int(counts_jobs)
        self._jobs_on, self._node_table = cache(self._find_jobs), cache(self._make_node_table)
        self._steps_left, self._is_complete = _STEPS_PER_ANSWER, True

    def best(self, need: Need, places: Sequence[NamedPlace]) -> Opening[_Job] | None:
        """Returns None if no place would have room even after all jobs that may end have ended.

        The most promising places should come first, because a search that is cut short does not reach the others.
        """
        kept_for_later, self._is_complete = max(0, self._steps_left // 2), True
        best: tuple[NamedPlace, Way[_Job]] | None = None

        def trials() -> Iterator[tuple[NamedPlace, Mapping[_Job, float], Collection[_Job]]]:
            # Counting a job once on each of its nodes quickly gives a way that is good, though perhaps not the best.
            yield from ((place, {}, ()) for place in places)
            with_spanning = [(place, self._spanning(need, place)) for place in (places if best else ())]
            for size in range(1, max((len(spanning) for _, spanning in with_spanning), default=0) + 1):
                for place, spanning in with_spanning if best and size <= best[1].size else ():
                    yield from ((place, spanning, ended) for ended in itertools.combinations(spanning, size))

        for place, spanning, ended in trials():
            way = self._way(need, place, spanning, frozenset(ended), best[1].size if best else math.inf)
            if way and way.is_better_than(best and best[1]):
                best = place, way
            if best and self._steps_left < kept_for_later:
                return Opening(*best, is_fewest=False)
        return Opening(*best, self._is_complete) if best else None

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        self._room.cluster.effort.spend(steps)

    def _spanning(self, need: Need, place: NamedPlace) -> dict[_Job, float]:
        """Returns the jobs that are on several of the place's nodes, with their deadlines, the smallest job first."""
        if not self._size_of_job:
            return {}
        on_nodes = [self._jobs_on(position, need.request).pods for position in positions(place.nodes & need.allowed)]
        nodes = Counter(job for pods in on_nodes for job in pods)
        return {
            job: max(self._free_at(pods.get(job, ())) for pods in on_nodes)
            for job, count in reversed(nodes.most_common())
            if count > 1
        }

    def _way(
        self, need: Need, place: NamedPlace, spanning: Mapping[_Job, float], ended: frozenset[_Job], most_jobs: float
    ) -> Way[_Job] | None:
        """Returns the best way in which exactly the jobs `ended` of those in `spanning` end."""
        most_others = most_jobs - len(ended)

        def table_of(nodes: NodeSet, slices: SliceRules) -> Mapping[int, Way[_Job]]:
            if not slices:
                return self._combined(map(node_table, positions(nodes)), need.pods, most_others)
            (level, size), inner = slices[0], slices[1:]
            parts = (table_of(part, inner) for part in level.parts_of(nodes))
            in_slices = (_best_of((pods // size * size, way) for pods, way in table.items()) for table in parts)
            return self._combined(in_slices, need.pods, most_others)

        def node_table(position: int) -> Mapping[int, Way[_Job]]:
            jobs = self._jobs_on(position, need.request).pods.keys()
            table, is_complete = self._node_table(
                position, need.request, frozenset(jobs & ended), frozenset(jobs - spanning.keys())
            )
            self._is_complete &= is_complete
            return table

        if (way := table_of(place.nodes & need.allowed, need.slices).get(need.pods)) is None:
            return None
        jobs = tuple(dict.fromkeys((*way.jobs, *(job for job in spanning if job in ended))))
        return Way(len(jobs) * self._size_of_job, max((way.free_at, *(spanning[job] for job in ended))), jobs)

    def _combined(
        self, tables: Iterable[Mapping[int, Way[_Job]]], most_pods: int, most_jobs: float
    ) -> Mapping[int, Way[_Job]]:
        combined: Mapping[int, Way[_Job]] = {0: Way()}
        for table in tables:
            self._spend(_STEPS_PER_TABLE + len(combined) * len(table))
            combined = _best_of(
                (min(most_pods, pods + more), way.plus(other))
                for pods, way in combined.items()
                for more, other in table.items()
                if way.size + other.size <= most_jobs
            )
        return combined

    def _make_node_table(
        self, position: int, request: PodRequest, ended: frozenset[_Job], may_end: frozenset[_Job]
    ) -> tuple[Mapping[int, Way[_Job]], bool]:
        """Returns the best way to each number of pods on the node, and whether no better one can have been missed."""
        jobs = self._jobs_on(position, request)
        start = _without(self._room.info(position), (pod for job in ended for pod in jobs.pods[job]))
        ways = {job: Way(self._size_of_job, self._free_at(pods), (job,)) for job, pods in jobs.pods.items()}
        local = [job for job in jobs.pods if job in may_end]
        tries_all = bool(self._size_of_job) and not jobs.order_is_best and len(local) <= _MOST_JOBS_TRIED

        def onwards(info: NodeInfo, way: Way[_Job], left: Sequence[_Job]) -> Iterator[tuple[int, Way[_Job]]]:
            self._spend(_STEPS_PER_TABLE)
            yield info.room_for(request), way
            for number, job in enumerate(left if tries_all else left[:1]):
                yield from onwards(_without(info, jobs.pods[job]), way.plus(ways[job]), left[number + 1 :])

        # Of equally few jobs, those with earlier deadlines are better, so each deadline is tried as the latest.
        latest = {math.inf} if tries_all else {math.inf, *(ways[job].free_at for job in local)}
        orders = ([job for job in local if ways[job].free_at <= deadline] for deadline in latest)
        table = _best_of(entry for order in orders for entry in onwards(start, Way(), order))
        return table, jobs.order_is_best or tries_all

    def _find_jobs(self, position: int, request: PodRequest) -> _NodeJobs[_Job]:
        info = self._room.info(position)
        self._spend(len(info.pods))
        removable = [(job, pod) for pod in info.pods if not stays_on_node(pod) and (job := self._job_of(pod))]
        if (most := _without(info, (pod for _, pod in removable)).room_for(request)) == info.room_for(request):
            return _NodeJobs({}, order_is_best=True)
        wanted = {name: most * amount for name, amount in request.amounts_on(info).items()}
        lacking = {name: missing for name, amount in wanted.items() if (missing := amount - info.free.get(name, 0)) > 0}
        holdings = info.account.holdings if info.account and (request.parts_on(info) or info.parts_left) else ()
        shares = {holding.pod.key: holding.request.float_gpus for holding in holdings}
        by_job: defaultdict[_Job, list[Pod]] = defaultdict(list)
        relief: defaultdict[_Job, float] = defaultdict(float)
        for job, pod in removable:
            has = {**pod.requests, **info.devices_of(pod), "pods": 1}
            if part := sum(has.get(name, 0) / missing for name, missing in lacking.items()) + shares.get(pod.key, 0):
                by_job[job].append(pod)
                relief[job] += part
        ordered = {job: by_job[job] for job in sorted(by_job, key=lambda job: -relief[job])}
        return _NodeJobs(ordered, order_is_best=len(lacking) == 1 and not shares)

    def _free_at(self, pods: Iterable[Pod]) -> float:
        return max((self._deadline_of(pod) or math.inf for pod in pods), default=0)


def _without(info: NodeInfo, pods: Iterable[Pod]) -> NodeInfo:
    trial = info.copy()
    for pod in pods:
        trial.release(pod)
    return trial


def _best_of(entries: Iterable[tuple[int, Way[_Job]]]) -> dict[int, Way[_Job]]:
    """Returns the best way to each number of pods, unless a way that is no worse makes room for more."""
    table: dict[int, Way[_Job]] = {}
    last: Way[_Job] | None = None
    for pods, way in sorted(entries, key=lambda entry: (-entry[0], entry[1].size, entry[1].free_at)):
        if way.is_better_than(last):
            table[pods] = last = way
    return table
