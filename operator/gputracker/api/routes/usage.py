"""/api/v1/resources/usage: what the cluster or a namespace has used, from Prometheus."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response

from gputracker.api.errors import invalid
from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.node_entries import GB, number
from gputracker.api.routes.node_metrics import MAX_POINTS
from gputracker.api.routes.parameters import Moment, NamespaceName, Tidy
from gputracker.api.routes.quotas import GPUKeys, binding, read_quotas
from gputracker.api.service import Caller, Who
from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.periods import read_moment
from gputracker.resources import kinds
from gputracker.resources.base import Json, timestamp
from gputracker.telemetry.clusters import require_one_cluster
from gputracker.telemetry.current import all_of
from gputracker.telemetry.host_queries import cluster_usage_queries, namespace_usage_queries
from gputracker.telemetry.nodes import for_all, for_namespace
from gputracker.telemetry.prometheus import Points

_INTERVALS = {"hour": "5m", "day": "1h", "week": "6h", "month": "1d"}
_MBPS = 125_000
_UNITS: dict[str, tuple[int, Json]] = {
    "cpu": (1, {}),
    "memory": (GB, {"unit": "GB"}),
    "storage": (GB, {"unit": "GB"}),
    "gpu": (1, {}),
}

router = APIRouter(prefix="/api/v1/resources/usage", tags=["usage"])


@dataclass
class UsagePeriod:
    name: str
    start: int
    end: int
    step: int

    def to_json(self) -> Json:
        return {
            "period": self.name,
            "start_time": timestamp(self.start),
            "end_time": timestamp(self.end),
            "interval": _INTERVALS[self.name],
        }


async def _period(
    caller: Who,
    period: Annotated[Literal["hour", "day", "week", "month"], Tidy] = "hour",
    start_time: Moment = None,
    end_time: Moment = None,
) -> UsagePeriod:
    length, step = duration_seconds(period) or 0, duration_seconds(_INTERVALS[period]) or 1
    start, end, now = read_moment("start", start_time), read_moment("end", end_time), int(caller.service.clock.now())
    if end is None:
        end = now if start is None else min(now, start + length)
    start = end - length if start is None else start
    if start >= end:
        raise invalid("start_time", "must be before end_time, and in the past")
    if (end - start) // step > MAX_POINTS:
        raise invalid(
            "start_time",
            f"the range has more than {MAX_POINTS} points {_INTERVALS[period]} apart: choose a longer period",
        )
    return UsagePeriod(period, start, end, step)


@router.get("", response_model=schemas.Usage)
async def cluster_usage(caller: Who, period: Annotated[UsagePeriod, Depends(_period)]) -> Response:
    """CPU, memory, storage and network in use, and cards held."""
    await caller.require("list", kinds.NODE)
    await caller.require("list", kinds.POD)
    ledger, queries = caller.ledger(), cluster_usage_queries(f"{period.step}s")
    points = await _read(caller, period, {name: for_all(query) for name, query in queries.items()})
    nodes = ledger.nodes.values()
    measured = {name: points[f"{name}_capacity"] for name in ("storage", "network")}
    storage, network = (found[max(found)] if found else None for found in measured.values())
    capacities = {
        "cpu": number(sum(node.capacity.get("cpu", 0) for node in nodes), 1000),
        "memory": number(sum(node.capacity.get("memory", 0) for node in nodes), GB),
        "storage": storage and number(storage, GB),
        "network": network and number(network, _MBPS),
        "gpu": sum(len(account.managed) for account in ledger.accounts.values()),
    }
    return json_reply(period.to_json() | {"resources": _resources(points, "capacity", capacities)})


@router.get("/{namespace}", response_model=schemas.Usage)
async def namespace_usage(
    caller: Who, namespace: NamespaceName, period: Annotated[UsagePeriod, Depends(_period)]
) -> Response:
    """The same for one namespace, against its quotas."""
    await caller.require("list", kinds.POD, namespace)
    await caller.require_namespace(namespace)
    queries = namespace_usage_queries(f"{period.step}s")
    points = await _read(caller, period, {name: for_namespace(query, namespace) for name, query in queries.items()})
    readable = not caller.anonymous and await caller.can("list", kinds.QUOTA, namespace)
    quotas = await read_quotas(caller, namespace) if readable else []
    keys = GPUKeys(caller.ledger())
    limits = {kind: (binding(quotas, kind, keys) or {}).get("limit") for kind in _UNITS}
    return json_reply({"namespace": namespace} | period.to_json() | {"resources": _resources(points, "quota", limits)})


async def _read(caller: Caller, period: UsagePeriod, queries: dict[str, str]) -> dict[str, Points]:
    prometheus = caller.prometheus
    await require_one_cluster(prometheus, period.end, period.end - period.start)
    found = await all_of(prometheus.over(query, period.start, period.end, period.step) for query in queries.values())
    return {name: rows[0][1] if rows else {} for name, rows in zip(queries, found, strict=True)}


def _resources(points: dict[str, Points], bound: str, limits: Json) -> Json:
    """A moment without a reading has no point."""

    def percent(kind: str, amount: float) -> float | None:
        return round(100 * amount / limits[kind], 2) if limits.get(kind) else None

    found = {}
    for kind, (size, unit) in _UNITS.items():
        listed = [
            {"timestamp": timestamp(at), "usage": number(value, size), "usage_percent": percent(kind, value / size)}
            for at, value in points[kind].items()
        ]
        found[kind] = {bound: limits[kind], **unit, "data_points": listed}
    traffic = [
        (at, inward / _MBPS, points["egress"][at] / _MBPS)
        for at, inward in points["ingress"].items()
        if at in points["egress"]
    ]
    listed = [
        {
            "timestamp": timestamp(at),
            "ingress": number(a),
            "egress": number(b),
            "total": number(a + b),
            "usage_percent": percent("network", a + b),
        }
        for at, a, b in traffic
    ]
    return found | {"network": {bound: limits.get("network"), "unit": "Mbps", "data_points": listed}}
