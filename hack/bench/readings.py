"""A Prometheus that scrapes the operator's whole /metrics, and dcgm-exporter's series for every card of the fleet."""

import random
import threading
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from hack.bench.fleet import CARDS_PER_NODE, Fleet, node_name
from hack.exporter import Sample, dcgm_card, dcgm_samples
from hack.operator_process import OperatorProcess
from hack.processes import free_port, wait_for
from hack.prometheus import PrometheusProcess

# As in the chart's ServiceMonitor.
_SCRAPE_SECONDS = 15
# Prometheus spreads its targets over the interval, so one target for all would come as a single burst.
_NODES_PER_TARGET = 50


class Readings:
    def __init__(self, directory: Path, fleet: Fleet) -> None:
        # While this is set, every reading differs from one scrape to the next.
        self.moving = False
        firsts = range(0, fleet.nodes, _NODES_PER_TARGET)
        pages = {f"/{first}": [_page(fleet, first, seed) for seed in range(2)] for first in firsts}
        scrapes, readings = Counter[str](), self

        class Exporters(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                scrapes[self.path] += readings.moving
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(pages[self.path][scrapes[self.path] % 2])

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port := free_port()), Exporters)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._prometheus = PrometheusProcess(directory, _SCRAPE_SECONDS)
        self.url = self._prometheus.url
        targets = [
            {"targets": [f"127.0.0.1:{port}"], "labels": {"__metrics_path__": path, "instance": path}} for path in pages
        ]
        self._prometheus.scrape("dcgm", port, static_configs=targets)
        cards = fleet.nodes * CARDS_PER_NODE
        wait_for(lambda: self.value("count(DCGM_FI_DEV_GPU_TEMP)") == cards, "a reading of each card", 300)

    def scrape(self, job: str, operator: OperatorProcess, token: str | None) -> None:
        self._prometheus.scrape(job, operator.probes.base_url.port or 0, token=token)

    def value(self, query: str) -> float:
        (row,) = self._prometheus.query(query)
        return float(row["value"][1])

    def stop(self) -> None:
        self._prometheus.stop()
        self._server.shutdown()
        self._server.server_close()


def _page(fleet: Fleet, first: int, seed: int) -> bytes:
    chance = random.Random(f"{first}/{seed}")
    numbers = range(first, min(fleet.nodes, first + _NODES_PER_TARGET))
    samples = (sample for number in numbers for sample in _samples(fleet, number, chance))
    return "".join(sorted(map(_line, samples))).encode()


def _samples(fleet: Fleet, number: int, chance: random.Random) -> Iterator[Sample]:
    holders = dict(enumerate(fleet.holders[number]))
    for index in range(CARDS_PER_NODE):
        load = chance.random() if index in holders else 0
        held = {"namespace": holders[index][0], "pod": holders[index][1]} if index in holders else {}
        yield from dcgm_samples(
            dcgm_card(node_name(number), index, "NVIDIA A100-SXM4-80GB", **held),
            GPU_UTIL=round(100 * load),
            FB_USED=round(81000 * load),
            FB_FREE=81000 - round(81000 * load),
            GPU_TEMP=round(34 + 42 * load),
            POWER_USAGE=round(60 + 330 * load, 3),
        )


def _line(sample: Sample) -> str:
    name, labels, value = sample
    pairs = ",".join(f'{key}="{text}"' for key, text in labels.items())
    return f"{name}{{{pairs}}} {value}\n"
