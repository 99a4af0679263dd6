"""What a node has: its cards, and the units in which they are handed out."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

from gputracker.ledger.sizes import MIB

# Far above any machine that is built; a larger figure is a wrong label, not a reason to make objects.
MAX_CARDS_PER_NODE = 256
NONE = Fraction(0)
WHOLE = Fraction(1)


@dataclass(frozen=True, slots=True)
class Card:
    """One physical GPU. Its index is its position in the inventory."""

    vendor: str | None = None
    model: str | None = None
    vram_bytes: int | None = None
    # Dense FP16.
    gflops: int | None = None
    uuid: str | None = None
    architecture: str | None = None
    compute_capability: str | None = None
    power_watts: int | None = None
    # The part of the model's card that a fractional machine or a vGPU guest has; None if it is unknown.
    part: Fraction | None = WHOLE
    # The name of the scheme that hands the card out in parts of any size.
    scheme: str | None = None
    # What that scheme may hand out of the card, which can be more than it has.
    offered_vram_bytes: int | None = None
    offered_cores: int | None = None
    # What one unit of memory is in that scheme's requests.
    memory_unit_bytes: int = MIB
    # The most pods that the card takes, where pods are given named cards.
    slots: int | None = None
    # The part of the card that its named devices cover; the rest is stranded.
    covered: Fraction = WHOLE
    # The vendor's own list has this very card as failed.
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Unit:
    """One resource that a device plugin advertises, and what one of it stands for."""

    resource: str
    share: Fraction
    # The indices of the cards that it is cut from.
    cards: tuple[int, ...]
    # How many there would be if every card worked; 0 for a leftover that old pods may still hold.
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
    # What claims may consume of it, by name.
    capacity: tuple[tuple[str, int], ...] = ()
    # It is not handed out, though its card may work.
    tainted: bool = False
    # One bit for each place on its card that it takes. Devices that have one in common exclude each other.
    places: int = 0


@dataclass(frozen=True, slots=True)
class Inventory:
    cards: tuple[Card, ...] = ()
    # A card that no unit is cut from is handed out by name (HAMi, DRA).
    units: tuple[Unit, ...] = ()
    devices: tuple[NamedDevice, ...] = ()
    # `None` for whole cards. docs/counting.md has the others.
    sharing: str = "None"
    # Which of the node's statements were there to be read: `capacity`, and each kind of label.
    evidence: tuple[str, ...] = ()
    driver_version: str | None = None
    cuda_version: str | None = None
    # Sentences that say where the sources disagree or cannot be read.
    doubts: tuple[str, ...] = ()
    # A sentence, when what cannot be read leaves it unknown which cards are free.
    unreadable: str | None = None
    # A sentence, when there are cards that cannot be used as they are set up. Their number may be unknown.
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
        """Those that this scheme hands out in parts, by index."""
        return {index: card for index, card in enumerate(self.cards) if card.scheme == scheme}


def unit_groups(inventory: Inventory) -> dict[tuple[int, ...], list[Unit]]:
    """The units on offer, by the cards that they are cut from."""
    groups: defaultdict[tuple[int, ...], list[Unit]] = defaultdict(list)
    for unit in inventory.units:
        if unit.expected and unit.cards:
            groups[unit.cards].append(unit)
    return groups


@dataclass(frozen=True, slots=True)
class Allocation:
    """Equal shares that a pod holds, before it is known on which cards unless `card` says so."""

    share: Fraction
    count: int = 1
    # The card, where the source names it.
    card: int | None = None
    # The unit that it is made of, if any.
    unit: Unit | None = None
    # Of one share. None: its part of the card's.
    vram_bytes: int | None = None
    gflops: int | None = None
    # None: as the request, times the unit's burst.
    vram_limit_bytes: int | None = None
    gflops_limit: int | None = None
    # Each of the shares lies on another card.
    one_per_card: bool = False
    # Allocations with the same group lie on the same card.
    group: str | None = None
    # The DRA device that it is of.
    device: NamedDevice | None = None
    # The claim that reserves this part of the device. None: it has whatever no claim reserves.
    claim: str | None = None

    @property
    def source(self) -> str | None:
        """The resource, or the DRA device, that it is of."""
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
    # Its resources and DRA drivers that look like accelerators, and that nothing counts.
    uncounted: tuple[str, ...] = ()
    # The keys that suggest that it shares a GPU, if it holds nothing that is counted.
    unread_signs: tuple[str, ...] = ()
