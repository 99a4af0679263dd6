"""The program of the last release, which kept its history in Prometheus. It makes the old data for tests of imports."""

import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from hack.builders import Json
from hack.released import released

# This runs among the release's own modules. It hosts operators on a fake clock, and answers one line with one line.
_HOST = """
import json, sys
from gputracker.clock import Clock
from gputracker.ledger.readings import CardReading, NodeReading
from hack.replay import Collector

collectors = {}
for line in sys.stdin:
    number, now, leading, action, argument = json.loads(line)
    if action == "start":
        collectors[number] = Collector(Clock(lambda: now), argument)
    collector, reply = collectors[number], ""
    collector.leading = leading
    if action == "scrape":
        reply = collector.scrape(**argument)
    elif action == "read":
        node, index, values = argument
        card = CardReading(index, **values | {"holders": tuple(map(tuple, values["holders"]))})
        collector.cache.set_reading(node, NodeReading({index: card}))
    elif action != "start":
        getattr(collector, action)(argument)
    print(json.dumps(reply), flush=True)
"""


def released_command(directory: Path) -> Path:
    """Unpacks the last release into `directory`, and returns its `gputracker` command."""
    directory.mkdir(parents=True, exist_ok=True)
    path = f"{released('operator', directory)}:{released('hack', directory).parent}"
    command = directory / "gputracker"
    command.write_text(f'#!/bin/sh\nPYTHONPATH="{path}" exec "{sys.executable}" -P -m gputracker "$@"\n')
    command.chmod(0o755)
    return command


class ReleasedProgram:
    def __init__(self, directory: Path) -> None:
        self.command, path = released_command(directory), f"{directory / 'operator'}:{directory}"
        self._host = subprocess.Popen(
            [sys.executable, "-P", "-c", _HOST],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONPATH": path},
        )
        self.numbers = itertools.count()

    def ask(self, *request: object) -> str:
        assert self._host.stdin and self._host.stdout
        print(json.dumps(request), file=self._host.stdin, flush=True)
        return str(json.loads(self._host.stdout.readline()))

    def stop(self) -> None:
        self._host.communicate(timeout=30)


class ReleasedCollector:
    """One process of the release's operator, which is handed events as a `Collector` is."""

    def __init__(self, program: ReleasedProgram, now: Callable[[], float], listed: Iterable[Json]) -> None:
        self._program, self._now, self._number, self.leading = program, now, next(program.numbers), True
        self._do("start", list(listed))

    def put(self, body: Json) -> None:
        self._do("put", body)

    def delete(self, body: Json) -> None:
        self._do("delete", body)

    def set_reading(self, node: str, index: int, **values: object) -> None:
        self._do("read", [node, index, values])

    def scrape(self, *, gauges: bool, facts: bool) -> str:
        return self._do("scrape", {"gauges": gauges, "facts": facts})

    def _do(self, action: str, argument: object) -> str:
        return self._program.ask(self._number, self._now(), self.leading, action, argument)
