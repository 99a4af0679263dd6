"""Drains a node with the caller's token."""

import asyncio
import contextlib
import logging
import uuid

import msgspec

from gputracker.api.change_events import post_event, post_node_event
from gputracker.api.drain.evictions import BUDGET, REFUSED, SEVERAL_BUDGETS, Preview, evict, preview, residents
from gputracker.api.drain.state import HEARTBEAT_SECONDS, MOST_HELD, DrainState, drain_in
from gputracker.api.errors import RestError
from gputracker.api.service import Caller
from gputracker.cluster.client import ApiError
from gputracker.ledger.marks import DRAIN_ANNOTATION
from gputracker.ledger.phrases import counted
from gputracker.resources import kinds
from gputracker.resources.base import Json, timestamp
from gputracker.resources.conditions import some

GIVE_UP_SECONDS = 3600
# A drain ends this long before its token does, while it can still say so on the Node.
_LAST_WORDS_SECONDS = 10
_TOKEN_ENDED = "The token that began the drain has expired or was revoked. Drain the node again with a new one."

log = logging.getLogger(__name__)


async def preview_drain(caller: Caller, node: str, *, force: bool) -> Preview:
    """Checks all that can be checked before anything is changed."""
    await caller.require("patch", kinds.NODE, name=node)
    pods = await residents(caller.client, node, caller.service.cache.settings)
    for namespace in sorted({pod.key[0] for pod in pods if not pod.stays}):
        await caller.require("create", kinds.POD, namespace, subresource="eviction")
    return await preview(caller.client, node, pods, force=force)


def refusal_of(planned: Preview) -> str | None:
    if not planned.obstacles:
        return None
    return f"{some(list(map(str, planned.obstacles)), '; ')}. Drain with force=true to go ahead all the same."


async def start_drain(caller: Caller, node: str, planned: Preview, grace_seconds: int | None, *, force: bool) -> None:
    """`grace_seconds` None: each pod's own."""
    if refusal := refusal_of(planned):
        pods = [f"{one.namespace}/{one.name} ({one.risk})" for one in planned.obstacles if one.namespace]
        raise RestError(400, refusal, resource_id=node, pods=pods)
    now = timestamp(caller.service.clock.now())
    state = DrainState(uuid.uuid4().hex, "draining", len(planned.leaving), "Evicting pods.", now, now)
    drain = Drain(caller, node, state, grace_seconds, force=force)
    before = caller.service.cache.node_records().get(node)
    await drain.write({"spec": {"unschedulable": True}})
    stop_drain(caller, node)
    drains = caller.service.drains
    drains[node] = task = asyncio.create_task(drain.run())
    task.add_done_callback(lambda done: drains.get(node) is done and drains.pop(node))
    what = f"The node was cordoned, and a drain is evicting {counted(len(planned.leaving), 'pod')}."
    await post_node_event(caller.service, before, "DrainStarted", what)
    await caller.until_seen(node, lambda seen: state.id in seen.annotations.get(DRAIN_ANNOTATION, ""))


def stop_drain(caller: Caller, node: str) -> None:
    caller.service.unrecorded_drains.pop(node, None)
    if running := caller.service.drains.pop(node, None):
        running.cancel()


