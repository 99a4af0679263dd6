"""Keeps the newest version of each object of one kind, in whatever order events and write replies arrive."""

import contextlib
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec
from cachetools import FIFOCache

from gputracker.cluster.decode.custom import bounded_gpu
from gputracker.cluster.decode.wire import Key, Raw, Wire, shared_name
from gputracker.ledger.faults.fault import RECOVERED
from gputracker.resources import kinds
from gputracker.resources.base import Json

# A 2 KiB window: setting up a larger one costs more than packing one object.
_WINDOW = -11
_MOST_DELETED = 4096


class _Annotations(msgspec.Struct, omit_defaults=True):
    recovered: Any = msgspec.field(default=None, name=RECOVERED)


class _StoredMetadata(Wire, omit_defaults=True):
    name: str = ""
    resource_version: str | int = ""
    uid: str = ""
    namespace: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: _Annotations | None = None
    finalizers: list[str] | None = None
    owner_references: list[Json] | None = None


class _Named(Wire):
    class Names(Wire):
        name: str | None = None
        namespace: str | None = None

    metadata: Names


class _Body(msgspec.Struct, omit_defaults=True):
    metadata: _StoredMetadata
    gpu_nodes: str | None = None
    spec: Any = None
    status: Any = None


class Stored(NamedTuple):
    uid: str
    version: int
    packed: bytes


class ObjectStore:
    def __init__(self, kind: kinds.Kind, changed: Callable[[Key, Json | None, bool], None]) -> None:
        """`changed` gets the key, the object (None if it is gone), and whether the operator made the change."""
        self.kind, self._changed = kind, changed
        self._stored: dict[Key, Stored] = {}
        # The UIDs of recently deleted objects, so that a late event does not bring one back.
        self._deleted: FIFOCache[str, None] = FIFOCache(_MOST_DELETED)
        self._delayed: dict[Key, list[Callable[[], None]]] = {}
        # Objects of one kind are much alike, so the first is the dictionary that the others are packed with.
        self._sample = b""

    def __contains__(self, key: Key) -> bool:
        return key in self._stored

    def keys(self) -> Collection[Key]:
        return list(self._stored)

    def versions(self) -> dict[Key, Stored]:
        return dict(self._stored)

    def has_seen(self, key: Key, uid: str, version: int) -> bool:
        """Returns whether the store has received this version of the object, a later one, or its deletion."""
        stored = self._stored.get(key)
        return uid in self._deleted or (stored is not None and stored.version >= version)

    def get(self, key: Key) -> Json | None:
        if (stored := self._stored.get(key)) is None:
            return None
        return msgspec.json.decode(zlib.decompressobj(_WINDOW, self._sample).decompress(stored.packed), type=dict)

    def put(self, raw: Raw) -> Key:
        """Stores an object from a list, our own watch or a dump. These are in order, so no version is compared."""
        body = msgspec.json.decode(raw, type=dict)
        # A dump may contain anything. This raises an error that names the malformed field.
        msgspec.convert(body, _Named)
        key, meta = key_of(body), body["metadata"]
        # A new listing after a broken watch brings mostly what is known, and that must not be reconciled again.
        stored = self._stored.get(key)
        if not (stored and (stored.uid, str(stored.version)) == (meta.get("uid"), meta.get("resourceVersion"))):
            self._apply_or_delay(key, partial(self._set, key, body, ours=False))
        return key

    def update(self, body: Json) -> None:
        """Stores an event's object, unless it is known. Kopf's events are out of order for a recreated object."""
        self._apply_or_delay(key_of(body), partial(self._set_if_newer, body, ours=False))

    def delete(self, key: Key, uid: str | None = None) -> None:
        self._apply_or_delay(key, partial(self._remove, key, uid))

    def forget(self, key: Key, stored: Stored) -> None:
        """Drops what a listing has shown to be wrong, unless something newer has come meanwhile."""
        if self._stored.get(key) is stored:
            self._remove(key, None)

    def begin_listing(self) -> None:
        """A listing may bring deleted objects back, if etcd was restored."""
        self._deleted.clear()

    @contextlib.contextmanager
    def requesting(self, key: Key) -> Iterator["Replies"]:
        """Delays the object's events until the reply is stored, so that the echo of our own write is recognized."""
        self._delayed[key] = []
        try:
            yield Replies(self._set_if_newer, partial(self._remove, key))
        finally:
            for event in self._delayed.pop(key):
                event()

    def _apply_or_delay(self, key: Key, event: Callable[[], None]) -> None:
        if key in self._delayed:
            self._delayed[key].append(event)
        else:
            event()

    def _set_if_newer(self, body: Json, ours: bool) -> None:
        key, meta = key_of(body), body["metadata"]
        if not self.has_seen(key, meta["uid"], int(meta["resourceVersion"])):
            self._set(key, body, ours)

    def _set(self, key: Key, body: Json, ours: bool) -> None:
        meta, packed = body["metadata"], b""
        if self.kind != kinds.NODE:  # The operator never writes a Node, so it keeps only the Node's record.
            slim = msgspec.convert(body, _Body)
            body = msgspec.to_builtins(slim)
            body = bounded_gpu(body) if self.kind == kinds.GPU else body
            encoded = msgspec.json.encode(body)
            self._sample = self._sample or encoded[:2000]
            packer = zlib.compressobj(1, wbits=_WINDOW, memLevel=3, zdict=self._sample)
            packed = packer.compress(encoded) + packer.flush()
        version = str(meta.get("resourceVersion"))
        self._stored[key] = Stored(meta.get("uid") or "", int(version) if version.isdecimal() else 0, packed)
        self._changed(key, body, ours)

    def _remove(self, key: Key, uid: str | None) -> None:
        if uid:
            self._deleted[uid] = None
        if key in self._stored and uid in (None, self._stored[key].uid):
            del self._stored[key]
            self._changed(key, None, False)


class Replies(NamedTuple):
    """How the reply to a request gets into the store."""

    # Takes the object, and whether the reply is to our own write.
    store: Callable[[Json, bool], None]
    # Takes the deleted object's UID, if that is known.
    remove: Callable[[str | None], None]


def key_of(body: Json) -> Key:
    meta = body["metadata"]
    return shared_name(meta.get("namespace") or ""), meta.get("name") or ""
