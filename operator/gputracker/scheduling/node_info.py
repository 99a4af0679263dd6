"""What a pod requests, and what each node has left for it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from gputracker.ledger import vendors
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.inventory import Card, Inventory
from gputracker.ledger.records import Node, Pod, PodKey, Resources
from gputracker.ledger.settings import Settings
from gputracker.ledger.vendors import dra, guard, registry
from gputracker.ledger.vendors.scheme import Scheme

# Parts of a card are counted in millionths here: whole numbers compare far faster than fractions.
CARD = 10**6
# Stands in a shortage for the parts of a card that a pod asks for.
PARTS = "card parts"


@dataclass(frozen=True, slots=True)
class NodeDevices:
    """A node's DRA devices, counted under each resource name that stands for their class."""

    total: dict[str, int] = field(default_factory=dict)
    working: dict[str, int] = field(default_factory=dict)
    free: dict[str, int] = field(default_factory=dict)
    # What would be free if this pod went.
    held: dict[PodKey, Resources] = field(default_factory=dict)


def stays_on_node(pod: Pod) -> bool:
    """A DaemonSet's pod, or the mirror of a static one; a reservation goes with its group."""
    return pod.workload.kind in ("DaemonSet", "Node") or pod.traits.reservation


def is_of_cards(resource: str, settings: Settings) -> bool:
    """Counted or not."""
    return "/" in resource and (
        resource.startswith(dra.CLASS_RESOURCE)
        or registry.is_card_resource(resource, settings)
        or (not registry.readers_of(resource) and guard.is_suspect(resource, settings))
    )


class PodRequest:
    def __init__(self, pod: Pod, devices: Mapping[str, int], settings: Settings) -> None:
        """`devices` are those that its claims still need, by the resource name of their class."""
        self.pod, self.devices, self._settings = pod, devices, settings
        asked = {name: amount for name, amount in pod.requests.items() if name not in pod.claimed_resources}
        self.amounts = asked | {name: asked.get(name, 0) + count for name, count in devices.items()} | {"pods": 1}
        self.card_resources = [name for name in self.amounts if name in devices or is_of_cards(name, settings)]
        self.by_annotation = bool(registry.annotation_scheme(pod)) and not self.card_resources
        self.wants_cards = self.by_annotation or bool(self.card_resources)
        self.schemes = {scheme for name in self.amounts for scheme in registry.readers_of(name)}
        self._parts: dict[Card, tuple[int, ...]] = {}

    def amounts_on(self, info: "NodeInfo") -> dict[str, int]:
        """Without those that only the scheduler of the node's cards judges."""
        if info.scheme not in self.schemes:
            return self.amounts
        return {name: amount for name, amount in self.amounts.items() if not info.judges_itself(name)}

    def parts_on(self, info: "NodeInfo") -> tuple[int, ...]:
        """The part that it needs of each of several cards, where no unit stands for that."""
        if not (self.by_annotation or info.scheme in self.schemes):
            return ()
        if info.card is None:
            return (CARD + 1,)
        if info.card not in self._parts:
            request = vendors.request_of(self.pod, Inventory((info.card,)), {}, self._settings)
            # A part that is too large or unknown holds a whole card in the ledger, but no scheduler would place it.
            allocations = () if self.by_annotation and request.doubts else request.allocations
            sizes = (
                _asked(allocation.share, allocation.vram_bytes, info.card)
                for allocation in allocations
                for _ in range(min(257, allocation.count))
            )
            self._parts[info.card] = tuple(sizes) or (CARD + 1,)
        return self._parts[info.card]


def _asked(share: Fraction, vram_bytes: int | None, card: Card) -> int:
    """The ledger cuts a holding down to one card; a request for more than that fits nowhere."""
    memory = card.offered_vram_bytes or card.vram_bytes
    too_much = not share or (vram_bytes and memory and vram_bytes > memory)
    return CARD + 1 if too_much else math.floor(share * CARD)


