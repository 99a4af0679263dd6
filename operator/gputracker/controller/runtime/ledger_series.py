"""The series of nodes, holders and waiting jobs. They are read at scrape time, so each dies with its object."""

import collections
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from gputracker.controller.runtime.gauges import gauge_text
from gputracker.ledger.account import Amount, NodeAccount, total_of
from gputracker.ledger.faults.outages import RECENT_DAYS
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.pools import UNKNOWN_MODEL
from gputracker.ledger.usage import MEASURES, OTHER, label_name, usage_by_workload
from gputracker.scheduling.waiting.pending import pending
from gputracker.scheduling.waiting.rows import Waiting, by_job

# With the twelve series of each node, these limits bound the size of a scrape: see docs/operations.md.
MOST_NAMESPACE_MODELS = 2000
MOST_WAITING_GROUPS = 1000
MOST_FAULTS = 10_000
_UNITS = (("gpus", "Cards"), ("vram_bytes", "Card memory"), ("tflops", "Dense FP16 TFLOPS"))
_STATES = "The state `available` is unallocated; `free` (cards only) is what a job could use now."


def ledger_parts(ledger: Ledger) -> Iterator[bytes]:
    """Yields the text of one family at a time, so that all of it is never in memory."""
    yield from public_ledger_parts(ledger)
    yield from _holder_parts(ledger)
    yield from _waiting_parts(ledger, time.time())


def public_ledger_parts(ledger: Ledger) -> Iterator[bytes]:
    """A scrape without a token gets these, so none of them may name a tenant or a price."""
    accounts = ledger.accounts.values()
    for position, (unit, what) in enumerate(_UNITS):
        by_node = ((key, figures[position]) for account in accounts for key, figures in _by_state(account))
        yield gauge_text(f"node_{unit}", f"{what} of a node. {_STATES}", ["node", "model", "state"], by_node)
    open_faults = collections.Counter(
        (account.node.name, fault.cause.code, fault.cause.severity)
        for account in accounts
        for fault in account.fault_records.recorded
        if fault.end is None
    )
    yield gauge_text("node_faults", "Open faults.", ["node", "cause", "severity"], open_faults.most_common(MOST_FAULTS))
    recent = (([account.node.name], account.recent_outages or None) for account in accounts)
    yield gauge_text("node_recent_outages", f"Outages that began in the last {RECENT_DAYS} days.", ["node"], recent)
    yield gauge_text("ledger_nodes", "Nodes with cards.", [], [([], len(accounts))])


def _holder_parts(ledger: Ledger) -> Iterator[bytes]:
    accounts, labels = ledger.accounts.values(), ledger.settings.report_labels
    by_namespace = _by_namespace(accounts)
    for position, (unit, what) in enumerate(_UNITS):
        allocated = ((key, figures[position]) for key, figures in by_namespace.items())
        yield gauge_text(f"namespace_{unit}", f"{what} allocated in a namespace.", ["namespace", "model"], allocated)
    by_workload = usage_by_workload(accounts, ledger.readings, labels)
    for name, meaning in MEASURES.items():
        values = ((key, usage.get(name)) for key, usage in by_workload.items())
        yield gauge_text(f"workload_{name}", meaning, ["namespace", "workload", *map(label_name, labels)], values)


def _waiting_parts(ledger: Ledger, now: float) -> Iterator[bytes]:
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
        yield gauge_text(f"waiting_{name}", meaning, ["namespace", "queue", "reason"], values)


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
