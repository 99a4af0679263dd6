"""The flags that kubectl's users type, what the tables tell an admin, and mistakes in plain words."""

import csv
import io
import json

import pytest
import yaml

from hack.builders import custom, gpu_node, pod
from hack.operator_process import GPUTRACKER
from hack.processes import Process, wait_for
from tests.ledgers import NO_DEPENDENTS, dump_of


def with_driver(body, driver):
    versions = {"nvidia.com/cuda.driver-version.full": driver, "nvidia.com/cuda.runtime-version.full": "12.8"}
    return body.labels(versions | {"topology.kubernetes.io/zone": "z1"})


FLEET = [
    with_driver(gpu_node("n10", 8), "570.1"),
    with_driver(gpu_node("n2", 2).cordoned(), "550.2"),
    with_driver(gpu_node("n1", 4), "570.1"),
    gpu_node("silent", 1).not_ready(),
    gpu_node("odd", 1, "NVIDIA-L4", 23034),
    pod("train", "team-a").on("n10").gpus(5).of("Job", "train"),
    pod("chat", "team-b").on("n1").gpus(1).of("Deployment", "chat"),
    pod("tied", "team-b")
    .on("odd")
    .gpus(1)
    .of("Deployment", "tied")
    .spec(nodeSelector={"nvidia.com/gpu.product": "NVIDIA-L4"}),
    custom("GPUTracker", "big") | {"gpu_nodes": "n1,n10"},
    *NO_DEPENDENTS,
]


@pytest.fixture
def run(cli):
    return lambda *arguments, text=None: cli(
        *arguments, "-f", "-", stdin=(text or json.dumps(dump_of(*FLEET))).encode()
    )


def first_words(done):
    return [line.split()[0] for line in done.out.splitlines()]


@pytest.mark.parametrize(
    ("key", "order"),
    [
        ("node", "n1 n2 n10 odd silent"),
        (" -GPUs", "n10 n1 n2 odd silent"),
        ("-held%", "odd n10 n1 n2 silent"),
        ("{.status.totalVRAM}", "silent odd n2 n1 n10"),
        (".metadata.name", "n1 n2 n10 odd silent"),
    ],
)
def test_sort_by_a_column_or_a_path_in_every_format(run, key, order):
    assert first_words(run("nodes", f"--sort-by={key}", "--no-headers")) == order.split()
    items = json.loads(run("nodes", f"--sort-by={key}", "-o", "json").out)["items"]
    assert [one["metadata"]["name"] for one in items] == order.split()


def test_a_total_stays_last_and_an_unknown_column_lists_the_known(run):
    assert run("status", "--sort-by=-gpus", "-o", "csv").out.splitlines()[-1].startswith("total,")
    done = run("nodes", "--sort-by=colour")
    assert (done.returncode, "the columns are node, model" in done.err) == (2, True)


def test_no_headers_leaves_only_rows_and_all_namespaces_outweighs_one(run):
    done = run("status", "--no-headers")
    assert (first_words(done), "Counted without" in done.err) == (["T4", "L4"], True)
    assert set(first_words(run("who", "-n", "team-a", "-A", "--no-headers"))) == {"team-a", "team-b"}


def test_free_cards_that_cannot_be_used_are_kept_apart(run):
    heading, *_, total = (line.split() for line in run("status").out.splitlines()[:4])
    assert (heading[4:8], total[4:7]) == (["FREE", "CORDONED", "NOT", "READY"], ["6", "2", "1"])
    states = {line.split()[0]: line.split()[-1] for line in run("nodes", "--no-headers").out.splitlines()}
    assert (states["n2"], states["silent"]) == ("Cordoned", "NotReady")
    row = list(csv.DictReader(io.StringIO(run("status", "-o", "csv").out)))[-1]
    assert (row["free"], row["cordoned"], row["not_ready"]) == ("6", "2", "1")


def test_drivers_pools_zones_and_drains(run):
    rows = {
        line.split()[0]: " ".join(line.split()) for line in run("nodes", "-o", "wide", "--no-headers").out.splitlines()
    }
    assert "570.1 12.8 big z1 no Pod team-a/train is batch work" in rows["n10"]
    assert ("yes A drain restarts 1 pod" in rows["n1"], "unknown A drain restarts 1 pod" in rows["odd"]) == (True, True)
    assert first_words(run("nodes", "--drainable", "--no-headers")) == ["n1", "n2", "silent"]
    by_driver = json.loads(run("status", "--by", "Driver", "-o", "json").out)["byDriver"]
    assert {name: one["nodeCount"] for name, one in by_driver.items()} == {"570.1": 2, "550.2": 1, "unknown": 2}


