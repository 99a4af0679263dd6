import pytest

from gputracker.scheduling.waiting.pending import pending
from hack.builders import gpu_node, pod
from tests.ledgers import ledger_of


def job(cards=1):
    return pod("job").gpus(cards)


def held(node_name, cards):
    return pod(f"on-{node_name}").on(node_name).gpus(cards)


REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "volume zone conflict"}]}
CASES = [
    (
        "Fragmented",
        "4 cards free, but at most 2 cards on one node",
        [gpu_node("a"), gpu_node("b"), held("a", 2), held("b", 2), job(3)],
    ),
    (
        "Fragmented",
        "at most 0.4 of a card",
        [gpu_node("a", 2), *(pod(n).on("a").fraction(0.6) for n in "pq"), pod("job").fraction(0.5)],
    ),
    ("InsufficientGPU", "asks for 2", [gpu_node("a"), held("a", 3), job(2)]),
    ("InsufficientGPU", "asks for 4", [gpu_node("a").failing(1), job(4)]),
    ("TooLarge", "the largest node has 4", [gpu_node("a"), job(8)]),
    ("TooLarge", "100 CPUs", [gpu_node("a"), job().asks("cpu", 100)]),
    ("InsufficientCPU", "has 4 CPUs free", [gpu_node("a"), held("a", 1).asks("cpu", 60), job().asks("cpu", 8)]),
    (
        "InsufficientMemory",
        "12 GiB",
        [gpu_node("a"), held("a", 1).asks("memory", "500Gi"), job().asks("memory", "64Gi")],
    ),
    ("Taint", "team=x:NoSchedule", [gpu_node("a").tainted("team", "x"), job()]),
    ("NodeSelector", "zone=b", [gpu_node("a"), job().spec(nodeSelector={"zone": "b"})]),
    ("Unschedulable", "1 cordoned and 1 not Ready", [gpu_node("a").cordoned(), gpu_node("b").not_ready(), job()]),
    ("UnknownResource", "Did you mean nvidia.com/gpu?", [gpu_node("a"), pod("job").asks("nvidia.com/gpus", 1)]),
    ("Gated", "example.com/queue", [gpu_node("a"), job().spec(schedulingGates=[{"name": "example.com/queue"}])]),
    ("Other", '"volume zone conflict"', [gpu_node("a"), job() | {"status": REFUSED}]),
]


@pytest.mark.parametrize(("reason", "words", "objects"), CASES, ids=[case[0] for case in CASES])
def test_the_cause_of_a_wait(reason, words, objects):
    (found,) = pending(ledger_of(*objects), 0)
    assert found.reason == reason
    assert words in found.message


def test_a_pod_without_cards_is_not_listed():
    assert pending(ledger_of(gpu_node("a"), pod("web").asks("cpu", 1000)), 0) == []
