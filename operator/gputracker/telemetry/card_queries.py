"""The queries for each reading of a card: the agent's series, or dcgm-exporter's and AMD's made to look like them.

https://docs.nvidia.com/datacenter/dcgm/latest/reference/dcgm-exporter-metrics.html
https://github.com/ROCm/device-metrics-exporter/blob/main/docs/configuration/metricslist.md
"""

from collections.abc import Callable

from gputracker.telemetry import dcgm_names
from gputracker.telemetry.dcgm_names import Field, names_of
from gputracker.telemetry.nodes import NODE, NodeFinder
from gputracker.telemetry.prometheus import Labels

# Wraps each selector of a query, for example to drop stale samples.
Wrap = Callable[[str], str]

# A sample older than this is from an exporter that has gone, even if Prometheus would still return it.
FRESH_SECONDS = 90
DCGM_PODS = "namespace,pod,exported_namespace,exported_pod"
_CARD = f"{NODE},gpu"
_FOUR_SLICES = ".*(A30|RTX PRO 6000).*"
_AMD_CARD = f"{NODE},gpu_id"
# On a partitioned card, `gpu_id` numbers the partitions and not the cards.
_AMD_WHOLE = 'gpu_compute_partition_type!~"(?i)[cdqt]px",'
# The junction temperature at which an Instinct card throttles. The exporter does not give the limit.
_AMD_JUNCTION_CELSIUS = 100
_OF_DCGM_CARD = names_of(
    dcgm_names.TEMPERATURE, dcgm_names.MEMORY_USED, dcgm_names.UTILIZATION, dcgm_names.POWER, dcgm_names.ENGINE_ACTIVITY
)
_AMD_PREFIXES = ("", "amd_")
OF_ANY_CARD = (
    *_OF_DCGM_CARD,
    *names_of(dcgm_names.LAST_XID),
    *(f"{prefix}gpu_{field}" for prefix in _AMD_PREFIXES for field in ("gfx_activity", "health")),
    "gputracker_card_info",
)


def fresh(selector: str) -> str:
    return f"({selector} and {_seen_lately(selector)})"


def _seen_lately(selector: str) -> str:
    return f"(timestamp({selector}) > time() - {FRESH_SECONDS})"


def dcgm(field: Field, wrap: Wrap, matchers: str = "") -> str:
    """Returns a query for the field under either of its names, in its base unit and without blank values."""
    spellings = (f"({wrap(f'{name}{{{matchers}$M}}')} < {blank}){to_base_unit}" for name, to_base_unit, blank in field)
    return f"({' or '.join(spellings)})"


def amd(field: str, wrap: Wrap, matchers: str = "") -> str:
    """Queries an AMD field with and without the prefix that the exporter's chart and sample configuration add."""
    return f"({' or '.join(wrap(f'{prefix}gpu_{field}{{{_AMD_WHOLE}{matchers}$M}}') for prefix in _AMD_PREFIXES)})"


