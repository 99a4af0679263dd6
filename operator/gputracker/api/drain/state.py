"""A drain's progress, kept in an annotation on the Node so that every replica can report it."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from gputracker.api.drain.evictions import KeptPod, kept_pod
from gputracker.ledger.marks import DRAIN_ANNOTATION
from gputracker.ledger.records import Node, Pod
from gputracker.resources.base import seconds

HEARTBEAT_SECONDS = 2
# A drain whose annotation has not been updated for this long counts as interrupted.
SILENT_SECONDS = 10
MOST_HELD_BACK = 250
_SILENT = "The process that drained the node has ended, or has lost its token: see the Node's Events. Drain it again."

DrainPhase = Literal["draining", "drained", "failed", "interrupted"]


class _DrainSummary(msgspec.Struct):
    id: str
    state: DrainPhase
    pods_remaining: int
    message: str
    started_at: str
    updated_at: str


class DrainState(_DrainSummary):
    """The content of the annotation. It names no pod, because anyone who may read the Node can read it."""

    # By pod UID: why the pod has not been evicted.
    held_back: dict[str, str] = {}


class DrainProgress(_DrainSummary):
    """The progress of a node's drain. `held_back` has only the pods that the caller may list."""

    held_back: list[KeptPod]


def read_drain(annotation: str | None, now: float) -> DrainState | None:
    try:
        drain = msgspec.json.decode(annotation or "", type=DrainState)
        silent = now - seconds(drain.updated_at) > SILENT_SECONDS
    except ValueError:
        return None
    if drain.state == "draining" and silent:
        drain.state, drain.message = "interrupted", _SILENT
    return drain


def drain_of(node: Node, visible: Iterable[Pod], unrecorded: DrainState | None, now: float) -> DrainProgress | None:
    """Returns the node's drain, naming only `visible` pods. `unrecorded` is a failure not written to the Node."""
    drain = read_drain(node.annotations.get(DRAIN_ANNOTATION), now) if node.cordoned else None
    if drain is None:
        return None
    if unrecorded and unrecorded.id == drain.id:
        drain = unrecorded
    held_back = [kept_pod(pod.key, drain.held_back[pod.uid]) for pod in visible if pod.uid in drain.held_back]
    message = " ".join([drain.message, *(pod.message for pod in held_back[:3])])
    return DrainProgress(
        drain.id, drain.state, drain.pods_remaining, message, drain.started_at, drain.updated_at, held_back
    )
