"""Counts one node's cards, their holders and what is free."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from typing import cast, get_args

from gputracker.ledger import vendors
from gputracker.ledger.account import Amount, Holding, NodeAccount, Qos, amount_of, total_of
from gputracker.ledger.availability import Taken, available
from gputracker.ledger.checkpoint import GRACE_SECONDS, Checkpoint, Shares, effective_inventory
from gputracker.ledger.faults.attribution import AttributionHints
from gputracker.ledger.faults.fault import FAULT_ID, RECOVERED, FaultRecords
from gputracker.ledger.faults.hits import with_hits
from gputracker.ledger.faults.outages import RECENT_SECONDS, recent_outages
from gputracker.ledger.faults.reports import NodeObservation
from gputracker.ledger.faults.updates import next_change_at, update_faults
from gputracker.ledger.health import unhealthy_but_offered, unhealthy_cards, with_flapping_cards_failed
from gputracker.ledger.identity import with_catalog_data, with_readings, with_registered
from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, NONE, WHOLE, Allocation, Card, Inventory
from gputracker.ledger.placement import Assignment, CardPlacement
from gputracker.ledger.prices import node_price, rule_dates
from gputracker.ledger.readings import NodeReading, reading_of
from gputracker.ledger.records import (
    Node,
    NodeSpec,
    Pod,
    PodKey,
    RegisteredGPU,
    ResourceClaim,
    ResourceSlice,
    TaintRule,
)
from gputracker.ledger.settings import Settings
from gputracker.ledger.vanished import with_vanished_cards
from gputracker.ledger.vendors import claims, fusion, kai

_QOS_BY_CLASS: dict[str, Qos] = {"Guaranteed": "high", "Burstable": "medium", "BestEffort": "low"}
_SYSTEM_PRIORITIES = ("system-cluster-critical", "system-node-critical")


@dataclass(frozen=True, slots=True)
class Sources:
    """The objects and readings from which one node is counted."""

    node: Node
    pods: Iterable[Pod] = ()
    slices: Sequence[ResourceSlice] = ()
    claims: Mapping[PodKey, ResourceClaim] = field(default_factory=dict)
    spec: NodeSpec = field(default_factory=NodeSpec)
    registered: Sequence[RegisteredGPU] = ()
    reading: NodeReading | None = None
    checkpoint: Checkpoint | None = None
    # A sentence that names an object on the node which could not be read at all.
    unreadable: str | None = None
    taint_rules: Sequence[TaintRule] = ()
    # The claims that have been given devices of the node's DRA pools.
    pool_claims: Sequence[ResourceClaim] = ()
    # The pods that the node's kubelet has rejected, and the recently failed pods of any node.
    rejected: Sequence[Pod] = ()
    failed: Mapping[PodKey, Pod] = field(default_factory=dict)
    # The fault ids that an admin has listed as recovered in the GPUNode's annotation.
    recovered: tuple[str, ...] = ()


def account_for(sources: Sources, settings: Settings, now: float) -> NodeAccount:
    node, spec = sources.node, sources.spec
    # A node made again under the same name is another machine.
    checkpoint = sources.checkpoint if sources.checkpoint and sources.checkpoint.node_uid == node.uid else Checkpoint()
    facts = vendors.DiscoveryInput(node, settings, sources.slices, sources.taint_rules)
    fresh = vendors.discover(facts)
    discovered, missing_since = effective_inventory(fresh, checkpoint, now)
    remembered = checkpoint.memory
    if missing_since is None:
        discovered, remembered = with_vanished_cards(fresh, checkpoint, sources.recovered, int(now))

    cards, doubts = with_readings(discovered.cards, sources.reading, settings.catalog)
    registered: dict[PodKey, int] = {}
    if sources.registered:
        cards, registered = with_registered(cards, sources.registered, spec.card_indices, settings.catalog)
    inventory = replace(discovered, cards=tuple(with_catalog_data(card, settings.catalog) for card in cards))
    managed = tuple(at for at in range(len(cards)) if not spec.card_indices or at in spec.card_indices)

    pods = {pod.key: pod for pod in sources.pods if vendors.wants_cards(pod, settings)}
    allocations, pod_doubts, asked, signs = _allocations(pods, inventory, sources, settings)
    unread = dict.fromkeys(fresh.uncounted) | {name: asked[name] for name in asked if name not in fresh.uncounted}
    named = _named_by_kubelet(inventory, sources.reading, pods)
    named |= _named_before(allocations, named, checkpoint, len(cards)) if sources.reading else {}

    plugin_away = missing_since is not None and not fresh.advertised
    cards_by_pod = {
        key: {*named.get(key, ()), *(allocation.card for allocation in of_pod if allocation.card is not None)}
        or {at for at, _ in checkpoint.shares.get(key, ())}
        for key, of_pod in allocations.items()
    }
    scene = NodeObservation(
        node,
        inventory,
        sources.reading,
        pods,
        sources.rejected,
        sources.slices,
        sources.claims,
        sources.recovered,
        away=plugin_away and not (unread or fresh.broken),
        unjudged=bool(unread or fresh.broken),
    )
    fault_state = update_faults(remembered, scene, AttributionHints(checkpoint.unhealthy, cards_by_pod), int(now))
    unhealthy, broken = (
        unhealthy_cards(fault_state, scene, checkpoint.unhealthy),
        unhealthy_but_offered(fault_state, scene),
    )
    healthy = [at for at in managed if at not in unhealthy]

    placement = CardPlacement(len(cards), healthy)
    placement.place(allocations, named, checkpoint.shares)
    holdings, taken = [], []
    for key in allocations:
        is_named = key in named or all(allocation.card is not None for allocation in allocations[key])
        holding, amounts = _holding(
            pods[key], allocations[key], placement.assignments[key], inventory.cards, is_named=is_named
        )
        holdings.append(holding)
        # A pod on an unhealthy card has one of the units on offer, but none of the healthy cards.
        for source, count, index, amount in amounts:
            if not is_named or index in managed:
                taken.append((source, count, index, Amount() if is_named and index in broken else amount))

    kept_idle = (
        claims.unused_claim_allocations(sources.pool_claims, inventory, pods.values(), settings)
        if sources.pool_claims
        else ()
    )
    for idle in kept_idle:
        if idle.card in managed:
            amount = amount_of(inventory.cards[idle.card], idle.share, 1, idle.vram_bytes)
            taken.append((idle.source, 1, idle.card, amount))

    # The card of a reservation without members is not free. It is no holding either: the history bills a holder
    # from its start, which would charge again for the time in which the members held the card.
    idle_reservations = kai.reservations_without_members(pods, allocations) if cards else ()
    for key in idle_reservations:
        for kept in vendors.request_of(pods[key], inventory, sources.claims, settings).allocations:
            amount = amount_of(inventory.cards[kept.card or 0], kept.share, kept.count, kept.share_vram_bytes)
            taken.append((kept.source, kept.count, kept.card, amount))

    total = total_of(amount_of(inventory.cards[at], WHOLE) for at in managed)
    free = Amount() if plugin_away else available(inventory, healthy, node.allocatable, taken)
    cost, spec_errors, unequal_prices = node_price(spec.cost_per_hour, inventory.cards, node.labels, settings, now)
    allocated = total_of(holding.request for holding in holdings)
    if allocated.gpus > len(cards) and not (unread or fresh.broken):
        doubts.append(f"Pods hold {allocated.float_gpus:g} cards, but the node has {len(cards)}.")
    memory = with_hits(fault_state, scene, holdings, checkpoint, sources.failed, int(now))
    outages = recent_outages(memory.faults, now)
    ends = [next_change_at(memory, scene, int(now)), *(start + RECENT_SECONDS for start in outages[:1])]
    ends.append(None if missing_since is None else missing_since + GRACE_SECONDS)
    ends += [at for at in rule_dates(settings.price_rules) if at > now]
    account = NodeAccount(
        node,
        inventory,
        with_flapping_cards_failed(discovered, memory),
        managed,
        unhealthy,
        tuple(holdings),
        total,
        allocated,
        # If the total memory or compute is unknown, so is the unallocated part of it.
        Amount(free.gpus, total.vram_bytes and free.vram_bytes, total.gflops and free.gflops),
        cost,
        (*spec_errors, *_index_errors(spec, len(cards)), *_recovery_errors(sources.recovered, memory)),
        (*inventory.doubts, *doubts, *pod_doubts),
        missing_since,
        registered,
        uncounted=tuple(unread | signs),
        idle_reservations=idle_reservations,
        misconfiguration=fresh.broken,
        unequal_prices=unequal_prices,
        fault_records=memory,
        recent_outages=len(outages),
        expires=min(filter(None, ends), default=None),
    )
    failure = sources.unreadable or fresh.unreadable or vendors.explain_uncounted(unread, signs, facts, inventory)
    if failure:
        return uncounted(account, failure)
    return replace(account, available=Amount(), out_of_service_gpus=free.gpus) if node.out_of_service else account


def uncounted(account: NodeAccount, failure: str) -> NodeAccount:
    return replace(account, available=Amount(), out_of_service_gpus=NONE, failure=failure)


def cards_alone(sources: Sources, settings: Settings, now: float) -> NodeAccount:
    """Returns an account with the node's last saved cards and no pods, for a node that could never be counted."""
    node, checkpoint = sources.node, sources.checkpoint or Checkpoint()
    bare = Sources(Node(node.name, node.uid), spec=sources.spec, registered=sources.registered)
    account = account_for(replace(bare, checkpoint=replace(checkpoint, missing_since=None)), settings, now)
    return replace(account, node=node, missing_since=None, holdings_known=False, fault_records=checkpoint.memory)


