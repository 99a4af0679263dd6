"""Runs the commands of the README and the manual, page by page, as a new user would."""

import os
import re
import shlex
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from hack import REPOSITORY, tools
from hack.builders import gpu_node
from hack.control_plane import ControlPlane
from hack.fork_client import SOCKETS_VARIABLE
from hack.forked import FORKED_GPUTRACKER
from hack.installed import publish_operator
from hack.operator_process import GPUTRACKER, OperatorProcess
from hack.pod_network import PodNetwork
from hack.processes import free_port
from tests.watching import eventually, names

README, INSTALL = REPOSITORY / "README.md", REPOSITORY / "docs/install.md"
PAGES = sorted((REPOSITORY / "docs").glob("*.md"))
# These need Docker or a kubelet. `pip install` has a test of its own, and `make` must not run these tests again.
STAND_INS = """
docker() { :; }; kind() { :; }; pip() { :; }
make() { command make --dry-run --directory "$REPOSITORY" "$@"; }
kubectl() { [ "$1" = port-forward ] || command kubectl "$@"; }
helm() {
  command helm "$@"
  [ "$1" != upgrade ] || command kubectl get deployment gputracker --namespace gputracker --output json >>upgraded
}
"""
# The README runs the installed program. The manual's many commands are forks, which need not import it again.
FORKED = f'gputracker() {{ {shlex.join(FORKED_GPUTRACKER)} "$@"; }}\n'


def commands(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.fixture
def proxying_plane(tmp_path_factory):
    with PodNetwork() as network, ControlPlane(tmp_path_factory.mktemp("plane"), network.api_server_flag) as plane:
        yield plane, network


# It starts about a hundred programs, one after another, while the other workers share the cores.
@pytest.mark.timeout(600)
def test_every_command_runs(proxying_plane, prometheus, tmp_path):
    plane, network = proxying_plane
    cluster, port = plane.cluster, free_port()
    worker = gpu_node("worker-1").unlabelled()
    worker["metadata"]["finalizers"] = ["kopf.zalando.org/KopfFinalizerMarker", "example.com/other"]
    cluster.create(worker)
    tools.link(["kubectl", "helm"])
    for name in ("charts", "examples"):
        (tmp_path / name).symlink_to(REPOSITORY / name)
    path = f"{tools.TOOLS_DIRECTORY / 'bin'}:{GPUTRACKER.parent}:{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": tmp_path, "KUBECONFIG": plane.kubeconfig, "REPOSITORY": REPOSITORY}
    environment |= {name: os.environ[name] for name in ("GOGC", "GOMAXPROCS", SOCKETS_VARIABLE)}

    def run(script):
        script = script.replace("localhost:8081", f"127.0.0.1:{port}").replace("http://localhost:9090", prometheus.url)
        done = subprocess.run(["bash", "-exc", STAND_INS + script], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[-2000:]

    def follow(page):
        run(FORKED + commands(page))

    install, pip, first_answers = commands(README).partition("pip install")
    run(install)
    operator = OperatorProcess(
        plane.kubeconfig,
        tmp_path / "log",
        "--namespace=gputracker",
        f"--api-port={port}",
        publish_operator(plane, network),
        f"--history=sqlite:///{tmp_path}/history.db",
        program=None,
    )
    try:
        operator.wait_idle()
        eventually(lambda: "History" in str(cluster.all("GPUTracker")), True)
        run(pip + first_answers)
        for page in (page for page in PAGES if page != INSTALL):
            follow(page)
        eventually(lambda: [one["status"]["totalGPUs"] for one in cluster.all("GPUTracker")], [3, 3])
        (tmp_path / "upgraded").unlink()
        follow(INSTALL)
    finally:
        operator.stop()
    images = re.findall(r'"image": "(.+)/', (tmp_path / "upgraded").read_text())
    assert images == ["registry.example.com"] * commands(INSTALL).count("helm upgrade")
    assert cluster.get("Node", "worker-1")["metadata"]["finalizers"] == ["example.com/other"]
    assert names(cluster, "CustomResourceDefinition") + names(cluster, "Deployment") == []


def test_every_example_is_in_a_command():
    used = "".join(map(commands, PAGES))
    assert [one.name for one in (REPOSITORY / "examples").iterdir() if f"examples/{one.name}" not in used] == []


def test_every_link_leads_somewhere():
    for page in (README, *PAGES):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / path).exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.+)", (page.parent / path).read_text().lower(), re.MULTILINE)
                assert anchor.replace("-", " ") in headings, (page.name, anchor)


def test_the_demo_prints_its_tables_and_ends():
    shown = subprocess.check_output(["make", "demo", "ONCE=1"], cwd=REPOSITORY, text=True)
    assert re.search(r"^NAME +NODES +GPUS +ALLOCATED +FREE +UNHEALTHY ", shown, re.MULTILINE)
    assert re.search(r"^suse-gpu-tracker +10 +43 ", shown, re.MULTILINE)
    assert re.search(r"^t4-sliced +Running +T4 +1 +0.333 +0.667 ", shown, re.MULTILINE)
    in_about_twelve_days = {str(datetime.now(UTC).date() + timedelta(days)) for days in range(10, 14)}
    runs_out = re.search(r"^research +project +\S+ +8000 +\S+ +\S+ +(\S+) +Exact ", shown, re.MULTILINE)[1]
    assert runs_out in in_about_twelve_days
    links = re.findall(r"^The web page, as (.+):\n +http://\S+#token=\S+$", shown, re.MULTILINE)
    assert links == ["an admin", "a researcher", "finance"]
