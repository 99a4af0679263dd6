"""Puts the agent's sources together and serves them."""

import logging
import signal
import threading
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry, start_http_server

from gputracker.agent.amdgpu import amd_cards
from gputracker.agent.collector import AgentCollector
from gputracker.agent.host import SampleSource, disk_sources, host_sources
from gputracker.agent.nvidia_host import NvidiaHost
from gputracker.agent.nvml import IXML_LIBRARY, Nvml
from gputracker.agent.pod_resources import held_devices
from gputracker.ledger.errors import UserError

_KUBELET_SOCKET = "var/lib/kubelet/pod-resources/kubelet.sock"

log = logging.getLogger(__name__)


def serve(
    host: str, port: int, node: str, root: Path, socket: Path | None, seconds: float, *, exit_for_driver: bool = False
) -> None:
    """Serves the agent's metrics until SIGTERM or Ctrl-C."""
    if not (root / "proc/stat").exists():
        raise UserError(f"--host-root {root} has no proc/stat: mount the host's root there, with its submounts")
    stop = threading.Event()

    def driver_came() -> None:
        if exit_for_driver:
            log.warning("exiting, so that the next container is given the driver that the host now has")
            stop.set()

    fixed: dict[str, SampleSource] = {
        "nvidia": NvidiaHost(Nvml("nvidia", None, seconds), root, driver_came),
        "iluvatar": Nvml("iluvatar", IXML_LIBRARY, seconds),
        "pod_resources": partial(held_devices, socket or root / _KUBELET_SOCKET, root / "sys", seconds),
        **host_sources(root),
    }
    registry = CollectorRegistry(auto_describe=False)
    registry.register(AgentCollector(node, lambda: fixed | amd_cards(root / "sys") | disk_sources(root), seconds))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise UserError(f"cannot serve on {host}:{port}: {error.strerror}") from None
    log.info("serving", extra={"node": node, "port": port})
    stop.wait()
