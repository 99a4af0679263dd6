"""Replays Alibaba's 2023 trace into a real store, and compares `report` and `jobs` with the trace's own sums."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from gputracker.clock import Clock
from gputracker.ledger.phrases import timestamp
from hack.operator_process import GPUTRACKER
from hack.prometheus import PrometheusProcess, Store, VictoriaMetricsProcess
from hack.replay import Collector, Recording
from hack.trace import read_timeline

DAY = 86400


def main(
    folder: Path,
    scrape_seconds: int = 3600,
    victoria_metrics: Annotated[bool, typer.Option("--victoria-metrics")] = False,
) -> None:
    start = (int(time.time()) // DAY - 152) * DAY
    nodes, events, true_hours = read_timeline(folder, start)
    end = events[-1][0] + 1
    with tempfile.TemporaryDirectory() as directory:
        store = (VictoriaMetricsProcess if victoria_metrics else PrometheusProcess)(Path(directory))
        try:
            began = time.monotonic()
            replay(store, nodes, events, range(start, end + 2 * scrape_seconds, scrape_seconds))
            print(f"Replayed {(end - start) / DAY:.1f} days in {time.monotonic() - began:.0f} s")
            flags = f"--prometheus-url={store.url}", f"--start={timestamp(start)}", f"--end={timestamp(end)}"
            report, jobs = timed("report", *flags), timed("jobs", *flags)["jobs"]
        finally:
            store.stop()
    hours_by_pod = {pod["name"]: pod["gpu_hours"] for job in jobs for pod in job["pods"]}
    wrong = [name for name, hours in true_hours.items() if abs(hours_by_pod.get(name, -1) - hours) > 1e-6]
    truth, total = sum(true_hours.values()), report["total"]["held_gpu_hours"]
    print(f"The trace: {len(true_hours):,} pods, {truth:,.4f} GPU-hours")
    print(f"report: {total:,.4f} GPU-hours; jobs: {len(jobs):,}, of which {len(wrong)} are missing or wrong")
    print(f"balance: {report['balance']}")
    if wrong or len(jobs) != len(true_hours) or abs(total - truth) > 1e-4 * truth:
        raise typer.Exit(1)


def replay(store: Store, nodes: list[Any], events: list[tuple[int, bool, Any]], scrapes: range) -> None:
    now, position, recording = scrapes[0], 0, Recording()
    collector = Collector(Clock(lambda: now), nodes)
    for count, at in enumerate(scrapes, 1):
        while position < len(events) and events[position][0] <= at:
            now, exists, body = events[position]
            (collector.put if exists else collector.delete)(body)
            position += 1
        now = at
        recording.add(collector.scrape(gauges=False), at, {})
        if count % 24 == 0 or at == scrapes[-1]:
            store.backfill(recording.taken())


def timed(*arguments: str) -> Any:
    began = time.monotonic()
    done = subprocess.run([GPUTRACKER, *arguments, "--strict", "-o", "json"], stdout=subprocess.PIPE, check=True)
    print(f"{arguments[0]} took {time.monotonic() - began:.1f} s")
    return json.loads(done.stdout)


if __name__ == "__main__":
    typer.run(main)
