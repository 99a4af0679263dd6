"""Who holds the cards that a job waits for, and when their deadlines leave enough."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from gputracker.ledger.account import Holding
from gputracker.ledger.records import Pod, PodKey, Workload
from gputracker.ledger.tables import JOBS, WORKLOADS
from gputracker.scheduling.cards import shape_of
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.node_info import NodeInfo, PodRequest
from gputracker.scheduling.node_sets import NodeSet, positions
from gputracker.scheduling.queues.system import QuotaHolder
from gputracker.scheduling.search import Member

# A workload's namespace, kind and name, and cards that it holds.
_Held = tuple[tuple[str, str, str], float]


class Holders:
    def __init__(self, cluster: ClusterInfo) -> None:
        self._cluster, self._tables = cluster, cluster.ledger.tables
        self.on, self.in_groups, self._free_at = cache(self._on), cache(self._in_groups), cache(self._when_free)
        self._of_cards: dict[Hashable, PodRequest] = {}

    def free_at(self, members: Sequence[Member], nodes: NodeSet) -> float | None:
        """Each pod is taken to be as large as the largest, which comes first; so the time may be late, never early."""
        asking = [one for one in members if one.candidates.request.wants_cards]
        if not self._ending or not asking or any(one.pod.constraints.minds_other_pods for one in asking):
            return None
        first = asking[0].candidates.request
        for one in asking:
            request, nodes = one.candidates.request, nodes & one.candidates.allowed & one.candidates.large
            if shape_of(request) != shape_of(first) and not _is_smaller(request, first):
                return None
        if shape_of(first) not in self._of_cards:
            pod = replace(first.pod, requests={name: n for name, n in first.pod.requests.items() if "/" in name})
            self._of_cards[shape_of(first)] = self._cluster.request(pod, first.devices)
        return self._free_at(self._of_cards[shape_of(first)], sum(one.count for one in asking), nodes)

    def _on(self, nodes: NodeSet) -> Sequence[QuotaHolder]:
        return _added_up(one for position in positions(nodes) for one in self._by_node[position])

    def _in_groups(self, groups: frozenset[PodKey]) -> Sequence[QuotaHolder]:
        return _added_up(one for group in groups for one in self._by_group.get(group, ()))

    @cached_property
    def _by_node(self) -> list[list[_Held]]:
        return [[_held(one) for one in info.account.holdings] if info.account else [] for info in self._cluster.nodes]

    @cached_property
    def _by_group(self) -> dict[PodKey, list[_Held]]:
        found = defaultdict(list)
        for one in (one for account in self._cluster.ledger.accounts.values() for one in account.holdings):
            found[one.pod.namespace, one.pod.life.group or ""].append(_held(one))
        return found

    @cached_property
    def _ending(self) -> list[tuple[float, int, Pod]]:
        """The holders that have a deadline, the first first: their own, their Job's or their Kueue Workload's."""
        # A CronJob's Workloads cannot be told apart by their pods.
        entries = (
            one for one in self._tables.of(WORKLOADS).values() if one.deadline and one.workload.kind != "CronJob"
        )
        by_kueue, found = {(one.namespace, one.workload): one.deadline for one in entries}, []
        for position, info in enumerate(self._cluster.nodes):
            for pod in (one.pod for one in info.account.holdings) if info.account else ():
                ends = (pod.life.deadline, self._job_deadline(pod), by_kueue.get((pod.namespace, pod.workload)))
                if any(ends):
                    found.append((min(filter(None, ends)), position, pod))
        return sorted(found, key=lambda one: one[:2])

    def _job_deadline(self, pod: Pod) -> float | None:
        if not (owner := pod.life.owner) or (owner.kind, owner.group) != ("Job", "batch"):
            return None
        job = self._tables.get(JOBS, owner.name, pod.namespace)
        return job.deadline if job else None

    def _when_free(self, request: PodRequest, count: int, nodes: NodeSet) -> float | None:
        room = sum(info.holds(request) for info in self._cluster.members(nodes))
        trial: dict[int, NodeInfo] = {}
        for deadline, position, pod in self._ending if room < count else ():
            if nodes >> position & 1:
                info = trial[position] = trial.get(position) or self._cluster.nodes[position].copy()
                room -= info.holds(request)
                info.release(pod)
                if (room := room + info.holds(request)) >= count:
                    return deadline
        return None


def _held(holding: Holding) -> _Held:
    pod = holding.pod
    return (pod.namespace, pod.workload.kind, pod.workload.name), float(holding.request.gpus)


def _added_up(parts: Iterable[_Held]) -> list[QuotaHolder]:
    held: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    for key, gpus in parts:
        held[key] += gpus
    ordered = sorted(held.items(), key=lambda one: (-one[1], one[0]))
    return [QuotaHolder(namespace, Workload(kind, name), gpus) for (namespace, kind, name), gpus in ordered if gpus]


def _is_smaller(request: PodRequest, other: PodRequest) -> bool:
    names = [name for name in request.amounts if "/" in name]
    return not request.by_annotation and all(request.amounts[name] <= other.amounts.get(name, 0) for name in names)
