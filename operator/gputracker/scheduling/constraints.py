"""The scheduler's filters that look at a node's taints and state."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gputracker.ledger.out_of_service import CORDON_TAINT, NOT_READY_TAINTS, is_service_taint
from gputracker.ledger.records import Node, Pod, Taint, Toleration

_CORDONED = Taint(CORDON_TAINT, "", "NoSchedule")
_NOT_READY = Taint(NOT_READY_TAINTS[0], "", "NoSchedule")


def repelling_taint(tolerations: Sequence[Toleration], node: Node) -> Taint | None:
    """Returns a taint that keeps the pod off the node and that a user could sensibly tolerate."""
    return untolerated(tolerations, (taint for taint in node.taints if not is_service_taint(taint)))


def is_closed(tolerations: Sequence[Toleration], node: Node) -> bool:
    """Returns whether the node is cordoned, not Ready or out of service, and the pod does not tolerate that."""
    states = list(filter(is_service_taint, node.taints))
    # No toleration helps if the node is being deleted, or only a condition or a label takes it out of service.
    if node.out_of_service and (node.deleting or not states):
        return True
    if node.cordoned:
        states.append(_CORDONED)
    if not node.ready:
        states.append(_NOT_READY)
    return untolerated(tolerations, states) is not None


def untolerated(tolerations: Sequence[Toleration], taints: Iterable[Taint]) -> Taint | None:
    repelling = (taint for taint in taints if taint.effect != "PreferNoSchedule")
    return next((taint for taint in repelling if not _is_tolerated(taint, tolerations)), None)


def _is_tolerated(taint: Taint, tolerations: Sequence[Toleration]) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
        for toleration in tolerations
    )


def with_rules(pod: Pod, selector: Iterable[tuple[str, str]], tolerations: Iterable[Toleration]) -> Pod:
    """Returns the pod with a node selector and tolerations added, as the API server or a queue would add them."""
    rules = pod.constraints
    selected = tuple(sorted({*rules.node_selector, *selector}))
    rules = replace(rules, node_selector=selected, tolerations=(*rules.tolerations, *tolerations))
    return replace(pod, constraints=rules)
