"""The slim records of one kind, by their key and by their node."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Generic, Protocol, TypeVar

from gputracker.cluster.decode.wire import UNREADABLE, Key, Raw, identify


class _OnNode(Protocol):
    @property
    def node(self) -> str | None: ...


_Record = TypeVar("_Record", bound=_OnNode)


class Records(Generic[_Record]):
    def __init__(self, changed: Callable[[_Record | None, _Record | None], None]) -> None:
        """`changed` is called with the old record and the new one."""
        self._changed = changed
        self._by_key: dict[Key, _Record] = {}
        self._by_node: dict[str | None, dict[Key, _Record]] = {}
        # The nodes whose map is in no snapshot. Any other node's map is copied before it is changed.
        self._unshared: set[str | None] = set()
        self._copy: Mapping[Key, _Record] | None = None

    def by_key(self) -> Mapping[Key, _Record]:
        return self._by_key

    def on(self, node: str | None) -> Iterable[_Record]:
        return self._by_node.get(node, {}).values()

    def snapshot(self) -> Mapping[str | None, Mapping[Key, _Record]]:
        self._unshared = set()
        return dict(self._by_node)

    def snapshot_by_key(self) -> Mapping[Key, _Record]:
        if self._copy is None:
            self._copy = dict(self._by_key)
        return self._copy

    def set(self, key: Key, record: _Record | None) -> None:
        old = self._by_key.get(key)
        if old == record:
            return
        self._copy = None
        if old is not None:
            del self._by_key[key], self._writable(old.node)[key]
            if not self._by_node[old.node]:
                del self._by_node[old.node]
                self._unshared.discard(old.node)
        if record is not None:
            self._by_key[key] = self._writable(record.node)[key] = record
        self._changed(old, record)

    def _writable(self, node: str | None) -> dict[Key, _Record]:
        if node not in self._unshared:
            self._unshared.add(node)
            self._by_node[node] = dict(self._by_node.get(node, ()))
        return self._by_node[node]


class RecordStore(Records[_Record]):
    """Records that are decoded from a list, a watch or a dump, whose events come in order."""

    def __init__(
        self,
        decode: Callable[[Raw], tuple[Key, _Record | None]],
        changed: Callable[[_Record | None, _Record | None], None],
        failed: Callable[[Key, str | None, Exception | None], None],
    ) -> None:
        """`failed` gets an unreadable object's key, node and error, and later None when it is readable or gone."""
        super().__init__(changed)
        self._decode, self._failed = decode, failed
        self._unreadable: dict[Key, str | None] = {}

    def keys(self) -> Collection[Key]:
        return [*self._by_key, *self._unreadable]

    def put(self, raw: Raw) -> Key:
        try:
            key, record = self._decode(raw)
        except UNREADABLE as error:
            identity = identify(raw)
            self._unreadable[identity.key] = node = identity.spec.node_name if identity.spec else None
            self._failed(identity.key, node, error)
            raise
        self.set(key, record)
        return key

    def delete(self, key: Key, uid: str | None = None) -> None:
        self.set(key, None)

    def set(self, key: Key, record: _Record | None) -> None:
        if key in self._unreadable:
            self._failed(key, self._unreadable.pop(key), None)
        super().set(key, record)
