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
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme

# A pod may request the devices of any DeviceClass as a resource named by this prefix and the class.
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
# The drivers' Helm charts also map these extended resources to their DeviceClasses.
_USUAL_RESOURCES = {"nvidia.com/gpu": "NVIDIA", "amd.com/gpu": "AMD", "intel.com/gpu": "Intel"}
_VENDORS = {"gpu.nvidia.com": "NVIDIA", "gpu.amd.com": "AMD", "gpu.intel.com": "Intel"}

_CounterSets = Mapping[tuple[str, str, str], Mapping[str, int]]


def row_of(driver: str, settings: Settings) -> ResourceRow | None:
    """Returns the row for a DRA driver whose devices are cards, or None for any other driver."""
    configured = next((row for row in settings.drivers if row.resource == driver), None)
    return configured or (ResourceRow(driver, _VENDORS.get(driver)) if driver.startswith("gpu.") else None)


def unread_drivers(facts: DiscoveryInput) -> set[str]:
    return {owner.driver for owner in facts.slices if owner.devices and not row_of(owner.driver, facts.settings)}


def may_satisfy(resource: str, card: Card) -> bool:
    """Returns whether the scheduler may satisfy a request for this resource with such a card."""
    vendor = _USUAL_RESOURCES.get(resource) or _VENDORS.get(resource.removeprefix(CLASS_RESOURCE))
    return vendor == card.vendor if vendor else resource.startswith(CLASS_RESOURCE)


def largest_part(used: Mapping[str, int], capacity: Mapping[str, int]) -> Fraction:
    parts = (Fraction(amount, capacity[name]) for name, amount in used.items() if capacity.get(name, 0) > 0)
    return min(WHOLE, max([NONE, *parts]))


def _discover(facts: DiscoveryInput) -> Inventory | None:
    if not facts.slices:
        return None
    settings = facts.settings
    newest = [_apply_taint_rules(owner, facts.taint_rules) for owner in _newest_slices(facts.slices, settings)]
    counters = {
        (owner.driver, owner.pool, name): values for owner in newest for name, values in owner.counter_sets.items()
    }
    if not (groups := by_card(newest)):
        return None
    if len(groups) > MAX_CARDS_PER_NODE:
        return Inventory(unreadable=f"The ResourceSlices list over {MAX_CARDS_PER_NODE} cards and are ignored.")
    cards: list[Card] = []
    devices: list[NamedDevice] = []
    for index, group in enumerate(groups):
        shares = _shares(group, counters, settings)
        cards.append(_build_card(group, shares, settings))
        places = _places(group, counters)
        for listed, share, taken in zip(group, shares, places, strict=True):
            devices.append(_build_device(listed, index, share, taken))
    first, doubts = groups[0][0].device, _check_complete(newest)
    labelled = nvidia.describe(facts).count if all(card.vendor == "NVIDIA" for card in cards) else None
    if labelled and not doubts:
        # A card that fell off the bus leaves the slices.
        cards += [replace(cards[0], uuid=None, failed=True)] * (labelled - len(cards))
    return Inventory(
        tuple(cards),
        devices=tuple(devices),
        sharing="DRA",
        # While a pool is being rewritten, less evidence is reported, so that the last known cards are used.
        evidence=("capacity",) if doubts else ("capacity", "resource slices"),
        driver_version=text_of(first, "driverVersion"),
        cuda_version=_major_minor(text_of(first, "cudaDriverVersion")),
        doubts=doubts,
        unreadable=_check_rules_readable(newest, facts.taint_rules),
    )


def _newest_slices(slices: Sequence[ResourceSlice], settings: Settings) -> list[ResourceSlice]:
    """Returns the newest generation of each pool of cards. Old slices remain while a driver rewrites a pool."""
    of_cards = [owner for owner in slices if row_of(owner.driver, settings)]
    generation: dict[tuple[str, str], int] = {}
    for owner in of_cards:
        generation[owner.driver, owner.pool] = max(owner.generation, generation.get((owner.driver, owner.pool), 0))
    return [owner for owner in of_cards if owner.generation == generation[owner.driver, owner.pool]]


def _check_complete(slices: list[ResourceSlice]) -> tuple[str, ...]:
    """Returns a doubt if a pool has fewer ResourceSlices than it declares."""
    present = Counter((owner.driver, owner.pool) for owner in slices)
    short = [owner for owner in slices if present[owner.driver, owner.pool] < owner.pool_slices][:1]
    return tuple(f"Some of the {owner.pool_slices} ResourceSlices of pool {owner.pool} are missing." for owner in short)


def _apply_taint_rules(owner: ResourceSlice, rules: Sequence[TaintRule]) -> ResourceSlice:
    named = {rule.device for rule in rules if rule.reaches(owner) and not rule.has_expressions}
    if not named:
        return owner
    devices = (replace(device, tainted=True) if named & {None, device.name} else device for device in owner.devices)
    return replace(owner, devices=tuple(devices))


def _check_rules_readable(slices: list[ResourceSlice], rules: Sequence[TaintRule]) -> str | None:
    """Returns a sentence that names a DeviceTaintRule whose devices cannot be determined, if there is one."""
    unjudged = (rule.name for rule in rules if rule.has_expressions and any(map(rule.reaches, slices)))
    name = min(unjudged, default=None)
    return name and f"DeviceTaintRule {name} selects by class or by CEL, so it is unknown which cards it taints."


def _shares(group: list[Listed], counters: _CounterSets, settings: Settings) -> list[Fraction]:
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
            consumed = []
            for counter_set, used in device.consumes.items():
                sizes = counters.get((owner.driver, owner.pool, counter_set), {})
                # A counter of 1 marks a position on the card, and is not a size.
                consumed.append(largest_part(used, {name: size for name, size in sizes.items() if size > 1}))
            shares.append(max(consumed, default=NONE) or WHOLE)
    return shares


def _places(group: list[Listed], counters: _CounterSets) -> list[int]:
    """Returns `NamedDevice.places` for each device. A counter of 1 is a position that only one device can occupy."""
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


def _build_device(listed: Listed, card: int, share: Fraction, places: int) -> NamedDevice:
    owner, device, _ = listed
    return NamedDevice(
        f"{owner.driver}/{owner.pool}/{device.name}",
        card,
        share,
        device.capacity.get("memory") or None,
        tuple(device.capacity.items()),
        _is_unhealthy(device),
        places,
    )


def _build_card(group: list[Listed], shares: list[Fraction], settings: Settings) -> Card:
    # The passthrough (vfio) device of a card has neither the card's memory nor its UUID, so it is used last.
    best = max(range(len(group)), key=lambda at: (text_of(group[at].device, "type") != "vfio", shares[at]))
    owner, device, _ = group[best]
    row = row_of(owner.driver, settings) or ResourceRow(owner.driver)
    vram_bytes = device.capacity.get("memory")
    if shares[best] < WHOLE or "profile" in device.attributes:
        # MIG slices leave some memory unused, so their memory does not add up to the card's.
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
        failed=all(_is_unhealthy(listed.device) for listed in group),
    )


def _is_unhealthy(device: Device) -> bool:
    """Returns whether the device is tainted or, as Intel's driver reports it, has an attribute that says unhealthy."""
    return device.tainted or device.attributes.get("healthy") is False or text_of(device, "health") == "Unhealthy"


def _major_minor(version: str | None) -> str | None:
    return version and ".".join(version.split(".")[:2])


SCHEME = Scheme(name="DRA", discover=_discover)
