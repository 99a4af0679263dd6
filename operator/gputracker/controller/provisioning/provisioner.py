"""Requests and releases the machine of a provisioned GPUNode, through one Karpenter NodeClaim."""

import asyncio
from dataclasses import replace

from gputracker.cache.cache import Cache
from gputracker.cache.store import ObjectStore
from gputracker.cluster.client import ApiError
from gputracker.cluster.decode.wire import Key
from gputracker.cluster.listing import list_objects
from gputracker.controller.provisioning.node_claim import (
    MachineParameters,
    claim_name,
    machine_parameters,
    node_claim,
    requirements,
)
from gputracker.controller.runtime.work_queue import Lane, WorkQueue
from gputracker.controller.runtime.writer import Edit, Writer
from gputracker.ledger.records import NodeSpec
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.conditions import Finding
from gputracker.resources.gpu_node import MachineStatus, Phase
from gputracker.resources.node_status import Provisioning

FINALIZER = "gputracker.dev/machine"
_VANISHED = "The NodeClaim is gone, and no Event says why."
# Karpenter posts its Event in the background, so it may come after the claim has gone.
_EVENT_RETRY_SECONDS = (1, 3, 10, 30)


class Provisioner:
    def __init__(self, cache: Cache, queue: WorkQueue, writer: Writer, node_labels: dict[str, str] | None) -> None:
        """`node_labels` are the labels that make a new machine tracked. None switches provisioning off."""
        self._cache, self._queue, self._writer, self._node_labels = cache, queue, writer, node_labels
        self.claims = ObjectStore(kinds.NODE_CLAIM, self._claim_changed)
        # By NodeClaim: the name of its GPUNode.
        self._owners: dict[Key, str] = {}

    async def sync(self, edit: Edit, spec: NodeSpec) -> Provisioning:
        parameters, errors = machine_parameters(spec.cloud_vendor_param)
        claim = self._writer.edit(self.claims, ("", claim_name(edit.metadata["uid"])))
        recorded = MachineStatus.model_validate(edit.status["machine"]) if "machine" in edit.status else None
        deleting = "deletionTimestamp" in edit.metadata
        if self._node_labels is None:
            message = "Start the operator with --provisioner karpenter (the chart's value `provisioner`)."
            result = _waiting("Destroying" if deleting else "Pending", "NoProvisioner", message, recorded)
        elif deleting:
            result = await self._release(edit, claim, recorded)
        elif claim.body is None and recorded and recorded.generation == edit.metadata["generation"]:
            result = await self._explain_failure(edit.key, recorded)
        elif claim.body is None:
            result = await self._request(edit, claim, parameters)
        else:
            await self._add_finalizer(edit)
            result = self._progress(edit, claim, parameters)
        edit.writes += claim.writes
        return replace(result, spec_errors=errors)

    async def _add_finalizer(self, edit: Edit) -> None:
        if FINALIZER not in (finalizers := edit.metadata.get("finalizers", [])):
            await edit.patch({"metadata": {"finalizers": [*finalizers, FINALIZER]}})

    async def _request(self, edit: Edit, claim: Edit, parameters: MachineParameters | None) -> Provisioning:
        if parameters is None:
            return _waiting("Pending", "InvalidSpec", "No machine is requested until the spec is valid.")
        await self._add_finalizer(edit)
        if edit.body is None:
            return Provisioning()
        try:
            await claim.create(node_claim(edit.metadata, parameters, self._node_labels or {}))
        except ApiError as error:
            if error.status in (400, 422):
                machine = MachineStatus(
                    generation=edit.metadata["generation"], failure=f"The NodeClaim was refused: {error}"
                )
                return await self._explain_failure(edit.key, machine)
            if error.status not in (403, 404):
                raise
            self._requeue_after(edit.key, 10)
            message = "Karpenter's NodeClaim CRD is not installed." if error.status == 404 else str(error)
            return _waiting("Pending", "KarpenterUnavailable", message)
        return self._progress(edit, claim, parameters)

    def _progress(self, edit: Edit, claim: Edit, parameters: MachineParameters | None) -> Provisioning:
        launched: Json = next((c for c in claim.status.get("conditions", ()) if c.get("type") == "Launched"), {})
        trouble = launched.get("reason") not in (None, "AwaitingReconciliation") and launched.get("status") != "True"
        failure = (launched.get("message") or launched["reason"]) if trouble else None
        # A claim that is being deleted keeps its recorded generation, so that a spec edit now requests a new machine.
        leaving = claim.body is None or "deletionTimestamp" in claim.metadata
        generation = edit.status.get("machine", {}).get("generation") if leaving else None
        machine = MachineStatus(
            claim=claim.key[1], generation=generation or edit.metadata.get("generation"), failure=failure
        )
        instance = claim.status.get("providerID")
        if leaving and not failure:
            return _waiting("Failed", "MachineLost", "The NodeClaim is being deleted.", machine)
        if failure and (leaving or launched.get("status") == "False"):
            return _waiting("Failed", "LaunchFailed", failure, machine)
        asked = (claim.body or {}).get("spec", {}).get("requirements", [])
        findings: tuple[Finding, ...] = ()
        if parameters and not all(rule in asked for rule in requirements(parameters)):
            message = "cloudVendorParam has changed, but a machine is never replaced: delete the GPUNode to release it."
            findings = (Finding("MachineCurrent", False, "ParametersChanged", message),)
        state = self._cache.machine_of(edit.key[1])
        account = state.account if state else None
        started = edit.status.get("phase") not in ("Pending", "Provisioning", "Failed", None)
        if account and (started or (account.node.ready and len(account.cards) > len(account.unhealthy))):
            return Provisioning(machine=machine, instance_id=instance, findings=findings)
        message = failure or (
            "Waiting for the node and its cards." if instance else "Waiting for Karpenter to launch a machine."
        )
        return replace(
            _waiting("Provisioning", "Provisioning", message, machine), instance_id=instance, findings=findings
        )

    async def _explain_failure(self, key: Key, machine: MachineStatus) -> Provisioning:
        if machine.claim and machine.failure in (None, _VANISHED):
            about = f"involvedObject.kind=NodeClaim,involvedObject.name={machine.claim},type=Warning"
            events = await list_objects(self._writer.client, kinds.EVENT.path(), about)
            newest = max(events, key=lambda event: int(event["metadata"]["resourceVersion"]), default=None)
            for delay in _EVENT_RETRY_SECONDS if newest is None and machine.failure is None else ():
                self._requeue_after(key, delay)
            machine.failure = f"{newest.get('reason')}: {newest.get('message')}" if newest else _VANISHED
        return _waiting("Failed", "LaunchFailed", f"{machine.failure} Change the spec to try again.", machine)

    async def _release(self, edit: Edit, claim: Edit, recorded: MachineStatus | None) -> Provisioning:
        """Deletes the claim, then the finalizer. It asks the API server, not the cache, whether the claim is gone."""
        if FINALIZER in edit.metadata.get("finalizers", ()) and "deletionTimestamp" not in claim.metadata:
            await claim.read_again()
            await claim.delete()
            if claim.body is None:
                rest = [name for name in edit.metadata["finalizers"] if name != FINALIZER]
                await edit.patch({"metadata": {"finalizers": rest or None}})
        result = _waiting("Destroying", "Destroying", "Waiting for Karpenter to terminate the machine.", recorded)
        return replace(result, instance_id=claim.status.get("providerID"))

    def _requeue_after(self, key: Key, delay_seconds: float) -> None:
        asyncio.get_running_loop().call_later(delay_seconds, self._queue.add, (kinds.GPU_NODE, key), Lane.NODES)

    def _claim_changed(self, key: Key, body: Json | None, ours: bool) -> None:
        gpu_node, status = self._owners.pop(key, ""), (body or {}).get("status") or {}
        for owner in body["metadata"].get("ownerReferences", ()) if body else ():
            if owner["kind"] == kinds.GPU_NODE.name and key[1] == claim_name(owner["uid"]):
                gpu_node = self._owners[key] = owner["name"]
        if gpu_node:
            self._cache.link_machine(
                gpu_node, [status[name] for name in ("providerID", "nodeName") if status.get(name)]
            )
        if gpu_node and not ours:
            self._queue.add((kinds.GPU_NODE, ("", gpu_node)), Lane.NODES)


def _waiting(phase: Phase, reason: str, message: str, machine: MachineStatus | None = None) -> Provisioning:
    return Provisioning(phase, Finding("Ready", False, reason, message), machine)
