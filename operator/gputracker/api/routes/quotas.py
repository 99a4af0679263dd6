"""/api/v1/resources/quotas: real ResourceQuotas, read and written with the caller's token."""

from collections import defaultdict
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from gputracker.api.change_events import post_event
from gputracker.api.dry_run import NOTHING_CHANGED, DryRun, as_parameters
from gputracker.api.errors import RestError, invalid
from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.node_entries import GB, number
from gputracker.api.routes.parameters import NamespaceName, Tidy, TidyOrNone
from gputracker.api.service import Caller, Who
from gputracker.cluster.decode.policies import quota_of
from gputracker.cluster.decode.quantities import amounts
from gputracker.cluster.listing import list_objects
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.policies import Quota
from gputracker.ledger.vendors import registry
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.names import OPERATOR

ResourceType = Literal["cpu", "memory", "storage", "network", "gpu"]
# For each type: its unit's name and size, and the keys of a ResourceQuota that limit it, the usual one first.
_TYPES = {
    "cpu": ("cores", 1000, ("requests.cpu", "cpu")),
    "memory": ("GB", GB, ("requests.memory", "memory")),
    "storage": ("GB", GB, ("requests.storage",)),
    # Its keys, and their sizes, depend on the fleet.
    "gpu": ("GPUs", 1, ()),
}
_NO_NETWORK = "Kubernetes cannot enforce a network quota"
_NETWORK = {
    "resource_type": "network",
    "limit": None,
    "used": None,
    "available": None,
    "unit": "Mbps",
    "enforced": False,
    "message": _NO_NETWORK,
}

router = APIRouter(prefix="/api/v1/resources/quotas", tags=["quotas"])


class GPUKeys:
    """The keys of a ResourceQuota that limit this fleet's cards."""

    def __init__(self, ledger: Ledger) -> None:
        self._settings = ledger.settings
        self._sizes: dict[str, int] = {}
        for resource, each in registry.card_asks((one.inventory for one in ledger.accounts.values()), whole=False):
            self._sizes.setdefault(f"requests.{resource}", each)
        self.usual = next(iter(self._sizes))

    def among(self, quotas: list[Quota]) -> list[str]:
        """Those that the quotas have: first the fleet's own, then any other device plugin's."""
        stated = sorted({key for quota in quotas for key in quota.hard})
        others = (key for key in stated if registry.is_unit_resource(key.removeprefix("requests."), self._settings))
        return [*(key for key in self._sizes if key in stated), *others]

    def size(self, kind: str, key: str) -> int:
        """How much of the key one of the type's units is."""
        return self._sizes.get(key, _TYPES[kind][1])


class NewLimit(BaseModel):
    resource_type: Annotated[ResourceType, Tidy]
    limit: float = Field(ge=0, le=10**9, allow_inf_nan=False, strict=True)


class NewLimits(BaseModel):
    quotas: list[NewLimit] = Field(min_length=1, max_length=5)


@router.get("", response_model=schemas.Quotas)
async def list_quotas(
    caller: Who,
    namespace: Annotated[NamespaceName | None, TidyOrNone] = None,
    resource_type: Annotated[ResourceType | None, TidyOrNone] = None,
) -> Response:
    """For each namespace and type, the limit that binds."""
    by_namespace: defaultdict[str, list[Quota]] = defaultdict(list)
    for quota in await read_quotas(caller, namespace or ""):
        by_namespace[quota.namespace].append(quota)
    if namespace and not by_namespace:
        await caller.require_namespace(namespace)
    keys = GPUKeys(caller.ledger())
    found = (
        binding(quotas, kind, keys)
        for _, quotas in sorted(by_namespace.items())
        for kind in _TYPES
        if resource_type in (None, kind)
    )
    listed = [_NETWORK] if resource_type == "network" else [entry for entry in found if entry]
    return json_reply({"namespace": namespace, "quotas": listed, "message": _NO_NETWORK})


@router.put("/{namespace}", response_model=schemas.QuotasChanged)
async def update_quotas(caller: Who, namespace: NamespaceName, body: NewLimits, dry_run: DryRun) -> Response:
    """Sets these limits, and leaves all others as they are."""
    quotas, keys = await read_quotas(caller, namespace), GPUKeys(caller.ledger())
    wanted = {new.resource_type: new.limit for new in body.quotas}
    if len(wanted) < len(body.quotas):
        raise invalid("quotas", "has a resource_type twice")
    changes: defaultdict[str, Json] = defaultdict(dict)
    for kind, limit in wanted.items():
        if kind != "network":
            for name, key in _places(quotas, kind, keys):
                changes[name][key] = _quantity(kind, limit, keys.size(kind, key))
    # Tried first, so that a refusal leaves no half of the change, and only who may make it learns what is in use.
    tried = await _write(caller, namespace, quotas, changes, dry_run=True)
    if not changes:
        await caller.require("patch", kinds.QUOTA, namespace)
        await caller.require_namespace(namespace)
    notes = [
        note
        for kind, limit in wanted.items()
        if (note := await _check_use(caller, namespace, quotas, kind, limit, keys))
    ]
    if not dry_run:
        await _write(caller, namespace, quotas, changes, dry_run=False)
    after = [quota for quota in quotas if quota.name not in changes] + tried
    updated = [_NETWORK if kind == "network" else binding(after, kind, keys) for kind in wanted]
    if dry_run or changes:
        notes.insert(0, NOTHING_CHANGED if dry_run else "Resource quotas updated successfully")
    reply = {"namespace": namespace, "updated_quotas": updated, "message": ". ".join(notes)}
    return json_reply(reply | {"status": "dry_run"} if dry_run else reply)


