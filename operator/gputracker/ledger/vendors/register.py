"""Reads a register: the annotation in which HAMi's device plugins, and Volcano's, list a node's cards.

https://github.com/Project-HAMi/HAMi/blob/master/pkg/device/devices.go
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, Card, Inventory
from gputracker.ledger.sizes import MAX_CARD_BYTES, MIB
from gputracker.ledger.vendors.labels import UNREADABLE_JSON, Description, ceiling, even_unit
from gputracker.ledger.vendors.scheme import DiscoveryInput, Names

ALL_CORES = 100
_LONGEST_NAME = 100


class RegisteredDevice(NamedTuple):
    uuid: str
    slots: str
    memory: str
    cores: str
    kind: str
    health: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    """The annotation keys, resource names and formats that one device plugin with a register uses."""

    name: str
    sharing: str
    vendor: str
    registers: tuple[str, ...]
    allocations: tuple[str, ...]
    # The resources for the number of cards that a container requests, and for its memory and cores on each.
    count: str
    memory: str
    cores: str
    memory_percent: str | None = None
    # Other names for `count`, and other resources that only the plugin's scheduler evaluates.
    other_counts: Names | None = None
    other_sizes: tuple[str, ...] = ()
    # Reads the fields of one card, where the register is not JSON.
    entry: Callable[[list[str]], RegisteredDevice]
    describe: Callable[[DiscoveryInput], Description] | None = None
    # The plugin's resource is often renamed, so the register counts even if the node offers none of the usual names.
    renamed: bool = False
    # A pod's cores are a percentage, whatever number the register has.
    cores_in_percent: bool = False
    # Every figure of memory may have been divided by a factor that only the plugin's configuration has.
    scaled_memory: bool = False

    def counts(self, resource: str) -> bool:
        return resource == self.count or bool(self.other_counts and self.other_counts(resource))


def discover(dialect: Dialect, facts: DiscoveryInput) -> Inventory | None:
    node = facts.node
    key = next((key for key in dialect.registers if node.annotations.get(key, "").strip()), None)
    if key is None:
        return None
    resources = [name for name in node.capacity if dialect.counts(name)]
    capacity = sum(node.capacity[name] for name in resources)
    # The annotation outlives its plugin.
    if not capacity and not dialect.renamed:
        return None
    try:
        cards = [_build_card(dialect, entry) for entry in _parse_entries(dialect, node.annotations[key].strip())]
    except UNREADABLE_JSON:
        return Inventory(unreadable=f"Annotation {key} cannot be read.")
    if not cards:
        return None
    labels = dialect.describe(facts) if dialect.describe else Description(Card())
    slots = sum(card.slots or 0 for card in cards)
    if labels.count == capacity == len(cards) < slots:
        return Inventory(doubts=(f"Annotation {key} is ignored: the capacity is that of whole cards.",))

    # Under another name, the plugin's resource has one unit for each slot.
    offering = resources or [name for name, amount in node.capacity.items() if "/" in name and amount == slots]
    working = sum(max(0, node.allocatable.get(name, 0)) for name in offering)
    one_model = len({card.model for card in cards}) == 1
    labelled = labels.card if one_model else Card()
    cards = [_complete_card(card, labelled, dialect, facts, stopped=not working) for card in cards]
    # The kubelet learns of a failure before the register is rewritten, but does not report which card failed.
    healthy_slots = sum(card.slots or 0 for card in cards if not card.failed)
    is_outdated = len(offering) == 1 and capacity == slots and 0 < working < healthy_slots
    units = [even_unit(offering[0], range(len(cards)), ceiling(slots, len(cards)))] if is_outdated else []
    if one_model and labels.count and labels.count > len(cards):
        doubt = (
            f"Annotation {key} lists {len(cards)} of {labels.count} cards: the others have failed, or are filtered out."
        )
        cards += [replace(cards[0], uuid=None, failed=True)] * (labels.count - len(cards))
        labels = replace(labels, rest=replace(labels.rest, doubts=(*labels.rest.doubts, doubt)))
    evidence = ("register", "capacity") if capacity or not resources else ("register",)
    return labels.inventory(cards, units, dialect.sharing, evidence)


def figure(text: str) -> int:
    """Parses a number of MiB, cores or slots. Raises ValueError if no card has that much."""
    if not 0 <= (number := int(text)) <= MAX_CARD_BYTES // MIB:
        raise ValueError("no card has that much")
    return number


def _parse_entries(dialect: Dialect, text: str) -> list[RegisteredDevice]:
    if text.startswith("["):
        # Go leaves out every field that is 0 or false.
        listed = sorted(json.loads(text), key=lambda device: int(device.get("index", 0)))
        entries = []
        for device in listed:
            slots, memory, cores = (device.get(key, 0) for key in ("count", "devmem", "devcore"))
            entries.append(
                RegisteredDevice(device["id"], slots, memory, cores, device.get("type", ""), device.get("health"))
            )
    else:
        entries = [dialect.entry([part.strip() for part in row.split(",")]) for row in text.split(":") if row.strip()]
    if len(entries) > MAX_CARDS_PER_NODE:
        raise ValueError("too many cards")
    return entries


def _build_card(dialect: Dialect, entry: RegisteredDevice) -> Card:
    vram_bytes = figure(entry.memory) * MIB or None
    return Card(
        dialect.vendor,
        entry.kind.removeprefix("NVIDIA-")[:_LONGEST_NAME] or None,
        vram_bytes,
        uuid=str(entry.uuid)[:_LONGEST_NAME],
        scheme=dialect.name,
        offered_vram_bytes=vram_bytes,
        offered_cores=ALL_CORES if dialect.cores_in_percent else figure(entry.cores) or ALL_CORES,
        slots=figure(entry.slots) or None,
        failed=str(entry.health).lower() not in ("true", "t", "1"),
    )


def _complete_card(card: Card, labelled: Card, dialect: Dialect, facts: DiscoveryInput, *, stopped: bool) -> Card:
    """Returns the card with its physical memory from the labels. The register's may be oversubscribed or scaled."""
    offered, physical = card.offered_vram_bytes, labelled.vram_bytes
    if dialect.scaled_memory and offered:
        model = facts.settings.catalog.find(card.model or "")
        whole_bytes = physical or (model and model.vram_bytes) or 0
        if whole_bytes >= 1.5 * offered:
            unit = whole_bytes * MIB // offered
            card = replace(
                card, vram_bytes=whole_bytes, offered_vram_bytes=offered // MIB * unit, memory_unit_bytes=unit
            )
    return replace(card, vram_bytes=physical or card.vram_bytes, part=labelled.part, failed=card.failed or stopped)
