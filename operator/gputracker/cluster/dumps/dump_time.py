"""Estimates when a dump was made, from the newest timestamp that its objects record."""

import contextlib
from collections.abc import Iterable, Iterator

import msgspec

from gputracker.cluster.decode.wire import UNREADABLE, Wire, unix_time
from gputracker.cluster.dumps.documents import Document

# These structs have only the fields that date a past event. Deadlines are left out, and so is `deletionTimestamp`,
# which is the end of the grace period.


class _EventTimes(Wire):
    """An entry of managedFields, a taint, a condition, a container's state or a GPUNode's fault."""

    time: str | None = None
    time_added: str | None = None
    last_transition_time: str | None = None
    last_heartbeat_time: str | None = None
    last_probe_time: str | None = None
    last_update_time: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    start: str | None = None
    end: str | None = None


class _StateTimes(Wire):
    running: _EventTimes | None = None
    terminated: _EventTimes | None = None


class _ContainerTimes(Wire):
    state: _StateTimes | None = None
    last_state: _StateTimes | None = None


class _MetadataTimes(Wire):
    creation_timestamp: str | None = None
    managed_fields: list[_EventTimes] | None = None


class _SpecTimes(Wire):
    taints: list[_EventTimes] | None = None
    # A Lease has this field.
    renew_time: str | None = None


class _StatusTimes(Wire):
    start_time: str | None = None
    completion_time: str | None = None
    last_updated: str | None = None
    conditions: list[_EventTimes] | None = None
    faults: list[_EventTimes] | None = None
    init_container_statuses: list[_ContainerTimes] | None = None
    container_statuses: list[_ContainerTimes] | None = None


class _ObjectTimes(Wire):
    metadata: _MetadataTimes | None = None
    spec: _SpecTimes | None = None
    status: _StatusTimes | None = None
    # An Event has these fields.
    last_timestamp: str | None = None
    event_time: str | None = None


class DumpTime:
    def __init__(self, read_at: float) -> None:
        """A timestamp after `read_at`, the present, comes from a wrong clock and is ignored."""
        self._read_at = read_at
        # The newest timestamp, in Unix time. None if the dump has no timestamp.
        self.newest: float | None = None
        # A kubelet renews its node's heartbeat every five minutes, so with one the dump is at most that much newer.
        self.has_heartbeat = False

    def now(self) -> float:
        return self._read_at if self.newest is None else self.newest

    def observe(self, objects: Iterable[Document]) -> Iterator[Document]:
        """Yields the objects unchanged, and notes their timestamps."""
        for dumped in objects:
            # The loader reports an unreadable object, if it is of a kind that matters.
            with contextlib.suppress(*UNREADABLE):
                times = msgspec.json.decode(dumped.raw, type=_ObjectTimes)
                self._note(times)
                conditions = times.status.conditions if times.status else None
                self.has_heartbeat |= any(condition.last_heartbeat_time for condition in conditions or ())
            yield dumped

    def _note(self, times: Wire) -> None:
        for value in filter(None, msgspec.structs.astuple(times)):
            if isinstance(value, str):
                if (self.newest or 0) < (moment := unix_time(value) or 0) <= self._read_at:
                    self.newest = moment
            else:
                for inner in value if isinstance(value, list) else (value,):
                    self._note(inner)
