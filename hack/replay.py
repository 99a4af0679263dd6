"""The operator's own cache and recorder on a fake clock, and scrapes as a history for Prometheus."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families

from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.cluster.decode.tables import OF_WAITS
from gputracker.controller.runtime.ledger_series import ledger_parts
from gputracker.history.database.connection import Database
from gputracker.history.recording.recorder import Recorder
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.settings import Settings
from gputracker.resources import kinds
from hack.builders import Json, PodBody
from hack.prometheus import Series

# The time of an event, whether its object exists afterwards, and the object.
TraceEvent = tuple[int, bool, Json]
# Of two kinds with one name, the first is meant, as in a dump.
_KINDS = {
    kind.name: kind
    for kind in (
        kinds.NODE,
        kinds.POD,
        kinds.GPU_NODE,
        kinds.SLICE,
        kinds.CLAIM,
        *(row.kind for row in reversed(OF_WAITS)),
    )
}


class Collector:
    """One process of the operator, which is handed events in place of watching an API server."""

    def __init__(
        self,
        clock: Clock,
        listed: Iterable[Json],
        settings: Settings | None = None,
        database: Database | None = None,
        cluster: str = "",
    ) -> None:
        self.leading = True
        self.cache = Cache(settings or Settings(), clock, leading=lambda: self.leading)
        self.recorder = Recorder(database, cluster, self.cache, lambda: self.leading, clock) if database else None
        for body in listed:
            self.cache.store(_KINDS[body["kind"]]).put(json.dumps(body).encode())
        self.cache.freshness.mark_complete()
        if self.recorder:
            asyncio.run(self.recorder.journal.catch_up())

    def put(self, body: Json) -> None:
        self.cache.store(_KINDS[body["kind"]]).put(json.dumps(body).encode())
        self.cache.node(body.get("spec", {}).get("nodeName") or body["metadata"]["name"])

    def delete(self, body: Json) -> None:
        meta = body["metadata"]
        self.cache.store(_KINDS[body["kind"]]).delete((meta.get("namespace", ""), meta["name"]), meta["uid"])
        self.cache.node(body.get("spec", {}).get("nodeName") or meta["name"])

    def write(self) -> None:
        """Does what the recorder does every two seconds. Raises if that fails."""
        if self.recorder:
            asyncio.run(self.recorder.write())
            if self.recorder.problem:
                raise self.recorder.problem

    def take_readings(self) -> None:
        if self.recorder:
            asyncio.run(self.recorder.take_readings())

    def look_for_waits(self) -> None:
        if self.recorder:
            asyncio.run(self.recorder.look_for_waits())

    def scrape(self) -> str:
        """Returns the gauges of the ledger."""
        return b"".join(ledger_parts(self.cache.snapshot())).decode() if self.leading else ""


class Recording:
    """Gathers the samples of many scrapes by series."""

    def __init__(self) -> None:
        self._samples: defaultdict[tuple[str, tuple[tuple[str, str], ...]], list[tuple[float, float]]]
        self._samples = defaultdict(list)

    def add(self, text: str, at: float, target: Mapping[str, str]) -> None:
        added = tuple(target.items())
        for line in text.split("\n"):
            if line and line[0] != "#":
                series, _, value = line.rpartition(" ")
                self._samples[series, added].append((at, float(value)))

    def taken(self) -> Iterator[Series]:
        samples, self._samples = self._samples, defaultdict(list)
        return ((dict(target) | _labels(series), points) for (series, target), points in samples.items())


@lru_cache(maxsize=20_000)
def _labels(series: str) -> dict[str, str]:
    (sample,) = next(iter(text_string_to_metric_families(f"{series} 0"))).samples
    return {"__name__": sample.name} | {name: value for name, value in sample.labels.items() if value}


def bound(body: PodBody, node: str, created: float, scheduled: float) -> PodBody:
    """Returns the pod as the scheduler leaves it after binding it to the node."""
    body.on(node)["metadata"]["creationTimestamp"] = timestamp(created)
    condition = {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(scheduled)}
    body["status"]["conditions"] = [condition]
    return body


def finished(body: Json, at: float, exit_code: int = 0, reason: str = "") -> Json:
    """Returns the pod as the kubelet leaves it after its container has exited."""
    ended = {"exitCode": exit_code, "reason": reason or ("Error" if exit_code else "Completed")}
    container = {"name": "main", "image": "x", "imageID": "", "ready": False, "restartCount": 0}
    statuses = [container | {"state": {"terminated": ended | {"finishedAt": timestamp(at)}}}]
    phase = "Failed" if exit_code else "Succeeded"
    return {**body, "status": {**body["status"], "phase": phase, "containerStatuses": statuses}}
