"""The real operator, API server and Prometheus."""

import json
import time

from gputracker.ledger.phrases import timestamp
from gputracker.resources.base import seconds
from gputracker.resources.names import DEFAULT_TRACKER as TRACKER
from hack.builders import access, custom, gpu_node, pod
from hack.cluster import path_of
from hack.processes import free_port, wait_for
from hack.replay import finished
from tests.api.conftest import assert_as_documented, client
from tests.history.world import column


def test_jobs_between_scrapes_and_through_a_restart_reach_every_face(plane, cluster, start, prometheus, cli):
    def finish(name, namespace, after, *how):
        body = cluster.get("Pod", name, namespace)
        ended = finished(body, seconds(body["metadata"]["creationTimestamp"]) + after, *how)
        cluster.call("PUT", path_of("Pod", name, namespace) + "/status", ended)

    def outcomes():
        return column(admin.get("/api/v1/jobs").json()["jobs"], "outcome", "workload")

    cluster.add(
        gpu_node("a", 8), custom("GPUNode", "a", costPerHour="28800"), *access("few", [("", "pods", "list")], "team-a")
    )
    port, first = free_port(), start()
    prometheus.scrape("first", first.probes.base_url.port)
    began = int(time.time()) + 1
    wait_for(lambda: time.time() > began and prometheus.query("gputracker_facts_until_seconds"))
    for name, namespace in (("short", "team-a"), ("unseen", "team-b"), ("deleted", "team-b"), ("stays", "team-b")):
        cluster.create(pod(name, namespace).gpus(2).on("a"))
    time.sleep(3)
    finish("short", "team-a", 2)
    cluster.delete("Pod", "deleted", "team-b")
    wait_for(lambda: len(prometheus.query('gputracker_holding_until_seconds{outcome!=""}')) == 2)
    first.stop()
    finish("unseen", "team-b", 3, 137, "OOMKilled")
    second = start(f"--api-port={port}", f"--prometheus-url={prometheus.url}")
    prometheus.scrape("second", second.probes.base_url.port, honor_labels=False)
    admin, researcher = client(port, plane.token), client(port, cluster.token_of("few"))
    expected = {"Pod/short": "Completed", "Pod/unseen": "OOMKilled", "Pod/deleted": "Deleted", "Pod/stays": "Running"}
    wait_for(lambda: outcomes() == expected)

    end = int(float(prometheus.query("max(gputracker_facts_until_seconds)")[0]["value"][1]))
    period = {"start_time": timestamp(began), "end_time": timestamp(end)}
    flags = f"--prometheus-url={prometheus.url}", f"--start={timestamp(began)}", f"--end={timestamp(end)}", "--strict"
    for name in ("report", "jobs"):
        reply, done = admin.get(f"/api/v1/{name}", params=period), cli(name, *flags, "-o", "json")
        assert_as_documented(admin, reply)
        assert (done.returncode, json.loads(done.out)) == (0, reply.json())
    costs = column(reply.json()["jobs"], "cost", "workload")
    assert (costs["Pod/short"], costs["Pod/unseen"]) == (2 * 2, 2 * 3), "a card costs 1 a second"
    assert admin.get("/api/v1/report", params=period).json()["balance"]["capacity_cost"] == 8 * (end - began)

    own = researcher.get("/api/v1/report", params=period | {"namespace": "team-a"}).json()
    assert (column(own["rows"], "cost", "namespace"), own["total"]["cost"], own["balance"]) == ({"team-a": 4}, 4, None)
    assert own["hidden"] == ["balance", "balances"]
    for name in ("report", "jobs", "faults"):
        reply = admin.get(f"/api/v1/{name}", params=period | {"search": "team-b pod:un*", "pool": TRACKER})
        done = cli(
            name,
            *flags,
            "--search=team-b pod:un*",
            f"--pool={TRACKER}",
            f"--kubeconfig={plane.kubeconfig}",
            "-o",
            "json",
        )
        assert_as_documented(admin, reply)
        assert json.loads(done.out) == reply.json()
        assert name != "report" or reply.json()["total"]["cost"] == 2 * 3
    assert [job["workload"] for job in researcher.get("/api/v1/jobs?namespace=Team-A").json()["jobs"]] == ["Pod/short"]
    refused = (
        "jobs?namespace=team-b",
        "jobs?namespace=",
        "report?namespace=team-a&share_unheld=true",
        "report?by=colour",
        "jobs?period=2026-13",
    )
    assert [researcher.get(f"/api/v1/{one}").status_code for one in refused] == [403, 403, 403, 400, 400]

    prometheus.backfill([({"__name__": "gputracker_ledger_nodes", "cluster": "other"}, [(time.time() - 30, 1)])])
    for route in ("jobs", "report", "resources/usage"):
        reply = admin.get(f"/api/v1/{route}")
        assert (reply.status_code, "--prometheus-selector" in reply.text) == (503, True)
