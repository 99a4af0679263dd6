"""Explains why a Prometheus that answers has no reading of any card, and how to fix that."""

from collections.abc import Callable, Mapping

from gputracker.ledger.readings import NodeReading
from gputracker.telemetry.card_queries import IDENTITY, fresh
from gputracker.telemetry.nodes import for_all
from gputracker.telemetry.prometheus import Prometheus

_NO_SERIES = (
    "Prometheus answers, but has no series of our agent or of dcgm-exporter. It must scrape one of them: "
    "set serviceMonitor.enabled, and give serviceMonitor.labels the labels that your Prometheus selects by "
    "(for kube-prometheus-stack, `release` with the name of its Helm release)"
)
_NO_EXPORTER = (
    "Prometheus scrapes the operator, but has no series of our agent or of dcgm-exporter. Set telemetry.enabled "
    "and see that the agent runs, or have dcgm-exporter scraped: its ServiceMonitor may lack the `release` label"
)
_OTHER_NODES = (
    "Prometheus has series of cards, but none names a node of this cluster in `node`, `Hostname` or `instance`. "
    "Check its address, or relabel the exporter's series with the node's name"
)
_BLIND_AGENTS = "the agents are scraped, but read no card. The GPUNodes' status.hypervisorStatus may say why"


async def why_no_readings(
    prometheus: Prometheus, readings: Mapping[str, NodeReading], now: float, has_cards: Callable[[], bool]
) -> str | None:
    """Returns None if there are readings, or if the operator is scraped and the cluster has no card."""
    if any(reading.cards for reading in readings.values()):
        return None
    scraped = bool(await prometheus.instant(f"count({fresh('gputracker_state_fresh')})", now))
    if scraped and not has_cards():
        return None
    if any(reading.agent for reading in readings.values()):
        return _BLIND_AGENTS
    if await prometheus.instant(f"count({for_all(IDENTITY)})", now):
        return _OTHER_NODES
    if prometheus.selector and not scraped:
        return f"Prometheus has no series of cards, or of the operator, with {prometheus.selector}. Check the selector"
    return _NO_EXPORTER if scraped else _NO_SERIES
