"""`who` shows each idle card, whatever works beside it."""

from dataclasses import replace

import pytest

from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter
from gputracker.answers.who import WhoQuestion, answer_who
from gputracker.ledger.recent_use import Activity
from gputracker.ledger.records import Workload
from gputracker.ledger.suspicions import Evidence, Suspicion
from gputracker.presentation.replies import Reply
from gputracker.presentation.view import Format, View
from gputracker.presentation.who_result import who_result
from hack.builders import custom, gpu_node, pod
from tests.idle.fleets import BUSY, HOUR, NOW, idle_for, namespace, snapshot_of

PARTLY_IDLE = replace(BUSY, cards={0: NOW, 1: NOW - 3 * HOUR, 2: NOW - 3 * HOUR, 3: NOW - HOUR})


def of(person, name, node, gpus, namespace="default"):
    return pod(name, namespace).on(node).gpus(gpus).labels({"gputracker.dev/user": person})


FLEET = [
    *(gpu_node(name, cards) for name, cards in (("a", 64), ("b", 4), ("c", 2), ("d", 1))),
    custom("GPUNode", "c", costPerHour="4"),
    of("user-a", "train", "a", 64),
    of("user-a", "notebook", "d", 1),
    of("user-b", "one-of-four", "b", 4),
    of("user-c", "forgotten", "c", 2, "other"),
]
ACTIVITY = {"notebook": idle_for(5), "one-of-four": PARTLY_IDLE, "forgotten": idle_for(10)}


def who(snapshot, by="person", *, only_idle=True, viewer=None, **wanted):
    return answer_who(WhoQuestion.of(by, Filter.of(**wanted), only_idle=only_idle), viewer or Viewer(), snapshot)


def test_idle_holders_come_by_their_waste_and_no_busy_card_hides_an_idle_one():
    rows = who(snapshot_of(FLEET, ACTIVITY)).holdings
    assert [(row.user, row.held_gpus, row.idle_gpus, row.wasted_gpu_hours, row.wasted_cost) for row in rows] == [
        ("user-c", 2, 2, 20, 40),
        ("user-b", 4, 3, 7, None),
        ("user-a", 1, 1, 5, None),
    ]
    everyone = who(snapshot_of(FLEET, ACTIVITY), only_idle=False)
    assert [(row.held_gpus, row.idle_seconds, row.idle_gpus) for row in everyone.holdings] == [
        (65, 0, 1),
        (4, 0, 3),
        (2, 10 * HOUR, 2),
    ]


def test_one_working_card_among_many_is_not_averaged_into_idleness():
    one_works = replace(BUSY, cards=dict.fromkeys(range(64), NOW - HOUR) | {0: NOW})
    snapshot = snapshot_of(FLEET, ACTIVITY | {"train": one_works})
    assert [row.pod for row in who(snapshot, "pod", only_idle=False, state="idle").holdings] == [
        "forgotten",
        "notebook",
    ]


@pytest.mark.parametrize(
    ("change", "is_noted"),
    [({"busy_now": ["forgotten"]}, False), ({"unread": ["forgotten"]}, True)],
    ids=["it has just begun to work", "its readings have just stopped"],
)
def test_the_newest_readings_overrule_the_past_ones(change, is_noted):
    answer = who(snapshot_of(FLEET, ACTIVITY, **change))
    assert [row.user for row in answer.holdings] == ["user-b", "user-a"]
    assert any("may be idle too: other/forgotten" in note for note in answer.notes) == is_noted


def test_a_pod_whose_readings_have_stopped_has_no_figure_for_its_waste():
    for activity in (idle_for(10), Activity(last_busy=NOW - 10 * HOUR)):
        snapshot = snapshot_of(FLEET, {"forgotten": activity}, unread=["forgotten"])
        (row,) = who(snapshot, only_idle=False, namespace="other").holdings
        assert (row.idle_gpus, row.longest_idle_seconds, row.wasted_gpu_hours, row.wasted_cost) == (None,) * 4


def test_a_short_pause_is_not_listed():
    assert who(snapshot_of(FLEET, {"notebook": Activity(NOW - 600)})).holdings == []


@pytest.mark.parametrize(("missing", "cause"), [({"readings": {}}, "telemetry.enabled"), ({}, "have not been read")])
def test_without_readings_it_is_unknown_who_is_idle(missing, cause):
    snapshot = snapshot_of(FLEET, ACTIVITY)
    snapshot = replace(snapshot, ledger=replace(snapshot.ledger, activity=None, suspicions=None, **missing))
    (note,) = who(snapshot).notes
    assert note.startswith("It is unknown which cards are idle") and cause in note
    total = who(snapshot, only_idle=False).total
    assert (total.idle_gpus, total.wasted_gpu_hours, total.wasted_cost, total.suspicions) == (None,) * 4


def test_a_suspicion_is_shown_with_its_evidence_and_only_to_who_may_see_the_job():
    evidence = (Evidence("power", "W", 110, 640, "earlier"),)
    stall = Suspicion(
        "Stalled", "default", Workload("Pod", "train"), (("default", "train"),), NOW, None, None, evidence
    )
    snapshot, question = snapshot_of(FLEET, ACTIVITY, suspicions=[stall]), WhoQuestion.of("job", Filter())
    table = who_result(Reply(answer_who(question, Viewer(), snapshot)), question, View(Format.TABLE))
    assert [row[table.columns.index("SUSPECTED")] for row in table.rows] == ["possibly stalled", "", "", ""]
    assert any("power 110 W (640 W earlier)" in note for note in table.notes)
    tenant = who(snapshot, only_idle=False, viewer=Viewer(False, frozenset({"other"})))
    assert (tenant.total.suspicions, tenant.total.idle_gpus) == (None, 2)


def test_a_job_that_was_not_checked_for_a_stall_is_not_cleared():
    snapshot = snapshot_of([gpu_node("a", 1), pod("train").on("a").gpus(1).started(NOW - 3600)], {})
    assert who(snapshot, only_idle=False).total.suspicions is None
    snapshot.ledger.readings["a"].cards[0].power_watts = 300
    assert who(snapshot, only_idle=False).total.suspicions == []
    unread = replace(snapshot, ledger=replace(snapshot.ledger, suspicions=None))
    assert "unknown whether a job is stalled" in who(unread, only_idle=False).notes[0]


def test_a_model_server_is_not_cleared_of_a_stall():
    server = pod("chat").on("a").gpus(1).started(NOW - 3600).annotated("gputracker.dev/models", "llama")
    snapshot = snapshot_of([gpu_node("a", 1), server], {})
    snapshot.ledger.readings["a"].cards[0].power_watts = 300
    assert who(snapshot, only_idle=False).total.suspicions is None


def test_an_empty_answer_points_out_a_mistyped_name_and_reveals_no_other_tenants():
    snapshot = snapshot_of([*FLEET, namespace("empty")], ACTIVITY)

    def notes(**question):
        return " ".join(who(snapshot, only_idle=False, **question).notes)

    assert notes(namespace="othr") == "No pod that you may see has that namespace. Did you mean other?"
    assert notes(job="forgoten").endswith("has that job. Did you mean forgotten?")
    assert notes(person="zed").endswith("has that person. Check the spelling.")
    assert notes(namespace="empty") == notes(namespace="other", job="train") == ""
    tenant = Viewer(False, frozenset({"default"}))
    for wanted in ({"job": "forgoten"}, {"job": "forgotten"}, {"namespace": "empty"}):
        assert notes(viewer=tenant, **wanted).endswith("Check the spelling.")
