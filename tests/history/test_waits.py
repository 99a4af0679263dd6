"""Why jobs waited, and the jobs that never started."""

import pytest

from gputracker.ledger.phrases import timestamp
from hack.builders import pod
from hack.replay import bound
from tests.history.world import HOUR, START, World, column, jobs_of


class Queue(World):
    def submit(self, body):
        body["metadata"]["creationTimestamp"] = timestamp(self.now)
        self.put(body)

    def look(self, seconds):
        self.operators["one"].look_for_waits()
        self.wait(seconds)


@pytest.fixture
def world(database):
    """One node of four T4s, all taken."""
    world = Queue(database)
    world.node("a", 4)
    world.start()
    world.run(pod("hog").gpus(4))
    return world


def test_a_wait_has_its_reasons_and_the_model_and_a_job_may_never_start(world, cli):
    picky = pod("picky").gpus(2).labels({"user": "kim"})
    picky["spec"]["nodeSelector"] = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
    for body in (pod("next").gpus(1), picky, pod("huge").gpus(64)):
        world.submit(body)
    world.look(600)
    world.objects["Node", "a"].cordoned()
    world.put(world.objects["Node", "a"])
    world.look(600)
    world.delete("hog")
    world.delete("picky")
    world.put(bound(world.objects["Pod", "next"], "a", START, world.now))
    world.look(HOUR)
    answer = jobs_of(world.database, HOUR)
    waits = column(answer["jobs"], "waits", "workload")
    assert [(wait["reason"], wait["end"]) for wait in waits["Pod/next"]] == [
        ("InsufficientGPU", timestamp(START + 600)),
        ("Unschedulable", timestamp(START + 1200)),
    ]
    assert (waits["Pod/hog"], waits["Pod/next"][0]["possible_models"]) == ([], ["T4"])
    huge, picky = answer["not_started"]
    assert [huge[key] for key in ("workload", "outcome", "waited_seconds")] == ["Pod/huge", "Waiting", HOUR]
    assert [picky[key] for key in ("outcome", "waited_seconds", "user")] == ["Withdrawn", 1200, "kim"]
    assert [picky["waits"][0][key] for key in ("reason", "gpus", "asked_models")] == ["NodeSelector", 2, ["H100 SXM5"]]
    for wanted in ({"model": "h100"}, {"person": "Kim"}, {"state": "withdrawn"}, {"name": "pick*"}):
        assert [job["workload"] for job in jobs_of(world.database, HOUR, **wanted)["not_started"]] == ["Pod/picky"]
    assert column(jobs_of(world.database, 900)["not_started"], "outcome", "workload")["Pod/next"] == "Waiting"
    table = cli("jobs", f"--history={world.database.url}", f"--start={timestamp(START)}", "--period=1h").out
    assert ["default", "Pod/picky", "Withdrawn"] in [line.split()[:3] for line in table.splitlines()]


def test_a_restart_neither_doubles_a_waiting_job_nor_invents_its_end(world):
    for name in ("stays", "goes"):
        world.submit(pod(name).gpus(1))
    world.look(600)
    world.operators.clear()
    world.wait(60)
    world.delete("goes")
    world.start()
    world.look(HOUR)
    jobs = jobs_of(world.database, HOUR)["not_started"]
    assert [(job["workload"], job["outcome"]) for job in jobs] == [("Pod/goes", "Unknown"), ("Pod/stays", "Waiting")]


def test_a_job_whose_pods_cannot_pull_their_image_is_not_running(world):
    def run(name, job, *, is_stuck):
        body = bound(pod(name).gpus(1).of("Job", job), "a", START, START)
        if is_stuck:
            state = {"waiting": {"reason": "ImagePullBackOff"}}
            body["status"] |= {"phase": "Pending", "containerStatuses": [{"name": "main", "state": state}]}
        world.put(body)

    def outcomes(seconds, **wanted):
        jobs = jobs_of(world.database, seconds, job="Job/*", **wanted)["jobs"]
        return {job["workload"]: (job["outcome"], job["pods"][0]["outcome"], job["ended"]) for job in jobs}

    world.delete("hog")
    run("stuck-1", "stuck", is_stuck=True)
    run("half-1", "half", is_stuck=False)
    run("half-2", "half", is_stuck=True)
    world.look(600)
    running = ("Running", "Running", None)
    assert outcomes(600) == {"Job/stuck": ("NotStarted", "NotStarted", None), "Job/half": running}
    assert (list(outcomes(600, state="running")), outcomes(600, state="failed")) == (["Job/half"], {})
    assert any("default/Job/half, default/Job/stuck." in note for note in jobs_of(world.database, 600)["notes"])
    run("stuck-1", "stuck", is_stuck=False)
    world.look(600)
    assert (outcomes(300)["Job/stuck"][0], outcomes(1200)["Job/stuck"]) == ("NotStarted", running)


def test_an_empty_history_names_the_filter_that_may_be_mistyped(world):
    world.look(600)
    assert jobs_of(world.database, 600, namespace="defualt")["notes"] == [
        "Nothing was found for that namespace. Check the spelling, and the period."
    ]
