"""The body of an Event."""

from gputracker.resources import kinds
from gputracker.resources.base import Json, timestamp
from gputracker.resources.names import OPERATOR


def event_about(kind: kinds.Kind, metadata: Json, reason: str, message: str, now: float, *, warning: bool) -> Json:
    about = {name: metadata[name] for name in ("name", "namespace", "uid") if name in metadata}
    return {
        # An Event about an object that has no namespace must be in `default`.
        "metadata": {
            "generateName": f"{about['name'][:40].rstrip('.-')}-",
            "namespace": about.get("namespace", "default"),
        },
        "involvedObject": {"apiVersion": kind.api_version, "kind": kind.name, **about},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:1024],
        "source": {"component": OPERATOR},
        "firstTimestamp": timestamp(now),
        "lastTimestamp": timestamp(now),
        "count": 1,
    }
