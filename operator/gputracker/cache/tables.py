"""The store of a kind that goes into one of the ledger's tables."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from gputracker.cluster.decode.tables import RecordReader
from gputracker.cluster.decode.wire import UNREADABLE, Key, Raw, identify
from gputracker.ledger.tables import Gap


class TableStore:
    def __init__(self, read: RecordReader, changed: Callable[[Key, Any], None]) -> None:
        """`changed` is called with the key and the new record, or None."""
        self._read, self._changed = read, changed
        self._records: dict[Key, Any] = {}
        self._copy: Mapping[Key, Any] | None = None
        self._unreadable: set[Key] = set()

    @property
    def gap(self) -> Gap | None:
        """The gap names no object, as every caller who asks what waits can read it."""
        return Gap("failed", error="an object of this kind is malformed") if self._unreadable else None

    def keys(self) -> Collection[Key]:
        return [*self._records, *self._unreadable]

    def get(self, key: Key) -> Any:
        return self._records.get(key)

    def snapshot(self) -> Mapping[Key, Any]:
        if self._copy is None:
            self._copy = dict(self._records)
        return self._copy

    def put(self, raw: Raw) -> Key:
        try:
            key, record = self._read(raw)
        except UNREADABLE:
            self._set(key := identify(raw).key, None)
            self._unreadable.add(key)
            self._changed(key, None)
            raise
        self._set(key, record)
        return key

    def delete(self, key: Key, uid: str | None = None) -> None:
        self._set(key, None)

    def _set(self, key: Key, record: Any) -> None:
        if record == self._records.get(key) and key not in self._unreadable:
            return
        self._unreadable.discard(key)
        self._records.pop(key, None)
        if record is not None:
            self._records[key] = record
        self._copy = None
        self._changed(key, record)
