"""Watches one of our kinds without Kopf, which takes a millisecond and a kilobyte for each object that it has seen."""

from collections.abc import Callable, Collection

import msgspec

from gputracker.cache.freshness import NOT_LISTED
from gputracker.cache.store import ObjectStore
from gputracker.cluster.client import Client
from gputracker.cluster.decode.wire import Key, Raw, identify
from gputracker.cluster.watching import Watch


class ObjectWatch(Watch):
    """Keeps a store current. It skips the versions that the store already has from replies to our own writes."""

    def __init__(self, client: Client, store: ObjectStore, report: Callable[[str | None], None]) -> None:
        super().__init__(client, store.kind, _NewerVersions(store, lambda: not self._version), report)
        self._objects = store
        report(NOT_LISTED)

    async def _list_and_watch(self) -> None:
        if not self._version:
            self._objects.begin_listing()
        await super()._list_and_watch()


class _NewerVersions:
    def __init__(self, store: ObjectStore, is_listing: Callable[[], bool]) -> None:
        self._store, self._is_listing = store, is_listing

    def put(self, raw: Raw) -> Key:
        """Most events are the echo of a write, and most of a new listing is known. Those are not read any further."""
        seen = identify(raw)
        its_version = seen.key, seen.metadata.uid, int(seen.metadata.resource_version)
        if self._is_listing():
            # A listing counts even if its version is older, as it is after etcd was restored.
            if not self._store.has_exactly(*its_version):
                self._store.put(raw)
        elif not self._store.has_seen(*its_version):
            self._store.update(msgspec.json.decode(raw, type=dict))
        return seen.key

    def delete(self, key: Key, uid: str | None = None) -> None:
        self._store.delete(key, uid)

    def keys(self) -> Collection[Key]:
        return self._store.keys()