class Drain:
    def __init__(self, caller: Caller, node: str, state: DrainState, grace_seconds: int | None, *, force: bool) -> None:
        self._client, self._service, self._clock = caller.client, caller.service, caller.service.clock
        self._node, self._state, self._grace_seconds, self._force = node, state, grace_seconds, force
        self._token_ends_at = caller.token_expires_at - _LAST_WORDS_SECONDS
        self._written_at = 0.0

    async def run(self) -> None:
        deadline = self._clock.monotonic() + GIVE_UP_SECONDS
        try:
            while await self._round():
                if stuck := self._why_stuck(deadline):
                    await self._fail(stuck)
                    return
                await asyncio.sleep(1)
        except ApiError as error:
            log.warning("the API server refuses a drain", extra={"node": self._node, "error": str(error)})
            refused = f"The API server refused with HTTP {error.status}; the operator's log has its words."
            await self._fail(_TOKEN_ENDED if error.status == 401 else refused)
        except asyncio.CancelledError:
            await self._end("interrupted", "The operator was stopped. Drain the node again.")
            raise

    async def write(self, patch: Json, version: str | None = None) -> None:
        self._state.updated_at, self._written_at = timestamp(self._clock.now()), self._clock.monotonic()
        metadata: Json = {"annotations": {DRAIN_ANNOTATION: msgspec.json.encode(self._state).decode()}}
        metadata |= {"resourceVersion": version} if version else {}
        await self._client.request("PATCH", kinds.NODE.path(name=self._node), body=patch | {"metadata": metadata})

    async def _round(self) -> bool:
        """Returns whether there is more to do."""
        try:
            pods, held = (
                [
                    pod
                    for pod in await residents(self._client, self._node, self._service.cache.settings)
                    if not pod.stays
                ],
                {},
            )
            for pod in (pod for pod in pods if not pod.deleting):
                if not await self._still_ours():
                    return False
                # A pod may have been bound, or marked, since the drain began.
                risk = None if self._force else pod.risk
                options = {"gracePeriodSeconds": self._grace_seconds}
                if reason := risk or await evict(self._client, pod.key, pod.uid, options):
                    held[pod.uid] = str(reason)
            self._state.pods_remaining, self._state.held_back = len(pods), dict(list(held.items())[:MOST_HELD])
            self._state.message = _progress(list(held.values()))
            if not pods:
                self._state.state, self._state.message = "drained", "The node is empty."
            return await self._still_ours(write=True) and bool(pods)
        except ApiError as error:
            if error.status not in (0, 409, 429) and error.status < 500:
                raise
            self._state.state = "draining"
            return True

    def _why_stuck(self, deadline: float) -> str | None:
        lasting = sum(reason in (SEVERAL_BUDGETS, REFUSED) for reason in self._state.held_back.values())
        if lasting and lasting == self._state.pods_remaining:
            return f"All other pods have gone, but Kubernetes refuses to evict {lasting}."
        if self._clock.now() > self._token_ends_at:
            return _TOKEN_ENDED
        return f"Given up after an hour. {self._state.message}" if self._clock.monotonic() > deadline else None

    async def _still_ours(self, *, write: bool = False) -> bool:
        """An uncordon or a newer drain, by anyone through any replica, ends this one."""
        node = await self._client.request_json("GET", kinds.NODE.path(name=self._node))
        current = drain_in(node["metadata"].get("annotations", {}).get(DRAIN_ANNOTATION), self._clock.now())
        if not (node["spec"].get("unschedulable") and current and current.id == self._state.id):
            return False
        changed = write and msgspec.structs.replace(current, updated_at=self._state.updated_at) != self._state
        if changed or self._clock.monotonic() - self._written_at > HEARTBEAT_SECONDS:
            await self.write({}, node["metadata"]["resourceVersion"])
        return True

    async def _fail(self, message: str) -> None:
        """The caller's token may no longer write to the Node, and ours never may. An Event needs neither."""
        log.warning("a drain has failed", extra={"node": self._node, "error": message, "held": self._state.held_back})
        if not await self._end("failed", message):
            self._service.unrecorded_drains[self._node] = self._state
        if node := self._service.cache.node_records().get(self._node):
            about = {"name": node.name, "uid": node.uid}
            await post_event(self._service, kinds.NODE, about, "DrainFailed", message, warning=True)

    async def _end(self, state: str, message: str) -> bool:
        """Returns whether the Node could be told."""
        self._state = msgspec.structs.replace(self._state, state=state, message=message)
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(1):
                await self._still_ours(write=True)
                return True
        return False


def _progress(reasons: list[str]) -> str:
    by_budget = reasons.count(BUDGET)
    sentences = []
    if by_budget:
        sentences.append(f"A PodDisruptionBudget holds back {by_budget} of them.")
    if others := len(reasons) - by_budget:
        sentences.append(f"{others} of them cannot be evicted.")
    return " ".join(sentences) or "Waiting for pods to end."
