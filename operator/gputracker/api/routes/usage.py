"""/api/v1/resources/usage: what the cluster or a namespace has used, from Prometheus."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from gputracker.api.caller import Caller, Who
from gputracker.api.errors import invalid
from gputracker.api.routes.node_entries import GB, number
from gputracker.api.routes.node_metrics import MAX_POINTS, sees_point
from gputracker.api.routes.parameters import Moment, NamespaceName, Tidy
from gputracker.api.routes.quotas import GPUKeys, lowest_limit, read_quotas
from gputracker.api.typed_replies import Hidden, typed_reply
from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.periods import read_moment
from gputracker.resources import kinds
from gputracker.resources.base import timestamp
from gputracker.telemetry.clusters import require_one_cluster
from gputracker.telemetry.current import all_of
from gputracker.telemetry.host_queries import cluster_usage_queries, namespace_usage_queries
from gputracker.telemetry.nodes import for_all, for_namespace
from gputracker.telemetry.prometheus import Points

_INTERVALS = {"hour": "5m", "day": "1h", "week": "6h", "month": "1d"}
_MBPS = 125_000
_TYPES_WITH_QUOTA = ("cpu", "memory", "storage", "gpu")

router = APIRouter(prefix="/api/v1/resources/usage", tags=["usage"])


class UsagePoint(Struct, gc=False):
    timestamp: str
    usage: float
    usage_percent: float | None


class TrafficPoint(Struct, gc=False):
    timestamp: str
    ingress: float
    egress: float
    total: float
    usage_percent: float | None


class _Bounded(Struct, kw_only=True):
    # The cluster's usage has a capacity, and a namespace's has a quota.
    capacity: float | UnsetType | None = UNSET
    quota: float | UnsetType | None = UNSET
    unit: str | UnsetType = UNSET


class UsageSeries(_Bounded):
    data_points: list[UsagePoint]


class TrafficSeries(_Bounded):
    data_points: list[TrafficPoint]


class UsageByResource(Struct):
    """A moment for which Prometheus has no reading has no data point."""

    cpu: UsageSeries
    memory: UsageSeries
    storage: UsageSeries
    gpu: UsageSeries
    network: TrafficSeries


class UsageReply(Struct):
    period: str
    start_time: str
    end_time: str
    interval: str
    resources: UsageByResource
    namespace: str | UnsetType = UNSET
    hidden: Hidden = UNSET


@dataclass
class UsagePeriod:
    name: str
    start: int
    end: int
    step: int


async def _read_period(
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


@router.get("")
@typed_reply
async def cluster_usage(caller: Who, period: Annotated[UsagePeriod, Depends(_read_period)]) -> UsageReply:
    """Returns the cluster's use of CPU, memory, storage and network, and its allocated cards, over a period."""
    await caller.require("list", kinds.NODE)
    await caller.require("list", kinds.POD)
    ledger, queries = caller.ledger(), cluster_usage_queries(f"{period.step}s")
    points = await _read_points(caller, period, {name: for_all(query) for name, query in queries.items()})

    def latest(name: str, unit: int) -> float | None:
        return number(points[name][max(points[name])], unit) if points[name] else None

    capacities = {
        "cpu": number(sum(node.capacity.get("cpu", 0) for node in ledger.nodes.values()), 1000),
        "memory": number(sum(node.capacity.get("memory", 0) for node in ledger.nodes.values()), GB),
        "storage": latest("storage_capacity", GB),
        "network": latest("network_capacity", _MBPS),
        "gpu": sum(len(account.managed) for account in ledger.accounts.values()),
    }
    return _build_reply(period, points, capacities)


@router.get("/{namespace}")
@typed_reply
async def namespace_usage(
    caller: Who, namespace: NamespaceName, period: Annotated[UsagePeriod, Depends(_read_period)]
) -> UsageReply:
    """Returns one namespace's use of each resource over a period, compared with its quotas."""
    await caller.require("list", kinds.POD, namespace)
    await caller.require_namespace(namespace)
    queries = {
        name: for_namespace(query, namespace) for name, query in namespace_usage_queries(f"{period.step}s").items()
    }
    own_period = await _since_creation(caller, namespace, period)
    points = await _read_points(caller, own_period, queries) if own_period else {name: {} for name in queries}
    sees_quotas = caller.has_kubernetes_token and await caller.can("list", kinds.QUOTA, namespace)
    quotas = await read_quotas(caller, namespace) if sees_quotas else []
    keys = GPUKeys(caller.ledger())
    limits = {kind: entry.limit for kind in _TYPES_WITH_QUOTA if (entry := lowest_limit(quotas, kind, keys))}
    reply = _build_reply(period, points, limits, namespace)
    fields = () if sees_quotas else ("quota", "data_points.usage_percent")
    hidden = [f"resources.{kind}.{field}" for kind in _TYPES_WITH_QUOTA for field in fields]
    if own_period != period:
        hidden += [f"resources.{kind}.data_points" for kind in UsageByResource.__struct_fields__]
    reply.hidden = hidden or UNSET
    return reply


async def _since_creation(caller: Caller, namespace: str, period: UsagePeriod) -> UsagePeriod | None:
    """Returns the part of the period that the caller may see, or None if there is none."""
    viewer = await caller.viewer(lambda: [namespace])
    moments = range(period.start, period.end + 1, period.step)
    start = next((moment for moment in moments if sees_point(viewer, period.step, namespace, moment)), None)
    return None if start is None else replace(period, start=start)


async def _read_points(caller: Caller, period: UsagePeriod, queries: dict[str, str]) -> dict[str, Points]:
    prometheus = caller.prometheus
    await require_one_cluster(prometheus, period.end, period.end - period.start)
    results = await all_of(prometheus.over(query, period.start, period.end, period.step) for query in queries.values())
    return {name: rows[0][1] if rows else {} for name, rows in zip(queries, results, strict=True)}


def _build_reply(
    period: UsagePeriod,
    points: dict[str, Points],
    limits: Mapping[str, float | None],
    namespace: str | UnsetType = UNSET,
) -> UsageReply:
    """Builds the reply. `limits` are the quotas of `namespace`, or the cluster's capacities if that is unset."""

    def percent(kind: str, amount: float) -> float | None:
        return round(100 * amount / limit, 2) if (limit := limits.get(kind)) else None

    def usage(kind: str, size: int = 1, unit: str | UnsetType = UNSET) -> UsageSeries:
        data_points = [
            UsagePoint(timestamp(at), number(value, size), percent(kind, value / size))
            for at, value in points[kind].items()
        ]
        return UsageSeries(data_points, unit=unit)

    traffic = []
    for at in (at for at in points["ingress"] if at in points["egress"]):
        ingress, egress = points["ingress"][at] / _MBPS, points["egress"][at] / _MBPS
        total = ingress + egress
        traffic.append(
            TrafficPoint(timestamp(at), number(ingress), number(egress), number(total), percent("network", total))
        )
    network = TrafficSeries(traffic, unit="Mbps")
    resources = UsageByResource(
        usage("cpu"), usage("memory", GB, "GB"), usage("storage", GB, "GB"), usage("gpu"), network
    )
    for kind, series in asdict(resources).items():
        if namespace is UNSET:
            series.capacity = limits.get(kind)
        else:
            series.quota = limits.get(kind)
    start, end = timestamp(period.start), timestamp(period.end)
    return UsageReply(period.name, start, end, _INTERVALS[period.name], resources, namespace)
