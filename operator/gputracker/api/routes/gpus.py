"""/api/kubernetes/gpus: GPU objects, read and written with the caller's token."""

import asyncio
import re
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Body, Response
from pydantic import ValidationError

from gputracker.api.dry_run import NOTHING_CHANGED, DryRun, as_parameters, is_dry_run_key
from gputracker.api.errors import invalid, not_found
from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.parameters import Name, NamespaceName
from gputracker.api.service import Caller, Who
from gputracker.cluster.client import ApiError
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


@router.get("", response_model=schemas.GPUList)
async def list_gpus(caller: Who, namespace: NamespaceName = "default") -> Response:
    """The GPU objects of a namespace, with the newest readings."""
    await caller.require("list", kinds.GPU, namespace)

    async def listed() -> bytes:
        client, found = caller.service.client if caller.anonymous else caller.client, []
        async for page in pages(client, kinds.GPU.path(namespace)):
            found += [
                msgspec.Raw(msgspec.json.encode(_current(caller, msgspec.json.decode(raw)))) for raw in page.items or ()
            ]
            await asyncio.sleep(0)
        return msgspec.json.encode(
            {"cluster": CLUSTER, "namespace": namespace, "count": len(found), "resources": found}
        )

    await caller.require_namespace(namespace)
    return json_reply(await caller.service.shared.fresh(("gpus", namespace), listed))


@router.get("/{name}", response_model=schemas.GPUObject)
async def get_gpu(caller: Who, name: Name, namespace: NamespaceName = "default") -> Response:
    """One GPU object, with the newest readings."""
    await caller.require("get", kinds.GPU, namespace, name)
    client = caller.service.client if caller.anonymous else caller.client
    return json_reply(_current(caller, await client.request_json("GET", _path(namespace, name))))


@router.post("", response_model=schemas.GPUChanged)
async def create_gpu(caller: Who, body: GPUBody, dry_run: DryRun, namespace: NamespaceName | None = None) -> Response:
    """Registers a GPU, with the status that the body carries."""
    body, namespace = _checked(body, namespace, None)
    created = await caller.client.request_json("POST", kinds.GPU.path(namespace), as_parameters(dry_run), body)
    if dry_run:
        return _previewed("created", created)
    return await _done(caller, "created", namespace, created["metadata"]["name"], body.get("status"))


@router.put("/{name}", response_model=schemas.GPUChanged)
async def update_gpu(
    caller: Who, name: Name, body: GPUBody, dry_run: DryRun, namespace: NamespaceName | None = None
) -> Response:
    """Replaces a GPU. With a resourceVersion that is no longer the object's, the answer is 409."""
    body, namespace = _checked(body, namespace, name)
    await caller.require("update", kinds.GPU, namespace, name)
    if not body["metadata"].get("resourceVersion"):
        body["metadata"]["resourceVersion"] = (await caller.client.request_json("GET", _path(namespace, name)))[
            "metadata"
        ]["resourceVersion"]
    updated = await caller.client.request_json("PUT", _path(namespace, name), as_parameters(dry_run), body)
    if dry_run:
        return _previewed("updated", updated)
    return await _done(caller, "updated", namespace, name, body.get("status"))


@router.delete("/{name}", response_model=schemas.GPUChanged)
async def delete_gpu(caller: Who, name: Name, dry_run: DryRun, namespace: NamespaceName = "default") -> Response:
    """Deletes a GPU. One that the operator made is made again."""
    await caller.require("delete", kinds.GPU, namespace, name)
    await caller.client.request("DELETE", _path(namespace, name), as_parameters(dry_run))
    if dry_run:
        return _previewed("deleted", {"metadata": {"name": name, "namespace": namespace}})
    return await _done(caller, "deleted", namespace, name, None)


def _path(namespace: str, name: str, subresource: str = "") -> str:
    if not _OBJECT_NAME.fullmatch(name):
        raise not_found("gpu", name)
    return kinds.GPU.path(namespace, name, subresource)


def _checked(body: Json, namespace: str | None, name: str | None) -> tuple[Json, str]:
    """The status is checked here too, so that a bad one does not leave half an object."""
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
        raise invalid("metadata.resourceVersion", "must be the one that was read, and absent from a new object")
    for field, wanted in (("namespace", namespace), ("name", name)):
        if wanted and meta.get(field) not in (None, "", wanted):
            raise invalid(f"metadata.{field}", f"differs from the request's, {wanted}")
    namespace = namespace or meta.get("namespace") or "default"
    if not _OBJECT_NAME.fullmatch(namespace):
        raise invalid("metadata.namespace", "is no namespace's name")
    envelope = {"apiVersion": kinds.GPU.api_version, "kind": kinds.GPU.name}
    return envelope | body | {"metadata": meta | ({"name": name} if name else {})}, namespace


def _previewed(verb: str, gpu: Json) -> Response:
    gpu["metadata"].pop("managedFields", None)
    reply = {"success": True, "cluster": CLUSTER, "name": gpu["metadata"]["name"], "status": "dry_run"}
    return json_reply(reply | {"message": f"{NOTHING_CHANGED}. The GPU would be {verb}", "resource": gpu})


async def _done(caller: Caller, verb: str, namespace: str, name: str, status: Json | None) -> Response:
    reply = {"success": True, "cluster": CLUSTER, "name": name, "message": f"GPU {verb} successfully"}
    try:
        if status:
            await caller.client.request("PATCH", _path(namespace, name, "status"), body={"status": status})
    except ApiError as error:  # kubectl, too, would have written the object without it.
        reply["warning"] = f"The status was not written: {error}"
    return json_reply(reply)


def _current(caller: Caller, gpu: Json) -> Json:
    gpu["metadata"].pop("managedFields", None)
    cache, named = caller.service.cache, split_gpu_name(gpu["metadata"]["name"])
    if named and not cache.freshness.problem and custom.made_by_operator(gpu):
        ledger, node, index = caller.ledger(), (gpu.get("spec") or {}).get("nodeName", ""), named[1]
        account, reading = ledger.accounts.get(node), ledger.readings.get(node)
        # Anyone can copy our marks, but a copy must not show how another namespace uses a card.
        ours = gpu["metadata"]["namespace"] == caller.service.namespace
        if ours and account and reading and index < len(account.cards):
            gpu["spec"] = gpu_spec(account, index, reading_of(index, account.cards[index], reading))
    return gpu
