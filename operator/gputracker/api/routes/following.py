"""Makes a recommendation's change with the caller's token, to the very objects that the advice was about."""

import shlex
from typing import Any

import msgspec

from gputracker.advice.recommendation import Recommendation, Remedy
from gputracker.api.change_events import post_event
from gputracker.api.drain.draining import preview_drain, start_drain
from gputracker.api.drain.evictions import evict, explained
from gputracker.api.dry_run import as_parameters
from gputracker.api.errors import RestError
from gputracker.api.service import Caller
from gputracker.cluster.client import STRATEGIC_PATCH, ApiError
from gputracker.cluster.decode.quantities import amounts
from gputracker.cluster.listing import list_objects
from gputracker.ledger.marks import OPT_OUT, is_opted_out
from gputracker.ledger.records import Pod
from gputracker.resources import kinds
from gputracker.resources.base import Json

_APPLIED = "RecommendationApplied"
# With the advice's topic, this is the workload's annotation that has the patch which undoes the change.
_UNDO_PREFIX = "gputracker.dev/undo-"
_LONGEST_ANNOTATION_KEY = len("gputracker.dev/") + 63
_REPLICA_SET = kinds.Kind("ReplicaSet", "apps", "replicasets", namespaced=True)


async def follow(caller: Caller, one: Recommendation, change: Remedy, *, dry_run: bool) -> Json:
    """What was changed, or would be."""
    if change.patch:
        return await _patch(caller, one, change, change.patch, dry_run=dry_run)
    if change.drain:
        planned = await preview_drain(caller, one.target.name, force=False)
        if planned.obstacles:
            raise _stale(one, str(planned.obstacles[0]))
        if planned.held_back:
            resident, held_by = planned.held_back[0]
            raise _stale(one, explained(resident.key, held_by)["message"])
        if not dry_run:
            await start_drain(caller, one.target.name, planned, None, force=False)
        pods = ["/".join(pod.key) for pod in planned.leaving]
        undo = f"kubectl uncordon {one.target.name}"
        return {"action": "drain", "node": one.target.name, "pods": pods, "undo": undo} | planned.to_json()
    # All are tried first, so that a refusal does not leave half of the change.
    for pod in change.pods:
        await _evict(caller, one, pod, {"dryRun": ["All"]})
    for pod in () if dry_run else change.pods:
        await _evict(caller, one, pod, {})
        message = f"The pod was evicted from node {pod.node} to relieve that node. Its controller makes a new one."
        about = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
        await post_event(caller.service, kinds.POD, about, _APPLIED, f"{message} ({one.id})")
    return {"action": "evict", "pods": ["/".join(pod) for pod in change.evict]}


async def _evict(caller: Caller, advice: Recommendation, pod: Pod, options: Json) -> None:
    if reason := await evict(caller.client, pod.key, pod.uid, options):
        status = 400 if await caller.can("create", kinds.POD, pod.namespace, subresource="eviction") else 403
        raise RestError(status, explained(pod.key, reason)["message"], resource_id=advice.id)


async def _patch(caller: Caller, one: Recommendation, change: Remedy, patch: Json, *, dry_run: bool) -> Json:
    target = one.target
    kind = kinds.Kind(target.kind, target.group, f"{target.kind.lower()}s")
    path = kind.path(target.namespace or "", target.name)
    workload = await caller.client.request_json("GET", path)
    if not await _controls(caller, workload, change.pods[0]):
        raise _stale(one, f"its pods are not those of the {target.kind} that has this name now")
    if not _still_as_advised(workload, patch, change):
        raise _stale(one, "its workload has changed")
    if objection := _objection(workload, patch):
        raise RestError(400, f"The recommendation takes a person. {objection}", resource_id=one.id)
    undo_patch = msgspec.json.encode(_values_before(patch, workload)).decode()
    annotation = f"{_UNDO_PREFIX}{one.topic.replace('/', '-')}"[:_LONGEST_ANNOTATION_KEY].rstrip("-")
    # With a UID in the patch, the API server refuses it for another object of this name.
    metadata = {"uid": workload["metadata"]["uid"], "annotations": {annotation: undo_patch}}
    await caller.client.request("PATCH", path, as_parameters(dry_run), patch | {"metadata": metadata}, STRATEGIC_PATCH)
    undo = shlex.join(
        ["kubectl", "patch", kind.name.lower(), target.name, "-n", target.namespace or "", "-p", undo_patch]
    )
    if not dry_run:
        message = f"Applied {one.id}: {msgspec.json.encode(patch).decode()}. To undo it, run: {undo}"
        await post_event(caller.service, kind, workload["metadata"], _APPLIED, message)
    return {"action": "patch", "path": path, "patch": patch, "undo": undo}


def _objection(workload: Json, patch: Json) -> str | None:
    """What the workload's own object says against the change. The operator does not watch every kind of workload."""
    if is_opted_out(workload["metadata"].get("annotations", {})):
        return f"It has the annotation {OPT_OUT}"
    if owner := _controller(workload):
        return f"{owner['kind']}/{owner['name']} manages it, and would undo the change"
    retention = workload["spec"].get("persistentVolumeClaimRetentionPolicy") or {}
    if "replicas" in patch["spec"] and retention.get("whenScaled") == "Delete":
        return "Stopping this StatefulSet would delete its volumes"
    return None


def _values_before(patch: Any, current: Any) -> Any:
    """The strategic merge patch that undoes this one. Its only lists are of containers, which are matched by name."""
    if isinstance(patch, dict):
        return {key: _values_before(value, (current or {}).get(key)) for key, value in patch.items()}
    if isinstance(patch, list):
        containers = {container["name"]: container for container in current}
        return [_values_before(container, containers[container["name"]]) for container in patch]
    return current


async def _controls(caller: Caller, workload: Json, pod: Pod) -> bool:
    named = await list_objects(caller.client, kinds.POD.path(pod.namespace), f"metadata.name={pod.name}")
    owned = next((one for one in named if one["metadata"]["uid"] == pod.uid), None)
    owner = _controller(owned) if owned else {}
    if owned and owner.get("kind") == _REPLICA_SET.name:
        try:
            between = await caller.client.request_json("GET", _REPLICA_SET.path(pod.namespace, owner["name"]))
        except ApiError as error:
            if error.status == 403:
                # Without the right to read ReplicaSets: a Deployment that is younger than the pod did not make it.
                return bool(workload["metadata"]["creationTimestamp"] <= owned["metadata"]["creationTimestamp"])
            if error.status != 404:
                raise
            return False
        owner = _controller(between) if between["metadata"]["uid"] == owner["uid"] else {}
    return bool(owner.get("uid") == workload["metadata"]["uid"])


def _controller(body: Json) -> Json:
    return next((owner for owner in body["metadata"].get("ownerReferences", ()) if owner.get("controller")), {})


def _still_as_advised(workload: Json, patch: Json, change: Remedy) -> bool:
    """The advice is about running pods, and their template may have been changed since they were made."""
    if "template" not in patch["spec"]:
        return not patch["spec"].items() <= workload["spec"].items()
    wanted = patch["spec"]["template"]["spec"]["containers"][0]
    container: Json = next(
        (c for c in workload["spec"]["template"]["spec"]["containers"] if c["name"] == wanted["name"]), {}
    )
    resources = container.get("resources", {})
    requests = amounts(resources.get("limits")) | amounts(resources.get("requests"))
    return all(requests.get(name) == amount for name, amount in change.expects.items())


def _stale(one: Recommendation, why: str) -> RestError:
    return RestError(400, f"The recommendation no longer holds: {why}", resource_id=one.id)
