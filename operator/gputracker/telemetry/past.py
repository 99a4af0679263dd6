"""Reads each cluster's history from Prometheus, a day at a time so that no query grows with the period."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gputracker.ledger.past import HistoryRecords, Span
from gputracker.ledger.periods import ArgumentError, Period
from gputracker.telemetry import fact_series as series
from gputracker.telemetry.clusters import CLUSTER_LABELS, cluster_in, several_among
from gputracker.telemetry.current import all_of
from gputracker.telemetry.prometheus import Labels, Prometheus, PrometheusError
from gputracker.telemetry.promql import literal
from gputracker.telemetry.sampled import read_sampled
from gputracker.telemetry.scrapes import Stream, read_scrapes

_Fact = TypeVar("_Fact")
# This much is read before and after the period, because only a later scrape shows how the period ended.
_MARGIN_SECONDS = 900
# How late that scrape may come after an outage of Prometheus.
_LONGEST_OUTAGE_SECONDS = 7 * 86400
# A period that ends now ends with the last scrape, if that scrape is no older than this.
_RECENT_SECONDS = 330
# The size of one record in a reply, with the two copies of an HA pair.
_BYTES_OF_FACT = 1500
_BY_CLUSTER = ",".join(CLUSTER_LABELS)
_BY_POD = f"by ({_BY_CLUSTER},holder_uid)"


@dataclass(frozen=True)
class HistoryQuery:
    # The labels by which the gauges are summed for time without records. None: the gauges are not read.
    sampled_by: Sequence[str] | None = None
    with_memory: bool = False
    with_faults: bool = False
    # If true, no load is read, and pods are read only for the days and the nodes that have a fault.
    only_faults: bool = False
    # Load and memory are read only for this namespace. All records are read, as a node's holders share its price.
    namespace: str | None = None
    # If true, a Prometheus that has several clusters is refused.
    one_cluster: bool = False
    most_facts: int = 3_000_000


async def read_history(
    prometheus: Prometheus, period: Period, query: HistoryQuery, now: float
) -> tuple[Period, list[HistoryRecords]]:
    """Returns the period that was read, which ends no later than the last scrape if it ends now, and the records."""
    newest = await prometheus.instant(
        f"max by ({_BY_CLUSTER}) (max_over_time({series.UNTIL}[{_RECENT_SECONDS}s]))", now
    )
    period = period.up_to(int(min((until for _, until in newest), default=now)))
    windows = await _windows(prometheus, period, now)
    scrapes = await read_scrapes(prometheus, windows)
    streams = [stream for of_cluster in scrapes.values() for stream in of_cluster.streams]
    if query.one_cluster:
        _require_one_cluster(streams)
    by_cluster = {
        cluster: HistoryRecords(cluster, of_cluster.watched) for cluster, of_cluster in sorted(scrapes.items())
    }
    # VictoriaMetrics hides its last half minute from functions, but not from a plain read.
    for labels, until in newest:
        if records := by_cluster.get(cluster_in(labels)):
            records.watched = [(start, min(end, until)) for start, end in records.watched if start <= until]
    reader = _RecordReader(prometheus, by_cluster, query)
    if any(records.watched for records in by_cluster.values()):
        for window in windows if query.with_faults else ():
            await reader.read_faults(window)
        # Two at a time: each reply may have tens of MiB.
        await all_of(reader.read_records(windows[lane::2]) for lane in (0, 1))
        for day in () if query.only_faults else period.days():
            await reader.read_use(*day)
    for records in by_cluster.values():
        probes = scrapes[records.cluster].probes.items()
        records.lossy = [
            window for window, times in probes if await _lacks_facts(prometheus, records.cluster, times, query)
        ]
        records.sampled = await read_sampled(prometheus, scrapes[records.cluster], streams, period, query.sampled_by)
    return period, list(by_cluster.values()) or [HistoryRecords()]


async def _windows(prometheus: Prometheus, period: Period, now: float) -> list[Span]:
    after = period.end + _MARGIN_SECONDS
    windows: list[Span] = [(period.start - _MARGIN_SECONDS, period.start), *(day[1:] for day in period.days())]
    windows.append((period.end, after))
    if (horizon := min(int(now), period.end + _LONGEST_OUTAGE_SECONDS)) > after:
        first_after = f"min by ({_BY_CLUSTER}) (min_over_time({series.UNTIL}[{horizon - period.end}s]))"
        for at in sorted(int(at) for _, at in await prometheus.instant(first_after, horizon, long=True)):
            if at + _MARGIN_SECONDS / 2 > windows[-1][1]:
                windows.append((max(windows[-1][1], at - _MARGIN_SECONDS), at + _MARGIN_SECONDS))
    return [(start, min(end, int(now) + 1)) for start, end in windows if start < int(now) + 1]


async def _lacks_facts(prometheus: Prometheus, cluster: str, times: Sequence[float], query: HistoryQuery) -> bool:
    """Returns whether each of these scrapes lacks series. Dropped series would make allocated cards seem free."""
    counts, names = [series.COUNT], [series.HOLDING, series.NODE]
    if query.with_faults:
        counts.append(series.FAULT_COUNT)
        names.append(series.FAULT)
    for at in times:
        queries = [f"sum by ({_BY_CLUSTER}) (sum_over_time({name}[1ms]))" for name in counts]
        queries += [f"count by ({_BY_CLUSTER}) (count_over_time({name}[1ms]))" for name in names]
        replies = await all_of(prometheus.instant(promql, at, long=True) for promql in queries)
        sums = [sum(count for labels, count in rows if cluster_in(labels) == cluster) for rows in replies]
        if sum(sums[len(counts) :]) >= sum(sums[: len(counts)]):
            return False
    return True


def _require_one_cluster(streams: Sequence[Stream]) -> None:
    for label in CLUSTER_LABELS:
        if len(values := {dict(stream).get(label, "") for stream in streams}) > 1:
            raise several_among(label, list(values))


class _RecordReader:
    def __init__(self, prometheus: Prometheus, by_cluster: Mapping[str, HistoryRecords], query: HistoryQuery) -> None:
        self._prometheus, self._by_cluster, self._query = prometheus, by_cluster, query
        self._count = 0

    async def read_records(self, windows: Sequence[Span]) -> None:
        for window in windows:
            if not self._query.only_faults:
                await self._read(series.HOLDING, window, series.holding_in, lambda records: records.holdings)
            elif nodes := self._nodes_with_faults(window):
                await self._read(series.HOLDING, window, series.holding_in, lambda records: records.holdings, nodes)
            await self._read(series.NODE, window, series.node_in, lambda records: records.nodes)

    async def read_faults(self, window: Span) -> None:
        await self._read(series.FAULT, window, series.fault_in, lambda records: records.faults)

    def _nodes_with_faults(self, window: Span) -> set[str]:
        start, end = window[0] - _MARGIN_SECONDS, window[1] + _MARGIN_SECONDS
        faults = (fault for records in self._by_cluster.values() for fault in records.faults.items())
        return {fact.node for fact, until in faults if fact.fault.start <= end and until >= start}

    async def _read(
        self,
        name: str,
        window: Span,
        fact_in: Callable[[Labels], _Fact],
        kept: Callable[[HistoryRecords], dict[_Fact, int]],
        nodes: Collection[str] = (),
    ) -> None:
        # VictoriaMetrics looks series up by day, and misses one that begins at the very midnight where a query ends.
        promql, at = f"max_over_time({name}[{round(window[1] - window[0]) + 1}s])", window[1] + 1
        most_bytes = self._query.most_facts * _BYTES_OF_FACT
        async for labels, until in self._prometheus.rows(promql, at, long=True, most_bytes=most_bytes):
            records = self._by_cluster.get(cluster_in(labels))
            if records is None or (nodes and series.exported_label(labels, "node") not in nodes):
                continue
            try:
                fact, facts = fact_in(labels), kept(records)
            except (KeyError, ValueError) as error:
                raise PrometheusError(f"a series of {name} has lost a label, or has it rewritten: {error}") from None
            self._count += fact not in facts
            facts[fact] = max(int(until), facts.get(fact, 0))
            self._require_room()

    async def read_use(self, day: str, start: int, end: int) -> None:
        in_namespace = f"holder_namespace={literal(self._query.namespace)}" if self._query.namespace else ""

        def summed(function: str, name: str, more: str = "") -> str:
            return f"sum {_BY_POD} ({function}_over_time({name}{{{more}{in_namespace}}}[{end - start}s]))"

        async def by_pod(promql: str) -> dict[tuple[str, str], float]:
            rows = self._prometheus.rows(promql, end, long=True)
            return {(cluster_in(labels), labels.get("holder_uid", "")): value async for labels, value in rows}

        counts = await by_pod(summed("count", series.LOAD))
        if counts:
            sums = await by_pod(summed("sum", series.LOAD))
            scrapes = await by_pod(summed("count", series.HOLDING, 'outcome="",'))
            for key in counts.keys() & sums.keys() & scrapes.keys():
                if records := self._by_cluster.get(key[0]):
                    records.loads[key[1], day] = sums[key] / counts[key], min(1, counts[key] / scrapes[key])
            self._count += len(counts) // 4  # A load takes a quarter of the memory of a record.
            self._require_room()
        if self._query.with_memory:
            peaks = await by_pod(f"max {_BY_POD} (max_over_time({series.MEMORY}{{{in_namespace}}}[{end - start}s]))")
            for (cluster, uid), peak in peaks.items():
                if records := self._by_cluster.get(cluster):
                    records.peak_bytes[uid] = max(peak, records.peak_bytes.get(uid, 0))

    def _require_room(self) -> None:
        if self._count > self._query.most_facts:
            raise ArgumentError("period", f"has over {self._query.most_facts:,} records: ask for a shorter one")
