"""A dump is answered as of its own time, and what it lacks is left out."""

import json
import time

import pytest
from typer.testing import CliRunner

from gputracker.cli.main import app
from gputracker.ledger.phrases import timestamp
from hack.builders import gpu_node, pod
from tests.faults.machine import Machine, sound
from tests.ledgers import dump_of

HOUR = 3600
MADE = int(time.time()) // HOUR * HOUR - 100 * 24 * HOUR


@pytest.fixture
def run(tmp_path, monkeypatch):
    # A command turns garbage collection off, which must not outlast it here.
    monkeypatch.setattr("gc.disable", lambda: None)

    def run_on(*arguments, **clusters):
        files = []
        for name, objects in clusters.items():
            (tmp_path / name).write_text(json.dumps(dump_of(*objects)))
            files += ["-f", f"{name}={tmp_path / name}"]
        return CliRunner().invoke(app, [*arguments, *files], catch_exceptions=False)

    return run_on


def node_seen_at(heartbeat, body=None, ready_since=MADE - 9 * HOUR):
    body = body or gpu_node("a")
    times = {"lastHeartbeatTime": heartbeat and timestamp(heartbeat), "lastTransitionTime": timestamp(ready_since)}
    body["status"]["conditions"][0] |= times
    return body


def created(body, at, **metadata):
    body["metadata"] |= {"creationTimestamp": timestamp(at), **metadata}
    return body


def test_without_pods_nodes_leaves_out_what_depends_on_them(run):
    nodes = [gpu_node("a"), gpu_node("b").cordoned()]
    usual, cordoned = (item["status"] for item in json.loads(run("nodes", "-o", "json", one=nodes).stdout)["items"])
    assert [key for key in usual if "available" in key.lower() or "allocat" in key] == []
    assert (usual["totalGPUs"], usual["phase"], "phase" in cordoned) == (4, "Running", False)
    assert "unknown whether a pod is waiting" in run("pending", one=nodes).stdout


def test_an_empty_pod_list_says_that_there_are_no_pods(run):
    listed = run("nodes", "-o", "json", one=[gpu_node("a"), {"kind": "PodList", "items": []}])
    assert json.loads(listed.stdout)["items"][0]["status"]["availableGPUs"] == 4


def test_waits_end_at_the_newest_timestamp_of_a_past_event(run):
    waiting = created(pod("waits").gpus(8), MADE - 2 * HOUR)
    leaving = created(pod("leaves").on("a").gpus(1), MADE - HOUR, deletionTimestamp=timestamp(MADE + HOUR))
    leaving.annotated("creationTimestamp", timestamp(MADE + 5 * HOUR))
    wrong_clock = node_seen_at(time.time() + 24 * HOUR, gpu_node("b"))
    objects = [node_seen_at(MADE), wrong_clock, waiting, leaving]
    note = f"Waits are counted until {timestamp(MADE)}, the newest timestamp in the dump."
    table = run("pending", one=objects).stdout
    assert (table.splitlines()[1].split()[3], note in table) == ("2h0m", True)
    assert note in run("pending", "-o", "json", one=objects).stderr


def test_each_cluster_has_its_own_time(run):
    waiting = created(pod("waits").gpus(8), MADE - HOUR)
    table = run(
        "pending", "--no-headers", east=[node_seen_at(MADE), waiting], west=[node_seen_at(MADE + HOUR), waiting]
    ).stdout
    assert [line.split()[4] for line in table.splitlines()] == ["1h0m", "2h0m"]


@pytest.mark.parametrize(
    ("heartbeat", "reasons"),
    [(MADE + 60, []), (MADE - 60, []), (MADE + 600, ["NotStarted"]), (None, ["NotStarted"])],
    ids=["a minute later", "just bound", "ten minutes later", "nothing dates the dump"],
)
def test_a_pod_is_late_by_the_time_of_the_dump(run, heartbeat, reasons):
    objects = [node_seen_at(heartbeat), created(pod("starts").on("a", "Pending").gpus(1), MADE)]
    assert [row["reason"] for row in json.loads(run("pending", "-o", "json", one=objects).stdout)] == reasons


def test_an_open_fault_lasts_until_the_dump_was_made(run):
    broken = node_seen_at(None, gpu_node("a").not_ready(), ready_since=MADE - 3 * HOUR)
    answer = json.loads(run("faults", "-o", "json", one=[broken, node_seen_at(MADE, gpu_node("b"))]).stdout)
    assert ([fault["hours"] for fault in answer["faults"]], answer["end"]) == ([3], timestamp(MADE))
    assert answer["total"]["gpu_hours_lost"] == 12
    assert f"counted until {timestamp(MADE)}" in answer["notes"][-1]


def test_a_grace_period_does_not_run_out_after_the_dump_was_made(run):
    unlabelled = sound().labels(dict.fromkeys(sound()["metadata"]["labels"])).offers("nvidia.com/gpu", 0)
    machine = Machine().step(sound()).step(unlabelled)
    listed = json.loads(run("nodes", "-o", "json", one=machine.objects.values()).stdout)
    assert [item["status"]["totalGPUs"] for item in listed["items"]] == [4]
