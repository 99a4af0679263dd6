"""/api/v1/report, /api/v1/jobs and /api/v1/faults: the history, as far as the caller may see it."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends

from gputracker.answers.answer import Viewer
from gputracker.answers.faults import FaultQuestion, FaultsAnswer, faults_from_gpu_nodes, faults_from_history
from gputracker.answers.filters import Filter
from gputracker.answers.history_filter import NodePools
from gputracker.answers.jobs import JobsAnswer, JobsQuestion, past_jobs
from gputracker.answers.report import ReportQuestion, report
from gputracker.answers.report_figures import ReportAnswer
from gputracker.api.routes.parameters import Filters, Moment, ShortText
from gputracker.api.service import Caller, Who
from gputracker.api.typed_replies import typed_reply
from gputracker.history.cluster_history import cluster_histories
from gputracker.ledger.past import HistoryRecords
from gputracker.ledger.periods import Period, read_period
from gputracker.resources import kinds
from gputracker.telemetry.past import HistoryQuery, read_history

# The most records that one request may load into the operator's memory. The command line takes many more.
MOST_FACTS = 60_000
# Checking the right to list a namespace's pods takes a request to the API server.
_MOST_NAMESPACES = 300

router = APIRouter(prefix="/api/v1", tags=["history"])


async def _period(
    caller: Who,
    period: ShortText = None,
    start_time: Moment = None,
    end_time: Moment = None,
    timezone: ShortText = None,
) -> Period:
    return await caller.service.compute(
        partial(read_period, period, start_time, end_time, timezone, caller.service.clock.now())
    )


_AskedPeriod = Annotated[Period, Depends(_period)]


@router.get("/report")
@typed_reply
async def get_report(
    caller: Who, period: _AskedPeriod, wanted: Filters, by: ShortText = None, share_unheld: bool = False
) -> ReportAnswer:
    """GPU-hours and cost, as `gputracker report`. The balance is hidden unless you may list nodes and all pods."""
    question = ReportQuestion.of(by or "namespace", wanted, share=share_unheld)
    if share_unheld:
        await caller.require("list", kinds.NODE)
        await caller.require("list", kinds.POD)
    viewer, currency = await caller.require_pods(wanted), caller.service.cache.settings.currency
    pools = _pools(caller, wanted)
    async with _read(caller, period, question.query) as (read, clusters):
        return await caller.service.compute(
            lambda: report(question, viewer, cluster_histories(clusters, read), pools, currency)
        )


@router.get("/jobs")
@typed_reply
async def get_jobs(caller: Who, period: _AskedPeriod, wanted: Filters, name: ShortText = None) -> JobsAnswer:
    """Each job that held cards, as `gputracker jobs`."""
    question = JobsQuestion(wanted.narrowed(name=name))
    viewer, currency = await caller.require_pods(wanted), caller.service.cache.settings.currency
    pools = _pools(caller, wanted)
    async with _read(caller, period, question.query) as (read, clusters):
        return await caller.service.compute(
            lambda: past_jobs(question, viewer, cluster_histories(clusters, read), pools, currency)
        )


@router.get("/faults")
@typed_reply
async def get_faults(
    caller: Who, period: _AskedPeriod, wanted: Filters, by: ShortText = None, recorded: bool = False
) -> FaultsAnswer:
    """Faults, as `gputracker faults`. Of the pods that they hit, you get those that you may list.

    With `recorded`, or without Prometheus, the answer has only the faults that the GPUNodes record.
    """
    if not await caller.can("list", kinds.NODE):
        await caller.require("list", kinds.GPU_NODE)
    service, question, pools = caller.service, FaultQuestion.of(by, wanted), _pools(caller, wanted)
    if service.prometheus and not recorded:
        async with _read(caller, period, question.query) as (read, clusters):
            viewer = await _viewer(caller, wanted, (fact.namespace for part in clusters for fact in part.holdings))
            return await service.compute(lambda: faults_from_history(question, viewer, clusters, read, pools))
    ledger, now = caller.ledger(), service.clock.now()
    hits = (hit for account in ledger.accounts.values() for fault in account.fault_records.faults for hit in fault.pods)
    viewer = await _viewer(caller, wanted, (hit.namespace for hit in hits))
    return await service.compute(lambda: faults_from_gpu_nodes(question, viewer, {"": (ledger, now)}, period, pools))


def _pools(caller: Caller, wanted: Filter) -> NodePools | None:
    """Returns the pools only if the filter names one, so that other requests work while the cache is stale."""
    return caller.snapshot().pools if wanted.values("pool") else None


async def _viewer(caller: Caller, wanted: Filter, namespaces: Iterable[str]) -> Viewer:
    named = filter(None, (wanted.value("namespace"), caller.token_namespace))
    return await caller.viewer(lambda: [*named, *sorted(set(namespaces))[:_MOST_NAMESPACES]])


@contextlib.asynccontextmanager
async def _read(
    caller: Caller, period: Period, query: HistoryQuery
) -> AsyncIterator[tuple[Period, list[HistoryRecords]]]:
    """Reads the history, and keeps other requests from reading theirs until this one has been answered."""
    service, prometheus = caller.service, caller.prometheus
    async with service.reading_history:
        # The caller's rights apply only to this cluster.
        limited = replace(query, one_cluster=True, most_facts=MOST_FACTS)
        yield await read_history(prometheus, period, limited, service.clock.now())
