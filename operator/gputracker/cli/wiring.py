"""Builds the operator's parts, each with its collaborators."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from gputracker.answers.budgets.counter import BudgetCounter
from gputracker.cache.cache import Cache
from gputracker.cache.freshness import NOT_LISTED
from gputracker.clock import Clock
from gputracker.cluster.client import Client
from gputracker.cluster.decode.tables import OF_ADVICE
from gputracker.cluster.listing import Store
from gputracker.cluster.watching import TableWatch, Watch
from gputracker.controller.activity import ActivityFeed
from gputracker.controller.budgets.feed import BudgetFeed
from gputracker.controller.budgets.metrics import BudgetSeries
from gputracker.controller.budgets.reconciler import GPUBudgetReconciler
from gputracker.controller.gpu import GPUReconciler
from gputracker.controller.gpu_node import GPUNodeReconciler
from gputracker.controller.operator import Operator
from gputracker.controller.options import Options
from gputracker.controller.owner_notices import OwnerNotices
from gputracker.controller.provisioning.provisioner import Provisioner
from gputracker.controller.readings import ReadingsFeed
from gputracker.controller.runtime.crds import InstalledCrds
from gputracker.controller.runtime.dispatcher import Dispatcher, Reconciler
from gputracker.controller.runtime.election import Election
from gputracker.controller.runtime.events import Events
from gputracker.controller.runtime.job_metrics import JobCollector
from gputracker.controller.runtime.kopf_runner import KopfRunner
from gputracker.controller.runtime.metrics import Metrics
from gputracker.controller.runtime.work_queue import WorkQueue
from gputracker.controller.runtime.write_limiter import WriteLimiter
from gputracker.controller.runtime.writer import Writer
from gputracker.controller.tracker import TrackerReconciler
from gputracker.history.errors import HISTORY_IS_OFF
from gputracker.ledger.selectors import parse_selector
from gputracker.ledger.settings import Settings
from gputracker.ledger.tables import Gap
from gputracker.resources import kinds
from gputracker.resources.conditions import Finding
from gputracker.telemetry.prometheus import Prometheus

if TYPE_CHECKING:
    from gputracker.history.recording.keeper import HistoryOptions

_NO_HISTORY = Finding("History", False, "NotConfigured", HISTORY_IS_OFF)


async def build_operator(
    client: Client,
    prometheus: Prometheus | None,
    history_options: "HistoryOptions | None",
    queue: WorkQueue,
    settings: Settings,
    options: Options,
    clock: Clock,
) -> Operator:
    crds = InstalledCrds()
    await crds.load(client)
    election = Election(client, options.namespace, clock) if options.leader_elect else None
    leading = election.leading if election else lambda: True
    selector = parse_selector(options.node_selector)
    cache = Cache(settings, clock, selector, leading)
    events, limiter = Events(client, leading, clock), WriteLimiter(queue, options.reading_writes_per_second)
    history = totals = None
    if history_options:
        # The database libraries take memory, so only an operator with a history imports them.
        from gputracker.answers.budgets.totals import RunningTotals
        from gputracker.history.recording.keeper import HistoryKeeper

        history = HistoryKeeper(history_options, cache, prometheus, leading, clock)
        totals = RunningTotals(history.source)
    gpu_budgets = BudgetFeed(cache, BudgetCounter(totals, settings, options.namespace), clock)
    gpu_budget_reconciler = GPUBudgetReconciler(cache, queue, gpu_budgets, events, leading, clock)
    writer = Writer(client, crds, events, leading)
    metrics = Metrics(
        cache, history.recorder if history else None, queue, leading, options.with_readings, BudgetSeries(gpu_budgets)
    )
    owners = OwnerNotices(cache, limiter)
    metrics.registry.register(JobCollector(lambda: owners.findings if metrics.shows_ledger() else ()))
    machine_labels = {rule.key: rule.values[0] for rule in selector if rule.operator == "In"}
    provisioner = Provisioner(cache, queue, writer, machine_labels if options.provision else None)
    reconcilers: list[Reconciler] = [
        TrackerReconciler(
            cache, queue, crds, events, history.finding if history else lambda: _NO_HISTORY, options, clock
        ),
        GPUNodeReconciler(cache, queue, limiter, provisioner, owners, events, clock),
        GPUReconciler(cache, queue, limiter, options, clock),
        gpu_budget_reconciler,
    ]

    def watch(kind: kinds.Kind, store: Store, name: str = "") -> Watch:
        report = partial(cache.freshness.report, f"the CRD {name}" if name else kind.plural)
        report(NOT_LISTED)
        return Watch(client, kind, store, report, name)

    def optional_watch(name: str, kind: kinds.Kind, store: Store, set_gap: Callable[[Gap | None], None]) -> Watch:
        report = partial(cache.freshness.report, name)
        report(NOT_LISTED)
        return TableWatch(client, kind, store, set_gap, partial(report, None))

    # Pods and DRA objects are too many for a Kopf handler's millisecond each.
    watches = [watch(kind, cache.store(kind)) for kind in (kinds.SLICE, kinds.CLAIM, kinds.TAINT_RULE)]
    # Watch succeeded pods too. With them filtered out, a pod that succeeds would look deleted.
    watches.append(watch(replace(kinds.POD, field_selector=""), cache.store(kinds.POD)))
    watches += [watch(kinds.CRD, crds.store(kind), kind.full_name) for kind in kinds.TRACKING_KINDS]
    # Tracking does not depend on budgets, so it goes on under a role that may not read their CRD.
    watches.append(Watch(client, kinds.CRD, crds.store(kinds.BUDGET), lambda _: None, kinds.BUDGET.full_name))
    for row in OF_ADVICE:
        set_gap = partial(cache.set_gap, row.table)
        watches.append(optional_watch(row.table.name, row.kind, cache.store(row.kind), set_gap))
    for kind, store in cache.creators.stores.items() if settings.verify_creators else ():
        # A kind that cannot be read only leaves names unverified, and every answer shows that.
        watches.append(optional_watch(f"the creators of {kind.full_name}", kind, store, lambda _: None))
    if options.provision:
        watches.append(watch(kinds.NODE_CLAIM, provisioner.claims))
    return Operator(
        cache=cache,
        history=history,
        kopf=KopfRunner(client, cache, crds, clock),
        watches=watches,
        dispatcher=Dispatcher(
            reconcilers, cache=cache, queue=queue, writer=writer, crds=crds, events=events, metrics=metrics, clock=clock
        ),
        events=events,
        limiter=limiter,
        gpu_budgets=gpu_budgets,
        gpu_budget_reconciler=gpu_budget_reconciler,
        metrics=metrics,
        election=election,
        readings=ReadingsFeed(
            prometheus, cache, limiter, options, clock, history.recorder.take_readings if history else None
        )
        if prometheus
        else None,
        activity=ActivityFeed(prometheus, cache, owners, clock) if prometheus else None,
        resync_seconds=options.resync_seconds,
    )
