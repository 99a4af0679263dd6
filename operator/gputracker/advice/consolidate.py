"""Finds GPU nodes that can be emptied, and free cards that are stranded on a node without CPU or memory."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from gputracker.advice.protections import Protections
from gputracker.advice.recommendation import PodMove, Recommendation, Remedy, Target
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.marks import DRAIN_ANNOTATION
from gputracker.ledger.phrases import counted, listed
from gputracker.ledger.pools import rounded
from gputracker.ledger.records import Pod
from gputracker.scheduling.amounts import amount_in_words
from gputracker.scheduling.moves import Plan, can_move
from gputracker.scheduling.node_info import NodeInfo, stays_on_node

EMPTY = "empty"


def emptiable_nodes(plan: Plan, protections: Protections, now: float) -> Iterator[Recommendation]:
    """Tries the nodes that are safe to drain first, the emptiest first. All of the advice can be followed together."""

    def order(candidate: tuple[NodeInfo, NodeAccount]) -> tuple[bool, Fraction, int]:
        info, account = candidate
        return bool(protections.eviction_obstacles(leaving(info), info.node)), account.allocated.gpus, len(info.pods)

    for info, _ in sorted(_open_gpu_nodes(plan), key=order):
        if advice := emptiable_node(plan, protections, info, now):
            yield advice


def leaving(info: NodeInfo) -> list[Pod]:
    """Returns the pods that a drain would have to find room for."""
    return [pod for pod in info.pods if not stays_on_node(pod) and not pod.deleting]


def emptiable_node(plan: Plan, protections: Protections, info: NodeInfo, now: float) -> Recommendation | None:
    name, account, pods = info.node.name, info.account, leaving(info)
    if (
        not (account and info.card and info.node.schedulable)
        or account.failure
        or name in plan.filled
        or not all(map(can_move, pods))
    ):
        return None
    if (placed := plan.empty(name, pods)) is None:
        return None
    cards = counted(len(account.cards), "card")
    state = (
        f"Other nodes have room for its {counted(len(pods), 'pod')}"
        if pods
        else "It runs only DaemonSet and static pods"
    )
    if objection := protections.why_not_evict(pods, info.node):
        reason = f"{state}, so the node and its {cards} could be removed. Do not drain it yet: {objection}."
    else:
        reason = f"{state}: drain it, and you can remove the node and its {cards}."
    advice = _advise_removal(account, pods, placed, reason, now)
    return replace(advice, change=Remedy(pods=tuple(pods), drain=info.node), objection=objection)


def closed_nodes(plan: Plan, now: float) -> Iterator[Recommendation]:
    """Advises removing nodes that are drained or being drained, because a drain alone saves no money."""
    for info in plan.cluster.nodes:
        node, account, pods = info.node, info.account, leaving(info)
        if not (account and account.cards and node.cordoned):
            continue
        if node.out_of_service and node.out_of_service.state == "leaving":
            continue
        if pods and DRAIN_ANNOTATION not in node.annotations:
            continue
        if pods:
            state = f"Its drain has {counted(len(pods), 'pod')} left to evict"
        else:
            state = "It is cordoned and runs only DaemonSet and static pods"
        reason = (
            f"{state}. Its {counted(len(account.cards), 'card')} must be paid for until you remove the node. "
            "If you still need it, uncordon it."
        )
        yield replace(_advise_removal(account, pods, [], reason, now), objection="Only you can remove a node")


def _advise_removal(
    account: NodeAccount, pods: list[Pod], placed: list[tuple[Pod, str]], reason: str, now: float
) -> Recommendation:
    cpu, cards, gpus = (
        account.node.allocatable.get("cpu", 0) / 1000,
        len(account.cards),
        rounded(account.allocated.gpus),
    )
    used_cpu = sum(pod.requests.get("cpu", 0) for pod in pods) / 1000
    return Recommendation(
        EMPTY,
        "consolidate",
        "gpu",
        Target("Node", account.node.name),
        {"nodes": 1, "total_cpu": cpu, "used_cpu": used_cpu, "total_gpus": cards, "used_gpus": gpus},
        {"nodes": 0, "total_cpu": 0, "used_cpu": used_cpu, "total_gpus": 0, "used_gpus": gpus},
        reason,
        # The placement is certain now, but the cluster may change.
        "medium",
        (now, now),
        {"placement": placement(placed)},
        {"nodes": 1, "cpu": cpu, "gpu": cards},
        None if account.cost_per_hour is None else float(account.cost_per_hour),
        lowers_bill=True,
    )


def stranded_cards(plan: Plan, protections: Protections, now: float) -> Iterator[Recommendation]:
    holdings = [holding for account in plan.cluster.ledger.accounts.values() for holding in account.holdings]
    askers = [holding.pod for holding in holdings] + plan.cluster.waiting()
    usual = {
        name: statistics.median_low([pod.requests.get(name, 0) for pod in askers] or [0]) for name in ("cpu", "memory")
    }
    for info, account in _open_gpu_nodes(plan):
        short = [name for name, amount in usual.items() if info.free.get(name, 0) < max(1, amount)]
        if account.available.gpus < 1 or not short:
            continue
        name, free = short[0], rounded(account.available.gpus)
        movers = _pods_to_move(info, account, protections, {name: max(1, usual[name]) for name in short})
        placed = plan.place(movers, {info.node.name}) if movers else None
        left = amount_in_words(name, max(0, info.free.get(name, 0)))
        moves = [f"{pod.namespace}/{pod.name} to {node}" for pod, node in placed or ()]
        lacking = amount_in_words(name, max(1, usual[name]) - info.free.get(name, 0))
        cure = (
            f"Move these pods, which hold no card: {listed(moves)}."
            if placed
            else f"Lower its pods' requests by {lacking} in all."
        )
        yield Recommendation(
            "stranded",
            "consolidate",
            "gpu",
            Target("Node", info.node.name),
            {"stranded_gpus": free},
            {"stranded_gpus": 0},
            f"{counted(free, 'free card')} stranded: the node has {left} left, and a GPU pod here typically "
            f"asks for {amount_in_words(name, usual[name])}. {cure}",
            "medium",
            (now, now),
            {"short_of": short, "placement": placement(placed or [])},
            {"gpu": free},
            account.card_price_per_hour and account.card_price_per_hour * free,
            Remedy(pods=tuple(pod for pod, _ in placed)) if placed else None,
            objection=protections.why_not_evict(movers) if placed else None,
        )


def placement(placed: list[tuple[Pod, str]]) -> list[PodMove]:
    return [{"namespace": pod.namespace, "pod": pod.name, "to": node} for pod, node in placed]


def _open_gpu_nodes(plan: Plan) -> list[tuple[NodeInfo, NodeAccount]]:
    return [(info, info.account) for info in plan.cluster.nodes if info.account and info.card and info.node.schedulable]


def _pods_to_move(info: NodeInfo, account: NodeAccount, protections: Protections, wanted: dict[str, int]) -> list[Pod]:
    holders = {holding.pod.key for holding in account.holdings}
    others = [pod for pod in info.pods if pod.key not in holders and can_move(pod) and protections.may_be_moved(pod)]
    chosen: list[Pod] = []
    for pod in sorted(others, key=lambda pod: [-pod.requests.get(name, 0) for name in wanted]):
        chosen.append(pod)
        if all(
            info.free.get(n, 0) + sum(mover.requests.get(n, 0) for mover in chosen) >= amount
            for n, amount in wanted.items()
        ):
            return chosen
    return []
