"""What DRA's slices, claims and taint rules come to: cards, held, available, unhealthy."""

import pytest

from gputracker.scheduling.waiting.pending import pending
from hack.builders import GPU, dra_device, gpu_node, node, pod, resource_claim, resource_slice, taint_rule
from tests.ledgers import account_of, condition, figures, ledger_of, message, status_of

BUS = "resource.kubernetes.io/pciBusID"
AMD, INTEL = "gpu.amd.com", "gpu.intel.com"
CARDS = resource_slice(
    "a",
    [
        dra_device(f"gpu-{at}", "80Gi", uuid=f"GPU-{at}", productName="NVIDIA H100", **{BUS: f"0000:1{at}:00.0"})
        for at in "01"
    ],
)
PARTITIONS = resource_slice(
    "a",
    [
        dra_device(f"gpu-{at}", "48Gi", type="amdgpu-partition", deviceID="0x74a1", **{BUS: f"0000:{at // 4}0:00.0"})
        for at in range(8)
    ],
    driver=AMD,
)


def flex(*, typed):
    devices = []
    for bus in ("03", "04"):
        for at in range(9):
            kind = {"type": "vf" if at else "gpu"} if typed else {}
            devices.append(dra_device(f"0000-{bus}-0{at // 8}-{at % 8}-0x56c0", "1Gi" if at else "16Gi", **kind))
            devices[-1]["attributes"]["sriov"] = {"bool": not at}
    return resource_slice("a", devices, driver=INTEL)


def holding(name, device, **result):
    return resource_claim(name, "a", device, **result), pod(name).on("a").claims(name)


def consuming(name, memory):
    return holding(name, "gpu-0", consumedCapacity={"memory": memory})


def extended(resource):
    body = pod("p").on("a").asks(resource, 1)
    body["status"]["extendedResourceClaimStatus"] = {
        "resourceClaimName": "c",
        "requestMappings": [{"resourceName": resource}],
    }
    return resource_claim("c", "a", "gpu-1"), body


