"""Several clusters side by side: real ones, and dumps."""

import csv
import json
import socket

import pytest

from hack.builders import gpu_node, pod
from hack.control_plane import ControlPlane
from hack.exporter import dcgm_card, dcgm_samples
from hack.processes import free_port
from tests.ledgers import dump_of
from tests.telemetry.test_queries import store


@pytest.fixture(scope="module")
def planes(bare_plane, tmp_path_factory):
    """Both have a node `a` and a pod `p`."""
    with ControlPlane(tmp_path_factory.mktemp("west")) as west:
        bare_plane.cluster.add(gpu_node("a", 4), pod("p").on("a").gpus(3), pod("waits").gpus(6))
        west.cluster.add(gpu_node("a", 8, "NVIDIA-L4", 23034), pod("p").on("a").gpus(1))
        yield bare_plane, west


@pytest.fixture
def ask(planes, cli):
    east, west = planes

    def run(*arguments, **servers):
        files = [
            one.write_kubeconfig(name, {"token": one.token}, context=name)
            for one, name in ((east, "east"), (west, "west"))
        ]
        files += [east.write_kubeconfig(name, {"token": east.token}, url, name) for name, url in servers.items()]
        done = cli(*arguments, KUBECONFIG=":".join(map(str, files)))
        done.json = json.loads(done.out) if "json" in arguments and done.out else None
        return done

    return run


def test_two_contexts_are_both_read_and_namesakes_are_kept_apart(ask):
    both = "--context", "east", "--context", "west"
    found = ask("status", *both, "-o", "json").json
    assert (found["totalGPUs"], found["allocatedGPUs"], found["unreachable"]) == (12, 4, {})
    assert {name: one["availableGPUs"] for name, one in found["byCluster"].items()} == {"east": 1, "west": 7}
    assert [(one["cluster"], one["gpus"]) for one in ask("who", *both, "-o", "json").json] == [("east", 3), ("west", 1)]
    assert [line.split()[:2] for line in ask("nodes", "a", *both).out.splitlines()] == [
        *(["CLUSTER", "NODE"], ["east", "a"], ["west", "a"])
    ]
    (waiting,) = ask("pending", "--all-contexts", "-o", "json").json
    assert (waiting["cluster"], waiting["reason"]) == ("east", "TooLarge"), "the other cluster's room is not its own"
    assert "cluster" not in ask("who", "--context", "west", "-o", "json").json[0]


def test_fit_says_which_cluster_has_room(ask):
    done = ask("fit", "--gpus=6", "--all-contexts", "-o", "json")
    assert (done.returncode, done.json["verdict"], done.json["clustersThatFit"]) == (0, "yes", ["west"])
    assert ask("fit", "--gpus=8", "--all-contexts").returncode == 1
    done = ask("fit", "--gpus=1", "--model=T4", "--all-contexts", "-o", "json")
    assert (done.returncode, done.json["clustersThatFit"], "west: No model named t4" in done.err) == (0, ["east"], True)


def test_a_cluster_that_is_out_of_reach_is_named_and_the_rest_are_shown(ask):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = {"off": f"http://127.0.0.1:{free_port()}", "hung": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        done = ask("status", "--all-contexts", "-o", "json", **servers)
    assert (done.returncode, done.json["totalGPUs"], sorted(done.json["unreachable"])) == (3, 12, ["hung", "off"])
    assert all(words in done.err for words in ("off is left out", "connection refused", "did not answer within 10 s"))
    done = ask("fit", "--gpus=8", "--all-contexts", "-o", "json", off=servers["off"])
    assert (done.returncode, done.json["verdict"]) == (3, "unknown")
    done = ask("who", "--context=off", "--context=absent", off=servers["off"])
    assert (done.returncode, done.out, done.err.count("\n")) == (2, "", 1)


def test_two_contexts_of_one_cluster_count_once(ask):
    done = ask("status", "--all-contexts", "-o", "json", again=None)
    assert (done.returncode, done.json["totalGPUs"], "again is the same cluster as east" in done.err) == (0, 12, True)


def test_readings_come_from_a_shared_store_only_by_its_label(ask, prometheus):
    def card(cluster, load):
        return dcgm_samples(dcgm_card("a", 0, namespace="default", pod="p", site=cluster), GPU_UTIL=load)

    store(prometheus, card("east", 0) + card("west", 70), age=1)
    flags = "nodes", "--all-contexts", f"--prometheus-url={prometheus.url}", "-o", "csv"
    done = ask(*flags)
    assert ("used" in done.out, "--prometheus-cluster-label" in done.err) == (False, True)
    rows = csv.DictReader(ask(*flags, "--prometheus-cluster-label=site").out.splitlines())
    assert [row["used"] for row in rows] == ["0.0", "0.7"]
    idle = ask("status", *flags[1:], "--prometheus-cluster-label=site", "--state=idle").out
    assert [row["cluster"] for row in csv.DictReader(idle.splitlines())] == ["east", "total"]


def test_an_untrusted_certificate_is_said_in_words(planes, ask):
    done = ask("status", "--context=bare", bare=planes[0].url)
    assert ("its certificate is not trusted" in done.err, "object at" in done.err) == (True, False)


def with_uid(body, uid):
    return body | {"metadata": body["metadata"] | {"uid": uid}}


EAST, WEST = (
    [with_uid(gpu_node("a"), f"{name}-a"), with_uid(pod("p").on("a").gpus(cards), f"{name}-p")]
    for name, cards in (("e", 3), ("w", 1))
)
MORE = [with_uid(gpu_node("b"), "e-b")]


@pytest.mark.parametrize(
    ("files", "held", "note"),
    [
        ({"east": EAST, "west": WEST}, {"east": 3, "west": 1}, "several clusters"),
        ({"east": EAST[:1], "ep": EAST[1:], "west": WEST[:1], "wp": WEST[1:]}, {"east": 3, "west": 1}, "several"),
        ({"x=e1": EAST[1:], "y=w": WEST, "x=e2": EAST[:1]}, {"x": 3, "y": 1}, ""),
        ({"nodes": EAST[:1], "pods": EAST[1:]}, 3, ""),
        ({"pods": EAST[1:], "nodes": EAST[:1], "more": MORE}, 3, ""),
        ({"once": EAST, "twice": EAST + MORE}, 3, ""),
        ({"x=east": EAST, "x=west": WEST}, 1, "different objects of one name"),
    ],
)
def test_which_dumps_are_of_one_cluster(cli, tmp_path, files, held, note):
    flags = []
    for stated, objects in files.items():
        cluster, equals, name = stated.rpartition("=")
        (tmp_path / f"{name}.json").write_text(json.dumps(dump_of(*objects)))
        flags += ["-f", f"{cluster}{equals}{tmp_path / name}.json"]
    done = cli("status", *flags, "-o", "json")
    found = json.loads(done.out)
    assert (
        {name: one["allocatedGPUs"] for name, one in found.get("byCluster", {}).items()} or found["allocatedGPUs"]
    ) == held
    assert note in done.err
