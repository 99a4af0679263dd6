"""What the pods of KAI Scheduler and Run:ai hold."""

import json

import pytest

from gputracker.cluster.decode.pods import read_pod
from hack.builders import gpu_node, pod
from tests.asking import fit_of
from tests.ledgers import account_of, condition, figures, ledger_of, loaded_from, message, status_of

REQUEST, LIMIT = (f"nvidia.com/container.main.gpu-memory.{side}" for side in ("request", "limit"))
COMPUTE = "nvidia.com/container.main.gpu-compute.request"
SMALL_SLICE = "nvidia.com/mig-1g.5gb"


def two_cards():
    return gpu_node("a", 2, "NVIDIA-A100-SXM4-80GB", 81920)


def kai_pod(annotations, name="p"):
    body = pod(name).spec(schedulerName="kai-scheduler")
    for key, value in annotations.items():
        body.annotated(key, value)
    return body


def member(annotations, name="p", group="g"):
    return kai_pod(annotations, name).on("a").labels({"runai-gpu-group": group})


def reservation(group="g"):
    return pod(f"keep-{group}", "kai-resource-reservation").on("a").gpus(1).labels({"runai-gpu-group": group})


def test_two_halves_share_the_reserved_card():
    members = member({REQUEST: "40Gi", LIMIT: "60Gi"}), member({LIMIT: "40Gi"}, "q")
    status = status_of(two_cards(), reservation(), *members)
    assert (status["totalGPUs"], status["allocatedGPUs"], status["availableGPUs"]) == (2, 1, 1)
    assert condition(status, "Consistent")[0] == "True"
    first, second = status["allocationDetails"]
    assert first["devices"] == second["devices"]


@pytest.mark.parametrize(
    ("annotations", "held", "request_gib", "limit_gib"),
    [
        ({REQUEST: "20Gi"}, 0.25, 20, 20),
        ({REQUEST: "20480Mi", LIMIT: "60Gi"}, 0.25, 20, 60),
        ({REQUEST: "20Gi", LIMIT: "1Ei"}, 0.25, 20, 80),
        ({REQUEST: "20Gi", LIMIT: "lots"}, 0.25, 20, 20),
        ({LIMIT: "40Gi"}, 0.5, 40, 40),
        ({REQUEST: "20Gi", "gpu-fraction": "0.75"}, 0.25, 20, 20),
        ({"gpu-memory": "20480", LIMIT: "60Gi"}, 0.25, 20, 60),
        ({"gpu-fraction": "0.5", "kai.scheduler/container.main.gpu-memory.portion.limit": "0.75"}, 0.5, 40, 60),
        ({REQUEST: "20Gi", "gpu-fraction-num-devices": "2"}, 0.5, 40, 40),
        ({REQUEST: "20Gi", "nvidia.com/container.side-car.gpu-memory.limit": "10Gi"}, 0.375, 30, 30),
        ({REQUEST: "20Gi", COMPUTE: "0.7"}, 0.7, 20, 20),
        ({REQUEST: "40Gi", "nvidia.com/container.main.gpu-compute.portion": "0.1"}, 0.5, 40, 40),
        ({"gpu-fraction": "0.25", COMPUTE: "0.5"}, 0.5, 20, 20),
        ({REQUEST: "20Gi", "nvidia.com/container.main.gpu-compute.mode": "sm-sharing"}, 0.25, 20, 20),
    ],
)
def test_each_way_of_asking_for_a_part(annotations, held, request_gib, limit_gib):
    account = account_of(two_cards(), reservation(), member(annotations))
    (holding,) = account.holdings
    assert (figures(account), account.doubts, account.failure) == ((2, held, 2 - held, 0), (), None)
    assert (holding.request.vram_bytes, holding.limit.vram_bytes) == (request_gib * 2**30, limit_gib * 2**30)


@pytest.mark.parametrize(
    ("node", "annotations"),
    [
        (two_cards(), {REQUEST: "half"}),
        (two_cards(), {LIMIT: "-1Gi"}),
        (two_cards(), {REQUEST: "81Gi"}),
        (two_cards(), {REQUEST: "1Gi", COMPUTE: "50%"}),
        (gpu_node("a", 2, "Unheard-Of", None), {REQUEST: "1Gi", COMPUTE: "0.1"}),
    ],
)
def test_a_part_that_cannot_be_told_holds_its_whole_card(node, annotations):
    status = status_of(node, reservation(), member(annotations))
    assert (status["allocatedGPUs"], status["availableGPUs"]) == (1, 1)
    assert "default/p" in message(status, "Consistent")


