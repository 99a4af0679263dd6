"""Who a fault has hit, what they are told, and what `fit` makes of a card that the scheduler still has as good."""

import pytest

from gputracker.controller.hit_pods import notices
from gputracker.ledger.faults.hits import MOST_PODS, MOST_PODS_AFTERWARDS
from gputracker.scheduling.whole_cards import fit_whole_cards
from hack.builders import dra_device, gpu_node, node, pod, resource_claim, resource_slice
from tests.asking import fit_of
from tests.faults.machine import Machine, sentinel, sound, with_health


@pytest.fixture
def machine():
    return Machine().step(sound(), pod("p").on("a").gpus(1), pod("q").on("a").gpus(2))


HOLDERS = {2: "p", 0: "q", 1: "q"}


def test_the_holder_that_is_named_is_hit_and_told_once(machine):
    before = machine.read(holders=HOLDERS).status
    after = machine.read(holders=HOLDERS, card2="Xid79").status
    assert (machine.hit, machine.figures) == (["p"], (4, 3, 1, 1))
    ((told, reason, text),) = notices(before, after)
    assert (told["name"], reason) == ("p", "GPUFault")
    assert text.startswith("Card 2 of node a has failed under this pod: the card has fallen off the bus (Xid79)")
    machine.delete("p")
    assert (list(notices(after, machine.step().status)), machine.hit) == ([], ["p"])
    machine.step(pod("next").on("a").gpus(1)).read(holders=HOLDERS | {2: "next"})
    assert [one.pod["name"] for one in notices(after, machine.status) if one.reason == "GPUFault"] == ["next"]


def test_a_pod_that_died_before_the_error_was_scraped_is_hit_and_one_that_succeeded_is_not(machine):
    machine.read(holders=HOLDERS)
    machine.finish("p", 1)
    machine.finish("q")
    machine.read(after=40, card2="Xid79", card0="Xid79")
    assert {one["cards"][0]: [hit["podName"] for hit in one.get("pods", ())] for one in machine.faults} == {
        0: [],
        2: ["p"],
    }


def test_where_no_source_names_the_holder_all_are_guesses_until_one_does(machine):
    before = machine.status
    guessed = machine.step(sound().failing(1)).status
    assert machine.hit == ["p?", "q?"]
    assert {one.reason for one in notices(before, guessed)} == {"PossibleGPUFault"}
    machine.read(holders=HOLDERS, card2="Xid79")
    assert [(one.pod["name"], one.reason) for one in notices(guessed, machine.status)] == [("p", "GPUFault")]
    assert machine.hit == ["p"]


def test_a_pod_on_every_card_is_exact_and_is_hit_for_certain_even_after_it_has_failed():
    machine = Machine().step(sound(), pod("p").on("a").gpus(4))
    assert machine.status["allocationDetails"][0]["attribution"] == "Exact"
    machine.finish("p", 1)
    assert machine.step(sound().failing(1), after=10).hit == ["p"]


def test_slices_that_are_only_guessed_to_be_on_every_card_are_inferred():
    machine = Machine().step(sound(cards=2).time_sliced(4), pod("p").on("a").gpus(3))
    held = machine.step(pod("q").on("a").gpus(2)).account.holdings[1]
    assert (len(held.shares), held.exact) == (2, False)


def test_a_pods_own_status_names_it_and_the_card(machine):
    p, q = (machine.objects["Pod", name] for name in "pq")
    machine.step(
        with_health(q, GPU_0="Healthy", GPU_1="Healthy"), with_health(p, GPU_2="Unhealthy"), sound().failing(1)
    )
    assert (len(machine.faults), machine.hit, machine.faults[0]["uuid"], machine.figures[3]) == (1, ["p"], "GPU-2", 1)
    machine.step(with_health(p, GPU_2="Healthy"), sound())
    assert (machine.faults[0]["recovery"], machine.figures) == ("Withdrawn", (4, 3, 1, 0))


def test_another_kind_of_device_is_no_card(machine):
    assert machine.step(with_health(machine.objects["Pod", "p"], "example.com/nic", eth1="Unhealthy")).faults == []


def test_a_claims_device_stays_down_when_its_pod_has_gone():
    cards = resource_slice("a", [dra_device(f"gpu-{at}", "80Gi", uuid=f"GPU-{at}") for at in "01"])
    holder = pod("p").on("a").claims("c")
    machine = Machine().step(node("a"), cards, resource_claim("c", "a", "gpu-1"), holder)
    machine.step(with_health(holder, "claim:gpu/gpu", **{"k8s.gpu.nvidia.com/claim=1-gpu-1": "Unhealthy"}))
    machine.delete("p")
    assert (machine.step().story, machine.hit) == ([("DeviceUnhealthy", "1", None)], ["p"])


def test_a_nodes_fault_hits_all_and_the_record_of_them_is_bounded():
    machine = Machine().step(sound().time_sliced(100), *(pod(f"p{at}").on("a").gpus(1) for at in range(300)))
    machine.step(sound().time_sliced(100).not_ready())
    assert (len(machine.hit), machine.faults[0]["podsLeftOut"]) == (MOST_PODS, True)
    assert len(machine.step(sound().time_sliced(100)).hit) == MOST_PODS_AFTERWARDS


@pytest.mark.parametrize(
    ("cards", "nodes", "warned"), [(1, ["a", "b"], True), (3, ["a"], True), (4, [], True), (5, [], False)]
)
def test_fit_counts_the_cards_that_work_and_warns_of_the_rest(cards, nodes, warned):
    ledger = Machine().step(sound(), gpu_node("b", 1)).read(card2="Xid79").read().cache.snapshot()
    for found in (fit_whole_cards(ledger, cards, 1, "default", ["a", "b"]), fit_of(ledger, pod("j").gpus(cards))):
        assert (found.fits, found.nodes) == (bool(nodes), nodes)
        assert ["a (card 2: Xid79)" in text for text in found.warnings] == [True] * warned


def test_fit_does_not_warn_of_a_card_that_nobody_could_be_given(machine):
    def warnings(body):
        return fit_of(machine.cache.snapshot(), body).warnings

    machine.read(holders=HOLDERS, card2="Xid79")
    assert (fit_of(machine.cache.snapshot(), pod("j").gpus(1)).fits, warnings(pod("j").gpus(1))) == (True, [])
    machine.delete("p")
    machine.read(holders={0: "q", 1: "q"})
    (warning,) = warnings(pod("j").gpus(1))
    assert "a (card 2: Xid79)" in warning
    (warning,) = warnings(pod("j").asks("cpu", 1))
    assert "asks for no GPU" in warning
    machine.step(sound().failing(1))
    assert warnings(pod("j").gpus(1)) == []
    machine.step(sound())
    (warning,) = warnings(pod("j").gpus(1))
    assert "a (card 2: Xid79" in warning, "the plugin has restarted, and offers it again"


def test_fit_leaves_out_a_node_that_is_down_as_a_whole():
    ledger = Machine().step(sentinel("NVSWITCH:0 x")).cache.snapshot()
    found = fit_of(ledger, pod("j").gpus(1))
    assert (found.fits, "the node: NVSentinel" in found.warnings[0]) == (False, True)
