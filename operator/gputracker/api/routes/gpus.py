"""/api/kubernetes/gpus: GPU objects, read and written with the caller's token."""

import asyncio
import re
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Body, Response
from msgspec import UNSET, UnsetType
from pydantic import ValidationError

from gputracker.api.caller import Caller, Who
from gputracker.api.dry_run import NOTHING_CHANGED, DryRun, as_parameters, is_dry_run_key
from gputracker.api.errors import invalid, not_found
from gputracker.api.replies import json_reply
from gputracker.api.routes.parameters import Name, NamespaceName
from gputracker.api.typed_replies import SCHEMA_REFERENCE, Encoded, as_json, typed_reply
from gputracker.cluster.client import ApiError, Client
from gputracker.cluster.decode import custom
from gputracker.cluster.listing import pages
from gputracker.ledger.readings import reading_of
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.gpu import GPU
from gputracker.resources.gpu_status import gpu_spec
from gputracker.resources.names import split_gpu_name

CLUSTER = "cluster-local"
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")

router = APIRouter(prefix="/api/kubernetes/gpus", tags=["gpus"])
GPUBody = Annotated[dict[str, Any], Body(description="A GPU object, as for kubectl apply.")]


class GPUObject(GPU):
    """A GPU object as the API server returns it."""

    api_version: str
    kind: str
    metadata: Json


# GPU objects pass through as JSON. Their schema comes from the model that also defines the CRD.
_GPU_SCHEMA = msgspec.Meta(extra_json_schema={"$ref": SCHEMA_REFERENCE.format(name=GPUObject.__name__)})


class GPUList(msgspec.Struct):
    cluster: str
    namespace: str
    count: int
    resources: list[Annotated[msgspec.Raw, _GPU_SCHEMA]]


class GPUChanged(msgspec.Struct):
    """Only a dry run has `status` and `resource`. `warning` says that the GPU was written without its status."""

    success: bool
    cluster: str
    name: str
    message: str
    status: Literal["dry_run"] | UnsetType = UNSET
    resource: Json | UnsetType = UNSET
    warning: str | UnsetType = UNSET


@router.get("")
@typed_reply
async def list_gpus(caller: Who, namespace: NamespaceName = "default") -> Encoded[GPUList]:
    """Returns the GPU objects of a namespace. Those that the operator made have the latest readings."""
    await caller.require("list", kinds.GPU, namespace)

    async def read_and_encode() -> Encoded[GPUList]:
        client, gpus = _reading_client(caller), []
        async for page in pages(client, kinds.GPU.path(namespace)):
            for raw in page.items or ():
                gpus.append(msgspec.Raw(msgspec.json.encode(_add_readings(caller, msgspec.json.decode(raw)))))
            await asyncio.sleep(0)
        return as_json(GPUList(CLUSTER, namespace, len(gpus), gpus))

    await caller.require_namespace(namespace)
    return await caller.service.shared.fresh(("gpus", namespace), read_and_encode)


@router.get("/{name}", response_model=GPUObject)
async def get_gpu(caller: Who, name: Name, namespace: NamespaceName = "default") -> Response:
    """Returns one GPU object. If the operator made it, it has the latest readings."""
    await caller.require("get", kinds.GPU, namespace, name)
    return json_reply(_add_readings(caller, await _reading_client(caller).request_json("GET", _path(namespace, name))))


@router.post("")
@typed_reply
async def create_gpu(caller: Who, body: GPUBody, dry_run: DryRun, namespace: NamespaceName | None = None) -> GPUChanged:
    """Creates a GPU object, and also writes its status if the body has one."""
    body, namespace = _validate(body, namespace, None)
    created = await caller.client.request_json("POST", kinds.GPU.path(namespace), as_parameters(dry_run), body)
    if dry_run:
        return _dry_run_reply("created", created)
    return await _finish(caller, "created", namespace, created["metadata"]["name"], body.get("status"))


@router.put("/{name}")
@typed_reply
async def update_gpu(
    caller: Who, name: Name, body: GPUBody, dry_run: DryRun, namespace: NamespaceName | None = None
) -> GPUChanged:
    """Replaces a GPU object. Returns 409 if the body has an outdated resourceVersion."""
    body, namespace = _validate(body, namespace, name)
    await caller.require("update", kinds.GPU, namespace, name)
    if not body["metadata"].get("resourceVersion"):
        current = await caller.client.request_json("GET", _path(namespace, name))
        body["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"]
    updated = await caller.client.request_json("PUT", _path(namespace, name), as_parameters(dry_run), body)
    if dry_run:
        return _dry_run_reply("updated", updated)
    return await _finish(caller, "updated", namespace, name, body.get("status"))


