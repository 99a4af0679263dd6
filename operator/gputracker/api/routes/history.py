"""/api/v1/report, /jobs, /demand and /faults: the history, as far as the caller may see it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Request

from gputracker.answers.answer import Answer, Viewer
from gputracker.answers.demand import DemandQuestion, demand
from gputracker.answers.demand_figures import DemandAnswer
from gputracker.answers.faults import FaultQuestion, FaultsAnswer, faults_from_gpu_nodes, faults_from_history
from gputracker.answers.filters import Filter
from gputracker.answers.history_filter import NodePools
from gputracker.answers.jobs import JobsAnswer, JobsQuestion, past_jobs
from gputracker.answers.report import ReportQuestion, report
from gputracker.answers.report_figures import ReportAnswer
from gputracker.api.caller import Caller, Who
from gputracker.api.errors import RestError
from gputracker.api.routes.parameters import Filters, Moment, OutputFormat, ShortText, TidyOrNone
from gputracker.api.typed_replies import Encoded, Output, typed_reply
from gputracker.history.cluster_history import Histories
from gputracker.history.errors import HISTORY_IS_OFF, HistoryError
from gputracker.history.fault_history import faults_with_hits
from gputracker.ledger.periods import Period, read_period
from gputracker.presentation.demand_result import demand_result
from gputracker.presentation.fault_results import faults_result
from gputracker.presentation.further_tables import jobs_table, report_table
from gputracker.presentation.history_results import jobs_result, report_result
from gputracker.presentation.result import Result
from gputracker.presentation.view import AS_CSV, JobsTable, ReportTable
from gputracker.resources import kinds
from gputracker.resources.operator_access import COSTS

_Answer = TypeVar("_Answer")
_Noted = TypeVar("_Noted", bound=Answer)
# A list of jobs with this many pods takes about 100 MiB of the operator's memory, and four may be made at once.
MOST_ROWS = 40_000
# `demand` keeps only a few numbers of each pod and wait, so this many take about as much.
_MOST_DEMAND_ROWS = 700_000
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
    return await caller.compute(
        partial(read_period, period, start_time, end_time, timezone, caller.service.clock.now())
    )


_AskedPeriod = Annotated[Period, Depends(_period)]


@router.get("/report")
@typed_reply
async def get_report(
    request: Request,
    caller: Who,
    period: _AskedPeriod,
    wanted: Filters,
    by: ShortText = None,
    share_unheld: bool = False,
    regained: bool = False,
    output: OutputFormat = Output.JSON,
    table: Annotated[ReportTable | None, TidyOrNone] = None,
) -> Encoded[ReportAnswer]:
    """GPU-hours and cost, as `gputracker report`. The balance is hidden unless you may read all costs.

    `table` chooses another table for CSV.
    """
    question = ReportQuestion.of(
        by or "namespace", wanted, share=share_unheld, with_regained=regained, most_rows=MOST_ROWS
    )
    if share_unheld:
        await _require_whole_fleet(caller)
    viewer, pools = await _require_pods(caller, wanted), _pools(caller, wanted)
    answer_of = partial(
        report, question, viewer, pools=pools, configured_currency=caller.service.cache.settings.currency
    )

    def table_of(answer: ReportAnswer) -> Result:
        return report_table(answer, table) if table else report_result(answer, period.zone, AS_CSV)

    answer = _with_state_of_history(caller, await _ask(request, caller, period, answer_of))
    return await caller.compute(partial(output.of, answer, table_of))


@router.get("/jobs")
@typed_reply
async def get_jobs(
    request: Request,
    caller: Who,
    period: _AskedPeriod,
    wanted: Filters,
    name: ShortText = None,
    output: OutputFormat = Output.JSON,
    table: Annotated[JobsTable | None, TidyOrNone] = None,
) -> Encoded[JobsAnswer]:
    """Each job that held cards or waited for them, as `gputracker jobs`. `table` chooses another table for CSV."""
    question = JobsQuestion(wanted.narrowed(name=name), MOST_ROWS)
    viewer, pools = await _require_pods(caller, wanted), _pools(caller, wanted)
    answer_of = partial(
        past_jobs, question, viewer, pools=pools, configured_currency=caller.service.cache.settings.currency
    )

    def table_of(answer: JobsAnswer) -> Result:
        if table:
            return jobs_table(answer, table)
        return jobs_result(answer, period.zone, AS_CSV, with_namespace=True, with_pods=False)

    answer = _with_state_of_history(caller, await _ask(request, caller, period, answer_of))
    return await caller.compute(partial(output.of, answer, table_of))


@router.get("/demand")
@typed_reply
async def get_demand(
    request: Request, caller: Who, period: _AskedPeriod, wanted: Filters, output: OutputFormat = Output.JSON
) -> Encoded[DemandAnswer]:
    """Each model's waits and cards, as `gputracker demand`. You must be allowed all costs, or all nodes and pods."""
    await _require_whole_fleet(caller)
    answer_of = partial(demand, DemandQuestion(wanted, _MOST_DEMAND_ROWS), pools=_pools(caller, wanted))
    table_of = partial(demand_result, zone=period.zone, view=AS_CSV)
    answer = _with_state_of_history(caller, await _ask(request, caller, period, answer_of))
    return await caller.compute(partial(output.of, answer, table_of))


