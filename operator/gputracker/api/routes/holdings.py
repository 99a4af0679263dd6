"""/api/v1/fleet/holdings: the jobs that hold cards now, and what they use."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import msgspec
from fastapi import APIRouter, Response

from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.parameters import NamespaceName, TidyOrNone
from gputracker.api.service import Who
from gputracker.ledger.faults.hits import harms
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.usage import MEASURES, HoldingUse, holdings_with_usage
from gputracker.resources import kinds
from gputracker.resources.base import Json

router = APIRouter(prefix="/api/v1/fleet", tags=["fleet"])


@router.get("/holdings", response_model=schemas.Holdings)
async def holdings(caller: Who, namespace: Annotated[NamespaceName | None, TidyOrNone] = None) -> Response:
    """A row for each workload and person. Use is known of `measured_gpus`, and the cost of `priced_gpus`."""
    await caller.require("list", kinds.POD, namespace or "")
    service, ledger = caller.service, caller.ledger()
    made = partial(service.compute, lambda: msgspec.json.encode(_holdings(ledger, namespace)))
    return json_reply(await service.shared.recent(("holdings", namespace), made))


def _holdings(ledger: Ledger, namespace: str | None) -> Json:
    groups: defaultdict[tuple[str, str, str | None], list[HoldingUse]] = defaultdict(list)
    for one in holdings_with_usage(ledger.accounts.values(), ledger.readings):
        if namespace in (None, (pod := one.holding.pod).namespace):
            groups[pod.namespace, str(pod.workload), pod.life.person].append(one)
    rows = [dict(zip(("namespace", "workload", "user"), key, strict=True)) | _sums(own) for key, own in groups.items()]
    return {"currency": ledger.settings.currency, "holdings": rows}


def _sums(held: Sequence[HoldingUse]) -> Json:
    starts = [one.holding.pod.life.bound for one in held]
    faults = (
        fault.cause.code + "?" * hit.guess
        for one in held
        for fault in one.account.memory.recorded
        if fault.end is None and harms(fault)
        for hit in fault.pods
        if hit.uid == one.holding.pod.uid
    )
    return {
        "pods": len(held),
        **{name: round(sum(one.usage.get(name, 0) for one in held), 6) for name in MEASURES},
        "used_is_card_load": any(member.is_card_load for member in held),
        "since": None if None in starts else timestamp(min(filter(None, starts))),
        "queue": held[0].holding.pod.life.queue,
        "nodes": sorted({one.account.node.name for one in held}),
        "models": sorted({one.account.model for one in held if one.account.model}),
        "faults": sorted(set(faults)),
    }
