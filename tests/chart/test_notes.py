"""What Helm prints after an install, and that its commands do track the GPU nodes."""

import json
import shlex
import subprocess

import pytest

from gputracker.ledger.selectors import matches, parse_selector
from hack.builders import GPU, access, node
from hack.tools import tool
from tests.chart.installing import CHART, SPACE
from tests.chart.rendering import template

GKE, PRESENT = "cloud.google.com/gke-accelerator", "nvidia.com/gpu.present"
UNTRACKED = "This cluster has"


def cards(name, labels=None, resource=GPU):
    return node(name).labels(labels or {}).offers(resource, 4)


def commands(notes):
    return [shlex.split(line, comments=True) for line in notes.splitlines() if line.startswith("  ")]


@pytest.fixture
def notes(helm):
    """Helm looks at the cluster as for an install, and changes nothing."""

    def print_notes(*flags, **options):
        flags = "--dry-run=server", "--output=json", "--disable-openapi-validation", *flags
        return json.loads(helm("install", *flags, **options).stdout)["info"]["notes"]

    return print_notes


def selected(cluster, selector):
    return [body["metadata"]["name"] for body in cluster.all("Node", labelSelector=selector)]


def test_without_gpu_nodes_the_notes_have_three_commands(cluster, notes):
    not_cards = node("cpu").labels({PRESENT: "false", GKE: ""}).offers(GPU, 0).offers("rdma/gpu_rail", 1)
    cluster.create(not_cards)
    assert commands(notes("--set=history.enabled=true")) == [
        ["kubectl", "get", "gputrackers"],
        ["pip", "install", "."],
        ["gputracker", "status"],
    ]
    assert template("logLevel=info").returncode == 0


def test_without_the_read_api_a_report_takes_kubectl_exec(notes):
    printed = notes("--set=history.enabled=true,readApi.enabled=false")
    assert f"kubectl exec --namespace {SPACE} deployment/gputracker -- gputracker report" in printed
    assert "gputracker page" not in printed


@pytest.mark.parametrize(
    ("first", "second", "selector"),
    [
        ({PRESENT: "true", GKE: "nvidia-l4"}, {PRESENT: "true"}, f"{PRESENT}=true"),
        ({PRESENT: "true", GKE: "nvidia-l4"}, {GKE: "nvidia-tesla-t4"}, GKE),
        ({"amd.com/gpu.device-id": "74a1"}, {"amd.com/gpu.device-id": "740f"}, "amd.com/gpu.device-id"),
    ],
)
def test_the_printed_selector_selects_every_gpu_node(cluster, notes, first, second, selector):
    # The second node's device plugin has not started.
    cluster.add(cards("a", first), node("b").labels(second), node("cpu").labels({PRESENT: "false"}))
    upgrade, *next_commands = commands(notes())
    assert (upgrade[-1], len(next_commands)) == (f"gpuNodeSelector={selector}", 3)
    assert "--reset-then-reuse-values" in upgrade
    assert selected(cluster, selector) == ["a", "b"]


@pytest.mark.parametrize(
    ("labels", "selector"), [({}, "node-type=gpu-node"), ({"node-type": "worker"}, "gputracker.dev/tracked=true")]
)
def test_the_printed_commands_track_nodes_that_share_no_label(plane, cluster, helm, tmp_path, labels, selector):
    cluster.add(cards("a", {PRESENT: "true"}), cards("b", labels, "amd.com/gpu"), node("cpu"))
    environment = {"KUBECONFIG": str(plane.kubeconfig), "HOME": str(tmp_path)}
    for program, *arguments in commands(helm("install").stdout)[:-3]:
        subprocess.run([tool(program), *arguments], env=environment, cwd=CHART.parent.parent, check=True)
    operator = cluster.get("Deployment", "gputracker", SPACE)["spec"]["template"]["spec"]["containers"][0]
    assert f"--node-selector={selector}" in operator["args"]
    assert selected(cluster, selector) == ["a", "b"]


def test_the_list_of_five_thousand_nodes_is_cut_short(plane, notes):
    plane.store_nodes(cards(f"gpu-{number:04}") for number in range(5000))
    printed = notes()
    assert commands(printed)[0][3:] == [*(f"gpu-{number:04}" for number in range(20)), "node-type=gpu-node"]
    assert "5000 GPU nodes" in printed
    assert "the other 4980" in printed


@pytest.mark.parametrize(
    ("selector", "is_tracked"),
    [
        ("pool == a, zone in (x, y), blank=, !spot", True),
        ("pool, pool!=b, spot!=true, zone notin (y,z), spot notin (true)", True),
        ("pool=a,zone in (y,z)", False),
        ("zone notin (x)", False),
        ("pool!=a", False),
        ("!pool", False),
        ("spot=", False),
        ("only-cpu", False),
    ],
)
def test_the_notes_read_a_selector_as_the_api_server_does(cluster, notes, selector, is_tracked):
    labels = {PRESENT: "true", "pool": "a", "zone": "x", "blank": ""}
    cluster.add(cards("a", labels), node("cpu").labels({"only-cpu": "true"}))
    assert ("a" in selected(cluster, selector), matches(parse_selector(selector), labels)) == (is_tracked, is_tracked)
    assert (UNTRACKED not in notes(f"--set-json=gpuNodeSelector={json.dumps(selector)}")) == is_tracked


def test_the_notes_say_nothing_about_a_selector_that_they_do_not_understand(cluster, notes):
    cluster.create(cards("a", {PRESENT: "true", "rank": "7"}))
    assert UNTRACKED not in notes("--set=gpuNodeSelector=rank>5")


def test_a_user_who_may_not_list_nodes_is_told_what_to_set(plane, cluster, helm, notes):
    rules = [(group, "*", "*") for group in ("apps", "rbac.authorization.k8s.io", "apiextensions.k8s.io")]
    cluster.add(*access("installer", [*rules, ("", "secrets services serviceaccounts persistentvolumeclaims", "*")]))
    kubeconfig = plane.write_kubeconfig("installer", {"token": cluster.token_of("installer")})
    error = helm("install", "--set=history.enabled=false", kubeconfig=kubeconfig, check=False).stderr
    assert "nodes is forbidden" in error
    assert "set checkNodes=false" in error
    assert "gputracker status" in notes("--set=history.enabled=false,checkNodes=false", kubeconfig=kubeconfig)
