import pytest

from gputracker.advice.advise import advise
from gputracker.ledger.recent_use import Activity, RecentUse, Use
from hack.builders import custom, gpu_node, node, pod
from tests.advice.entries import as_json
from tests.ledgers import NO_DEPENDENTS, ledger_of

DAY, GIB = 86400, 2**30
KEY = ("default", "chat-1")
A100 = ("NVIDIA-A100-SXM4-80GB", 81920)


def chat(name="chat-1"):
    return pod(name).on("a").of("Deployment", "chat").gpus(1).asks("cpu", 8).asks("memory", "32Gi")


def advice(topic, *objects, **history):
    found = advise(ledger_of(*objects, *NO_DEPENDENTS), RecentUse(0, 7 * DAY, **history), 7 * DAY)
    return [one for one in found if one.topic.startswith(topic)]


def test_no_history_no_resize():
    assert [one for one in advice("", gpu_node("a"), chat()) if one.type == "resize"] == []


@pytest.mark.parametrize(
    ("seconds", "confidence"), [(1800, []), (7200, ["low"]), (2 * DAY, ["medium"]), (7 * DAY, ["high"])]
)
def test_confidence_follows_the_length_of_the_history(seconds, confidence):
    found = advice("cpu", gpu_node("a"), chat(), cpu={KEY: {"main": Use(1, seconds)}})
    assert [one.confidence for one in found] == confidence


def test_resize_leaves_headroom():
    history = {"cpu": {KEY: {"main": Use(1, DAY)}}, "memory": {KEY: {"main": Use(10 * GIB, DAY)}}}
    found = [one for one in advice("", gpu_node("a"), chat(), **history) if one.type == "resize"]
    assert [one.recommended["request"] for one in found] == [1.3, "13Gi"]
    assert [one.reason.rpartition(" request to ")[2] for one in found] == ["1300m.", "13Gi."]


def test_a_replica_without_history_may_be_the_busy_one():
    assert advice("cpu", gpu_node("a"), chat(), chat("chat-2"), cpu={KEY: {"main": Use(1, DAY)}}) == []


@pytest.mark.parametrize(("price", "cost"), [([custom("GPUNode", "a", costPerHour="4")], "$730/month"), ([], None)])
def test_an_idle_card_is_worth_its_price_where_that_is_known_and_lowers_no_bill(price, cost):
    (found,) = advice("idle", gpu_node("a"), chat(), *price, activity={KEY: Activity(6 * DAY)})
    gains = as_json(found)["potential_savings"]
    assert [gains[key] for key in ("capacity", "capacity_worth", "cost", "lowers_bill")] == [
        "1 card",
        cost,
        None,
        False,
    ]
    assert found.id == advice("idle", gpu_node("a"), chat(), activity={KEY: Activity(5 * DAY)})[0].id


def test_a_whole_card_that_would_fit_a_slice():
    fleet = gpu_node("a", 1, *A100), gpu_node("m", 1, *A100).mig({"1g.10gb": 1, "2g.20gb": 1, "4g.40gb": 1})
    (found,) = advice("slice", *fleet, chat(), gpu_load={KEY: Use(0.1, DAY)}, gpu_memory={KEY: Use(12 * GIB, DAY)})
    assert found.recommended["resource"] == "nvidia.com/mig-2g.20gb"


def test_a_slice_larger_than_the_card_is_no_saving():
    fleet = gpu_node("a", 1, "NVIDIA-L4", 23034), gpu_node("m", 1, *A100).mig({"3g.40gb": 2})
    assert advice("slice", *fleet, chat(), gpu_load={KEY: Use(0.6, DAY)}, gpu_memory={KEY: Use(18 * GIB, DAY)}) == []


def test_a_node_is_emptied_only_into_room_that_exists():
    fleet = [gpu_node("a"), gpu_node("b"), chat(), pod("other").on("b").gpus(3).of("Job", "other")]
    (found,) = advice("empty", *fleet)
    assert found.evidence["placement"] == [{"namespace": "default", "pod": "chat-1", "to": "b"}]
    assert advice("empty", *fleet, pod("more").on("b").gpus(1).of("Job", "more")) == []


def test_a_pod_without_a_controller_keeps_its_node():
    assert advice("empty", gpu_node("a"), gpu_node("b"), *(pod(name).on(name).gpus(1) for name in "ab")) == []


def test_cards_stranded_by_lack_of_cpu():
    (found,) = advice(
        "stranded", gpu_node("a"), node("b"), chat(), pod("hog").on("a").of("Deployment", "hog").asks("cpu", 55)
    )
    assert (found.current, found.change.evict) == ({"stranded_gpus": 3}, (("default", "hog"),))


def test_a_hot_node_sheds_a_pod():
    web = pod("web").on("a").of("Deployment", "web").asks("cpu", 16)
    (found,) = advice("hot", gpu_node("a"), node("b"), chat(), web, node_load={"a": {"cpu": 0.9}})
    assert (found.type, found.recommended, found.change.evict) == (
        "distribute",
        {"usage_percent": 65},
        (("default", "web"),),
    )


def test_a_slice_must_carry_the_peak_of_the_load():
    fleet = gpu_node("a", 1, *A100), gpu_node("m", 1, *A100).mig({"1g.10gb": 7})
    assert advice("slice", *fleet, chat(), gpu_load={KEY: Use(0.9, DAY)}, gpu_memory={KEY: Use(GIB, DAY)}) == []


def test_a_workload_that_should_stop_is_not_also_shrunk():
    unused = {KEY: {"main": Use(0.1, DAY)}}
    history = {"cpu": unused, "memory": unused, "gpu_load": {KEY: Use(0.2, DAY)}, "gpu_memory": {KEY: Use(GIB, DAY)}}

    def topics(idle_since):
        found = advice("", gpu_node("a"), chat(), activity={KEY: Activity(idle_since)}, **history)
        return sorted(one.topic for one in found)

    assert (topics(6 * DAY), topics(7 * DAY)) == (["idle"], ["cpu/main", "memory/main", "slice"])


@pytest.mark.parametrize(("other_node", "topic"), [(node("b"), "stranded"), (gpu_node("b", cpu=256), "empty")])
def test_a_move_is_listed_once(other_node, topic):
    hog, anchor = pod("hog").on("a").of("Deployment", "hog").asks("cpu", 55), pod("bare").on("b")
    found = advice("", gpu_node("a"), other_node, node("c"), chat(), hog, anchor, node_load={"a": {"cpu": 0.9}})
    moves = [(one.topic, move["pod"]) for one in found for move in one.evidence["placement"]]
    assert [move for move in moves if move[1] == "hog"] == [(topic, "hog")]


def test_a_drained_node_is_a_saving_until_it_is_removed():
    def saving(body, *pods):
        found = advice(
            "empty", body, gpu_node("b"), pod("bare").on("b"), custom("GPUNode", "a", costPerHour="4"), *pods
        )
        return [(one.id, as_json(one)["potential_savings"]["cost"], not one.why_not_applicable) for one in found]

    ((advice_id, *before),) = saving(gpu_node("a"), chat())
    draining = gpu_node("a").cordoned().annotated("gputracker.dev/drain", "{}")
    assert before == ["$2920/month", True]
    assert saving(draining, chat()) == saving(draining) == [(advice_id, "$2920/month", False)]
    assert saving(gpu_node("a").cordoned(), chat()) == [], "nobody is draining it"
