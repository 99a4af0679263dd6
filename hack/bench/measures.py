"""The measurements at one size of the fleet."""

import asyncio
import contextlib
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
from hack.bench.fleet import CARDS_PER_NODE, PODS_PER_NODE, Fleet, node_name
from hack.bench.readings import Readings
from hack.bench.through_operator import status_through_operator
from hack.builders import custom
from hack.cluster import in_parallel, path_of
from hack.control_plane import ControlPlane
from hack.operator_process import GPUTRACKER, OperatorProcess
from hack.pod_network import PodNetwork
from hack.processes import Process, free_port, wait_for
from hack.tools import tool

_OURS = ("GPUTracker", "GPUNode", "GPU")
_PLAIN = (sys.executable, "-m", "hack.bench.plain_clients")
# Under a longer load, the API server of the large fleet starts to collect garbage.
_WINDOWS, _WINDOW_SECONDS = 3, 10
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

    def run(self, *, with_plain_kopf: bool) -> None:
        self._cluster.add(*custom_resource_definitions())
        self._baseline_seconds()  # Once for nothing, so that nobody meets cold caches.
        baseline = self._baseline_seconds()
        if with_plain_kopf:
            self._plain_kopf(baseline)
        self._first_install(baseline)
        self._restart()
        self._readings.moving = True
        self._under_load({rate: self._floor_latency(rate) for rate in load.RATES})
        self._status()
        self._say("gputracker status through the operator", status_through_operator(self._plane, self._network))
        # The next size is a first install again. One by one, 40,000 objects would take minutes to delete.
        self._plane.erase("/registry/example.com/", "/registry/tensor-fusion.ai/", "/registry/suse.tests.dev/")
        for crd in custom_resource_definitions():
            self._cluster.delete(crd["kind"], crd["metadata"]["name"])
        wait_for(lambda: not self._cluster.all("CustomResourceDefinition"), "the CRDs to go", 300)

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

    def _latencies(self, rate: int) -> tuple[list[float], float]:
        """With the percentage of the machine's CPU that was in use meanwhile."""
        windows = [(self._window(_WINDOW_SECONDS, rate), psutil.cpu_percent()) for _ in range(_WINDOWS)]
        return [one for latencies, _ in windows for one in latencies], statistics.mean(busy for _, busy in windows)

    def _baseline_seconds(self) -> float:
        self._collect_garbage()
        return self._timed([*_PLAIN, "list", *(path_of(kind, namespace=None) for kind in ("Node", "Pod", *_OURS))])[0]

    def _floor_latency(self, rate: int) -> float:
        self._cluster.create(custom("GPUNode", "floor"))
        floor = self._child("floor", *_PLAIN, "watch", path_of("GPUNode", "floor/status"))
        try:
            wait_for(lambda: "watching" in floor.output(), "the floor's watch")
            return load.percentile(self._latencies(rate)[0])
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

    def _plain_kopf(self, baseline: float) -> None:
        began = time.monotonic()
        plain = self._child("kopf", sys.executable, "-m", "hack.bench.plain_kopf", self.nodes * (1 + PODS_PER_NODE))
        try:
            wait_for(lambda: "complete" in plain.output(), "plain Kopf", 600)
            self._say("plain Kopf: has seen every object", f"{_since(began, baseline)}; {peak_mib(plain):.0f} MiB")
        finally:
            plain.stop()

    @contextlib.contextmanager
    def _operator(self, phase: str, *flags: str) -> Iterator[tuple[OperatorProcess, float]]:
        """With the time of its start. At its end come its memory, and how Prometheus and it have served each other."""
        self._collect_garbage()
        began, log = time.monotonic(), self._plane.directory / "operator.log"
        sources = f"--prometheus-url={self._readings.url}", f"--history=sqlite:///{self._plane.directory}/history.db"
        operator = OperatorProcess(self._plane.kubeconfig, log, *sources, *flags)
        try:
            self._readings.scrape(phase, operator, self._plane.token)
            operator.wait_ready(_LONG)
            seconds_to_ready = time.monotonic() - began
            yield operator, began
            since_ready = f'{{job="{phase}"}}[{time.monotonic() - began - seconds_to_ready:.0f}s]'
            series = self._readings.value(f"max_over_time(scrape_samples_scraped{since_ready})")
            seconds = self._readings.value(f"max_over_time(scrape_duration_seconds{since_ready})")
            up = self._readings.value(f"avg_over_time(up{since_ready})")
            read = self._readings.value(f"avg_over_time(gputracker_telemetry_up{since_ready})")
            self._say(f"{phase}: peak RSS", f"{peak_mib(operator):.0f} MiB")
            self._say(
                f"{phase}: scrapes",
                f"{series:,.0f} series, in up to {seconds:.1f} s; {up:.0%} answered, {read:.0%} with readings",
            )
        finally:
            operator.stop()

    def _gpu_objects(self) -> int:
        page = self._cluster.call("GET", path_of("GPU"), limit="1")
        return int(len(page["items"]) + page["metadata"].get("remainingItemCount", 0))

    def _first_install(self, baseline: float) -> None:
        cards = self.nodes * CARDS_PER_NODE
        right = {"totalGPUs": cards, "allocatedGPUs": self.nodes * PODS_PER_NODE // 5}.items()
        with self._operator("first install") as (operator, began):
            wait_for(
                lambda: right <= (self._cluster.get("GPUTracker", "suse-gpu-tracker") or {})["status"].items(),
                "the tracker",
                _LONG,
            )
            self._say("first install: the tracker is right", _since(began, baseline))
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

    def _restart(self) -> None:
        def writes() -> int:
            counted = self._cluster.writes()
            return sum(counted[f"{kind.lower()}s"] for kind in (*_OURS, "Event"))

        def heartbeat(number: int) -> None:
            conditions = (self._cluster.get("Node", node_name(number)) or {})["status"]["conditions"]
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            beating = [condition | {"lastHeartbeatTime": now} for condition in conditions]
            self._cluster.patch("Node", f"{node_name(number)}/status", {"status": {"conditions": beating}})

        before, baseline = writes(), self._baseline_seconds()
        with self._operator("restart", f"--resync-seconds={max(20, baseline):.0f}") as (operator, began):
            self._say("restart: the state is complete", _since(began, baseline))
            in_parallel(heartbeat, range(min(500, self.nodes)))
            wait_for(lambda: operator.metric("gputracker_resyncs_total"), "a resync", _LONG)
            operator.wait_idle(_LONG)
            self._say("restart: writes, with 500 heartbeats and a resync", str(writes() - before))

    def _under_load(self, floor_latencies: dict[int, float]) -> None:
        with self._operator("under load", f"--api-port={free_port()}") as (operator, _):
            operator.wait_idle(_LONG)
            before = cpu_seconds(operator)
            time.sleep(_QUIET_SECONDS)
            core = (cpu_seconds(operator) - before) / _QUIET_SECONDS
            self._say("CPU for readings and scrapes alone", f"{core:.0%} of a core")
            self._page(operator.api_url or "")
            for rate, floor_latency in floor_latencies.items():
                self._events(operator, rate, floor_latency)
                self._remove_probes()
                operator.wait_idle(_LONG)

    def _events(self, operator: OperatorProcess, rate: int, floor_latency: float) -> None:
        cpu_before, cards_before = cpu_seconds(operator), self._cards_taken
        latencies, machine = self._latencies(rate)
        operator.wait_idle(_LONG)
        cpu = (cpu_seconds(operator) - cpu_before) / (self._cards_taken - cards_before)
        p99, median = load.percentile(latencies), statistics.median(latencies)
        self._say(
            f"{rate} pods a second: bound to GPUNode updated, p99",
            f"{p99 * 1000:.0f} ms, {p99 / floor_latency:.2f} x the floor's {floor_latency * 1000:.0f} ms "
            f"(median {median * 1000:.0f} ms); the machine was {machine:.0f}% busy",
        )
        self._say(f"{rate} pods a second: all CPU, for each pod with a card", f"{cpu * 1000:.1f} ms")
        nodes, url = self._next_window(_WINDOW_SECONDS, rate), operator.api_url or ""
        latencies, replies = asyncio.run(
            load.with_busy_clients(self._plane, url, nodes, _WINDOW_SECONDS, rate, _CLIENTS)
        )
        self._say(
            f"{rate} pods a second and {_CLIENTS} busy clients, p99",
            f"{load.percentile(latencies) * 1000:.0f} ms; together they got {replies:.0f} replies a second",
        )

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


def _since(began: float, baseline: float) -> str:
    seconds = time.monotonic() - began
    return f"{seconds:.1f} s, {seconds / baseline:.2f} x the baseline's {baseline:.1f} s"
