"""Evicts pods with the caller's token, and previews what a drain would do with each pod."""

import asyncio
from dataclasses import dataclass, field

import msgspec

from gputracker.advice.disruption import RISK_IN_WORDS, Obstacle, Risk, obstacles, risk_of
from gputracker.cluster.client import ApiError, Client
from gputracker.cluster.decode.nodes import read_node
from gputracker.cluster.decode.pods import read_pod
from gputracker.cluster.listing import list_objects
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.settings import Settings
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.scheduling.node_info import stays_on_node

# The reasons for which the API server refuses an eviction.
BUDGET, SEVERAL_BUDGETS, REFUSED = Risk.BUDGET.value, Risk.SEVERAL_BUDGETS.value, "Refused"
_IN_WORDS: dict[str, str] = {
    REFUSED: "cannot be evicted: the API server or one of its webhooks refuses",
    "DaemonSet": "belongs to a DaemonSet",
    "Static": "is a static pod",
    "Reservation": "reserves a card, and ends when the pods that share the card have ended",
    **{str(risk): words for risk, words in RISK_IN_WORDS.items()},
}
_AT_ONCE = 10


@dataclass(frozen=True, slots=True)
class Resident:
    """A pod on the node, as the caller has just read it."""

    key: PodKey
    uid: str
    # The pod's record, or None if it has finished or is being deleted, so that evicting it loses no work.
    running: Pod | None
    deleting: bool
    # Why a drain leaves the pod on the node, or None if the pod must go.
    stays: str | None

    @property
    def risk(self) -> str | None:
        return risk_of(self.running) if self.running else None


class NamedPod(msgspec.Struct):
    namespace: str
    name: str


class KeptPod(NamedPod):
    """A pod that a drain does not evict, or cannot evict yet."""

    reason: str
    message: str


@dataclass
class Preview:
    evict: list[NamedPod] = field(default_factory=list)
    stay: list[KeptPod] = field(default_factory=list)
    held_back: list[KeptPod] = field(default_factory=list)
    # The pods that are not safe to restart, and the node if it is marked. If there are any, the drain does not start.
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def leaving(self) -> list[NamedPod]:
        return [*self.evict, *self.held_back]


def kept_pod(pod: PodKey, reason: str) -> KeptPod:
    return KeptPod(*pod, reason, f"Pod {'/'.join(pod)} {_IN_WORDS.get(reason, 'is held back')}.")


async def evict(client: Client, pod: PodKey, uid: str, options: Json) -> str | None:
    """Evicts the pod that has this UID. Returns why that was refused, or None if the pod is going or has gone."""
    options = options | {"preconditions": {"uid": uid}}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod[1]}, "deleteOptions": options}
    try:
        await client.request("POST", kinds.POD.path(*pod, "eviction"), body=body)
    except ApiError as error:
        if error.has_cause("DisruptionBudget"):
            return BUDGET
        # This error has no reason or cause field, so only its message identifies it.
        if error.status == 500 and "more than one PodDisruptionBudget" in str(error):
            return SEVERAL_BUDGETS
        # The pods of a namespace that is being deleted are removed anyway.
        if error.status in (404, 409) or error.has_cause("NamespaceTerminating"):
            return None
        if error.status in (400, 403, 422):
            return REFUSED
        raise
    return None


async def list_residents(client: Client, node: str, settings: Settings) -> list[Resident]:
    return [
        _read_resident(body, settings) for body in await list_objects(client, kinds.POD.path(), f"spec.nodeName={node}")
    ]


async def preview(client: Client, node: str, pods: list[Resident], *, force: bool) -> Preview:
    """Tries each eviction as a dry run. Each is judged alone, so a budget may still make the real ones take turns."""
    plan, turns = Preview(), asyncio.Semaphore(_AT_ONCE)

    async def reason_to_keep(pod: Resident) -> str | None:
        if pod.stays or pod.deleting:
            return pod.stays
        if pod.risk and not force:
            return pod.risk
        async with turns:
            return await evict(client, pod.key, pod.uid, {"dryRun": ["All"]})

    for pod, reason in zip(pods, await asyncio.gather(*map(reason_to_keep, pods)), strict=True):
        if reason is None:
            plan.evict.append(NamedPod(*pod.key))
        else:
            (plan.stay if pod.stays else plan.held_back).append(kept_pod(pod.key, reason))
    record = read_node(await client.request_json("GET", kinds.NODE.path(name=node)))
    if not force:
        plan.obstacles = obstacles((pod.running for pod in pods if pod.running and not pod.stays), record)
    return plan


def _read_resident(body: Json, settings: Settings) -> Resident:
    key, pod = read_pod(msgspec.json.encode(body), settings)
    deleting, stays = "deletionTimestamp" in body["metadata"], None
    if "kubernetes.io/config.mirror" in body["metadata"].get("annotations", {}):
        stays = "Static"
    elif pod and stays_on_node(pod):
        stays = {"DaemonSet": "DaemonSet", "Node": "Static"}.get(pod.workload.kind, "Reservation")
    return Resident(key, body["metadata"]["uid"], None if deleting else pod, deleting, stays)
