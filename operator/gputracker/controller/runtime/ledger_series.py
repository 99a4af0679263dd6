"""The series of nodes, holders and waiting jobs. They are read at scrape time, so each dies with its object."""

import collections
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from gputracker.controller.runtime.gauges import Gauges
from gputracker.ledger.account import Amount, NodeAccount, total_of
from gputracker.ledger.faults.outages import RECENT_DAYS
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.pools import UNKNOWN_MODEL
from gputracker.ledger.usage import MEASURES, OTHER, label_name, usage_by_workload
from gputracker.scheduling.waiting.pending import pending
from gputracker.scheduling.waiting.rows import Waiting, by_job

# With the twelve series of each node, these limits bound the size of a scrape: see docs/telemetry.md.
MOST_NAMESPACE_MODELS = 2000
MOST_WAITING_GROUPS = 1000
MOST_FAULTS = 10_000
_Measure = Callable[[Amount], float | None]
_UNITS: tuple[tuple[str, str, _Measure], ...] = (
    ("gpus", "Cards", lambda amount: amount.float_gpus),
    ("vram_bytes", "Card memory", lambda amount: amount.vram_bytes),
    ("tflops", "Dense FP16 TFLOPS", lambda amount: None if amount.gflops is None else amount.gflops / 1000),
)
_STATES = "The state `available` is unallocated; `free` (cards only) is what a job could use now."


def ledger_gauges(ledger: Ledger) -> Iterator[Gauges]:
    """Yields one family at a time, so that all of them are never in memory."""
    yield from public_ledger_gauges(ledger)
    yield from _holder_gauges(ledger)
    yield from _waiting_gauges(ledger, time.time())


def public_ledger_gauges(ledger: Ledger) -> Iterator[Gauges]:
    """A scrape without a token gets these, so none of them may name a tenant or a price."""
    accounts = ledger.accounts.values()
    models = [account.model or UNKNOWN_MODEL for account in accounts]
    for unit, what, measure in _UNITS:
        by_node = _by_state(zip(accounts, models, strict=True), measure, of_cards=unit == "gpus")
        yield Gauges(f"node_{unit}", f"{what} of a node. {_STATES}", ["node", "model", "state"], by_node)
    open_faults = collections.Counter(
        (account.node.name, fault.cause.code, fault.cause.severity)
        for account in accounts
        for fault in account.fault_records.recorded
        if fault.end is None
    )
    yield Gauges("node_faults", "Open faults.", ["node", "cause", "severity"], open_faults.most_common(MOST_FAULTS))
    recent = (([account.node.name], account.recent_outages or None) for account in accounts)
    yield Gauges("node_recent_outages", f"Outages that began in the last {RECENT_DAYS} days.", ["node"], recent)
    yield Gauges("ledger_nodes", "Nodes with cards.", [], [([], len(accounts))])


def _holder_gauges(ledger: Ledger) -> Iterator[Gauges]:
    accounts, labels = ledger.accounts.values(), ledger.settings.report_labels
    by_namespace = _by_namespace(accounts)
    for unit, what, measure in _UNITS:
        allocated = ((key, measure(amount)) for key, amount in by_namespace.items())
        yield Gauges(f"namespace_{unit}", f"{what} allocated in a namespace.", ["namespace", "model"], allocated)
    by_workload = usage_by_workload(accounts, ledger.readings, labels)
    for name, meaning in MEASURES.items():
        values = ((key, usage.get(name)) for key, usage in by_workload.items())
        yield Gauges(f"workload_{name}", meaning, ["namespace", "workload", *map(label_name, labels)], values)


def _waiting_gauges(ledger: Ledger, now: float) -> Iterator[Gauges]:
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
        yield Gauges(f"waiting_{name}", meaning, ["namespace", "queue", "reason"], values)


def _by_state(
    accounts_with_model: Iterable[tuple[NodeAccount, str]], measure: _Measure, *, of_cards: bool
) -> Iterator[tuple[Sequence[str], float | None]]:
    for account, model in accounts_with_model:
        node = account.node
        yield (node.name, model, "total"), measure(account.total)
        yield (node.name, model, "available"), measure(account.available)
        if account.holdings_known:
            yield (node.name, model, "allocated"), measure(account.allocated)
        if account.holdings_known and of_cards:
            yield (node.name, model, "free"), measure(account.available) if node.schedulable else 0
        if of_cards:
            yield (node.name, model, "unhealthy"), len(account.unhealthy)


def _by_namespace(accounts: Iterable[NodeAccount]) -> dict[tuple[str, str], Amount]:
    groups: defaultdict[tuple[str, str], list[Amount]] = defaultdict(list)
    for account in accounts:
        model = account.model or UNKNOWN_MODEL
        for holding in account.holdings:
            key = (holding.pod.namespace, model)
            groups[key if key in groups or len(groups) < MOST_NAMESPACE_MODELS else (OTHER, OTHER)].append(
                holding.request
            )
    return {key: total_of(amounts) for key, amounts in groups.items()}
