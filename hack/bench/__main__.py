"""Grows one fleet through the sizes on the command line, and measures at each."""

import enum
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import psutil
import typer

from hack.bench.budgets import budget_measures
from hack.bench.fleet import CARDS_PER_NODE, PODS_PER_NODE, Fleet
from hack.bench.history import history_measures
from hack.bench.measures import Measures
from hack.bench.readings import Readings
from hack.bench.small import small_measures
from hack.bench.waiting import waiting_measures
from hack.control_plane import ControlPlane
from hack.pod_network import PodNetwork
from hack.released_program import released_command


class Part(enum.StrEnum):
    HISTORY = "history"
    WAITING = "waiting"
    BUDGETS = "budgets"
    SMALL = "small"
    # These two are measured at each size of the fleet.
    OPERATOR = "operator"
    COMMANDS = "commands"


def main(
    sizes: Annotated[list[int] | None, typer.Argument()] = None,
    parts: Annotated[list[Part] | None, typer.Option("--part")] = None,
) -> None:
    parts = parts or list(Part)
    without_fleet = {
        Part.HISTORY: history_measures,
        Part.WAITING: waiting_measures,
        Part.BUDGETS: budget_measures,
        Part.SMALL: _small_measures,
    }
    for part in parts:
        for measure, figure in without_fleet[part]() if part in without_fleet else ():
            print(f"{measure}: {figure}", flush=True)
    if Part.OPERATOR in parts or Part.COMMANDS in parts:
        _measure_fleet(sizes or [500, 5000], parts)


def _small_measures() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory(prefix="gputracker-bench-") as directory, ControlPlane(Path(directory)) as plane:
        yield from small_measures(plane)


def _measure_fleet(sizes: list[int], parts: list[Part]) -> None:
    # As in the image.
    os.environ.update(MALLOC_ARENA_MAX="2", MALLOC_MMAP_THRESHOLD_="131072")
    memory_bytes = psutil.virtual_memory().total
    # The API server collects garbage only at this size, or when told to: see `Measures._collect_garbage`.
    go = {"GOGC": "off", "GOMEMLIMIT": str(memory_bytes * 9 // 20)}
    with (
        tempfile.TemporaryDirectory(prefix="gputracker-bench-") as directory,
        PodNetwork() as network,
        ControlPlane(Path(directory), network.api_server_flag, api_environment=go) as plane,
    ):
        fleet = Fleet(plane)
        print(
            f"{os.cpu_count()} cores, {memory_bytes / 2**30:.0f} GiB; Nodes of {fleet.node_bytes:,} "
            f"bytes, Pods of {fleet.pod_bytes:,}; etcd runs without fsync\n"
        )
        print("| nodes | measure | figure |\n|---|---|---|")
        release = released_command(plane.directory / "release")
        for size in sizes:
            fleet.grow(size)
            built = f"{fleet.nodes * CARDS_PER_NODE:,} cards, {fleet.nodes * PODS_PER_NODE:,} pods"
            built += f" of {fleet.workloads:,} workloads"
            print(
                f"| {fleet.nodes:,} | the fleet | {built}; {psutil.virtual_memory().percent:.0f}% of memory in use |",
                flush=True,
            )
            readings = Readings(plane.directory / f"prometheus-{size}", fleet)
            try:
                measures = Measures(plane, network, fleet, readings)
                if Part.OPERATOR in parts:
                    measures.of_operator(release if size == sizes[-1] else None)
                if Part.COMMANDS in parts:
                    measures.of_commands()
                if size != sizes[-1]:
                    measures.uninstall()
            finally:
                readings.stop()
            if fleet.nodes < size:
                print(f"\nThis machine's memory holds no more than {fleet.nodes:,} nodes.")
                break


if __name__ == "__main__":
    typer.run(main)
