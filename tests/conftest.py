"""One real control plane for each worker. What a module or a test has created in it is erased when that ends."""

import contextlib
import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from gputracker.history.database.connection import Database
from gputracker.resources.crds import custom_resource_definitions
from hack.audit import differences
from hack.command_line import run_forked, run_in_process, run_program
from hack.control_plane import ControlPlane
from hack.exporter import Exporter
from hack.forked import FORK_SERVERS, fork_servers
from hack.operator_process import GPUTRACKER, OperatorProcess
from hack.postgresql import PostgreSQLProcess
from hack.processes import free_port
from hack.prometheus import PrometheusProcess, VictoriaMetricsProcess
from hack.proxy import Proxy
from hack.released_program import ReleasedProgram
from tests.watching import eventually

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The tests are short of CPU and not of memory, so they and the Go programs that they start collect garbage less often.
gc.set_threshold(50_000)
os.environ.setdefault("GOGC", "300")
# The workers keep the cores busy, so a Go program gains nothing by waking further threads to look for work.
os.environ.setdefault("GOMAXPROCS", "1")
# Readline sets this variable in the main process, and tables would wrap at another width under several workers.
os.environ.pop("COLUMNS", None)

# Each of these takes about a minute or more, mostly waiting. Started late, one would keep a worker busy after the rest.
_LONGEST_FILES = {
    *("test_readings", "test_lost_events", "test_page_at_work", "test_docs", "test_install", "test_leader"),
    *("test_real_scheduler", "test_live", "test_routes", "test_history_install", "test_filters"),
}
_SERVERS = {"worker_plane", "prometheus", "module_store", "lab", "demo"}


def pytest_configure(config):
    """Starts the fork servers once, for all the workers."""
    if not hasattr(config, "workerinput"):
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        stack.enter_context(fork_servers())


def pytest_collection_finish():
    """The imported modules stay to the end, so the garbage collector need not look through them again."""
    gc.freeze()


def pytest_collection_modifyitems(items):
    """Orders the files so that those that wait come first, and those that only compute fill the cores at the end."""
    with_servers = {item.path for item in items if _SERVERS & set(item.fixturenames)}
    items.sort(key=lambda item: (item.path.stem not in _LONGEST_FILES, item.path not in with_servers))


@pytest.fixture(scope="session")
def worker_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        plane.initial_keys = plane.stored_keys()
        yield plane


@pytest.fixture(scope="module")
def bare_plane(worker_plane):
    """The control plane as it started: without our CRDs and the teams' namespaces."""
    worker_plane.erase_all_but(worker_plane.initial_keys)
    yield from _lent_to_module(worker_plane)


@pytest.fixture(scope="session")
def our_crds():
    return custom_resource_definitions()


@pytest.fixture(scope="module")
def plane(worker_plane, our_crds):
    """The control plane with our CRDs and two namespaces, which stay for the next module."""
    cluster = worker_plane.cluster
    cluster.add(*(crd for crd in our_crds if not cluster.get(crd["kind"], crd["metadata"]["name"])))
    cluster.namespaces("team-a", "team-b")
    yield from _lent_to_module(worker_plane)


def _lent_to_module(plane):
    keys = plane.stored_keys()
    yield plane
    plane.reset_processes()
    plane.erase_all_but(keys)


@pytest.fixture
def cluster(plane):
    keys = plane.stored_keys()
    yield plane.cluster
    plane.erase_all_but(keys)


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

    def start_operator(*flags, kubeconfig=None, wait=True, program=None):
        if with_api:
            flags += (f"--api-port={free_port()}",)
        # Each operator has its own hash seed, or a restart would hide output that depends on a set's order.
        forks = sum(operator.forked for operator in started)
        if program is None and forks == FORK_SERVERS:
            program = GPUTRACKER
        log = tmp_path / f"{len(started)}.log"
        started.append(OperatorProcess(kubeconfig or plane.kubeconfig, log, *flags, program=program, fork_server=forks))
        if wait:
            started[-1].wait_idle()
        return started[-1]

    yield start_operator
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
    """Waits until the objects, and with an API every face, equal a newly computed ledger."""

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
def cli(request, tmp_path):
    """Runs a command in this process, or with `installed` as the installed program. By default it has no cluster."""

    def run(*arguments, stdin=b"", installed=False, **environment):
        variables = {"KUBECONFIG": str(tmp_path / "none")} | {name: str(value) for name, value in environment.items()}
        # A server takes over the signals and the logging of its process, and Playwright this thread's event loop.
        needs_process = arguments[:1] in (("run",), ("agent",)) or "browser" in request.fixturenames
        runner = run_program if installed else run_forked if needs_process else run_in_process
        done = runner(list(map(str, arguments)), stdin, variables)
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


@pytest.fixture(scope="session")
def postgresql():
    server = PostgreSQLProcess()
    yield server
    server.stop()


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """Makes an empty history database, which has its address in `url`. A test that uses it runs on both kinds."""
    made = []

    def make():
        if request.param == "sqlite":
            url = f"sqlite:///{tmp_path_factory.mktemp('history')}/history.db"
        else:
            url = request.getfixturevalue("postgresql").new_database()
        made.append(Database(url))
        made[-1].url = url
        return made[-1]

    yield make
    for database in made:
        database.close()


@pytest.fixture
def database(new_database):
    database = new_database()
    yield database
    database.close()


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    program = ReleasedProgram(tmp_path_factory.mktemp("release"))
    yield program
    program.stop()
