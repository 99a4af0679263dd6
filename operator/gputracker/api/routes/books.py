"""/api/v1/report, /api/v1/jobs and /api/v1/faults: the past, as far as the caller's rights go."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.parameters import Moment, NamespaceName, TidyOrNone
from gputracker.api.service import Caller, Who
from gputracker.history.books import Books, books_of
from gputracker.history.faults import FaultQuestion, recorded_faults, told_faults
from gputracker.history.jobs import Filter, jobs
from gputracker.history.report import Question, Report
from gputracker.ledger.past import Past
from gputracker.ledger.periods import Period, read_period
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.telemetry.past import FAULTS, Wanted, read_past

# They are held in the operator's memory. The command line takes many more.
MOST_FACTS = 60_000
_Text = Annotated[str | None, Query(max_length=320)]
_Namespace = Annotated[NamespaceName | None, TidyOrNone]

router = APIRouter(prefix="/api/v1", tags=["books"])


async def _period(
    caller: Who, period: _Text = None, start_time: Moment = None, end_time: Moment = None, timezone: _Text = None
) -> Period:
    return await caller.service.compute(
        partial(read_period, period, start_time, end_time, timezone, caller.service.clock.now())
    )


_When = Annotated[Period, Depends(_period)]


@router.get("/report", response_model=schemas.Report)
async def report(
    caller: Who, period: _When, by: _Text = None, namespace: _Namespace = None, share_unheld: bool = False
) -> Response:
    """GPU-hours and cost, as `gputracker report`. The balance is null unless you may list nodes and all pods."""
    question = Question.of(by or "namespace", share=share_unheld)
    if share_unheld:
        await caller.require("list", kinds.NODE)
        await caller.require("list", kinds.POD)
    with_balance = await caller.can("list", kinds.NODE) and await caller.can("list", kinds.POD)

    def answer(books: list[Books]) -> Json:
        found = Report(books, question, namespace, with_balance=with_balance)
        return found.to_json(caller.service.cache.settings.currency)

    return await _reply(caller, period, Wanted(question.gauge_labels, namespace=namespace), answer)


@router.get("/jobs", response_model=schemas.Jobs)
async def past_jobs(
    caller: Who, period: _When, name: _Text = None, namespace: _Namespace = None, user: _Text = None
) -> Response:
    """Each job that held cards, as `gputracker jobs`."""

    def answer(books: list[Books]) -> Json:
        return jobs(books, Filter(name, user, namespace), caller.service.cache.settings.currency)

    return await _reply(caller, period, Wanted(with_memory=True, with_faults=True, namespace=namespace), answer)


@router.get("/faults", response_model=schemas.Faults)
async def faults(caller: Who, period: _When, node: _Text = None, by: _Text = None, recorded: bool = False) -> Response:
    """As `gputracker faults`. The pods that were hit are null unless you may list all pods.

    With `recorded`, or without Prometheus, it has what the GPUNodes record.
    """
    if not await caller.can("list", kinds.NODE):
        await caller.require("list", kinds.GPU_NODE)
    question = replace(FaultQuestion.of(by, node), with_pods=await caller.can("list", kinds.POD))
    service = caller.service
    if service.prometheus and not recorded:
        return await _from_past(caller, period, FAULTS, lambda pasts, read: told_faults(pasts, read, question))
    ledger, now = caller.ledger(), service.clock.now()
    return await service.compute(lambda: json_reply(recorded_faults({"": (ledger, now)}, period, question)))


async def _reply(caller: Caller, period: Period, wanted: Wanted, answer: Callable[[list[Books]], Json]) -> Response:
    await caller.require("list", kinds.POD, wanted.namespace or "")
    return await _from_past(caller, period, wanted, lambda pasts, read: answer(books_of(pasts, read)))


async def _from_past(
    caller: Caller, period: Period, wanted: Wanted, answer: Callable[[list[Past], Period], Json]
) -> Response:
    service, prometheus = caller.service, caller.prometheus
    async with service.reading_past:
        # The caller's rights are in this cluster alone.
        limited = replace(wanted, one_cluster=True, most_facts=MOST_FACTS)
        period, pasts = await read_past(prometheus, period, limited, service.clock.now())
        return await service.compute(lambda: json_reply(answer(pasts, period)))
