"""A card that drops out of its node's capacity and labels is a fault, and a change of sharing is none."""

import pytest

from hack.builders import GPU, dra_device, gpu_node, node, pod, resource_slice
from tests.faults.machine import Machine
from tests.ledger.test_sharing import hami, hami_text
from tests.ledgers import condition, message

A100 = ("NVIDIA-A100-SXM4-80GB", 81920)


@pytest.fixture(params=[False, True], ids=["one operator", "restarts"])
def machine(request):
    return Machine(restarting=request.param)


def whole(cards):
    return gpu_node("a", cards, *A100).labels({f"{GPU}.sharing-strategy": "none"})


def unlabelled(units):
    return node("a").labels({"node-type": "gpu-node"}).offers(GPU, units)


def by_dra(cards):
    devices = [dra_device(f"gpu-{at}", "80Gi", uuid=f"GPU-{at}", productName="NVIDIA H100") for at in range(cards)]
    return resource_slice("a", devices)


WAYS = {
    "whole cards": whole,
    "time slices": lambda cards: whole(cards).time_sliced(4),
    "MIG": lambda cards: whole(cards).mig({"1g.10gb": 7 * cards}),
    "no labels": unlabelled,
    "HAMi": lambda cards: hami(hami_text(*["true"] * cards)),
    "DRA": by_dra,
}


@pytest.mark.parametrize("with_cards", WAYS.values(), ids=WAYS)
def test_a_lost_card_is_a_fault_until_it_returns(machine, with_cards):
    machine.step(node("a"), with_cards(8)).step(with_cards(7)).step(after=86400)
    assert (machine.figures, machine.story) == ((8, 0, 7, 1), [("LostUnits", "7?", None)])
    assert "7 of the 8 cards" in message(machine.status, "Degraded")
    machine.step(with_cards(8))
    assert (machine.figures, machine.story) == ((8, 0, 8, 0), [("LostUnits", "7?", "Withdrawn")])


@pytest.mark.parametrize("first", [0, 1])
def test_an_admin_confirms_the_new_count_as_the_message_says(machine, first):
    machine.step(whole(8), pod("p").on("a").gpus(2)).step(whole(6))
    ids = message(machine.status, "Degraded").rpartition("gputracker.dev/recovered=")[2].rstrip(".")
    assert machine.recovered(ids.split(",")[first]).step().figures == (7, 2, 4, 1)
    assert machine.recovered(ids).step().figures == (6, 2, 4, 0)
    assert ([fault["recovery"] for fault in machine.faults], condition(machine.status, "Degraded")[0]) == (
        ["Admin"] * 2,
        "False",
    )
    assert machine.step(whole(5)).figures == (6, 2, 3, 1), "the annotation confirms no later loss"


def test_a_card_with_an_xid_that_then_vanishes_is_one_fault(machine):
    machine.step(whole(4)).read(card1="Xid79").step(whole(3)).read_nothing()
    assert (machine.figures, machine.story) == ((4, 0, 3, 1), [("Xid79", "1", None)])


def test_the_count_outlasts_a_long_reboot_and_a_change_of_sharing(machine):
    machine.step(whole(8)).step(unlabelled(0)).step(after=600)
    assert condition(machine.status, "Degraded")[0] == "True"
    assert machine.step(whole(7)).figures == (8, 0, 7, 1)
    assert machine.step(whole(7).time_sliced(2)).figures == (8, 0, 7, 1)


CHANGES = {
    "slices turned off, labels first": [whole(2).time_sliced(4), whole(2).offers(GPU, 8), whole(2)],
    "slices turned on, capacity first": [whole(2), whole(2).offers(GPU, 8), whole(2).time_sliced(4)],
    "slices turned off with no labels": [unlabelled(8), unlabelled(2)],
    "labels come for time slices": [unlabelled(8), whole(2).time_sliced(4)],
    "MIG turned on": [whole(2), whole(2).mig({"1g.10gb": 14})],
    "other cards put in": [gpu_node("a", 4), whole(2)],
}


@pytest.mark.parametrize("steps", CHANGES.values(), ids=CHANGES)
def test_a_change_of_sharing_or_of_model_is_no_loss(machine, steps):
    for body in steps:
        machine.step(body)
    assert (machine.step(after=600).figures, machine.faults) == ((2, 0, 2, 0), [])
