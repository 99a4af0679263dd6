"""Gathers the running pods of each job, with what they and their predecessors used."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from gputracker.advice.disruption import obstacles
from gputracker.advice.protections import Protections
from gputracker.advice.recommendation import Confidence, Target
from gputracker.ledger.account import Holding, NodeAccount
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.recent_use import RecentUse, Use
from gputracker.ledger.records import Pod, PodKey

MIN_OBSERVED_SECONDS = 3600
# The kinds whose pods come from a template that can be changed.
_RESIZABLE = ("Deployment", "StatefulSet", "DaemonSet")
# How each kind names its pods. The second row of a Job is for an indexed one.
_POD_NAMES = (
    ("apps", "Deployment", r"(.+)-[a-z0-9]{6,10}-[a-z0-9]{5}"),
    ("apps", "StatefulSet", r"(.+)-[0-9]+"),
    ("apps", "DaemonSet", r"(.+)-[a-z0-9]{5}"),
    ("batch", "Job", r"(.+)-[a-z0-9]{5}"),
    ("batch", "Job", r"(.+)-[0-9]+-[a-z0-9]{5}"),
)


@dataclass
class RunningWorkload:
    target: Target
    pods: list[Pod] = field(default_factory=list)
    # Pods that have ended. They are matched by name only, so they may raise a peak but count for nothing else.
    earlier: list[PodKey] = field(default_factory=list)

    @property
    def resizable(self) -> bool:
        return self.target.group == "apps" and self.target.kind in _RESIZABLE

    def why_not_patch(self, protections: Protections) -> str | None:
        """Returns why only a person may change the job's spec, or None if advice may patch it."""
        controller = protections.controller_of(self.pods[0])
        if controller and controller.owner:
            return f"{controller.owner} manages it, and would undo the change"
        if autoscaler := protections.autoscaler_of(self.pods[0]):
            return f"HorizontalPodAutoscaler {autoscaler} scales it, and may react to the change"
        against = obstacles(self.pods)
        return str(against[0]) if against else None

    def use(self, use_of: Callable[[PodKey], Use | None], history: RecentUse) -> Use | None:
        """Returns the job's peak use, or None if a running pod has no history, since that pod may be the busy one."""
        running = [use for pod in self.pods if (use := use_of(pod.key))]
        seconds = min(history.end - history.start, sum(use.observed_seconds for use in running) / len(self.pods))
        if len(running) < len(self.pods) or seconds < MIN_OBSERVED_SECONDS:
            return None
        return Use(max(use.amount for use in (*running, *filter(None, map(use_of, self.earlier)))), seconds)


def workloads(ledger: Ledger, history: RecentUse, names: Collection[str] | None = None) -> list[RunningWorkload]:
    """With `names`, returns only the jobs that have one of those names."""
    unmatched = {*history.cpu, *history.memory, *history.gpu_load, *history.activity}
    if not unmatched:
        return []
    by_target: dict[Target, RunningWorkload] = {}
    for node, pods in ledger.pods.items():
        for key, pod in pods.items() if node else ():
            unmatched.discard(key)
            if not pod.deleting and (names is None or pod.workload.name in names):
                target = Target(pod.workload.kind, pod.workload.name, pod.namespace, pod.workload.group)
                by_target.setdefault(target, RunningWorkload(target)).pods.append(pod)
    earlier: defaultdict[Target, list[PodKey]] = defaultdict(list)
    for namespace, name in sorted(unmatched):
        for group, kind, pattern in _POD_NAMES:
            if named := re.fullmatch(pattern, name):
                earlier[Target(kind, named[1], namespace, group)].append((namespace, name))
    for target, workload in by_target.items():
        workload.pods.sort(key=lambda pod: pod.name)
        workload.earlier = earlier.get(target, [])
    return list(by_target.values())


def holdings_of(ledger: Ledger, workload: RunningWorkload) -> list[tuple[NodeAccount, Holding]]:
    accounts = ((pod, ledger.accounts.get(pod.node or "")) for pod in workload.pods)
    return [
        (account, holding)
        for pod, account in accounts
        if account
        for holding in account.holdings
        if holding.pod.key == pod.key
    ]


def price_per_hour(holdings: Sequence[tuple[NodeAccount, Holding]]) -> float | None:
    """Returns the hourly price of the holdings, or None unless every node has a price."""
    if any(account.card_price_per_hour is None for account, _ in holdings):
        return None
    return sum((account.card_price_per_hour or 0) * holding.request.float_gpus for account, holding in holdings)


def confidence(observed_seconds: float) -> Confidence:
    """Rates a period of readings. High confidence takes most of a week, since load has a weekly rhythm."""
    return "high" if observed_seconds >= 6 * 86400 else "medium" if observed_seconds >= 86400 else "low"


def container_patch(name: str, resources: Mapping[str, object]) -> dict[str, object]:
    return {"spec": {"template": {"spec": {"containers": [{"name": name, "resources": resources}]}}}}
