"""Finds who holds the cards that a job waits for, and when their deadlines free enough."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import overload

from gputracker.ledger.account import Holding
from gputracker.ledger.records import Pod, PodKey, Workload
from gputracker.scheduling.cards import DeviceOnlyRequests, shape_of
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.deadlines import Deadlines
from gputracker.scheduling.node_info import NodeInfo, PodRequest
from gputracker.scheduling.node_sets import NodeSet, positions
from gputracker.scheduling.own_pods import JobKey, job_of
from gputracker.scheduling.queues.system import QuotaHolder
from gputracker.scheduling.search import Member

# A job's namespace, kind and name.
_Job = tuple[str, str, str]
# A job, and the cards that one of its pods holds.
_Held = tuple[_Job, float]


class Holders:
    def __init__(self, cluster: ClusterInfo) -> None:
        self._cluster = cluster
        self.on, self.in_groups, self._free_at = cache(self._on), cache(self._in_groups), cache(self._when_free)
        self._device_only = DeviceOnlyRequests(cluster)
        # Many jobs share one long list. By its identity: the list, and the jobs in it.
        self._jobs_in: dict[int, tuple[Sequence[QuotaHolder], set[_Job]]] = {}

    def besides(self, pod: Pod, holders: Sequence[QuotaHolder]) -> Sequence[QuotaHolder]:
        """Returns the holders without the pod's own job."""
        if not holders or (own := self._cluster.own_pods.get(job_of(pod))) is None:
            return holders
        if id(holders) not in self._jobs_in:
            self._jobs_in[id(holders)] = holders, set(map(_job, holders))
        own_jobs = {(pod.namespace, workload.kind, workload.name) for workload in own.workloads}
        left_out = own_jobs & self._jobs_in[id(holders)][1]
        return _Without(holders, left_out) if left_out else holders

    def free_at(self, members: Sequence[Member], nodes: NodeSet) -> float | None:
        """Returns when deadlines free enough cards for the members, or None if that is unknown.

        Every pod is assumed to be as large as the first and largest, so the time may be late but is never early.
        """
        asking = [member for member in members if member.candidates.request.wants_cards]
        if not self._ending or not asking or any(member.pod.constraints.depends_on_other_pods for member in asking):
            return None
        first = asking[0].candidates.request
        for member in asking:
            request, nodes = member.candidates.request, nodes & member.candidates.allowed & member.candidates.large
            if shape_of(request) != shape_of(first) and not _is_smaller(request, first):
                return None
        request, count = self._device_only.of(first), sum(member.count for member in asking)
        earliest, job = self._free_at(request, count, nodes, None), job_of(asking[0].pod)
        # A job's own deadline also ends its waiting pods, so it frees nothing for them.
        if earliest and self._first_deadlines.get(job, math.inf) <= earliest:
            return self._free_at(request, count, nodes, job)
        return earliest

    def _on(self, nodes: NodeSet) -> Sequence[QuotaHolder]:
        return _added_up(held for position in positions(nodes) for held in self._by_node[position])

    def _in_groups(self, groups: frozenset[PodKey]) -> Sequence[QuotaHolder]:
        return _added_up(held for group in groups for held in self._by_group.get(group, ()))

    @cached_property
    def _by_node(self) -> list[list[_Held]]:
        return [list(map(_held, info.account.holdings)) if info.account else [] for info in self._cluster.nodes]

    @cached_property
    def _by_group(self) -> dict[PodKey, list[_Held]]:
        by_group = defaultdict(list)
        for holding in (holding for account in self._cluster.ledger.accounts.values() for holding in account.holdings):
            by_group[holding.pod.namespace, holding.pod.life.group or ""].append(_held(holding))
        return by_group

    @cached_property
    def _ending(self) -> list[tuple[float, int, Pod]]:
        """Returns the holders that have a deadline, the earliest first."""
        deadlines = Deadlines(self._cluster.ledger.tables)
        ending = (
            (deadline, position, holding.pod)
            for position, info in enumerate(self._cluster.nodes)
            for holding in (info.account.holdings if info.account else ())
            if (deadline := deadlines.of(holding.pod))
        )
        return sorted(ending, key=lambda end: end[:2])

    @cached_property
    def _first_deadlines(self) -> dict[JobKey, float]:
        return {job_of(pod): deadline for deadline, _, pod in reversed(self._ending)}

    def _when_free(self, request: PodRequest, count: int, nodes: NodeSet, staying: JobKey | None) -> float | None:
        room = sum(info.room_for(request) for info in self._cluster.members(nodes))
        trial: dict[int, NodeInfo] = {}
        for deadline, position, pod in self._ending if room < count else ():
            if nodes >> position & 1 and not (staying and job_of(pod) == staying):
                info = trial[position] = trial.get(position) or self._cluster.nodes[position].copy()
                room -= info.room_for(request)
                info.release(pod)
                if (room := room + info.room_for(request)) >= count:
                    return deadline
        return None


class _Without(Sequence[QuotaHolder]):
    """A list of holders without a few of them. A copy for each waiting job would take quadratic time."""

    def __init__(self, holders: Sequence[QuotaHolder], left_out: Collection[_Job]) -> None:
        self._holders, self._left_out = holders, left_out

    def __len__(self) -> int:
        return len(self._holders) - len(self._left_out)

    def __iter__(self) -> Iterator[QuotaHolder]:
        return (holder for holder in self._holders if _job(holder) not in self._left_out)

    @overload
    def __getitem__(self, index: int) -> QuotaHolder: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[QuotaHolder]: ...

    def __getitem__(self, index: int | slice) -> QuotaHolder | Sequence[QuotaHolder]:
        if isinstance(index, slice) and index.step is None:
            return list(islice(self, *index.indices(len(self))))
        return list(self)[index]


def _job(holder: QuotaHolder) -> _Job:
    return holder.namespace, holder.workload.kind, holder.workload.name


def _held(holding: Holding) -> _Held:
    pod = holding.pod
    return (pod.namespace, pod.workload.kind, pod.workload.name), holding.request.float_gpus


def _added_up(parts: Iterable[_Held]) -> list[QuotaHolder]:
    held: defaultdict[_Job, float] = defaultdict(float)
    for key, gpus in parts:
        held[key] += gpus
    ordered = sorted(held.items(), key=lambda item: (-item[1], item[0]))
    return [QuotaHolder(namespace, Workload(kind, name), gpus) for (namespace, kind, name), gpus in ordered if gpus]


def _is_smaller(request: PodRequest, other: PodRequest) -> bool:
    names = [name for name in request.amounts if "/" in name]
    return not request.by_annotation and all(request.amounts[name] <= other.amounts.get(name, 0) for name in names)