async def _write(
    caller: Caller, namespace: str, quotas: list[Quota], changes: dict[str, Json], *, dry_run: bool
) -> list[Quota]:
    existing, written = {quota.name: quota for quota in quotas}, []
    for name, hard in changes.items():
        method, path = (
            ("PATCH", kinds.QUOTA.path(namespace, name)) if name in existing else ("POST", kinds.QUOTA.path(namespace))
        )
        body = {"metadata": {"name": name}, "spec": {"hard": hard}}
        quota = await caller.client.request_json(method, path, as_parameters(dry_run), body)
        written.append(quota_of(quota))
        if not dry_run:
            changes_in_words = (f"{key} from {_earlier(existing.get(name), key)} to {hard[key]}" for key in hard)
            message = f"The REST API changed {', '.join(changes_in_words)}."
            await post_event(caller.service, kinds.QUOTA, quota["metadata"], "QuotaChanged", message)
    return written


def _earlier(quota: Quota | None, key: str) -> str:
    if quota is None or key not in quota.hard:
        return "no limit"
    return f"{quota.hard[key]}m" if key.endswith("cpu") else str(quota.hard[key])


async def _check_use(
    caller: Caller, namespace: str, quotas: list[Quota], kind: str, limit: float, keys: GPUKeys
) -> str | None:
    """Refuses a limit below what is in use. Returns what else the caller should know."""
    if kind == "network":
        return f"{_NO_NETWORK}, so none was set"
    places = _places(quotas, kind, keys)
    counted = [quota.used[key] for quota in quotas for name, key in places if name == quota.name and key in quota.used]
    # The quota controller counts only what a quota limits already.
    amount = max(counted) if counted else await _in_use(caller, namespace, places[0][1].removeprefix("requests."))
    if amount is None:
        return f"What is in use of {kind} is not known, as your token may not list persistentvolumeclaims"
    if limit < (used := amount / keys.size(kind, places[0][1])):
        message = f"{number(used)} {_TYPES[kind][0]} of {kind} are in use, more than the new limit of {number(limit)}"
        raise RestError(403, message, "QUOTA_EXCEEDED", resource_type=kind, used=number(used), limit=number(limit))
    return None


async def _in_use(caller: Caller, namespace: str, resource: str) -> int | None:
    """As a quota counts it: every pod that has not finished, with a node or without, and every volume claim."""
    if resource != "storage":
        return sum(pod.requests.get(resource, 0) for pod in caller.ledger().all_pods() if pod.namespace == namespace)
    if not await caller.can("list", kinds.VOLUME_CLAIM, namespace):
        return None
    claims = await list_objects(caller.client, kinds.VOLUME_CLAIM.path(namespace))
    return sum(amounts(claim["spec"]["resources"].get("requests")).get(resource, 0) for claim in claims)


async def read_quotas(caller: Caller, namespace: str) -> list[Quota]:
    """Those that limit a whole namespace."""
    return [
        quota
        for quota in map(quota_of, await list_objects(caller.client, kinds.QUOTA.path(namespace)))
        if not quota.scoped
    ]


def binding(quotas: list[Quota], kind: str, keys: GPUKeys) -> Json | None:
    """The lowest limit on requests, or failing that on limits."""
    found = _limits(quotas, kind, keys) or [(quota, key) for quota in quotas if (key := f"limits.{kind}") in quota.hard]
    if not found:
        return None
    quota, key = min(found, key=lambda one: one[0].hard[one[1]])
    unit, size = _TYPES[kind][0], keys.size(kind, key)
    hard, used = quota.hard[key], quota.used.get(key)
    return {
        "resource_type": kind,
        "limit": number(hard, size),
        # The quota controller has not counted yet.
        "used": None if used is None else number(used, size),
        "available": None if used is None else number(max(0, hard - used), size),
        "unit": unit,
        "namespace": quota.namespace,
        "source": f"{quota.name}/{key}",
    }


def _limits(quotas: list[Quota], kind: str, keys: GPUKeys) -> list[tuple[Quota, str]]:
    limiting = _TYPES[kind][2] or keys.among(quotas)[:1]
    return [(quota, key) for quota in quotas for key in limiting if key in quota.hard]


def _places(quotas: list[Quota], kind: str, keys: GPUKeys) -> list[tuple[str, str]]:
    """Every quota that limits this type must change, or the lowest would go on binding."""
    found = _limits(quotas, kind, keys)
    home = min((quota.name for quota in quotas), default=OPERATOR)
    return [(quota.name, key) for quota, key in found] or [(home, keys.usual if kind == "gpu" else _TYPES[kind][2][0])]


def _quantity(kind: str, limit: float, size: int) -> str:
    if kind == "gpu" and not limit.is_integer():
        raise invalid("quotas.limit", "must be a whole number for gpu")
    return {"cpu": f"{round(limit * 1000)}m", "gpu": str(int(limit) * size)}.get(kind) or f"{round(limit * 1024)}Mi"
