"""One fleet with a history, and every route asked about it by every kind of caller."""

import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gputracker.ledger.phrases import timestamp
from hack.builders import access, gpu_node, node, pod
from hack.exporter import dcgm_card, dcgm_samples
from hack.operator_process import OperatorProcess
from hack.processes import free_port
from hack.prometheus import PrometheusProcess
from tests.api.conftest import assert_as_documented, client
from tests.api.shapes import ERROR, RESOURCES, ROUTES, mismatches

GIB = 2**30


def samples(at):
    host, train = {"node": "a"}, {"namespace": "team-a", "pod": "train"}
    disk = host | {"device": "/dev/sda1", "mountpoint": "/", "fstype": "ext4"}
    yield from dcgm_samples(
        dcgm_card("a", 0, **train), GPU_UTIL=0, FB_USED=1024, FB_FREE=3072, GPU_TEMP=40, POWER_USAGE=20
    )
    yield "gputracker_agent_info", host | {"instance": "192.0.2.1:23980"}, 1
    yield "gputracker_namespace_gpus", {"namespace": "team-a", "model": "T4"}, 1
    yield from (
        ("node_cpu_seconds_total", host | {"mode": mode}, at * part) for mode, part in (("user", 0.25), ("idle", 0.75))
    )
    yield from ((f"node_load{span}", host, 1.5) for span in (1, 5, 15))
    yield from ((f"node_memory_Mem{name}_bytes", host, gib * GIB) for name, gib in (("Total", 512), ("Available", 384)))
    yield from (
        (f"node_filesystem_{name}_bytes", disk, gib * GIB) for name, gib in (("size", 10), ("free", 4), ("avail", 3))
    )
    for way in ("receive", "transmit"):
        yield from (
            (f"node_network_{way}_{what}_total", host | {"device": "eth0"}, at) for what in ("bytes", "packets", "errs")
        )
        yield f"container_network_{way}_bytes_total", train | {"interface": "eth0"}, at * 125_000
    for labels, cores in ((train, 0.5), ({"namespace": "team-b", "pod": "secret-project"}, 7)):
        yield "container_cpu_usage_seconds_total", labels | {"container": "main"}, at * cores
        yield "container_memory_working_set_bytes", labels | {"container": "main", "name": "0123abcd"}, GIB
        yield "container_fs_usage_bytes", labels | {"container": "main"}, GIB
        yield from ((f"container_network_{way}_bytes_total", labels, 0) for way in ("receive", "transmit"))


