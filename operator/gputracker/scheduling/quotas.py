"""Whether a namespace's ResourceQuotas let more pods in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gputracker.ledger.policies import Quota
from gputracker.ledger.records import Pod
from gputracker.ledger.tables import LIMIT_RANGES, QUOTAS, Tables
from gputracker.ledger.vendors.dra import CLASS_RESOURCE
from gputracker.scheduling.amounts import amount_in_words
from gputracker.scheduling.doubts import Check, Doubt, Refusal, unread

# A pod, the DRA devices that it needs by the resource name of their class, and how many such pods there are.
Asking = tuple[Pod, Mapping[str, int], int]
_DEVICES = ".deviceclass.resource.k8s.io/devices"


class Quotas:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._of: defaultdict[str, list[Quota]] = defaultdict(list)
        for quota in tables.of(QUOTAS).values():
            self._of[quota.namespace].append(quota)
        self._defaulted = {(key[0], name) for key, one in tables.of(LIMIT_RANGES).items() for name in one.defaults}

    def check(self, namespace: str, pods: Sequence[Asking]) -> Check:
        doubts, refusal = unread(self._tables, QUOTAS, "ResourceQuotas", namespace), None
        for quota in self._of.get(namespace, ()):
            doubts += _full_counts(quota)
            if (found := next(self._refusals(quota, pods), None)) and quota.scoped:
                doubts.append(Doubt(f"whether the scopes of ResourceQuota {quota.name} take it in"))
            else:
                refusal = refusal or found
        return Check(refusal, doubts)

    def _refusals(self, quota: Quota, pods: Sequence[Asking]) -> Iterator[Refusal]:
        for key, hard in quota.hard.items():
            resource, used = key.removeprefix("requests.").removeprefix("limits."), quota.used.get(key, 0)
            must_state = resource in ("cpu", "memory") and (quota.namespace, resource) not in self._defaulted
            if must_state and not all(_states(pod, key, resource) for pod, _, _ in pods):
                yield Refusal("Quota", f"ResourceQuota {quota.name} needs every container to state {key}. Add that.")
            if (
                asked := sum(_charged(pod, devices, key) * count for pod, devices, count in pods)
            ) and used + asked > hard:
                words = [amount_in_words(resource, amount) for amount in (asked, max(0, hard - used), hard)]
                cure = "Ask for less" if asked > hard else "End another job in the namespace"
                yield Refusal(
                    "Quota",
                    f"It asks for {words[0]}, and ResourceQuota {quota.name} has {words[1]} left of {words[2]}. "
                    f"{cure}, or have {key} raised.",
                )


def _states(pod: Pod, key: str, resource: str) -> bool:
    """Resources that are stated for the whole pod do, too."""
    limits, containers = key.startswith("limits."), (*pod.containers, *pod.init_containers)
    stated = [resource in (one.limits if limits else one.requests) for one in containers]
    return all(stated) or (not any(stated) and resource in (pod.limits if limits else pod.requests))


def _charged(pod: Pod, devices: Mapping[str, int], key: str) -> int:
    """Of an extended resource, Kubernetes counts only `requests.`."""
    if key in ("pods", "count/pods"):
        return 1
    if key.endswith(_DEVICES):
        return devices.get(CLASS_RESOURCE + key.removesuffix(_DEVICES), 0)
    if key.startswith("requests."):
        return pod.requests.get(key.removeprefix("requests."), 0)
    if "/" in key:
        return 0
    return pod.limits.get(key.removeprefix("limits."), 0) if key.startswith("limits.") else pod.requests.get(key, 0)


def _full_counts(quota: Quota) -> list[Doubt]:
    """The objects that a job is, or makes, besides its pods."""
    keys = (key for key in quota.hard if key.startswith("count/") and "." in key)
    return [Doubt(f"{key} of ResourceQuota {quota.name}") for key in keys if quota.used.get(key, 0) >= quota.hard[key]]
