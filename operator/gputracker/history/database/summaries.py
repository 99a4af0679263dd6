"""Small facts about all of a cluster's allocations, which the database works out without sending the rows."""

from sqlalchemy import Connection, case, func, select

from gputracker.history.database.tables import ALLOCATIONS, IS_LONG, LACKS_NAMESPACE_UID

# Summing this much of the index takes milliseconds. Only an import or a restore adds older records.
_CHECKED_SECONDS = 31 * 86400


def checksum_before(connection: Connection, cluster: str, time: int) -> tuple[int, ...]:
    """Returns numbers that change if the allocations before this time do, as when a pod's end is learnt late."""
    c, earliest = ALLOCATIONS.c, time - _CHECKED_SECONDS
    seconds = func.sum(case((c.until < time, c.until), else_=time) - c.since)
    queries = (
        select(seconds).where(c.since >= earliest, c.since < time),
        # Adding 0 keeps the database from choosing an index by that column.
        select(seconds).where(IS_LONG, c.until >= earliest, c.since + 0 < earliest),
        select(func.count()).where(LACKS_NAMESPACE_UID, c.created + 0 < time),
    )
    return tuple(int(connection.scalar(query.where(c.cluster == cluster)) or 0) for query in queries)


def first_allocation(connection: Connection, cluster: str, *, label: str = "", since: int = 0) -> int | None:
    """Returns the earliest start of an allocation from `since` on. `label` is a recorded name that it must have."""
    c = ALLOCATIONS.c
    query = select(c.since).where(c.cluster == cluster, c.since >= since).order_by(c.since).limit(1)
    if label:
        # SQLite's LIKE ignores case, and would take the label `Team` for `team`.
        query = query.where(func.replace(c.labels, f'"{label}":', "") != c.labels)
    start: int | None = connection.scalar(query)
    return start
