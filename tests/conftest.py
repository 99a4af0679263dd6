"""A real control plane for each module that asks for one, emptied after each test."""

import gc
import os
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from gputracker.resources.crds import custom_resource_definitions
from hack.audit import differences
from hack.cluster import path_of
from hack.control_plane import ControlPlane
from hack.exporter import Exporter
from hack.operator_process import GPUTRACKER, OperatorProcess
from hack.processes import free_port
from hack.prometheus import PrometheusProcess, VictoriaMetricsProcess
from hack.proxy import Proxy
from tests.watching import eventually

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The tests are short of CPU and not of memory, so they and the Go programs that they start collect garbage less often.
gc.set_threshold(50_000)
os.environ.setdefault("GOGC", "300")

_EMPTIED = ("Deployment", "ReplicaSet", "StatefulSet", "PodDisruptionBudget", "Pod", "ResourceQuota", "ResourceClaim")


def pytest_collection_modifyitems(items):
    """The slow folders start first, so that no worker is left with a long file at the end."""
    ranks = {folder: rank for rank, folder in enumerate(("chart", "tests", "telemetry", "api", "controller"), 1)}
    items.sort(key=lambda item: -ranks.get(item.path.parent.name, 0))


@pytest.fixture(scope="module")
def bare_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture(scope="module")
def plane(bare_plane):
    bare_plane.cluster.add(*custom_resource_definitions())
    bare_plane.cluster.namespaces("team-a", "team-b")
    return bare_plane


@pytest.fixture
def cluster(plane):
    yield plane.cluster
    paths = [
        path_of(kind, "", space)
        for kind in (*_EMPTIED, "Service", "HorizontalPodAutoscaler", "Lease", "GPU", "Event")
        for space in ("default", "team-a", "team-b")
    ]
    for path in (*paths, *map(path_of, ("Node", "ResourceSlice", "GPUNode", "GPUTracker"))):
        plane.cluster.http.delete(path, params={"gracePeriodSeconds": 0})


@pytest.fixture
def started():
    return []


@pytest.fixture
def with_api():
    """The fault tests turn this on, so that `settled` asks every face."""
    return False


@pytest.fixture
def start(plane, cluster, tmp_path, started, with_api):
    """Starts an operator, and fails the test if it ever logs a traceback that the test has not caused."""

    def start_one(*flags, kubeconfig=None, wait=True, **more):
        flags += (f"--api-port={free_port()}",) if with_api else ()
        started.append(
            OperatorProcess(kubeconfig or plane.kubeconfig, tmp_path / f"{len(started)}.log", *flags, **more)
        )
        if wait:
            started[-1].wait_idle()
        return started[-1]

    yield start_one
    for operator in started:
        operator.stop()
        print(operator.output()[-6000:])
    assert not any("Traceback" in operator.output() for operator in started)


@pytest.fixture
def proxy(plane):
    proxy = Proxy(plane.url, plane.ca_file)
    proxy.kubeconfig = plane.write_kubeconfig("proxied", {"token": plane.token}, proxy.url)
    yield proxy
    proxy.stop()


@pytest.fixture
def settled(plane, cluster, started, with_api):
    """Waits until the objects, and with an API every face, equal a ledger computed afresh."""

    return lambda seconds=45: eventually(lambda: differences(plane, started[-1] if with_api else None), [], seconds)


@pytest.fixture
def prometheus(tmp_path):
    server = PrometheusProcess(tmp_path / "prometheus")
    yield server
    server.stop()


@pytest.fixture
def exporter(prometheus):
    exporter = Exporter(lambda: exporter.samples)
    exporter.samples = []
    prometheus.scrape("dcgm", exporter.port)
    yield exporter
    exporter.stop()


@pytest.fixture
def cli(tmp_path):
    """Runs the real program, which by default has no cluster."""

    def run(*arguments, stdin=b"", **environment):
        done = subprocess.run(
            [GPUTRACKER, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            env={**os.environ, "KUBECONFIG": str(tmp_path / "none"), **{k: str(v) for k, v in environment.items()}},
            timeout=120,
        )
        done.out, done.err = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.err
        return done

    return run


@pytest.fixture(params=[PrometheusProcess, VictoriaMetricsProcess], ids=["prometheus", "victoria"])
def any_store(request, tmp_path):
    server = request.param(tmp_path / "store")
    yield server
    server.stop()


@pytest.fixture(scope="module", params=[PrometheusProcess, VictoriaMetricsProcess], ids=["prometheus", "victoria"])
def module_store(request, tmp_path_factory):
    server = request.param(tmp_path_factory.mktemp("store"))
    yield server
    server.stop()
