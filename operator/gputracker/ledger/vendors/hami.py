"""HAMi, for the vendors whose HAMi device plugin lists the node's cards in an annotation (a register).

https://github.com/Project-HAMi/HAMi/blob/master/charts/hami/templates/scheduler/device-configmap.yaml
"""

from gputracker.ledger.vendors import nvidia
from gputracker.ledger.vendors.register import ALL_CORES, Dialect, RegisteredDevice
from gputracker.ledger.vendors.registered_parts import scheme_of

# HAMi's word for each chip. A 910C registers each of its two dies as a device.
_ASCEND = ("310P", "910", "910A", "910B", "910B1", "910B2", "910B2C", "910B3", "910B4", "910B4-1", "910C")


def _parse_entry(fields: list[str]) -> RegisteredDevice:
    """Parses id,count,memory,cores,type,numa,health[,index,mode]. The oldest forms lack numa, or numa and cores."""
    if len(fields) == 5:
        fields.insert(3, str(ALL_CORES))
    return RegisteredDevice(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5 if len(fields) == 6 else 6])


_DIALECTS = (
    Dialect(
        name="HAMi",
        sharing="HAMi",
        vendor="NVIDIA",
        registers=("hami.io/node-nvidia-register", "4pd.io/node-nvidia-register"),
        allocations=("hami.io/vgpu-devices-allocated", "hami.sh/vgpu-devices-allocated"),
        count=nvidia.GPU,
        other_counts=nvidia.counts,
        memory="nvidia.com/gpumem",
        memory_percent="nvidia.com/gpumem-percentage",
        cores="nvidia.com/gpucores",
        other_sizes=("nvidia.com/priority",),
        entry=_parse_entry,
        describe=nvidia.describe,
        renamed=True,
    ),
    Dialect(
        name="HAMi on AMD",
        sharing="HAMi",
        vendor="AMD",
        registers=("hami.io/node-amd-register",),
        allocations=("hami.io/amd-devices-allocated",),
        count="amd.com/gpu",
        memory="amd.com/gpumem",
        cores="amd.com/gpucores",
        entry=_parse_entry,
    ),
    *(
        Dialect(
            name=f"HAMi on Ascend{chip}",
            sharing="HAMi",
            vendor="Huawei",
            registers=(f"hami.io/node-register-Ascend{chip}",),
            allocations=(f"hami.io/Ascend{chip}-devices-allocated",),
            count=f"huawei.com/Ascend{chip}",
            memory=f"huawei.com/Ascend{chip}-memory",
            cores=f"huawei.com/Ascend{chip}-core",
            entry=_parse_entry,
            cores_in_percent=True,
        )
        for chip in _ASCEND
    ),
)

SCHEMES = tuple(map(scheme_of, _DIALECTS))
