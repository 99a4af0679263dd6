"""Groups the devices in ResourceSlices by the physical card that they belong to."""

import re
from typing import NamedTuple

from gputracker.ledger.records import Device, ResourceSlice

_PARENT = ("parentUUID", "parentUID", "parentPciAddr", "parentDeviceID")
_ADDRESS = ("resource.kubernetes.io/pciBusID", "pciAddr", "pciAddress", "pcieBusID")
# Domain and bus, device, function. Intel's driver also names a device so, with hyphens.
_PCI = re.compile(r"([0-9a-f]{4,8}[:-][0-9a-f]{2})[:-]([0-9a-f]{2})[.-]([0-7])", re.IGNORECASE)


class Listed(NamedTuple):
    owner: ResourceSlice
    device: Device
    # True for a partition or a virtual function whose size is not given by a counter.
    is_part: bool


def text_of(device: Device, attribute: str) -> str | None:
    return str(device.attributes.get(attribute, "")) or None


def by_card(slices: list[ResourceSlice]) -> list[list[Listed]]:
    """Returns the devices of each card. Devices are on one card if they share a parent, an address or a counter set."""
    listed = {(owner.driver, owner.pool, device.name): (owner, device) for owner in slices for device in owner.devices}
    # A virtual function has an address of its own, on its card's bus, and does not name that card.
    hosts = {
        (owner.pool, address[1]): address[0]
        for owner, device in listed.values()
        if device.attributes.get("sriov") is True and (address := _address(device))
    }
    groups: list[list[Listed]] = []
    group_by_id: dict[tuple[str, str, str], list[Listed]] = {}
    for key in sorted(listed, key=lambda key: re.sub(r"\d+", lambda digits: digits[0].zfill(9), "/".join(key))):
        owner, device = listed[key]
        names = [name for attribute in (*_PARENT, "uuid", *_ADDRESS) if (name := text_of(device, attribute))]
        kind, address = text_of(device, "type") or "", _address(device)
        is_part = kind == "vf" or kind.endswith("-partition") or any(name in device.attributes for name in _PARENT)
        if address:
            host = hosts.get((owner.pool, address[1]))
            # Older Intel drivers give no type, so the address decides. Only bus 0 has several cards, all function 0.
            is_beside_host = host not in (None, address[0]) and (address[3] != "0" or not address[1].endswith("00"))
            is_virtual = kind == "vf" or (is_beside_host and not kind)
            is_part |= is_virtual
            names.append((host or address[1]) if is_virtual else address[0])
            if kind.endswith("-partition"):
                names.append(f"{address[1]}:{address[2]}")
        ids = [(owner.driver, owner.pool, name) for name in (*names, *device.consumes)]
        group = next((group_by_id[device_id] for device_id in ids if device_id in group_by_id), None)
        if group is None:
            groups.append(group := [])
        group.append(Listed(owner, device, is_part and not device.consumes))
        group_by_id.update(dict.fromkeys(ids, group))
    return groups


def _address(device: Device) -> re.Match[str] | None:
    texts = (*(text_of(device, attribute) or "" for attribute in _ADDRESS), device.name)
    return next(filter(None, map(_PCI.match, texts)), None)
