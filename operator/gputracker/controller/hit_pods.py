"""Makes the Events for the pods that a fault has hit."""

from collections.abc import Iterator
from typing import NamedTuple

from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.resources.base import Json
from gputracker.resources.fault_status import fault_records_in


class Notice(NamedTuple):
    pod: Json
    reason: str
    message: str


def notices(before: Json, after: Json) -> Iterator[Notice]:
    """Compares a GPUNode's stored status before and after a write, so that no restart repeats an Event."""
    if not after.get("faults") or after["faults"] == before.get("faults"):
        return
    was_guess = {(fault.id, hit.uid): hit.guess for fault in fault_records_in(before).faults for hit in fault.pods}
    for fault in fault_records_in(after).faults:
        for hit in fault.pods:
            if (key := (fault.id, hit.uid)) not in was_guess or was_guess[key] > hit.guess:
                yield _notice(after["kubernetesNodeName"], fault, hit)


def _notice(node: str, fault: Fault, hit: Hit) -> Notice:
    pod = {"namespace": hit.namespace, "name": hit.pod, "uid": hit.uid}
    card = "A card" if fault.guess else f"Card {fault.cards[0]}"
    what = f"Node {node}" if fault.of_node else f"{card} of node {node}"
    if hit.guess:
        message = f"{what} has failed: {fault.words}. No source says whether this pod is affected."
        return Notice(pod, "PossibleGPUFault", message)
    return Notice(pod, "GPUFault", f"{what} has failed under this pod: {fault.words}. Fault {fault.id}.")
