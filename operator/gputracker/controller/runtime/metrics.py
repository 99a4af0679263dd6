"""The operator's Prometheus metrics. The ledger's are read at scrape time, so a series dies with its object."""

import collections
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gputracker.cache.cache import Cache
from gputracker.controller.budgets.metrics import BudgetSeries
from gputracker.controller.runtime.work_queue import WorkQueue
from gputracker.ledger.account import Amount, NodeAccount, total_of
from gputracker.ledger.faults.outages import RECENT_DAYS
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.pools import UNKNOWN_MODEL
from gputracker.ledger.usage import MEASURES, OTHER, label_name, usage_by_workload
from gputracker.resources.kinds import OUR_KINDS
from gputracker.scheduling.waiting.pending import pending
from gputracker.scheduling.waiting.rows import Waiting, by_job
from gputracker.scraping.public import as_text, only_public

if TYPE_CHECKING:
    from gputracker.history.recording.recorder import Recorder

# With the twelve series of each node, these limits bound the size of a scrape: see docs/telemetry.md.
MOST_NAMESPACE_MODELS = 2000
MOST_WAITING_GROUPS = 1000
MOST_FAULTS = 10_000
_UNITS = (("gpus", "Cards"), ("vram_bytes", "Card memory"), ("tflops", "Dense FP16 TFLOPS"))
_STATES = "The state `available` is unallocated; `free` (cards only) is what a job could use now."
# The families that need no token, and their labels. None of them may name a tenant or a price.
PUBLIC: dict[str, tuple[str, ...]] = {
    **{f"gputracker_node_{unit}": ("node", "model", "state") for unit, _ in _UNITS},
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


def ledger_parts(ledger: Ledger) -> Iterator[bytes]:
    """Yields the text of one family at a time, as samples take ten times the memory of their text."""
    return (as_text([family]) for family in ledger_families(ledger))


def public_ledger_parts(ledger: Ledger) -> Iterator[bytes]:
    return (as_text([family]) for family in only_public(_node_families(ledger), PUBLIC))


def ledger_families(ledger: Ledger) -> Iterator[GaugeMetricFamily]:
    yield from _node_families(ledger)
    yield from _holder_families(ledger)
    yield from _waiting_families(ledger, time.time())


def _node_families(ledger: Ledger) -> Iterator[GaugeMetricFamily]:
    accounts = ledger.accounts.values()
    for position, (unit, what) in enumerate(_UNITS):
        by_node = ((key, figures[position]) for account in accounts for key, figures in _by_state(account))
        yield gauge_family(f"node_{unit}", f"{what} of a node. {_STATES}", ["node", "model", "state"], by_node)
    open_faults = collections.Counter(
        (account.node.name, fault.cause.code, fault.cause.severity)
        for account in accounts
        for fault in account.fault_records.recorded
        if fault.end is None
    )
    yield gauge_family(
        "node_faults", "Open faults.", ["node", "cause", "severity"], open_faults.most_common(MOST_FAULTS)
    )
    recent = (([account.node.name], account.recent_outages or None) for account in accounts)
    yield gauge_family("node_recent_outages", f"Outages that began in the last {RECENT_DAYS} days.", ["node"], recent)
    yield GaugeMetricFamily("gputracker_ledger_nodes", "Nodes with cards.", len(accounts))


def _holder_families(ledger: Ledger) -> Iterator[GaugeMetricFamily]:
    accounts, labels = ledger.accounts.values(), ledger.settings.report_labels
    by_namespace = _by_namespace(accounts)
    for position, (unit, what) in enumerate(_UNITS):
        allocated = ((key, figures[position]) for key, figures in by_namespace.items())
        yield gauge_family(f"namespace_{unit}", f"{what} allocated in a namespace.", ["namespace", "model"], allocated)
    by_workload = usage_by_workload(accounts, ledger.readings, labels)
    for name, meaning in MEASURES.items():
        values = ((key, usage.get(name)) for key, usage in by_workload.items())
        yield gauge_family(f"workload_{name}", meaning, ["namespace", "workload", *map(label_name, labels)], values)


def _waiting_families(ledger: Ledger, now: float) -> Iterator[GaugeMetricFamily]:
    groups: defaultdict[tuple[str, str, str], list[Waiting]] = defaultdict(list)
    for job in by_job(pending(ledger, now)):
        key = job.namespace, job.queue or "", job.reason
        groups[key if key in groups or len(groups) < MOST_WAITING_GROUPS else (OTHER, OTHER, job.reason)].append(job)
    measures: dict[tuple[str, str], Callable[[list[Waiting]], float | None]] = {
        ("jobs", "Jobs that wait for cards."): len,
        ("gpus", "Cards that waiting jobs request, where known."): lambda jobs: sum(job.gpus or 0 for job in jobs),
        ("oldest_seconds", "Seconds that the oldest waiting job has waited."): lambda jobs: max(
            (max(0, now - job.since) for job in jobs if job.since), default=None
        ),
    }
    for (name, meaning), measure in measures.items():
        values = ((key, measure(jobs)) for key, jobs in groups.items())
        yield gauge_family(f"waiting_{name}", meaning, ["namespace", "queue", "reason"], values)


def gauge_family(
    name: str, meaning: str, labels: list[str], values: Iterable[tuple[Sequence[str], float | None]]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"gputracker_{name}", meaning, labels=labels)
    for key, value in values:
        if value is not None:
            family.add_metric(key, value)
    return family


def _by_state(account: NodeAccount) -> Iterator[tuple[Sequence[str], Sequence[float | None]]]:
    named = account.node.name, account.model or UNKNOWN_MODEL
    yield (*named, "total"), _figures(account.total)
    if account.holdings_known:
        yield (*named, "allocated"), _figures(account.allocated)
        yield (*named, "free"), (float(account.available.gpus) if account.node.schedulable else 0, None, None)
    yield (*named, "available"), _figures(account.available)
    yield (*named, "unhealthy"), (len(account.unhealthy), None, None)


def _by_namespace(accounts: Iterable[NodeAccount]) -> dict[tuple[str, str], Sequence[float | None]]:
    groups: defaultdict[tuple[str, str], list[Amount]] = defaultdict(list)
    for account in accounts:
        model = account.model or UNKNOWN_MODEL
        for holding in account.holdings:
            key = (holding.pod.namespace, model)
            groups[key if key in groups or len(groups) < MOST_NAMESPACE_MODELS else (OTHER, OTHER)].append(
                holding.request
            )
    return {key: _figures(total_of(amounts)) for key, amounts in groups.items()}


def _figures(amount: Amount) -> tuple[float, float | None, float | None]:
    return float(amount.gpus), amount.vram_bytes, None if amount.gflops is None else amount.gflops / 1000