def test_a_pod_with_too_many_annotations_counts_on_every_card():
    annotations = {REQUEST.replace("main", f"c{number}"): "1Mi" for number in range(1000)}
    account = account_of(two_cards(), member(annotations))
    assert (figures(account), len(account.holdings[0].pod.annotations)) == ((2, 2, 0, 0), 64)
    assert "default/p has too many" in account.doubts[0]


def test_other_annotations_do_not_hide_a_request():
    padding = {f"example.com/note-{number}": "x" for number in range(1000)}
    assert figures(account_of(two_cards(), member(padding | {REQUEST: "40Gi"}))) == (2, 0.5, 1.5, 0)


def test_the_card_of_a_reservation_without_members_is_neither_held_nor_free():
    objects = two_cards(), reservation(), reservation("h"), member({REQUEST: "40Gi"})
    account = account_of(*objects)
    assert (figures(account), account.failure) == ((2, 0.5, 0.5, 0), None)
    assert [holding.pod.name for holding in account.holdings] == ["p"]
    assert not fit_of(ledger_of(*objects), pod("job").gpus(1)).fits
    assert fit_of(ledger_of(*objects[:2]), pod("job").gpus(1)).fits


def test_a_reservation_without_its_group_label_keeps_one_card():
    unlabelled = pod("keep", "kai-resource-reservation").on("a").gpus(1).labels({"app": "kai-resource-reservation"})
    assert figures(account_of(two_cards(), unlabelled)) == (2, 0, 1, 0)
    assert figures(account_of(two_cards(), unlabelled, member({REQUEST: "40Gi"}))) == (2, 0.5, 1.5, 0)
    assert figures(account_of(two_cards(), unlabelled, reservation(), member({REQUEST: "40Gi"}))) == (2, 0.5, 0.5, 0)


def test_a_reservation_that_ends_is_not_billed_beside_its_members():
    loaded = loaded_from(two_cards(), reservation(), member({REQUEST: "40Gi"}))
    (holding,) = loaded.cache.snapshot().accounts["a"].holdings
    _, ended = read_pod(json.dumps(reservation()).encode())
    assert loaded.cache.holding_of(holding.pod) is not None
    assert loaded.cache.holding_of(ended) is None


def test_a_member_without_its_group_label_is_not_counted_twice():
    assert figures(account_of(two_cards(), reservation(), pod("p").on("a").fraction(0.5))) == (2, 0.5, 1.5, 0)


def test_a_member_that_cannot_be_read_flags_the_node():
    status = status_of(two_cards(), reservation(), member({"example.com/new-way": "half"}))
    assert (status["allocatedGPUs"], status["availableGPUs"]) == (0, 0)
    assert "Pod default/p has runai-gpu-group" in message(status, "Consistent")


def mig_node():
    return gpu_node("a", 1, "NVIDIA-A100-SXM4-40GB", 40960).mig({"1g.5gb": 3, "2g.10gb": 1})


@pytest.mark.parametrize(
    ("holder", "expected"),
    [
        (kai_pod({SMALL_SLICE: "1", "received-resource-type": "MigInstance"}), (1, 0.143, 0.571, 0)),
        (kai_pod({SMALL_SLICE: "2"}), (1, 0.286, 0.429, 0)),
        (kai_pod({"nvidia.com/mig-2g.10gb": "1"}), (1, 0.286, 0.429, 0)),
        (kai_pod({SMALL_SLICE: "3"}).asks(SMALL_SLICE, 1), (1, 0.143, 0.571, 0)),
        (kai_pod({SMALL_SLICE: "0"}), (1, 0, 0.714, 0)),
    ],
)
def test_a_mig_slice_that_is_requested_by_annotation(holder, expected):
    account = account_of(mig_node(), holder.on("a"))
    assert (figures(account), account.failure) == (expected, None)


def test_a_slice_that_is_held_by_annotation_fits_no_other_pod():
    ledger = ledger_of(mig_node(), kai_pod({"nvidia.com/mig-2g.10gb": "1"}).on("a"))
    assert not fit_of(ledger, pod("job").asks("nvidia.com/mig-2g.10gb", 1)).fits
    assert fit_of(ledger, pod("job").asks(SMALL_SLICE, 3)).fits
