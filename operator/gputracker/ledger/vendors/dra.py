"""Dynamic resource allocation: a node's cards, from its ResourceSlices and the DeviceTaintRules.

Attribute names: https://github.com/kubernetes-sigs/dra-driver-nvidia-gpu,
https://github.com/ROCm/k8s-gpu-dra-driver, https://github.com/intel/intel-resource-drivers-for-kubernetes
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, NONE, WHOLE, Card, Inventory, NamedDevice
from gputracker.ledger.records import Device, ResourceSlice, TaintRule
from gputracker.ledger.settings import ResourceRow, Settings
from gputracker.ledger.vendors import amd, mig, nvidia
from gputracker.ledger.vendors.dra_groups import Listed, by_card, text_of
from gputracker.ledger.vendors.scheme import NodeFacts, Scheme

# A pod may ask for the devices of any DeviceClass as a resource: this, and the name of the class.
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
# The drivers' charts give their classes these names too.
_USUAL_RESOURCES = {"nvidia.com/gpu": "NVIDIA", "amd.com/gpu": "AMD", "intel.com/gpu": "Intel"}
_VENDORS = {"gpu.nvidia.com": "NVIDIA", "gpu.amd.com": "AMD", "gpu.intel.com": "Intel"}

_Counters = Mapping[tuple[str, str, str], Mapping[str, int]]


def row_of(driver: str, settings: Settings) -> ResourceRow | None:
    """What is known of a driver whose devices are cards; None for any other."""
    configured = next((row for row in settings.drivers if row.resource == driver), None)
    return configured or (ResourceRow(driver, _VENDORS.get(driver)) if driver.startswith("gpu.") else None)


def unread_drivers(facts: NodeFacts) -> set[str]:
    return {found.driver for found in facts.slices if found.devices and not row_of(found.driver, facts.settings)}


def may_stand_for(resource: str, card: Card) -> bool:
    """Whether the scheduler may answer a request for this resource with such a card."""
    vendor = _USUAL_RESOURCES.get(resource) or _VENDORS.get(resource.removeprefix(CLASS_RESOURCE))
    return vendor == card.vendor if vendor else resource.startswith(CLASS_RESOURCE)


def largest_part(used: Mapping[str, int], capacity: Mapping[str, int]) -> Fraction:
    parts = (Fraction(amount, capacity[name]) for name, amount in used.items() if capacity.get(name, 0) > 0)
    return min(WHOLE, max([NONE, *parts]))


def _discover(facts: NodeFacts) -> Inventory | None:
    if not facts.slices:
        return None
    settings = facts.settings
    newest = [_with_taints(found, facts.taint_rules) for found in _newest(facts.slices, settings)]
    counters = {(s.driver, s.pool, name): found for s in newest for name, found in s.counter_sets.items()}
    if not (groups := by_card(newest)):
        return None
    if len(groups) > MAX_CARDS_PER_NODE:
        return Inventory(unreadable=f"The ResourceSlices list over {MAX_CARDS_PER_NODE} cards and are ignored.")
    cards: list[Card] = []
    devices: list[NamedDevice] = []
    for index, group in enumerate(groups):
        shares = _shares(group, counters, settings)
        cards.append(_card(group, shares, settings))
        places = _places(group, counters)
        devices += [_named(one, index, share, taken) for one, share, taken in zip(group, shares, places, strict=True)]
    first, doubts = groups[0][0].device, _incomplete(newest)
    labelled = nvidia.describe(facts).count if all(card.vendor == "NVIDIA" for card in cards) else None
    if labelled and not doubts:
        # A card that fell off the bus leaves the slices.
        cards += [replace(cards[0], uuid=None, failed=True)] * (labelled - len(cards))
    return Inventory(
        tuple(cards),
        devices=tuple(devices),
        sharing="DRA",
        # While a pool is being rewritten, the last known cards stand in for those that are not listed yet.
        evidence=("capacity",) if doubts else ("capacity", "resource slices"),
        driver_version=text_of(first, "driverVersion"),
        cuda_version=_major_minor(text_of(first, "cudaDriverVersion")),
        doubts=doubts,
        unreadable=_unjudged_rule(newest, facts.taint_rules),
    )


def _newest(slices: Sequence[ResourceSlice], settings: Settings) -> list[ResourceSlice]:
    """While a driver rewrites a pool, slices of the old generation are still there."""
    of_cards = [found for found in slices if row_of(found.driver, settings)]
    generation: dict[tuple[str, str], int] = {}
    for found in of_cards:
        generation[found.driver, found.pool] = max(found.generation, generation.get((found.driver, found.pool), 0))
    return [found for found in of_cards if found.generation == generation[found.driver, found.pool]]


def _incomplete(slices: list[ResourceSlice]) -> tuple[str, ...]:
    seen = Counter((found.driver, found.pool) for found in slices)
    short = [found for found in slices if seen[found.driver, found.pool] < found.pool_slices][:1]
    return tuple(f"Only some of the {one.pool_slices} ResourceSlices of pool {one.pool} are there." for one in short)


def _with_taints(found: ResourceSlice, rules: Sequence[TaintRule]) -> ResourceSlice:
    named = {rule.device for rule in rules if rule.reaches(found) and not rule.has_expressions}
    if not named:
        return found
    devices = (replace(one, tainted=True) if None in named or one.name in named else one for one in found.devices)
    return replace(found, devices=tuple(devices))


def _unjudged_rule(slices: list[ResourceSlice], rules: Sequence[TaintRule]) -> str | None:
    unjudged = (rule.name for rule in rules if rule.has_expressions and any(map(rule.reaches, slices)))
    name = min(unjudged, default=None)
    return name and f"DeviceTaintRule {name} selects by class or by CEL, so it is unknown which cards it taints."


def _shares(group: list[Listed], counters: _Counters, settings: Settings) -> list[Fraction]:
    parts = [listed.device.capacity.get("memory", 0) for listed in group if listed.is_part]
    shares = []
    for owner, device, is_part in group:
        if profile := mig.profile(text_of(device, "profile") or ""):
            shares.append(profile.share(settings.catalog.find(text_of(device, "productName") or "")))
        elif is_part:
            # Partitions and virtual functions divide all of their card among them.
            share = Fraction(device.capacity["memory"], sum(parts)) if min(parts) > 0 else WHOLE / len(parts)
            model = settings.catalog.find(text_of(device, "productName") or "")
            stated = amd.partitions_per_card(text_of(device, "partitionProfile") or "", model.name if model else None)
            shares.append(min(share, WHOLE / (stated or 1)))
        else:
            consumed = (
                # A counter of 1 marks a position on the card; it measures nothing.
                largest_part(
                    used, {n: v for n, v in counters.get((owner.driver, owner.pool, name), {}).items() if v > 1}
                )
                for name, used in device.consumes.items()
            )
            shares.append(max(consumed, default=NONE) or WHOLE)
    return shares


def _places(group: list[Listed], counters: _Counters) -> list[int]:
    """A counter of 1 is a place on the card, which only one device can take."""
    bits: dict[tuple[str, str], int] = {}
    return [
        sum(
            bits.setdefault((counter_set, name), 1 << len(bits))
            for counter_set, used in device.consumes.items()
            for name in sorted(used)
            if used[name] == 1 == counters.get((owner.driver, owner.pool, counter_set), {}).get(name)
        )
        for owner, device, _ in group
    ]


def _named(listed: Listed, card: int, share: Fraction, places: int) -> NamedDevice:
    owner, device, _ = listed
    return NamedDevice(
        f"{owner.driver}/{owner.pool}/{device.name}",
        card,
        share,
        device.capacity.get("memory") or None,
        tuple(device.capacity.items()),
        _is_out(device),
        places,
    )


def _card(group: list[Listed], shares: list[Fraction], settings: Settings) -> Card:
    # A card that is also offered for passthrough has neither its memory nor its UUID under that name.
    best = max(range(len(group)), key=lambda at: (text_of(group[at].device, "type") != "vfio", shares[at]))
    owner, device, _ = group[best]
    row = row_of(owner.driver, settings) or ResourceRow(owner.driver)
    vram_bytes = device.capacity.get("memory")
    if shares[best] < WHOLE or "profile" in device.attributes:
        # MIG slices leave memory over, so theirs does not add up to the card's.
        adds_up = sum(shares) == WHOLE and "profile" not in device.attributes
        vram_bytes = sum(listed.device.capacity.get("memory", 0) for listed in group) if adds_up else None
    return Card(
        row.vendor,
        text_of(device, "productName") or text_of(device, "model") or row.model,
        vram_bytes or None,
        uuid=text_of(device, "parentUUID") or text_of(device, "uuid"),
        architecture=text_of(device, "architecture"),
        compute_capability=_major_minor(text_of(device, "cudaComputeCapability")),
        covered=min(WHOLE, sum(shares, NONE)),
        failed=all(_is_out(listed.device) for listed in group),
    )


def _is_out(device: Device) -> bool:
    """Intel's driver says by an attribute what the others say by a taint."""
    return device.tainted or device.attributes.get("healthy") is False or text_of(device, "health") == "Unhealthy"


def _major_minor(version: str | None) -> str | None:
    return version and ".".join(version.split(".")[:2])


SCHEME = Scheme(name="DRA", discover=_discover)
