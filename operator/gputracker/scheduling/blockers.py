"""Finds the fewest pods whose removal would make room for another pod."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gputracker.ledger.records import Pod
from gputracker.scheduling.node_info import PARTS, NodeInfo, PodRequest, stays_on_node

# The search for the fewest pods tries every set on the most promising nodes, up to this many sets each.
_SEARCHED_NODES, _SEARCHED_SETS = 20, 3000


@dataclass(frozen=True, slots=True)
class Blockers:
    # None if the reader may not see nodes.
    node: str | None
    # Each pod, as namespace/name. A last entry counts the pods that the reader may not see.
    pods: list[str]


def fewest_in_the_way(infos: Iterable[NodeInfo], request: PodRequest) -> Blockers | None:
    """Returns the node and the fewest pods to remove from it so that one more replica fits than now."""
    guesses = []
    for info in infos:
        full = info.copy()
        for position in range(info.room_for(request)):
            full.take(request, ("", str(position)))
        if (pods := _greedy(full, request)) is not None:
            guesses.append((len(pods), info.node.name, full, pods))
    if not guesses:
        return None
    guesses.sort(key=lambda guess: guess[:2])
    _, node, _, best = guesses[0]
    for _, name, info, _ in guesses[:_SEARCHED_NODES]:
        helpful = _helpful(info, request)
        sizes = (size for size in range(1, len(best)) if math.comb(len(helpful), size) <= _SEARCHED_SETS)
        sets = (subset for size in sizes for subset in itertools.combinations(helpful, size))
        if smaller := next((subset for subset in sets if _frees(info, request, subset)), None):
            node, best = name, list(smaller)
    return Blockers(node, sorted(f"{pod.namespace}/{pod.name}" for pod in best))


def _helpful(info: NodeInfo, request: PodRequest) -> list[Pod]:
    """Returns the pods that have some of what is missing, sorted by how much, the most first."""
    short = info.lacks(request)
    of_cards = PARTS in short or info.unit in short
    holdings = info.account.holdings if info.account and of_cards else ()
    shares = {holding.pod.key: holding.request.float_gpus for holding in holdings}

    def relief(pod: Pod) -> float:
        has = {**pod.requests, **info.devices_of(pod), "pods": 1}
        missing = {name: request.amounts[name] - info.free.get(name, 0) for name in short if name != PARTS}
        parts = (min(1, has.get(name, 0) / amount) for name, amount in missing.items())
        return sum(parts) + shares.get(pod.key, 0) / 1000

    helpful = (pod for pod in info.pods if not stays_on_node(pod) and relief(pod))
    return sorted(helpful, key=lambda pod: (-relief(pod), pod.key))


def _greedy(info: NodeInfo, request: PodRequest) -> list[Pod] | None:
    trial, chosen = info.copy(), []
    for pod in _helpful(info, request):
        trial.release(pod)
        chosen.append(pod)
        if not trial.lacks(request):
            for spared in reversed(chosen[:-1]):
                if _frees(info, request, rest := [other for other in chosen if other is not spared]):
                    chosen = rest
            return chosen
    return None


def _frees(info: NodeInfo, request: PodRequest, pods: Sequence[Pod]) -> bool:
    trial = info.copy()
    for pod in pods:
        trial.release(pod)
    return not trial.lacks(request)
