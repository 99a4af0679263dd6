"""The store of pods. It keeps the rejected ones apart, and finds each pod's top owner and its creator."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Protocol

from cachetools import FIFOCache

from gputracker.cache.creators import Creators
from gputracker.cache.records import Records, RecordStore
from gputracker.cluster.decode.pods import read_finished, read_pod
from gputracker.cluster.decode.wire import Key, Raw
from gputracker.ledger.endings import Ending, removal
from gputracker.ledger.records import Pod, Workload
from gputracker.ledger.settings import Settings
from gputracker.ledger.tables import OWNERS

# A namespace and an object in it that may have an owner, such as a RayCluster that a RayJob made.
_Generated = tuple[str, Workload]


class Endings(Protocol):
    """Receives the pods that finish or are deleted, as the store drops them."""

    def wanted_since(self) -> float | None:
        """During a listing, returns the earliest finish time of interest. Otherwise returns None."""

    def ended(self, pod: Pod, ending: Ending) -> None: ...


class PodStore(RecordStore[Pod]):
    def __init__(
        self,
        settings: Settings,
        changed: Callable[[Pod | None, Pod | None], None],
        failed: Callable[[Key, str | None, Exception | None], None],
    ) -> None:
        super().__init__(partial(read_pod, settings=settings), changed, failed)
        self._settings = settings
        self._endings: Endings | None = None
        self.rejected: Records[Pod] = Records(changed)
        # An index of the pods that have a node and are still Pending.
        self.starting: Records[Pod] = Records(lambda *_: None)
        # The most recently crashed pods. The fault that killed them may be detected only later.
        self.crashed: FIFOCache[Key, Pod] = FIFOCache(1000)
        self.creators = Creators(self._store_again)
        self._owners: dict[_Generated, Workload] = {}
        self._members: dict[_Generated, dict[Key, None]] = {}
        self._member_of: dict[Key, _Generated] = {}
        # The record that the last event replaced.
        self._replaced: Pod | None = None

    def subscribe(self, endings: Endings) -> None:
        self._endings = endings

    def keys(self) -> Collection[Key]:
        return [*super().keys(), *self.rejected.by_key()]

    def put(self, raw: Raw) -> Key:
        self._replaced = None
        key = super().put(raw)
        if key not in self.by_key():
            # A pod must end only once, though more events follow. Only a listing brings pods not seen running.
            since = 0 if self._replaced else self._endings.wanted_since() if self._endings else None
            if since is not None and (finished := read_finished(raw, self._settings, since)):
                if self._replaced and finished[1].outcome == "Failed":
                    self.crashed[key] = self._replaced
                if self._endings:
                    self._endings.ended(self.creators.verify(finished[0], self._replaced), finished[1])
        return key

    def delete(self, key: Key, uid: str | None = None) -> None:
        """`uid` is None when a listing lacks the pod. The time of its deletion is then unknown."""
        pod = self.by_key().get(key)
        super().delete(key, uid)
        if self._endings and uid and pod and pod.node:
            self._endings.ended(pod, Ending(removal(pod.life.disruption)))

    def with_top_owner(self, pod: Pod) -> Pod:
        return replace(pod, workload=self._owners.get((pod.namespace, pod.workload), pod.workload))

    def set(self, key: Key, record: Pod | None) -> None:
        record = self.creators.track(key, record, self._stored(key))
        self._replaced = self.by_key().get(key)
        if record:
            self.crashed.pop(key, None)
        if before := self._member_of.pop(key, None):
            del self._members[before][key]
            if not self._members[before]:
                del self._members[before]
        if record and (record.workload.group, record.workload.kind) in OWNERS:
            self._member_of[key] = generated = key[0], record.workload
            self._members.setdefault(generated, {})[key] = None
            record = self.with_top_owner(record)
        is_rejected = record is not None and record.phase == "Failed"
        self.rejected.set(key, record if is_rejected else None)
        self.starting.set(key, record if record and record.node and record.phase == "Pending" else None)
        super().set(key, None if is_rejected else record)

    def set_owner(self, group: str, kind: str, key: Key, owner: Workload | None) -> None:
        generated = key[0], Workload(kind, key[1], group)
        self._owners.pop(generated, None)
        if owner:
            self._owners[generated] = owner
        self._store_again(self._members.get(generated, ()))

    def _stored(self, key: Key) -> Pod | None:
        return self.by_key().get(key) or self.rejected.by_key().get(key)

    def _store_again(self, keys: Iterable[Key] | None) -> None:
        """Looks up the owners and the creator of these pods again. None: of every pod with a record of its creator."""
        if keys is None:
            keys = (key for pods in (self, self.rejected) for key, pod in pods.by_key().items() if pod.life.creation)
        for key in list(keys):
            if pod := self._stored(key):
                self.set(key, replace(pod, workload=self._member_of[key][1]) if key in self._member_of else pod)