def _allocations(
    pods: Mapping[PodKey, Pod], inventory: Inventory, sources: Sources, settings: Settings
) -> tuple[dict[PodKey, Sequence[Allocation]], list[str], dict[str, PodKey], dict[str, PodKey]]:
    """Returns each pod's allocations, the doubts, and the first pod with each uncounted resource and unread sign."""
    allocations: dict[PodKey, Sequence[Allocation]] = {}
    doubts: list[str] = []
    unread: dict[str, PodKey] = {}
    signs: dict[str, PodKey] = {}
    for key in sorted(pods):
        if not pods[key].traits.reservation:
            request = vendors.request_of(pods[key], inventory, sources.claims, settings)
            doubts += request.doubts
            for name in request.uncounted:
                unread.setdefault(name, key)
            for sign in request.unread_signs:
                signs.setdefault(sign, key)
            possible = _cap_requests(request.allocations, len(inventory.cards))
            if possible != request.allocations:
                doubts.append(f"Pod {'/'.join(key)} asks for more cards than the node has, and counts on each of them.")
            if possible:
                allocations[key] = possible
    return claims.divide_shared_devices(allocations) if inventory.devices else allocations, doubts, unread, signs


def _cap_requests(allocations: tuple[Allocation, ...], cards: int) -> tuple[Allocation, ...]:
    """Caps requests that no node could grant. A pod may be bound with any request, which would swamp a pool's sums."""
    capped, cards_left = [], max(1, cards)
    for allocation in allocations:
        count = allocation.count
        if allocation.one_per_card:
            count = min(count, cards_left)
            cards_left -= count
        elif count > MAX_CARDS_PER_NODE and allocation.share * count > MAX_CARDS_PER_NODE:
            count = math.ceil(cards / allocation.share)
        if count:
            capped.append(allocation if count == allocation.count else replace(allocation, count=count))
    return tuple(capped)


