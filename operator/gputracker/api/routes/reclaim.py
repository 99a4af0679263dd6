"""/api/v1/fleet/reclaim: what `gputracker reclaim` would do. The operator itself never stops a job."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from gputracker.advice import reclaim_defaults
from gputracker.answers.reclaim import ReclaimPlan, ReclaimQuestion, answer_reclaim
from gputracker.answers.snapshot import Snapshot
from gputracker.api.caller import Caller, Who
from gputracker.api.routes.parameters import Filters, OutputFormat
from gputracker.api.typed_replies import Encoded, Output, typed_reply
from gputracker.presentation.reclaim_result import reclaim_result
from gputracker.presentation.replies import Reply
from gputracker.presentation.view import AS_CSV
from gputracker.telemetry.activity import read_activity
from gputracker.telemetry.prometheus import PrometheusError

router = APIRouter(prefix="/api/v1/fleet/reclaim", tags=["fleet"])


@router.get("")
@typed_reply
async def reclaim_plan(
    caller: Who,
    wanted: Filters,
    limit: Annotated[int, Query(ge=0)] = reclaim_defaults.LIMIT,
    max_idle_percent: Annotated[int, Query(ge=0, le=100)] = reclaim_defaults.MOST_IDLE_PERCENT,
    output: OutputFormat = Output.JSON,
) -> Encoded[ReclaimPlan]:
    """Returns each idle job, and whether `gputracker reclaim --yes` would warn it, stop it or leave it alone.

    The readings are read after the request has arrived, so that work which has just begun is seen.
    """
    viewer, question = await caller.require_pods(wanted), ReclaimQuestion(wanted, limit, max_idle_percent)
    snapshot, problem = await caller.service.shared.fresh("reclaim", partial(_with_new_activity, caller))
    plan = await caller.compute(partial(answer_reclaim, question, viewer, snapshot))
    plan.notes += [f"{problem}."] if problem and viewer.sees_all_pods else []
    return output.of(plan, lambda jobs: reclaim_result(Reply(jobs), AS_CSV, has_acted=False))


async def _with_new_activity(caller: Caller) -> tuple[Snapshot, PrometheusError | None]:
    snapshot, prometheus, activity, problem = caller.snapshot(), caller.service.prometheus, None, None
    try:
        if prometheus and snapshot.ledger.readings:
            activity = await read_activity(prometheus, snapshot.ledger, snapshot.now, with_pauses=True)
    except PrometheusError as error:
        problem = error
    return replace(snapshot, ledger=replace(snapshot.ledger, activity=activity)), problem
