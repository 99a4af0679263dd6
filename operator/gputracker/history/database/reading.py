"""Reads one cluster's records for a span of time, in portions, so that memory does not grow with the period."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, case, select

from gputracker.history.database.tables import (
    ALLOCATIONS,
    CLUSTERS,
    COVERAGE,
    IS_LONG,
    LONG_SECONDS,
    MAY_END_LATER,
    NODE_DETAILS,
    SAMPLES,
    TABLE_OF,
    UNSTORABLE,
)
from gputracker.history.records import (
    OPEN,
    AllocationRecord,
    CoverageRecord,
    FaultRecord,
    NodeDetails,
    NodeRecord,
    SampleRecord,
    WaitRecord,
)

_Record = TypeVar("_Record", AllocationRecord, NodeRecord, FaultRecord, WaitRecord)
ROWS_PER_PORTION = 30_000
_MOST_VALUES = 10_000


class ClusterReader:
    def __init__(
        self, connection: Connection, cluster: str, recorded_until: int | None, checkpoint: Callable[[], None]
    ) -> None:
        """`checkpoint` is called before each query. It raises if nobody waits for the answer any more."""
        self.cluster, self.recorded_until = cluster, recorded_until
        self._connection, self.checkpoint = connection, checkpoint

    def coverage(self) -> list[CoverageRecord]:
        c = COVERAGE.c
        query = select(c.kind, c.since, c.until).where(c.cluster == self.cluster)
        return sorted(map(CoverageRecord._make, self._rows(query)))

    def sample_spans(self) -> list[SampleRecord]:
        """Returns all samples in order, without their means."""
        c = SAMPLES.c
        query = select(c.scrape_seconds, c.since, c.until).where(c.cluster == self.cluster).order_by(c.since)
        return [SampleRecord(interval, since, until, b"") for interval, since, until in self._rows(query)]

    def with_means(self, sample: SampleRecord) -> SampleRecord:
        c = SAMPLES.c
        ((means,),) = self._rows(select(c.means).where(c.cluster == self.cluster, c.since == sample.since))
        return sample._replace(means=means)

    def node_details(self, digest: str) -> NodeDetails | None:
        c = NODE_DETAILS.c
        rows = self._rows(select(c.content).where(c.cluster == self.cluster, c.digest == digest))
        return msgspec.json.decode(rows[0][0], type=NodeDetails) if rows else None

    def records(self, kind: type[_Record], start: float, end: float, **allowed: Sequence[str]) -> Iterator[_Record]:
        """Yields the records that touch this span. `allowed` has, for some fields, the only values that may occur."""
        table = TABLE_OF[kind]
        columns = [table.c[name] for name in kind._fields if name != "loads"]
        # The database only spares us rows. With too many values, it would refuse the query.
        few = {name: values for name, values in allowed.items() if len(values) <= _MOST_VALUES}
        conditions = [
            table.c[name].concat("").in_([value for value in values if not UNSTORABLE.search(value)])
            for name, values in few.items()
        ]
        many = [(name, set(values)) for name, values in allowed.items() if name not in few]
        for _, rows in self._portions(table, columns, int(start), int(end), conditions):
            records = (kind(*row) for row in rows)
            yield from (record for record in records if all(getattr(record, name) in values for name, values in many))

    def allocation_rows(self, names: Sequence[str], start: int, end: int) -> Iterator[tuple[int, Sequence[Any]]]:
        """Yields these columns of the allocations, with open ones ending at the last write. See `_portions`."""
        c, last_write = ALLOCATIONS.c, self.recorded_until or 0
        until = case((c.until < OPEN, c.until), (c.since > last_write, c.since), else_=last_write)
        return self._portions(ALLOCATIONS, [until if name == "until" else c[name] for name in names], start, end, [])

    def allocations_with_unseen_end(self, start: float, end: float) -> list[AllocationRecord]:
        """Returns the records that end in this span, although their pod may have gone on."""
        c = ALLOCATIONS.c
        query = select(*(c[name] for name in AllocationRecord._fields if name != "loads"))
        query = query.where(c.cluster == self.cluster, MAY_END_LATER, c.until >= int(start), c.until < int(end))
        return [AllocationRecord(*row) for row in self._rows(query)]

    def _portions(
        self, table: Table, columns: Sequence[ColumnElement[Any]], start: int, end: int, conditions: Sequence[Any]
    ) -> Iterator[tuple[int, Sequence[Any]]]:
        """Yields rows in portions, each with a time before which no row of a later portion starts."""
        c, since = table.c, start - LONG_SECONDS
        query = select(*columns).where(c.cluster == self.cluster, *conditions)
        # Adding 0 keeps the database from choosing an index by that column.
        yield since, self._rows(query.where(IS_LONG, c.until >= start, c.since + 0 < since))
        while since < end:
            self.checkpoint()
            until = portion_end(self._connection, table, self.cluster, since, end)
            yield until, self._rows(query.where(c.since >= since, c.since < until, c.until + 0 >= start))
            since = until

    def _rows(self, query: Any) -> Sequence[Any]:
        self.checkpoint()
        return self._connection.execute(query).all()


def cluster_readers(connection: Connection, checkpoint: Callable[[], None] = lambda: None) -> list[ClusterReader]:
    rows = connection.execute(select(CLUSTERS.c.cluster, CLUSTERS.c.recorded_until))
    return [ClusterReader(connection, name, until, checkpoint) for name, until in sorted(map(tuple, rows))]


def portion_end(connection: Connection, table: Table, cluster: str, since: int, end: int) -> int:
    """Returns a time after `since`, up to `end`, such that about one portion of records start between the two."""
    c = table.c
    starts = select(c.since).where(c.cluster == cluster, c.since > since, c.since < end).order_by(c.since)
    later: int | None = connection.scalar(starts.offset(ROWS_PER_PORTION).limit(1))
    return end if later is None else later
