"""Posts an Event for each change that the API makes, with the earlier value and how to undo the change."""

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
    """Posts an Event with the operator's account, because the caller may lack the right to post Events.

    The change has been made by now, so a failure is only logged.
    """
    event = event_about(kind, metadata, reason, message, service.clock.now(), warning=warning)
    try:
        await service.client.request("POST", kinds.EVENT.path(event["metadata"]["namespace"]), body=event)
    except ApiError as error:
        log.warning("cannot post an Event", extra={"reason": reason, "event": message, "error": str(error)})


async def post_node_event(service: Service, before: Node | None, reason: str, message: str) -> None:
    """Posts an Event on the node. `before` is its record before the change, or None if it is not in the cache yet."""
    if before is None:
        return
    name = before.name
    if before.cordoned:
        earlier = f"It was cordoned before; `kubectl cordon {name}` restores that."
    else:
        earlier = f"It was not cordoned before; `kubectl uncordon {name}` restores that."
    await post_event(service, kinds.NODE, {"name": name, "uid": before.uid}, reason, f"{message} {earlier}")
