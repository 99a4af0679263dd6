"""Runs one gputracker command to its end, in this process, in a fork, or as the installed program."""

import contextlib
import functools
import gc
import io
import logging
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import typer

from gputracker.cli.main import main
from hack.forked import FORKED_GPUTRACKER
from hack.operator_process import GPUTRACKER

# Typer would build every command anew for each call, which takes longer than most commands do.
_BUILD_COMMANDS_ONCE = functools.cache(typer.main.get_command)


@dataclass
class CommandOutput:
    returncode: int
    out: str
    err: str


def run_program(arguments: Sequence[str], stdin: bytes, environment: Mapping[str, str]) -> CommandOutput:
    """Runs the installed program, with `environment` added to this process's variables."""
    return _run([str(GPUTRACKER), *arguments], stdin, environment)


def run_forked(arguments: Sequence[str], stdin: bytes, environment: Mapping[str, str]) -> CommandOutput:
    """Does what `run_program` does, in a fork of a server that has done the imports."""
    return _run([*FORKED_GPUTRACKER, *arguments], stdin, environment)


def run_in_process(arguments: Sequence[str], stdin: bytes, environment: Mapping[str, str]) -> CommandOutput:
    """Does what `run_program` does, without the second that imports take.

    It does not suit `run` and `agent`, which take over the process's signals and logging.
    """
    stdout, stderr, status = io.BytesIO(), io.BytesIO(), 0
    streams: dict[str, Any] = {
        "stdin": io.TextIOWrapper(io.BytesIO(stdin), "utf-8"),
        "stdout": io.TextIOWrapper(stdout, "utf-8", write_through=True),
        "stderr": io.TextIOWrapper(stderr, "utf-8", "backslashreplace", write_through=True),
    }
    with (
        patch.dict(os.environ, environment),
        patch.multiple(sys, argv=[str(GPUTRACKER), *arguments], excepthook=sys.excepthook, **streams),
        patch.object(typer.main, "get_command", _BUILD_COMMANDS_ONCE),
        _diagnostics_on_stderr(),
        _interpreter_settings_restored(),
    ):
        try:
            main()
        except SystemExit as ended:
            status = int(ended.code or 0)
    return CommandOutput(status, stdout.getvalue().decode(), stderr.getvalue().decode())


def _run(command: Sequence[str], stdin: bytes, environment: Mapping[str, str]) -> CommandOutput:
    done = subprocess.run(command, input=stdin, capture_output=True, env={**os.environ, **environment}, timeout=120)
    return CommandOutput(done.returncode, done.stdout.decode(), done.stderr.decode())


@contextlib.contextmanager
def _diagnostics_on_stderr() -> Iterator[None]:
    """Sends log records and warnings to stderr, where a user would see them. Otherwise pytest would capture them."""
    with patch.object(logging.root, "handlers", []), warnings.catch_warnings(record=True) as raised:
        for hidden_by_default in (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning):
            warnings.simplefilter("ignore", hidden_by_default)
        yield
    for warning in raised:
        sys.stderr.write(warnings.formatwarning(warning.message, warning.category, warning.filename, warning.lineno))


@contextlib.contextmanager
def _interpreter_settings_restored() -> Iterator[None]:
    """Undoes what a command does to the interpreter: it raises the recursion limit and stops garbage collection."""
    recursion_limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
    try:
        yield
    finally:
        sys.setrecursionlimit(recursion_limit)
        gc.set_threshold(*thresholds)
        gc.enable()
