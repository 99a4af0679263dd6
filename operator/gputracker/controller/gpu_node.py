"""Keeps each GPUNode equal to its node's account."""

from collections.abc import Iterable

from gputracker.cache.cache import Cache
from gputracker.cache.changes import Change, NodeChanged, ObjectChanged
from gputracker.clock import Clock
from gputracker.cluster.decode import custom
from gputracker.cluster.decode.wire import Key
from gputracker.controller import ownership
from gputracker.controller.hit_pods import notices
from gputracker.controller.owner_notices import OwnerNotices
from gputracker.controller.provisioning.provisioner import Provisioner
from gputracker.controller.runtime.events import Events
from gputracker.controller.runtime.work_queue import Lane, WorkQueue
from gputracker.controller.runtime.write_limiter import WriteLimiter
from gputracker.controller.runtime.writer import Edit
from gputracker.resources import kinds
from gputracker.resources.node_status import NodeView, Provisioning, node_status


class GPUNodeReconciler:
    kind, backlog = kinds.GPU_NODE, Lane.NODE_BACKLOG

    def __init__(
        self,
        cache: Cache,
        queue: WorkQueue,
        limiter: WriteLimiter,
        provisioner: Provisioner,
        owners: OwnerNotices,
        events: Events,
        clock: Clock,
    ) -> None:
        self._cache, self._queue, self._limiter = cache, queue, limiter
        self._provisioner, self._owners, self._events, self._clock = provisioner, owners, events, clock
        cache.subscribe(self._changed)

    def wanted(self) -> Iterable[Key]:
        return sorted(("", name) for name, state in self._cache.states().items() if state.tracked)

    def _changed(self, change: Change) -> None:
        if isinstance(change, NodeChanged):
            for name in {change.name, *(state.gpu_node for state in (change.before, change.after) if state)}:
                if change.since is None:
                    self._limiter.defer((self.kind, ("", name)))
                else:
                    self._queue.add((self.kind, ("", name)), Lane.NODES, change.since)
        elif isinstance(change, ObjectChanged) and change.kind == self.kind and not change.ours:
            self._queue.add((self.kind, change.key), Lane.NODES)

    async def reconcile(self, edit: Edit) -> None:
        name = edit.key[1]
        await self._create_or_delete(edit)
        if edit.body is None:
            return
        spec, provisioning = custom.node_spec(edit.body), Provisioning()
        if spec.manage_mode == "Provisioned":
            provisioning = await self._provisioner.sync(edit, spec)
        state = self._cache.machine_of(name) if spec.manage_mode == "Provisioned" else self._cache.node(name)
        reading = self._cache.reading(state.account.node.name) if state else None
        generation, before, now = edit.metadata.get("generation"), edit.status, self._clock.now()
        told = self._owners.told(state.account, before, now) if state else {}
        view = NodeView(name, state.account if state else None, spec, reading, provisioning, owners_told=told)
        await edit.set_status(node_status(view, self._cache.settings, before, generation, now))
        for notice in (*notices(before, edit.status), *self._owners.notices(before, edit.status)):
            self._events.post(kinds.POD, *notice, warning=True)

    async def _create_or_delete(self, edit: Edit) -> None:
        state = self._cache.node(edit.key[1])
        if edit.body is not None and not custom.is_operators_gpu_node(edit.body):
            await edit.patch(ownership.patch_to_unmark(edit.metadata))
        elif state is None or state.gpu_node != edit.key[1]:
            await edit.delete()
        elif not state.tracked:
            # The GPUNode is the only record of a fault that the Node does not show, so it stays until that ends.
            if not state.account.has_remembered_fault:
                await edit.delete()
        elif edit.body is None:
            await edit.create({"metadata": ownership.marks(state.account.node), "spec": {"manageMode": "AutoSelect"}})
        else:
            await edit.patch(ownership.patch_to_mark(edit.metadata, state.account.node))
