"""Evicts pods with the caller's token, and tells beforehand what a drain would do with each."""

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

# Why the API server keeps a pod.
BUDGET, SEVERAL_BUDGETS, REFUSED = Risk.BUDGET.value, Risk.SEVERAL_BUDGETS.value, "Refused"
_IN_WORDS: dict[str, str] = {
    REFUSED: "may not be evicted, says the API server or one of its webhooks",
    "DaemonSet": "belongs to a DaemonSet",
    "Static": "is a static pod",
    "Reservation": "reserves a card, and goes with the pods that share it",
    **{str(risk): words for risk, words in RISK_IN_WORDS.items()},
}
_AT_ONCE = 10


@dataclass(frozen=True, slots=True)
class Resident:
    """A pod on the node, as the caller has just read it."""

    key: PodKey
    uid: str
    # None once it has finished or is being deleted: nothing more is lost with it.
    running: Pod | None
    deleting: bool
    # Why a drain leaves it, if it does.
    stays: str | None

    @property
    def risk(self) -> str | None:
        return risk_of(self.running) if self.running else None


@dataclass
class Preview:
    evict: list[Resident] = field(default_factory=list)
    stay: list[tuple[Resident, str]] = field(default_factory=list)
    held_back: list[tuple[Resident, str]] = field(default_factory=list)
    # What the rule has against the drain; with any of these it does not start.
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def leaving(self) -> list[Resident]:
        return [*self.evict, *(pod for pod, _ in self.held_back)]

    def to_json(self) -> Json:
        return {
            "evict": [{"namespace": pod.key[0], "name": pod.key[1]} for pod in self.evict],
            "stay": [explained(pod.key, reason) for pod, reason in self.stay],
            "held_back": [explained(pod.key, reason) for pod, reason in self.held_back],
        }


def explained(pod: PodKey, reason: str) -> Json:
    message = f"Pod {'/'.join(pod)} {_IN_WORDS.get(reason, 'is held back')}."
    return {"namespace": pod[0], "name": pod[1], "reason": reason, "message": message}


async def evict(client: Client, pod: PodKey, uid: str, options: Json) -> str | None:
    """Why the pod was kept; None if it goes or has gone. A later pod of the same name is left alone."""
    options = options | {"preconditions": {"uid": uid}}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod[1]}, "deleteOptions": options}
    try:
        await client.request("POST", kinds.POD.path(*pod, "eviction"), body=body)
    except ApiError as error:
        if error.has_cause("DisruptionBudget"):
            return BUDGET
        # The API server gives this answer no reason or cause.
        if error.status == 500 and "more than one PodDisruptionBudget" in str(error):
            return SEVERAL_BUDGETS
        # A namespace that is being deleted takes its pods with it.
        if error.status in (404, 409) or error.has_cause("NamespaceTerminating"):
            return None
        if error.status in (400, 403, 422):
            return REFUSED
        raise
    return None


async def residents(client: Client, node: str, settings: Settings) -> list[Resident]:
    return [_resident(body, settings) for body in await list_objects(client, kinds.POD.path(), f"spec.nodeName={node}")]


async def preview(client: Client, node: str, pods: list[Resident], *, force: bool) -> Preview:
    """Changes nothing. The API server judges each eviction alone, so a budget may yet make some wait their turn."""
    found, turns = Preview(), asyncio.Semaphore(_AT_ONCE)

    async def kept_for(pod: Resident) -> str | None:
        if pod.stays or pod.deleting:
            return pod.stays
        if pod.risk and not force:
            return pod.risk
        async with turns:
            return await evict(client, pod.key, pod.uid, {"dryRun": ["All"]})

    for pod, reason in zip(pods, await asyncio.gather(*map(kept_for, pods)), strict=True):
        if reason is None:
            found.evict.append(pod)
        else:
            (found.stay if pod.stays else found.held_back).append((pod, reason))
    record = read_node(await client.request_json("GET", kinds.NODE.path(name=node)))
    if not force:
        found.obstacles = obstacles((pod.running for pod in found.leaving if pod.running), record)
    return found


def _resident(body: Json, settings: Settings) -> Resident:
    key, pod = read_pod(msgspec.json.encode(body), settings)
    deleting, stays = "deletionTimestamp" in body["metadata"], None
    if "kubernetes.io/config.mirror" in body["metadata"].get("annotations", {}):
        stays = "Static"
    elif pod and stays_on_node(pod):
        stays = {"DaemonSet": "DaemonSet", "Node": "Static"}.get(pod.workload.kind, "Reservation")
    return Resident(key, body["metadata"]["uid"], None if deleting else pod, deleting, stays)
