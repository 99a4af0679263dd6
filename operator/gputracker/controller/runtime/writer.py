"""The one place that writes objects: only differences, and only as the leader."""

from collections.abc import Callable
from typing import Any

from gputracker.cache.store import ObjectStore
from gputracker.cluster.client import ApiError, Client
from gputracker.cluster.decode.wire import Key
from gputracker.controller.runtime.crds import InstalledCrds
from gputracker.controller.runtime.events import Events
from gputracker.resources.base import Json

_FIELD_MANAGER = {"fieldManager": "gputracker"}


class Writer:
    def __init__(self, client: Client, crds: InstalledCrds, events: Events, leading: Callable[[], bool]) -> None:
        self.client, self.crds, self.events, self.leading = client, crds, events, leading

    def edit(self, store: ObjectStore, key: Key) -> "Edit":
        return Edit(self, store, key)


class Edit:
    """The writes that bring one object up to date. `body` is updated after each write."""

    def __init__(self, writer: Writer, store: ObjectStore, key: Key) -> None:
        self._writer, self._store, self.key = writer, store, key
        self.body = store.get(key)
        self.writes = 0

    @property
    def metadata(self) -> Json:
        return self.body["metadata"] if self.body else {}

    @property
    def status(self) -> Json:
        return (self.body or {}).get("status") or {}

    def kept(self, field: str, value: Any) -> Any:
        return self._writer.crds.kept(self._store.kind, field, value)

    async def create(self, body: Json) -> None:
        kind, (namespace, name) = self._store.kind, self.key
        body = body | {"apiVersion": kind.api_version, "kind": kind.name, "metadata": body["metadata"] | {"name": name}}
        await self._send("POST", kind.path(namespace), body)

    async def patch(self, changes: Json) -> None:
        """Sends a merge patch, which is refused if anyone has changed the object since it was read."""
        if changes and self.body:
            version = {"resourceVersion": self.metadata["resourceVersion"]}
            await self._send("PATCH", self._path(), changes | {"metadata": changes.get("metadata", {}) | version})

    async def set_status(self, status: Json) -> None:
        before = self.status
        # Compare before pruning: most statuses are unchanged, and pruning one takes longer than building it.
        if self.body is None or status == before or (status := self.kept("status", status)) in (None, before):
            return
        kind = self._store.kind
        identity = {name: self.metadata[name] for name in ("name", "resourceVersion")}
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": identity, "status": status}
        await self._send("PUT", self._path("status"), body)
        if self.body:
            self._writer.events.on_transitions(kind, self.metadata, before, status)

    async def delete(self) -> None:
        if self.body is None or "deletionTimestamp" in self.metadata:
            return
        preconditions = {name: self.metadata[name] for name in ("uid", "resourceVersion")}
        await self._send("DELETE", self._path(), {"preconditions": preconditions})

    def _path(self, subresource: str = "") -> str:
        return self._store.kind.path(*self.key, subresource)

    async def _send(self, method: str, path: str, body: Json) -> None:
        if not self._writer.leading():
            raise ApiError(409, "this replica is not the leader")
        try:
            with self._store.requesting(self.key) as replies:
                reply = await self._writer.client.request_json(method, path, _FIELD_MANAGER, body)
                if method != "DELETE":
                    replies.store(reply, True)
                elif not self.metadata.get("finalizers"):
                    replies.remove(self.metadata["uid"])
        except ApiError as error:
            if error.status in (404, 409):
                await self.read_again()
            if not (error.status == 404 and method != "POST" and self.body is None):
                raise
        self.writes += 1
        self.body = self._store.get(self.key)

    async def read_again(self) -> None:
        with self._store.requesting(self.key) as replies:
            try:
                replies.store(await self._writer.client.request_json("GET", self._path()), False)
            except ApiError as error:
                if error.status != 404:
                    raise
                replies.remove(None)
        self.body = self._store.get(self.key)


def merge_patch(old: Json, new: Json) -> Json:
    """Returns the merge patch that turns `old` into `new`, with null for each key to remove."""
    changes: Json = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        if old.get(name) != value:
            nested = isinstance(value, dict) and isinstance(old.get(name), dict)
            changes[name] = merge_patch(old[name], value) if nested else value
    return changes
