"""The cache: it recounts each node that an event affects. All objects, metrics and answers are made from it."""

import asyncio
import contextlib
import logging
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gputracker.cache.changes import Change, NodeChanged, NodeState, ObjectChanged, PoolChanged
from gputracker.cache.creators import Creators
from gputracker.cache.freshness import Freshness
from gputracker.cache.origins import Origin
from gputracker.cache.pods import Endings
from gputracker.cache.pools import Pools, PoolSnapshot
from gputracker.cache.sources import SourceIndex
from gputracker.cache.store import ObjectStore
from gputracker.clock import Clock
from gputracker.cluster.decode.wire import Key
from gputracker.cluster.listing import Store
from gputracker.ledger.account import Holding, NodeAccount
from gputracker.ledger.accounting import account_for, cards_alone, uncounted
from gputracker.ledger.checkpoint import Checkpoint
from gputracker.ledger.faults.fault import FaultRecords
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.policies import Namespace
from gputracker.ledger.readings import NodeReading, TelemetryProblem
from gputracker.ledger.recent_use import Activity
from gputracker.ledger.records import Node, Pod, PodKey, RegisteredGPU
from gputracker.ledger.selectors import Selector, parse_selector
from gputracker.ledger.settings import Settings
from gputracker.ledger.suspicions import Suspicion
from gputracker.ledger.tables import NAMESPACES, Gap, Table
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.checkpoint import checkpoint_in
from gputracker.resources.names import DEFAULT_SELECTOR

# The number of nodes that are counted before other tasks may run.
_NODES_PER_BATCH = 10

log = logging.getLogger(__name__)


