"""Imports gputracker once, and forks it on request. `hack.forked` starts this program, with a socket as its input."""

import contextlib
import ctypes
import functools
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

_PR_SET_PDEATHSIG = 1
# What `gputracker run` imports besides the modules of the command line, with the API and the history.
_PRELOADED = ("gputracker.api.app", "gputracker.history.recording.keeper", "alembic.command")


def main() -> None:
    _end_with_parent()
    with socket.socket(fileno=os.dup(0)) as listener:
        select.select([listener], [], [])
        run_gputracker = _import_gputracker()
        while not (program := _answer(listener)):
            pass
    _become(**program)
    run_gputracker()


def _import_gputracker() -> Callable[[], None]:
    gc.disable()
    import typer

    from gputracker import cli
    from gputracker.cli import main as command_line

    command_modules = (module.name for module in pkgutil.iter_modules(cli.__path__, f"{cli.__name__}."))
    for name in (*command_modules, *_PRELOADED):
        importlib.import_module(name)
    typer.main.get_command = functools.cache(typer.main.get_command)
    typer.main.get_command(command_line.app)
    # A fork that looked for garbage among the inherited objects would copy every page of them.
    gc.freeze()
    gc.enable()
    return command_line.main


def _answer(listener: socket.socket) -> dict[str, Any] | None:
    """Answers one request. In a new fork, it returns what that fork is to run."""
    connection, _ = listener.accept()
    streams: list[int] = []
    # A test that times out hangs up in the middle of its request, and the other tests still need this server.
    with connection, connection.makefile() as requests, contextlib.suppress(OSError, json.JSONDecodeError):
        _, streams, _, _ = socket.recv_fds(connection, 1, 3)
        request = json.loads(requests.readline())
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            reply = os.waitstatus_to_exitcode(status) if ended else None
        elif not (reply := os.fork()):
            return dict(request["start"], streams=streams)
        connection.sendall(f"{json.dumps(reply)}\n".encode())
    for stream in streams:
        os.close(stream)
    return None


def _become(command: list[str], streams: list[int], environment: dict[str, str], directory: str) -> None:
    """Gives the fork what `hack.processes.execute` gives a new program."""
    os.setsid()
    _end_with_parent()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    main()
