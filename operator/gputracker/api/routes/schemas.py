"""The schemas of the replies, for OpenAPI. Replies are encoded without them; the tests hold the two together."""

from typing import Any

from pydantic import BaseModel, create_model

from gputracker.ledger.usage import MEASURES
from gputracker.resources.gpu import GPU
from gputracker.resources.tracker import TrackerStatus

# What is unknown is null.
Text, Whole, Number = str | None, int | None, float | None
Object = dict[str, Any]


def _object(name: str, *groups: tuple[Any, str], base: type[BaseModel] = BaseModel) -> Any:
    """Each group is a type and the names of the fields that have it. A name that ends in `?` may be absent."""
    fields: dict[str, Any] = {
        field.removesuffix("?"): (kind, None if field.endswith("?") else ...)
        for kind, names in groups
        for field in names.split()
    }
    return create_model(name, __base__=base, **fields)


def _list(item: Any) -> Any:
    return list[item]


def _map(value: Any) -> Any:
    return dict[str, value]


def _envelope(name: str, field: str, content: Any) -> Any:
    return _object(name, (int, "api_version"), (str, "status"), (_object(f"{name}Data", (content, field)), "data"))


_PodName = _object("PodName", (str, "namespace name"))
_PodReason = _object("PodReason", (str, "reason message"), base=_PodName)
_Holder = _object("Holder", (str, "namespace workload"), (float, "gpus"))
_Waiting = _object(
    "Waiting",
    (str, "kind workload"),
    (Number, "gpus"),
    (int | None, "ahead"),
    (Text, "since queue freeAt"),
    (_list(_Holder), "holders"),
    base=_PodReason,
)
Pending = _object("Pending", (_list(_Waiting), "pending jobs"), (_list(str), "notes"))
_Figures = _object("Figures", (int, "nodes cards down"), (float, "held usable cordoned not_ready out_of_service"))
_FleetNode = _object(
    "FleetNode",
    (str, "name sharing phase state cards"),
    (Text, "model problem driver"),
    (float, "allocated available usable"),
    (int, "down"),
    (list[str], "pools"),
)
Pulse = _object("Pulse", (bool, "telemetry"), (Text, "telemetry_problem"))
Fleet = _object(
    "Fleet",
    (TrackerStatus, "totals"),
    (_Figures, "figures untracked"),
    (list[str], "cardless"),
    (_list(_object("Pool", (str, "name"), base=_Figures)), "pools"),
    (_list(_FleetNode), "nodes"),
    base=Pulse,
)
Access = _object("Access", (bool, "nodes all_pods"), (list[str], "namespaces"))
_Holding = _object(
    "Holding",
    (str, "namespace workload"),
    (Text, "user since queue"),
    (int, "pods"),
    (float, " ".join(MEASURES)),
    (bool, "used_is_card_load"),
    (list[str], "nodes models faults"),
)
Holdings = _object("Holdings", (str, "currency"), (_list(_Holding), "holdings"))

_Amounts = _object("Amounts", (float, "capacity allocatable"), (Number, "allocated available"), (Text, "unit? model?"))
_Condition = _object("NodeCondition", (str, "type status"), (Text, "last_transition_time reason message"))
_Drain = _object(
    "Drain", (str, "id state message started_at updated_at"), (int, "pods_remaining"), (_list(_PodReason), "held_back")
)
_Node = _object(
    "Node",
    (str, "id name status role"),
    (Text, "created_at updated_at ip_address"),
    (_object("NodeResources", (_Amounts, "cpu memory pods gpu")), "resources"),
    (_list(_Condition), "conditions"),
    (dict[str, str], "labels"),
    (_Drain | None, "drain"),
)
NodePage = _object("NodePage", (int, "total limit offset"), (_list(_Node), "nodes"))
_Pod = _object(
    "Pod",
    (str, "status memory_request memory_limit workload"),
    (float, "cpu_request cpu_limit gpu_request"),
    base=_PodName,
)
_System = _object("System", (Text, "kernel_version os_image container_runtime_version kubelet_version architecture"))
_Taint = _object("Taint", (str, "key value effect"))
NodeDetails = _object(
    "NodeDetails", (_System, "system_info"), (_list(_Taint), "taints"), (_list(_Pod), "pods"), base=_Node
)
NodeChanged = _object("NodeChanged", (str, "id name status message"))
DrainStarted = _object(
    "DrainStarted",
    (_list(_PodName), "evict"),
    (_list(_PodReason), "stay held_back"),
    (bool, "would_start?"),
    base=NodeChanged,
)

GPUObject = _object("GPUObject", (str, "apiVersion kind"), (Object, "metadata"), base=GPU)
GPUList = _object("GPUList", (str, "cluster namespace"), (int, "count"), (_list(GPUObject), "resources"))
GPUChanged = _object(
    "GPUChanged", (bool, "success"), (str, "cluster name message status? warning?"), (Object, "resource?")
)

