"""What `demand` makes of each kind of wait, and what it says when it cannot tell."""

import ast
import csv
import json
import re

import msgspec
import pytest

from gputracker.answers.across_clusters import joined_demand
from gputracker.answers.demand import DemandQuestion, demand
from gputracker.answers.filters import Filter
from gputracker.history.database.connection import Database
from gputracker.history.database.writing import ClusterWriter
from gputracker.history.records import Batch, CoverageRecord, WaitRecord
from gputracker.ledger.periods import ArgumentError
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.readings import CardReading, NodeReading
from gputracker.scheduling.waiting.rows import REASON_MEANINGS
from gputracker.scheduling.waiting.wait_classes import CLASS_OF_REASON
from hack import REPOSITORY
from hack.builders import gpu_node, pod
from hack.job_builders import cluster_queue, flavor, job, local_queue, thing, workload
from hack.replay import bound
from tests.history.test_waits import Queue
from tests.history.world import HOUR, START, opened, report_of

H100, PRODUCT = "NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.product"


class Fleet(Queue):
    """Node `a` has four T4s, and node `h` four H100s."""

    def __init__(self, database, **target):
        super().__init__(database, **target)
        self.node("a")
        self.node("h", body=gpu_node("h", 4, H100, 81559))
        self.start()
        self.operators["one"].look_for_waits()

    def begin(self, name, node):
        body = self.objects["Pod", name]
        created = body["metadata"]["creationTimestamp"]
        bound(body, node, self.now, self.now)["metadata"]["creationTimestamp"] = created
        self.put(body)

    def work(self, seconds, **loads):
        """Lets time pass in which all cards of each named node have this load."""
        operator = self.operators["one"]
        operator.look_for_waits()
        for node, load in loads.items():
            operator.cache.set_reading(node, NodeReading({at: CardReading(at, utilization=load) for at in range(4)}))
        for _ in range(seconds // 150):
            operator.take_readings()
            self.now += 150
        operator.take_readings()
        self.write()


def only(product, name, cards, namespace="default"):
    return pod(name, namespace).gpus(cards).spec(nodeSelector={PRODUCT: product})


def demand_of(database, seconds=HOUR, start=START, cluster=None, most_rows=None, **wanted):
    with opened(database, seconds, cluster, start) as histories:
        return demand(DemandQuestion(Filter.of(**wanted), most_rows), histories)


def row_of(answer, model):
    (row,) = (row for row in answer.models if row.model == model)
    return row


@pytest.fixture
def sqlite(tmp_path):
    database = Database(url := f"sqlite:///{tmp_path}/history.db")
    database.url = url
    return database


@pytest.fixture
def world(sqlite):
    return Fleet(sqlite)


@pytest.fixture
def full(world):
    world.run(pod("small-hog").gpus(4), "a")
    world.run(pod("big-hog").gpus(4), "h")
    return world


def test_every_reason_has_a_class_and_a_meaning():
    reasons = set()
    for path in (REPOSITORY / "operator/gputracker/scheduling").rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
            if getattr(call.func, "id", "") in ("Refusal", "Cause", "Shortage", "NodeNeed") and call.args:
                texts = (node.value for node in ast.walk(call.args[0]) if isinstance(node, ast.Constant))
                reasons.update(text for text in texts if str(text)[0].isupper())
    assert len(reasons) > 20
    assert reasons <= set(CLASS_OF_REASON) == set(REASON_MEANINGS)


def test_idle_cards_cover_only_jobs_that_could_use_them_while_they_wait(database, cli):
    world = Fleet(database)
    world.run(pod("notebook").gpus(4), "a")
    world.run(pod("train").gpus(4), "h")
    world.work(HOUR, a=0, h=0)
    world.submit(only(H100, "picky", 4))
    world.submit(pod("flexible").gpus(1))
    world.work(2 * HOUR, a=0, h=0.5)
    answer = demand_of(database, 3 * HOUR)
    h100, t4, total = row_of(answer, "H100 SXM5"), row_of(answer, "T4"), answer.total
    assert [row.waiting.cards_gpu_hours for row in (h100, t4, total)] == [10, 2, 10]
    assert [row.waiting.idle_could_cover_gpu_hours for row in (h100, t4, total)] == [2, 2, 2]
    assert (h100.waiting.single_model_shortage_gpu_hours, h100.full_share) == (8, 1)
    assert [(row.cards.idle_gpu_hours, row.cards.fully_idle_gpu_hours) for row in (h100, t4)] == [(8, 4), (12, 12)]
    assert total.cards.idle_gpu_hours == report_of(database, 3 * HOUR)["total"]["idle_gpu_hours"]
    assert (h100.finding, t4.finding, total.jobs.still_waiting) == ("Short", "Idle", 2)
    assert demand_of(database, 3 * HOUR, model="h100").models == [h100]
    flags = f"--history={database.url}", f"--start={timestamp(START)}", "--period=3h", "--strict"
    done = cli("demand", *flags)
    lines = [re.split(r"  +", line) for line in done.out.splitlines()]
    assert ["H100 SXM5", "4", "100%", "3", "2h0m+", "2h0m+", "Too few cards: consider buying"] in lines
    assert "One job, default/Pod/picky, has 80% of the waiting" in done.out
    assert (done.returncode, max(map(len, done.out.splitlines())) <= 120) == (0, True)
    rows = csv.DictReader(cli("demand", *flags, "-o", "csv", "--sort-by=-model").out.splitlines())
    assert [(row["model"], row["waiting_gpu_hours"]) for row in rows] == [("T4", "2.0"), ("H100 SXM5", "10.0")]
    assert json.loads(cli("demand", *flags, "-o", "json").out) == msgspec.to_builtins(answer)


def test_without_readings_nothing_is_known_to_be_idle_or_busy(full):
    full.submit(pod("next").gpus(1))
    full.look(HOUR)
    row = row_of(demand_of(full.database), "T4")
    assert [row.cards.idle_gpu_hours, row.cards.fully_idle_gpu_hours, row.waiting.idle_could_cover_gpu_hours] == [
        None
    ] * 3
    assert (row.cards.unmeasured_gpu_hours, row.finding) == (4, "ShortUnlessIdle")


def test_mistakes_and_paused_jobs_are_no_shortage(world):
    world.run(pod("runs").gpus(1), "a")
    for body in (pod("huge").gpus(64), only("NVIDIA-B200", "hopeful", 2), pod("typo").asks("nvidia.com/gpus", 1)):
        world.submit(body)
    world.submit(job(pod("later").gpus(2), suspend=True))
    world.submit(workload(pod("lost").gpus(1), 1, "no-such-queue", timestamp(START)))
    world.look(HOUR)
    answer = demand_of(world.database)
    waiting, jobs = answer.total.waiting, answer.total.jobs
    assert (waiting.gpu_hours, waiting.mistake_gpu_hours, waiting.paused_gpu_hours) == (67, 67, 2)
    assert (waiting.shortage_gpu_hours, waiting.unsized_job_hours) == (0, 1)
    assert (jobs.started, jobs.mistaken, jobs.still_waiting, jobs.p90_seconds) == (1, 4, 0, 0)
    absent = row_of(answer, "B200")
    assert (absent.finding, absent.waiting.gpu_hours, absent.mean_cards, absent.full_share) == ("NoCards", 2, 0, None)
    assert (row_of(answer, "T4").finding, row_of(answer, None).waiting.unsized_job_hours) == ("Mistakes", 1)


def test_a_wait_for_quota_is_a_shortage_only_while_no_card_is_free(world):
    for body in (flavor("any"), cluster_queue("batch", {"any": 1}), local_queue("batch")):
        world.put(body)
    world.submit(workload(pod("queued").gpus(2), 1, "batch", timestamp(START)))
    world.submit(workload(pod("larger-than-the-fleet").gpus(4), 3, "batch", timestamp(START)))
    world.look(HOUR)
    world.run(pod("small-hog").gpus(4), "a")
    world.run(pod("big-hog").gpus(4), "h")
    world.look(HOUR)
    rows = [row_of(demand_of(world.database, start=start), "T4") for start in (START, START + HOUR)]
    assert [(row.waiting.quota_gpu_hours, row.waiting.shortage_gpu_hours, row.finding) for row in rows] == [
        (2, 0, "Quota"),
        (2, 2, "ShortUnlessIdle"),
    ]
    assert rows[0].waiting.mistake_gpu_hours == 12


@pytest.mark.parametrize(
    ("queued", "shortage", "finding"),
    [([4], 4, "ShortUnlessIdle"), ([4, 4, 1], 8, "Quota"), ([2, 1], 1, "Quota"), ([2], 0, "Quota")],
)
def test_more_quota_is_the_remedy_only_for_whole_jobs_that_the_free_cards_could_hold(world, queued, shortage, finding):
    for body in (flavor("any"), cluster_queue("batch", {"any": 0}), local_queue("batch")):
        world.put(body)
    world.run(pod("half").gpus(2), "h")
    for number, cards in enumerate(queued):
        world.submit(workload(only(H100, f"queued-{number}", cards), 1, "batch", timestamp(START)))
    world.look(HOUR)
    row = row_of(demand_of(world.database), "H100 SXM5")
    assert (row.waiting.shortage_gpu_hours, row.finding) == (shortage, finding)


def test_an_hour_of_records_gives_no_finding_about_a_day(full):
    full.submit(only(H100, "next", 2))
    full.work(HOUR, a=0.9, h=0.9)
    findings = [[row.finding for row in demand_of(full.database, hours * HOUR).models] for hours in (2, 24)]
    assert findings == [["Short", "Enough"], ["TooLittleHistory"] * 2]


@pytest.mark.parametrize(("seconds", "finding"), [(150, "Enough"), (300, "ShortOfAnyModel")])
def test_a_job_that_takes_any_model_is_measured_against_the_cards_of_all(full, seconds, finding):
    """One card for 150 s is over 1% of either model's hour, and under 1% of both."""
    full.work(HOUR - seconds, a=0.9, h=0.9)
    full.submit(pod("flexible").gpus(1))
    full.work(seconds, a=0.9, h=0.9)
    assert [row.finding for row in demand_of(full.database).models] == [finding] * 2


def test_a_note_tells_of_percentiles_that_are_mostly_of_jobs_in_several_rows(world):
    world.run(pod("hog").gpus(4), "h")
    for number in range(4):
        world.run(pod(f"runs-{number}").gpus(1), "a")
    for number in range(2):
        world.submit(pod(f"flexible-{number}").gpus(1))
    world.look(HOUR)
    assert "The median and P90 of H100 SXM5 are mostly of jobs that did not" in str(demand_of(world.database).notes)


def test_waits_of_unknown_size_do_not_pass_for_enough_cards(full):
    full.submit(only(H100, "next", 1))
    full.look(HOUR)
    with opened(full.database, HOUR) as histories:
        (wait,) = histories.clusters[0].reader.records(WaitRecord, START, START + HOUR)
    with full.database.writing() as connection:
        unsized = wait._replace(workload="Pod/claims", gpus=None, possible_models='["T4"]')
        ClusterWriter(connection, "").store(Batch(records=[unsized]))
    row = row_of(demand_of(full.database), "T4")
    assert (row.waiting.gpu_hours, row.waiting.unsized_job_hours, row.finding) == (0, 1, "UnknownSize")


def test_slices_count_as_parts_of_cards_and_free_ones_of_another_size_are_no_reason_to_buy(world):
    world.node("m", body=gpu_node("m", 1, "NVIDIA-A100-SXM4-40GB", 40960).mig({"1g.5gb": 4, "3g.20gb": 1}))
    world.node("t", body=gpu_node("t", 1, "NVIDIA-L4", 23034).time_sliced(4))
    world.run(pod("has-slice").asks("nvidia.com/mig-3g.20gb", 1), "m")
    world.run(pod("has-shares").gpus(4), "t")
    world.submit(pod("wants-slice").asks("nvidia.com/mig-3g.20gb", 1))
    world.submit(only("NVIDIA-L4-SHARED", "wants-share", 1))
    world.work(HOUR, m=0.9, t=0)
    rows = [row_of(demand_of(world.database), model) for model in ("A100 SXM4 40GB", "L4")]
    assert [(row.waiting.shortage_gpu_hours, row.full_share, row.finding) for row in rows] == [
        (pytest.approx(3 / 7, abs=1e-6), 0, "Placement"),
        (0.25, 1, "Idle"),
    ]


def test_a_note_tells_of_cards_that_came_or_went_within_the_period(world):
    world.node("l", body=gpu_node("l", 2, "NVIDIA-L4", 23034))
    world.look(HOUR)
    world.node("b")
    world.delete("l", "Node")
    world.look(HOUR)
    assert [note.partition(". ")[0] for note in demand_of(world.database, 2 * HOUR).notes] == [
        "L4 had 0 cards at the end, and 1 on average",
        "T4 had 8 cards at the end, and 6 on average",
    ]


def test_a_long_backlog_is_no_reason_to_buy_while_many_cards_are_free(world):
    for body in (flavor("any"), cluster_queue("batch", {"any": 0}), local_queue("batch")):
        world.put(body)
    for number in range(30):
        world.submit(workload(only("Tesla-T4", f"queued-{number}", 2), 1, "batch", timestamp(START)))
    world.submit(only(H100, "gated", 1).spec(schedulingGates=[{"name": "example.com/gate"}]))
    world.look(HOUR)
    answer = demand_of(world.database)
    assert [(row.waiting.shortage_gpu_hours, row.finding) for row in answer.models] == [(56, "Quota"), (0, "Other")]


def test_a_job_whose_pods_a_quota_refused_has_waited_from_its_refusal(world):
    quota = {"hard": {"requests.nvidia.com/gpu": "0"}}
    world.put(thing("v1", "ResourceQuota", "none", "default", spec=quota, status=quota))
    owner = pod("notebook").gpus(1).deployment() | {"kind": "StatefulSet"}
    world.submit(owner)
    world.submit(only("made-up", "hopeless", 1).deployment() | {"kind": "StatefulSet"})
    world.look(600)
    world.run(pod("notebook-0").gpus(1).of("StatefulSet", "notebook"), "a")
    world.look(HOUR)
    total = demand_of(world.database).total
    assert (total.jobs.started, total.jobs.withdrawn, total.jobs.median_seconds) == (1, 0, 600)
    assert [(one.reason, one.wait_class) for one in total.waiting.reasons] == [("Quota", "mistake"), ("Quota", "quota")]


def test_a_gang_waits_for_cards_only_if_the_fleet_could_hold_it(world):
    world.run(pod("hog").gpus(4), "a")
    for name, size in (("fits", 2), ("never", 3)):
        for member in range(size):
            body = pod(f"{name}-{member}").gpus(4).of("Job", name)
            world.submit(body.annotated("scheduling.k8s.io/group-name", name))
    world.look(HOUR)
    reasons = demand_of(world.database).total.waiting.reasons
    assert [(one.reason, one.wait_class, one.gpu_hours) for one in reasons] == [
        ("Gang", "other", 12),
        ("Gang", "cards", 8),
    ]


def test_free_cards_are_fragmented_only_while_a_job_waits_for_that_reason(world):
    world.node("b")
    for node in "ab":
        world.run(pod(f"on-{node}").gpus(1), node)
    world.look(HOUR)
    world.submit(only("Tesla-T4", "whole-node", 4))
    world.look(HOUR)
    answer = demand_of(world.database, 2 * HOUR)
    row = row_of(answer, "T4")
    assert (row.cards.free_gpu_hours, row.cards.fragmented_gpu_hours, row.full_share) == (12, 6, 0)
    assert (row.finding, row_of(answer, "H100 SXM5").cards.fragmented_gpu_hours) == ("Placement", 0)


def test_cordoned_cards_are_unavailable_but_not_unhealthy(world):
    world.node("b", body=gpu_node("b").failing(1).cordoned())
    world.run(pod("hog").gpus(4), "a")
    world.submit(only("Tesla-T4", "next", 2))
    world.look(HOUR)
    row = row_of(demand_of(world.database), "T4")
    assert (row.cards.unavailable_gpu_hours, row.cards.unhealthy_gpu_hours) == (4, 1)
    assert (row.waiting.unavailable_could_cover_gpu_hours, row.finding, row.full_share) == (2, "Unavailable", 1)


def test_a_wait_counts_in_full_in_the_period_in_which_it_ends(world):
    """The job has no pod while it is paused, and then none while its queue holds it back."""
    for body in (flavor("any"), cluster_queue("batch", {"any": 0}), local_queue("batch")):
        world.put(body)
    world.submit(job(pod("train").gpus(2), suspend=True))
    world.look(HOUR)
    world.submit(workload(pod("train").gpus(2), 1, "batch", timestamp(world.now)))
    world.look(3 * HOUR + 600)
    world.run(pod("train-1").gpus(2).of("Job", "train"), "a")
    world.delete("job-train-1a2b3", "Workload")
    world.look(HOUR)
    world.finish("train-1", 1)
    world.wait(2 * HOUR)
    world.run(pod("train-retry").gpus(2).of("Job", "train"), "a")
    world.look(HOUR)
    before, during, after = (demand_of(world.database, start=START + hour * HOUR).total for hour in (2, 4, 7))
    assert (before.jobs.still_waiting, before.jobs.median_seconds, before.jobs.median_is_lower_bound) == (
        1,
        2 * HOUR,
        True,
    )
    assert (during.jobs.started, during.jobs.median_seconds) == (1, 3 * HOUR + 600)
    assert [total.waiting.gpu_hours for total in (before, during)] == [2, pytest.approx(1 / 3, abs=1e-6)]
    assert (after.jobs.started, after.jobs.median_seconds) == (0, None), "a retry is no new job"


def test_a_restart_loses_no_waiting_and_a_gap_is_not_counted(full, cli):
    full.submit(pod("next").gpus(1))
    for pause in (120, HOUR):
        full.look(HOUR - 60)
        full.operators["one"].look_for_waits()
        full.operators.clear()
        full.now += pause
        full.start()
    full.look(HOUR)
    answer = demand_of(full.database, 4 * HOUR)
    row = row_of(answer, "T4")
    assert (answer.waits_covered_hours, row.waiting.gpu_hours, row.mean_cards, row.full_share) == (3, 3, 4, 1)
    assert (row.jobs.still_waiting, row.jobs.withdrawn, row.jobs.p90_seconds) == (1, 0, 4 * HOUR)
    flags = f"--history={full.database.url}", "--strict"
    assert cli("demand", *flags, f"--start={timestamp(START)}", "--period=4h").returncode == 3
    nothing = cli("demand", *flags, "--period=2020-Q1", "-o", "json")
    assert (nothing.returncode, json.loads(nothing.out)["total"], json.loads(nothing.out)["models"]) == (3, None, [])


def test_imported_history_has_the_waits_of_started_jobs_and_nothing_else(world):
    world.now += 600
    world.run(pod("train").gpus(4), "a", waited=300)
    world.wait(HOUR - 600)
    with world.database.writing() as connection:
        ClusterWriter(connection, "").store(Batch(coverage=[CoverageRecord("imported", START, START + HOUR)]))
    answer = demand_of(world.database)
    row = row_of(answer, "T4")
    assert (row.finding, row.jobs.median_seconds, answer.waits_covered_hours) == ("TooLittleHistory", 300, 0)
    assert [row.waiting, row.jobs.withdrawn, row.cards.fragmented_gpu_hours, row.cards.unhealthy_gpu_hours] == [
        None
    ] * 4


def test_filters_and_limits(full, cli):
    full.submit(pod("ours", "red").gpus(1).labels({"user": "kim"}))
    full.submit(only(H100, "theirs", 2, "blue"))
    full.look(HOUR)
    for wanted in ({"namespace": "Red"}, {"person": "kim"}, {"job": "our*"}, {"search": "red"}):
        total = demand_of(full.database, **wanted).total
        assert (total.waiting.gpu_hours, total.jobs.started, total.cards.allocated_gpu_hours) == (1, 0, 8)
    for wanted in ({"namespace": "nobody"}, {"node": "a"}):
        assert {row.finding for row in demand_of(full.database, **wanted).models} == {"Filtered"}
    of_node = demand_of(full.database, node="a")
    assert ([row.model for row in of_node.models], of_node.total.waiting.gpu_hours) == (["T4"], 1)
    with pytest.raises(ArgumentError, match="over 3 pods and waits"):
        demand_of(full.database, most_rows=3)
    refused = cli("demand", f"--history={full.database.url}", "--state=failed")
    assert (refused.returncode, "--state does not apply to demand" in refused.err) == (2, True)


def test_made_up_models_do_not_flood_the_table(world):
    for number in range(12):
        world.submit(only(f"made-up-{number}", f"pod-{number}", 1))
    world.look(HOUR)
    answer = demand_of(world.database)
    assert (len(answer.models), answer.total.waiting.gpu_hours, "2 more models" in str(answer.notes)) == (12, 12, True)


def test_the_answers_of_two_operators_add_up_to_that_of_their_shared_database(sqlite, cli):
    for name, cards in (("east", 1), ("west", 2)):
        world = Fleet(sqlite, cluster=name)
        world.run(pod("hog").gpus(4), "a")
        world.submit(only("Tesla-T4", "next", cards))
        world.look(cards * HOUR)
    together = demand_of(sqlite, 2 * HOUR)
    apart = joined_demand({name: demand_of(sqlite, 2 * HOUR, cluster=name) for name in ("east", "west")})
    together.notes = apart.notes = []
    assert apart == together
    total = together.total
    assert (total.waiting.gpu_hours, total.jobs.median_seconds, together.waits_covered_hours) == (5, None, 1)
    assert total.waiting.idle_could_cover_gpu_hours is None
    table = cli(
        "demand", f"--history={sqlite.url}", f"--start={timestamp(START)}", "--period=2h", "--cluster-name=west"
    )
    assert table.out.splitlines()[1].split()[:2] == ["west", "T4"]
