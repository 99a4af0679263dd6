"""Reads how many pods a workload controller should have."""

from dataclasses import replace

import msgspec

from gputracker.cluster.decode.pod_status import queue_of
from gputracker.cluster.decode.pods import template_pod
from gputracker.cluster.decode.wire import Key, Metadata, Raw, Wire, WireCondition, key_in, shared_name, unix_time
from gputracker.cluster.decode.workloads import controller_of, top_of
from gputracker.ledger.jobs import Controller
from gputracker.ledger.marks import is_opted_out
from gputracker.ledger.records import Pod, Workload

_ENDED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Template(Wire):
    metadata: Metadata | None = None
    spec: msgspec.Raw = msgspec.Raw(b"{}")

    def pod(self, key: Key) -> Pod:
        meta = self.metadata or Metadata()
        named = {"namespace": key[0], "name": key[1], "labels": meta.labels, "annotations": meta.annotations}
        return template_pod(named, self.spec)


class _ClaimRetention(Wire):
    when_scaled: str | None = None


class _ControllerSpec(Wire):
    template: Template
    replicas: int | None = None
    parallelism: int | None = None
    completions: int | None = None
    suspend: bool | None = None
    managed_by: str | None = None
    active_deadline_seconds: int | None = None
    persistent_volume_claim_retention_policy: _ClaimRetention | None = None

    @property
    def deletes_claims(self) -> bool:
        retention = self.persistent_volume_claim_retention_policy
        return retention is not None and retention.when_scaled == "Delete"


class _ControllerStatus(Wire):
    replicas: int | None = None
    active: int | None = None
    terminating: int | None = None
    succeeded: int | None = None
    failed: int | None = None
    start_time: str | None = None
    conditions: list[WireCondition] | None = None


class _Controller(Wire):
    metadata: Metadata
    spec: _ControllerSpec | None = None
    status: _ControllerStatus | None = None


def read_job(raw: Raw) -> tuple[Key, Controller | None]:
    wire = msgspec.json.decode(raw, type=_Controller)
    key, spec, status = key_in(wire.metadata), wire.spec, wire.status or _ControllerStatus()
    ended = any(condition.holds and condition.type in _ENDED for condition in status.conditions or ())
    # Under another manager, such as MultiKueue, the Job's pods are in another cluster.
    if spec is None or ended or spec.managed_by not in (None, "kubernetes.io/job-controller"):
        return key, None
    wanted, succeeded = 1 if spec.parallelism is None else spec.parallelism, status.succeeded or 0
    if spec.completions is not None:
        wanted = min(wanted, spec.completions - succeeded)
    elif succeeded:
        wanted = 0
    record = _controller(
        wire, spec, Workload("Job", key[1], "batch"), wanted, (status.active or 0) + (status.terminating or 0)
    )
    started, allowed = unix_time(status.start_time), spec.active_deadline_seconds
    return key, record and replace(
        record,
        since=started or record.since,
        deadline=started + allowed if started and allowed and not spec.suspend else None,
        suspended=bool(spec.suspend),
        has_had_pods=bool(record.active or succeeded or status.failed),
    )


def read_replicas(kind: str, raw: Raw) -> tuple[Key, Controller | None]:
    """Returns a record only if the object lacks pods, or has a reason not to scale it that its pods do not show."""
    wire = msgspec.json.decode(raw, type=_Controller)
    key, spec, status = key_in(wire.metadata), wire.spec, wire.status or _ControllerStatus()
    if spec is None:
        return key, None
    wanted = 1 if spec.replicas is None else spec.replicas
    # A ReplicaSet's owner and annotations are those of its Deployment.
    is_special = kind != "ReplicaSet" and (
        controller_of(wire.metadata) or is_opted_out(wire.metadata.annotations or {}) or spec.deletes_claims
    )
    if wanted <= (status.replicas or 0) and not is_special:
        return key, None
    record = _controller(wire, spec, Workload(kind, key[1], "apps"), wanted, status.replicas or 0)
    failure = next((c for c in status.conditions or () if c.holds and c.type == "ReplicaFailure"), None)
    if record and failure:
        since = unix_time(failure.last_transition_time) or record.since
        record = replace(record, since=since, failure=shared_name(failure.message or failure.reason or ""))
    return key, record


def _controller(
    wire: _Controller, spec: _ControllerSpec, workload: Workload, wanted: int, active: int
) -> Controller | None:
    meta = wire.metadata
    pod = spec.template.pod(key_in(meta))
    special = pod.annotations or pod.claims or pod.claim_templates or any("/" in name for name in pod.requests)
    opted_out = is_opted_out(meta.annotations or {})
    # The deadline of a Job without cards tells when its CPUs and memory will be free for a job with cards.
    if meta.deletion_timestamp or not (special or opted_out or spec.active_deadline_seconds):
        return None
    queue_key, queue = queue_of(meta)
    return Controller(
        pod.namespace,
        workload,
        top_of(workload, {**(meta.labels or {}), **pod.labels}),
        pod,
        wanted,
        active,
        created=unix_time(meta.creation_timestamp),
        since=unix_time(meta.creation_timestamp),
        has_had_pods=active > 0,
        queue=queue or pod.life.queue,
        queue_key=queue_key or pod.life.queue_key,
        uid=meta.uid,
        owner=controller_of(meta),
        opted_out=opted_out,
        deletes_claims=spec.deletes_claims,
    )
