"""Stores batches of records, each joined with what the database already has."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Table, bindparam, select

from gputracker.history.database.tables import (
    ALLOCATIONS,
    CLUSTERS,
    COVERAGE,
    IS_LONG,
    LACKS_NAMESPACE_UID,
    METADATA,
    NODE_DETAILS,
    SAMPLES,
    TABLE_OF,
    UNSTORABLE,
    WAITS,
)
from gputracker.history.joining import join_allocations, join_faults, join_nodes, join_waits
from gputracker.history.records import (
    OPEN,
    AllocationRecord,
    Batch,
    CoverageRecord,
    FaultRecord,
    NodeRecord,
    Record,
    SampleRecord,
    WaitRecord,
)
from gputracker.ledger.policies import Namespace
from gputracker.ledger.spans import merged

_Value = TypeVar("_Value")
_Identity = tuple[str, ...]
# SQLite and PostgreSQL both limit the number of parameters in a statement.
_VALUES_PER_QUERY = 500
# A pod's last reading may come this long after its end.
_READINGS_MARGIN_SECONDS = 3600
# Neither database takes a larger number.
_LARGEST = 2**63 - 1
_JOINS: dict[type[Record], Any] = {NodeRecord: join_nodes, FaultRecord: join_faults, WaitRecord: join_waits}


class ClusterRow(NamedTuple):
    uid: str | None = None
    recorder: str | None = None
    recorded_until: int | None = None
    imported_at: int | None = None


class ClusterWriter:
    """Writes one cluster's history. No other transaction can until this one has ended."""

    def __init__(self, connection: Connection, cluster: str) -> None:
        self._connection, self._cluster = connection, cluster
        columns = (CLUSTERS.c[name] for name in ClusterRow._fields)
        row = connection.execute(select(*columns).where(CLUSTERS.c.cluster == cluster).with_for_update()).first()
        if row is None:
            connection.execute(CLUSTERS.insert().values(cluster=cluster))
        self.row = ClusterRow(*(row or ()))

    def update_row(self, **values: object) -> None:
        self._connection.execute(CLUSTERS.update().where(CLUSTERS.c.cluster == self._cluster).values(**values))

    def store(self, batch: Batch, *, is_live: bool = False, is_whole: bool = False) -> None:
        """Stores a batch.

        Only an operator's batch `is_live`: its records of a pod, node, fault or wait supersede the stored open one.
        If it `is_whole`, it has all open records, so any other stored one ends with the previous write.
        """
        by_kind: defaultdict[type[Record], defaultdict[_Identity, list[Record]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for record in map(_storable, batch.records):
            by_kind[type(record)][record.identity].append(record)
        for kind, table in TABLE_OF.items():
            new = by_kind[kind]
            superseded = set(new) if is_live else set()
            if is_whole:
                still_open = self._select(kind, IS_LONG, table.c.until == OPEN)
                superseded.update(record.identity for record in still_open)
            changed = {*new, *superseded}
            for identities in _in_chunks(sorted(changed)):
                chunk = {identity: new[identity] for identity in identities}
                # A node or a name of a job may have years of records. Those that ended earlier overlap no new one.
                since = min((record.since for records in chunk.values() for record in records), default=OPEN)
                self._store_records(kind, chunk, superseded, batch, since if kind in (NodeRecord, WaitRecord) else 0)
            if kind is AllocationRecord:
                self._store_readings([uid for uid in batch.readings if (uid,) not in changed], batch)
        self._store_node_details(batch.node_details)
        self._store_samples(batch.samples)
        self._store_coverage(batch.coverage)
        self._assign_namespaces(batch.namespaces)

    def close_open_records(self) -> None:
        """Ends every open record with the last write, so that the cluster counts as no longer being recorded."""
        self.store(Batch(), is_live=True, is_whole=True)
        self.update_row(recorder=None, recorded_until=None)

    def _store_readings(self, uids: Sequence[str], batch: Batch) -> None:
        """Reads and writes only the pods' records that the loads can touch, as a service may have run for years."""
        with_loads = {uid: loads[0].since for uid in uids if (loads := batch.readings[uid].loads)}
        for group in (sorted(with_loads), sorted(set(uids).difference(with_loads))):
            for chunk in _in_chunks(group):
                since = min(with_loads.get(uid, 0) for uid in chunk) - _READINGS_MARGIN_SECONDS
                self._store_records(AllocationRecord, {(uid,): [] for uid in chunk}, (), batch, since)

    def _store_records(
        self,
        kind: type[Record],
        new: dict[_Identity, list[Record]],
        superseded: Collection[_Identity],
        batch: Batch,
        since: int,
    ) -> None:
        """Joins the new records with the stored ones that end no earlier than `since`."""
        table, stored = TABLE_OF[kind], defaultdict[_Identity, list[Record]](list)
        recent = [table.c.until >= since] if since > 0 else []
        names = sorted({identity[0] for identity in new})
        for record in self._select(kind, table.c[kind._fields[0]].in_(names), *recent):
            stored[record.identity].append(record)
        removed: list[Record] = []
        added: list[Record] = []
        for identity, records in new.items():
            before = stored[identity]
            earlier = [self._closed(record) for record in before] if identity in superseded else before
            joined = _join(kind, [*records, *earlier], batch)
            removed += set(before).difference(joined)
            added += sorted(set(joined).difference(before), key=lambda record: record.since)
        self._delete(table, removed)
        self._insert(table, added)

    def _closed(self, record: Record) -> Record:
        return (
            record._replace(until=max(record.since, self.row.recorded_until or 0)) if record.until == OPEN else record
        )

    def _store_node_details(self, details: dict[str, str]) -> None:
        c = NODE_DETAILS.c
        for digests in _in_chunks(list(details)):
            stored = self._connection.scalars(select(c.digest).where(c.cluster == self._cluster, c.digest.in_(digests)))
            missing = set(digests).difference(stored)
            if rows := [{"cluster": self._cluster, "digest": digest, "content": details[digest]} for digest in missing]:
                self._connection.execute(NODE_DETAILS.insert(), rows)

    def _store_samples(self, samples: Sequence[SampleRecord]) -> None:
        """Stores the samples that overlap no stored one."""
        c = SAMPLES.c
        for sample in samples:
            earlier = select(c.until).where(c.cluster == self._cluster, c.since < sample.until)
            if (self._connection.scalar(earlier.order_by(c.since.desc()).limit(1)) or 0) <= sample.since:
                self._insert(SAMPLES, [sample])

    def _store_coverage(self, coverage: Sequence[CoverageRecord]) -> None:
        c = COVERAGE.c
        for kind in {record.kind for record in coverage}:
            spans = [(record.since, record.until) for record in coverage if record.kind == kind]
            touching = c.cluster == self._cluster, c.kind == kind, c.until >= min(spans)[0]
            spans += map(tuple, self._connection.execute(select(c.since, c.until).where(*touching)))
            self._connection.execute(COVERAGE.delete().where(*touching))
            self._insert(COVERAGE, [CoverageRecord(kind, int(since), int(until)) for since, until in merged(spans)])

    def _assign_namespaces(self, namespaces: Sequence[Namespace]) -> None:
        for table in (ALLOCATIONS, WAITS) if namespaces else ():
            lacking = table.c.cluster == self._cluster, LACKS_NAMESPACE_UID
            names = set(self._connection.scalars(select(table.c.namespace).where(*lacking).distinct()))
            for namespace in namespaces:
                if namespace.name in names:
                    its_own = table.c.namespace == namespace.name, table.c.created >= namespace.created
                    self._connection.execute(
                        table.update().where(*lacking, *its_own).values(namespace_uid=namespace.uid)
                    )

    def _select(self, kind: type[Record], *conditions: Any) -> Iterator[Record]:
        """Yields the matching records one by one, as a list of a large fleet's open records takes tens of MiB."""
        table = TABLE_OF[kind]
        query = select(*(table.c[name] for name in kind._fields)).where(table.c.cluster == self._cluster, *conditions)
        return map(kind._make, self._connection.execute(query))

    def _delete(self, table: Table, records: Sequence[Record]) -> None:
        if records:
            key = [column.name for column in table.primary_key if column.name != "cluster"]
            is_it = (table.c[name] == bindparam(f"its_{name}") for name in key)
            values = [{f"its_{name}": getattr(record, name) for name in key} for record in records]
            self._connection.execute(table.delete().where(table.c.cluster == self._cluster, *is_it), values)

    def _insert(self, table: Table, records: Iterable[Record | SampleRecord | CoverageRecord]) -> None:
        if rows := [{"cluster": self._cluster, **record._asdict()} for record in records]:
            self._connection.execute(table.insert(), rows)


def _join(kind: type[Record], records: list[Any], batch: Batch) -> Sequence[Record]:
    if not records:
        return []
    if kind is AllocationRecord:
        return join_allocations(records, batch.readings.get(records[0].uid))
    joined: Sequence[Record] = _JOINS[kind](records)
    return joined


def take_over_history(connection: Connection, cluster: str, uid: str) -> None:
    """Gives a cluster that has got a new name the records of its old one. `uid` is that of its kube-system."""
    uids = {row.cluster: row.uid for row in connection.execute(select(CLUSTERS.c.cluster, CLUSTERS.c.uid))}
    if cluster not in uids and len(old_names := [name for name in uids if uids[name] == uid]) == 1:
        ClusterWriter(connection, old_names[0])
        for table in METADATA.sorted_tables:
            connection.execute(table.update().where(table.c.cluster == old_names[0]).values(cluster=cluster))


def _storable(record: Record) -> Record:
    """A tenant chooses much of a record, and one that is refused would keep all others from being stored."""

    def storable(value: Any) -> Any:
        if isinstance(value, str):
            return UNSTORABLE.sub("\ufffd", value)
        return max(-_LARGEST, min(_LARGEST, value)) if type(value) is int else value

    cleaned = type(record)(*map(storable, record))
    # Keeping the original saves a copy of each record in a large batch.
    return record if cleaned == record else cleaned


def _in_chunks(values: Sequence[_Value]) -> Iterator[Sequence[_Value]]:
    return (values[first : first + _VALUES_PER_QUERY] for first in range(0, len(values), _VALUES_PER_QUERY))
