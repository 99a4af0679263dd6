"""A cluster on a fake clock, with operators that come and go, and the history that a store then gives."""

import asyncio
import time
from collections import Counter

import msgspec

from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter
from gputracker.answers.jobs import JobsQuestion, past_jobs
from gputracker.answers.report import ReportQuestion, report
from gputracker.clock import Clock
from gputracker.history.cluster_history import cluster_histories
from gputracker.ledger.periods import Period
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.settings import Settings
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.past import read_history
from gputracker.telemetry.prometheus import Prometheus
from hack.builders import custom, gpu_node
from hack.replay import Collector, Recording, bound, finished

HOUR = 3600
# 22:00 UTC, so that a few hours cross midnight.
START = int(time.time()) // 86400 * 86400 - 3 * 86400 - 2 * HOUR


class World:
    def __init__(self, recording=None, **target):
        self.now, self.recording, self.target = START, recording or Recording(), target
        self.objects, self.operators, self._uids = {}, {}, Counter()

    def start(self, name="one", leading=True, settings=None):
        self.operators[name] = Collector(Clock(lambda: self.now), self.objects.values(), settings or Settings())
        self.operators[name].leading = leading
        return self.operators[name]

    def put(self, body):
        meta, key = body["metadata"], (body["kind"], body["metadata"]["name"])
        self._uids[key] += key not in self.objects
        meta.setdefault("uid", f"{self.target}-{key}-{self._uids[key]}")
        meta.setdefault("creationTimestamp", timestamp(START - HOUR))
        self._uids["version"] += 1
        meta["resourceVersion"] = str(self._uids["version"])
        self.objects[key] = body
        for operator in self.operators.values():
            operator.put(body)

    def delete(self, name, kind="Pod"):
        body = self.objects.pop((kind, name))
        for operator in self.operators.values():
            operator.delete(body)

    def node(self, name, price=None, body=None):
        self.put(body or gpu_node(name))
        if price is not None:
            self.price(name, price)

    def price(self, name, price):
        self.put(custom("GPUNode", name, manageMode="Manual", costPerHour=str(price)))

    def run(self, body, node="a", waited=0):
        self.put(bound(body, node, self.now - waited, self.now))

    def finish(self, name, exit_code=0, reason=""):
        self.put(finished(self.objects["Pod", name], self.now, exit_code, reason))

    def scrape(self, facts=True, gauges=False, **replica):
        for name, operator in self.operators.items():
            text = operator.scrape(gauges=gauges, facts=facts)
            self.recording.add(text, self.now, {"instance": name} | self.target | replica)

    def wait(self, seconds, every=30, **how):
        """With `every` None, Prometheus is away."""
        for self.now in range(self.now + 1, self.now + seconds + 1):  # noqa: B020
            if every and (self.now - START) % every == 0:
                self.scrape(**how)


def read_records(store, seconds, selector, query, start=START):
    async def read():
        async with Prometheus(PrometheusAccess(store.url, selector=selector)) as prometheus:
            return await read_history(prometheus, Period(start, start + seconds), query, time.time())

    period, clusters = asyncio.run(read())
    return clusters, period


def report_of(store, seconds, by="namespace", selector=None, share=False, start=START, viewer=None, **wanted):
    question = ReportQuestion.of(by, Filter.of(**wanted), share=share)
    histories = cluster_histories(*read_records(store, seconds, selector, question.query, start))
    return msgspec.to_builtins(report(question, viewer or Viewer(), histories, None, "USD"))


def jobs_of(store, seconds, selector=None, start=START, viewer=None, **wanted):
    question = JobsQuestion(Filter.of(**wanted))
    histories = cluster_histories(*read_records(store, seconds, selector, question.query, start))
    return msgspec.to_builtins(past_jobs(question, viewer or Viewer(), histories, None, "USD"))


def column(rows, value, *keys):
    return {(row[keys[0]] if len(keys) == 1 else tuple(row[key] for key in keys)): row[value] for row in rows}
