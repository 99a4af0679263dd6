"""Stores the records of the cluster's events, and reports which nodes must be recounted."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from gputracker.cache.origins import ENTRIES, Origins
from gputracker.cache.pods import PodStore
from gputracker.cache.records import Records, RecordStore
from gputracker.cache.store import ObjectStore
from gputracker.cache.tables import TableStore
from gputracker.cluster.decode import custom
from gputracker.cluster.decode import tables as table_kinds
from gputracker.cluster.decode.dra import read_claim, read_slice, read_taint_rule
from gputracker.cluster.decode.nodes import read_node
from gputracker.cluster.decode.wire import UNREADABLE, Key
from gputracker.cluster.listing import Store
from gputracker.ledger import vendors
from gputracker.ledger.accounting import Sources
from gputracker.ledger.checkpoint import Checkpoint
from gputracker.ledger.readings import NodeReading
from gputracker.ledger.records import Node, NodeSpec, Pod, RegisteredGPU, ResourceClaim, ResourceSlice, TaintRule
from gputracker.ledger.settings import Settings
from gputracker.ledger.tables import CLAIMS, JOBS, NAMESPACES, OWNERS, PODS, SLICES, Gap, Table, Tables
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.names import gpu_prefix


class SourceIndex:
    """The records that accounts are made from. Only the cache uses this class."""

    def __init__(
        self,
        settings: Settings,
        outdated: Callable[[str | None], None],
        object_changed: Callable[[kinds.Kind, Key, Json | None, bool], None],
    ) -> None:
        """`outdated` is called with None for a change that touches no account."""
        self._settings, self._outdated, self._object_changed = settings, outdated, object_changed
        self.nodes: dict[str, Node] = {}
        # A GPU object's name has only the start of a very long node name.
        self.shortened_names: dict[str, str] = {}
        self.pods = PodStore(settings, self._pod_changed, partial(self._failed, kinds.POD))
        self._tables = {row: TableStore(row.read, partial(self._row_changed, row)) for row in table_kinds.ALL}
        by_table = {row.table: store for row, store in self._tables.items()}
        self.origins, self.namespaces = Origins(by_table[JOBS].get), by_table[NAMESPACES]
        self.registered: Records[RegisteredGPU] = Records(self._outdate_both)
        self._slices = RecordStore(read_slice, self._slice_changed, partial(self._failed, kinds.SLICE))
        self._claims = RecordStore(read_claim, self._claim_changed, partial(self._failed, kinds.CLAIM))
        self._rules = RecordStore(read_taint_rule, self._rule_changed, partial(self._failed, kinds.TAINT_RULE))
        # By driver and pool: the node of each of its slices.
        self._pool_slices: dict[tuple[str, str], dict[str, str | None]] = {}
        # The specs of the GPUNodes that a user created or edited.
        self._user_specs: dict[str, NodeSpec] = {}
        # By GPUNode: the ids of the faults that its annotation marks as recovered.
        self._recovered: dict[str, tuple[str, ...]] = {}
        # The provisioned GPUNodes by their machine's node name and provider id, and the other way round.
        self._machines: dict[str, str] = {}
        self._machine_ids: dict[str, Collection[str]] = {}
        # The objects that cannot be read, each with its node and an error message.
        self._unreadable: dict[tuple[kinds.Kind, Key], tuple[str | None, str]] = {}
        self.objects = {kind: ObjectStore(kind, partial(self._changed, kind)) for kind in kinds.WITH_VERSIONS}
        self.stores: Mapping[kinds.Kind, Store] = {
            kinds.POD: self.pods,
            kinds.SLICE: self._slices,
            kinds.CLAIM: self._claims,
            kinds.TAINT_RULE: self._rules,
            **self.objects,
            **{row.kind: store for row, store in self._tables.items()},
        }

    def tables(self, gaps: Mapping[Table[Any], Gap]) -> Tables:
        records: dict[Table[Any], Mapping[Key, Any]] = {
            row.table: store.snapshot() for row, store in self._tables.items()
        }
        for table, kept in ((PODS, self.pods.rejected), (SLICES, self._slices), (CLAIMS, self._claims)):
            records[table] = kept.snapshot_by_key()
        return Tables(records, {**{row.table: store.gap for row, store in self._tables.items() if store.gap}, **gaps})

    def is_machine(self, node: Node) -> bool:
        return node.name in self._machines or node.provider_id in self._machines

    def gpu_node_of(self, node: Node) -> tuple[str, NodeSpec | None]:
        """Returns the name of the node's GPUNode, and its spec if a user created or edited it."""
        machine = self._machines.get(node.name) or self._machines.get(node.provider_id or "")
        spec = self._user_specs.get(machine or node.name)
        return machine or node.name, spec if machine or (spec and spec.manage_mode != "Provisioned") else None

    def sources(self, node: Node, reading: NodeReading | None, checkpoint: Checkpoint | None) -> Sources:
        slices, (gpu_node, spec) = tuple(self._slices.on(node.name)), self.gpu_node_of(node)
        pools = {None, *(resource_slice.pool for resource_slice in slices)} if slices else ()
        return Sources(
            node=node,
            pods=self.pods.on(node.name),
            slices=slices,
            taint_rules=[rule for pool in pools for rule in self._rules.on(pool)],
            claims=self._claims.by_key(),
            pool_claims=[claim for pool in pools if pool for claim in self._claims.on(pool)],
            spec=spec or NodeSpec(),
            registered=tuple(self.registered.on(node.name)),
            reading=reading,
            checkpoint=checkpoint,
            rejected=tuple(self.pods.rejected.on(node.name)),
            failed=self.pods.crashed,
            recovered=self._recovered.get(gpu_node, ()),
            unreadable=next((why for on, why in self._unreadable.values() if on == node.name), None),
        )

    def link_machine(self, gpu_node: str, ids: Collection[str]) -> None:
        if (before := self._machine_ids.pop(gpu_node, ())) != ids:
            for machine_id in before:
                self._machines.pop(machine_id, None)
            self._machines.update(dict.fromkeys(ids, gpu_node))
            self._outdate_machines([*before, *ids])
        if ids:
            self._machine_ids[gpu_node] = ids

    def _outdate_machines(self, ids: Collection[str]) -> None:
        for node in self.nodes.values() if ids else ():
            if node.name in ids or node.provider_id in ids:
                self._outdated(node.name)

    def _changed(self, kind: kinds.Kind, key: Key, body: Json | None, ours: bool) -> None:
        name = key[1]
        if kind == kinds.NODE:
            self._set_node(name, body)
            return
        if kind == kinds.GPU:
            self.registered.set(key, custom.registered_gpu(body) if body else None)
        elif kind == kinds.GPU_NODE:
            spec = None if body is None or custom.is_operators_gpu_node(body) else custom.node_spec(body)
            recovered = custom.recovered_faults(body) if body else ()
            if (self._user_specs.pop(name, None), self._recovered.pop(name, ())) != (spec, recovered):
                self._outdated(name)
                self._outdate_machines(self._machine_ids.get(name, ()))
            if spec is not None:
                self._user_specs[name] = spec
            if recovered:
                self._recovered[name] = recovered
        self._object_changed(kind, key, body, ours)

    def _set_node(self, name: str, body: Json | None) -> None:
        if (kinds.NODE, ("", name)) in self._unreadable:
            self._failed(kinds.NODE, ("", name), name, None)
        try:
            self._set_node_record(name, None if body is None else read_node(body))
        except UNREADABLE as error:
            meta = (body or {})["metadata"]
            self._set_node_record(
                name, self.nodes.get(name) or Node(name, meta.get("uid", ""), labels=meta.get("labels", {}))
            )
            self._failed(kinds.NODE, ("", name), name, error)
            raise

    def _set_node_record(self, name: str, node: Node | None) -> None:
        if node == self.nodes.get(name):
            return
        if node is None:
            del self.nodes[name]
            self.shortened_names.pop(gpu_prefix(name), None)
        else:
            self.nodes[node.name] = node
            if gpu_prefix(name) != name:
                self.shortened_names[gpu_prefix(name)] = name
        self._outdated(name)

    def _failed(self, kind: kinds.Kind, key: Key, node: str | None, error: Exception | None) -> None:
        if error is None:
            del self._unreadable[kind, key]
        else:
            name = "/".join(filter(None, key))
            self._unreadable[kind, key] = node, f"{kind.name} {name} cannot be read: {str(error)[:200]}."
        self._outdated(node)

    def _pod_changed(self, *pods: Pod | None) -> None:
        for pod in filter(None, pods):
            self._outdated(pod.node if vendors.wants_cards(pod, self._settings) else None)

    def _row_changed(self, row: table_kinds.TableKind, key: Key, record: Any) -> None:
        if row.table in ENTRIES:
            self.origins.set_entry(row.table, key, record)
        if row.table in OWNERS.values():
            self.pods.set_owner(row.kind.group, row.kind.name, key, record.owner if record else None)
        self._outdated(None)

    def _outdate_both(self, *records: ResourceSlice | RegisteredGPU | None) -> None:
        for record in filter(None, records):
            self._outdated(record.node)

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old is not None:
            del self._pool_slices[old.driver, old.pool][old.name]
            if not self._pool_slices[old.driver, old.pool]:
                del self._pool_slices[old.driver, old.pool]
        if new is not None:
            self._pool_slices.setdefault((new.driver, new.pool), {})[new.name] = new.node
        self._outdate_both(old, new)

    def _rule_changed(self, *rules: TaintRule | None) -> None:
        pools = {rule.pool for rule in rules if rule}
        for (_, pool), slices in self._pool_slices.items():
            for node in slices.values() if None in pools or pool in pools else ():
                self._outdated(node)

    def _claim_changed(self, *claims: ResourceClaim | None) -> None:
        self._outdated(None)
        for device in (device for claim in filter(None, claims) for device in claim.devices):
            for node in self._pool_slices.get((device.driver, device.pool), {}).values():
                self._outdated(node)
