"""MIG profiles: the share of a card that each profile is, and how many of it fit on a card.

https://docs.nvidia.com/datacenter/tesla/mig-user-guide/supported-mig-profiles.html
"""

import re
from dataclasses import dataclass
from fractions import Fraction

from gputracker.ledger.catalog import Model
from gputracker.ledger.sizes import GIB

_PROFILE = re.compile(r"(?:([1-8])c\.)?([1-8])g\.([1-9][0-9]{0,3})gb(.*)", re.IGNORECASE)
_PROFILE_IN_NAME = re.compile(r"(?<![0-9])([1-8])g[-._]?([1-9][0-9]{0,3})gb", re.IGNORECASE)
_USUAL_SLICES = 7
_MEMORY_SLICES = 8


@dataclass(frozen=True, slots=True)
class MIGProfile:
    """A profile such as `1c.3g.20gb`: one compute slice of an instance that has three slices and 20 GB."""

    compute: int
    instance: int
    gib: int
    # The profile takes the card's media engines, so a card has only one instance of it.
    media: bool

    @property
    def vram_bytes(self) -> int:
        return self.gib * GIB * self.compute // self.instance

    def share(self, model: Model | None) -> Fraction:
        return Fraction(self.compute, max(self.instance, _slices(model)))

    def per_card(self, model: Model | None) -> int:
        """Returns how many devices of this profile fit on a card. Either compute or memory may be the limit."""
        instances = 1 if self.media else _slices(model) // self.instance
        if model and model.vram_bytes:
            eighths = max(1, round(_MEMORY_SLICES * self.gib * GIB / model.vram_bytes))
            instances = min(instances, _MEMORY_SLICES // eighths)
        return max(1, instances) * max(1, self.instance // self.compute)


def profile(text: str) -> MIGProfile | None:
    match = _PROFILE.fullmatch(text)
    if not match:
        return None
    compute, instance, gib, suffix = match.groups()
    return MIGProfile(int(compute or instance), int(instance), int(gib), suffix.lstrip("+.") in ("me", "me.all"))


def resource_profile(resource: str) -> MIGProfile | None:
    """Returns the profile of a resource such as `nvidia.com/mig-1g.10gb`, with or without `.shared`."""
    name = resource.removeprefix("nvidia.com/mig-")
    return None if name == resource else profile(name.removesuffix(".shared"))


def profile_in(resource: str) -> MIGProfile | None:
    """Returns the profile that a resource of any scheme is named after, such as `mig.das.com/1g.5gb`."""
    match = _PROFILE_IN_NAME.search(resource)
    return profile(f"{match[1]}g.{match[2]}gb") if match else None


def _slices(model: Model | None) -> int:
    return (model and model.mig_slices) or _USUAL_SLICES
