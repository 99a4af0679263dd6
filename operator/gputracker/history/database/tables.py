"""The tables. Each has a column for every field of its record. A change here needs a file in `migrations/versions`."""

import re

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    text,
)
from sqlalchemy.types import TypeEngine

from gputracker.history.records import (
    AllocationRecord,
    CoverageRecord,
    FaultRecord,
    NodeRecord,
    Record,
    SampleRecord,
    WaitRecord,
)

# A period's records are found by their start. The few that are longer than this have an index by their end, so that
# no query reads more as the history grows. A query uses a partial index only if it repeats its condition.
LONG_SECONDS = 3 * 86400
IS_LONG = text(f"until - since > {LONG_SECONDS}")
LACKS_NAMESPACE_UID = text("namespace_uid = ''")
MAY_END_LATER = text("may_end_later")
# PostgreSQL takes no NUL, and neither database takes half of a surrogate pair, not even in a query.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")

METADATA = MetaData()
_TYPES: dict[object, type[TypeEngine]] = {int: BigInteger, float: Double, bool: Boolean, bytes: LargeBinary}  # type: ignore[type-arg]


def _table(name: str, record: type[Record | SampleRecord | CoverageRecord], *key: str) -> Table:
    columns: list[Column[object]] = [Column("cluster", Text, nullable=False)]
    for field, annotation in record.__annotations__.items():
        kinds = getattr(annotation, "__args__", (annotation,))
        columns.append(Column(field, _TYPES.get(kinds[0], Text), nullable=type(None) in kinds))
    return Table(name, METADATA, *columns, PrimaryKeyConstraint("cluster", *key))


CLUSTERS = Table(
    "clusters",
    METADATA,
    Column("cluster", Text, primary_key=True),
    # The UID of the namespace kube-system, by which two clusters with one name are noticed.
    Column("uid", Text),
    # The process that wrote last, and the time until which its open records count.
    Column("recorder", Text),
    Column("recorded_until", BigInteger),
    # When the operator finished its import from Prometheus.
    Column("imported_at", BigInteger),
)
NODE_DETAILS = Table(
    "node_details",
    METADATA,
    Column("cluster", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("content", Text, nullable=False),
)
ALLOCATIONS = _table("allocations", AllocationRecord, "uid", "until")
NODES = _table("nodes", NodeRecord, "node", "until")
FAULTS = _table("faults", FaultRecord, "node", "fault_id")
WAITS = _table("waits", WaitRecord, "workload", "namespace", "until")
SAMPLES = _table("samples", SampleRecord, "since")
COVERAGE = _table("coverage", CoverageRecord, "kind", "until")

TABLE_OF: dict[type[Record], Table] = {
    AllocationRecord: ALLOCATIONS,
    NodeRecord: NODES,
    FaultRecord: FAULTS,
    WaitRecord: WAITS,
}


def _add_indexes() -> None:
    for table in TABLE_OF.values():
        c = table.c
        Index(f"{table.name}_by_start", c.cluster, c.since, c.until)
        Index(f"{table.name}_long", c.cluster, c.until, c.since, sqlite_where=IS_LONG, postgresql_where=IS_LONG)
    for table in (ALLOCATIONS, WAITS):
        where = LACKS_NAMESPACE_UID
        columns = table.c.cluster, table.c.namespace, table.c.created
        Index(f"{table.name}_without_namespace_uid", *columns, sqlite_where=where, postgresql_where=where)
    columns = ALLOCATIONS.c.cluster, ALLOCATIONS.c.until, ALLOCATIONS.c.since
    Index("allocations_with_unseen_end", *columns, sqlite_where=MAY_END_LATER, postgresql_where=MAY_END_LATER)


_add_indexes()
