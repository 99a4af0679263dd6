"""Histories that are small enough to work out by hand."""

import csv
import json
import math

import pytest

from gputracker.cache import journal
from gputracker.cluster.decode import tables
from gputracker.ledger.errors import UserError
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.readings import CardReading, NodeReading
from gputracker.ledger.tables import JOBS
from gputracker.resources import kinds
from gputracker.telemetry.past import HistoryQuery
from hack.builders import gpu_node, pod
from tests.history.world import HOUR, START, World, column, jobs_of, read_records, report_of

JOB = next(one.kind for one in tables.ALL if one.table is JOBS)
PARTS = ("capacity", "held", "free", "stranded", "down")


@pytest.fixture
def world():
    """One node of four cards, each at 2 an hour."""
    world = World()
    world.node("a", 8)
    world.start()
    return world


@pytest.fixture
def stored(world, prometheus):
    def store():
        world.wait(60)
        prometheus.backfill(world.recording.taken())
        return prometheus

    return store


def balance(found, unit="gpu_hours"):
    return [found["balance"][f"{part}_{unit}"] for part in PARTS]


def test_the_balance_has_failed_cards_cordons_and_what_mig_leaves(world, stored):
    world.node("mig", 7, gpu_node("mig", 1, "NVIDIA-A100-SXM4-40GB", 40960).mig({"3g.20gb": 1}))
    world.run(pod("train").gpus(2))
    world.wait(HOUR)
    world.node("a", body=gpu_node("a").failing(1))
    world.wait(HOUR)
    world.node("a", body=gpu_node("a").cordoned())
    world.wait(HOUR)
    found = report_of(stored(), 3 * HOUR, "node")
    assert balance(found) == pytest.approx([15, 6, 2 + 1 + 9 / 7, 12 / 7, 1 + 2])
    assert balance(found, "cost") == pytest.approx([45, 12, 6 + 9, 12, 6])
    assert column(found["balances"], "capacity_cost", "node") == {"a": 24, "mig": 21}


def test_an_overbooked_node_costs_no_more_than_its_price(world, stored):
    world.run(pod("one", "red").gpus(4))
    world.run(pod("two", "blue").gpus(4))
    world.wait(HOUR)
    found = report_of(stored(), HOUR)
    assert (balance(found, "cost"), column(found["rows"], "cost", "namespace")) == (
        [8, 8, 0, 0, 0],
        {"red": 4, "blue": 4},
    )
    assert "overbooked by 4.0" in found["notes"][0]