_Quota = _object(
    "Quota",
    (str, "resource_type unit namespace? source? message?"),
    (Number, "limit used available"),
    (bool, "enforced?"),
)
Quotas = _object("Quotas", (Text, "namespace"), (_list(_Quota), "quotas"), (str, "message"))
QuotasChanged = _object("QuotasChanged", (str, "namespace message status?"), (_list(_Quota), "updated_quotas"))

_Point = _object("UsagePoint", (str, "timestamp"), (float, "usage? ingress? egress? total?"), (Number, "usage_percent"))
_Use = _object("Use", (Number, "capacity? quota?"), (str, "unit?"), (_list(_Point), "data_points"))
_Uses = _object("Uses", (_Use, "cpu memory storage gpu network"))
Usage = _object("Usage", (str, "period start_time end_time interval namespace?"), (_Uses, "resources"))

_Recommendation = _object(
    "Recommendation",
    (str, "id resource_type recommendation_type confidence reason"),
    (_object("Target", (str, "type name api_group"), (Text, "namespace")), "target"),
    (Object, "current_value recommended_value potential_savings evidence"),
    (_object("Observed", (str, "start_time end_time")), "observation_period"),
    (bool, "applicable"),
    (Text, "why_not_applicable"),
)
Recommendations = _object("Recommendations", (Text, "namespace message"), (_list(_Recommendation), "recommendations"))
Applied = _object("Applied", (str, "id status message"), (Text, "estimated_completion_time"), (Object, "change"))

_Machine = _object(
    "Machine",
    (int, "id cpu_id srio_id"),
    (str, "name hostname status resource_type"),
    (Text, "host_ip cpu_arch cpu_type os_type"),
    (Whole, "service_port created_at updated_at"),
    (_list(_object("Card", (int, "index"), (Text, "name"))), "gpu"),
)
_Placed = _object("PlacedMachine", (int, "box_id slot_id"), (str, "box_type board_type"), base=_Machine)
_Slot = _object("Slot", (int, "slot_id"), (str, "board_type"), (_list(_Machine), "cpus"))
_Box = _object("Box", (int, "box_id"), (str, "box_type"), (_list(_Slot), "slots"))
Inventory = _envelope("Inventory", "nodes", _list(_Placed))
Hierarchy = _envelope("Hierarchy", "nodes_hierarchical", _list(_Box))

_At = _object("Reading", (int, "timestamp"))
_LOADS = "load_avg_1m load_avg_5m load_avg_15m usage_percent"
_POWER = "power temperature current? voltage?"
_Cpu = _object("CpuReading", (Whole, "core_count"), (Number, f"core_allocated {_LOADS} {_POWER}"), base=_At)
_Space = _object("MemoryReading", (Whole, "total free used"), (Number, "usage_percent"), base=_At)
_Disk = _object("DiskReading", (str, "device mount_point"), base=_Space)
_TRAFFIC = "rx_bytes rx_errors rx_packets tx_bytes tx_errors tx_packets"
_Network = _object("NetworkReading", (str, "interface"), (Whole, _TRAFFIC), base=_At)
_Card = _object(
    "CardReading",
    (int, "index"),
    (Text, "name"),
    (Whole, "mem_total mem_used"),
    (Number, f"compute_usage mem_usage {_POWER}"),
    base=_At,
)
_Container = _object("ContainerReading", (_map(Number), "cpu memory network"), (int, "timestamp?"))
_Component = _object(
    "Component",
    (int, "component_index"),
    (Text, "container_id"),
    (str, "container_name instance_id uuid status"),
    (_Container, "resource"),
    base=_At,
)
_COUNTS = "container_count running_count paused_count stopped_count"
_Measured = _object(
    "MeasuredMachine",
    (_Cpu, "latest_cpu_metrics"),
    (_Space, "latest_memory_metrics"),
    (_object("Disks", (int, "disk_count"), (_list(_Disk), "disks")), "latest_disk_metrics"),
    (_object("Networks", (int, "network_count"), (_list(_Network), "networks")), "latest_network_metrics"),
    (_object("Cards", (int, "gpu_count"), (_list(_Card), "gpus")), "latest_gpu_metrics"),
    (_object("Containers", (int, _COUNTS), (_list(_Component), "component"), base=_At), "latest_container_metrics"),
    base=_Placed,
)
LatestMetrics = _envelope("LatestMetrics", "nodes_metrics", _list(_Measured))
_Sections = _object(
    "Sections",
    (_list(_Cpu), "cpu?"),
    (_list(_Space), "memory?"),
    (_map(_list(_Disk)), "disk?"),
    (_map(_list(_Network)), "network?"),
    (_map(_list(_Card)), "gpu?"),
    (_map(_list(_Container)), "container?"),
)
_History = _object(
    "History", (int, "box_id slot_id cpu_id"), (Text, "host_ip"), (str, "time_range"), (_Sections, "metrics")
)
HistoricalMetrics = _envelope("HistoricalMetrics", "historical_metrics", _History)


