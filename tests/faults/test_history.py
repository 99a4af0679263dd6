"""Faults as records: through the recorder on a fake clock into real databases, and back out of `faults` and `jobs`."""

import csv
import io
import json
import random

import pytest

from gputracker.ledger.phrases import timestamp
from hack.builders import gpu_node, pod
from tests.faults.machine import Machine, sentinel, sound
from tests.history.world import HOUR, START, World, column

SECONDS, SEEDS = 3 * HOUR, range(3)


@pytest.fixture(scope="module")
def store(new_database):
    database = new_database()
    told_story(database)
    return database


@pytest.fixture
def ask(store, cli):
    def run(cluster, *arguments, start=0, end=SECONDS):
        flags = f"--start={timestamp(START + start)}", f"--end={timestamp(START + end)}"
        done = cli(*arguments, f"--history={store.url}", f"--cluster-name={cluster}", *flags)
        done.json = json.loads(done.out) if "json" in arguments else None
        return done

    return run


def told_story(database):
    """Card 2 is down from 0:30 to 1:30, and the whole node from 1:00 to 2:00; then card 2 again from 2:30 on."""
    machine, holders = Machine(database=database, cluster="story"), {2: "train-0", 0: "other"}
    machine.step(sound(), gpu_node("b"), after=0)
    machine.run(pod("train-0").gpus(1).of("Job", "train"))
    machine.run(pod("other").gpus(1))
    machine.read(after=0, holders=holders).wait(HOUR // 2 - 20)
    machine.finish("train-0", 1)
    machine.wait(20)
    machine.read(after=0, holders=holders, card2="Xid79").wait(600)
    machine.finish("other")
    machine.wait(HOUR // 2 - 600)
    machine.step(sound().condition("KernelDeadlock", "True", '=1+"x"\\'), after=0).wait(HOUR // 2 - 1)
    machine.step(sound("second").condition("KernelDeadlock", "True"), after=0).read(after=1).wait(HOUR // 2)
    machine.step(sound("second"), after=0).wait(HOUR // 2)
    machine.read(after=0, card2="Xid119").wait(HOUR // 2 + 120)
    return machine


def test_a_short_outage_in_a_large_fleet_is_not_rounded_to_full_availability(database, cli):
    world = World(database)
    world.node("large", body=gpu_node("large", 256))
    world.node("small", body=gpu_node("small", 1))
    world.start()
    world.wait(SECONDS - 1, 120)
    world.node("small", body=gpu_node("small", 1).condition("KernelDeadlock", "True"))
    world.wait(1)
    command = "faults", "--by=model", f"--history={database.url}", f"--start={timestamp(START)}", "--period=3h"
    total = json.loads(cli(*command, "-o", "json").out)["total"]
    assert (total["outages"], total["availability"]) == (1, 0.999999)
    assert "over 99.999%" in cli(*command).out


def test_the_figures_by_node_card_and_model(ask):
    found = ask("story", "faults", "--strict", "-o", "json")
    assert (found.returncode, found.json["notes"]) == (0, [])
    assert [(one["cause"], one["hours"], one["recovery"]) for one in found.json["faults"][:2]] == [
        *(("Xid79", 1, "Reboot"), ("KernelDeadlock", 1, "Withdrawn"))
    ]
    assert found.json["faults"][1]["detail"] == '=1+"x"\\'
    lost = 0.5 + 4 + 0.5
    figures = {
        "outages": 2,
        "lasting": 1,
        "down_hours": 2,
        "gpu_hours_lost": lost,
        "mtbf_hours": 0.5,
        "mttr_hours": 1.5,
    }
    (row,) = found.json["rows"]
    assert {key: row[key] for key in figures} == figures
    assert (row["availability"], found.json["total"]["availability"]) == pytest.approx((1 - lost / 12, 1 - lost / 24))
    (card,) = ask("story", "faults", "--by", "Cards", "-o", "json").json["rows"]
    assert [card[key] for key in ("card", "uuid", "outages", "gpu_hours_lost", "mttr_hours")] == [2, "GPU-2", 2, 1.5, 1]
    (model,) = csv.DictReader(io.StringIO(ask("story", "faults", "--by=model", "-o", "csv").out))
    assert (model["model"], model["mtbf_hours"]) == ("T4", "2.0")
    assert "'=1+" in ask("story", "faults", "-o", "csv").out, "a spreadsheet gets no formula"


def test_the_report_has_the_same_hours_as_down(ask):
    assert ask("story", "report", "-o", "json").json["balance"]["down_gpu_hours"] == 5


def test_a_period_cuts_the_hours_but_not_the_time_to_repair(ask):
    total = ask("story", "faults", "a", "-o", "json", start=HOUR + HOUR // 4, end=2 * HOUR + 60).json["total"]
    assert [total[key] for key in ("outages", "down_hours", "mttr_hours", "mtbf_hours")] == [1, 0.75, 1.5, None]


def test_the_job_that_died_of_it_and_the_sheet_for_the_vendor(ask):
    jobs = ask("story", "jobs", "-o", "json").json["jobs"]
    assert {job["workload"]: [(one["cause"], one["hit"]) for one in job["faults"]] for job in jobs} == {
        "Job/train": [("Xid79", "Exact")],
        "Pod/other": [],
    }
    assert "Xid79@a" in ask("story", "jobs").out
    sheet = ask("story", "faults", " A ").out
    assert all(word in sheet for word in ("S-GPU-2", "00000000:12:00.0", "default/Job/train", "fallen off the bus"))
    assert "no node named c" in ask("story", "faults", "c").out


def random_history(database, seed):
    """Cards fail and recover, while the operator restarts, and the database is away."""
    pick, machine = random.Random(seed), Machine(database=database, cluster=f"random-{seed}")
    down, seconds_down = set(), []
    machine.step(sound(), after=0)
    while len(seconds_down) < SECONDS + 120:
        down ^= {pick.randrange(4)} if not down or pick.random() < 0.3 else {min(down)}
        machine.step(sentinel(*(f"GPU:{at} x" for at in sorted(down))), after=0)
        length = pick.choice((31, 45, 200, 900))
        machine.wait(length, every=pick.choice((30, 30, 60, None)))
        seconds_down += [len(down)] * length
        if pick.random() < 0.2:
            machine.write()
            machine.start()
    machine.write()
    return seconds_down[:SECONDS]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_histories_equal_a_count_kept_second_by_second(store, ask, seed):
    seconds_down = random_history(store, seed)
    found = ask(f"random-{seed}", "faults", "-o", "json").json
    outages = sum(now > 0 and before == 0 for before, now in zip([0, *seconds_down], seconds_down, strict=False))
    assert column(found["rows"], "outages", "node") == {"a": outages}
    assert [round(found["total"][key] * HOUR) for key in ("gpu_hours_lost", "down_hours")] == [
        *(sum(seconds_down), sum(map(bool, seconds_down)))
    ]


def test_a_card_that_flaps_leaves_one_fault(store, ask):
    machine = Machine(database=store, cluster="flaps").step(sound(), pod("p").on("a").gpus(1))
    for _ in range(100):
        for body in (sound().failing(1), sound()):
            machine.step(body, after=1).write()
    assert len(ask("flaps", "faults", "-o", "json").json["faults"]) == 1


def test_faults_outlive_their_gpu_node_and_the_vendors_sheet_outlives_the_node(store, ask):
    machine = Machine(database=store, cluster="lost").step(sound(), after=0)
    machine.read(card2="Xid79").wait(600)
    machine.step(sound("second"), after=0).read(after=1).wait(600)
    machine.read(card1="Xid48").wait(600)
    machine.operators.clear()
    machine.delete("a", "GPUNode")
    machine.start()
    machine.read_nothing(0).wait(600)
    assert machine.faults == []
    machine.delete("a", "Node")
    machine.wait(600)
    faults = ask("lost", "faults", "-o", "json").json["faults"]
    assert [(fault["cause"], fault["recovery"]) for fault in faults] == [("Xid79", "Reboot"), ("Xid48", "Unknown")]
    assert all(word in ask("lost", "faults", "a").out for word in ("S-GPU-2", "00000000:12:00.0", "S-GPU-1"))


def test_faults_from_before_the_database_keep_their_pods(store, ask):
    machine = Machine(cluster="earlier").step(sound(), after=0)
    machine.run(pod("train").gpus(4))
    machine.read(card2="Xid79").delete("train")
    machine.step(sound("second")).read(after=1).wait(2 * HOUR)
    machine.database = store
    machine.start()
    machine.wait(HOUR)
    answer = ask("earlier", "faults", "-o", "json").json
    assert ([hit["name"] for hit in answer["faults"][0]["pods"]], len(answer["gaps"])) == (["train"], 1)
