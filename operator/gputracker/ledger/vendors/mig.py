"""MIG profiles: the share of a card that one stands for, and how many fit a card.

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
    """`1c.3g.20gb`: one compute slice of an instance that has three, and 20 GB."""

    compute: int
    instance: int
    gib: int
    # It takes the card's media engines, so a card has only one.
    media: bool

    @property
    def vram_bytes(self) -> int:
        return self.gib * GIB * self.compute // self.instance

    def share(self, model: Model | None) -> Fraction:
        return Fraction(self.compute, max(self.instance, _slices(model)))

    def per_card(self, model: Model | None) -> int:
        """Memory runs out before compute where a profile takes more than its share of it."""
        instances = 1 if self.media else _slices(model) // self.instance
        if model and model.vram_bytes:
            eighths = max(1, round(_MEMORY_SLICES * self.gib * GIB / model.vram_bytes))
            instances = min(instances, _MEMORY_SLICES // eighths)
        return max(1, instances) * max(1, self.instance // self.compute)


def profile(text: str) -> MIGProfile | None:
    found = _PROFILE.fullmatch(text)
    if not found:
        return None
    compute, instance, gib, suffix = found.groups()
    return MIGProfile(int(compute or instance), int(instance), int(gib), suffix.lstrip("+.") in ("me", "me.all"))


def resource_profile(resource: str) -> MIGProfile | None:
    """The profile of `nvidia.com/mig-1g.10gb`, with `.shared` or without."""
    name = resource.removeprefix("nvidia.com/mig-")
    return None if name == resource else profile(name.removesuffix(".shared"))


def profile_in(resource: str) -> MIGProfile | None:
    """The profile that a resource of any scheme is named after, such as `mig.das.com/1g.5gb`."""
    named = _PROFILE_IN_NAME.search(resource)
    return profile(f"{named[1]}g.{named[2]}gb") if named else None


def _slices(model: Model | None) -> int:
    return (model and model.mig_slices) or _USUAL_SLICES
