"""Asks every scheme what a pod holds of its node's cards."""

from collections.abc import Mapping

from gputracker.ledger.inventory import WHOLE, Allocation, Inventory, Request
from gputracker.ledger.records import Pod, PodKey, ResourceClaim
from gputracker.ledger.settings import Settings
from gputracker.ledger.vendors import claims, guard, mig, registry, table
from gputracker.ledger.vendors.scheme import Scheme


def wants_cards(pod: Pod, settings: Settings) -> bool:
    """Returns whether a pod may hold cards, or another accelerator, wherever it runs."""
    if pod.claims or pod.claim_templates or pod.unreadable or registry.annotation_scheme(pod):
        return True
    if guard.suspect_signs(pod, settings):
        return True
    if pod.annotations and not registry.LISTING_ANNOTATIONS.isdisjoint(pod.annotations):
        return True
    return any(
        "/" in name and (guard.must_be_counted(name, settings) or registry.is_card_resource(name, settings))
        for name in pod.requests
    )


def request_of(pod: Pod, inventory: Inventory, by_name: Mapping[PodKey, ResourceClaim], settings: Settings) -> Request:
    """Returns everything that a pod holds of its node's cards."""
    if pod.unreadable:
        cause = "too many resources, claims or GPU annotations"
        doubt = f"Pod {pod.namespace}/{pod.name} has {cause}, so it counts on every card."
        return Request((Allocation(WHOLE, len(inventory.cards)),) if inventory.cards else (), (doubt,))
    requests = [claims.request(pod, inventory, by_name, settings)] if pod.claims else []
    remaining = [name for name in pod.requests if "/" in name and name not in pod.claimed_resources]

    def ask(scheme: Scheme | None) -> None:
        if scheme and scheme.request and (request := scheme.request(pod, inventory)) is not None:
            requests.append(request)
            remaining[:] = [name for name in remaining if not scheme.reads(name)]

    for scheme in dict.fromkeys(registry.scheme_of(card) for card in inventory.cards if card.scheme):
        ask(scheme if scheme and not (scheme.asks and scheme.asks(pod)) else None)
    as_units = [
        name for name in remaining if registry.is_unit_resource(name, settings) and name not in inventory.uncounted
    ]
    by_resource = {name: _allocate_units(name, pod.requests[name], inventory) for name in as_units}
    requests.append(Request(_largest_measures(by_resource)))
    allocations = tuple(allocation for part in requests for allocation in part.allocations)
    ask(registry.annotation_scheme(pod))
    unread = [name for name in remaining if name not in as_units and _is_uncounted(name, inventory, settings)]
    # Units that the kubelet handed out override what an annotation requests.
    allocations = allocations or requests[-1].allocations
    uncounted = (*requests[0].uncounted, *unread)
    # Signs matter only if nothing else shows what the pod holds, and the node has cards that could be shown as free.
    signs = guard.suspect_signs(pod, settings) if inventory.cards and not (allocations or uncounted) else ()
    return Request(allocations, tuple(doubt for part in requests for doubt in part.doubts), uncounted, signs)


def _largest_measures(asked: dict[str, Allocation]) -> tuple[Allocation, ...]:
    """Keeps the largest request in each family of resources: a card's cores and its memory do not add up."""
    if len(asked) > 1:
        by_size = sorted(asked, key=lambda name: asked[name].share * asked[name].count)
        asked = {table.family_of(name): asked[name] for name in by_size}
    return tuple(asked.values())


def _allocate_units(resource: str, amount: int, inventory: Inventory) -> Allocation:
    if unit := next((unit for unit in inventory.units if unit.resource == resource), None):
        return Allocation(unit.share, amount, unit=unit)
    # The node no longer offers the resource.
    if profile := mig.resource_profile(resource):
        return Allocation(profile.share(None), amount, vram_bytes=profile.vram_bytes)
    return Allocation(WHOLE, amount)


def _is_uncounted(resource: str, inventory: Inventory, settings: Settings) -> bool:
    active = (scheme for scheme in registry.readers_of(resource) if scheme.name in inventory.schemes)
    is_bookkeeping = any(scheme.sizes(resource) and not scheme.counts(resource) for scheme in active)
    return not is_bookkeeping and guard.must_be_counted(resource, settings)
