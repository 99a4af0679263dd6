"""Decides which pods get an Event about an idle or stalled job: each of them once for each spell.

The GPUNode's checkpoint has the time of each pod's last Event, so neither a restart nor a new leader repeats one.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gputracker.advice.findings import JobFinding, job_findings
from gputracker.cache.cache import Cache
from gputracker.controller.hit_pods import Notice
from gputracker.controller.runtime.write_limiter import WriteLimiter
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.records import Pod
from gputracker.resources import kinds
from gputracker.resources.base import Json


class OwnerNotices:
    def __init__(self, cache: Cache, limiter: WriteLimiter) -> None:
        self._cache, self._limiter = cache, limiter
        # What holds now, as of the last readings.
        self.findings: list[JobFinding] = []
        # By node, and then by the key that the checkpoint has for a pod and a reason.
        self._by_node: Mapping[str, Mapping[str, tuple[Pod, JobFinding]]] = {}

    async def update(self, ledger: Ledger, now: float) -> None:
        """Queues each GPUNode that has a pod whose owner has not been told yet."""
        self.findings = await asyncio.to_thread(lambda: list(job_findings(ledger, now)))
        by_node: defaultdict[str, dict[str, tuple[Pod, JobFinding]]] = defaultdict(dict)
        for finding in sorted(self.findings, key=lambda finding: finding.spell_began):
            for pod in finding.pods:
                by_node[pod.node or ""][f"{pod.uid}/{finding.reason}"] = pod, finding
        self._by_node = dict(by_node)
        for node in by_node:
            name, gpu_node = self._cache.stored_gpu_node(node)
            if gpu_node and any(self._untold(node, _told_in(gpu_node.get("status") or {}))):
                self._limiter.defer((kinds.GPU_NODE, ("", name)))

    def clear(self) -> None:
        self.findings, self._by_node = [], {}

    def told(self, account: NodeAccount, status: Json, now: float) -> dict[str, str]:
        """Returns the times to store for this node: those of its present pods in `status`, and the new ones."""
        before, uids = _told_in(status), {holding.pod.uid for holding in account.holdings}
        told = before | dict.fromkeys(self._untold(account.node.name, before), timestamp(now))
        return {key: time for key, time in told.items() if key.partition("/")[0] in uids}

    def notices(self, before: Json, after: Json) -> Iterator[Notice]:
        """Compares a GPUNode's stored status before and after a write."""
        current, earlier = self._by_node.get(after.get("kubernetesNodeName", ""), {}), _told_in(before)
        for key, time in _told_in(after).items():
            if key in current and earlier.get(key) != time:
                pod, finding = current[key]
                yield Notice(
                    {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}, finding.reason, finding.message
                )

    def _untold(self, node: str, told: Mapping[str, str]) -> Iterator[str]:
        findings = self._by_node.get(node, {}).items()
        return (key for key, (_, finding) in findings if told.get(key, "") < timestamp(finding.spell_began))


def _told_in(status: Json) -> dict[str, str]:
    return (status.get("lastKnown") or {}).get("ownersTold") or {}
