"""Asks a fork server. As a program, it stands in for `gputracker`, so it imports only what is quick to import."""

import json
import os
import select
import socket
import sys
from collections.abc import Sequence

# This variable names the folder of the servers' sockets.
SOCKETS_VARIABLE = "TEST_FORK_SERVERS"


def ask(server: int, request: dict[str, object], streams: Sequence[int] = ()) -> int | None:
    """A request to start a program comes with the file descriptors of its input, its output and its errors."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as replies:
        connection.connect(f"{os.environ[SOCKETS_VARIABLE]}/{server}")
        socket.send_fds(connection, [b" "], streams)
        connection.sendall(f"{json.dumps(request)}\n".encode())
        reply: int | None = json.loads(replies.readline())
    return reply


def start(server: int, command: Sequence[str], environment: dict[str, str], streams: Sequence[int]) -> int:
    """Returns the fork's process ID."""
    program = {"command": command, "environment": environment, "directory": os.path.realpath(".")}
    return ask(server, {"start": program}, streams) or 0


def main() -> None:
    pid = start(0, ["gputracker", *sys.argv[1:]], dict(os.environ), (0, 1, 2))
    select.select([os.pidfd_open(pid)], [], [])
    status = ask(0, {"poll": pid})
    assert status is not None
    sys.exit(status)


if __name__ == "__main__":
    main()
