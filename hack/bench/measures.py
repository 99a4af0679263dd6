"""The measurements at one size of the fleet."""

import asyncio
import contextlib
import itertools
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from gputracker.resources.crds import custom_resource_definitions
from hack.bench import load
from hack.bench.fleet import CARDS_PER_NODE, NAMESPACES, PODS_PER_NODE, Fleet, node_name
from hack.bench.readings import Readings
from hack.bench.through_operator import status_through_operator
from hack.builders import Json, custom
from hack.cluster import path_of
from hack.control_plane import ControlPlane
from hack.operator_process import GPUTRACKER, OperatorProcess
from hack.pod_network import PodNetwork
from hack.processes import Process, free_port, wait_for
from hack.released import LAST_RELEASE
from hack.tools import tool

_OURS = ("GPUTracker", "GPUNode", "GPU")
_PLAIN = (sys.executable, "-m", "hack.bench.plain_clients")
# Under a longer load, the API server of the large fleet starts to collect garbage.
_WINDOWS, _BUSY_WINDOWS, _WINDOW_SECONDS = 3, 2, 10
_CLIENTS, _LONG, _QUIET_SECONDS = 50, 3600, 75
_LEAST_FREE_BYTES = 3 * 2**30


def peak_mib(process: Process) -> float:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def cpu_seconds(process: Process) -> float:
    return float(sum(psutil.Process(process.pid).cpu_times()[:2]))