def _named_by_kubelet(
    inventory: Inventory, reading: NodeReading | None, pods: Mapping[PodKey, Pod]
) -> dict[PodKey, list[int]]:
    named: defaultdict[PodKey, list[int]] = defaultdict(list)
    for index, card in enumerate(inventory.cards if reading else ()):
        seen = reading_of(index, card, reading)
        for pod in (pods[key] for key in (seen.holders if seen else ()) if key in pods):
            if not pod.traits.reservation:
                named[pod.key].append(index)
                continue
            # The kubelet gave the card to the reservation pod, which keeps it for its group.
            for member in pods.values():
                if member is not pod and set(kai.groups(member)) & set(kai.groups(pod)):
                    named[member.key].append(index)
    return dict(named)


def _named_before(
    allocations: Mapping[PodKey, Sequence[Allocation]],
    named: Mapping[PodKey, list[int]],
    checkpoint: Checkpoint,
    cards: int,
) -> dict[PodKey, list[int]]:
    """Returns the shared cards on which pods were named earlier. dcgm-exporter names only one holder at a time."""
    cards_by_pod = {}
    for key in checkpoint.exact & allocations.keys():
        shares = checkpoint.shares.get(key, ())
        if _needs_every_card(shares, len(checkpoint.inventory.cards)):
            continue  # Such a holding is exact even if no source has named it.
        if all(allocation.share < WHOLE and allocation.card is None for allocation in allocations[key]):
            indices = list(dict.fromkeys([*named.get(key, ()), *(at for at, _ in shares if at < cards)]))
            cards_by_pod[key] = sorted(indices[: sum(allocation.count for allocation in allocations[key])])
    return {key: indices for key, indices in cards_by_pod.items() if indices}