@pytest.fixture(scope="module")
def served(plane, tmp_path_factory):
    cluster, directory, port = plane.cluster, tmp_path_factory.mktemp("served"), free_port()
    hard = {"requests.cpu": "10", "requests.nvidia.com/gpu": "2"}
    cluster.add(
        gpu_node("a", 1).at("192.0.2.1").labels({"gputracker.dev/box-id": "7"}),
        node("master").at("192.0.2.2").labels({"node-role.kubernetes.io/control-plane": ""}).cordoned(),
        pod("train", "team-a")
        .on("a")
        .of("StatefulSet", "train")
        .started(time.time() - 4 * 3600)
        .gpus(1)
        .asks("cpu", 4),
        pod("secret-project", "team-b").on("a"),
        {"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "team-a"}, "spec": {"hard": hard}}
        | {"status": {"hard": hard, "used": {"requests.cpu": "4", "requests.nvidia.com/gpu": "1"}}},
        *access("nobody", []),
        *access("tenant", [("*", "pods gpus resourcequotas", "*")], "team-a"),
        *access("tenant-on-call", [("", "nodes", "list")]),
        *access("node-reader", [("", "nodes", "get list")]),
    )
    role, binding = access("tenant", [("", "pods", "list")], "team-a")[-2:]
    role["metadata"]["name"] = binding["metadata"]["name"] = binding["roleRef"]["name"] = "tenant-on-call"
    binding["subjects"][0]["name"] = "tenant-on-call"
    cluster.add(role, binding)
    series, now = {}, time.time()
    # A little into the future, so that the newest sample stays fresh while the tests run.
    for at in range(int(now) - 3 * 3600, int(now) + 550, 30):
        for name, labels, value in samples(at - int(now) + 10**5):
            series.setdefault((("__name__", name), *labels.items()), []).append((at, value))
    prometheus = PrometheusProcess(directory)
    prometheus.backfill((dict(labels), points) for labels, points in series.items())
    flags = f"--api-port={port}", f"--prometheus-url={prometheus.url}", "--log-level=debug"
    operator = OperatorProcess(plane.kubeconfig, directory / "operator.log", *flags, program=None)
    operator.wait_idle()
    tokens = {name: cluster.token_of(name) for name in ("nobody", "tenant", "tenant-on-call", "node-reader")}
    tokens |= {"admin": plane.token, "bad": "not-a-token", "none": None}
    yield {name: client(port, token) for name, token in tokens.items()}
    operator.stop()
    prometheus.stop()
    assert "Traceback" not in operator.output()
    assert not any(token in operator.output() for token in tokens.values() if token)


@pytest.mark.parametrize("path", ROUTES)
def test_shape(served, path):
    assert mismatches(served["admin"].get(path).json(), ROUTES[path]) == []


OF_PAGE = [f"/api/v1/fleet{end}" for end in ("", "/pending", "/holdings", "/access", "/pulse", "/nodes/a")]


@pytest.mark.parametrize("path", [*ROUTES, *OF_PAGE, "/api/kubernetes/gpus/a-gpu-0"])
def test_a_reply_has_the_fields_of_its_schema_and_no_others(served, path):
    assert_as_documented(served["admin"], served["admin"].get(path))


def test_values_and_units(served):
    api = served["admin"]
    (latest,) = api.get("/node/metrics").json()["data"]["nodes_metrics"]
    (card,) = latest["latest_gpu_metrics"]["gpus"]
    assert (card["mem_usage"], card["mem_used"], latest["latest_cpu_metrics"]["usage_percent"]) == (0.25, GIB, 25)
    assert (latest["latest_cpu_metrics"]["power"], latest["latest_memory_metrics"]["usage_percent"]) == (None, 25)
    for time_range, count, step in (("1m", 4, 15), ("2 H", 480, 15), ("7d", None, 825)):
        query = {"host_ip": "192.0.2.1", "time_range": time_range, "metrics": "Memory"}
        (points,) = (
            api.get("/node/historical-metrics", params=query).json()["data"]["historical_metrics"]["metrics"].values()
        )
        assert (points[1]["timestamp"] - points[0]["timestamp"], count or len(points)) == (step, len(points))
    used = api.get(f"{RESOURCES}/usage/team-a").json()["resources"]
    assert (used["cpu"]["quota"], used["cpu"]["data_points"][-1]["usage_percent"]) == (10, 5)
    assert used["network"]["data_points"][-1]["total"] == 2


@pytest.mark.parametrize(
    ("query", "found"),
    [("role=master", ["master"]), ("status=Ready", ["a"]), ("status=not_ready", []), ("limit=1&offset=1", ["master"])],
)
def test_nodes_are_filtered_and_paged(served, query, found):
    assert [one["id"] for one in served["admin"].get(f"{RESOURCES}/nodes?{query}").json()["nodes"]] == found


def test_no_route_gives_more_than_kubectl(served):
    idle = served["admin"].get(f"{RESOURCES}/recommendations?namespace=team-a").json()["recommendations"][0]["id"]
    fill = {"name": "a-gpu-0", "node_id": "a", "namespace": "team-b", "recommendation_id": idle}
    body = {"metadata": {"name": "a-gpu-0"}, "quotas": [{"resource_type": "cpu", "limit": 1}]}
    routes = [
        (method, path) for path, one in served["none"].get("/openapi.json").json()["paths"].items() for method in one
    ]
    assert len(routes) >= 22
    for method, path in routes:
        for caller, expected in (("none", 401), ("bad", 401), ("nobody", 403), ("tenant", 403)):
            url = path.format(**fill) + "?host_ip=a" * ("historical" in path)
            # It tells a tenant its own rights: see the next test.
            if caller == "tenant" and path.endswith("/access"):
                continue
            # Its sentences are the same in every cluster, and need only a sign-in.
            if expected == 403 and path.endswith("/reasons"):
                continue
            if caller == "tenant" and "apply" in path:
                url += "?dry_run=true"
            reply = served[caller].request(method, url, json=body if method in ("post", "put") else None)
            assert (reply.status_code, reply.json()["error"]["code"]) == (expected, "PERMISSION_DENIED"), (caller, url)


def test_other_namespaces_do_not_leak(served):
    own = served["tenant"].get("/api/v1/fleet/access?namespace=team-b").json()
    assert own.pop("report_labels") == ["team", "project", "app", "app.kubernetes.io/name"]
    assert own == {"nodes": False, "all_pods": False, "namespaces": ["team-a"], "costs": False}
    held = served["tenant"].get("/api/v1/fleet/holdings?namespace=team-a").json()["holdings"]
    assert [(one["workload"], one["held_gpus"], one["used_gpus"]) for one in held] == [("StatefulSet/train", 1, 0)]
    cards = served["node-reader"].get("/api/v1/fleet/nodes/a").json()
    assert (cards["totals"], cards["cards"][0]["holders"], cards["cards"][0]["state"]) == (None, [], None)
    for path in ("quotas?namespace=team-a", "usage/team-a", "recommendations?namespace=team-a"):
        reply = served["tenant"].get(f"{RESOURCES}/{path}")
        assert (reply.status_code, "team-b" in reply.text) == (200, False)
    for path in ("/node/metrics", "/node/historical-metrics?host_ip=a", f"{RESOURCES}/nodes/a"):
        assert "secret-project" in served["admin"].get(path).text
        reply = served["node-reader"].get(path)
        assert (reply.status_code, re.findall("secret-project|train|team-", reply.text)) == (200, [])


def test_a_tenant_gets_no_readings_from_before_their_namespace_was_created(served):
    """The namespace is minutes old, and Prometheus has hours of series under its name."""

    def points_older_than_half_an_hour(caller):
        usage = served[caller].get(f"{RESOURCES}/usage/team-a").json()
        node_history = served[caller].get("/node/historical-metrics?host_ip=a&time_range=1h").json()
        container = node_history["data"]["historical_metrics"]["metrics"]["container"]["team-a/train/main"]
        before = time.time() - 1800
        return (
            any(point["timestamp"] < timestamp(before) for point in usage["resources"]["cpu"]["data_points"]),
            any(point["timestamp"] < before for point in container),
            "resources.cpu.data_points" in usage.get("hidden", ()),
        )

    assert points_older_than_half_an_hour("admin") == (True, True, False)
    assert points_older_than_half_an_hour("tenant-on-call") == (False, False, True)


def values_at(value, path):
    if isinstance(value, list):
        return [leaf for item in value for leaf in values_at(item, path)]
    return values_at(value[path[0]], path[1:]) if path and value is not None else [value]


@pytest.mark.parametrize(
    ("path", "figure"),
    [
        (f"{RESOURCES}/nodes", "nodes.resources.gpu.allocated"),
        (f"{RESOURCES}/nodes/a", "resources.cpu.available"),
        ("/node/metrics", "data.nodes_metrics.latest_cpu_metrics.core_allocated"),
        ("/node/historical-metrics?host_ip=a", "data.historical_metrics.metrics.cpu.core_allocated"),
    ],
)
def test_a_figure_that_the_caller_may_not_see_is_null_and_listed_as_hidden(served, path, figure):
    whole, limited = served["admin"].get(path).json(), served["node-reader"].get(path)
    assert_as_documented(served["node-reader"], limited)
    assert ("hidden" in whole, figure in limited.json()["hidden"]) == (False, True)
    assert None not in values_at(whole, figure.split("."))
    assert set(values_at(limited.json(), figure.split("."))) == {None}
    assert all(values_at(whole, hidden.split(".")) for hidden in limited.json()["hidden"])


@pytest.mark.parametrize(
    ("path", "field"),
    [
        (f"{RESOURCES}/nodes?limit=101", "limit"),
        (f"{RESOURCES}/nodes?limit=many", "limit"),
        (f"{RESOURCES}/usage?period=year", "period"),
        (f"{RESOURCES}/usage?start_time=yesterday", "start_time"),
        (f"{RESOURCES}/usage?start_time=2020-01-01&end_time=2025-01-01", "start_time"),
        (f'{RESOURCES}/usage/a"}} or up{{a="', "namespace"),
        (f"{RESOURCES}/quotas?namespace=../secrets", "namespace"),
        ("/node/historical-metrics", "host_ip"),
        ("/node/historical-metrics?host_ip=a&time_range=32d", "time_range"),
        ("/node/historical-metrics?host_ip=a&metrics=up", "metrics"),
    ],
)
def test_a_bad_parameter_is_named(served, path, field):
    reply = served["admin"].get(path)
    assert (reply.status_code, reply.json()["error"]["details"]["field"]) == (400, field)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("GET", f"{RESOURCES}/nodes/absent", None, 404, "RESOURCE_NOT_FOUND"),
        ("GET", "/api/kubernetes/gpus/a-gpu-0%3Fwatch=1", None, 404, "RESOURCE_NOT_FOUND"),
        ("GET", "/nowhere", None, 404, "RESOURCE_NOT_FOUND"),
        ("POST", f"{RESOURCES}/recommendations/rec-1/apply", None, 404, "RESOURCE_NOT_FOUND"),
        ("GET", f"{RESOURCES}/usage/absent", None, 404, "NAMESPACE_NOT_FOUND"),
        (
            "PUT",
            f"{RESOURCES}/quotas/absent",
            {"quotas": [{"resource_type": "cpu", "limit": 1}]},
            404,
            "NAMESPACE_NOT_FOUND",
        ),
        (
            "PUT",
            f"{RESOURCES}/quotas/team-a",
            {"quotas": [{"resource_type": "cpu", "limit": 1}]},
            403,
            "QUOTA_EXCEEDED",
        ),
        ("POST", f"{RESOURCES}/nodes/a/drain", None, 400, "INVALID_RESOURCE_STATE"),
        ("POST", "/api/kubernetes/gpus", {"padding": "x" * 2**20}, 413, "INVALID_RESOURCE_STATE"),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_errors_have_one_body(served, method, path, body, status, code):
    reply = served["admin"].request(method, path, json=body)
    assert (reply.status_code, reply.json()["error"]["code"], mismatches(reply.json(), ERROR)) == (status, code, [])


# Generating the requests takes over four minutes while the other workers use the same two cores.
@pytest.mark.timeout(600)
def test_generated_requests_find_no_server_error(served, tmp_path):
    """Last, as it changes the cluster."""
    api = served["admin"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", str(api.base_url.join("openapi.json"))]
    flags = [
        "--checks=not_a_server_error,response_schema_conformance",
        "--seed=1",
        "--max-examples=20",
        "--phases=coverage,fuzzing",
    ]
    header = f"--header=Authorization: {api.headers['Authorization']}"
    done = subprocess.run([*command, *flags, header], cwd=tmp_path, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 300
