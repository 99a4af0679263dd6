"""A host with NVIDIA cards that the agent cannot read. Its /sys is made up, and its /proc is ours."""

import shutil

import pytest

from gputracker.agent.nvidia_host import NvidiaHost
from gputracker.agent.samples import Sample, SourceError
from tests.agent.running import STAND_IN_DIRECTORY, agent, host_with, scraped
from tests.watching import eventually

CARD, AUDIO, OTHER_VENDOR = ("0x10de", "0x030200"), ("0x10de", "0x040300"), ("0x1a03", "0x030000")
NO_NVML = """import pynvml
def missing():
    raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
pynvml.nvmlInit = missing
"""


def load_driver(root, version="570.86.15"):
    (root / "sys/module/nvidia").mkdir(parents=True, exist_ok=True)
    (root / "sys/module/nvidia/version").write_text(version)


def problem_of(root, cards_seen):
    def nvml():
        yield from [Sample("card_info", 1, {})] * cards_seen
        if not cards_seen:
            raise SourceError("absent", "NVML Shared Library Not Found")

    try:
        list(NvidiaHost(nvml, root, lambda: None)())
    except SourceError as error:
        return error.reason, str(error).partition(" NVIDIA")[0]
    return None


@pytest.mark.parametrize(
    ("devices", "seen", "problem"),
    [
        ([AUDIO, OTHER_VENDOR], 0, ("absent", "NVML Shared Library Not Found")),
        ([CARD, CARD, AUDIO], 0, ("unreadable", "2 of the host's 2")),
        ([CARD, CARD], 1, ("unreadable", "1 of the host's 2")),
        ([CARD, CARD], 2, None),
    ],
)
def test_what_nvml_shows_is_held_against_the_bus(tmp_path, devices, seen, problem):
    assert problem_of(host_with(tmp_path, *devices), seen) == problem


def test_virtual_functions_and_cards_of_virtual_machines_are_not_missed(tmp_path):
    root = host_with(tmp_path, CARD, CARD, CARD)
    real, function, passed = sorted(root.glob("sys/bus/pci/devices/*"))
    (function / "physfn").symlink_to(real)
    (passed / "driver").symlink_to("../../drivers/vfio-pci")
    assert problem_of(root, 1) is None


def test_it_says_so_and_recovers_once_it_can(tmp_path):
    root, libraries = host_with(tmp_path, CARD), tmp_path / "libraries"
    libraries.mkdir()
    # Until the stand-in comes there is no NVML, even on a machine that has a real one.
    (libraries / "sitecustomize.py").write_text(NO_NVML)
    with agent(tmp_path, f"--host-root={root}", environment={"PYTHONPATH": str(libraries)}) as process:
        eventually(lambda: scraped(process)("agent_source_problem", source="nvidia", reason="unreadable"), [1])
        assert "1 of the host's 1 NVIDIA cards cannot be read. The host has loaded no driver" in process.output()
        load_driver(root)
        shutil.copytree(STAND_IN_DIRECTORY, libraries, dirs_exist_ok=True)
        eventually(lambda: scraped(process)("card_info", uuid="GPU-0"), [1])
        assert scraped(process)("agent_source_problem", reason="unreadable") == []


def test_a_container_that_was_made_before_the_driver_ends_once(tmp_path):
    root, came = host_with(tmp_path, CARD), []

    def blind():
        raise SourceError("absent", "NVML Shared Library Not Found")

    def read(source):
        with pytest.raises(SourceError, match="cannot be read"):
            list(source())

    before = NvidiaHost(blind, root, lambda: came.append("before"))
    read(before)
    load_driver(root)
    after = NvidiaHost(blind, root, lambda: came.append("after"))
    read(before)
    read(after)
    assert came == ["before"]
    (root / "run/nvidia/validations").mkdir(parents=True)
    (root / "run/nvidia/validations/toolkit-ready").touch()
    read(after)
    assert came == ["before", "after"]


def test_as_the_chart_runs_it_the_agent_exits_for_a_new_driver(tmp_path):
    root = host_with(tmp_path, CARD)
    (tmp_path / "sitecustomize.py").write_text(NO_NVML)
    variables = {"PYTHONPATH": str(tmp_path), "GPUTRACKER_EXIT_FOR_DRIVER": "true"}
    with agent(tmp_path, f"--host-root={root}", environment=variables) as process:
        eventually(lambda: scraped(process)("agent_source_problem", reason="unreadable"), [1])
        load_driver(root)
        eventually(lambda: process.running and bool(scraped(process)), False)
        assert "exiting, so that the next container is given the driver" in process.output()
