"""Starts gputracker by forking a server that has already imported it, which saves most of the CPU time of a start."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unittest.mock import patch

from hack import REPOSITORY, fork_client
from hack.processes import wait_for

# The forks of one server share its hash seed, so there are several servers.
FORK_SERVERS = 4
# This command does what `gputracker` does, with its arguments, variables, folder, streams and exit status.
FORKED_GPUTRACKER = (sys.executable, "-I", "-S", fork_client.__file__)


@contextlib.contextmanager
def fork_servers() -> Iterator[None]:
    """Runs the servers for this process and for those that it starts. A server imports nothing until it is asked."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="forks-"))
        for number in range(FORK_SERVERS):
            with socket.create_server(f"{folder}/{number}", family=socket.AF_UNIX) as listener:
                command = [sys.executable, "-m", "hack.fork_server"]
                server = subprocess.Popen(command, stdin=listener.fileno(), cwd=REPOSITORY, start_new_session=True)
            stack.enter_context(server)
            stack.callback(server.kill)
        stack.enter_context(patch.dict(os.environ, {fork_client.SOCKETS_VARIABLE: folder}))
        yield


class ForkedProgram:
    """A process that runs gputracker's `main`, with the methods of `subprocess.Popen` that `Process` calls."""

    def __init__(self, command: Sequence[str], log: Path, environment: Mapping[str, str], server: int = 0) -> None:
        self._server = server
        self._status: int | None = None
        with Path(os.devnull).open("rb") as nothing, log.open("ab") as output:
            streams = nothing.fileno(), output.fileno(), output.fileno()
            self.pid = fork_client.start(server, command, dict(environment), streams)

    def poll(self) -> int | None:
        if self._status is None:
            self._status = fork_client.ask(self._server, {"poll": self.pid})
        return self._status

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout: float) -> int:
        wait_for(lambda: self.poll() is not None, "gputracker to end", timeout, pause=0.01)
        assert self._status is not None
        return self._status
