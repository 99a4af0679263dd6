"""Starts and stops the programs of a local cluster. None of them outlives the process that started it."""

import ctypes
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import httpx

_Value = TypeVar("_Value")
_PR_SET_PDEATHSIG = 1
_PORTS = random.SystemRandom()
# A chosen port is claimed by binding the UDP port of the same number, so that no other process chooses it too.
_CLAIMS: deque[socket.socket] = deque()
_MOST_CLAIMS = 100
_LONGEST_REST_SECONDS = 1


def free_port() -> int:
    """Returns an unused port below the kernel's range for clients, so that no client takes it before its server."""
    while True:
        port, claim = _PORTS.randrange(15000, 32000), socket.socket(type=socket.SOCK_DGRAM)
        with socket.socket() as probe:
            try:
                claim.bind(("127.0.0.1", port))
                probe.bind(("127.0.0.1", port))
            except OSError:
                claim.close()
                continue
        _CLAIMS.append(claim)
        if len(_CLAIMS) > _MOST_CLAIMS:
            _CLAIMS.popleft().close()
        return port


def plain_http_client(url: str, timeout: float = 60) -> httpx.Client:
    """Returns a client that trusts no certificate. Loading the usual ones costs more than most tests' requests."""
    no_authorities = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.Client(base_url=url, timeout=timeout, verify=no_authorities, trust_env=False)


def wait_for(look: Callable[[], _Value | None], what: str = "", seconds: float = 30, pause: float = 0.03) -> _Value:
    """Polls `look` and returns its first true value. An exception from it is raised only after the deadline."""
    deadline = time.monotonic() + seconds
    while True:
        cpu_before = time.thread_time()
        try:
            if value := look():
                return value
            error: Exception = TimeoutError(f"not within {seconds} s: {what or look}")
        except Exception as raised:
            error = raised
        if (seconds_left := deadline - time.monotonic()) < 0:
            raise error
        # A long wait or a costly look polls less often, which leaves the CPU to the program that it waits for.
        rest = max(pause, (seconds - seconds_left) / 100, 20 * (time.thread_time() - cpu_before))
        time.sleep(min(rest, _LONGEST_REST_SECONDS, seconds_left))


class Child(Protocol):
    pid: int

    def poll(self) -> int | None: ...
    def send_signal(self, number: int, /) -> None: ...
    def wait(self, timeout: float) -> int: ...


def execute(command: Sequence[str], log: Path, environment: Mapping[str, str]) -> Child:
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            env=environment,
            # Ctrl-C reaches only this process, which stops its children in order. If it is killed, the kernel does.
            start_new_session=True,
            preexec_fn=prctl and (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)),
        )


class Process:
    def __init__(
        self,
        command: Sequence[object],
        log: Path,
        environment: Mapping[str, str] | None = None,
        launch: Callable[[Sequence[str], Path, Mapping[str, str]], Child] = execute,
    ) -> None:
        self.log = log
        self._child = launch([str(part) for part in command], log, {**os.environ, **(environment or {})})
        self.pid = self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def stop(self, number: int = signal.SIGKILL) -> int:
        self._child.send_signal(number)
        return self._child.wait(15)

    def output(self) -> str:
        return self.log.read_text(errors="replace")
