"""Estimates when a dump was made, from the newest timestamp that its objects record."""

import contextlib
from collections.abc import Iterable, Iterator

import msgspec

from gputracker.cluster.decode.wire import UNREADABLE, Wire, unix_time
from gputracker.cluster.dumps.documents import Document

# These structs have only the fields that date a past event. Deadlines are left out, and so is `deletionTimestamp`,
# which is the end of the grace period.


class _Event(Wire):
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


class _State(Wire):
    running: _Event | None = None
    terminated: _Event | None = None


class _ContainerStatus(Wire):
    state: _State | None = None
    last_state: _State | None = None


class _Metadata(Wire):
    creation_timestamp: str | None = None
    managed_fields: list[_Event] | None = None


class _Spec(Wire):
    taints: list[_Event] | None = None
    # Of a Lease.
    renew_time: str | None = None


class _Status(Wire):
    start_time: str | None = None
    completion_time: str | None = None
    last_updated: str | None = None
    conditions: list[_Event] | None = None
    faults: list[_Event] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None
    container_statuses: list[_ContainerStatus] | None = None


class _Object(Wire):
    metadata: _Metadata | None = None
    spec: _Spec | None = None
    status: _Status | None = None
    # Of an Event.
    last_timestamp: str | None = None
    event_time: str | None = None


class DumpTime:
    def __init__(self, read_at: float) -> None:
        """A timestamp after `read_at`, the present, comes from a wrong clock and is ignored."""
        self._read_at = read_at
        # Unix time; None if the dump has no timestamp.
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
                times = msgspec.json.decode(dumped.raw, type=_Object)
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
