"""The agent names the card of each device in the kubelet's `dynamic_resources`."""

import pytest

from gputracker.agent.amdgpu import amd_cards
from gputracker.agent.pod_resources import held_devices, with_holders
from gputracker.agent.samples import Sample
from tests.agent.running import kubelet_socket

# The minor numbers are not in the order of the indices, as on many real machines.
NVIDIA_CARDS = [
    Sample("card_info", 1, {"index": str(index), "vendor": "nvidia", "uuid": f"GPU-{index}", "minor": str(minor)})
    for index, minor in enumerate((1, 10, 0))
]


def units_by_card(directory, cards, driver, devices):
    with kubelet_socket(directory, {}, {"train": (driver, devices)}):
        samples = with_holders([*cards, *held_devices(directory / "k", directory / "sys", 10)])
    holders = [sample for sample in samples if sample.name == "card_holder"]
    expected = {"holder_namespace": "default", "holder_pod": "train", "holder_container": "main", "resource": driver}
    assert all(sample.labels == expected | {"index": sample.labels["index"]} for sample in holders)
    return {int(sample.labels["index"]): sample.value for sample in holders}


@pytest.mark.parametrize(
    ("driver", "devices", "expected"),
    [
        ("gpu.nvidia.com", ["gpu-0", "gpu-10"], {2: 1, 1: 1}),
        ("gpu.nvidia.com", ["gpu-1-mig-1g5gb-19-0", "gpu-1-mig-1g5gb-19-1"], {0: 2}),
        ("gpu.nvidia.com", ["gpu-0-mig-19-0-1"], {2: 1}),
        ("gpu.nvidia.com", ["gpu-1", "gpu-1"], {0: 1}),
        ("gpu.nvidia.com", ["gpu-vfio-0", "gpu-7", ""], {}),
        ("compute-domain.nvidia.com", ["channel-0"], {}),
        ("gpu.example.com", ["gpu-0"], {}),
    ],
)
def test_nvidia_devices_are_found_by_minor_number(driver, devices, expected, tmp_path):
    assert units_by_card(tmp_path, NVIDIA_CARDS, driver, devices) == expected


def test_another_vendors_card_with_the_same_minor_number_is_not_taken(tmp_path):
    other = Sample("card_info", 1, {"index": "5", "vendor": "iluvatar", "minor": "0"})
    assert units_by_card(tmp_path, [*NVIDIA_CARDS, other], "gpu.nvidia.com", ["gpu-0"]) == {2: 1}


@pytest.mark.parametrize(
    ("devices", "expected"),
    [
        (["gpu-9-128"], {1: 1}),
        (["gpu-1-136"], {0: 1}),
        (["gpu-9-128", "gpu-10-129", "gpu-11-130"], {1: 3}),
        (["gpu-0-cpx-nps4", "gpu-vfio-128", "gpu-3-200"], {}),
    ],
)
def test_amd_cards_and_partitions_are_found_by_render_node(devices, expected, tmp_path):
    for address, minor in (("0000:05:00.0", 136), ("0001:c5:00.0", 128)):
        (tmp_path / f"sys/bus/pci/drivers/amdgpu/{address}/drm/renderD{minor}").mkdir(parents=True)
    # The first KFD node is the CPU. The others are partitions, whose number the kernel adds to the location.
    for number, (minor, location) in enumerate(((0, 0), (129, 0xC501), (130, 0xC502))):
        (kfd_node := tmp_path / f"sys/class/kfd/kfd/topology/nodes/{number}").mkdir(parents=True)
        (kfd_node / "properties").write_text(f"location_id {location}\ndomain 1\ndrm_render_minor {minor}\n")
    cards = [sample for read in amd_cards(tmp_path / "sys").values() for sample in read()]
    assert units_by_card(tmp_path, cards, "gpu.amd.com", devices) == expected
