"""Containers that ask for far more CPU or memory than they use."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

from gputracker.advice.recommendation import Recommendation, Remedy
from gputracker.advice.workloads import RunningWorkload, confidence, container_patch
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import duration_in_words
from gputracker.ledger.recent_use import RecentUse, Use
from gputracker.ledger.records import Container, PodKey
from gputracker.scheduling.amounts import amount_in_words

_HEADROOM = 1.3
# A smaller request is worth a rollout only if it frees at least this part of the old one.
_LEAST_SAVING = 0.3
# For each resource: the factor from a reading to a request's unit, the step of a request, and the statistic used.
_RESOURCES = {"cpu": (1000, 50, "95th percentile"), "memory": (1, 64 * 2**20, "peak")}


def resize(ledger: Ledger, history: RecentUse, workload: RunningWorkload) -> Iterator[Recommendation]:
    containers = workload.pods[0].containers
    # During a rollout the pods differ, and it is unknown which of them match the template.
    if any(pod.containers != containers for pod in workload.pods):
        return
    for resource, uses in (("cpu", history.cpu), ("memory", history.memory)):
        for container in containers if workload.pods[0].key in uses else ():
            if use := workload.use(partial(_use_of, uses, container.name), history):
                yield from _smaller(ledger, history, workload, container, resource, use)


def _use_of(uses: Mapping[PodKey, Mapping[str, Use]], container: str, pod: PodKey) -> Use | None:
    return uses.get(pod, {}).get(container)


def _smaller(
    ledger: Ledger, history: RecentUse, workload: RunningWorkload, container: Container, resource: str, use: Use
) -> Iterator[Recommendation]:
    scale, step, figure = _RESOURCES[resource]
    request, limit, used = (container.requests.get(resource, 0), container.limits.get(resource), use.amount * scale)
    wanted = max(1, math.ceil(used * _HEADROOM / step)) * step
    if wanted > request * (1 - _LEAST_SAVING):
        return
    saved = (request - wanted) * len(workload.pods)
    # The limit stays as it is: lowering it frees nothing, and throttles or kills at the next peak.
    value = f"{wanted}m" if resource == "cpu" else _shown(resource, wanted)
    patch = container_patch(container.name, {"requests": {resource: value}})
    yield Recommendation(
        f"{resource}/{container.name}",
        "resize",
        resource,
        workload.target,
        {"request": _shown(resource, request), "limit": limit and _shown(resource, limit)},
        {"request": _shown(resource, wanted), "limit": limit and _shown(resource, limit)},
        f"Container {container.name} requests {amount_in_words(resource, request)}; over "
        f"{duration_in_words(use.observed_seconds)} its {figure} was {amount_in_words(resource, used)}. "
        f"Set its {resource} request to {value}.",
        confidence(use.observed_seconds),
        (history.end - use.observed_seconds, history.end),
        {"container": container.name, "pods": len(workload.pods), "statistic": figure, "used": _shown(resource, used)},
        {"cpu": round(saved / 1000, 3)} if resource == "cpu" else {"memory": str(_shown(resource, saved))},
        _worth(ledger, workload, resource, request - wanted),
        Remedy(patch, {resource: request}, tuple(workload.pods)) if workload.resizable else None,
    )


def _worth(ledger: Ledger, workload: RunningWorkload, resource: str, freed: int) -> float | None:
    """Returns the hourly price of the freed amount, as its part of each node's price."""
    total = 0.0
    for pod in workload.pods:
        account = ledger.accounts.get(pod.node or "")
        if account is None or account.cost_per_hour is None or not account.node.allocatable.get(resource):
            return None
        total += float(account.cost_per_hour) * freed / account.node.allocatable[resource]
    return total


def _shown(resource: str, amount: float) -> float | str:
    if resource == "cpu":
        return round(amount / 1000, 3)
    mib = math.ceil(amount / 2**20)
    return f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"
