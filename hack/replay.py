"""The operator's own cache, journal and /metrics on a fake clock, and their scrapes as a history for Prometheus."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families

from gputracker.cache.cache import Cache
from gputracker.cache.journal import Journal
from gputracker.clock import Clock
from gputracker.controller.runtime.metrics import Metrics, ledger_parts
from gputracker.controller.runtime.work_queue import WorkQueue
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.settings import Settings
from gputracker.resources import kinds
from gputracker.telemetry.fact_series import fact_lines
from hack.builders import Json, PodBody
from hack.prometheus import Series

_KINDS = {kind.name: kind for kind in (kinds.NODE, kinds.POD, kinds.GPU_NODE, kinds.SLICE, kinds.CLAIM)}


class Collector:
    """One process of the operator, which is handed events in place of watching an API server."""

    def __init__(self, clock: Clock, listed: Iterable[Json], settings: Settings | None = None) -> None:
        self.leading = True
        self.cache = Cache(settings or Settings(), clock, leading=lambda: self.leading)
        self._journal = Journal(self.cache, clock)
        self._metrics = Metrics(self.cache, self._journal, WorkQueue(clock), lambda: self.leading, False)
        for body in listed:
            self.cache.store(_KINDS[body["kind"]]).put(json.dumps(body).encode())
        self.cache.freshness.mark_complete()
        asyncio.run(self._journal.catch_up())

    def put(self, body: Json) -> None:
        self.cache.store(_KINDS[body["kind"]]).put(json.dumps(body).encode())
        self.cache.node(body.get("spec", {}).get("nodeName") or body["metadata"]["name"])

    def delete(self, body: Json) -> None:
        meta = body["metadata"]
        self.cache.store(_KINDS[body["kind"]]).delete((meta.get("namespace", ""), meta["name"]), meta["uid"])
        self.cache.node(body.get("spec", {}).get("nodeName") or meta["name"])

    def scrape(self, *, gauges: bool = True, facts: bool = True) -> str:
        if (shown := self._metrics.scraped()) is None:
            return ""
        ledger, page = shown
        if gauges:
            return b"".join(ledger_parts(ledger, page if facts else None)).decode()
        return "".join(fact_lines(page, ledger)) if page else ""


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
