"""Reads the records and the loads of a window of time from Prometheus, and gathers them into batches."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from gputracker.history.from_prometheus import record_series as series
from gputracker.history.loads import LoadSpan, Readings
from gputracker.history.records import Batch, Record
from gputracker.ledger.spans import Span
from gputracker.telemetry.clusters import CLUSTER_LABELS, cluster_in
from gputracker.telemetry.current import all_of
from gputracker.telemetry.prometheus import Labels, Prometheus, PrometheusError

BY_CLUSTER = ",".join(CLUSTER_LABELS)
_DECODERS: dict[str, Callable[[Labels], Record]] = {
    series.HOLDING: series.allocation_in,
    series.NODE: series.node_in,
    series.FAULT: series.fault_in,
}


class RecordReader:
    def __init__(self, prometheus: Prometheus) -> None:
        self._prometheus = prometheus
        # By cluster: each record without its end, and the latest end that any scrape has for it.
        self._ends: defaultdict[str, dict[Record, int]] = defaultdict(dict)
        self._readings: defaultdict[str, defaultdict[str, Readings]] = defaultdict(lambda: defaultdict(Readings))
        self._loads = 0

    def __len__(self) -> int:
        """A load takes a quarter of the memory of a record."""
        return sum(map(len, self._ends.values())) + self._loads // 4

    def take(self) -> dict[str, Batch]:
        """Hands over what has been read, by cluster."""
        batches = {
            cluster: Batch(
                [record._replace(until=max(record.since, until)) for record, until in ends.items()],
                dict(self._readings[cluster]),
            )
            for cluster, ends in self._ends.items()
        }
        self._ends.clear()
        self._readings.clear()
        self._loads = 0
        return batches

    async def read_records(self, window: Span) -> None:
        await all_of(self._read(name, window) for name in _DECODERS)

    async def read_loads(self, window: Span, parts: Sequence[tuple[int, int]]) -> None:
        """Reads the peaks of the window, and the mean load in each of its parts."""
        peaks = await self._by_pod("max", "max", series.LOAD, window)
        for (cluster, uid), peak in peaks.items():
            self._readings[cluster][uid].add(Readings(peak_load=peak))
        for (cluster, uid), peak in (await self._by_pod("max", "max", series.MEMORY, window)).items():
            self._readings[cluster][uid].add(Readings(peak_memory_bytes=int(peak)))
        for part in parts if peaks else ():
            counts, sums, scrapes = await all_of(
                [
                    self._by_pod("sum", "count", series.LOAD, part),
                    self._by_pod("sum", "sum", series.LOAD, part),
                    self._by_pod("sum", "count", f'{series.HOLDING}{{outcome=""}}', part),
                ]
            )
            for key in counts.keys() & sums.keys() & scrapes.keys():
                load = LoadSpan.of(*part, sums[key] / counts[key], min(1, counts[key] / scrapes[key]))
                self._readings[key[0]][key[1]].add(Readings([load]))
                self._loads += 1

    async def lacks_records(self, cluster: str, times: Sequence[float]) -> bool:
        """Returns whether each of these scrapes lacks series. Dropped series would make allocated cards seem free."""
        for at in times:
            queries = [f"sum by ({BY_CLUSTER}) (sum_over_time({name}[1ms]))" for name in series.COUNTS]
            queries += [f"count by ({BY_CLUSTER}) (count_over_time({name}[1ms]))" for name in _DECODERS]
            replies = await all_of(self._prometheus.instant(query, at, long=True) for query in queries)
            sums = [sum(count for labels, count in rows if cluster_in(labels) == cluster) for rows in replies]
            if sum(sums[len(series.COUNTS) :]) >= sum(sums[: len(series.COUNTS)]):
                return False
        return True

    async def _read(self, name: str, window: Span) -> None:
        # VictoriaMetrics looks series up by day, and misses one that begins at the very midnight where a query ends.
        query, at = f"max_over_time({name}[{round(window[1] - window[0]) + 1}s])", window[1] + 1
        async for labels, until in self._prometheus.rows(query, at, long=True):
            try:
                record, ends = _DECODERS[name](labels), self._ends[cluster_in(labels)]
            except (KeyError, ValueError) as error:
                raise PrometheusError(f"a series of {name} has lost a label, or has it rewritten: {error}") from None
            ends[record] = max(int(until), ends.get(record, 0))

    async def _by_pod(self, outer: str, inner: str, selector: str, span: Span) -> dict[tuple[str, str], float]:
        # Prometheus 2 includes the start of a range, and 3 does not. A peak must miss no sample. A mean can spare
        # that of its first millisecond, but must not take the last one of the span before.
        window = f"[{round(1000 * (span[1] - span[0])) - (0 if inner == 'max' else 1)}ms]"
        query = f"{outer} by ({BY_CLUSTER},holder_uid) ({inner}_over_time({selector}{window}))"
        rows = self._prometheus.rows(query, span[1], long=True)
        return {(cluster_in(labels), labels.get("holder_uid", "")): value async for labels, value in rows}
