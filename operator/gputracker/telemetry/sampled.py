"""Reads the history of a time without records, from the gauges of what is allocated at each scrape."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from gputracker.ledger.past import Sampled, outside
from gputracker.ledger.periods import Period
from gputracker.ledger.usage import MEASURES
from gputracker.telemetry.current import all_of
from gputracker.telemetry.fact_series import exported_label
from gputracker.telemetry.prometheus import Prometheus
from gputracker.telemetry.promql import literal
from gputracker.telemetry.runs import Run, chosen_runs
from gputracker.telemetry.scrapes import Scrapes, Stream

_OF_NODES = ("node", "model")
# On these gauges, these labels describe the holder or the card, and not the scraped target.
_GAUGE_LABELS = {"namespace", "workload", "state", *_OF_NODES}


async def read_sampled(
    prometheus: Prometheus, scrapes: Scrapes, others: Sequence[Stream], period: Period, by: Sequence[str] | None
) -> list[Sampled]:
    """Returns the gauges' means by the labels `by`; with None, only the spans. `others` are all the streams."""
    of_workloads = [label for label in by or () if label not in _OF_NODES]
    of_nodes = [label for label in by or () if label in _OF_NODES]
    differing = sorted({name for stream in others for name, _ in stream ^ others[0]} - _GAUGE_LABELS)

    async def read(start: float, end: float, run: Run) -> Sampled:
        if by is None:
            return Sampled(start, end, run.interval, (), ())
        matchers = ",".join(f"{name}={literal(dict(run.stream).get(name, ''))}" for name in differing)
        times = run.within(start, end)
        # VictoriaMetrics drops a NaN, and with it our only sign of that scrape.
        totals = f'gputracker_node_gpus{{state="total",{matchers}}}'
        counts = await prometheus.instant(f"max(count_over_time({totals}[{_window(times)}]))", times[-1], long=True)
        scrape_count = max([len(times), *(count for _, count in counts)])
        workloads: defaultdict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
        for measure in MEASURES:
            series = f"gputracker_workload_{measure}{{{matchers}}}"
            for key, total in (await _sums(prometheus, series, of_workloads, times, run.interval)).items():
                workloads[key][measure] = total / scrape_count
        nodes: defaultdict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
        series = f"gputracker_node_gpus{{{matchers}}}"
        for key, total in (await _sums(prometheus, series, [*of_nodes, "state"], times, run.interval)).items():
            nodes[key[:-1]][key[-1]] = total / scrape_count
        return Sampled(
            start, end, run.interval, _with_label_names(of_workloads, workloads), _with_label_names(of_nodes, nodes)
        )

    days = period.days()
    return await all_of(
        read(max(start, dawn), min(end, dusk), run)
        for first, last, run in chosen_runs(scrapes.sampled, (period.start, period.end))
        for start, end in outside(scrapes.watched, first, last)
        for _, dawn, dusk in days
        if dawn < end and start < dusk
    )


def _window(times: Sequence[float]) -> str:
    return f"{round((times[-1] - times[0]) * 1000) + 1}ms"


async def _sums(
    prometheus: Prometheus, series: str, by: Sequence[str], times: Sequence[float], interval: float
) -> dict[tuple[str, ...], float]:
    window = _window(times)
    grouped, sums = (
        f"sum by ({','.join(f'{label},exported_{label}' for label in by)})",
        f"sum_over_time({series}[{window}])",
    )
    rows = await prometheus.samples(f"{grouped} ({sums})", times[-1])
    if not all(math.isfinite(total) for _, points in rows for total in points.values()):
        # One NaN spoils a whole sum. Each is taken to be the mean of its series' other samples.
        step = max(1, round(interval))
        finite = f"avg_over_time(({series} < Inf)[{round(times[-1] - times[0]) + step}s:{step}s])"
        without_nan = f"{sums} < Inf or {finite} * count_over_time({series}[{window}])"
        rows = await prometheus.samples(f"{grouped} ({without_nan})", times[-1])
    totals: defaultdict[tuple[str, ...], float] = defaultdict(float)
    for labels, points in rows:
        totals[tuple(exported_label(labels, label) for label in by)] += sum(points.values())
    return totals


def _with_label_names(
    names: Sequence[str], groups: Mapping[tuple[str, ...], Mapping[str, float]]
) -> list[tuple[Mapping[str, str], Mapping[str, float]]]:
    return [(dict(zip(names, key, strict=True)), means) for key, means in groups.items()]
