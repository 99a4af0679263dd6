"""Keeps a GPU object for each managed card, and the status of those that users have registered."""

from collections.abc import Iterable

from gputracker.cache.cache import Cache
from gputracker.cache.changes import Change, NodeChanged, ObjectChanged
from gputracker.clock import Clock
from gputracker.cluster.client import ApiError
from gputracker.cluster.decode.custom import owning_nodes
from gputracker.cluster.decode.wire import Key
from gputracker.controller import ownership
from gputracker.controller.options import Options
from gputracker.controller.runtime.work_queue import Lane, WorkQueue
from gputracker.controller.runtime.write_limiter import WriteLimiter
from gputracker.controller.runtime.writer import Edit, merge_patch
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.readings import CardReading, reading_of
from gputracker.ledger.records import RegisteredGPU
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.gpu_status import abandoned_status, cardless_status, gpu_spec, gpu_status, without_readings
from gputracker.resources.names import gpu_name, split_gpu_name


class GPUReconciler:
    kind, backlog = kinds.GPU, Lane.GPU_BACKLOG

    def __init__(self, cache: Cache, queue: WorkQueue, limiter: WriteLimiter, options: Options, clock: Clock) -> None:
        self._cache, self._queue, self._limiter, self._options, self._clock = cache, queue, limiter, options, clock
        cache.subscribe(self._changed)

    def wanted(self) -> Iterable[Key]:
        for name, state in self._cache.states().items() if self._options.gpu_objects else ():
            for index in state.account.managed if state.covered else ():
                yield self._options.namespace, gpu_name(name, index)

    def _changed(self, change: Change) -> None:
        if isinstance(change, NodeChanged):
            indices = _changed_cards(change) if self._options.gpu_objects else ()
            generated = ((self._options.namespace, gpu_name(change.name, index)) for index in indices)
            for key in (*self._cache.registered_on(change.name), *generated):
                if change.since is None:
                    self._limiter.defer((self.kind, key))
                else:
                    lane = Lane.GPUS if key in self._cache.objects(self.kind) else Lane.NEW_GPUS
                    self._queue.add((self.kind, key), lane, change.since)
        elif isinstance(change, ObjectChanged) and change.kind == self.kind and not change.ours:
            self._queue.add((self.kind, change.key), Lane.GPUS)

    async def reconcile(self, edit: Edit) -> None:
        if registered := self._cache.registered_gpu(edit.key):
            await self._reconcile_registered(edit, registered)
        elif edit.key[0] != self._options.namespace:
            await self._reconcile_abandoned(edit)
        elif named := split_gpu_name(edit.key[1]):
            await self._reconcile_generated(edit, *named)

    async def _reconcile_registered(self, edit: Edit, gpu: RegisteredGPU) -> None:
        state, now = self._cache.node(gpu.node or ""), self._clock.now()
        if state is None or edit.key not in state.account.registered:
            # A registered GPU counts as a card, so the cache has a state for its node if the node exists.
            status = cardless_status(gpu.node, node_exists=state is not None, before=edit.status, now=now)
        else:
            index = state.account.registered[edit.key]
            # A tenant who may create a GPU must not learn of other namespaces' pods from its status.
            tenant = None if gpu.namespace == self._options.namespace else gpu.namespace
            status = gpu_status(state.account, index, self._reading(state.account, index), edit.status, now, tenant)
        await edit.set_status(status)

    async def _reconcile_abandoned(self, edit: Edit) -> None:
        """Handles a GPU that the operator made in another namespace, where the chart grants no right to delete."""
        status = abandoned_status(self._options.namespace, edit.status, self._clock.now())
        if status != edit.status and owning_nodes(edit.metadata):
            try:
                await edit.delete()
            except ApiError as error:
                if error.status != 403:
                    raise
        await edit.set_status(status)

    async def _reconcile_generated(self, edit: Edit, node: str, index: int) -> None:
        state = self._cache.node(node)
        account = state.account if state and state.covered and self._options.gpu_objects else None
        if account is None or index not in account.managed or index in account.registered.values():
            await edit.delete()
            return
        reading = self._reading(account, index)
        spec = gpu_spec(account, index, reading)
        status = gpu_status(account, index, reading, edit.status, self._clock.now())
        if edit.body is None:
            await edit.create({"metadata": ownership.marks(account.node), "spec": edit.kept("spec", spec)})
        else:
            changes, shown = ownership.patch_to_mark(edit.metadata, account.node), edit.body.get("spec") or {}
            if spec != shown:
                spec = edit.kept("spec", spec) or {}
            if not changes and self._defer_to_limiter(edit, spec, status):
                return
            await edit.patch(changes | ({"spec": merge_patch(shown, spec)} if spec != shown else {}))
        await edit.set_status(status)

    def _defer_to_limiter(self, edit: Edit, spec: Json, status: Json) -> bool:
        """Returns whether the write can wait for its turn at the limiter. A change of holders or phase never waits."""
        item, shown = (self.kind, edit.key), (edit.body or {}).get("spec") or {}
        if not self._options.with_readings or self._limiter.turn == item:
            return False
        if _allocation(shown, edit.status) != _allocation(spec, status):
            return False
        if without_readings(shown) != without_readings(spec) or edit.status != status:
            self._limiter.defer(item)
        return True

    def _reading(self, account: NodeAccount, index: int) -> CardReading | None:
        return reading_of(index, account.cards[index], self._cache.reading(account.node.name))


def _allocation(spec: Json, status: Json) -> tuple[object, ...]:
    holders = [(pod.get("namespace"), pod.get("podName"), pod.get("share")) for pod in status.get("holders") or ()]
    return spec.get("status"), spec.get("nodeName"), status.get("phase"), holders


def _changed_cards(change: NodeChanged) -> Iterable[int]:
    states = [state for state in (change.before, change.after) if state]
    accounts = [state.account for state in states]
    node_states = [(state.covered, *_card_state(state.account)) for state in states]
    if len(states) < 2 or change.since is None or node_states[0] != node_states[1]:
        return range(max((len(account.cards) for account in accounts), default=0))
    before, after = ({(h.pod.key, h.pod.workload, h.exact, h.shares) for h in account.holdings} for account in accounts)
    return sorted({index for *_, shares in before ^ after for index, _ in shares})


def _card_state(account: NodeAccount) -> tuple[object, ...]:
    node = account.node
    return (
        account.inventory,
        account.managed,
        account.unhealthy,
        [(fault.signals, fault.cards, fault.guess) for fault in account.fault_records.open_failures],
        account.registered,
        account.failure,
        node.ready,
        node.cordoned,
        node.out_of_service,
        node.uid,
    )