def card_queries(wrap: Wrap = fresh) -> dict[str, str]:
    """Returns a query for each field of `CardReading`. The agent labels cards `index`; others `gpu` or `gpu_id`."""

    def agent(name: str) -> str:
        return f"max by ({NODE},index) ({wrap(f'gputracker_card_{name}{{$M}}')})"

    def card(field: Field, matchers: str = "") -> str:
        # A MIG card may have a row for each instance, and a shared one for each pod. The largest is the card's.
        return f"max by ({_CARD}) ({dcgm(field, wrap, matchers)})"

    def amds(field: str) -> str:
        return f"max by ({_AMD_CARD}) ({amd(field, wrap)})"

    def sensor(field: str) -> str:
        """Drops 0, which older releases of AMD's exporter give for a sensor that the card lacks."""
        return f"({amds(field)} > 0)"

    def instances(field: Field, matchers: str) -> str:
        return f"max by ({_CARD},GPU_I_ID) ({dcgm(field, wrap, matchers)})"

    def memory(field: Field) -> str:
        return f"{card(field, whole)} or sum by ({_CARD}) ({instances(field, sliced)})"

    def mig_load(model: str, slices: int) -> str:
        weighted = (
            instances(dcgm_names.ENGINE_ACTIVITY, f'GPU_I_PROFILE=~"{n}g.*",{model},') + f" * {n}"
            for n in (1, 2, 3, 4, 7)
        )
        return f"sum by ({_CARD}) ({' or '.join(weighted)}) / {slices}"

    whole, sliced = 'GPU_I_ID="",', 'GPU_I_ID!="",'
    parts = " + ".join(
        card(part, whole) for part in (dcgm_names.MEMORY_USED, dcgm_names.MEMORY_FREE, dcgm_names.MEMORY_RESERVED)
    )
    loads = (
        card(dcgm_names.UTILIZATION, whole),
        card(dcgm_names.ENGINE_ACTIVITY, whole),
        mig_load(f'modelName=~"{_FOUR_SLICES}"', 4),
        mig_load(f'modelName!~"{_FOUR_SLICES}"', 7),
    )
    edge, junction = sensor("edge_temperature"), sensor("junction_temperature")
    of_amd = {
        "vram_bytes": f"{sensor('total_vram')} * 2^20",
        "vram_used_bytes": f"{amds('used_vram')} * 2^20",
        "vram_free_bytes": f"{amds('free_vram')} * 2^20",
        "utilization": f"({amds('gfx_activity')} <= 100) / 100",
        "power_watts": " or ".join(map(sensor, ("package_power", "average_package_power", "power_usage"))),
        "temperature_celsius": f"{edge} or {junction}",
        "temperature_limit_celsius": f"({junction} unless {edge}) * 0 + {_AMD_JUNCTION_CELSIUS}",
    }
    queries = {
        "vram_bytes": f"{agent('memory_total_bytes')} or {card(dcgm_names.MEMORY_TOTAL, whole)} or {parts}",
        "vram_used_bytes": f"{agent('memory_used_bytes')} or {memory(dcgm_names.MEMORY_USED)}",
        "vram_free_bytes": f"{agent('memory_free_bytes')} or {memory(dcgm_names.MEMORY_FREE)}",
        "utilization": " or ".join((agent("utilization_ratio"), *loads)),
        "power_watts": f"{agent('power_watts')} or {card(dcgm_names.POWER)}",
        "power_limit_watts": f"{agent('power_limit_watts')} or {card(dcgm_names.POWER_LIMIT)}",
        "voltage_volts": agent("voltage_volts"),
        "temperature_celsius": f"{agent('temperature_celsius')} or {card(dcgm_names.TEMPERATURE)}",
        "temperature_limit_celsius": (
            f"{agent('temperature_limit_celsius')} or {card(dcgm_names.SLOWDOWN_TEMPERATURE)}"
        ),
    }
    return {field: f"{query} or {of_amd[field]}" if field in of_amd else query for field, query in queries.items()}


def _any_dcgm(matchers: str = "") -> str:
    """Queries only the labels of dcgm-exporter's cards. Leaving the values out halves Prometheus' work."""
    return " or ".join(_seen_lately(f"{name}{{{matchers}}}") for name in _OF_DCGM_CARD)


_DCGM_IDENTITY = ",".join(("UUID", "modelName", "pci_bus_id", *dcgm_names.DRIVER_LABELS, *dcgm_names.SERIAL_LABELS))
# The query for each card's identifying labels. Its value is the time of the newest sample.
IDENTITY = (
    f"max by ({NODE},index,uuid,model,driver_version,cuda_version,compute_capability,serial,pci_bus_id)"
    f" ({_seen_lately('gputracker_card_info')})"
    f" or max by ({_CARD},{_DCGM_IDENTITY}) ({_any_dcgm()})"
    f" or max by ({_AMD_CARD},driver_version,serial_number) ({amd('gfx_activity', _seen_lately)})"
)
_WITH_POD = 'pod!=""'
_WITH_EXPORTED_POD = 'exported_pod!=""'
HOLDERS = (
    f"max by ({NODE},index,holder_namespace,holder_pod) ({fresh('gputracker_card_holder')})"
    f" or max by ({_CARD},{DCGM_PODS}) ({_any_dcgm(_WITH_EXPORTED_POD)} or {_any_dcgm(_WITH_POD)})"
    f" or max by ({_AMD_CARD},{DCGM_PODS}) ({amd('gfx_activity', _seen_lately, _WITH_EXPORTED_POD + ',')}"
    f" or {amd('gfx_activity', _seen_lately, _WITH_POD + ',')})"
)


# The labels that say which card a row is of.
ANY_CARD = f"{NODE},index,gpu,gpu_id"


def card_in(labels: Labels, find: NodeFinder) -> tuple[str, int] | None:
    index = labels.get("index") or labels.get("gpu") or labels.get("gpu_id", "")
    return (node, int(index)) if index.isdecimal() and (node := find(labels)) else None


def holder_in(labels: dict[str, str]) -> tuple[str, str]:
    """Returns the holder's namespace and name. If `pod` names the exporter's pod, the holder is in `exported_pod`."""
    prefix = next((prefix for prefix in ("holder_", "exported_") if f"{prefix}pod" in labels), "")
    return labels.get(f"{prefix}namespace") or labels.get("namespace", ""), labels.get(f"{prefix}pod", "")
