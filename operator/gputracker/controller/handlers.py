"""The Kopf operator: its settings, its login, and a handler for each kind but GPU, which has a watch of its own.

All are event handlers, since Kopf's other handlers write finalizers and annotations. Each only feeds the cache, which
notifies the reconcilers.
"""

import uuid
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

import kopf

from gputracker.cache.store import ObjectStore, key_of
from gputracker.cluster.watching import SILENCE_SECONDS, WATCH_SECONDS, Backoffs
from gputracker.resources import kinds
from gputracker.resources.base import Json


@dataclass(frozen=True)
class Memo:
    """What Kopf hands to each handler."""

    log_in: Callable[[], Awaitable[kopf.AiohttpSession]]
    # The store of each kind. A kind whose CRD belongs to another product has none.
    stores: Mapping[kinds.Kind, ObjectStore]

    def __copy__(self) -> Self:
        """Kopf copies the memo for each object, but one instance can serve them all."""
        return self

    def take(self, kind: kinds.Kind, event: kopf.RawEvent) -> None:
        store, body = self.stores.get(kind), cast(Json, event["object"])
        if store is not None and event["type"] == "DELETED":
            store.delete(key_of(body), body["metadata"]["uid"])
        elif store is not None:
            store.update(body)


@kopf.on.login()
async def login(memo: Any, **_: Any) -> kopf.AiohttpSession:
    return await cast(Memo, memo).log_in()


@kopf.on.event("", "v1", "nodes")
async def on_node(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.take(kinds.NODE, event)


@kopf.on.event("suse.tests.dev", "v1", "gputrackers")
async def on_gpu_tracker(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.take(kinds.TRACKER, event)


@kopf.on.event("tensor-fusion.ai", "v1", "gpunodes")
async def on_gpu_node(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.take(kinds.GPU_NODE, event)


@kopf.on.event("gputracker.dev", "v1", "gpubudgets")
async def on_gpu_budget(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.take(kinds.BUDGET, event)


class _NoDiffBase(kopf.DiffBaseStorage):
    """Only change handlers need an object's last state, and copying each object for it is most of Kopf's work."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def operator_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    # The operator may read only its own CRDs, and Kopf would watch all.
    settings.scanning.disabled = True
    settings.watching.chunk_size = 500
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = SILENCE_SECONDS
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 70
    settings.networking.error_backoffs = Backoffs()
    settings.queueing.idle_timeout = 0.1
    # Kopf would otherwise kill the process ten minutes after it was first stopped.
    settings.process.ultimate_exiting_timeout = None
    settings.persistence.diffbase_storage = _NoDiffBase()
    # Kopf takes its own finalizer off any object that has it. No object has this one.
    settings.persistence.finalizer = f"gputracker.dev/{uuid.uuid4().hex}"
    return settings
