"""The scheduler's filters that look at a node's taints and state."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gputracker.ledger.out_of_service import CORDON_TAINT, NOT_READY_TAINTS, is_service_taint
from gputracker.ledger.records import Node, Pod, Taint, Toleration

_CORDONED = Taint(CORDON_TAINT, "", "NoSchedule")
_NOT_READY = Taint(NOT_READY_TAINTS[0], "", "NoSchedule")


def repelling_taint(tolerations: Sequence[Toleration], node: Node) -> Taint | None:
    """A taint that the pod could be told to tolerate."""
    return untolerated(tolerations, (taint for taint in node.taints if not is_service_taint(taint)))


def is_closed(tolerations: Sequence[Toleration], node: Node) -> bool:
    """Cordoned, not Ready or out of service, and the pod does not tolerate that."""
    states = list(filter(is_service_taint, node.taints))
    # No toleration helps where only a condition, a label or the node's deletion says so.
    if node.out_of_service and (node.deleting or not states):
        return True
    if node.cordoned:
        states.append(_CORDONED)
    if not node.ready:
        states.append(_NOT_READY)
    return untolerated(tolerations, states) is not None


def untolerated(tolerations: Sequence[Toleration], taints: Iterable[Taint]) -> Taint | None:
    repelling = (taint for taint in taints if taint.effect != "PreferNoSchedule")
    return next((taint for taint in repelling if not any(_tolerates(one, taint) for one in tolerations)), None)


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )


def with_rules(pod: Pod, selector: Iterable[tuple[str, str]], tolerations: Iterable[Toleration]) -> Pod:
    """As the API server or a queue adds them."""
    own = pod.constraints
    selected = tuple(sorted({*own.node_selector, *selector}))
    return replace(pod, constraints=replace(own, node_selector=selected, tolerations=(*own.tolerations, *tolerations)))
