import json
import math
import time

import pytest

from gputracker.resources.base import timestamp
from gputracker.telemetry.clusters import SeveralClustersError
from tests.history.world import HOUR, START, column, jobs_of, report_of

MEASURE = "gputracker_workload_held_gpus"


def gauges(times, held=4, nodes=2, **target):
    """As the first release gave them."""
    workload = {"__name__": MEASURE, **target, "namespace": "research", "workload": "Job/train"}
    return [
        ({"__name__": "gputracker_ledger_nodes", **target}, [(START + at, nodes) for at in times]),
        (workload, [(START + at, held(at) if callable(held) else held) for at in times]),
    ]


def every(seconds, start=0, end=10 * HOUR):
    return range(start + seconds, end + 1, seconds)


def half(at):
    return 6 if at <= 5 * HOUR else 2


def partly_withheld(is_withheld):
    """The nodes' gauges are in every scrape, and the job's only in those that had a token."""
    target, times = {"instance": "a:8080"}, every(30)
    nodes, _ = gauges(times, **target)
    _, workload = gauges([at for at in times if not is_withheld(at)], **target)
    cards = {"__name__": "gputracker_node_gpus", "node": "a", "model": "T4", "state": "total", **target}
    withheld = {"__name__": "gputracker_detail_withheld", "reason": "ReviewFailed", **target}
    return [
        nodes,
        workload,
        (cards, [(START + at, 8) for at in times]),
        (withheld, [(START + at, 1) for at in times if is_withheld(at)]),
    ]


CASES = {
    "pair": gauges(every(30), replica="a") + gauges(every(30, 7), replica="b"),
    "pair-in-step": gauges(every(30), replica="a") + gauges(every(30), replica="b"),
    "pair-with-dots": gauges(every(30), **{"otel.replica": "a"}) + gauges(every(30, 7), **{"otel.replica": "b"}),
    "pair-in-one-series": gauges(sorted([*every(30), *every(30, 1)])),
    "pair-with-holes": gauges(every(30, 0, 6 * HOUR), half, replica="a") + gauges(every(60, HOUR), half, replica="b"),
    "slower": gauges([*every(15, 0, 5 * HOUR), *every(60, 5 * HOUR)], half),
    "faster": gauges([*every(120, 0, 5 * HOUR), *every(10, 5 * HOUR)], half),
    "nan": gauges(every(30), lambda at: math.nan if at == 600 else 4),
    "failover": gauges(every(30, 0, 5 * HOUR), half, pod="a") + gauges(every(30, 5 * HOUR + 30), half, pod="b"),
    "lost-scrapes": gauges([at for at in every(30) if at % 990]),
}


@pytest.fixture(scope="module")
def store(module_store):
    cases = [(labels | {"case": name}, points) for name, series in CASES.items() for labels, points in series]
    twins = [
        (labels | {"case": label}, points)
        for label in ("cluster", "region", "instance")
        for labels, points in gauges(every(60), **{label: "a"}) + gauges(every(60, 9), 1, 3, **{label: "b"})
    ]
    withheld = {
        "no-token": partly_withheld(lambda at: at > 5 * HOUR),
        "reviews": partly_withheld(lambda at: at % 990 == 0),
    }
    cases += [(labels | {"case": name}, points) for name, series in withheld.items() for labels, points in series]
    module_store.backfill(cases + twins)
    return module_store


@pytest.mark.parametrize("case", CASES)
def test_forty_hours_are_forty(store, case):
    found = report_of(store, 10 * HOUR, selector=f"case={case}")
    assert found["total"]["held_gpu_hours"] == pytest.approx(40, abs=0.04)
    assert (found["gaps"], [one["hours"] for one in found["sampled"]]) == ([], [10])
    assert (found["balance"]["capacity_gpu_hours"], found["balance"]["free_cost"]) == (None, None)


def test_a_scrape_without_detail_is_not_one_in_which_no_job_had_a_card(store):
    report = report_of(store, 10 * HOUR, selector="case=no-token")
    assert (report["total"]["held_gpu_hours"], [gap["hours"] for gap in report["gaps"]]) == (20, [5])
    report = report_of(store, 10 * HOUR, selector="case=reviews")
    assert (report["total"]["held_gpu_hours"], report["gaps"]) == (pytest.approx(40, abs=0.04), [])


def test_clusters_are_counted_each_on_its_own(store):
    found = report_of(store, 10 * HOUR, selector="case=cluster")
    assert column(found["rows"], "held_gpu_hours", "cluster") == pytest.approx({"a": 40, "b": 10})
    assert "several clusters" in found["notes"][0]
    assert report_of(store, 10 * HOUR, selector="case=cluster,cluster=b")["total"]["held_gpu_hours"] == 10


@pytest.mark.parametrize("label", ["region", "instance"])
def test_clusters_that_no_known_label_names_are_not_taken_for_a_pair(store, label):
    with pytest.raises(SeveralClustersError, match=f'{label}="b"'):
        report_of(store, 10 * HOUR, selector=f"case={label}")


def test_gauges_name_no_job_and_no_person(store):
    assert column(report_of(store, HOUR, "user", "case=pair")["rows"], "held_gpu_hours", "user") == {"(unknown)": 4}
    assert "sampled history has no jobs" in jobs_of(store, HOUR, "case=pair")["notes"][0]


def test_a_report_matches_a_hand_calculation_on_a_history_with_a_gap(prometheus, cli):
    end = int(time.time()) // HOUR * HOUR
    # Ten hours, of which the fifth and the sixth are missing.
    minutes = [end - 10 * HOUR + 60 * minute for minute in range(1, 601) if not 240 < minute <= 360]

    def series(name, value, times=minutes, **labels):
        return {"__name__": f"gputracker_{name}", **labels}, [(at, value) for at in times]

    train = {"namespace": "research", "workload": "Job/train", "label_team": "vision"}
    measures = {
        "held_gpus": 4,
        "measured_gpus": 4,
        "used_gpus": 3,
        "priced_gpus": 4,
        "cost_per_hour": 10,
        "idle_cost_per_hour": 2.5,
    }
    prometheus.backfill(
        [
            series("ledger_nodes", 2),
            *(series(f"workload_{name}", value, **train) for name, value in measures.items()),
            series("workload_held_gpus", 0.5, minutes[-180:], namespace="lab", workload="Pod/p"),
        ]
    )
    flags = ("--prometheus-url", prometheus.url, "--period", "10 Hours", "--end", timestamp(end))
    done = cli("report", *flags, "-o", "json")
    found = json.loads(done.out)
    assert (found["covered_hours"], [gap["hours"] for gap in found["gaps"]]) == (8, [2])
    keys = (
        "namespace",
        "held_gpu_hours",
        "used_gpu_hours",
        "idle_gpu_hours",
        "cost",
        "idle_cost",
        "unpriced_gpu_hours",
    )
    assert [[row[key] for key in keys] for row in found["rows"]] == [
        ["research", 4 * 8, 3 * 8, 1 * 8, 10 * 8, 2.5 * 8, 0],
        ["lab", 0.5 * 3, None, None, None, None, 0.5 * 3],
    ]
    assert (done.returncode, cli("report", *flags, "--strict").returncode) == (0, 3)
    assert "Gaps in history" in done.err
    assert "without a price" in done.err
    assert cli("report", *flags, "--by", "label:team").out.splitlines()[1].split()[:2] == ["vision", "32.0"]
