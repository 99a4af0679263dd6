"""The GPUs of each machine type that a cloud writes in the label `node.kubernetes.io/instance-type`.

Every size is listed, because a family says little: g4dn.12xlarge has four cards and g4dn.16xlarge has one.
The clouds give one card different amounts of memory, so the rows have the catalog's figure.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from gputracker.ledger.sizes import GIB


@dataclass(frozen=True, slots=True)
class MachineType:
    vendor: str
    # The catalog's name for the whole card, also where the machine has only a part of one.
    model: str
    # The devices that the guest sees; a K80 or M60 board is two of them.
    count: int
    # The memory of one device, as sold.
    vram_bytes: int
    # The part of a physical card that each device is.
    part: Fraction


# vendor, model, GiB of a whole card, the name with {} for the size, the cards of each size
_MachineSeries = tuple[str, str, int, str, Mapping[str, int | Fraction]]

_HALF, _THIRD, _QUARTER, _SIXTH, _EIGHTH = (Fraction(1, parts) for parts in (2, 3, 4, 6, 8))
_RTX_PRO_4500 = "RTX PRO 4500 Blackwell"
_RTX_PRO_6000 = "RTX PRO 6000 Blackwell Server"

# The G5, G6 and G6e families have the same sizes.
_G5_SIZES = {"": 1, "2": 1, "4": 1, "8": 1, "12": 4, "16": 1, "24": 4, "48": 8}

# Karpenter's list is made from the EC2 API; that of v1.0.0 still has G3, P2 and P3.
# https://github.com/aws/karpenter-provider-aws/blob/1d927085d/website/content/en/preview/reference/instance-types.md
# The parts of G6f and Gr6f, and P6e, are from "Accelerated computing" in the guide Amazon EC2 Instance Types.
# fmt: off
_AWS: tuple[_MachineSeries, ...] = (
    ("NVIDIA", "M60",            8,   "g3.{}xlarge",        {"4": 1, "8": 2, "16": 4}),
    ("NVIDIA", "M60",            8,   "g3s.{}",             {"xlarge": 1}),
    ("AMD",    "V520",           8,   "g4ad.{}xlarge",      {"": 1, "2": 1, "4": 1, "8": 2, "16": 4}),
    ("NVIDIA", "T4",             16,  "g4dn.{}xlarge",      {"": 1, "2": 1, "4": 1, "8": 1, "12": 4, "16": 1}),
    ("NVIDIA", "T4",             16,  "g4dn.{}",            {"metal": 8}),
    ("NVIDIA", "A10G",           24,  "g5.{}xlarge",        _G5_SIZES),
    ("NVIDIA", "T4G",            16,  "g5g.{}xlarge",       {"": 1, "2": 1, "4": 1, "8": 1, "16": 2}),
    ("NVIDIA", "T4G",            16,  "g5g.{}",             {"metal": 2}),
    ("NVIDIA", "L4",             24,  "g6.{}xlarge",        _G5_SIZES),
    ("NVIDIA", "L40S",           48,  "g6e.{}xlarge",       _G5_SIZES),
    ("NVIDIA", "L4",             24,  "g6f.{}large",        {"": _EIGHTH, "x": _EIGHTH, "2x": _QUARTER, "4x": _HALF}),
    ("NVIDIA", "L4",             24,  "gr6.{}xlarge",       {"4": 1, "8": 1}),
    ("NVIDIA", "L4",             24,  "gr6f.{}xlarge",      {"4": _HALF}),
    ("NVIDIA", _RTX_PRO_4500,    32,  "g7.{}xlarge",        {"2": 1, "4": 1, "8": 1, "12": 2, "24": 4, "48": 8}),
    ("NVIDIA", _RTX_PRO_6000,    96,  "g7e.{}xlarge",       {"2": 1, "4": 1, "8": 1, "12": 2, "24": 4, "48": 8}),
    ("NVIDIA", "K80",            12,  "p2.{}xlarge",        {"": 1, "8": 8, "16": 16}),
    ("NVIDIA", "V100 SXM2 16GB", 16,  "p3.{}xlarge",        {"2": 1, "8": 4, "16": 8}),
    ("NVIDIA", "V100 SXM2 32GB", 32,  "p3dn.{}xlarge",      {"24": 8}),
    ("NVIDIA", "A100 SXM4 40GB", 40,  "p4d.{}xlarge",       {"24": 8}),
    ("NVIDIA", "A100 SXM4 80GB", 80,  "p4de.{}xlarge",      {"24": 8}),
    ("NVIDIA", "H100 SXM5",      80,  "p5.{}xlarge",        {"4": 1, "48": 8}),
    ("NVIDIA", "H200",           141, "p5e.{}xlarge",       {"48": 8}),
    ("NVIDIA", "H200",           141, "p5en.{}xlarge",      {"48": 8}),
    ("NVIDIA", "B200",           180, "p6-b200.{}xlarge",   {"48": 8}),
    ("NVIDIA", "B300",           288, "p6-b300.{}xlarge",   {"48": 8}),
    ("NVIDIA", "GB200",          186, "p6e-gb200.{}xlarge", {"36": 4}),
)

# https://github.com/MicrosoftDocs/azure-compute-docs/tree/HEAD/articles/virtual-machines/sizes/gpu-accelerated
# https://github.com/MicrosoftDocs/azure-docs/blob/0076a623/articles/virtual-machines/nc-series.md
# https://github.com/MicrosoftDocs/azure-docs/blob/21333290/articles/virtual-machines/ncv2-series.md
# https://github.com/kaito-project/kaito/blob/056b8280b/pkg/sku/azure_sku_handler.go
# https://github.com/skypilot-org/skypilot/blob/084b8c4b/sky/catalog/data_fetchers/fetch_azure.py
_AZURE: tuple[_MachineSeries, ...] = (
    ("NVIDIA", "K80",            12,  "Standard_NC{}",              {"6": 1, "12": 2, "24": 4, "24r": 4}),
    ("NVIDIA", "P100 PCIe 16GB", 16,  "Standard_NC{}s_v2",          {"6": 1, "12": 2, "24": 4, "24r": 4}),
    ("NVIDIA", "V100 PCIe 16GB", 16,  "Standard_NC{}s_v3",          {"6": 1, "12": 2, "24": 4, "24r": 4}),
    ("NVIDIA", "T4",             16,  "Standard_NC{}as_T4_v3",      {"4": 1, "8": 1, "16": 1, "64": 4}),
    ("NVIDIA", "A100 PCIe 80GB", 80,  "Standard_NC{}ads_A100_v4",   {"24": 1, "48": 2, "96": 4}),
    ("NVIDIA", "H100 NVL",       94,  "Standard_NC{}_H100_v5",      {"40ads": 1, "80adis": 2}),
    ("NVIDIA", "H100 NVL",       94,  "Standard_NCC{}ads_H100_v5",  {"40": 1}),
    ("NVIDIA", _RTX_PRO_6000,    96,  "Standard_NC{}ds_xl_RTXPRO6000BSE_v6",
               {"36": _QUARTER, "72": _HALF, "144": 1, "288": 2}),
    ("NVIDIA", _RTX_PRO_6000,    96,  "Standard_NC{}lds_xl_RTXPRO6000BSE_v6",
               {"24": _QUARTER, "36": _QUARTER, "72": _HALF, "144": 1, "288": 2}),
    ("NVIDIA", "P40",            24,  "Standard_ND{}s",             {"6": 1, "12": 2, "24": 4, "24r": 4}),
    ("NVIDIA", "V100 SXM2 32GB", 32,  "Standard_ND{}rs_v2",         {"40": 8}),
    ("NVIDIA", "A100 SXM4 40GB", 40,  "Standard_ND{}asr_v4",        {"96": 8}),
    ("NVIDIA", "A100 SXM4 80GB", 80,  "Standard_ND{}_A100_v4",      {"96ams": 8, "96amsr": 8}),
    ("NVIDIA", "H100 SXM5",      80,  "Standard_ND96{}_H100_v5",    {"is": 8, "isf": 8, "isr": 8, "isrf": 8}),
    ("NVIDIA", "H200",           141, "Standard_ND{}isr_H200_v5",   {"96": 8}),
    ("AMD",    "MI300X",         192, "Standard_ND{}_MI300X_v5",    {"96is": 8, "96isr": 8}),
    ("NVIDIA", "GB200",          186, "Standard_ND{}_NDR_GB200_v6", {"128isr": 4}),
    ("NVIDIA", "GB300",          278, "Standard_ND{}_GB300_v6",     {"128isr": 4}),
    ("AMD",    "V620",           32,  "Standard_NG{}_V620_v1",
               {"8ads": _QUARTER, "16ads": _HALF, "32ads": 1, "32adms": 1}),
    # The page of this series counts boards, so its "1/2" is one whole device.
    ("NVIDIA", "M60",            8,   "Standard_NV{}",              {"6": 1, "12": 2, "24": 4}),
    ("NVIDIA", "M60",            8,   "Standard_NV{}s_v2",          {"6": 1, "12": 2, "24": 4}),
    ("NVIDIA", "M60",            8,   "Standard_NV{}s_v3",          {"12": 1, "24": 2, "48": 4}),
    ("AMD",    "MI25",           16,  "Standard_NV{}as_v4",
               {"4": _EIGHTH, "8": _QUARTER, "16": _HALF, "32": 1}),
    ("NVIDIA", "A10",            24,  "Standard_NV{}_A10_v5",
               {"6ads": _SIXTH, "12ads": _THIRD, "18ads": _HALF, "36ads": 1, "36adms": 1, "72ads": 2}),
    # Azure gives its guests 24 of this card's 28 GiB.
    ("AMD",    "V710",           24,  "Standard_NV{}_V710_v5",
               {"4ads": _SIXTH, "8ads": _THIRD, "12ads": _HALF, "24ads": 1, "28adms": 1}),
)

# An N1 machine takes any number of several models, so its type says nothing.
# https://github.com/GoogleCloudPlatform/cluster-autoscaler/tree/7d25050/pkg/cloudprovider/gke/machinetypes
# The parts of G4: https://github.com/Cyclenerd/google-cloud-pricing-cost-calculator/blob/dac3128/build/gcp.yml
_GOOGLE: tuple[_MachineSeries, ...] = (
    ("NVIDIA", "A100 SXM4 40GB", 40,  "a2-highgpu-{}g",         {"1": 1, "2": 2, "4": 4, "8": 8}),
    ("NVIDIA", "A100 SXM4 40GB", 40,  "a2-megagpu-{}g",         {"16": 16}),
    ("NVIDIA", "A100 SXM4 80GB", 80,  "a2-ultragpu-{}g",        {"1": 1, "2": 2, "4": 4, "8": 8}),
    ("NVIDIA", "A100 SXM4 80GB", 80,  "a2-ultragpu-{}g-nolssd", {"1": 1, "2": 2, "4": 4, "8": 8}),
    ("NVIDIA", "H100 SXM5",      80,  "a3-highgpu-{}g",         {"1": 1, "2": 2, "4": 4, "8": 8}),
    ("NVIDIA", "H100 SXM5",      80,  "a3-highgpu-{}g-nolssd",  {"1": 1, "2": 2, "4": 4, "8": 8}),
    ("NVIDIA", "H100 SXM5",      80,  "a3-edgegpu-{}",          {"8g": 8, "8g-nolssd": 8}),
    ("NVIDIA", "H100 SXM5",      80,  "a3-megagpu-{}",          {"8g": 8, "8g-nolssd": 8}),
    ("NVIDIA", "H200",           141, "a3-ultragpu-{}",         {"8g": 8, "8g-nolssd": 8}),
    ("NVIDIA", "B200",           180, "a4-highgpu-{}",          {"8g": 8, "8g-nolssd": 8}),
    ("NVIDIA", "GB200",          186, "a4x-highgpu-{}",         {"4g": 4, "4g-nolssd": 4}),
    ("NVIDIA", "GB300",          278, "a4x-maxgpu-{}",          {"4g-metal": 4}),
    ("NVIDIA", "L4",             24,  "g2-standard-{}",
               {"4": 1, "8": 1, "12": 1, "16": 1, "24": 2, "32": 1, "48": 4, "96": 8}),
    ("NVIDIA", _RTX_PRO_6000,    96,  "g4-standard-{}",
               {"6": _EIGHTH, "12": _QUARTER, "24": _HALF, "48": 1, "96": 2, "192": 4, "384": 8}),
)

# https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc
# https://github.com/oracle/accelerated-data-science/blob/0e785b9f/ads/aqua/resources/gpu_shapes_index.json
# https://github.com/oracle-quickstart/oci-hpc/blob/b5285a68/playbooks/roles/healthchecks/files/check_gpu_setup.py
_ORACLE: tuple[_MachineSeries, ...] = (
    ("NVIDIA", "P100 SXM2 16GB", 16,  "VM.GPU2.{}",         {"1": 1}),
    ("NVIDIA", "P100 SXM2 16GB", 16,  "BM.GPU2.{}",         {"2": 2}),
    ("NVIDIA", "V100 SXM2 16GB", 16,  "VM.GPU3.{}",         {"1": 1, "2": 2, "4": 4}),
    ("NVIDIA", "V100 SXM2 16GB", 16,  "BM.GPU3.{}",         {"8": 8}),
    ("NVIDIA", "A100 SXM4 40GB", 40,  "BM.GPU4.{}",         {"8": 8}),
    ("NVIDIA", "A10",            24,  "VM.GPU.A10.{}",      {"1": 1, "2": 2}),
    ("NVIDIA", "A100 SXM4 40GB", 40,  "VM.GPU.A100.40G.{}", {"1": 1}),
    ("NVIDIA", "A100 SXM4 80GB", 80,  "VM.GPU.A100.80G.{}", {"1": 1}),
    ("NVIDIA", "A10",            24,  "BM.GPU.{}",          {"A10.4": 4}),
    ("NVIDIA", "A100 SXM4 40GB", 40,  "BM.GPU.{}",          {"B4.8": 8}),
    ("NVIDIA", "A100 SXM4 80GB", 80,  "BM.GPU.{}",          {"A100-v2.8": 8}),
    ("NVIDIA", "L40S",           48,  "BM.GPU.{}",          {"L40S.4": 4, "L40S-NC.4": 4}),
    ("NVIDIA", _RTX_PRO_6000,    96,  "BM.GPU.{}",          {"RTXPRO.8": 8}),
    ("NVIDIA", "H100 SXM5",      80,  "BM.GPU.{}",          {"H100.8": 8, "H100T.8": 8}),
    ("NVIDIA", "H200",           141, "BM.GPU.{}",          {"H200.8": 8, "H200-LM.8": 8}),
    ("NVIDIA", "B200",           180, "BM.GPU.{}",          {"B200.8": 8}),
    ("NVIDIA", "B300",           288, "BM.GPU.{}",          {"B300.8": 8, "B300.HS.8": 8}),
    ("NVIDIA", "GB200",          186, "BM.GPU.{}",          {"GB200.4": 4, "GB200-v2.4": 4, "GB200-v3.4": 4}),
    ("NVIDIA", "GB300",          278, "BM.GPU.{}",          {"GB300.4": 4}),
    ("AMD",    "MI300X",         192, "BM.GPU.{}",          {"MI300X.8": 8}),
    ("AMD",    "MI355X",         288, "BM.GPU.{}",          {"MI355X.8": 8, "MI355X-v1.8": 8}),
)
# fmt: on


def _expand_series(series: _MachineSeries) -> Iterator[tuple[str, MachineType]]:
    vendor, model, gib, name, sizes = series
    for size, cards in sizes.items():
        part = Fraction(min(cards, 1))
        yield name.format(size).casefold(), MachineType(vendor, model, int(cards / part), int(gib * GIB * part), part)


_SERIES = (*_AWS, *_AZURE, *_GOOGLE, *_ORACLE)
MACHINE_TYPES: Mapping[str, MachineType] = dict(size for series in _SERIES for size in _expand_series(series))


def machine_type(name: str) -> MachineType | None:
    """Returns the GPUs of that machine type, or None if the type is not listed."""
    # SageMaker HyperPod puts `ml.` before EC2's name.
    return MACHINE_TYPES.get(name.strip().casefold().removeprefix("ml."))
