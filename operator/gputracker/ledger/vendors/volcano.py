"""Volcano's vGPU plugin.

https://github.com/Project-HAMi/volcano-vgpu-device-plugin/blob/main/pkg/util/util.go
https://github.com/volcano-sh/volcano/blob/master/pkg/scheduler/api/devices/nvidia/vgpu/utils.go
"""

from gputracker.ledger.vendors import nvidia
from gputracker.ledger.vendors.register import ALL_CORES, Dialect, RegisteredDevice
from gputracker.ledger.vendors.registered_parts import scheme_of


def _parse_entry(fields: list[str]) -> RegisteredDevice:
    """Parses id,count,memory,type,health[,mode]."""
    return RegisteredDevice(fields[0], fields[1], fields[2], str(ALL_CORES), fields[3], fields[4])


SCHEME = scheme_of(
    Dialect(
        name="Volcano",
        sharing="Volcano",
        vendor="NVIDIA",
        registers=("volcano.sh/node-vgpu-register",),
        allocations=("volcano.sh/vgpu-ids-new",),
        count="volcano.sh/vgpu-number",
        memory="volcano.sh/vgpu-memory",
        memory_percent="volcano.sh/vgpu-memory-percentage",
        cores="volcano.sh/vgpu-cores",
        entry=_parse_entry,
        describe=nvidia.describe,
        scaled_memory=True,
    )
)
