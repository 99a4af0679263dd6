"""Finds when a running pod will be stopped: by its own deadline, its Job's or its Kueue Workload's."""

from gputracker.ledger.records import Pod
from gputracker.ledger.tables import JOBS, WORKLOADS, Tables


class Deadlines:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        # A pod does not show which of a CronJob's Workloads it belongs to.
        workloads = tables.of(WORKLOADS).values()
        entries = (entry for entry in workloads if entry.deadline and entry.workload.kind != "CronJob")
        self._by_kueue = {(entry.namespace, entry.workload): entry.deadline for entry in entries}

    def of(self, pod: Pod) -> float | None:
        ends = pod.life.deadline, self._of_its_job(pod), self._by_kueue.get((pod.namespace, pod.workload))
        return min(filter(None, ends), default=None)

    def _of_its_job(self, pod: Pod) -> float | None:
        # Of a pod without cards, only the top owner is kept.
        owner = pod.life.owner or pod.workload
        if (owner.kind, owner.group) != ("Job", "batch"):
            return None
        job = self._tables.get(JOBS, owner.name, pod.namespace)
        return job.deadline if job else None
