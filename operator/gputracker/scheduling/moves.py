"""Finds new nodes for pods, and tells whether the scheduler is bound to find some too."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from gputracker.ledger.records import Pod
from gputracker.ledger.vendors import kai
from gputracker.scheduling.candidates import Candidates, Filters
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.node_info import NodeInfo, PodRequest, stays_on_node
from gputracker.scheduling.node_sets import NodeSet

# Every order and every choice is tried while that takes no more steps than this.
_MOST_STEPS, _MOST_TRIED_PODS = 1000, 12


def can_move(pod: Pod) -> bool:
    """Something makes it again after an eviction, and nothing but its requests and its selectors ties it down."""
    tied = pod.constraints.unjudged or pod.constraints.minds_other_pods or pod.volumes or pod.claims
    return pod.workload.kind != "Pod" and not stays_on_node(pod) and not tied


class Plan:
    """Moves that hold together: no room is given away twice, and no node is both filled and emptied."""

    def __init__(self, cluster: ClusterInfo, most_steps: int = _MOST_STEPS) -> None:
        self.cluster, self._most_steps = cluster, most_steps
        self.filters = Filters(cluster)
        # The nodes that a waiting job could use, once it has its turn or others end.
        self.wanted: NodeSet = 0
        self.emptied: set[str] = set()
        self.filled: set[str] = set()
        self._trial: dict[str, NodeInfo] = {}
        # Every node as it was when the first node was to be emptied, without what earlier moves had taken.
        self._before_emptying: dict[str, NodeInfo] = {}
        # For each shape: the nodes that may still have room, the best last; and how many each held at first.
        self._candidates: dict[Candidates, list[NodeInfo]] = {}
        self._slots: dict[Candidates, dict[str, int]] = {}
        self._total: dict[Candidates, int] = {}
        self._ordered = sorted(range(len(cluster.nodes)), key=lambda position: _preference(cluster.nodes[position]))
        self._movers: Counter[Candidates] = Counter()
        self._spoils: dict[tuple[PodRequest, PodRequest], int] = {}

    def place(self, pods: Sequence[Pod], away_from: Collection[str] = ()) -> list[tuple[Pod, str]] | None:
        """A node for each pod, which then counts as taken; or None, and nothing is taken."""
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
        """As `place`, but only if no pod would be left waiting, whichever nodes the scheduler chooses."""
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
        """Whether these pods and those of the nodes emptied so far would all find another node. It takes nothing."""
        if not self._before_emptying:
            self._before_emptying = self.cluster.by_name | {name: info.copy() for name, info in self._trial.items()}
        movers = self._movers + Counter(map(self.filters.of, pods))
        return self._always_enough(movers, node) or self._every_way_works(movers, node)

    def _node_for(self, shape: Candidates, away_from: Collection[str]) -> NodeInfo | None:
        if shape not in self._candidates:
            ordered = self._ordered if shape.nodes else ()
            self._candidates[shape] = [self.cluster.nodes[at] for at in ordered if shape.nodes >> at & 1]
        candidates, skipped, found = self._candidates[shape], [], None
        while candidates and found is None:
            name = candidates[-1].node.name
            if name in away_from:
                skipped.append(candidates.pop())
            elif name in self.emptied or self._trial.get(name, candidates[-1]).lacks(shape.request):
                candidates.pop()
            else:
                found = candidates[-1]
        candidates += skipped
        return found

    def _always_enough(self, movers: Counter[Candidates], without: str) -> bool:
        """Each shape has more places than all the other pods could spoil between them."""
        for shape in reversed(movers):
            lost, request = self._slots_of(shape).get(without, 0), shape.request
            spoilt = sum(self._spoilt_by(other.request, request) * count for other, count in movers.items())
            if self._total[shape] - lost <= spoilt - self._spoilt_by(request, request):
                return False
        return True

    def _slots_of(self, shape: Candidates) -> dict[str, int]:
        if shape not in self._slots:
            names = (info.node.name for info in self.cluster.members(shape.nodes))
            infos = (self._before_emptying[name] for name in names if name not in self.emptied)
            self._slots[shape] = {info.node.name: count for info in infos if (count := info.holds(shape.request))}
            self._total[shape] = sum(self._slots[shape].values())
        return self._slots[shape]

    def _spoilt_by(self, other: PodRequest, request: PodRequest) -> int:
        if (other, request) not in self._spoils:
            ratios = [other.amounts.get(name, 0) / amount for name, amount in request.amounts.items()]
            of_cards = (
                _cards(other) / _cards(request)
                if _cards(request) and (request.by_annotation or other.by_annotation)
                else 0
            )
            self._spoils[other, request] = math.ceil(max(of_cards, *ratios))
        return self._spoils[other, request]

    def _every_way_works(self, movers: Counter[Candidates], without: str) -> bool:
        if movers.total() > _MOST_TRIED_PODS:
            return False
        known = self._before_emptying
        allowed = {shape: self._slots_of(shape).keys() - {without} for shape in movers}
        steps = 0

        def works(left: Counter[Candidates], changed: dict[str, NodeInfo]) -> bool:
            nonlocal steps
            for shape in +left:
                choices = [name for name in allowed[shape] if not changed.get(name, known[name]).lacks(shape.request)]
                steps += len(choices)
                if not choices or steps > self._most_steps:
                    return False
                for name in choices if left.total() > 1 else ():
                    info = changed.get(name, known[name]).copy()
                    info.take(shape.request, ("", str(steps)))
                    if not works(left - Counter([shape]), changed | {name: info}):
                        return False
            return True

        return works(movers, {})


def _cards(request: PodRequest) -> float:
    """About how many cards: a part that is asked for by its memory counts as one."""
    if request.by_annotation:
        return float(request.pod.amounts.get(kai.FRACTION, 1))
    return sum(request.amounts[name] for name in request.card_resources)


def _preference(info: NodeInfo) -> tuple[bool, float, int]:
    """Nodes without cards first, as only pods without cards fit them; then the fullest."""
    account = info.account
    return (
        info.card is None,
        float(account.allocated.gpus) / len(account.cards) if account and info.card else 0,
        len(info.pods),
    )
