"""Finds the kubelets that the bundled Prometheus does not scrape, because it cannot verify their certificates."""

from gputracker.ledger.phrases import listed
from gputracker.ledger.readings import TelemetryProblem
from gputracker.telemetry.prometheus import Prometheus, PrometheusError

# The name of the scrape job in the chart's Prometheus.
_JOB = "cadvisor"
_RECHECK_SECONDS = 300


class KubeletCheck:
    def __init__(self, prometheus: Prometheus) -> None:
        self._prometheus = prometheus
        self._problem: TelemetryProblem | None = None
        self._failing, self._checked_at = 0.0, 0.0

    async def problem(self, now: float) -> TelemetryProblem | None:
        """Only the list of targets has the cause of a failed scrape. It is large, so it is not read at every poll."""
        rows = await self._prometheus.instant(f'count(up{{job="{_JOB}"}} == 0)', now)
        failing = rows[0][1] if rows else 0
        if failing != self._failing or now - self._checked_at > _RECHECK_SECONDS:
            self._failing, self._checked_at = failing, now
            self._problem = await self._unverified() if failing else None
        return self._problem

    async def _unverified(self) -> TelemetryProblem | None:
        try:
            errors = await self._prometheus.scrape_errors(_JOB)
        except PrometheusError:  # Stores that only answer queries have no list of targets.
            return None
        # Go's TLS client starts each error about a certificate with this.
        if not (nodes := sorted(instance for instance, error in errors.items() if "x509:" in error)):
            return None
        return TelemetryProblem(
            "KubeletsNotVerified",
            f"Prometheus cannot verify the kubelet's certificate on {listed(nodes)}, so the containers there have no "
            "readings of CPU, memory, disk and network, and get no advice on their requests. Card readings are not "
            "affected. Have the cluster's CA sign those certificates (serverTLSBootstrap), or waive the check with "
            "the chart value telemetry.prometheus.verifyKubelets=false",
        )
