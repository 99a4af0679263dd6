"""Reads how far a pod has come, and whose it is."""

from collections.abc import Iterable

import msgspec

from gputracker.cluster.decode.limits import LONGEST_NAME
from gputracker.cluster.decode.pod_spec import ClaimReference, PodSpec
from gputracker.cluster.decode.wire import Metadata, Wire, shared_name, unix_time
from gputracker.cluster.decode.workloads import owner_of, run_of
from gputracker.ledger.facts import Ending, Outcome, removal
from gputracker.ledger.inventory import MAX_CARDS_PER_NODE
from gputracker.ledger.marks import GROUP_KEYS, QUEUE_KEYS
from gputracker.ledger.records import Life

# How the kubelet starts the message of every pod that it does not admit.
_REJECTED = "Pod was rejected"


class _Condition(Wire):
    type: str = ""
    status: str | bool = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None


class _Ended(Wire):
    exit_code: int = 0
    reason: str | None = None
    finished_at: str | None = None


class _Waiting(Wire):
    reason: str | None = None
    message: str | None = None


class _State(Wire):
    waiting: _Waiting | None = None
    running: Wire | None = None
    terminated: _Ended | None = None


class _DeviceHealth(Wire):
    id: str = msgspec.field(default="", name="resourceID")
    health: str | None = None


class _ResourceStatus(Wire):
    name: str = ""
    resources: list[_DeviceHealth] | None = None


class _ContainerStatus(Wire):
    state: _State | None = None
    allocated_resources_status: list[_ResourceStatus] | None = None


class _Mapping(Wire):
    resource_name: str = ""


class ExtendedClaim(ClaimReference):
    request_mappings: list[_Mapping] | None = None


class PodStatus(Wire):
    phase: str | None = None
    reason: str | None = None
    message: str | None = None
    qos_class: str | None = None
    start_time: str | None = None
    nominated_node_name: str | None = None
    conditions: list[_Condition] | None = None
    resource_claim_statuses: list[ClaimReference] | None = None
    extended_resource_claim_status: ExtendedClaim | None = None
    init_container_statuses: list[_ContainerStatus] | None = None
    container_statuses: list[_ContainerStatus] | None = None


def was_rejected(status: PodStatus) -> bool:
    reason = status.reason or ""
    by_reason = reason.startswith("OutOf") or reason in ("UnexpectedAdmissionError", "TopologyAffinityError")
    return by_reason or (status.message or "").startswith(_REJECTED)


def is_unready(status: PodStatus) -> bool:
    return any(condition.type == "Ready" and str(condition.status) == "False" for condition in status.conditions or ())


def is_initialized(status: PodStatus) -> bool:
    ends = [one.state and one.state.terminated for one in status.init_container_statuses or ()]
    return bool(ends) and all(end and end.exit_code == 0 for end in ends)


def life_of(meta: Metadata, spec: PodSpec, status: PodStatus, user_labels: Iterable[str]) -> Life:
    scheduled = next((one.last_transition_time for one in status.conditions or () if one.type == "PodScheduled"), None)
    started, allowed = unix_time(status.start_time), spec.active_deadline_seconds
    inits = [one.state for one in status.init_container_statuses or () if one.state]
    running = (
        state.running for state, one in zip(inits, spec.init_containers or (), strict=False) if not one.restart_policy
    )
    return Life(
        created=unix_time(meta.creation_timestamp),
        bound=unix_time(scheduled) or started,
        deadline=started + allowed if started and allowed else None,
        person=mark_of(meta, user_labels),
        owner=owner_of(meta),
        run=run_of(meta),
        group=mark_of(meta, GROUP_KEYS),
        queue=mark_of(meta, QUEUE_KEYS),
        kubelet=_kubelets_words(status) if status.phase in ("Pending", "Failed") else None,
        preparing=any(one is not None for one in running),
        nominated=status.nominated_node_name or None,
        disruption=_disruption(status),
        unhealthy=_unhealthy_devices(status),
    )


def _unhealthy_devices(status: PodStatus) -> tuple[tuple[str, str], ...] | None:
    """The kubelet lists them in any order, and only with the feature gate ResourceHealthStatus."""
    resources = [one for of in status.container_statuses or () for one in of.allocated_resources_status or ()]
    devices = [(resource.name, one) for resource in resources for one in resource.resources or ()]
    found = {(name[:LONGEST_NAME], one.id[:LONGEST_NAME]) for name, one in devices if one.health == "Unhealthy"}
    is_told = found or (devices and all(one.health == "Healthy" for _, one in devices))
    return tuple(sorted(found)[:MAX_CARDS_PER_NODE]) if is_told else None


def ending_of(meta: Metadata, status: PodStatus) -> Ending:
    """Of a pod that has succeeded or failed."""
    own, inits = (
        [one.state and one.state.terminated for one in statuses or ()]
        for statuses in (status.container_statuses, status.init_container_statuses)
    )
    ends = [end for end in (*own, *inits) if end]
    times = [at for end in ends if (at := unix_time(end.finished_at))]
    # A container that never ran, or was lost with its node, has no time: the pod may have outlived the others.
    exact = bool(own) and all(end and unix_time(end.finished_at) for end in own)
    if not exact:
        marks = meta.creation_timestamp, status.start_time, *(c.last_transition_time for c in status.conditions or ())
        times += filter(None, map(unix_time, marks))
    failure = next((end for end in sorted(ends, key=lambda end: end.reason != "OOMKilled") if end.exit_code), None)
    outcome = _outcome(meta, status, failure)
    return Ending(
        outcome, int(max(times, default=0)), exact, failure.exit_code if failure and status.phase == "Failed" else None
    )


def _outcome(meta: Metadata, status: PodStatus, failure: _Ended | None) -> Outcome:
    if status.phase == "Failed" and was_rejected(status):
        return "Rejected"
    if status.reason == "DeadlineExceeded":
        return "DeadlineExceeded"
    # A program that obeys SIGTERM exits with 0, and its pod succeeds.
    if (disruption := _disruption(status)) or meta.deletion_timestamp or status.reason == "Evicted":
        return removal(disruption or (status.reason if status.reason == "Evicted" else None))
    if status.phase == "Succeeded":
        return "Completed"
    return "OOMKilled" if failure and failure.reason == "OOMKilled" else "Failed"


def _disruption(status: PodStatus) -> str | None:
    found = (one for one in status.conditions or () if one.type == "DisruptionTarget" and str(one.status) == "True")
    return next((shared_name(one.reason or "Evicted") for one in found), None)


def mark_of(meta: Metadata, keys: Iterable[str]) -> str | None:
    """The first of these that the object has. An annotation comes before a label, which may be escaped or cut."""
    labels, annotations = meta.labels or {}, meta.annotations or {}
    found = next((value for key in keys if (value := annotations.get(key, "").strip() or labels.get(key))), None)
    return shared_name(found[:LONGEST_NAME]) if found else None


def _kubelets_words(status: PodStatus) -> tuple[str, str] | None:
    waits = [_Waiting(reason=status.reason, message=status.message)] if status.phase == "Failed" else []
    containers = (*(status.init_container_statuses or ()), *(status.container_statuses or ()))
    waits += [one.state.waiting for one in containers if one.state and one.state.waiting]
    # Every container that is not at fault says PodInitializing or ContainerCreating, with no message.
    found = next((one for one in waits if one.message), waits[0] if waits else None)
    return (shared_name(found.reason or ""), shared_name(found.message or "")) if found else None
