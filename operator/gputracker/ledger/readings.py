"""The newest readings of a node and its cards. Whatever no exporter reports is None."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gputracker.ledger.inventory import Card
from gputracker.ledger.records import PodKey

# The temperature limit that is assumed if an exporter reports none, as dcgm-exporter does by default.
USUAL_LIMIT_CELSIUS = 90.0


class Sign(NamedTuple):
    """A fault signal that an exporter reports."""

    signal: str
    # For an Xid, the Unix times of the first and the last sample that were read of it.
    first: int | None = None
    last: int | None = None


@dataclass(slots=True)
class CardReading:
    """The readings of one card. A poll fills in the fields query by query, and nothing changes them afterwards."""

    # The driver's index of the card.
    index: int
    uuid: str | None = None
    model: str | None = None
    # The total includes the memory that the driver reserves, which is neither used nor free.
    vram_bytes: int | None = None
    vram_used_bytes: int | None = None
    vram_free_bytes: int | None = None
    # The card's load, from 0 to 1.
    utilization: float | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    voltage_volts: float | None = None
    temperature_celsius: float | None = None
    # The temperature at which the card begins to throttle.
    temperature_limit_celsius: float | None = None
    driver_version: str | None = None
    cuda_version: str | None = None
    compute_capability: str | None = None
    serial: str | None = None
    pci_address: str | None = None
    # When (Unix time) an exporter last reported a real value for the card. A lost card has no real values.
    seen_at: float = 0
    # The fault signals that exporters report, sorted.
    signs: tuple[Sign, ...] = ()
    # The signals that an exporter checks for and reports as absent.
    denied: tuple[str, ...] = ()
    # The pods that the kubelet gave the card or a part of it, sorted.
    holders: tuple[PodKey, ...] = ()

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(sign.signal for sign in self.signs) if self.signs else ()

    @property
    def hot_celsius(self) -> float:
        return self.temperature_limit_celsius or USUAL_LIMIT_CELSIUS

    @property
    def overheated(self) -> bool:
        return self.temperature_celsius is not None and self.temperature_celsius >= self.hot_celsius

    @property
    def vram_used_ratio(self) -> float | None:
        whole = self.vram_seen_bytes
        return self.vram_used_bytes / whole if whole and self.vram_used_bytes is not None else None

    @property
    def vram_seen_bytes(self) -> int | None:
        if self.vram_bytes or self.vram_used_bytes is None or self.vram_free_bytes is None:
            return self.vram_bytes
        return self.vram_used_bytes + self.vram_free_bytes


@dataclass(frozen=True, slots=True)
class AgentState:
    state: str
    version: str | None = None
    # When the agent was last heard from, in Unix time.
    heartbeat: float | None = None
    # The agent's message about what it cannot read.
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class NodeReading:
    # The cards' readings, by the driver's index.
    cards: Mapping[int, CardReading] = field(default_factory=dict)
    agent: AgentState | None = None
    cpu_model: str | None = None
    memory_bytes: int | None = None
    # The size of the node's largest file system.
    disk_bytes: int | None = None
    # The port on which the agent listens.
    port: int | None = None

    @property
    def stable_values(self) -> tuple[object, ...]:
        """Returns the values that change rarely, such as serial numbers. If they change, the node is recounted."""
        cards = {
            index: (gpu.uuid, gpu.model, gpu.vram_bytes, gpu.signals, gpu.holders, gpu.driver_version, gpu.overheated)
            for index, gpu in self.cards.items()
        }
        measured = {index for index, card in self.cards.items() if card.temperature_celsius is not None}
        return cards, measured, self.agent and (self.agent.state, self.agent.version, self.agent.problem)


@dataclass(frozen=True, slots=True)
class TelemetryProblem:
    """Why readings are missing."""

    reason: Literal["PrometheusUnavailable", "NoSeries", "SeveralClusters", "KubeletsNotVerified"]
    message: str

    @property
    def leaves_card_readings(self) -> bool:
        return self.reason == "KubeletsNotVerified"


def reading_of(index: int, card: Card, reading: NodeReading | None) -> CardReading | None:
    """Returns the card's reading, matched by UUID if both have one, or else by index."""
    if reading is None:
        return None
    at_index = reading.cards.get(index)
    if card.uuid is None or (at_index is not None and at_index.uuid in (card.uuid, None)):
        return at_index
    return next((candidate for candidate in reading.cards.values() if candidate.uuid == card.uuid), None)
