"""Describes the nodes that have cards or are tracked, for the routes under /node."""

from itertools import groupby
from typing import Literal

import msgspec
from msgspec import Struct

from gputracker.ledger.ledger import Ledger
from gputracker.ledger.readings import NodeReading
from gputracker.ledger.records import Node
from gputracker.resources.base import seconds

_PREFIX = "gputracker.dev/"
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


class MachineCard(Struct, gc=False):
    index: int
    name: str | None


class Machine(Struct, gc=False):
    id: int
    name: str
    hostname: str
    host_ip: str | None
    status: Literal["online", "offline"]
    cpu_id: int
    srio_id: int
    resource_type: str
    cpu_arch: str | None
    cpu_type: str | None
    os_type: str | None
    service_port: int | None
    gpu: list[MachineCard]
    created_at: int | None
    updated_at: int | None


class PlacedMachine(Machine):
    box_id: int
    slot_id: int
    box_type: str
    board_type: str


class MachineSlot(Struct, gc=False):
    slot_id: int
    board_type: str
    cpus: list[Machine]


class MachineBox(Struct, gc=False):
    box_id: int
    box_type: str
    slots: list[MachineSlot]


def position(node: Node, part: str) -> int:
    """Returns the number in the label `gputracker.dev/PART-id`, or 0 if the node has no valid one."""
    text = node.labels.get(f"{_PREFIX}{part}-id", "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def updated_at(node: Node) -> str | None:
    return max(filter(None, (node.created, *(condition.since for condition in node.conditions))), default=None)


def machines_of(ledger: Ledger) -> list[PlacedMachine]:
    """Describes the nodes, numbered from 1 with the oldest first, so that a new node changes no other node's id."""
    nodes = [ledger.nodes[name] for name in (*ledger.accounts, *ledger.cardless)]
    nodes.sort(key=lambda node: (node.created or "", node.name))
    return [_describe(number, node, ledger) for number, node in enumerate(nodes, 1)]


def _describe(number: int, node: Node, ledger: Ledger) -> PlacedMachine:
    cards = ledger.accounts[node.name].cards if node.name in ledger.accounts else ()
    reading, architecture = ledger.readings.get(node.name) or NodeReading(), node.system.architecture
    changed = max(seconds(updated_at(node) or "1970-01-01T00:00:00Z"), (reading.agent and reading.agent.heartbeat) or 0)
    return PlacedMachine(
        id=number,
        name=node.name,
        hostname=node.hostname or node.name,
        host_ip=node.ip,
        status="online" if node.ready else "offline",
        box_id=position(node, "box"),
        slot_id=position(node, "slot"),
        cpu_id=position(node, "cpu"),
        srio_id=position(node, "srio"),
        box_type=node.labels.get(f"{_PREFIX}box-type", ""),
        board_type=node.labels.get(f"{_PREFIX}board-type") or ("GPU" if cards else "CPU"),
        resource_type=node.labels.get(f"{_PREFIX}resource-type") or ("GPU" if cards else "CPU"),
        cpu_arch=_ARCHITECTURES.get(architecture or "", architecture),
        cpu_type=reading.cpu_model,
        os_type=node.system.os_image,
        service_port=reading.port,
        gpu=[MachineCard(index, card.model) for index, card in enumerate(cards)],
        created_at=int(seconds(node.created)) if node.created else None,
        updated_at=int(changed) or None,
    )


def group_by_box(machines: list[PlacedMachine]) -> list[MachineBox]:
    boxes, shared_fields = [], len(Machine.__struct_fields__)
    ordered = sorted(machines, key=lambda machine: (machine.box_id, machine.slot_id, machine.cpu_id, machine.id))
    for box_id, box_group in groupby(ordered, key=lambda machine: machine.box_id):
        in_box, slots = list(box_group), []
        for slot_id, slot_group in groupby(in_box, key=lambda machine: machine.slot_id):
            in_slot = list(slot_group)
            cpus = [Machine(*msgspec.structs.astuple(machine)[:shared_fields]) for machine in in_slot]
            slots.append(MachineSlot(slot_id, in_slot[0].board_type, cpus))
        boxes.append(MachineBox(box_id, max(machine.box_type for machine in in_box), slots))
    return boxes
