"""The series of idle and stalled jobs, from which Alertmanager can tell a job's owner."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from prometheus_client.core import Metric

from gputracker.advice.findings import JobFinding
from gputracker.advice.idle_jobs import IdleJob
from gputracker.controller.runtime.gauges import gauge_family
from gputracker.ledger.usage import MOST_WORKLOADS

_OWNER = ["namespace", "workload", "person", "person_verified"]
# By name: the meaning, and the labels after those of the owner.
_FAMILIES = {
    "idle_gpus": ("The cards of a job that has been idle for the time that the config allows.", []),
    "idle_since_seconds": ("The Unix time since which that job has been idle.", []),
    "reclaim_time_seconds": ("The Unix time from which `gputracker reclaim` may stop that job.", []),
    "suspected_since_seconds": (
        "The Unix time since which a job seems stalled, or has a throttled or slow card.",
        ["kind", "node", "card"],
    ),
}


class JobCollector(NamedTuple):
    findings: Callable[[], Sequence[JobFinding]]

    def collect(self) -> Iterator[Metric]:
        # Jobs of two API groups may have one kind and name, and a series must not occur twice.
        values: dict[str, dict[tuple[str, ...], float | None]] = {name: {} for name in _FAMILIES}
        for finding in self.findings():
            about, owner = finding.about, _owner(finding)
            if isinstance(about, IdleJob):
                values["idle_gpus"][owner], values["idle_since_seconds"][owner] = about.gpus, about.since
                values["reclaim_time_seconds"][owner] = finding.reclaim_deadline
            else:
                card = "" if about.card is None else str(about.card)
                values["suspected_since_seconds"][*owner, about.kind, about.node or "", card] = about.since
        for name, (meaning, labels) in _FAMILIES.items():
            first = itertools.islice(values[name].items(), MOST_WORKLOADS)
            yield gauge_family(f"workload_{name}", meaning, [*_OWNER, *labels], first)


def _owner(finding: JobFinding) -> tuple[str, ...]:
    pod = next((pod for pod in finding.pods if pod.life.person), finding.pods[0])
    return pod.namespace, str(pod.workload), pod.life.person or "", str(pod.life.person_verified).lower()
