"""Starts gputracker by forking a server that has already imported it, which saves most of the CPU time of a start."""

import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload([__name__, "gputracker.cli.main", "gputracker.cli.running", "gputracker.api.app"])


class ForkedProgram:
    """A process that runs gputracker's `main`, with the methods of `subprocess.Popen` that `Process` calls."""

    def __init__(self, command: Sequence[str], log: Path, environment: Mapping[str, str]) -> None:
        log.touch()
        self._process = _FORK_SERVER.Process(target=_run_main, args=(command, log, environment), daemon=True)
        self._process.start()
        self.pid: int = self._process.pid or 0

    def poll(self) -> int | None:
        return self._process.exitcode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout: float) -> int:
        self._process.join(timeout)
        if (status := self.poll()) is None:
            raise subprocess.TimeoutExpired("gputracker", timeout)
        return status


def _run_main(command: Sequence[str], log: Path, environment: Mapping[str, str]) -> None:
    from gputracker.cli.main import main

    os.setsid()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = list(command)
    main()


def _exit_with_parent() -> None:
    """The kernel's parent-death signal would follow the fork server, which lives as long as any of its children."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
