"""The readings of one moment under /node: CPU, memory, a disk, an interface, a card or a container. Null is unknown."""

from collections.abc import Mapping

from msgspec import UNSET, Struct, UnsetType

from gputracker.ledger.ledger import Ledger
from gputracker.ledger.records import Container

# The values that Prometheus has for one moment, by the name of their query.
QueryValues = Mapping[str, float]
# The labels that identify one device: a disk's name and mount point, an interface's name, or a card's index.
DeviceKey = tuple[str, ...]


class _Point(Struct, gc=False):
    timestamp: int


class _PoweredPoint(_Point, kw_only=True):
    power: float | None
    temperature: float | None
    # Only the latest readings have these two.
    current: float | UnsetType | None = UNSET
    voltage: float | UnsetType | None = UNSET


class CpuPoint(_PoweredPoint):
    core_allocated: float | None
    core_count: int | None
    load_avg_1m: float | None
    load_avg_5m: float | None
    load_avg_15m: float | None
    usage_percent: float | None


class CardPoint(_PoweredPoint):
    index: int
    name: str | None
    compute_usage: float | None
    mem_total: int | None
    mem_used: int | None
    mem_usage: float | None


class MemoryPoint(_Point):
    total: int | None
    free: int | None
    used: int | None
    usage_percent: float | None


class DiskPoint(MemoryPoint):
    device: str
    mount_point: str


class NetworkPoint(_Point):
    interface: str
    rx_bytes: int | None
    rx_errors: int | None
    rx_packets: int | None
    tx_bytes: int | None
    tx_errors: int | None
    tx_packets: int | None


class ContainerCpu(Struct, gc=False):
    load: float | None


class ContainerMemory(Struct, gc=False):
    mem_limit: int | None
    mem_used: int | None
    usage_percent: float | None


class ContainerNetwork(Struct, gc=False):
    rx: int | None
    tx: int | None


class ContainerPoint(Struct, gc=False):
    cpu: ContainerCpu
    memory: ContainerMemory
    network: ContainerNetwork
    timestamp: int | UnsetType = UNSET


def _integer(values: QueryValues, name: str) -> int | None:
    return int(values[name]) if name in values else None


def _ratio(amount: float | None, whole: float | None, scale: int = 100) -> float | None:
    return None if amount is None or not whole else scale * amount / whole


class NodePoints:
    """Builds one node's points from Prometheus' values."""

    def __init__(self, ledger: Ledger, node: str, *, sees_pods: bool) -> None:
        self._account, self._node = ledger.accounts.get(node), ledger.nodes[node]
        cores = sum(pod.requests.get("cpu", 0) for pod in ledger.pods.get(node, {}).values()) / 1000
        self._allocated_cores = (int(cores) if cores.is_integer() else cores) if sees_pods else None

    def cpu(self, _: DeviceKey, at: int, values: QueryValues) -> CpuPoint:
        return CpuPoint(
            timestamp=at,
            core_allocated=self._allocated_cores,
            core_count=_integer(values, "core_count"),
            load_avg_1m=values.get("load_avg_1m"),
            load_avg_5m=values.get("load_avg_5m"),
            load_avg_15m=values.get("load_avg_15m"),
            usage_percent=values.get("usage_percent"),
            power=values.get("power"),
            temperature=values.get("temperature"),
        )

    def memory(self, _: DeviceKey, at: int, values: QueryValues) -> MemoryPoint:
        total, free = _integer(values, "total"), _integer(values, "free")
        used = None if total is None or free is None else total - free
        return MemoryPoint(at, total, free, used, _ratio(used, total))

    def disk(self, device: DeviceKey, at: int, values: QueryValues) -> DiskPoint:
        total, free, used = _integer(values, "total"), _integer(values, "free"), _integer(values, "used")
        return DiskPoint(at, total, free, used, _ratio(used, total), device=device[0], mount_point=device[1])

    def network(self, device: DeviceKey, at: int, values: QueryValues) -> NetworkPoint:
        counters = ("rx_bytes", "rx_errors", "rx_packets", "tx_bytes", "tx_errors", "tx_packets")
        return NetworkPoint(at, device[0], **{name: _integer(values, name) for name in counters})

    def gpu(self, device: DeviceKey, at: int, values: QueryValues) -> CardPoint:
        index, cards = int(device[0]), self._account.cards if self._account else ()
        used, free = _integer(values, "vram_used_bytes"), _integer(values, "vram_free_bytes")
        total = _integer(values, "vram_bytes") or (None if used is None or free is None else used + free)
        return CardPoint(
            timestamp=at,
            index=index,
            name=cards[index].model if index < len(cards) else None,
            compute_usage=round(100 * values["utilization"], 4) if "utilization" in values else None,
            mem_total=total,
            mem_used=used,
            mem_usage=_ratio(used, total, 1),
            power=values.get("power_watts"),
            temperature=values.get("temperature_celsius"),
        )

    def container(self, container: Container, values: QueryValues, pod_values: QueryValues) -> ContainerPoint:
        """Returns a container's point. If the container has no memory limit, the node's memory is its limit."""
        limit, used = container.limits.get("memory") or self._node.capacity.get("memory"), _integer(values, "mem_used")
        return ContainerPoint(
            ContainerCpu(values.get("load")),
            ContainerMemory(limit, used, _ratio(used, limit)),
            ContainerNetwork(_integer(pod_values, "rx"), _integer(pod_values, "tx")),
        )
