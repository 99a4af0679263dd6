"""The operator's Prometheus metrics about itself, and which of all its metrics need no token."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gputracker.cache.cache import Cache
from gputracker.controller.budgets.metrics import BudgetSeries
from gputracker.controller.runtime.work_queue import WorkQueue
from gputracker.ledger.ledger import Ledger
from gputracker.resources.kinds import OUR_KINDS

if TYPE_CHECKING:
    from gputracker.history.recording.recorder import Recorder

# The families that need no token, and their labels. None of them may name a tenant or a price.
PUBLIC: dict[str, tuple[str, ...]] = {
    **{f"gputracker_node_{unit}": ("node", "model", "state") for unit in ("gpus", "vram_bytes", "tflops")},
    "gputracker_node_faults": ("node", "cause", "severity"),
    "gputracker_node_recent_outages": ("node",),
    **{f"gputracker_{name}": () for name in ("ledger_nodes", "queue_depth", "leader", "state_fresh", "telemetry_up")},
    **{f"gputracker_history_{name}": () for name in ("up", "buffered_records", "lost_records")},
    "gputracker_resyncs": (),
    "gputracker_writes": ("kind",),
    "gputracker_write_errors": ("kind", "code"),
    "gputracker_event_to_write_seconds": ("kind", "le"),
    **{f"process_{name}": () for name in ("virtual_memory_bytes", "resident_memory_bytes", "start_time_seconds")},
    **{f"process_{name}": () for name in ("cpu_seconds", "open_fds", "max_fds")},
}


class Metrics:
    def __init__(
        self,
        cache: Cache,
        recorder: "Recorder | None",
        queue: WorkQueue,
        leading: Callable[[], bool],
        with_readings: bool,
        budgets: BudgetSeries,
    ) -> None:
        self._cache, self._leading, self.budgets = cache, leading, budgets
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        gauges: dict[tuple[str, str], Callable[[], float]] = {
            ("queue_depth", "Objects waiting to be reconciled."): lambda: len(queue) + cache.behind if leading() else 0,
            ("leader", "1 on the leader, the replica that writes."): leading,
            ("state_fresh", "1 while the cached cluster state is current."): lambda: not cache.freshness.problem,
            ("telemetry_up", "1 while card readings arrive."): lambda: with_readings and _has_card_readings(cache),
        }
        for (name, meaning), value in gauges.items():
            Gauge(f"gputracker_{name}", meaning, registry=registry).set_function(value)
        if recorder:
            registry.register(_HistoryCollector(recorder))
        self.resyncs = Counter("gputracker_resyncs", "Periodic full checks of all objects.", registry=registry)
        self.writes = Counter("gputracker_writes", "Writes to the API server.", ["kind"], registry=registry)
        self.write_errors = Counter(
            "gputracker_write_errors", "Writes that failed.", ["kind", "code"], registry=registry
        )
        self.latency = Histogram(
            "gputracker_event_to_write_seconds",
            "Seconds from seeing a change in the cluster to finishing the write that it causes.",
            ["kind"],
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
            registry=registry,
        )
        for kind in OUR_KINDS:
            self.writes.labels(kind.name)
            self.write_errors.labels(kind.name, "409")
            self.latency.labels(kind.name)

    def shows_ledger(self) -> bool:
        """Only a leader with a current state shows the ledger, so sums over replicas are right."""
        return self._leading() and not self._cache.freshness.problem

    def scraped(self) -> Ledger | None:
        return self._cache.snapshot() if self.shows_ledger() else None


class _HistoryCollector(NamedTuple):
    recorder: "Recorder"

    def collect(self) -> Iterator[Metric]:
        is_up, outbox = self.recorder.has_tried and not self.recorder.problem, self.recorder.outbox
        yield GaugeMetricFamily("gputracker_history_up", "1 while the history database can be used.", is_up)
        yield GaugeMetricFamily(
            "gputracker_history_buffered_records", "Ended records that wait for the database.", len(outbox)
        )
        lost = "Records that were given up because too many waited for the database."
        yield CounterMetricFamily("gputracker_history_lost_records", lost, outbox.lost_records)


def _has_card_readings(cache: Cache) -> bool:
    return cache.telemetry_problem is None or cache.telemetry_problem.leaves_card_readings