@router.get("/faults")
@typed_reply
async def get_faults(
    request: Request,
    caller: Who,
    period: _AskedPeriod,
    wanted: Filters,
    by: ShortText = None,
    recorded: bool = False,
    output: OutputFormat = Output.JSON,
) -> Encoded[FaultsAnswer]:
    """Faults, as `gputracker faults`. Of the pods that they hit, you get those that you may list.

    With `recorded`, or without a working history database, the answer has only the faults that the GPUNodes record.
    CSV has a row for each fault, or with `by` for each node, card or model.
    """
    if not await caller.can("list", kinds.NODE):
        await caller.require("list", kinds.GPU_NODE)
    answer = await _faults(request, caller, period, FaultQuestion.of(by, wanted), recorded=recorded)
    table_of = partial(faults_result, zone=period.zone, view=AS_CSV, of_node=False, only_figures=bool(by))
    return await caller.compute(partial(output.of, answer, table_of))


async def _faults(
    request: Request, caller: Caller, period: Period, question: FaultQuestion, *, recorded: bool
) -> FaultsAnswer:
    service, wanted, pools = caller.service, question.wanted, _pools(caller, question.wanted)
    notes = [] if service.history else [HISTORY_IS_OFF]
    if service.history and not recorded:
        try:
            sees_all = await caller.can("list", kinds.POD)
            hit = [] if sees_all else await _ask(request, caller, period, _namespaces_hit, with_samples=False)
            answer_of = partial(faults_from_history, question, await _viewer(caller, wanted, hit), pools=pools)
            return _with_state_of_history(caller, await _ask(request, caller, period, answer_of, with_samples=False))
        except HistoryError as error:
            notes.append(f"The history cannot be read: {error}.")
    ledger, now = caller.ledger(), service.clock.now()
    hits = (hit for account in ledger.accounts.values() for fault in account.fault_records.faults for hit in fault.pods)
    viewer = await _viewer(caller, wanted, (hit.namespace for hit in hits))
    answer = await caller.compute(lambda: faults_from_gpu_nodes(question, viewer, ledger, now, period, pools))
    answer.notes += notes
    return answer


async def _require_whole_fleet(caller: Caller) -> None:
    """Requires the right to read all costs, or to list the nodes and all pods."""
    if not await caller.can("get", COSTS):
        await caller.require("list", kinds.NODE)
        await caller.require("list", kinds.POD)


async def _require_pods(caller: Caller, wanted: Filter) -> Viewer:
    """Requires the right to read all costs, or to list the pods that the filter asks about."""
    if await caller.can("get", COSTS):
        return Viewer()
    viewer = await caller.require_pods(wanted)
    if not viewer.sees_all_pods and caller.service.cache.namespaces() is None:
        raise RestError(
            503, "The operator cannot list namespaces, so it cannot tell yours from earlier ones of its name"
        )
    return viewer


def _namespaces_hit(histories: Histories) -> list[str]:
    faults = (entry.fault for history in histories.clusters for entry in faults_with_hits(history)[0])
    return [hit.namespace for fault in faults for hit in fault.pods]


def _pools(caller: Caller, wanted: Filter) -> NodePools | None:
    """Returns the pools only if the filter names one, so that other requests work while the cache is stale."""
    return caller.snapshot().pools if wanted.values("pool") else None


async def _viewer(caller: Caller, wanted: Filter, namespaces: Iterable[str]) -> Viewer:
    named = filter(None, (wanted.value("namespace"), caller.identity.namespace))
    return await caller.viewer(lambda: [*named, *sorted(set(namespaces))[:_MOST_NAMESPACES]])


async def _ask(
    request: Request,
    caller: Caller,
    period: Period,
    answer_of: Callable[[Histories], _Answer],
    *,
    with_samples: bool = True,
) -> _Answer:
    service = caller.service
    if (history := service.history) is None:
        raise RestError(400, HISTORY_IS_OFF)
    # A database that does not answer would keep the caller waiting too.
    if (problem := history.recorder.problem) and problem.reason == "Unavailable":
        raise HistoryError(problem.reason, str(problem))

    def work(checkpoint: Callable[[], None]) -> _Answer:
        with history.source.opened(
            period, service.clock.now(), with_samples=with_samples, checkpoint=checkpoint
        ) as histories:
            return answer_of(histories)

    return await service.history_turns.run(caller.identity.user, caller.identity.tenant, work, _disconnection(request))


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _with_state_of_history(caller: Caller, answer: _Noted) -> _Noted:
    answer.notes += caller.service.history.notes() if caller.service.history else []
    return answer
