"""/api/v1/resources/recommendations: advice, and following it with the caller's token."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Response

from gputracker.advice.advise import advise, advise_on_emptying, chosen, node_to_empty
from gputracker.advice.recommendation import Recommendation, read_id
from gputracker.api.dry_run import NOTHING_CHANGED, DryRun
from gputracker.api.errors import RestError, not_found
from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.following import follow
from gputracker.api.routes.parameters import Name, NamespaceName, TidyOrNone
from gputracker.api.routes.quotas import ResourceType
from gputracker.api.service import Service, Who
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.recent_use import RecentUse
from gputracker.resources import kinds
from gputracker.resources.base import timestamp
from gputracker.telemetry.prometheus import PrometheusError
from gputracker.telemetry.recent_use import read_recent_use

# A rollout or a drain takes as long as its pods do: this is a guess, and is called one.
_USUAL_SECONDS = 300

router = APIRouter(prefix="/api/v1/resources/recommendations", tags=["recommendations"])


@router.get("", response_model=schemas.Recommendations)
async def list_recommendations(
    caller: Who,
    namespace: Annotated[NamespaceName | None, TidyOrNone] = None,
    resource_type: Annotated[ResourceType | None, TidyOrNone] = None,
    recommendation_type: Annotated[Literal["resize", "consolidate", "distribute"] | None, TidyOrNone] = None,
) -> Response:
    """Advice about nodes has no namespace, and is for those who may list nodes and all pods."""
    await caller.require("list", kinds.POD, namespace or "")
    if namespace:
        await caller.require_namespace(namespace)
    ledger = caller.ledger()
    found, note = await caller.service.shared.recent("advice", lambda: _advice(caller.service, ledger))
    sees_nodes, currency = await caller.can("list", kinds.NODE), ledger.settings.currency
    listed = [
        one.to_json(currency)
        for one in chosen(found, namespace, resource_type, recommendation_type)
        if one.target.namespace or sees_nodes
    ]
    return json_reply({"namespace": namespace, "recommendations": listed, "message": note})


@router.post("/{recommendation_id}/apply", response_model=schemas.Applied)
async def apply_recommendation(caller: Who, recommendation_id: Name, dry_run: DryRun) -> Response:
    """Works the advice out afresh, and follows it if it still holds."""
    well_formed, namespace = read_id(recommendation_id)
    await caller.require("list", kinds.POD, namespace or "")
    if not well_formed:
        raise not_found("recommendation", recommendation_id)
    if namespace is None:
        await caller.require("list", kinds.NODE)
    ledger, now = caller.ledger(), caller.service.clock.now()
    if node := node_to_empty(ledger, recommendation_id):
        found, note = await caller.service.compute(partial(advise_on_emptying, ledger, node, now)), None
    else:
        found, note = await _advice(caller.service, ledger)
    one = next((one for one in found if one.id == recommendation_id), None)
    if one is None or one.change is None or one.objection:
        why = f"takes a person. {one.why_not_applicable}" if one else f"no longer holds{f'. {note}' if note else ''}"
        raise RestError(400, f"The recommendation {why}", resource_id=recommendation_id, resource_type="recommendation")
    change = await follow(caller, one, one.change, dry_run=dry_run)
    if dry_run:
        said = {"status": "dry_run", "message": NOTHING_CHANGED, "estimated_completion_time": None}
    else:
        done_at = timestamp(now + _USUAL_SECONDS)
        said = {
            "status": "applying",
            "message": "Resource optimization is being applied",
            "estimated_completion_time": done_at,
        }
    return json_reply({"id": recommendation_id, **said, "change": change})


async def _advice(service: Service, ledger: Ledger) -> tuple[list[Recommendation], str | None]:
    prometheus, now = service.prometheus, service.clock.now()
    history, note = RecentUse(), "No history, so no resize: start the operator with --prometheus-url"
    try:
        if prometheus:
            history, note = await read_recent_use(prometheus, ledger, now), ""
    except PrometheusError as error:
        note = f"No history, so no resize: {error}"
    # The history belongs to the pods of this snapshot, and not to namesakes that have come since.
    return await service.compute(partial(advise, ledger, history, now)), note or None
