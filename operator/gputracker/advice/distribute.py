"""Finds nodes that are short of CPU or memory, and a pod that a less loaded node has room for."""

from collections.abc import Iterator

from gputracker.advice.consolidate import placement
from gputracker.advice.protections import Protections
from gputracker.advice.recommendation import Recommendation, Remedy, Target
from gputracker.ledger.recent_use import RecentUse
from gputracker.scheduling.moves import Plan, can_move
from gputracker.scheduling.node_info import NodeInfo

HOT_LOAD = 0.85
# The threshold for a node without readings, which is judged by its pods' requests.
HOT_REQUESTS = 0.95


def hot_nodes(plan: Plan, protections: Protections, history: RecentUse, now: float) -> Iterator[Recommendation]:
    heats = {info.node.name: heat for info in plan.cluster.nodes if (heat := _heat(info, history))}
    for name, (resource, load, measured) in heats.items():
        info = plan.cluster.by_name[name]
        if not info.node.schedulable:
            continue
        holders = {holding.pod.key for holding in info.account.holdings} if info.account else set()
        # Moving a GPU pod interrupts its work, so that is advised only if the load was measured.
        pods = [
            pod
            for pod in info.pods
            if can_move(pod)
            and protections.may_be_moved(pod)
            and pod.requests.get(resource)
            and (measured or pod.key not in holders)
        ]
        if len(info.pods) < 2 or not pods:
            continue
        pod = max(pods, key=lambda pod: (pod.key not in holders, pod.requests[resource], pod.key))
        if (placed := plan.place([pod], heats)) is None:
            continue
        after = max(0.0, load - pod.requests[resource] / info.node.allocatable[resource])
        basis = "was in use over the last hour" if measured else "is requested"
        yield Recommendation(
            "hot",
            "distribute",
            resource,
            Target("Node", name),
            {"usage_percent": round(100 * load, 1)},
            {"usage_percent": round(100 * after, 1)},
            f"{load:.0%} of its {resource} {basis}. {pod.namespace}/{pod.name} would fit on {placed[0][1]}.",
            "medium" if measured else "low",
            (now - 3600 if measured else now, now),
            {"measured": measured, "placement": placement(placed)},
            change=Remedy(pods=(pod,)),
            objection=protections.why_not_evict([pod]),
        )


def _heat(info: NodeInfo, history: RecentUse) -> tuple[str, float, bool] | None:
    """Returns the overloaded resource, the part of it in use, and whether that was measured."""
    loads = history.node_load.get(info.node.name, {})
    for resource in ("cpu", "memory"):
        if whole := info.node.allocatable.get(resource):
            load = loads.get(resource, 1 - info.free.get(resource, 0) / whole)
            if load >= (HOT_LOAD if resource in loads else HOT_REQUESTS):
                return resource, load, resource in loads
    return None
