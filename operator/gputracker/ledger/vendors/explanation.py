"""Explains why a node is flagged, and suggests --config rows that give a plausible count when they are tried."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gputracker.ledger.inventory import Inventory
from gputracker.ledger.records import PodKey
from gputracker.ledger.settings import ResourceRow
from gputracker.ledger.vendors import mig, registry
from gputracker.ledger.vendors.accelerators import names_gpu
from gputracker.ledger.vendors.discovery import discover
from gputracker.ledger.vendors.scheme import DiscoveryInput

_MOST_EXPLAINED = 4
_MOST_LISTED = 10
# A suggested row adds no more cards than this. A larger capacity is far more likely to be a number of parts.
_MOST_ADDED_CARDS = 32
_PART_OF_A_CARD = re.compile(
    r"core|mem|vram|tflops|ratio|percent|milli|share|slice|frac|vgpu|vcuda|(?<![a-z])(?:mig|vf)(?![a-z])|\d+c$",
    re.IGNORECASE,
)
# A slice with its own size does not divide a card evenly, and may overlap slices of other sizes.
_SIZE_IN_NAME = re.compile(r"\d+gb", re.IGNORECASE)


def explain_uncounted(
    names: Mapping[str, PodKey | None], signs: Mapping[str, PodKey], facts: DiscoveryInput, inventory: Inventory
) -> str:
    """Returns the message for a node with uncounted accelerators, or "" if it has none.

    `names` are resources and DRA drivers, each with a pod that asks for it unless the node offers it.
    `signs` are the keys of signs of GPU sharing, each with a pod that has it.
    """
    everything = [*names, *(key for key in signs if key not in names)]
    if not everything:
        return ""
    explained, others = everything[:_MOST_EXPLAINED], everything[_MOST_EXPLAINED:]
    sentences = [
        _describe_name(name, names[name]) if name in names else _describe_sign(name, signs[name]) for name in explained
    ]
    if others:
        more = " and more" if others[_MOST_LISTED:] else ""
        sentences.append(f"Also not counted: {', '.join(others[:_MOST_LISTED])}{more}.")
    uncounted = [name for name in explained if name in names]
    rows = _possible_rows(uncounted, facts, inventory)
    if uncounted and not rows:
        sentences.append("No row is suggested, because none is known to give the right number of cards.")
    fixes = []
    if resources := [_format_row("resource", row) for row in rows if "/" in row.resource]:
        fixes.append(f"`resources: [{', '.join(resources)}]` counts it (check unitsPerCard)")
    if drivers := [_format_row("driver", row) for row in rows if "/" not in row.resource]:
        fixes.append(f"`drivers: [{', '.join(drivers)}]` counts its devices")
    fixes.append(f"`ignore: [{', '.join([*explained, *others[:_MOST_LISTED]])}]` silences it")
    return f"{' '.join(sentences)} In --config, {'; '.join(fixes)}."


def _describe_name(name: str, pod: PodKey | None) -> str:
    asker = f", which pod {'/'.join(pod)} asks for," if pod else ""
    if "/" not in name:
        return f"The DRA driver {name}{asker} is not read."
    readers = registry.readers_of(name)
    if len(readers) == 1 and readers[0].request:
        return f"{name}{asker} belongs to {readers[0].name}, which describes no card of this node, and is not counted."
    if mig.profile_in(name):
        return f"{name}{asker} is a MIG profile of a scheme that is not counted."
    return f"{name}{asker} looks like an accelerator and is not counted."


def _describe_sign(key: str, pod: PodKey) -> str:
    return f"Pod {'/'.join(pod)} has {key}, which suggests that it uses a GPU, but its share cannot be read."


def _format_row(field: str, row: ResourceRow) -> str:
    vendor = f", vendor: {row.vendor}" if row.vendor else ""
    units = f", unitsPerCard: {row.units_per_card}" if field == "resource" else ""
    return f"{{{field}: {row.resource}{vendor}{units}}}"


def _possible_rows(names: Sequence[str], facts: DiscoveryInput, inventory: Inventory) -> list[ResourceRow]:
    """Returns the rows to suggest.

    Rows for cards that are already counted must add no card, and rows for other hardware must add a plausible number.
    """
    drivers = {resource_slice.driver for resource_slice in facts.slices}
    # A row says how the node's capacity divides into cards, so it cannot count what the node does not offer.
    offered = [
        name for name in names if (name in drivers or facts.node.capacity.get(name)) and not _SIZE_IN_NAME.search(name)
    ]
    of_counted_cards = [name for name in offered if _may_be_of_counted_cards(name, inventory)]
    of_other_cards = [name for name in offered if name not in of_counted_cards]

    cards = len(inventory.cards)
    counted_rows = [
        ResourceRow(name, inventory.cards[0].vendor, units_per_card=facts.node.capacity.get(name, cards) // cards)
        for name in of_counted_cards
        if facts.node.capacity.get(name, cards) % cards == 0
    ]
    if _count_cards(counted_rows, facts) != cards:
        counted_rows = []
    other_rows = [ResourceRow(name) for name in of_other_cards if name in drivers or not _PART_OF_A_CARD.search(name)]
    if other_rows and not cards < _count_cards([*counted_rows, *other_rows], facts) <= cards + _MOST_ADDED_CARDS:
        other_rows = []
    return [*counted_rows, *other_rows]


def _may_be_of_counted_cards(name: str, inventory: Inventory) -> bool:
    if not inventory.cards:
        return False
    domain = name.partition("/")[0]
    return names_gpu(name) or any(unit.resource.partition("/")[0] == domain for unit in inventory.units)


def _count_cards(rows: Sequence[ResourceRow], facts: DiscoveryInput) -> int:
    """Returns the number of cards that the node would have with these rows in --config."""
    if not rows:
        return 0
    settings = replace(
        facts.settings,
        resources=(*facts.settings.resources, *(row for row in rows if "/" in row.resource)),
        drivers=(*facts.settings.drivers, *(row for row in rows if "/" not in row.resource)),
    )
    return len(discover(replace(facts, settings=settings)).cards)
