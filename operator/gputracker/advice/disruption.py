"""Decides which pods are safe to restart without asking their owner. Advice and drains both use this rule."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from gputracker.ledger.marks import is_marked
from gputracker.ledger.phrases import listed
from gputracker.ledger.records import Node, Pod

# The controllers, by API group and kind, that are known to recreate a pod with no work lost.
_SERVICES = {
    *(("apps", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")),
    ("", "ReplicationController"),
    ("argoproj.io", "Rollout"),
}


class Risk(enum.StrEnum):
    MARKED = "Marked"
    GANG = "Gang"
    NO_CONTROLLER = "NoController"
    BATCH = "UnfinishedWork"
    LOCAL_DATA = "LocalData"
    UNKNOWN_CONTROLLER = "UnknownController"
    BUDGET = "DisruptionBudget"
    SEVERAL_BUDGETS = "SeveralDisruptionBudgets"


RISK_IN_WORDS = {
    Risk.MARKED: "is marked as not to be disturbed",
    Risk.GANG: "is one of a group of pods that run together",
    Risk.NO_CONTROLLER: "has no controller to recreate it",
    Risk.BATCH: "is batch work that has not finished",
    Risk.LOCAL_DATA: "has data on its node",
    Risk.UNKNOWN_CONTROLLER: "has a controller that is not known to restart it safely",
    Risk.BUDGET: "is held back by a PodDisruptionBudget",
    Risk.SEVERAL_BUDGETS: "is under more than one PodDisruptionBudget, and Kubernetes evicts no such pod",
}


@dataclass(frozen=True, slots=True)
class Obstacle:
    """A pod or a node that a change would put at risk."""

    risk: Risk
    name: str
    # None for a node.
    namespace: str | None = None
    # The names of the PodDisruptionBudgets that are the cause.
    budgets: tuple[str, ...] = ()

    def __str__(self) -> str:
        who = f"Pod {self.namespace}/{self.name}" if self.namespace else f"Node {self.name}"
        budgets = f" ({listed(self.budgets)})" if self.budgets else ""
        return f"{who} {RISK_IN_WORDS[self.risk]}{budgets}"


def risk_of(pod: Pod) -> Risk | None:
    """Returns what a restart of the pod would put at risk, or None if the pod is known to be safe to restart."""
    traits, controller = pod.traits, (pod.workload.group, pod.workload.kind)
    if traits.marked:
        return Risk.MARKED
    if traits.in_gang:
        return Risk.GANG
    if not traits.controlled:
        return Risk.NO_CONTROLLER
    if traits.runs_to_completion or pod.workload.group == "batch":
        return Risk.BATCH
    if traits.local_data:
        return Risk.LOCAL_DATA
    return None if controller in _SERVICES or traits.declared_safe else Risk.UNKNOWN_CONTROLLER


def obstacles(pods: Iterable[Pod], node: Node | None = None) -> tuple[Obstacle, ...]:
    """Returns the obstacles to restarting these pods, and to emptying the node if one is given."""
    of_node = [Obstacle(Risk.MARKED, node.name)] if node and is_marked(node.annotations) else []
    return (*of_node, *(Obstacle(risk, pod.name, pod.namespace) for pod in pods if (risk := risk_of(pod))))
