"""What a node has: its cards, and the units in which they are handed out."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

from gputracker.ledger.sizes import MIB

# No machine has this many cards. A larger number comes from a wrong label, and must not create GPU objects.
MAX_CARDS_PER_NODE = 256
NONE = Fraction(0)
WHOLE = Fraction(1)


@dataclass(frozen=True, slots=True)
class Card:
    """One physical GPU. Its index is its position in the inventory."""

    vendor: str | None = None
    model: str | None = None
    vram_bytes: int | None = None
    # Dense FP16 compute.
    gflops: int | None = None
    uuid: str | None = None
    architecture: str | None = None
    compute_capability: str | None = None
    power_watts: int | None = None
    # The part of the model's card that a fractional machine or a vGPU guest has; None if it is unknown.
    part: Fraction | None = WHOLE
    # The name of the scheme that hands the card out in parts of any size.
    scheme: str | None = None
    # The memory and cores that the scheme offers, which may be more than the card has.
    offered_vram_bytes: int | None = None
    offered_cores: int | None = None
    # The size of one unit of memory in that scheme's requests.
    memory_unit_bytes: int = MIB
    # The maximum number of pods on the card, under a scheme that assigns pods to named cards.
    slots: int | None = None
    # The part of the card that its DRA devices cover. The rest is unallocatable.
    covered: Fraction = WHOLE
    # The vendor's own list of devices marks this card as failed.
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Unit:
    """One resource that a device plugin advertises, and the share of a card that one unit of it is."""

    resource: str
    share: Fraction
    # The indices of the cards that provide the resource.
    cards: tuple[int, ...]
    # The number of units if every card worked. 0 for a resource of an earlier layout, which old pods may still hold.
    expected: int
    # Memory of one unit. None: its share of the card's.
    vram_bytes: int | None = None
    # How many units take turns on the same hardware with no limit between them (time slicing).
    burst: int = 1


@dataclass(frozen=True, slots=True)
class NamedDevice:
    """A device that DRA hands out by name: a card, or a part of one."""

    # driver/pool/device
    name: str
    card: int
    share: Fraction
    # None: its share of the card's.
    vram_bytes: int | None = None
    # The capacities that claims may consume, by name.
    capacity: tuple[tuple[str, int], ...] = ()
    # The device is not handed out, though its card may work.
    tainted: bool = False
    # One bit for each position that the device occupies on its card. Devices that share a bit exclude each other.
    places: int = 0


@dataclass(frozen=True, slots=True)
class Inventory:
    cards: tuple[Card, ...] = ()
    # A card that provides no unit is handed out by name (HAMi, DRA).
    units: tuple[Unit, ...] = ()
    devices: tuple[NamedDevice, ...] = ()
    # How the cards are shared: `None` for whole cards. docs/reference/resources.md lists the other values.
    sharing: str = "None"
    # Which sources of information the node had: `capacity`, and each kind of label.
    evidence: tuple[str, ...] = ()
    driver_version: str | None = None
    cuda_version: str | None = None
    # Sentences that say where the sources disagree or cannot be read.
    doubts: tuple[str, ...] = ()
    # A sentence that names what could not be read, if that makes it unknown which cards are free.
    unreadable: str | None = None
    # A sentence that says why misconfigured cards cannot be used, if there are any. Their number may be unknown.
    broken: str | None = None
    # The names of the schemes that found cards on the node, or whose device plugin's resources it offers.
    schemes: tuple[str, ...] = ()
    # The node's resources and DRA drivers that look like accelerators, and that nothing counts.
    uncounted: tuple[str, ...] = ()
    # How many cards the node once had and no longer reports. They are among `cards`, unless it reports none at all.
    vanished: int = 0

    @property
    def advertised(self) -> bool:
        return "capacity" in self.evidence

    def cards_of(self, scheme: str) -> dict[int, Card]:
        """Returns the cards that this scheme hands out in parts, by index."""
        return {index: card for index, card in enumerate(self.cards) if card.scheme == scheme}


def unit_groups(inventory: Inventory) -> dict[tuple[int, ...], list[Unit]]:
    """Returns the offered units, grouped by the cards that provide them."""
    groups: defaultdict[tuple[int, ...], list[Unit]] = defaultdict(list)
    for unit in inventory.units:
        if unit.expected and unit.cards:
            groups[unit.cards].append(unit)
    return groups


@dataclass(frozen=True, slots=True)
class Allocation:
    """Equal shares that a pod holds. Their cards are not decided yet, unless `card` is set."""

    share: Fraction
    count: int = 1
    # The card, where the source names it.
    card: int | None = None
    # The device plugin's resource that was requested, if any.
    unit: Unit | None = None
    # The memory and compute of one share. None: in proportion to the card's.
    vram_bytes: int | None = None
    gflops: int | None = None
    # The limits of one share. None: the request times the unit's burst.
    vram_limit_bytes: int | None = None
    gflops_limit: int | None = None
    # Each share is on a different card.
    one_per_card: bool = False
    # Allocations with the same group lie on the same card.
    group: str | None = None
    # The DRA device that was allocated, if any.
    device: NamedDevice | None = None
    # The claim that reserves this part of the device. None: the allocation shares whatever no claim reserves.
    claim: str | None = None

    @property
    def source(self) -> str | None:
        """Returns the name of the allocated resource or DRA device."""
        return self.unit.resource if self.unit else self.device.name if self.device else None

    @property
    def share_vram_bytes(self) -> int | None:
        return self.unit.vram_bytes if self.unit else self.vram_bytes


@dataclass(frozen=True, slots=True)
class Request:
    """All that one pod holds of a node's cards."""

    allocations: tuple[Allocation, ...] = ()
    # Sentences that say what could not be read, each naming the pod.
    doubts: tuple[str, ...] = ()
    # The pod's resources and DRA drivers that look like accelerators, and that nothing counts.
    uncounted: tuple[str, ...] = ()
    # The keys that suggest that the pod shares a GPU. Set only if it holds nothing that is counted.
    unread_signs: tuple[str, ...] = ()
