"""The queries for hosts and containers: the agent's series, node-exporter's and cAdvisor's."""

from gputracker.telemetry.card_queries import Wrap, fresh
from gputracker.telemetry.nodes import NODE

_BUSY = 'mode!~"idle|iowait",'
_DISKS = 'fstype!~"tmpfs|overlay|squashfs|ramfs|nsfs|fuse.*",'
_POD_INTERFACES = 'device!~"lo|veth.*|cali.*|lxc.*|azv.*|eni.*",'
# Only the machine's own ports are summed, as a pod's traffic also crosses bridges and tunnels.
_PORTS = "(en|eth|ib|wl).*"
_CONTAINERS = 'container!="",container!="POD",'
_THEIR_LABELS = {"mount_point": "mountpoint", "interface": "device"}
CONTAINER = "namespace,pod,container"


def _rate(selector: str) -> str:
    return f"irate({selector}[5m])"


def host_queries(wrap: Wrap = fresh) -> dict[str, dict[str, str]]:
    """Returns queries by section and field. Disk rows have `device` and `mount_point`; network rows `interface`."""

    def joined(ours: str, theirs: str, by: str) -> str:
        if by:
            label = by.rpartition(",")[2]
            theirs = f'label_replace({theirs}, "{label}", "$1", "{_THEIR_LABELS[label]}", "(.*)")'
        return f"max by ({NODE}{by}) ({wrap(f'gputracker_host_{ours}{{$M}}')} or {theirs})"

    def either(ours: str, theirs: str, by: str = "", matchers: str = "") -> str:
        return joined(ours, wrap(f"node_{theirs}{{{matchers}$M}}"), by)

    def busy(series: str) -> str:
        used, every = (
            f"sum by ({NODE}) ({_rate(selector)} and {wrap(selector)})"
            for selector in (f"{series}{{{_BUSY}$M}}", f"{series}{{$M}}")
        )
        return f"100 * {used} / {every}"

    disk, port = ",device,mount_point", ",interface"
    idle, energy = 'node_cpu_seconds_total{mode="idle",$M}', "gputracker_host_cpu_energy_joules_total{$M}"
    used = f"{wrap(f'node_filesystem_size_bytes{{{_DISKS}$M}}')} - {wrap('node_filesystem_free_bytes{$M}')}"
    return {
        "cpu": {
            "core_count": (
                f"max by ({NODE}) ({wrap('gputracker_host_cpu_cores{$M}')})"
                f" or count by ({NODE}) (max by ({NODE},cpu) ({wrap(idle)}))"
            ),
            "usage_percent": f"{busy('gputracker_host_cpu_seconds_total')} or {busy('node_cpu_seconds_total')}",
            **{f"load_avg_{span}m": either(f"load{span}", f"load{span}") for span in (1, 5, 15)},
            "temperature": either(
                "cpu_temperature_celsius", "hwmon_temp_celsius", matchers='chip=~".*(coretemp|k10temp).*",'
            ),
            "power": f"sum by ({NODE}) ({_rate(energy)} and {wrap(energy)})",
        },
        "memory": {
            "total": either("memory_total_bytes", "memory_MemTotal_bytes"),
            "free": either("memory_available_bytes", "memory_MemAvailable_bytes"),
        },
        "disk": {
            "total": either("disk_total_bytes", "filesystem_size_bytes", disk, _DISKS),
            "used": joined("disk_used_bytes", used, disk),
            "free": either("disk_free_bytes", "filesystem_avail_bytes", disk, _DISKS),
        },
        "network": {
            f"{short}_{what}": either(
                f"network_{way}_{what}_total", f"network_{way}_{theirs}_total", port, _POD_INTERFACES
            )
            for short, way in (("rx", "receive"), ("tx", "transmit"))
            for what, theirs in (("bytes", "bytes"), ("packets", "packets"), ("errors", "errs"))
        },
    }


def container_cpu(window: str) -> str:
    return f"max by ({CONTAINER}) (rate(container_cpu_usage_seconds_total{{{_CONTAINERS}$M}}[{window}]))"


CONTAINER_MEMORY = f"container_memory_working_set_bytes{{{_CONTAINERS}$M}}"


def container_queries() -> dict[str, str]:
    """A pod's containers share its network, so those rows have no `container`."""
    network = {
        short: f"sum by (namespace,pod) (max by (namespace,pod,interface) (container_network_{way}_bytes_total{{$M}}))"
        for short, way in (("rx", "receive"), ("tx", "transmit"))
    }
    return {"load": container_cpu("5m"), "mem_used": f"max by ({CONTAINER},name) ({CONTAINER_MEMORY})", **network}


def _sum_once(query: str, parts: str = "") -> str:
    """Sums without duplicates, as each replica of an HA Prometheus has a copy of every series."""
    return f"sum(max by ({NODE}{parts and ','}{parts}) ({query}))"


def cluster_usage_queries(window: str) -> dict[str, str]:
    """node-exporter comes first: it runs on every node, the agent maybe on GPU nodes alone."""
    pods = namespace_usage_queries(window)

    def cpu(series: str) -> str:
        return _sum_once(f"rate({series}{{{_BUSY}}}[{window}])", "cpu,mode")

    def disks(ours: str, theirs: str) -> str:
        return " or ".join(_sum_once(query, "device") for query in (theirs, f"gputracker_host_disk_{ours}_bytes"))

    def traffic(way: str) -> str:
        theirs = f'node_network_{way}_bytes_total{{device=~"{_PORTS}",{_POD_INTERFACES}}}'
        ours = f'gputracker_host_network_{way}_bytes_total{{interface=~"{_PORTS}"}}'
        return " or ".join(_sum_once(f"rate({selector}[{window}])", "device,interface") for selector in (theirs, ours))

    size = f"node_filesystem_size_bytes{{{_DISKS}}}"
    return {
        "cpu": f"{cpu('node_cpu_seconds_total')} or {cpu('gputracker_host_cpu_seconds_total')} or {pods['cpu']}",
        "memory": " or ".join(
            (
                _sum_once("node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes"),
                _sum_once("gputracker_host_memory_total_bytes - gputracker_host_memory_available_bytes"),
                pods["memory"],
            )
        ),
        "storage": disks("used", f"{size} - node_filesystem_free_bytes"),
        "storage_capacity": disks("total", size),
        "ingress": f"{traffic('receive')} or {pods['ingress']}",
        "egress": f"{traffic('transmit')} or {pods['egress']}",
        "network_capacity": _sum_once(
            f'node_network_speed_bytes{{device=~"{_PORTS}",{_POD_INTERFACES}}} > 0', "device"
        ),
        "gpu": pods["gpu"],
    }


def namespace_usage_queries(window: str) -> dict[str, str]:
    def traffic(way: str) -> str:
        return (
            f'sum(max by (namespace,pod,interface) (rate(container_network_{way}_bytes_total{{pod!="",$M}}[{window}])))'
        )

    return {
        "cpu": f"sum({container_cpu(window)})",
        "memory": f"sum(max by ({CONTAINER}) ({CONTAINER_MEMORY}))",
        "storage": (
            "sum(max by (namespace,persistentvolumeclaim) (kubelet_volume_stats_used_bytes{$M}))"
            f" or sum(max by ({CONTAINER}) (container_fs_usage_bytes{{{_CONTAINERS}$M}}))"
        ),
        "ingress": traffic("receive"),
        "egress": traffic("transmit"),
        "gpu": "sum(max by (namespace,model) (gputracker_namespace_gpus{$M})) or 0 * max(gputracker_ledger_nodes)",
    }
