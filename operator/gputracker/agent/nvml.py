"""Reads cards through NVML or a compatible library."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gputracker.agent.samples import Sample, SourceError

# Iluvatar's ixML has NVML's functions: https://github.com/Syllo/nvtop#iluvatar-corex
IXML_LIBRARY = Path("/usr/local/corex/lib64/libixml.so")


class Nvml:
    def __init__(self, vendor: str, library: Path | None, seconds: float) -> None:
        """If `library` is None, NVIDIA's library is loaded from the default search path."""
        self._vendor, self._library, self._seconds = vendor, library, seconds
        # The last identity labels of each card, because a lost card no longer reports them.
        self._identities: dict[int, dict[str, str]] = {}

    def __call__(self) -> Iterator[Sample]:
        if self._library and not self._library.exists():
            raise SourceError("absent", f"there is no {self._library}")
        lines, problem = self._probe()
        identities: defaultdict[int, dict[str, str]] = defaultdict(dict)
        for index, name, _, labels in lines:
            identities[index].update(labels if name == "info" else {})
        for index, identity in identities.items():
            if "uuid" in identity or index not in self._identities:
                self._identities[index] = identity
            yield Sample("card_info", 1, {"index": str(index), "vendor": self._vendor, **self._identities[index]})
        for index, name, value, labels in lines:
            if name != "info":
                yield Sample(f"card_{name}", value, {"index": str(index), **labels})
        if problem:
            raise problem

    def _probe(self) -> tuple[list[tuple[int, str, float, dict[str, str]]], SourceError | None]:
        command = [
            sys.executable,
            "-m",
            "gputracker.agent.nvml_probe",
            str(self._library or ""),
            str(self._seconds * 0.6),
        ]
        problem = None
        try:
            process = subprocess.run(command, capture_output=True, timeout=self._seconds * 0.9, check=False)
            output = process.stdout
            if process.returncode:
                last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                problem = SourceError("error", f"the reading ended with status {process.returncode}: {last_line}")
        except subprocess.TimeoutExpired as timeout:
            output, problem = timeout.stdout or b"", SourceError("timeout", "the driver does not answer")
        lines = [json.loads(line) for line in output.splitlines() if line.startswith(b'["')]
        problem = next((SourceError(*line[1:]) for line in lines if line[0] == "problem"), problem)
        return [tuple(line[1:]) for line in lines if line[0] == "sample"], problem
