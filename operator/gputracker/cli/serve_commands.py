"""The commands that run in a cluster, and the one that prints its CRDs."""

import enum
import os
import socket
from pathlib import Path
from typing import Annotated

from gputracker.cli import options as o
from gputracker.cli.flag_groups import with_prometheus
from gputracker.cli.options import LogLevel, flag
from gputracker.telemetry.access import PrometheusAccess

_PORT = {"min": 0, "max": 65535}
_EVERY_ADDRESS = "::"


class ProvisionerChoice(enum.StrEnum):
    KARPENTER = "karpenter"


@with_prometheus
def run(
    access: PrometheusAccess,
    namespace: Annotated[
        str | None, flag("namespace", "For GPU objects and the Lease. Default: our own.", "-n")
    ] = None,
    node_selector: Annotated[str, flag("node-selector", "The nodes of the default tracker.")] = "node-type=gpu-node",
    metrics_port: Annotated[int, flag("metrics-port", "For /metrics, /healthz and /readyz.", **_PORT)] = 8080,
    metrics_host: Annotated[str | None, flag("metrics-host", "Default: every address in a pod, else loopback.")] = None,
    leader_elect: Annotated[bool, flag("leader-elect", "Write only while holding the Lease.")] = False,
    legacy_tracker: Annotated[bool, flag("legacy-tracker", "Keep the old operator's habits.")] = False,
    no_gpu_objects: Annotated[bool, flag("no-gpu-objects", "Make no GPU objects, and delete those made.")] = False,
    provisioner: Annotated[
        ProvisionerChoice | None, flag("provisioner", "Gets machines for GPUNodes.", case_sensitive=False)
    ] = None,
    api_port: Annotated[int | None, flag("api-port", "Serve the REST API and the web page.", **_PORT)] = None,
    api_host: Annotated[
        str, flag("api-host", "`::` is every address. Off loopback it needs TLS, or --api-insecure.")
    ] = "127.0.0.1",
    api_tls_cert: Annotated[Path | None, flag("api-tls-cert", "The API's certificate.")] = None,
    api_tls_key: Annotated[Path | None, flag("api-tls-key", "Its private key.")] = None,
    api_insecure: Annotated[bool, flag("api-insecure", "Take tokens in clear text off loopback.")] = False,
    api_anonymous_read: Annotated[bool, flag("api-anonymous-read", "Let anyone read, with no token.")] = False,
    reading_writes: Annotated[float, flag("reading-writes", "Writes a second for readings, in all.", min=0.01)] = 2,
    resync: Annotated[float, flag("resync-seconds", "How often everything is checked afresh.", min=1)] = 600,
    kubeconfig: o.Kubeconfig = None,
    context: o.Context = None,
    config: o.Config = None,
    level: o.Level = LogLevel.INFO,
) -> int:
    """The operator: keeps GPUTracker, GPUNode and GPU objects current."""
    from gputracker.cli import config_file, logs, running
    from gputracker.clock import Clock
    from gputracker.cluster.client import Client
    from gputracker.cluster.credentials import load_credentials
    from gputracker.controller.options import Options
    from gputracker.telemetry.prometheus import Prometheus

    running.check_selector(node_selector)
    if api_port is not None:
        running.check_exposure(api_host, api_tls_cert, api_tls_key, insecure=api_insecure)
    logs.log_as_json(level)
    settings, clock = config_file.read_settings(config), Clock()
    client = Client(lambda: load_credentials(kubeconfig, context), clock)
    if not metrics_host:
        metrics_host = _EVERY_ADDRESS if "KUBERNETES_SERVICE_HOST" in os.environ else "127.0.0.1"
    options = Options(
        namespace=(namespace or client.credentials.namespace).strip(),
        node_selector=node_selector.strip(),
        leader_elect=leader_elect,
        legacy_tracker=legacy_tracker,
        gpu_objects=not no_gpu_objects,
        provision=provisioner is not None,
        reading_writes_per_second=reading_writes,
        with_readings=bool(access.url),
        resync_seconds=resync,
    )
    # To asyncio, `::` means IPv6 alone, and no address means all of them.
    probes = "" if metrics_host == _EVERY_ADDRESS else metrics_host, metrics_port
    api_host = _available(api_host)
    api = None if api_port is None else running.Api(api_host, api_port, api_tls_cert, api_tls_key, api_anonymous_read)
    prometheus = Prometheus(access) if access.url else None
    return running.run_operator(client, prometheus, settings, options, probes, api, clock)


def agent(
    port: Annotated[int, flag("port", "For /metrics.", **_PORT)] = 23980,
    host: Annotated[str, flag("host", "The address to listen on; `::` is every one.")] = "127.0.0.1",
    node_name: Annotated[str | None, flag("node-name", "The Node's name. Default: the host's.")] = None,
    host_root: Annotated[Path, flag("host-root", "Where the host's root is mounted.")] = Path("/"),
    pod_resources: Annotated[
        Path | None, flag("pod-resources-socket", "Default: the kubelet's, under the host's root.")
    ] = None,
    read_timeout: Annotated[float, flag("read-timeout", "Seconds that a scrape waits for readings.", min=0.5)] = 5,
    exit_for_driver: Annotated[
        bool, flag("exit-for-driver", "In a container: exit when a driver has come that only a new one can read.")
    ] = False,
    level: o.Level = LogLevel.INFO,
) -> None:
    """The exporter for one node: its cards, its host, and who holds which card."""
    import platform

    from gputracker.agent.server import serve
    from gputracker.cli import logs

    logs.log_as_json(level)
    node = node_name or platform.node().lower()
    serve(_available(host), port, node, host_root, pod_resources, read_timeout, exit_for_driver=exit_for_driver)


def crds() -> None:
    """Prints the three CustomResourceDefinitions."""
    import json

    import yaml

    from gputracker.resources.crds import custom_resource_definitions

    print(yaml.safe_dump_all(json.loads(json.dumps(custom_resource_definitions())), sort_keys=False, width=110), end="")


def _available(host: str) -> str:
    """On a kernel without IPv6, every address is every IPv4 address."""
    return "0.0.0.0" if host == _EVERY_ADDRESS and not socket.has_dualstack_ipv6() else host


COMMANDS = (run, agent, crds)
