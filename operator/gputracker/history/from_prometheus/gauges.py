"""Reads the history of a time without records, from the gauges of what is allocated at each scrape."""

import math
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from gputracker.history.from_prometheus.record_series import exported_label
from gputracker.history.from_prometheus.runs import Run
from gputracker.history.from_prometheus.scrapes import WITHHELD, Stream
from gputracker.history.records import GaugeMeans, SampleRecord
from gputracker.ledger.usage import MEASURES
from gputracker.telemetry.prometheus import Labels, Prometheus
from gputracker.telemetry.promql import is_plain_name, literal

_OF_WORKLOADS, _OF_NODES = ("namespace", "workload"), ("node", "model")
# On these gauges, these labels describe the holder or the card, and not the scraped target.
_GAUGE_LABELS = {"state", *_OF_WORKLOADS, *_OF_NODES}
_Group = tuple[tuple[str, str], ...]
_Rows = list[tuple[Labels, float]]


async def read_sample(
    prometheus: Prometheus, run: Run, streams: Sequence[Stream], start: int, end: int
) -> SampleRecord:
    """Returns the means of the gauges in this span of the run. `streams` are all that Prometheus has."""
    differing = sorted({name for stream in streams for name, _ in stream ^ streams[0]} - _GAUGE_LABELS)
    own = {name: dict(run.stream).get(name, "") for name in differing}
    # Stores disagree on how to write a name such as `k8s.pod.name`, so those labels are checked only in the reply.
    matchers = ",".join(f"{name}={literal(value)}" for name, value in own.items() if is_plain_name(name))
    times = run.within(start, end)

    async def read(query: str) -> _Rows:
        rows = await prometheus.samples(query, times[-1])
        return [
            (labels, value)
            for labels, points in rows
            if all(labels.get(name, "") == wanted for name, wanted in own.items())
            for value in points.values()
        ]

    # VictoriaMetrics drops a NaN, and with it our only sign of that scrape.
    totals = f'gputracker_node_gpus{{state="total",{matchers}}}'
    counts = await read(f"max without (node,model) (count_over_time({totals}[{_window(times)}]))")
    scrape_count = max([len(times), *(count for _, count in counts)])
    # A scrape without detail has the nodes' gauges, but must not count as one in which no job had a card.
    instance = literal(dict(run.stream).get("instance", ""))
    withheld = f'count_over_time({WITHHELD}{{reason!="",instance={instance},{matchers}}}[{_window(times)}])'
    withheld_count = sum(count for _, count in await read(withheld))
    detailed_count = max(len(times), scrape_count - withheld_count)
    workloads: defaultdict[_Group, dict[str, float]] = defaultdict(dict)
    for measure in MEASURES:
        series = f"gputracker_workload_{measure}{{{matchers}}}"
        for group, total in (await _sums(read, series, _OF_WORKLOADS, times, run.interval)).items():
            workloads[group][measure] = total / detailed_count
    nodes: defaultdict[_Group, dict[str, float]] = defaultdict(dict)
    series = f"gputracker_node_gpus{{{matchers}}}"
    for group, total in (await _sums(read, series, ("state", *_OF_NODES), times, run.interval)).items():
        nodes[group[1:3]][group[0][1]] = total / scrape_count
    means = GaugeMeans(*([(dict(group), values) for group, values in groups.items()] for groups in (workloads, nodes)))
    return SampleRecord(run.interval, start, end, zlib.compress(msgspec.msgpack.encode(means)))


def _window(times: Sequence[float]) -> str:
    return f"{round((times[-1] - times[0]) * 1000) + 1}ms"


async def _sums(
    read: Callable[[str], Awaitable[_Rows]], series: str, by: Sequence[str], times: Sequence[float], interval: float
) -> dict[_Group, float]:
    """Returns the sums of the samples, by the labels `by` and by the pod's report labels."""
    window = _window(times)
    sums = f"sum_over_time({series}[{window}])"
    rows = await read(sums)
    if not all(math.isfinite(total) for _, total in rows):
        # One NaN spoils a whole sum. Each is taken to be the mean of its series' other samples.
        step = max(1, round(interval))
        finite = f"avg_over_time(({series} < Inf)[{round(times[-1] - times[0]) + step}s:{step}s])"
        rows = await read(f"{sums} < Inf or {finite} * count_over_time({series}[{window}])")
    totals: defaultdict[_Group, float] = defaultdict(float)
    for labels, total in rows:
        names = (*by, *sorted(name for name in labels if name.startswith("label_")))
        totals[tuple((name, exported_label(labels, name)) for name in names)] += total
    return totals