@router.delete("/{name}")
@typed_reply
async def delete_gpu(caller: Who, name: Name, dry_run: DryRun, namespace: NamespaceName = "default") -> GPUChanged:
    """Deletes a GPU object. If the operator made it, the operator creates it again."""
    await caller.require("delete", kinds.GPU, namespace, name)
    await caller.client.request("DELETE", _path(namespace, name), as_parameters(dry_run))
    if dry_run:
        return _dry_run_reply("deleted", {"metadata": {"name": name, "namespace": namespace}})
    return await _finish(caller, "deleted", namespace, name, None)


def _path(namespace: str, name: str, subresource: str = "") -> str:
    if not _OBJECT_NAME.fullmatch(name):
        raise not_found("gpu", name)
    return kinds.GPU.path(namespace, name, subresource)


def _validate(body: Json, namespace: str | None, name: str | None) -> tuple[Json, str]:
    """Returns the object to write and its namespace. A bad status is refused here, before anything is written."""
    body = {field: value for field, value in body.items() if not is_dry_run_key(field)}
    try:
        GPU.model_validate_json(msgspec.json.encode(body), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise invalid(".".join(map(str, first["loc"][:3])) or "body", first["msg"]) from None
    except (ValueError, OverflowError, RecursionError):
        raise invalid("body", "is nested too deep, or has text or a number that JSON cannot hold") from None
    meta = body.get("metadata") or {}
    if not isinstance(meta, dict) or not all(
        isinstance(meta.get(key, ""), str) for key in ("name", "namespace", "resourceVersion")
    ):
        raise invalid("metadata", "must be an object whose name, namespace and resourceVersion are text")
    if not re.fullmatch(r"[0-9]{0,18}", meta.get("resourceVersion", "")) or (
        name is None and meta.get("resourceVersion")
    ):
        raise invalid("metadata.resourceVersion", "must be the version that you read, and absent from a new object")
    for field, wanted in (("namespace", namespace), ("name", name)):
        if wanted and meta.get(field) not in (None, "", wanted):
            raise invalid(f"metadata.{field}", f"must be {wanted}, as in the URL")
    namespace = namespace or meta.get("namespace") or "default"
    if not _OBJECT_NAME.fullmatch(namespace):
        raise invalid("metadata.namespace", "is not a valid namespace name")
    envelope = {"apiVersion": kinds.GPU.api_version, "kind": kinds.GPU.name}
    return envelope | body | {"metadata": meta | ({"name": name} if name else {})}, namespace


def _dry_run_reply(verb: str, gpu: Json) -> GPUChanged:
    gpu["metadata"].pop("managedFields", None)
    message = f"{NOTHING_CHANGED}. The GPU would be {verb}"
    return GPUChanged(True, CLUSTER, gpu["metadata"]["name"], message, status="dry_run", resource=gpu)


async def _finish(caller: Caller, verb: str, namespace: str, name: str, status: Json | None) -> GPUChanged:
    """Writes the status, if the request had one, and returns the reply."""
    reply = GPUChanged(True, CLUSTER, name, f"GPU {verb} successfully")
    try:
        if status:
            await caller.client.request("PATCH", _path(namespace, name, "status"), body={"status": status})
    except ApiError as error:  # This is only a warning, because kubectl also writes an object without its status.
        reply.warning = f"The status was not written: {error}"
    return reply


def _add_readings(caller: Caller, gpu: Json) -> Json:
    gpu["metadata"].pop("managedFields", None)
    cache, name_parts = caller.service.cache, split_gpu_name(gpu["metadata"]["name"])
    if name_parts and not cache.freshness.problem and custom.made_by_operator(gpu):
        ledger, node, index = caller.ledger(), (gpu.get("spec") or {}).get("nodeName", ""), name_parts[1]
        account, reading = ledger.accounts.get(node), ledger.readings.get(node)
        # A tenant can copy the operator's labels to its own GPU object, which must not reveal how others use a card.
        in_operator_namespace = gpu["metadata"]["namespace"] == caller.service.namespace
        if in_operator_namespace and account and reading and index < len(account.cards):
            gpu["spec"] = gpu_spec(account, index, reading_of(index, account.cards[index], reading))
    return gpu


def _reading_client(caller: Caller) -> Client:
    """For a caller without a Kubernetes token the operator's account reads, after their rights have been checked."""
    return caller.client if caller.has_kubernetes_token else caller.service.client
