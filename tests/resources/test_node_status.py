from decimal import Decimal
from fractions import Fraction

import pytest

from gputracker.ledger.settings import Oversubscription, Settings
from gputracker.resources.conditions import Finding, conditions
from gputracker.resources.names import gpu_name, node_label
from gputracker.resources.tracker_status import node_list
from hack.builders import custom, gpu_node, pod
from tests.ledgers import account_of, condition, message, status_of


def holder():
    return pod("p").on("a").gpus(1)


@pytest.mark.parametrize(
    ("objects", "phase"),
    [
        ([gpu_node("a")], "Running"),
        ([gpu_node("a").cordoned(), holder()], "Migrating"),
        ([gpu_node("a").cordoned()], "Succeeded"),
        ([gpu_node("a").failing(4)], "Failed"),
        ([gpu_node("a").not_ready()], "Unknown"),
    ],
)
def test_phase(objects, phase):
    assert status_of(*objects)["phase"] == phase


@pytest.mark.parametrize(
    ("node", "free"), [(gpu_node("a"), 3), (gpu_node("a").cordoned(), 0), (gpu_node("a").not_ready(), 0)]
)
def test_unallocated_cards_are_free_only_on_a_node_that_takes_pods(node, free):
    status = status_of(node, holder())
    assert (status["availableGPUs"], status["schedulableGPUs"]) == (3, free)


def test_totals_count_managed_cards():
    status = status_of(gpu_node("a", 4), custom("GPUNode", "a", gpuCardIndices=[1, 3]), holder())
    keys = ("totalGPUs", "managedGPUs", "availableGPUs", "totalVRAM", "availableVRAM", "totalTFlops")
    assert [status[key] for key in keys] == [4, 2, 1, "30Gi", "15Gi", "130"]


@pytest.mark.parametrize(
    ("spec", "cause"), [({"costPerHour": "cheap"}, "cheap"), ({"gpuCardIndices": [0, 4]}, "0 to 3")]
)
def test_a_bad_spec_is_named(spec, cause):
    objects = gpu_node("a", 4), custom("GPUNode", "a", **spec)
    assert condition(status_of(*objects), "SpecValid") == ("False", "InvalidSpec")
    assert cause in message(status_of(*objects), "SpecValid")
    assert account_of(*objects).cost_per_hour is None


def test_a_nodes_own_price_comes_before_its_cards():
    settings = Settings(prices={"t4": Decimal("0.5"), "A10": Decimal(9)})
    assert account_of(gpu_node("a", 4), settings=settings).cost_per_hour == 2
    assert account_of(
        gpu_node("a"), custom("GPUNode", "a", costPerHour=" 3.10"), settings=settings
    ).cost_per_hour == Decimal("3.1")


def test_oversubscription_multiplies_the_virtual_figures_alone():
    settings = Settings(oversubscription=Oversubscription(Fraction(2), Fraction(3)))
    status = status_of(gpu_node("a", 2), holder(), settings=settings)
    keys = ("totalVRAM", "virtualVRAM", "virtualAvailableVRAM", "virtualTFlops", "virtualAvailableTFlops")
    assert [status[key] for key in keys] == ["30Gi", "60Gi", "45Gi", "390", "325"]


@pytest.mark.parametrize(
    ("body", "workload", "qos"),
    [
        (holder(), "Pod/p", "low"),
        (holder().of("Deployment", "chat").asks("cpu", 1), "Deployment/chat", "medium"),
        (
            holder().of("Job", "nightly-29400000").spec(priorityClassName="system-node-critical"),
            "CronJob/nightly",
            "critical",
        ),
        (holder().of("StatefulSet", "db").annotated("tensor-fusion.ai/qos", " High"), "StatefulSet/db", "high"),
    ],
)
def test_a_holding_names_its_top_owner_and_its_qos(body, workload, qos):
    (held,) = status_of(gpu_node("a"), body)["allocationDetails"]
    assert (held["workload"], held["qos"]) == (workload, qos)


def test_loaded_models():
    vllm = pod("v").on("a").gpus(1)
    vllm["spec"]["containers"][0]["command"] = ["vllm", "serve", "org/large"]
    kserve = pod("k").on("a").gpus(1).labels({"serving.kserve.io/inferenceservice": "ranker"})
    status = status_of(gpu_node("a"), vllm, kserve, holder().annotated("gputracker.dev/models", "one, two"))
    assert status["loadedModels"] == ["one", "org/large", "ranker", "two"]


def test_a_conditions_time_moves_only_when_it_flips():
    before = {"conditions": [one.to_json() for one in conditions([Finding("Ready", True, "A", "")], {}, 1, 0)]}
    times = [
        conditions([Finding("Ready", holds, "B", "")], before, 2, 60)[0].last_transition_time for holds in (True, False)
    ]
    assert times == ["1970-01-01T00:00:00Z", "1970-01-01T00:01:00Z"]


def test_long_names_are_hashed_apart():
    one, other = "n" * 252 + "a", "n" * 252 + "b"
    assert gpu_name(one, 7) != gpu_name(other, 7)
    assert node_label(one) != node_label(other)
    assert (len(gpu_name(one, 255)), len(node_label(one))) == (253, 63)


def test_a_list_is_cut_at_a_name_and_says_so():
    text, whole = node_list([f"{number:0253}" for number in range(6000)], ",")
    assert not whole
    assert {len(name) for name in text.split(",")} == {253}
