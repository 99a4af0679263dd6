"""What the last release's own program left in Prometheus, read through a temporary database and imported for good."""

import functools
import json
import math
import subprocess

import pytest

from gputracker.history.database.tables import METADATA
from gputracker.ledger.phrases import timestamp
from hack.builders import gpu_node, pod
from hack.replay import Recording
from tests.faults.machine import sentinel
from tests.history.world import HOUR, START, World, balance, column, jobs_of, report_of


def plain(world, release):
    world.run(pod("train", "red").gpus(1))
    world.wait(HOUR)


def restarted(world, release):
    world.run(pod("train").gpus(1))
    world.wait(600)
    world.operators.clear()
    world.wait(50)
    world.start("two", release=release)
    world.wait(HOUR)


def away_over_the_end(world, release):
    world.wait(HOUR // 2)
    world.run(pod("short").gpus(4))
    world.wait(9, None)
    world.delete("short")
    world.wait(5 * HOUR, None)


def from_the_first_release(world, release):
    world.run(pod("train").gpus(3))
    world.wait(HOUR, facts=False, gauges=True)
    world.operators.clear()
    world.wait(40)
    world.start("new", release=release)
    world.wait(2 * HOUR, gauges=True)


def with_loads(world, release):
    world.run(pod("train").gpus(1))
    for load, used in ((None, None), (0.2, 9), (0.8, 5), (0.8, 5)):
        world.operators["one"].set_reading(
            "a", 2, utilization=load, vram_used_bytes=used, holders=[["default", "train"]]
        )
        for _ in range(60):
            world.wait(30, None)
            world.scrape(replica="a")
            world.scrape(replica="b")


def fault_until_midnight(world, release):
    world.node("a", body=sentinel("GPU:0 x"))
    world.wait(HOUR + 60, every=HOUR)
    world.node("a", body=gpu_node("a").booted("first"))
    world.wait(2 * HOUR, every=HOUR)


def upgraded(world, release):
    """The new operator has a database, so Prometheus has only its gauges."""
    world.run(pod("train").gpus(1))
    world.wait(HOUR, gauges=True)
    world.start()
    for _ in range(120):
        world.wait(30, gauges=True)
        world.recording.add("gputracker_history_up 1", world.now, {"instance": "one"} | world.target)


PLAYS = (plain, restarted, away_over_the_end, from_the_first_release, with_loads, fault_until_midnight, upgraded)


@pytest.fixture(scope="module")
def store(module_store, release):
    recording = Recording()
    for case, play in [*((play.__name__, play) for play in PLAYS), ("dropped", plain)]:
        world = World(None, recording, case=case)
        world.node("a", 8)
        world.start(release=release)
        play(world, release)
        world.wait(60)

    def spoiled(labels, at):
        return labels["case"] == "restarted" and at == START + 600 and "node" in labels

    module_store.backfill(
        (labels, [(at, math.nan if spoiled(labels, at) else value) for at, value in points])
        for labels, points in recording.taken()
        if (labels["case"], labels.get("holder_namespace")) != ("dropped", "red")
    )
    return module_store


@pytest.fixture
def ask(store, cli):
    def run(case, *arguments, hours=2):
        flags = f"--prometheus-url={store.url}", f"--prometheus-selector=case={case}", f"--start={timestamp(START)}"
        return cli(*arguments, *flags, *([f"--period={hours}h"] if arguments[0] != "history" else []))

    return run


def test_a_store_that_dropped_records_is_found_out(store):
    lossy = [report_of(store, HOUR, selector=f"case={case}")["lossy"] for case in ("plain", "dropped")]
    assert [[span["hours"] for span in spans] for spans in lossy] == [[], [1]]


def test_a_nan_in_the_last_scrape_before_a_restart_costs_nothing(store):
    assert balance(report_of(store, HOUR, selector="case=restarted")) == [4, 1, 3, 0, 0]


def test_what_ended_while_prometheus_was_away_over_the_end_of_the_period_is_found(store):
    answer = report_of(store, HOUR, selector="case=away_over_the_end")
    assert (answer["gaps"], balance(answer)) == ([], [4, 0.01, 3.99, 0, 0])


def test_gauges_and_records_are_joined_and_nothing_counts_twice(store):
    answer = report_of(store, 2 * HOUR, selector="case=from_the_first_release")
    assert (answer["gaps"], [span["hours"] for span in answer["sampled"]]) == ([], [1])
    assert (balance(answer), answer["total"]["cost"]) == (pytest.approx([8, 6, 2, 0, 0]), pytest.approx(12))


def test_time_in_which_no_faults_were_kept_is_not_called_sound(ask):
    done = ask("from_the_first_release", "faults", "--strict", "-o", "json", hours=3)
    answer = json.loads(done.out)
    assert (done.returncode, round(answer["covered_hours"], 1), len(answer["gaps"])) == (3, 2, 1)


def test_load_and_memory_are_a_jobs_own_and_the_rest_is_unmeasured(store):
    total = report_of(store, 2 * HOUR, selector="case=with_loads")["total"]
    (job,) = jobs_of(store, 2 * HOUR, "case=with_loads")["jobs"]
    keys = ("used_gpu_hours", "idle_gpu_hours", "unmeasured_gpu_hours", "idle_cost")
    assert [total[key] for key in keys] == pytest.approx([0.9, 0.6, 0.5, 1.2], abs=0.01)
    assert (job["mean_load"], job["peak_load"], job["peak_memory_bytes"]) == (0.6, 0.8, 9)


def test_an_end_that_is_first_scraped_at_midnight(ask):
    (fault,) = json.loads(ask("fault_until_midnight", "faults", "-o", "json").out)["faults"]
    assert fault["end"] == timestamp(START + HOUR + 60)


def test_gauges_of_a_time_that_the_database_has_exactly_fail_strict(ask):
    before, after = ask("upgraded", "report", "--strict", hours=1), ask("upgraded", "report", "--strict", "-o", "json")
    assert (before.returncode, after.returncode) == (0, 3)
    assert ([span["hours"] for span in json.loads(after.out)["exact_elsewhere"]], "--history" in after.err) == (
        [1],
        True,
    )
    assert ask("from_the_first_release", "report", "--strict").returncode == 0


@functools.cache
def output_of(*command):
    """The release reads only the store, so one run serves the tests of both kinds of database."""
    return subprocess.check_output(command, stderr=subprocess.DEVNULL)


@pytest.mark.parametrize("case", ["from_the_first_release", "with_loads", "fault_until_midnight", "restarted"])
def test_an_import_gives_what_the_release_gave_and_can_be_repeated(ask, store, release, database, cli, case):
    dumps = []
    for _ in range(2):
        assert ask(case, "history", "import", f"--history={database.url}").returncode == 0
        with database.reading() as connection:
            dumps.append([sorted(map(tuple, connection.execute(table.select()))) for table in METADATA.sorted_tables])
    assert dumps[0] == dumps[1]
    flags = [f"--start={timestamp(START)}", "--period=2h", "-o", "json"]
    source = [f"--prometheus-url={store.url}", f"--prometheus-selector=case={case}"]
    command = "faults" if case.startswith("fault") else "report"
    theirs = json.loads(output_of(release.command, command, *source, *flags))
    ours = json.loads(cli(command, f"--history={database.url}", *flags).out)
    assert (ours["gaps"], ours["total"].pop("causes", None)) == (theirs["gaps"], theirs["total"].pop("causes", None))
    # The release does not have this figure.
    assert ours["total"].pop("repaired", None) == (1 if command == "faults" else None)
    assert ours["total"] == pytest.approx(theirs["total"], abs=1e-3)


def test_an_import_fills_only_what_the_operator_has_not_recorded(ask, database):
    world = World(database, case="upgraded")
    world.node("a", 8)
    world.run(pod("train").gpus(1))
    world.now += HOUR
    world.start()
    world.wait(HOUR)
    assert ask("upgraded", "history", "import", f"--history={database.url}").returncode == 0
    answer = report_of(database, 2 * HOUR)
    assert (answer["gaps"], answer["sampled"], answer["exact_elsewhere"], balance(answer)) == (
        [],
        [],
        [],
        [8, 2, 6, 0, 0],
    )
    assert column(jobs_of(database, 2 * HOUR)["jobs"], "outcome", "workload") == {"Pod/train": "Running"}


def test_an_import_refuses_to_mix_clusters(prometheus, database, cli):
    times = [(at, 1) for at in range(START, START + HOUR, 60)]
    prometheus.backfill(({"__name__": "gputracker_ledger_nodes", "cluster": name}, times) for name in "ab")
    flags = "history", "import", f"--prometheus-url={prometheus.url}", f"--history={database.url}"
    assert "--prometheus-selector" in cli(*flags).err
    assert "1.0 hours that are only sampled" in cli(*flags, "--prometheus-selector=cluster=a", "--cluster-name=a").out
    assert "say which this is with --cluster-name" in cli(*flags, "--prometheus-selector=cluster=b").err
