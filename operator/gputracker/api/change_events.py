"""Leaves an Event for each change that the API makes, with the earlier value and the way back."""

import logging

from gputracker.api.service import Service
from gputracker.cluster.client import ApiError
from gputracker.ledger.records import Node
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.event import event_about

log = logging.getLogger(__name__)


async def post_event(
    service: Service, kind: kinds.Kind, metadata: Json, reason: str, message: str, *, warning: bool = False
) -> None:
    """Posts with the operator's account, since a caller who may make a change need not be allowed to post Events.

    The change has been made by now, so a failure is only logged.
    """
    event = event_about(kind, metadata, reason, message, service.clock.now(), warning=warning)
    try:
        await service.client.request("POST", kinds.EVENT.path(event["metadata"]["namespace"]), body=event)
    except ApiError as error:
        log.warning("cannot post an Event", extra={"reason": reason, "event": message, "error": str(error)})


async def post_node_event(service: Service, before: Node | None, reason: str, what: str) -> None:
    """`before` is the node's record from before the change. None: the operator has not seen the node yet."""
    if before is None:
        return
    name = before.name
    if before.cordoned:
        earlier = f"It was cordoned before; `kubectl cordon {name}` restores that."
    else:
        earlier = f"It was schedulable before; `kubectl uncordon {name}` restores that."
    await post_event(service, kinds.NODE, {"name": name, "uid": before.uid}, reason, f"{what} {earlier}")