def _needs_every_card(shares: Shares, cards: int) -> bool:
    """Returns whether these shares would fit on no fewer cards than the node has, which leaves no card to guess."""
    return len(shares) == cards and sum(share for _, share in shares) > max(0, cards - 1)


def _holding(
    pod: Pod, allocations: Sequence[Allocation], assignments: list[Assignment], cards: Sequence[Card], *, is_named: bool
) -> tuple[Holding, list[Taken]]:
    taken: list[Taken] = []
    shares: dict[int, Fraction] = {}
    for allocation, index, count in assignments:
        card = Card() if index is None else cards[index]
        request = amount_of(card, allocation.share, count, allocation.share_vram_bytes, allocation.gflops)
        taken.append((allocation.source, count, index, request))
        if index is not None:
            shares[index] = shares[index] + request.gpus if index in shares else request.gpus
    request = limit = total_of(amount for *_, amount in taken)
    if any(part.vram_limit_bytes or part.gflops_limit or (part.unit and part.unit.burst > 1) for part in allocations):
        # How a guess has spread an allocation over the cards must not change its limit.
        placed = {allocation: index for allocation, index, _ in assignments}
        limited = assignments if is_named else [(part, placed[part], part.count) for part in allocations]
        limit = total_of(
            _limit(part, Card() if index is None else cards[index], count) for part, index, count in limited
        )
    by_index = _shared_shares(tuple(sorted(shares.items())))
    return Holding(pod, request, limit, by_index, is_named or _needs_every_card(by_index, len(cards)), _qos(pod)), taken


@lru_cache(maxsize=1024)
def _shared_shares(shares: Shares) -> Shares:
    """Returns one object for all equal shares, to save memory."""
    return shares


def _limit(allocation: Allocation, card: Card, count: int) -> Amount:
    unit, vram_bytes = allocation.unit, allocation.share_vram_bytes
    if unit and unit.burst > 1:
        # Time slices may use all of the devices that they were cut from.
        devices = math.ceil(count / unit.burst)
        return amount_of(card, unit.share * unit.burst, devices, vram_bytes and vram_bytes * unit.burst)
    vram_bytes, gflops = allocation.vram_limit_bytes or vram_bytes, allocation.gflops_limit or allocation.gflops
    return amount_of(card, allocation.share, count, vram_bytes, gflops)


def _qos(pod: Pod) -> Qos:
    stated = pod.annotations.get(fusion.QOS, "").strip().lower()
    if stated in get_args(Qos):
        return cast(Qos, stated)
    return "critical" if pod.priority_class in _SYSTEM_PRIORITIES else _QOS_BY_CLASS.get(pod.qos_class, "low")


def _recovery_errors(stated_ids: Sequence[str], memory: FaultRecords) -> list[str]:
    if all(map(FAULT_ID.fullmatch, stated_ids)):
        return []
    ids = ",".join(fault.id for fault in memory.recorded if fault.end is None)
    return [f"Annotation {RECOVERED} takes the ids of faults{f', such as {ids}' if ids else ', and none is open'}."]


def _index_errors(spec: NodeSpec, cards: int) -> list[str]:
    out_of_range = [str(index) for index in spec.card_indices if index >= cards]
    if not out_of_range or not cards:
        return []
    return [f"spec.gpuCardIndices has {', '.join(out_of_range[:10])}, but the node's cards are 0 to {cards - 1}."]