def test_a_long_outage_is_a_gap_in_which_only_what_pods_tell_is_counted(world, stored):
    for name in ("stays", "finishes", "goes"):
        world.run(pod(name, name).gpus(1))
    world.wait(HOUR)
    world.operators.clear()
    world.wait(HOUR // 2)
    world.finish("finishes")
    world.delete("goes")
    world.wait(HOUR // 2)
    world.start("two")
    world.wait(HOUR)
    store = stored()
    found = report_of(store, 3 * HOUR)
    assert column(found["rows"], "held_gpu_hours", "namespace") == {"stays": 3, "finishes": 1.5, "goes": 1}
    assert (balance(found), found["covered_hours"], found["unsure_gpu_hours"]) == ([9.5, 5.5, 4, 0, 0], 2, 1)
    outcomes = column(jobs_of(store, 3 * HOUR)["jobs"], "outcome", "namespace")
    assert outcomes == {"stays": "Running", "finishes": "Completed", "goes": "Unknown"}


def test_what_ends_while_prometheus_is_away_over_the_end_of_the_period_is_found(world, stored):
    world.wait(HOUR // 2)
    world.run(pod("short").gpus(4))
    world.wait(9, None)
    world.delete("short")
    world.wait(5 * HOUR, None)
    found = report_of(stored(), HOUR)
    assert (found["gaps"], balance(found)) == ([], [4, 0.01, 3.99, 0, 0])


def test_a_broken_watch_is_a_gap_and_a_pod_that_a_listing_lacks_ended_in_it(world, stored):
    cache = world.operators["one"].cache
    world.run(pod("goes").gpus(1))
    world.wait(HOUR)
    cache.freshness.report("pods", "the API server is away")
    world.wait(HOUR)
    cache.store(kinds.POD).delete(("default", "goes"))
    cache.freshness.report("pods", None)
    world.wait(HOUR)
    found = report_of(stored(), 3 * HOUR)
    assert (balance(found), found["covered_hours"], found["unsure_gpu_hours"]) == ([8, 1, 7, 0, 0], 2, 1)


def test_a_pod_that_a_restart_finds_finished_with_no_time_keeps_the_end_that_was_seen(world, stored):
    world.run(pod("never-starts").gpus(1))
    world.wait(HOUR)
    world.objects["Pod", "never-starts"]["status"] |= {"phase": "Failed", "reason": "DeadlineExceeded"}
    world.put(world.objects["Pod", "never-starts"])
    world.wait(60)
    world.start()
    (job,) = jobs_of(stored(), 2 * HOUR)["jobs"]
    assert (job["outcome"], job["gpu_hours"]) == ("DeadlineExceeded", 1)


def test_a_node_is_paid_for_while_it_is_drained_and_not_after(world, stored):
    world.run(pod("train").gpus(1))
    world.wait(HOUR)
    world.objects["Node", "a"]["metadata"]["deletionTimestamp"] = timestamp(world.now)
    world.put(world.objects["Node", "a"])
    world.wait(HOUR)
    world.delete("a", "Node")
    world.wait(HOUR)
    store = stored()
    assert balance(report_of(store, 3 * HOUR), "cost") == [16, 4, 6, 0, 6]
    assert jobs_of(store, 3 * HOUR)["jobs"][0]["outcome"] == "NodeLost"


@pytest.mark.parametrize("dropped", ["", "red"])
def test_a_store_that_drops_facts_is_found_out(world, any_store, dropped):
    world.run(pod("train", "red").gpus(1))
    world.wait(HOUR)
    any_store.backfill(one for one in world.recording.taken() if one[0].get("holder_namespace") != dropped)
    assert [one["hours"] for one in report_of(any_store, HOUR)["lossy"]] == ([1] if dropped else [])


def test_a_job_waits_from_when_it_was_submitted_to_its_queue(world, stored):
    job = {"kind": "Job", "metadata": {"name": "train", "namespace": "default", "creationTimestamp": timestamp(START)}}
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "batch"}
    job["spec"] = {"template": {"spec": pod("any").gpus(1)["spec"]}}
    world.operators["one"].cache.store(JOB).put(json.dumps(job).encode())
    world.wait(HOUR)
    world.run(pod("train-x").gpus(1).of("Job", "train"), waited=2)
    world.wait(HOUR)
    store = stored()
    assert [(job["queue"], job["waited_seconds"]) for job in jobs_of(store, 2 * HOUR)["jobs"]] == [("batch", HOUR)]
    assert jobs_of(store, HOUR, start=START + HOUR)["jobs"][0]["waited_seconds"] is None, "it may have had earlier pods"


def test_too_long_a_past_is_refused(world, stored):
    for name in "abc":
        world.run(pod(name).gpus(1))
    with pytest.raises(UserError, match="shorter"):
        read_records(stored(), HOUR, None, HistoryQuery(most_facts=3), START)


def test_a_nan_in_the_last_scrape_before_a_restart_costs_nothing(world, prometheus):
    world.run(pod("train").gpus(1))
    world.wait(600)
    world.operators.clear()
    world.wait(50)
    world.start("two")
    world.wait(HOUR)
    prometheus.backfill(
        (labels, [(at, math.nan if at == START + 600 and "node" in labels else value) for at, value in points])
        for labels, points in world.recording.taken()
    )
    assert balance(report_of(prometheus, HOUR)) == [4, 1, 3, 0, 0]


def test_an_upgrade_joins_gauges_and_facts_and_counts_nothing_twice(world, stored):
    world.run(pod("train").gpus(3))
    world.wait(HOUR, facts=False, gauges=True)
    world.operators.clear()
    world.wait(40)
    world.start("new")
    world.wait(HOUR, gauges=True)
    found = report_of(stored(), 2 * HOUR)
    assert (found["gaps"], [one["hours"] for one in found["sampled"]]) == ([], [1])
    assert (balance(found), found["total"]["cost"]) == (pytest.approx([8, 6, 2, 0, 0]), pytest.approx(12))


def test_a_new_label_or_price_counts_from_then_on_even_after_a_restart(world, stored):
    world.run(pod("train").gpus(1).labels({"team": "old"}))
    world.wait(HOUR)
    world.put(world.objects["Pod", "train"].labels({"team": "new"}))
    world.price("a", 80)
    world.wait(HOUR)
    world.start()
    world.wait(HOUR)
    assert column(report_of(stored(), 3 * HOUR, "label:team")["rows"], "cost", "team") == {"old": 2, "new": 40}


def test_a_job_is_its_pods_and_ends_as_its_last_try_does(world, stored):
    def job(name, pod_name, uid):
        body = pod(pod_name).gpus(1).of("Job", name)
        body["metadata"]["ownerReferences"][0]["uid"] = uid
        return body

    world.run(job("retried", "first", "1"), waited=90)
    world.run(job("gang", "worker-0", "2"))
    world.run(job("gang", "worker-1", "2"))
    world.wait(600)
    world.finish("first", 1)
    world.finish("worker-0", 137, "OOMKilled")
    world.wait(60)
    world.delete("worker-1")
    world.run(job("retried", "second", "1"))
    world.run(job("gang", "again", "3"))
    world.wait(300)
    world.finish("second")
    victim = world.objects["Pod", "again"]
    victim["status"]["conditions"].append(
        {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    )
    world.put(victim)
    world.delete("again")
    keys = ("workload", "outcome", "exit_code", "waited_seconds", "ran_seconds", "gpus", "gpu_hours", "cost")
    assert [[job[key] for key in keys] for job in jobs_of(stored(), HOUR)["jobs"]] == [
        ["Job/gang", "OOMKilled", 137, 0, 660, 2, 0.35, 0.7],
        ["Job/retried", "Completed", None, 90, 900, 1, 0.25, 0.5],
        ["Job/gang", "Preempted", None, 0, 300, 1, 0.083333, 0.166667],
    ]


def test_load_and_memory_are_a_jobs_own_and_the_rest_is_unmeasured(world, any_store):
    world.run(pod("train").gpus(1))
    cache = world.operators["one"].cache
    for load, used in ((None, None), (0.2, 9), (0.8, 5), (0.8, 5)):
        cards = {2: CardReading(2, utilization=load, vram_used_bytes=used, holders=(("default", "train"),))}
        cache.set_reading("a", NodeReading(cards))
        for _ in range(60):
            world.wait(30, None)
            world.scrape(replica="a")
            world.scrape(replica="b")
    any_store.backfill(world.recording.taken())
    total, (job,) = report_of(any_store, 2 * HOUR)["total"], jobs_of(any_store, 2 * HOUR)["jobs"]
    keys = ("used_gpu_hours", "idle_gpu_hours", "unmeasured_gpu_hours", "idle_cost")
    assert [total[key] for key in keys] == pytest.approx([0.9, 0.6, 0.5, 1.2], abs=0.01)
    assert (job["mean_load"], job["peak_memory_bytes"]) == (0.6, 9)
    assert (job["pods"][0]["cards"], job["pods"][0]["attribution"]) == ([2], "Exact")


def test_past_its_bounds_the_journal_says_what_it_has_lost(world, stored, monkeypatch):
    monkeypatch.setattr(journal, "MOST_ENDED", 3)
    world.wait(HOUR)
    for number in range(6):
        world.run(pod(f"p{number}").gpus(1))
        world.wait(600, None)
        world.finish(f"p{number}")
    assert world.operators["one"].scrape().count("outcome=") == 3
    found = report_of(stored(), 2 * HOUR)
    assert ([gap["hours"] for gap in found["gaps"]], found["total"]["held_gpu_hours"]) == ([0.5], 0.5)
    world.wait(journal.KEPT_SECONDS)
    assert "outcome=" not in world.operators["one"].scrape()
    monkeypatch.setattr(journal, "MOST_RUNNING", 0)
    world.run(pod("one-too-many").gpus(1))
    text = world.operators["one"].scrape()
    assert ("gputracker_workload_held_gpus{" in text, "_until_seconds" in text) == (True, False)


def test_the_commands_filter_group_and_keep_text_as_text(world, stored, cli):
    odd = '=1+"\\\n'
    world.run(pod("one", "red").gpus(1).annotated("gputracker.dev/user", odd + "x"))
    world.run(pod("two", "blue").gpus(2).labels({"user": "Kim", "kueue.x-k8s.io/queue-name": "batch"}))
    world.wait(4 * HOUR, 60)
    flags = f"--prometheus-url={stored().url}", f"--start={timestamp(START)}", "--period=4h", "--strict"

    def rows(*arguments):
        done = cli(*arguments, *flags, "-o", "csv")
        assert done.returncode == 0, done.err
        return list(csv.DictReader(done.out.splitlines(keepends=True)))

    assert column(rows("report", "--by", " Queue, MODEL"), "held", "queue") == {"batch": "8.0", "": "4.0"}
    assert [row["held"] for row in rows("report", "--by=day", "--timezone=+01:30")] == ["1.5", "10.5"]
    assert [row["total_cost"] for row in rows("report", "--share-unheld", "-n", "blue")] == ["21.333333"]
    for wanted in (["--user", "kim "], ["T*"], ["pod/two"], ["-n", "Blue"]):
        assert [row["workload"] for row in rows("jobs", *wanted)] == ["Pod/two"]
    assert rows("jobs", "one")[0]["user"].startswith("'=1+")
    assert json.loads(cli("jobs", "one", *flags, "-o", "json").out)["jobs"][0]["user"] == odd + "x"
    table = [line.split() for line in cli("report", *flags).out.splitlines()]
    assert (table[3][:2], table[7]) == (["TOTAL", "12.0"], ["USD", "24.0", "8.0", "0.0", "0.0", "32.0"])
    assert "CARDS" in cli("jobs", "two", *flags).out