class Measures:
    def __init__(self, plane: ControlPlane, network: PodNetwork, fleet: Fleet, readings: Readings) -> None:
        self._plane, self._cluster, self._readings, self.nodes = plane, plane.cluster, readings, fleet.nodes
        self._network, self._cards_taken = network, 0
        crds = custom_resource_definitions()
        self._cluster.add(*(crd for crd in crds if not self._cluster.get(crd["kind"], crd["metadata"]["name"])))

    def of_operator(self, release: Path | None) -> None:
        """With `release`, the command of the last release, that program is measured beside ours."""
        self._baseline_seconds()  # Once for nothing, so that nobody meets cold caches.
        baseline = self._baseline_seconds()
        if release:
            # With its series in Prometheus, our first install would be an upgrade that imports them.
            with self._operator(f"{LAST_RELEASE}: first install", release, is_scraped=False) as (_, began):
                self._until_the_tracker_is_right(f"{LAST_RELEASE}: first install", began, baseline)
            self._erase_our_objects()
        self._cluster.add(*map(_budget, range(NAMESPACES)))
        self._first_install(baseline)
        self._readings.moving = True
        floors = {rate: self._floor_latency(rate) for rate in load.RATES}
        baseline = self._baseline_seconds()
        for prefix, program in {"": None, f"{LAST_RELEASE}: ": release}.items() if release else [("", None)]:
            self._restart_and_load(prefix, program, baseline, floors)

    def of_commands(self) -> None:
        self._status()
        self._say("gputracker status through the operator", status_through_operator(self._plane, self._network))

    def uninstall(self) -> None:
        """The next size is a first install again."""
        self._erase_our_objects()
        for file in self._plane.directory.glob("history.db*"):
            file.unlink()

    def _erase_our_objects(self) -> None:
        """One by one, 40,000 objects would take minutes to delete."""
        self._plane.erase(*(f"/registry/{crd['spec']['group']}/" for crd in custom_resource_definitions()))
        wait_for(lambda: not self._gpu_objects() and not self._cluster.all("GPUNode"), "our objects to go", 300)

    def _say(self, measure: str, figure: str) -> None:
        print(f"| {self.nodes:,} | {measure} | {figure} |", flush=True)

    def _child(self, name: str, *command: object) -> Process:
        log = self._plane.directory / f"{name}.log"
        log.unlink(missing_ok=True)
        return Process(command, log, {"KUBECONFIG": str(self._plane.kubeconfig)})

    def _timed(self, command: Sequence[object], most_seconds: float = _LONG) -> tuple[float, bool]:
        """Its time, and whether it finished before it ran out of time or the machine out of memory."""
        environment = {"KUBECONFIG": str(self._plane.kubeconfig), "HOME": str(self._plane.directory)}
        began = time.monotonic()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=environment) as child:
            while child.poll() is None:
                if time.monotonic() - began > most_seconds or psutil.virtual_memory().available < _LEAST_FREE_BYTES:
                    child.kill()
                    return time.monotonic() - began, False
                time.sleep(0.02)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, str(command))
        return time.monotonic() - began, True

    def _collect_garbage(self) -> None:
        """A collection stalls the API server for seconds; which measure it fell into would be chance."""
        self._cluster.http.get("/debug/pprof/heap?gc=1").raise_for_status()

    def _next_window(self, seconds: float, rate: int) -> list[str]:
        """The nodes in the order in which the window's pods take cards, so that windows do not pile up on the first."""
        self._collect_garbage()
        first = self._cards_taken
        self._cards_taken += int((load.WARM_UP_SECONDS + seconds) * rate / 5)
        return [node_name((first + number) % self.nodes) for number in range(self.nodes)]

    def _window(self, seconds: float, rate: int) -> list[float]:
        nodes = self._next_window(seconds, rate)
        psutil.cpu_percent()  # Its next call tells how busy the machine was in this window.
        return asyncio.run(load.event_latencies(self._plane, nodes, seconds, rate))

    def _latencies(self, rate: int) -> tuple[list[list[float]], float]:
        """Returns those of each window, and the percentage of the machine's CPU that was in use meanwhile."""
        windows = [(self._window(_WINDOW_SECONDS, rate), psutil.cpu_percent()) for _ in range(_WINDOWS)]
        return [latencies for latencies, _ in windows], statistics.mean(busy for _, busy in windows)

    def _baseline_seconds(self) -> float:
        self._collect_garbage()
        return self._timed([*_PLAIN, "list", *(path_of(kind, namespace=None) for kind in ("Node", "Pod", *_OURS))])[0]

    def _floor_latency(self, rate: int) -> float:
        self._cluster.create(custom("GPUNode", "floor"))
        floor = self._child("floor", *_PLAIN, "watch", path_of("GPUNode", "floor/status"))
        try:
            wait_for(lambda: "watching" in floor.output(), "the floor's watch")
            windows, _ = self._latencies(rate)
            self._say(f"{rate} pods a second: the floor's p99", _with_spread(windows))
            return _p99(windows)
        finally:
            floor.stop()
            self._cluster.delete("GPUNode", "floor")
            self._remove_probes()

    def _remove_probes(self) -> None:
        # The API server gives a request one minute, which may not be enough for all of them.
        wait_for(
            lambda: self._cluster.http.delete(path_of("Pod"), params={"gracePeriodSeconds": 0}).is_success,
            "the probes to go",
            600,
        )

    @contextlib.contextmanager
    def _operator(
        self, phase: str, release: Path | None = None, *, is_scraped: bool = True
    ) -> Iterator[tuple[OperatorProcess, float]]:
        """Yields the operator and the time of its start. The release has no database, no read API and no budgets."""
        self._collect_garbage()
        began, log = time.monotonic(), self._plane.directory / "operator.log"
        flags = [f"--prometheus-url={self._readings.url}", f"--api-port={free_port()}"]
        if not release:
            flags += f"--history=sqlite:///{self._plane.directory}/history.db", f"--read-api-port={free_port()}"
        operator = OperatorProcess(self._plane.kubeconfig, log, *flags, program=release or GPUTRACKER)
        try:
            if is_scraped:
                self._readings.scrape(phase, operator, None if release else self._plane.token)
            operator.wait_ready(_LONG)
            yield operator, began
        finally:
            operator.stop()

    def _scrapes(self, phase: str, seconds: float) -> str:
        """Says how Prometheus and the operator have served each other in the last `seconds`."""
        lately = f'{{job="{phase}"}}[{seconds:.0f}s]'
        series = self._readings.value(f"max_over_time(scrape_samples_scraped{lately})")
        median = self._readings.value(f"quantile_over_time(0.5, scrape_duration_seconds{lately})")
        longest = self._readings.value(f"max_over_time(scrape_duration_seconds{lately})")
        up = self._readings.value(f"avg_over_time(up{lately})")
        read = self._readings.value(f"avg_over_time(gputracker_telemetry_up{lately}) or on () vector(0)")
        times = f"{median:.2f} s at the median, and up to {longest:.2f} s"
        return f"{series:,.0f} series, in {times}; {up:.0%} answered, {read:.0%} with readings"

    def _gpu_objects(self) -> int:
        page = self._cluster.call("GET", path_of("GPU"), limit="1")
        return int(len(page["items"]) + page["metadata"].get("remainingItemCount", 0))

    def _until_the_tracker_is_right(self, phase: str, began: float, baseline: float) -> None:
        right = {"totalGPUs": self.nodes * CARDS_PER_NODE, "allocatedGPUs": self.nodes * PODS_PER_NODE // 5}.items()
        wait_for(
            lambda: right <= (self._cluster.get("GPUTracker", "suse-gpu-tracker") or {})["status"].items(),
            "the tracker",
            _LONG,
        )
        self._say(f"{phase}: the tracker is right", _since(began, baseline))

    def _first_install(self, baseline: float) -> None:
        cards = self.nodes * CARDS_PER_NODE
        with self._operator("first install") as (operator, began):
            self._until_the_tracker_is_right("first install", began, baseline)
            while self._gpu_objects() < cards // 20:
                time.sleep(1)
            slowest = max(self._window(4, 25))
            self._say(
                "first install: the slowest of 20 new events",
                f"{slowest * 1000:.0f} ms, with {self._gpu_objects():,} of {cards:,} GPU objects written",
            )
            self._remove_probes()
            operator.wait_idle(_LONG)
            self._say("first install: every object is written", f"after {time.monotonic() - began:.0f} s")
            time.sleep(6)  # The tracker's last write may be five seconds behind.
            self._say("first install: peak RSS", f"{peak_mib(operator):.0f} MiB")

    def _writes(self) -> int:
        counted = self._cluster.writes()
        return sum(counted[f"{kind.lower()}s"] for kind in ("GPUTracker", "GPUNode"))

    def _restart_and_load(self, prefix: str, release: Path | None, baseline: float, floors: dict[int, float]) -> None:
        def say(measure: str, figure: str) -> None:
            self._say(prefix + measure, figure)

        phase, writes_before = f"{prefix}restart", self._writes()
        with self._operator(phase, release) as (operator, began):
            say("restart: the state is complete", _since(began, baseline))
            operator.wait_idle(_LONG)
            say("restart: writes of trackers and GPUNodes", str(self._writes() - writes_before))
            say("restart: peak RSS", f"{peak_mib(operator):.0f} MiB")
            quiet_since, cpu_before = time.monotonic(), cpu_seconds(operator)
            time.sleep(_QUIET_SECONDS)
            say("CPU without pod events", f"{(cpu_seconds(operator) - cpu_before) / _QUIET_SECONDS:.0%} of a core")
            say("scrapes without pod events", self._scrapes(phase, _QUIET_SECONDS))
            if not release:
                self._page(operator.api_url or "")
            for rate, floor in floors.items():
                for measure, figure in self._events(operator, rate, floor):
                    say(f"{rate} pods a second: {measure}", figure)
                self._remove_probes()
                operator.wait_idle(_LONG)
            say("scrapes, also under load", self._scrapes(phase, time.monotonic() - quiet_since))
            say("peak RSS, with the API under load", f"{peak_mib(operator):.0f} MiB")

    def _events(self, operator: OperatorProcess, rate: int, floor: float) -> Iterator[tuple[str, str]]:
        cpu_before, cards_before = cpu_seconds(operator), self._cards_taken
        windows, machine = self._latencies(rate)
        operator.wait_idle(_LONG)
        cpu = (cpu_seconds(operator) - cpu_before) / (self._cards_taken - cards_before)
        median = statistics.median(itertools.chain(*windows))
        yield (
            "bound to GPUNode updated, p99",
            f"{_with_spread(windows)}, {_p99(windows) / floor:.2f} x the floor; median {median * 1000:.0f} ms; "
            f"the machine was {machine:.0f}% busy",
        )
        yield "all CPU, for each pod with a card", f"{cpu * 1000:.1f} ms"
        runs = []
        for _ in range(_BUSY_WINDOWS):
            nodes, url = self._next_window(_WINDOW_SECONDS, rate), operator.api_url or ""
            runs.append(asyncio.run(load.with_busy_clients(self._plane, url, nodes, _WINDOW_SECONDS, rate, _CLIENTS)))
        replies = statistics.mean(per_second for _, per_second in runs)
        spread = _with_spread([latencies for latencies, _ in runs])
        yield f"p99 with {_CLIENTS} busy clients", f"{spread}; together they got {replies:.0f} replies a second"

    def _page(self, url: str) -> None:
        paths = ["/rights.js", "/api/v1/resources/nodes?offset={offset}"]
        empty, page = map(load.percentile, asyncio.run(load.request_times(url, self._plane.token, paths, 2000)))
        self._say(
            "a page of nodes, p99", f"{page * 1000:.2f} ms, {page / empty:.2f} x an empty route's {empty * 1000:.2f} ms"
        )

    def _status(self) -> None:
        ours, _ = self._timed([GPUTRACKER, "status"])
        theirs, finished = self._timed([tool("kubectl"), "get", "nodes,pods", "-A", "-o", "json"], max(30, ours))
        figure = (
            f"{ours / theirs:.2f} x kubectl's {theirs:.1f} s"
            if finished
            else f"kubectl was stopped unfinished after {theirs:.0f} s"
        )
        self._say("gputracker status without an operator", f"{ours:.1f} s; {figure}")


def _budget(number: int) -> Json:
    return custom("GPUBudget", "monthly", f"team-{number}", gpuHours=10**6, period="Month")


def _p99(windows: Sequence[Sequence[float]]) -> float:
    return load.percentile(list(itertools.chain(*windows)))


def _with_spread(windows: Sequence[Sequence[float]]) -> str:
    """Returns the p99 of all windows together, and that of the best and the worst one."""
    each = [_p99([window]) * 1000 for window in windows]
    return f"{_p99(windows) * 1000:.0f} ms ({min(each):.0f} to {max(each):.0f})"


def _since(began: float, baseline: float) -> str:
    seconds = time.monotonic() - began
    return f"{seconds:.1f} s, {seconds / baseline:.2f} x the baseline's {baseline:.1f} s"
