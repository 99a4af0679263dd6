"""The series of idle and stalled jobs, and the chart's alerts on them in a real Prometheus."""

import subprocess
import time
from dataclasses import replace

import pytest
import yaml

from gputracker.advice.findings import job_findings
from gputracker.controller.runtime.job_metrics import JobCollector
from gputracker.ledger.records import Workload
from gputracker.ledger.suspicions import Suspicion
from hack import REPOSITORY
from hack.builders import gpu_node, pod
from hack.tools import debian_tool
from tests.chart.installing import CHART
from tests.idle.fleets import HOUR, NOW, idle_for, snapshot_of


def test_each_alert_names_the_right_jobs_and_outlasts_a_restart(prometheus):
    names = ("busy", "idle", "warned", "hung", "hot", "slow")
    pods = [pod(name).on("a").gpus(1).labels({"gputracker.dev/user": f"of-{name}"}) for name in names]
    suspicions = [
        Suspicion(kind, "default", Workload("Pod", name), (("default", name),), NOW - HOUR, node, card, ())
        for name, kind, node, card in (
            ("hung", "Stalled", None, None),
            ("hot", "Throttled", "a", 4),
            ("slow", "SlowCard", "a", 5),
        )
    ]
    snapshot = snapshot_of(
        [gpu_node("a", 8), *pods], {"idle": idle_for(2), "warned": idle_for(3)}, suspicions=suspicions
    )
    findings = [
        replace(finding, reclaim_deadline=NOW + HOUR) if finding.pods[0].name == "warned" else finding
        for finding in job_findings(snapshot.ledger, NOW)
    ]
    samples = [sample for family in JobCollector(lambda: findings).collect() for sample in family.samples]
    last_scrape = time.time() - 6 * 60
    prometheus.backfill([({"__name__": one.name, **one.labels}, [(last_scrape, one.value)]) for one in samples])

    def firing(rule):
        labels = [result["metric"] for result in prometheus.query(rule["expr"])]
        return sorted((one["namespace"], one["workload"], one["person"], one["person_verified"]) for one in labels)

    groups = {group["name"]: group for group in yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]}
    expected = {
        "GPUHeldButIdle": ["idle", "warned"],
        "GPUIdleJobWillBeStopped": ["warned"],
        "GPUJobPossiblyStalled": ["hung"],
        "GPUCardSlow": ["hot", "slow"],
    }
    assert {rule["alert"]: firing(rule) for rule in groups["gputracker-jobs"]["rules"]} == {
        alert: [("default", f"Pod/{name}", f"of-{name}", "false") for name in jobs] for alert, jobs in expected.items()
    }


@pytest.mark.parametrize(
    ("person", "receiver"),
    [
        ("user.a", "person-by-name"),
        ("user.a@example.com", "person-by-address"),
        ("user..a", "admins"),
        (".user", "admins"),
        ("user.@example.com", "admins"),
    ],
)
def test_the_example_mails_a_person_only_at_an_address_that_alertmanager_accepts(person, receiver):
    amtool = debian_tool("prometheus-alertmanager").with_name("amtool")
    command = amtool, "config", "routes", "test", f"--config.file={REPOSITORY / 'examples/alertmanager.yaml'}"
    routed = subprocess.check_output([*command, 'alertname="GPUHeldButIdle"', f'person="{person}"'], text=True)
    assert routed.strip() == receiver