class NodeInfo:
    def __init__(self, node: Node, account: NodeAccount | None, pods: Iterable[Pod], devices: NodeDevices) -> None:
        self.node, self.account = node, account
        cards, expected = (account.cards, account.inventory.units) if account else ((), ())
        # What it would have free if it were empty; and if its cards were all mended, too.
        self.working = {**node.allocatable, **devices.working}
        self.most = self.working | {name: n for name, n in node.capacity.items() if "/" in name} | devices.total
        self.most |= {unit.resource: max(unit.expected, self.most.get(unit.resource, 0)) for unit in expected}
        self.free, self._devices = dict(node.allocatable), dict(devices.held)
        card = next((card for card in cards if card.scheme), cards[0] if cards else None)
        # Without what tells it from others of its kind.
        self.card = replace(card, uuid=None, failed=False) if card and (card.uuid or card.failed) else card
        self.scheme: Scheme | None = registry.scheme_of(self.card) if self.card else None
        # The resource of which a card takes one unit when a pod is given a part of it by annotation.
        self.unit = None if self.scheme else next((unit.resource for unit in expected if unit.expected), None)
        # What is left of each card that is handed out in parts.
        self.spare: dict[int, int] = {}
        self._held: dict[PodKey, list[tuple[int, int]]] = {}
        if account and self.card and self.unit is None:
            alike = (index for index, card in enumerate(cards) if card.scheme == self.card.scheme)
            self.spare = {index: CARD for index in alike if index not in account.unhealthy}
        # A pod that requests a device plugin's units is counted by those, not by parts of cards.
        holdings = account.holdings if account else ()
        units = {unit.resource for unit in expected if self.unit and unit.expected}
        shares = {holding.pod.key: holding.shares for holding in holdings if units.isdisjoint(holding.pod.requests)}
        self._idle_reservations = account.idle_reservations if account else ()
        self.pods = list(pods)
        for pod in self.pods:
            self._count(pod, -1)
            if pod.key in shares:
                self._hold(pod.key, [(index, math.floor(share * CARD)) for index, share in shares[pod.key]])
        self.free |= devices.free
        if account and account.failure:  # It is unknown which of its cards are free.
            self.spare = dict.fromkeys(self.spare, 0)
            self.free |= {unit.resource: 0 for unit in expected}

    def copy(self) -> "NodeInfo":
        other = NodeInfo.__new__(NodeInfo)
        changing = ("free", "spare", "_held", "_devices")
        other.__dict__ = self.__dict__ | {name: dict(self.__dict__[name]) for name in changing}
        return other

    @property
    def mended(self) -> dict[str, int]:
        """What it would have free now if all of its cards worked."""
        return {name: self.free.get(name, 0) + most - self.working.get(name, 0) for name, most in self.most.items()}

    def judges_itself(self, resource: str) -> bool:
        return bool(self.scheme and self.scheme.sizes(resource)) and resource not in self.node.capacity

    def lacks(self, request: PodRequest) -> list[str]:
        free = self.free
        short = [name for name, amount in request.amounts_on(self).items() if amount > free.get(name, 0)]
        wanted = request.parts_on(self)
        return [*short, PARTS] if wanted and self._cards_for(wanted) is None else short

    def holds(self, request: PodRequest) -> int:
        """How many such pods fit."""
        most = min(self.free.get(name, 0) // amount for name, amount in request.amounts_on(self).items())
        if most <= 0 or not (wanted := request.parts_on(self)):
            return max(0, most)
        size = max(1, *wanted)
        each = [max(0, spare) // size for spare in self.spare.values()] + [CARD // size] * self.unopened
        # A pod's parts lie on different cards, so no card gives more parts than there are pods.
        count = min(most, sum(each) // len(wanted))
        while count and sum(min(count, parts_) for parts_ in each) < count * len(wanted):
            count -= 1
        return count

    def take(self, request: PodRequest, key: PodKey) -> None:
        """The pod must fit."""
        wanted = request.parts_on(self)
        self._hold(key, list(zip(self._cards_for(wanted) or (), wanted, strict=True)))
        self._count(request.pod, -1)
        self._devices[key] = request.devices
        self._add(request.devices, -1)

    def release(self, pod: Pod) -> None:
        self._count(pod, 1)
        self._add(self._devices.pop(pod.key, {}), 1)
        for index, part in self._held.pop(pod.key, ()):
            self.spare[index] = self.spare.get(index, 0) + part
            if self.unit and self.spare[index] >= CARD:
                del self.spare[index]
                self.free[self.unit] += 1

    @property
    def unopened(self) -> int:
        return min(256, max(0, self.free.get(self.unit, 0))) if self.unit else 0

    def nth_largest_part(self, position: int) -> int:
        """The most that each of so many cards has left."""
        parts = sorted([*self.spare.values(), *[CARD] * self.unopened], reverse=True)
        return parts[position - 1] if position <= len(parts) else -1

    def devices_of(self, pod: Pod) -> Resources:
        return self._devices.get(pod.key, {})

    def _add(self, amounts: Resources, sign: int) -> None:
        for name, amount in amounts.items():
            self.free[name] = self.free.get(name, 0) + sign * amount

    def _count(self, pod: Pod, sign: int) -> None:
        free = self.free
        free["pods"] = free.get("pods", 0) + sign
        # The unit that a reservation keeps is counted with the parts of its card, unless it has no members.
        skipped = self.unit if pod.traits.reservation and pod.key not in self._idle_reservations else None
        for name, amount in pod.requests.items():
            if name != skipped and name not in pod.claimed_resources:
                free[name] = free.get(name, 0) + sign * amount

    def _hold(self, key: PodKey, held: list[tuple[int, int]]) -> None:
        for index, part in held:
            if index not in self.spare and self.unit:
                self.spare[index] = CARD
                self.free[self.unit] = self.free.get(self.unit, 0) - 1
            self.spare[index] = self.spare.get(index, 0) - part
        if held:
            self._held[key] = held

    def _cards_for(self, wanted: tuple[int, ...]) -> list[int] | None:
        if not wanted:
            return []
        size = max(wanted)
        found = [
            index for spare, index in sorted((spare, index) for index, spare in self.spare.items()) if spare >= size
        ]
        missing = len(wanted) - len(found)
        if missing > 0 and (size > CARD or missing > self.unopened):
            return None
        lowest = min([0, *self.spare])
        return (found + [lowest - 1 - position for position in range(missing)])[: len(wanted)]