PASSTHROUGH = resource_slice("a", [dra_device("gpu-vfio-0", "0", type="vfio", uuid="other", **{BUS: "0000:10:00.0"})])
PASSTHROUGH["metadata"]["name"] = "vfio"
CASES = {
    **{
        f"a claim behind {name}": ([CARDS, *extended(name)], (2, 1, 1, 0))
        for name in (GPU, "deviceclass.resource.kubernetes.io/gpu.nvidia.com", "example.com/gpu")
    },
    "amd's partitions": ([PARTITIONS, *holding("p", "gpu-5", driver=AMD)], (2, 0.25, 1.75, 0)),
    "intel's virtual functions": (
        [flex(typed=True), *holding("p", "0000-04-01-0-0x56c0", driver=INTEL)],
        (2, 0.125, 1.875, 0),
    ),
    "intel's, before they had a type": ([flex(typed=False)], (2, 0, 2, 0)),
    "a card that is also offered for passthrough": ([CARDS, PASSTHROUGH, *holding("p", "gpu-vfio-0")], (2, 1, 1, 0)),
    "claims that consume nothing": ([CARDS, *consuming("p", "0"), *consuming("q", "0")], (2, 1, 1, 0)),
    "claims of a device without capacity": ([CARDS, *holding("p", "gpu-0"), *holding("q", "gpu-0")], (2, 1, 1, 0)),
    "claims that consume": ([CARDS, *consuming("p", "20Gi"), *consuming("q", "20Gi")], (2, 0.5, 1.5, 0)),
    "a rule for a device": ([CARDS, taint_rule(pool="a", device="gpu-1")], (2, 0, 1, 1)),
    "a rule for a driver": ([CARDS, taint_rule("NoExecute", driver="gpu.nvidia.com")], (2, 0, 0, 2)),
    "a rule for all": ([CARDS, taint_rule()], (2, 0, 0, 2)),
    "a rule for another pool": ([CARDS, taint_rule(pool="b", device="gpu-1")], (2, 0, 2, 0)),
    "a rule for another driver": ([CARDS, taint_rule(driver=AMD)], (2, 0, 2, 0)),
    "a rule that only informs": ([CARDS, taint_rule("None")], (2, 0, 2, 0)),
    "a rule without a selector": ([CARDS, taint_rule() | {"spec": {"taint": {"effect": "NoSchedule"}}}], (2, 0, 2, 0)),
    "a tainted partition": ([PARTITIONS, taint_rule(device="gpu-5")], (2, 0, 1.75, 0)),
    "a tainted partition that is held": (
        [PARTITIONS, taint_rule(device="gpu-5"), *holding("p", "gpu-5", driver=AMD)],
        (2, 0.25, 1.75, 0),
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_counts(objects, expected):
    assert figures(account_of(node("a"), *objects)) == expected
    assert condition(status_of(node("a"), *objects), "Consistent")[0] == "True"


def test_claims_that_reserve_nothing_share_what_the_others_leave():
    details = status_of(node("a"), CARDS, *consuming("p", "40Gi"), *consuming("q", "0"), *consuming("r", "0"))
    held = [(one["gpus"], one["requests"]["vram"]) for one in details["allocationDetails"]]
    assert held == [(0.5, "40Gi"), (0.25, "20Gi"), (0.25, "20Gi")]


def test_a_cards_memory_is_its_own_or_that_of_its_partitions():
    totals = [
        status_of(node("a"), *found)["totalVRAM"] for found in ([PARTITIONS], [flex(typed=True)], [CARDS, PASSTHROUGH])
    ]
    assert totals == ["384Gi", "32Gi", "160Gi"]


def test_a_claim_and_a_plugins_unit_add_up():
    claim, holder = holding("p", "gpu-0")
    assert figures(account_of(gpu_node("a", 2), CARDS, claim, holder.gpus(1))) == (2, 2, 0, 0)


def test_a_rule_in_cel_leaves_it_unknown_what_is_free():
    status = status_of(node("a"), CARDS, taint_rule(selectors=[{"cel": {"expression": "false"}}]))
    assert (status["availableGPUs"], status["unhealthyGPUs"]) == (0, 0)
    assert "DeviceTaintRule repair" in message(status, "Consistent")


def test_a_held_device_that_no_slice_lists_is_named():
    assert "gpu.nvidia.com/a/gpu-7" in message(status_of(node("a"), CARDS, *holding("p", "gpu-7")), "Consistent")


@pytest.mark.parametrize(
    ("name", "doubt"),
    [
        (GPU, "DRA may offer"),
        ("deviceclass.resource.kubernetes.io/gpu.nvidia.com", "whether the scheduler allocates DRA devices"),
    ],
)
def test_a_resource_that_dra_may_hand_out_is_not_called_unknown(name, doubt):
    (found,) = pending(ledger_of(node("a"), CARDS, pod("job").asks(name, 1)), 0)
    assert (found.reason, doubt in found.message) == ("Other", True)


def test_a_card_that_the_labels_count_and_no_slice_lists_is_down():
    assert figures(account_of(gpu_node("a", 3).offers(GPU, 0), CARDS)) == (3, 0, 2, 1)


def test_a_claim_without_a_pod_keeps_its_card():
    assert figures(account_of(node("a"), CARDS, resource_claim("c", "a", "gpu-0"))) == (2, 0, 1, 0)


def test_a_missing_claim_and_a_missing_slice_are_doubted():
    assert "claim lost" in message(status_of(node("a"), CARDS, pod("p").on("a").claims("lost")), "Consistent")
    half = CARDS | {"spec": CARDS["spec"] | {"pool": {"name": "a", "generation": 1, "resourceSliceCount": 2}}}
    assert "ResourceSlices of pool a are missing" in message(status_of(node("a"), half), "Consistent")


def test_a_slice_may_name_its_node_in_other_ways():
    spec = CARDS["spec"] | {"nodeName": None}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    for way in (
        {"nodeSelector": {"nodeSelectorTerms": [term]}},
        {"devices": [d | {"nodeName": "a"} for d in spec["devices"]]},
    ):
        assert figures(account_of(node("a"), CARDS | {"spec": spec | way})) == (2, 0, 2, 0)


def test_a_partition_that_is_not_offered_is_not_free():
    half = dra_device("gpu-0", "96Gi", type="amdgpu-partition", partitionProfile="dpx_nps1")
    assert figures(account_of(node("a"), resource_slice("a", [half], driver=AMD))) == (1, 0, 0.5, 0)


def test_a_card_whose_memory_slices_are_all_taken_has_nothing_free():
    def places(first, count):
        return {f"memory-slice-{at}": {"value": "1"} for at in range(first, first + count)}

    layouts = {"left": ("3g.40gb", 0, 4), "right": ("3g.40gb", 4, 4), "small": ("1g.10gb", 6, 1)}
    devices = [
        dra_device(name, "1Gi", profile=profile)
        | {"consumesCounters": [{"counterSet": "c", "counters": places(*span)}]}
        for name, (profile, *span) in layouts.items()
    ]
    cut = resource_slice("a", devices)
    cut["spec"]["sharedCounters"] = [{"name": "c", "counters": places(0, 8)}]
    assert figures(account_of(node("a"), cut, *holding("p", "left"), *holding("q", "right"))) == (1, 0.857, 0, 0)
