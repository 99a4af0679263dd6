"""Whatever pods and nodes the API server would accept, one of them harms no other."""

import dataclasses
import json
import time
import uuid

from hypothesis import given, settings
from hypothesis import strategies as st

from gputracker.advice.advise import advise
from gputracker.clock import Clock
from gputracker.controller.runtime.ledger_series import ledger_parts
from gputracker.ledger.pools import totals
from gputracker.ledger.recent_use import RecentUse
from gputracker.resources.gpu_status import gpu_spec, gpu_status
from gputracker.resources.node_status import NodeView, node_status
from gputracker.resources.tracker_status import tracker_status
from gputracker.scheduling.waiting.pending import pending
from hack.builders import gpu_node, pod
from hack.replay import Collector
from tests.history.world import jobs_of, report_of
from tests.hostile import any_node, any_pod
from tests.ledgers import condition, ledger_of, message, status_of

NEIGHBOUR = [gpu_node("b").labels({"side": "b"}), pod("sound", "team-b").on("b").gpus(1)]
ALONE = ledger_of(*NEIGHBOUR).accounts["b"]


def statuses(ledger):
    yield tracker_status(totals(ledger.accounts.values()), [], {}, 1, 0)
    for name, account in ledger.accounts.items():
        yield node_status(NodeView(name, account, None), ledger.settings, {}, 1, 0)
        for index in account.managed[:2]:
            yield gpu_spec(account, index, None) | gpu_status(account, index, None, {}, 0)


def within_64_bits(text):
    assert abs(int(text)) < 2**63


@given(any_node("a"), st.lists(any_pod("a"), max_size=4), st.lists(any_pod(None), max_size=1))
def test_every_face_answers_and_the_neighbour_is_as_it_was(node, bound, waiting):
    ledger = ledger_of(node, *bound, *waiting, *NEIGHBOUR)
    assert ledger.accounts["b"] == ALONE
    for account in ledger.accounts.values():
        if account.failure and not account.failure.startswith("Annotation"):
            assert account.uncounted[0] in account.failure
        assert 0 <= account.available.gpus <= max(0, len(account.cards) - account.allocated.gpus)
    for status in statuses(ledger):
        text = json.dumps(status, allow_nan=False)
        json.loads(text, parse_int=within_64_bits)
        assert len(text) < 200_000
    assert b"Inf" not in b"".join(ledger_parts(ledger))
    answers = [*pending(ledger, 0), *advise(ledger, RecentUse(0, 1), 1)]
    assert all(len(str(dataclasses.asdict(one))) < 100_000 for one in answers)


@settings(max_examples=60)
@given(any_node("a"), st.lists(any_pod("a"), max_size=4), st.lists(any_pod(None), max_size=1))
def test_the_history_stores_them_and_the_neighbour(database, node, bound, waiting):
    listed = [
        body | {"metadata": body["metadata"] | {"uid": str(at)}}
        for at, body in enumerate((*NEIGHBOUR, node, *bound, *waiting))
    ]
    now, cluster = int(time.time()), uuid.uuid4().hex
    collector = Collector(Clock(lambda: now), listed, database=database, cluster=cluster)
    collector.look_for_waits()
    now += 3600
    collector.write()
    assert report_of(database, 3600, selector=cluster, start=now - 3600, node=["b"])["total"]["held_gpu_hours"] == 1
    assert jobs_of(database, 3600, cluster, start=now - 3600)["jobs"]


@given(
    st.sampled_from(["gpu-fraction", "gpu-memory", "tensor-fusion.ai/vram-request", "tensor-fusion.ai/tflops-request"]),
    st.sampled_from(["half", "0,5", "-1", "nan", "inf", "1e999999", "1" * 65, "0x10", "1/2", "\x00"]),
)
def test_a_share_that_cannot_be_read_is_named_and_is_not_free(key, value):
    status = status_of(gpu_node("a", 1), pod("p").on("a").annotated(key, value))
    assert (status["availableGPUs"], condition(status, "Consistent")[0]) == (0, "False")
    assert "default/p" in message(status, "Consistent")


def test_a_node_with_thousands_of_holders_fits_etcd_and_says_what_it_leaves_out():
    status = status_of(gpu_node("a", 1), *(pod(f"{number:x<253}").on("a").fraction("0.0005") for number in range(2000)))
    assert (status["allocatedGPUs"], condition(status, "HoldersListed")) == (1, ("False", "ListTruncated"))
    assert len(json.dumps(status)) < 2**20
