"""The newest readings of a node and its cards. Whatever no exporter reports is None."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gputracker.ledger.inventory import Card
from gputracker.ledger.records import PodKey

# For an exporter that does not give the card's own limit, as dcgm-exporter by default.
USUAL_LIMIT_CELSIUS = 90.0


class Sign(NamedTuple):
    """An exporter shows one of the signals of a fault."""

    signal: str
    # For an Xid, the Unix times of the first and the last sample that were read of it.
    first: int | None = None
    last: int | None = None


@dataclass(slots=True)
class CardReading:
    """A poll fills it in, query by query. Nothing changes it afterwards."""

    # The driver's index of the card.
    index: int
    uuid: str | None = None
    model: str | None = None
    # What the driver reserves is part of the whole, but neither used nor free.
    vram_bytes: int | None = None
    vram_used_bytes: int | None = None
    vram_free_bytes: int | None = None
    # From 0 to 1.
    utilization: float | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    voltage_volts: float | None = None
    temperature_celsius: float | None = None
    # Where the card begins to slow itself down.
    temperature_limit_celsius: float | None = None
    driver_version: str | None = None
    cuda_version: str | None = None
    compute_capability: str | None = None
    serial: str | None = None
    pci_address: str | None = None
    # When an exporter last had a real value of the card, which it has not of a lost one. Unix time.
    seen_at: float = 0
    # Sorted.
    signs: tuple[Sign, ...] = ()
    # The signals that an exporter would show, and says that the card does not have.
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
    # Unix time.
    heartbeat: float | None = None
    # What it cannot read, in its own words.
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class NodeReading:
    # By the driver's index.
    cards: Mapping[int, CardReading] = field(default_factory=dict)
    agent: AgentState | None = None
    cpu_model: str | None = None
    memory_bytes: int | None = None
    # The size of its largest file system.
    disk_bytes: int | None = None
    # Where the agent listens.
    port: int | None = None

    @property
    def facts(self) -> tuple[object, ...]:
        """What the account and the statuses depend on, as against what moves with every reading."""
        cards = {
            index: (c.uuid, c.model, c.vram_bytes, c.signals, c.holders, c.driver_version, c.overheated)
            for index, c in self.cards.items()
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
    """The reading of this card: by UUID where both sides know one, else by index."""
    if reading is None:
        return None
    at_index = reading.cards.get(index)
    if card.uuid is None or (at_index is not None and at_index.uuid in (card.uuid, None)):
        return at_index
    return next((found for found in reading.cards.values() if found.uuid == card.uuid), None)
