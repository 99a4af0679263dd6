"""Finds new nodes for pods, and decides whether the scheduler is certain to find some too."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from gputracker.ledger.records import Pod
from gputracker.ledger.vendors import kai
from gputracker.scheduling.candidates import Candidates, SchedulerFilters
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.node_info import NodeInfo, PodRequest, stays_on_node
from gputracker.scheduling.node_sets import NodeSet

# Every order and choice of nodes is tried, up to this many steps and pods.
_MOST_STEPS, _MOST_TRIED_PODS = 1000, 12


def can_move(pod: Pod) -> bool:
    """Returns whether a controller recreates the pod after an eviction, and only requests and selectors bind it."""
    tied = pod.constraints.unjudged or pod.constraints.depends_on_other_pods or pod.volumes or pod.claims
    return pod.workload.kind != "Pod" and not stays_on_node(pod) and not tied


class Plan:
    """A consistent set of moves: no room is used twice, and no node is both filled and emptied."""

    def __init__(self, cluster: ClusterInfo, most_steps: int = _MOST_STEPS) -> None:
        self.cluster, self._most_steps = cluster, most_steps
        self.filters = SchedulerFilters(cluster)
        # The nodes that a waiting job could use once its queue admits it or other jobs end.
        self.wanted: NodeSet = 0
        self.emptied: set[str] = set()
        self.filled: set[str] = set()
        self._trial: dict[str, NodeInfo] = {}
        # Each node as it was before the first node was emptied, less what earlier moves had taken.
        self._before_emptying: dict[str, NodeInfo] = {}
        # For each shape of pod: the nodes that may still have room, the best last, and each node's slots at first.
        self._candidates: dict[Candidates, list[NodeInfo]] = {}
        self._slots: dict[Candidates, dict[str, int]] = {}
        self._total: dict[Candidates, int] = {}
        self._ordered = sorted(range(len(cluster.nodes)), key=lambda position: _preference(cluster.nodes[position]))
        self._movers: Counter[Candidates] = Counter()
        self._slots_taken: dict[tuple[PodRequest, PodRequest], int] = {}

    def place(self, pods: Sequence[Pod], away_from: Collection[str] = ()) -> list[tuple[Pod, str]] | None:
        """Returns a node for each pod and reserves the room, or returns None and reserves nothing."""
        placed: list[tuple[Pod, str]] = []
        for pod in sorted(
            pods, key=lambda pod: (-_cards(self.filters.of(pod).request), -pod.requests.get("cpu", 0), pod.key)
        ):
            shape = self.filters.of(pod)
            if (info := self._node_for(shape, away_from)) is None:
                for taken, node in placed:
                    self._trial[node].release(taken)
                return None
            self._trial[info.node.name] = info = self._trial.get(info.node.name) or info.copy()
            info.take(shape.request, pod.key)
            placed.append((pod, info.node.name))
        self.filled.update(node for _, node in placed)
        return placed

    def empty(self, node: str, pods: Sequence[Pod]) -> list[tuple[Pod, str]] | None:
        """Places the node's pods like `place`, but only if none would wait, whichever nodes the scheduler chooses."""
        if self.wanted & self.cluster.index.named([node]):
            return None
        if not self.is_sure_of_room(node, pods):
            return None
        if (placed := self.place(pods, {node})) is not None:
            self._movers.update(map(self.filters.of, pods))
            self.emptied.add(node)
            for shape, slots in self._slots.items():
                self._total[shape] -= slots.pop(node, 0)
        return placed

    def is_sure_of_room(self, node: str, pods: Sequence[Pod]) -> bool:
        """Returns whether these pods and those of the emptied nodes are all sure to find a node. Reserves nothing."""
        if not self._before_emptying:
            self._before_emptying = self.cluster.by_name | {name: info.copy() for name, info in self._trial.items()}
        movers = self._movers + Counter(map(self.filters.of, pods))
        return self._always_enough(movers, node) or self._every_way_works(movers, node)

    def _node_for(self, shape: Candidates, away_from: Collection[str]) -> NodeInfo | None:
        if shape not in self._candidates:
            ordered = self._ordered if shape.nodes else ()
            self._candidates[shape] = [self.cluster.nodes[at] for at in ordered if shape.nodes >> at & 1]
        candidates, skipped, chosen = self._candidates[shape], [], None
        while candidates and chosen is None:
            name = candidates[-1].node.name
            if name in away_from:
                skipped.append(candidates.pop())
            elif name in self.emptied or self._trial.get(name, candidates[-1]).lacks(shape.request):
                candidates.pop()
            else:
                chosen = candidates[-1]
        candidates += skipped
        return chosen

    def _always_enough(self, movers: Counter[Candidates], without: str) -> bool:
        """Returns whether each shape of pod has more slots than all the other pods together could take from it."""
        for shape in reversed(movers):
            lost, request = self._slots_of(shape).get(without, 0), shape.request
            taken = sum(self._slots_taken_by(other.request, request) * count for other, count in movers.items())
            if self._total[shape] - lost <= taken - self._slots_taken_by(request, request):
                return False
        return True

    def _slots_of(self, shape: Candidates) -> dict[str, int]:
        if shape not in self._slots:
            names = (info.node.name for info in self.cluster.members(shape.nodes))
            infos = (self._before_emptying[name] for name in names if name not in self.emptied)
            self._slots[shape] = {info.node.name: count for info in infos if (count := info.room_for(shape.request))}
            self._total[shape] = sum(self._slots[shape].values())
        return self._slots[shape]

    def _slots_taken_by(self, other: PodRequest, request: PodRequest) -> int:
        if (other, request) not in self._slots_taken:
            ratios = [other.amounts.get(name, 0) / amount for name, amount in request.amounts.items()]
            in_parts = request.by_annotation or other.by_annotation
            of_cards = _cards(other) / _cards(request) if in_parts and _cards(request) else 0
            self._slots_taken[other, request] = math.ceil(max(of_cards, *ratios))
        return self._slots_taken[other, request]

    def _every_way_works(self, movers: Counter[Candidates], without: str) -> bool:
        if movers.total() > _MOST_TRIED_PODS:
            return False
        before = self._before_emptying
        allowed = {shape: self._slots_of(shape).keys() - {without} for shape in movers}
        steps = 0

        def works(left: Counter[Candidates], changed: dict[str, NodeInfo]) -> bool:
            nonlocal steps
            for shape in +left:
                choices = [name for name in allowed[shape] if not changed.get(name, before[name]).lacks(shape.request)]
                steps += len(choices)
                if not choices or steps > self._most_steps:
                    return False
                for name in choices if left.total() > 1 else ():
                    info = changed.get(name, before[name]).copy()
                    info.take(shape.request, ("", str(steps)))
                    if not works(left - Counter([shape]), changed | {name: info}):
                        return False
            return True

        return works(movers, {})


def _cards(request: PodRequest) -> float:
    """Returns roughly how many cards the pod asks for. A part that is requested by memory counts as one card."""
    if request.by_annotation:
        return float(request.pod.amounts.get(kai.FRACTION, 1))
    return sum(request.amounts[name] for name in request.card_resources)


def _preference(info: NodeInfo) -> tuple[bool, float, int]:
    """Ranks nodes, the best highest: nodes without cards, which only pods without cards fit, then the fullest."""
    account = info.account
    return (
        info.card is None,
        account.allocated.float_gpus / len(account.cards) if account and info.card else 0,
        len(info.pods),
    )
