"""Runs the operator in a process of its own."""

import functools
import signal
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from hack.forked import ForkedProgram
from hack.processes import Process, execute, free_port, plain_http_client, wait_for

GPUTRACKER = Path(sys.executable).with_name("gputracker")
_LEDGER_SERIES = (
    "gputracker_waiting_",
    "gputracker_node_",
    "gputracker_namespace_",
    "gputracker_workload_",
    "gputracker_ledger_",
)


class OperatorProcess(Process):
    def __init__(
        self, kubeconfig: Path, log: Path, *flags: object, program: Path | None = GPUTRACKER, fork_server: int = 0
    ) -> None:
        """With `program` None, the operator is forked from the server of that number, which has already imported it."""
        self.forked = program is None
        port = free_port()
        self.probes = plain_http_client(f"http://127.0.0.1:{port}")
        ports = (str(flag).removeprefix("--api-port=") for flag in flags if str(flag).startswith("--api-port="))
        self.api_url = next((f"http://127.0.0.1:{api_port}" for api_port in ports), None)
        command = [program or GPUTRACKER, "run", *flags, f"--metrics-port={port}"]
        launch = functools.partial(ForkedProgram, server=fork_server) if self.forked else execute
        super().__init__(command, log, {"KUBECONFIG": str(kubeconfig)}, launch)

    def is_ready(self) -> bool:
        return self.probes.get("/readyz").is_success

    def wait_ready(self, seconds: float = 60) -> None:
        wait_for(lambda: not self.running or self.is_ready(), "the operator to be ready", seconds, pause=0.1)
        if not self.running:
            raise RuntimeError(f"the operator has ended: {self.output()}")

    def wait_idle(self, seconds: float = 60) -> None:
        self.wait_ready(seconds)
        wait_for(lambda: self.metric("gputracker_queue_depth") == 0, "an empty queue", seconds, pause=0.1)

    def metric(self, name: str, token: str | None = None, **labels: str) -> float | None:
        """Returns the sum of the series that have these labels, or None if there is no such series.

        A series that names a tenant needs `token`.
        """
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        text = self.probes.get("/metrics", params={"ledger": name.startswith(_LEDGER_SERIES)}, headers=headers).text
        lines = "\n".join(line for line in text.splitlines() if line.startswith(name))
        samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
        values = [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def terminate(self) -> int:
        return self.stop(signal.SIGTERM)
