"""With `output=csv`, the API sends what the command prints, which here reads the cluster and the database itself."""

import csv
import io
import time

from gputracker.ledger.phrases import timestamp
from hack.builders import custom, gpu_node, pod
from hack.processes import wait_for


def test_every_route_sends_the_csv_of_its_command(plane, cluster, serve, settled, cli, tmp_path):
    formula = '=SUM(A1), "x"'
    cluster.add(
        gpu_node("a", 8).failing(1).labels({"example.com/rack": "r1"}),
        gpu_node("b", 2).cordoned(),
        custom("GPUNode", "a", costPerHour="8"),
        pod("train", "team-a").on("a").gpus(2).labels({"team": "vision"}).annotated("gputracker.dev/user", formula),
        pod("large", "team-b").gpus(16),
    )
    history = f"--history=sqlite:///{tmp_path}/history.db"
    api = serve(history)
    settled()
    wait_for(lambda: api.get("/api/v1/jobs").json()["not_started"], "the wait's record")
    end = timestamp(time.time() + 1)
    wait_for(lambda: api.get("/api/v1/jobs").json()["end"] > end, "a later write")
    past, then = [history, f"--end={end}"], f"end_time={end}"
    present = [f"--kubeconfig={plane.kubeconfig}", "--no-operator"]
    for command, flags, route in (
        ("status", present, "fleet/status?"),
        ("status --by rack", present, "fleet/status?by=rack"),
        ("nodes", present, "fleet?"),
        ("nodes --state problem", present, "fleet?state=problem"),
        ("who --by job,person", present, "fleet/holdings?"),
        ("who --by label:team", present, "fleet/holdings?by=label:team"),
        ("pending", present, "fleet/pending?"),
        ("fit --gpus 6", present, "fleet/fit?gpus=6"),
        ("report --by person,label:team", past, f"report?by=person,label:team&{then}"),
        ("report --table balance", past, f"report?table=balance&{then}"),
        ("report --table prices", past, f"report?table=prices&{then}"),
        ("jobs", past, f"jobs?{then}"),
        ("jobs --table pods", past, f"jobs?table=pods&{then}"),
        ("jobs --table not-started", past, f"jobs?table=not-started&{then}"),
        ("demand", past, f"demand?{then}"),
        ("faults --by node", past, f"faults?by=node&{then}"),
    ):
        reply = api.get(f"/api/v1/{route}&output=CSV")
        assert reply.headers["Content-Type"] == "text/csv; charset=utf-8", reply.text
        assert reply.text == cli(*command.split(), *flags, "-o", "csv").out, command
        assert reply.text.count("\n") > 1, command
    (row,) = csv.DictReader(io.StringIO(api.get("/api/v1/report?by=person&output=csv").text))
    assert row["user"] == f"'{formula}"