class Cache:
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        selector: Selector | None = None,
        leading: Callable[[], bool] = lambda: False,
    ) -> None:
        """`selector` is the default tracker's. `leading` tells whether this process writes the GPUNodes."""
        self.settings, self.freshness = settings, Freshness()
        self._clock, self._leading = clock, leading
        self._index = SourceIndex(settings, self._outdate, self._object_changed)
        self._pools = Pools(parse_selector(DEFAULT_SELECTOR) if selector is None else selector)
        self._readings: dict[str, NodeReading] = {}
        self._telemetry_problem: TelemetryProblem | None = None
        self._activity: Mapping[PodKey, Activity] | None = None
        self._suspicions: Sequence[Suspicion] | None = None
        self._gaps: dict[Table[Any], Gap] = {}
        self._states: dict[str, NodeState] = {}
        # By provisioned GPUNode: the name of its node.
        self._machines: dict[str, str] = {}
        # The nodes to recount, each with the time of its first uncounted event, or None if only readings changed.
        self._outdated: OrderedDict[str, float | None] = OrderedDict()
        self._expiries: dict[str, float] = {}
        # The parts of a snapshot. They are updated node by node, so that taking a snapshot is cheap.
        self._nodes: dict[str, Node] = {}
        self._accounts: dict[str, NodeAccount] = {}
        self._cardless: set[str] = set()
        self._snapshot: Ledger | None = None
        self._subscribers: list[Callable[[Change], None]] = []
        self._wake = asyncio.Event()
        # This number grows with every event of the cluster.
        self.version = 0

    # Input

    def store(self, kind: kinds.Kind) -> Store:
        return self._index.stores[kind]

    def objects(self, kind: kinds.Kind) -> ObjectStore:
        """Returns the store of Nodes or of one of our kinds, which knows each object's version."""
        return self._index.objects[kind]

    @property
    def creators(self) -> Creators:
        return self._index.pods.creators

    def stored_gpu_node(self, node: str) -> tuple[str, Json]:
        """Returns the name of a node's GPUNode, and the object if there is one."""
        state = self._states.get(node)
        name = state.gpu_node if state else node
        return name, self.objects(kinds.GPU_NODE).get(("", name)) or {}

    def link_machine(self, gpu_node: str, ids: Collection[str]) -> None:
        """Links a provisioned GPUNode to the node that has one of these names or provider ids."""
        self._index.link_machine(gpu_node, ids)

    def set_reading(self, node: str, reading: NodeReading | None) -> None:
        old, self._snapshot = self._readings.pop(node, None), None
        if reading is not None:
            self._readings[node] = reading
        if (old or NodeReading()).stable_values != (reading or NodeReading()).stable_values:
            self._outdated.setdefault(node, None)
            self._wake.set()
        elif reading and self._needs_every_sample(node, reading):
            self._outdate(node)

    def set_activity(self, activity: Mapping[PodKey, Activity] | None, suspicions: Sequence[Suspicion] | None) -> None:
        self._activity, self._suspicions, self._snapshot = activity, suspicions, None

    def _needs_every_sample(self, node: str, reading: NodeReading) -> bool:
        """Returns whether a new sample may begin or end a fault even if its values have not changed."""
        memory = state.account.fault_records if (state := self._states.get(node)) else FaultRecords()
        ends = [fault.end for fault in memory.faults] + [suppressed.until for suppressed in memory.spent]
        return None in ends or any(card.signs for card in reading.cards.values())

    def set_gap(self, table: Table[Any], gap: Gap | None) -> None:
        """Records why a table is incomplete. None means that it is complete again."""
        if gap != self._gaps.pop(table, None):
            self._snapshot = None
        if gap:
            self._gaps[table] = gap

    def set_telemetry_problem(self, problem: TelemetryProblem | None) -> None:
        if problem != self._telemetry_problem:
            self._telemetry_problem, self._snapshot = problem, None
            self.announce_pools()

    def announce_pools(self) -> None:
        """Publishes a change of every pool, for a condition that all trackers have."""
        self._publish(*map(PoolChanged, self._pools.names()))

    # Output. Outdated nodes are counted first.

    def subscribe(self, subscriber: Callable[[Change], None]) -> None:
        """Calls `subscriber` with each change, from the time that the state is complete."""
        self._subscribers.append(subscriber)

    def subscribe_to_endings(self, endings: Endings) -> None:
        self._index.pods.subscribe(endings)

    def holding_of(self, pod: Pod) -> tuple[NodeAccount, Holding] | None:
        """Returns the node's account and the holding that a finished or deleted pod would have on it."""
        state = self.node(pod.node or "")
        if state is None or not state.account.holdings_known:
            return None
        sources = self._index.sources(state.account.node, None, replace(state.account.checkpoint, shares={}))
        alone = [self._index.pods.with_top_owner(replace(pod, phase="Running"))]
        account = account_for(replace(sources, pods=alone), self.settings, self._clock.now())
        return (state.account, account.holdings[0]) if account.holdings else None

    def origin_of(self, pod: Pod) -> Origin:
        return self._index.origins.of(pod)

    def namespaces(self) -> Mapping[Key, Namespace] | None:
        """Returns the namespaces without counting any node, or None if they may be out of date."""
        return None if NAMESPACES in self._gaps else self._index.namespaces.snapshot()

    def namespace(self, name: str) -> Namespace | None:
        namespace: Namespace | None = self._index.namespaces.get(("", name))
        return namespace

    def has_pod(self, key: Key, uid: str) -> bool:
        return (pod := self._index.pods.by_key().get(key)) is not None and pod.uid == uid

    def snapshot(self) -> Ledger:
        self._count_outdated()
        if self._snapshot is None:
            self._snapshot = Ledger(
                nodes=dict(self._nodes),
                pods=self._index.pods.snapshot(),
                starting_pods=self._index.pods.starting.snapshot_by_key(),
                accounts=dict(self._accounts),
                settings=self.settings,
                readings=dict(self._readings),
                cardless=frozenset(self._cardless),
                telemetry_problem=self._telemetry_problem,
                tables=self._index.tables(self._gaps),
                activity=self._activity,
                suspicions=self._suspicions,
            )
        return self._snapshot

    def node(self, name: str) -> NodeState | None:
        """`name` may be shortened as in the name of a GPU object."""
        name = self._index.shortened_names.get(name, name)
        if name in self._outdated:
            self._count(name, self._outdated.pop(name))
        return self._states.get(name)

    def machine_of(self, gpu_node: str) -> NodeState | None:
        self._count_outdated()
        return self._states.get(self._machines.get(gpu_node, ""))

    def states(self) -> Mapping[str, NodeState]:
        self._count_outdated()
        return dict(self._states)

    async def pool(self, name: str) -> PoolSnapshot | None:
        await self.catch_up()
        return self._pools.snapshot(name)

    def pools_by_node(self) -> Mapping[str, Sequence[str]]:
        self._count_outdated()
        return self._pools.by_node()

    def pool_names(self) -> list[str]:
        return self._pools.names()

    def node_records(self) -> Mapping[str, Node]:
        """Returns the nodes without counting them, as the first count waits for their readings."""
        return dict(self._index.nodes)

    def faulty(self) -> dict[str, set[str]]:
        """Returns, for each signal, the counted nodes on which it is part of an open fault."""
        nodes_by_signal: dict[str, set[str]] = {}
        for name, state in self._states.items():
            for code in (
                code for fault in state.account.fault_records.faults if fault.end is None for code in fault.signals
            ):
                nodes_by_signal.setdefault(code, set()).add(name)
        return nodes_by_signal

    def reading(self, node: str) -> NodeReading | None:
        return self._readings.get(node)

    def registered_gpu(self, key: Key) -> RegisteredGPU | None:
        return self._index.registered.by_key().get(key)

    def registered_on(self, node: str) -> list[Key]:
        return [(gpu.namespace, gpu.name) for gpu in self._index.registered.on(node)]

    @property
    def telemetry_problem(self) -> TelemetryProblem | None:
        return self._telemetry_problem

    @property
    def has_readings(self) -> bool:
        return bool(self._readings)

    @property
    def behind(self) -> int:
        return len(self._outdated)

    # Counting

    async def run(self) -> None:
        """Recounts nodes as their events arrive, and when an account expires."""
        while True:
            self._wake.clear()
            for name in [name for name, end in self._expiries.items() if end <= self._clock.now()]:
                self._outdate(name)
            await self.catch_up()
            first_end = min(self._expiries.values(), default=None)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(first_end and first_end - self._clock.now()):
                    await self._wake.wait()

    async def catch_up(self) -> None:
        while len(self._outdated) > _NODES_PER_BATCH:
            for _ in range(_NODES_PER_BATCH):
                self._count(*self._outdated.popitem(last=False))
            await asyncio.sleep(0)
        self._count_outdated()

    async def recount(self) -> None:
        """Recounts every node. An account that comes out the same is not published as a change."""
        for name in list(self._index.nodes):
            self._outdate(name)
            self.node(name)
            await asyncio.sleep(0)

    def _outdate(self, node: str | None) -> None:
        self._snapshot, self.version = None, self.version + 1
        if node is not None:
            self._outdated[node] = self._outdated.get(node) or self._clock.monotonic()
            self._wake.set()

    def _count_outdated(self) -> None:
        while self._outdated:
            self._count(*self._outdated.popitem(last=False))

    def _count(self, name: str, since: float | None) -> None:
        before, node = self._states.pop(name, None), self._index.nodes.get(name)
        gpu_node, spec = self._index.gpu_node_of(node) if node else (name, None)
        account = self._account(node, gpu_node, before.account if before else None) if node else None
        if before and before.account == account:
            account = before.account
        tracked, pool_changes = self._pools.update(name, account)
        if account and (account.has_accelerators or tracked or spec):
            self._states[name] = NodeState(account, gpu_node, tracked, covered=tracked or spec is not None)
        after = self._states.get(name)
        self._update_snapshot(name, node, before, after)
        self._publish(*pool_changes)
        if before != after or since is None:
            self._publish(NodeChanged(name, before, after, since))

    def _account(self, node: Node, gpu_node: str, last: NodeAccount | None) -> NodeAccount:
        last = last if last and last.node.uid == node.uid else None
        sources = self._index.sources(node, self._readings.get(node.name), self._checkpoint(gpu_node, last))
        try:
            return account_for(sources, self.settings, self._clock.now())
        except Exception as error:  # A bug in counting one node must not lose its account or affect other nodes.
            failure = f"Counting has failed with {type(error).__name__}; the log has more."
            if last is None or last.failure != failure:
                log.exception("cannot count a node", extra={"node": node.name})
            kept = replace(last, node=node) if last else cards_alone(sources, self.settings, self._clock.now())
            return uncounted(replace(kept, missing_since=None, expires=None), failure)

    def _checkpoint(self, gpu_node: str, last: NodeAccount | None) -> Checkpoint | None:
        """The leader uses its own last account, so that it reverts manual edits. Others read the GPUNode's status."""
        if last and self._leading() and self.freshness.complete:
            return last.checkpoint
        written = self.objects(kinds.GPU_NODE).get(("", gpu_node)) or {}
        return checkpoint_in(written.get("status") or {}) or (last.checkpoint if last else None)

    def _update_snapshot(self, name: str, node: Node | None, before: NodeState | None, after: NodeState | None) -> None:
        self._snapshot = None
        self._cardless.discard(name)
        for by_node in (self._nodes, self._accounts, self._expiries):
            by_node.pop(name, None)
        if before and self._machines.get(before.gpu_node) == name:
            del self._machines[before.gpu_node]
        if after and self._index.is_machine(after.account.node):
            self._machines[after.gpu_node] = name
        if after and after.account.expires is not None:
            self._expiries[name] = after.account.expires
            self._wake.set()
        if node is None:
            return
        self._nodes[name] = node
        if after and after.account.has_accelerators:
            self._accounts[name] = after.account
        elif after:
            self._cardless.add(name)

    def _object_changed(self, kind: kinds.Kind, key: Key, body: Json | None, ours: bool) -> None:
        if kind == kinds.TRACKER and self._pools.define(key[1], body):
            for node in self._index.nodes:
                self._outdate(node)
        elif kind == kinds.GPU_NODE and not (ours or self._leading()):
            self._outdate(self._machines.get(key[1], key[1]))
        self._publish(ObjectChanged(kind, key, body, ours))

    def _publish(self, *changes: Change) -> None:
        for change in changes if self.freshness.complete else ():
            for subscriber in self._subscribers:
                subscriber(change)
