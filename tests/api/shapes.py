"""The fields that each route promises, with their types. A list stands for a list of at least one such item."""

NUMBER = (int, float)


def fields(kind, names):
    return dict.fromkeys(names.split(), kind)


def mismatches(value, shape, path=""):
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            return [f"{path}: {value!r}"]
        by_key = (mismatches(value.get(key, ...), part, f"{path}.{key}") for key, part in shape.items())
        return [mismatch for of_key in by_key for mismatch in of_key]
    if isinstance(shape, list):
        if not value:
            return [f"{path}: empty"]
        return [mismatch for item in value for mismatch in mismatches(item, shape[0], f"{path}[]")]
    fits = isinstance(value, shape) if isinstance(shape, type | tuple) else value == shape
    return [] if fits else [f"{path}: {value!r}"]


def envelope(name, content):
    return {"api_version": 1, "status": "success", "data": {name: content}}


READING = (*NUMBER, type(None))
CPU_ENTRY = (
    fields(int, "cpu_id created_at id service_port srio_id updated_at")
    | fields(str, "cpu_arch host_ip hostname os_type resource_type status")
    | {"cpu_type": (str, type(None)), "gpu": [{"index": int, "name": str}]}
)
NODE = CPU_ENTRY | fields(int, "box_id slot_id") | fields(str, "board_type box_type")
CPU = (
    fields(int, "core_count timestamp")
    | fields(NUMBER, "core_allocated load_avg_1m load_avg_5m load_avg_15m usage_percent")
    | fields(READING, "power temperature")
)
MEMORY = fields(int, "free total used timestamp") | {"usage_percent": NUMBER}
DISK = MEMORY | fields(str, "device mount_point")
NETWORK = fields(int, "rx_bytes rx_errors rx_packets tx_bytes tx_errors tx_packets timestamp") | {"interface": str}
CARD = fields(int, "index mem_total mem_used timestamp") | fields(NUMBER, "compute_usage mem_usage power temperature")
CONTAINER = {
    "cpu": {"load": NUMBER},
    "memory": fields(NUMBER, "mem_limit mem_used usage_percent"),
    "network": fields(int, "rx tx"),
}
COMPONENT = fields(str, "container_id container_name instance_id status uuid") | fields(
    int, "component_index timestamp"
)
METRICS = {
    "latest_cpu_metrics": CPU | fields(READING, "current voltage"),
    "latest_memory_metrics": MEMORY,
    "latest_disk_metrics": {"disk_count": int, "disks": [DISK]},
    "latest_network_metrics": {"network_count": int, "networks": [NETWORK]},
    "latest_gpu_metrics": {"gpu_count": int, "gpus": [CARD | {"name": str} | fields(READING, "current voltage")]},
    "latest_container_metrics": fields(int, "container_count paused_count running_count stopped_count timestamp")
    | {"component": [COMPONENT | {"resource": CONTAINER}]},
}
HISTORY = fields(int, "box_id cpu_id slot_id") | {
    "host_ip": "192.0.2.1",
    "time_range": "1m",
    "metrics": {
        "cpu": [CPU],
        "memory": [MEMORY],
        "disk": {"_dev_sda1": [DISK]},
        "network": {"eth0": [NETWORK]},
        "gpu": {"gpu_0": [CARD]},
        "container": {"team-a/train/main": [CONTAINER]},
    },
}
AMOUNTS = fields(NUMBER, "capacity allocatable allocated available")
ENTRY = fields(str, "id name status role created_at updated_at ip_address") | {
    "resources": {"cpu": AMOUNTS, "memory": AMOUNTS | {"unit": "GB"}, "pods": AMOUNTS, "gpu": AMOUNTS},
    "conditions": [fields(str, "type status last_transition_time reason message")],
    "labels": dict,
}
DETAIL = ENTRY | {
    "system_info": fields(str, "kernel_version os_image container_runtime_version kubelet_version architecture"),
    "taints": list,
    "pods": [fields(str, "name namespace status memory_request memory_limit") | fields(float, "cpu_request cpu_limit")],
}
QUOTA = fields(str, "resource_type unit") | fields(NUMBER, "limit used available")
RECOMMENDATION = (
    fields(str, "id resource_type recommendation_type confidence reason")
    | fields(dict, "current_value recommended_value potential_savings")
    | {"target": fields(str, "type name"), "observation_period": fields(str, "start_time end_time")}
)
ERROR = {"error": {"code": str, "message": str, "details": dict}}


def usage(bound):
    point = {"timestamp": str, "usage": NUMBER, "usage_percent": READING}
    traffic = {"timestamp": str, "usage_percent": READING} | fields(NUMBER, "ingress egress total")
    sized = {bound: READING, "unit": "GB", "data_points": [point]}
    return fields(str, "period start_time end_time interval") | {
        "resources": {
            "cpu": {bound: NUMBER, "data_points": [point]},
            "gpu": {bound: READING, "data_points": [point]},
            "memory": sized,
            "storage": sized,
            "network": {bound: READING, "unit": "Mbps", "data_points": [traffic]},
        }
    }


RESOURCES = "/api/v1/resources"
ROUTES = {
    "/node": envelope("nodes", [NODE]),
    "/node/hierarchical": envelope(
        "nodes_hierarchical",
        [{"box_id": 7, "box_type": str, "slots": [{"slot_id": 0, "board_type": str, "cpus": [CPU_ENTRY]}]}],
    ),
    "/node/metrics": envelope("nodes_metrics", [NODE | METRICS]),
    "/node/historical-metrics?host_ip=192.0.2.1": envelope("historical_metrics", HISTORY),
    "/api/kubernetes/gpus?namespace=default": {
        "cluster": "cluster-local",
        "namespace": "default",
        "count": int,
        "resources": [{"apiVersion": "example.com/v1", "kind": "GPU"} | fields(dict, "metadata spec status")],
    },
    f"{RESOURCES}/quotas?namespace=team-a": {"namespace": "team-a", "quotas": [QUOTA]},
    f"{RESOURCES}/nodes": {"total": 2, "limit": 20, "offset": 0, "nodes": [ENTRY]},
    f"{RESOURCES}/nodes/a": DETAIL,
    **{f"{RESOURCES}/usage?period={period}": usage("capacity") for period in ("hour", "day", "week", "month")},
    f"{RESOURCES}/usage/team-a": usage("quota") | {"namespace": "team-a"},
    f"{RESOURCES}/recommendations": {"recommendations": [RECOMMENDATION]},
}
