"""Lists a kind page by page."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection
from typing import Protocol

import msgspec
import tenacity

from gputracker.cluster.client import ApiError, Client
from gputracker.cluster.decode.wire import UNREADABLE, Key, Raw, Wire, identify
from gputracker.resources.base import Json
from gputracker.resources.kinds import Kind

_PAGE = "500"
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"}
# The number of objects that are read before other tasks may run.
_OBJECTS_PER_BATCH = 50

log = logging.getLogger(__name__)


class Store(Protocol):
    """Where the objects of one kind go, whether they come from a list, a watch or a dump."""

    def put(self, raw: Raw) -> Key: ...

    def delete(self, key: Key, uid: str | None = None) -> None: ...

    def keys(self) -> Collection[Key]: ...


class _ListMetadata(Wire):
    resource_version: str = ""
    next: str = msgspec.field(default="", name="continue")


class ListPage(Wire):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


def _retry_seconds(attempt: tenacity.RetryCallState) -> float:
    error = attempt.outcome and attempt.outcome.exception()
    return max(0.2 * attempt.attempt_number, error.retry_after if isinstance(error, ApiError) else 0)


@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda e: isinstance(e, ApiError) and (e.status == 429 or e.status >= 500)),
    wait=_retry_seconds,
    stop=tenacity.stop_after_attempt(4),
    reraise=True,
)
async def _fetch_page(client: Client, path: str, params: dict[str, str], headers: dict[str, str]) -> ListPage:
    try:
        return msgspec.json.decode(await client.request("GET", path, params, headers=headers), type=ListPage)
    except msgspec.DecodeError:
        raise ApiError(0, f"{client.credentials.server} does not answer like a Kubernetes API server") from None


async def pages(
    client: Client, path: str, field_selector: str = "", *, metadata_only: bool = False
) -> AsyncIterator[ListPage]:
    """Yields each page, and requests the next one while the caller reads it."""
    params = {"limit": _PAGE} | ({"fieldSelector": field_selector} if field_selector else {})
    headers = _METADATA_ONLY if metadata_only else {}
    coming = asyncio.create_task(_fetch_page(client, path, params, headers))
    try:
        while (page := await coming).metadata.next:
            coming = asyncio.create_task(_fetch_page(client, path, params | {"continue": page.metadata.next}, headers))
            yield page
        yield page
    finally:
        coming.cancel()


async def list_objects(client: Client, path: str, field_selector: str = "") -> list[Json]:
    return [msgspec.json.decode(raw) async for page in pages(client, path, field_selector) for raw in page.items or ()]


async def list_into(
    client: Client,
    kind: Kind,
    store: Store,
    progress: Callable[[int], None] = lambda read: None,
    selector: str = "",
    namespace: str = "",
) -> tuple[str, str]:
    """Makes the store equal to the cluster, deletions included. Returns the path, and the version, to watch from."""

    async def list_from(path: str) -> tuple[str, str]:
        unseen, version = set(store.keys()), ""
        async for page in pages(client, path, selector or kind.field_selector):
            version = page.metadata.resource_version
            for position, raw in enumerate(page.items or ()):
                if position % _OBJECTS_PER_BATCH == 0:
                    await asyncio.sleep(0)
                unseen.discard(put_safely(kind, store, raw))
            progress(len(page.items or ()))
        for key in unseen:
            store.delete(key)
        return path, version

    *newer, oldest = (versioned.path(namespace) for versioned in kind.in_each_version())
    for path in newer:
        try:
            return await list_from(path)
        except ApiError as error:
            if error.status != 404:
                raise
    return await list_from(oldest)


def put_safely(kind: Kind, store: Store, raw: Raw) -> Key:
    """Stores an object, or logs that it is unreadable, so that it does not block the others."""
    try:
        return store.put(raw)
    except UNREADABLE as error:
        key = identify(raw).key
        log.warning("cannot read an object", extra={"kind": kind.name, "object": key[1], "error": str(error)})
        return key