_SPAN = _object("Span", (str, "start end"), (float, "hours"))
_BOOKS = _object(
    "Books",
    (str, "start end timezone currency"),
    (float, "covered_hours unsure_gpu_hours"),
    (list[_SPAN], "gaps sampled bridged lossy"),  # type: ignore[valid-type]
    (list[str], "notes"),
)
_HELD = _object(
    "Held",
    (float, "held_gpu_hours unmeasured_gpu_hours unpriced_gpu_hours"),
    (Number, "used_gpu_hours idle_gpu_hours cost idle_cost shared_gpu_hours? shared_cost? total_cost?"),
)
_BALANCE = _object(
    "Balance",
    *((Number, f"{part}_gpu_hours {part}_cost") for part in ("capacity", "held", "free", "stranded", "down")),
    (Number, "unpriced_gpu_hours"),
    (Text, "cluster? day? node? model?"),
)
# A row has the keys of `total`, and one for each grouping.
Report = _object(
    "Report",
    (list[Object], "rows"),
    (_HELD, "total"),
    (_object("Unshared", (Number, "gpu_hours cost")), "unshared?"),
    (_BALANCE | None, "balance"),
    (list[_BALANCE] | None, "balances"),  # type: ignore[valid-type]
    base=_BOOKS,
)
_RUN = _object(
    "Run",
    (str, "started outcome"),
    (Text, "ended"),
    (float, "gpus gpu_hours"),
    (Whole, "exit_code peak_memory_bytes"),
    (Number, "mean_load cost"),
)
_PAST_POD = _object("PastPod", (str, "name uid node attribution"), (list[int], "cards"), base=_RUN)
_FAULT = _object(
    "Fault",
    (str, "id node severity cause meaning action start scope attribution"),
    (Text, "detail end recovery model uuid serial pci_address driver_version"),
    (list[str], "signals"),
    (list[int], "cards"),
    (float, "hours"),
    (int, "relapses"),
)
_JOBS_FAULT = _object("JobsFault", (str, "pod hit"), base=_FAULT)
_PAST_JOB = _object(
    "PastJob",
    (str, "namespace workload submitted"),
    (Text, "cluster user queue"),
    (Whole, "waited_seconds ran_seconds"),
    (list[str], "models nodes"),
    (float, "unpriced_gpu_hours"),
    (bool, "whole"),
    (list[_PAST_POD], "pods"),  # type: ignore[valid-type]
    (list[_JOBS_FAULT], "faults"),  # type: ignore[valid-type]
    base=_RUN,
)
Jobs = _object("Jobs", (list[_PAST_JOB], "jobs"), base=_BOOKS)  # type: ignore[valid-type]
_HIT_POD = _object("HitPod", (str, "namespace name uid workload attribution"))
_FAULT_WITH_PODS = _object(
    "FaultWithPods",
    (Text, "cluster?"),
    (list[_HIT_POD] | None, "pods"),  # type: ignore[valid-type]
    (bool, "pods_left_out"),
    base=_FAULT,
)
_CARD_HOLDER = _object("CardHolder", (str, "workload attribution"), (Text, "user"), (float, "share"), base=_PodName)
_NODES_CARD = _object(
    "NodesCard",
    (int, "index"),
    (Text, "state model uuid fault"),
    (_list(_CARD_HOLDER), "holders"),
    (Whole, "memory_used_bytes memory_bytes"),
    (Number, "load temperature_celsius power_watts"),
)
FleetNodeDetails = _object(
    "FleetNodeDetails",
    (str, "name sharing state"),
    (Text, "model driver cuda zone"),
    (_Figures | None, "figures"),
    (list[str], "problems"),
    (int, "recent_outages"),
    (_Drain | None, "drain"),
    (_list(_NODES_CARD), "cards"),
    (_list(_FAULT_WITH_PODS), "faults"),
)
_RELIABILITY = _object(
    "Reliability",
    (int, "outages lasting"),
    (float, "down_hours gpu_hours_lost"),
    (Number, "availability mtbf_hours mttr_hours"),
    (dict[str, int], "causes"),
)
# A row has the keys of `total`, and those of its grouping.
Faults = _object(
    "Faults",
    (str, "start end timezone source by"),
    (Number, "covered_hours"),
    (list[Object] | None, "gaps bridged lossy"),
    (list[_FAULT_WITH_PODS], "faults"),  # type: ignore[valid-type]
    (list[Object], "rows"),
    (_RELIABILITY, "total"),
    (list[str], "notes"),
)