def test_tables_and_notes_fit_120_columns_in_a_pipe(cli, tmp_path):
    (tmp_path / "dump").write_text(json.dumps(dump_of(*FLEET, pod("huge").gpus(99))))
    for command in (["status"], ["nodes"], ["who"], ["pending"], ["advise"], ["fit", "--gpus=9"], ["faults"]):
        assert max(map(len, cli(*command, "-f", tmp_path / "dump").out.splitlines())) <= 120, command
    wrapped, whole = (cli("pending", *flags, "-f", tmp_path / "dump").out for flags in ([], ["--no-headers"]))
    assert (len(whole.splitlines()), " ".join(whole.split()) in " ".join(wrapped.split())) == (1, True)


def test_watch_with_json_sees_a_change_that_no_column_shows(tmp_path):
    def write(driver):
        labelled = gpu_node("a").labels({"nvidia.com/cuda.driver-version.full": driver})
        (tmp_path / "next").write_text(json.dumps(dump_of(labelled, pod("web"))))
        (tmp_path / "next").replace(tmp_path / "dump")

    write("550.2")
    watching = Process([GPUTRACKER, "nodes", "-w", "-o", "json", "-f", tmp_path / "dump"], tmp_path / "out")
    try:
        wait_for(lambda: "550.2" in watching.output())
        write("570.1")
        wait_for(lambda: "570.1" in watching.output())
        assert watching.output().count('"kind": "List"') == 2
    finally:
        watching.stop()


def test_watch_prints_again_only_on_a_change_and_outlasts_a_fault(tmp_path):
    def write(text):
        (tmp_path / "next").write_text(text)
        (tmp_path / "next").replace(tmp_path / "dump")

    write(json.dumps(dump_of(*FLEET)))
    watching = Process([GPUTRACKER, "who", "-w", "-f", tmp_path / "dump"], tmp_path / "out")
    try:
        wait_for(lambda: "Job/train" in watching.output())
        write("{")
        wait_for(lambda: "what is shown is out of date" in watching.output())
        write(json.dumps(dump_of(*FLEET, pod("new").on("n1").gpus(1))))
        wait_for(lambda: "Pod/new" in watching.output())
        assert (watching.output().count("NAMESPACE"), watching.running) == (2, True)
    finally:
        watching.stop()


BAD = dump_of(gpu_node("a"), pod("p").on("a").gpus(1), pod("q").spec(tolerations="MISTAKE"), pod("r"))


@pytest.mark.parametrize(
    "text",
    [json.dumps(BAD, indent=2), yaml.safe_dump(BAD), yaml.safe_dump_all(BAD["items"]).replace("\n", "\r\n")],
    ids=["json", "yaml", "documents"],
)
def test_a_field_of_the_wrong_type_is_named_with_its_line(run, text):
    line = text[: text.index("MISTAKE")].count("\n") + 1
    said = run("status", text=text).err
    assert (
        said == f"error: stdin, line {line}: the Pod cannot be read: spec.tolerations should be a list, but is text\n"
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "# nodes\nNAME STATUS",
            "line 2: this is no Kubernetes object or list: it should be a map or a list, but is text",
        ),
        ('{\n"kind": "List",\n"items": [,]}', "is neither JSON nor YAML: line 3: invalid character"),
        ("kind: Node\nmetadata:\n  name: a: b\n", "line 3, column 10: mapping values are not allowed"),
        ("kind: Node\nmetadata:\n  name: 7\n", "line 3: the Node cannot be read: metadata.name should be text"),
    ],
)
def test_other_mistakes_in_a_file(run, text, said):
    assert said in run("status", text=text).err


def test_a_mistake_in_the_config_or_a_manifest(run, tmp_path):
    (file := tmp_path / "file").write_text("currency: EUR\nprices:\n  L4: 1\n  T4: cheap\n")
    assert "line 4: prices.T4 should be a valid decimal, but is cheap" in run("status", "--config", file).err
    file.write_text("kind: ConfigMap\n---\nkind: Job\nmetadata: {name: j}\n")
    assert "line 3: the Job has no spec" in run("fit", file).err


def test_a_short_flag_may_have_an_equals_sign(run):
    assert [row["namespace"] for row in json.loads(run("who", "-n=team-a", "-o=json").out)] == ["team-a"]
