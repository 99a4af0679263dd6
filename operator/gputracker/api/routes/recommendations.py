"""/api/v1/resources/recommendations: advice, and following it with the caller's token."""

from functools import partial
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter

from gputracker.advice.advise import advise, advise_on_emptying, node_to_empty
from gputracker.advice.recommendation import AdviceType, Recommendation, read_id
from gputracker.answers.advise import NO_CONTAINER_READINGS, Advice, AdviceQuestion, answer_advise
from gputracker.api.caller import Who
from gputracker.api.dry_run import NOTHING_CHANGED, DryRun
from gputracker.api.errors import RestError, not_found
from gputracker.api.routes.applying import AppliedChange, apply_change
from gputracker.api.routes.parameters import Filters, Name, OutputFormat, TidyOrNone
from gputracker.api.routes.quotas import ResourceType
from gputracker.api.service import Service
from gputracker.api.typed_replies import Encoded, Output, typed_reply
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.recent_use import RecentUse
from gputracker.presentation.advice_result import advice_result
from gputracker.presentation.replies import Reply
from gputracker.presentation.view import AS_CSV
from gputracker.resources import kinds
from gputracker.resources.base import timestamp
from gputracker.telemetry.prometheus import PrometheusError
from gputracker.telemetry.recent_use import read_recent_use

# A rollout or a drain takes as long as its pods need. The reply calls this figure an estimate.
_USUAL_SECONDS = 300

router = APIRouter(prefix="/api/v1/resources/recommendations", tags=["recommendations"])


class Applied(msgspec.Struct):
    id: str
    status: Literal["applying", "dry_run"]
    message: str
    estimated_completion_time: str | None
    change: AppliedChange


@router.get("")
@typed_reply
async def list_recommendations(
    caller: Who,
    wanted: Filters,
    resource_type: Annotated[ResourceType | None, TidyOrNone] = None,
    recommendation_type: Annotated[AdviceType | None, TidyOrNone] = None,
    output: OutputFormat = Output.JSON,
) -> Encoded[Advice]:
    """Returns what is wasted. Advice about nodes is given only to callers who may list nodes and all pods."""
    service, viewer = caller.service, await caller.require_pods(wanted)
    if namespace := wanted.value("namespace"):
        await caller.require_namespace(namespace)
    snapshot, question = caller.snapshot(), AdviceQuestion(wanted, resource_type, recommendation_type)
    advice, missing = await service.shared.recent("advice", lambda: _advise(service, snapshot.ledger))
    answer = await caller.compute(partial(answer_advise, question, viewer, snapshot, advice, missing))
    return output.of(answer, lambda entries: advice_result(Reply(entries), question, AS_CSV))


@router.post("/{recommendation_id}/apply")
@typed_reply
async def apply_recommendation(caller: Who, recommendation_id: Name, dry_run: DryRun) -> Applied:
    """Works the advice out again, and applies it if it is still valid."""
    well_formed, namespace = read_id(recommendation_id)
    await caller.require("list", kinds.POD, namespace or "")
    if not well_formed:
        raise not_found("recommendation", recommendation_id)
    if namespace is None:
        await caller.require("list", kinds.NODE)
    ledger, now = caller.ledger(), caller.service.clock.now()
    if node := node_to_empty(ledger, recommendation_id):
        current, missing = await caller.compute(partial(advise_on_emptying, ledger, node, now)), None
    else:
        current, missing = await _advise(caller.service, ledger)
    advice = next((advice for advice in current if advice.id == recommendation_id), None)
    if advice is None or advice.change is None or advice.objection:
        outdated = f"no longer applies. {missing}" if missing else "no longer applies"
        why = f"must be applied by hand. {advice.why_not_applicable}" if advice else outdated
        raise RestError(400, f"The recommendation {why}", resource_id=recommendation_id, resource_type="recommendation")
    change = await apply_change(caller, advice, advice.change, dry_run=dry_run)
    if dry_run:
        return Applied(recommendation_id, "dry_run", NOTHING_CHANGED, None, change)
    done_at = timestamp(now + _USUAL_SECONDS)
    return Applied(recommendation_id, "applying", "Resource optimization is being applied", done_at, change)


async def _advise(service: Service, ledger: Ledger) -> tuple[list[Recommendation], str | None]:
    """Returns the advice for the whole cluster, and a message if readings were missing for it."""
    prometheus, now, use, cause = service.prometheus, service.clock.now(), RecentUse(), None
    try:
        if prometheus:
            use = await read_recent_use(prometheus, ledger, now)
        else:
            cause = "start the operator with --prometheus-url"
    except PrometheusError as error:
        cause = str(error)
    missing = cause and f"Advice on idle or oversized jobs needs readings: {cause}"
    missing = missing or (None if use.cpu else NO_CONTAINER_READINGS)
    # The readings belong to the pods of this ledger. A newer ledger may have other pods of the same names.
    return await service.compute(partial(advise, ledger, use, now)), missing
