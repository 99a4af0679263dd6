"""Draws up the account of one node."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import cast, get_args

from gputracker.ledger import vendors
from gputracker.ledger.account import Amount, Holding, NodeAccount, Qos, amount_of, total_of
from gputracker.ledger.availability import Taken, available
from gputracker.ledger.checkpoint import GRACE_SECONDS, Checkpoint, standing
from gputracker.ledger.faults.blame import Hints
from gputracker.ledger.faults.fault import FAULT_ID, RECOVERED, FaultRecords
from gputracker.ledger.faults.following import followed, next_look
from gputracker.ledger.faults.hits import with_hits
from gputracker.ledger.faults.outages import RECENT_SECONDS, recent_outages
from gputracker.ledger.faults.sightings import Scene
from gputracker.ledger.health import broken_on_offer, steadied, unhealthy_cards
from gputracker.ledger.identity import identified, with_readings, with_registered
from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, NONE, WHOLE, Allocation, Card, Inventory
from gputracker.ledger.placement import Assignment, CardPlacement
from gputracker.ledger.prices import node_price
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
    """All that is known of one node."""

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
    # Those that have been given devices of the node's pools.
    pool_claims: Sequence[ResourceClaim] = ()
    # The pods that its kubelet has rejected, and those of any node that have failed lately.
    rejected: Sequence[Pod] = ()
    failed: Mapping[PodKey, Pod] = field(default_factory=dict)
    # The words in its GPUNode's annotation for faults that are over.
    recovered: tuple[str, ...] = ()


def account_for(sources: Sources, settings: Settings, now: float) -> NodeAccount:
    node, spec = sources.node, sources.spec
    # A node made again under the same name is another machine.
    checkpoint = sources.checkpoint if sources.checkpoint and sources.checkpoint.node_uid == node.uid else Checkpoint()
    facts = vendors.NodeFacts(node, settings, sources.slices, sources.taint_rules)
    fresh = vendors.discover(facts)
    discovered, missing_since = standing(fresh, checkpoint, now)
    remembered = checkpoint.memory
    if missing_since is None:
        discovered, remembered = with_vanished_cards(fresh, checkpoint, sources.recovered, int(now))

    cards, doubts = with_readings(discovered.cards, sources.reading, settings.catalog)
    registered: dict[PodKey, int] = {}
    if sources.registered:
        cards, registered = with_registered(cards, sources.registered, spec.card_indices, settings.catalog)
    inventory = replace(discovered, cards=tuple(identified(card, settings.catalog) for card in cards))
    managed = tuple(at for at in range(len(cards)) if not spec.card_indices or at in spec.card_indices)

    pods = {pod.key: pod for pod in sources.pods if vendors.wants_cards(pod, settings)}
    allocations, pod_doubts, asked, signs = _allocations(pods, inventory, sources, settings)
    unread = dict.fromkeys(fresh.uncounted) | {name: asked[name] for name in asked if name not in fresh.uncounted}
    named = _named_by_kubelet(inventory, sources.reading, pods)
    named |= _named_before(allocations, named, checkpoint, len(cards)) if sources.reading else {}

    plugin_away = missing_since is not None and not fresh.advertised
    held = {
        key: {*named.get(key, ()), *(one.card for one in found if one.card is not None)}
        or {at for at, _ in checkpoint.shares.get(key, ())}
        for key, found in allocations.items()
    }
    scene = Scene(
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
    known = followed(remembered, scene, Hints(checkpoint.unhealthy, held), int(now))
    unhealthy, broken = unhealthy_cards(known, scene, checkpoint.unhealthy), broken_on_offer(known, scene)
    usable = [at for at in managed if at not in unhealthy]

    placement = CardPlacement(len(cards), usable)
    placement.place(allocations, named, checkpoint.shares)
    holdings, taken = [], []
    for key in allocations:
        exact = key in named or all(allocation.card is not None for allocation in allocations[key])
        holding, amounts = _holding(
            pods[key], allocations[key], placement.assignments[key], inventory.cards, exact=exact
        )
        holdings.append(holding)
        # A pod on a broken card has one of the units on offer, but none of the cards that work.
        amounts = [(*one[:3], Amount()) if exact and one[2] in broken else one for one in amounts]
        taken += [one for one in amounts if not exact or one[2] in managed]

    for one in claims.kept_idle(sources.pool_claims, inventory, pods.values(), settings) if sources.pool_claims else ():
        if one.card in managed:
            taken.append((one.source, 1, one.card, amount_of(inventory.cards[one.card], one.share, 1, one.vram_bytes)))

    # The card of a reservation without members is not free. It is no holding either: the history bills a holder
    # from its start, which would charge again for the time in which the members held the card.
    idle_reservations = kai.reservations_without_members(pods, allocations) if cards else ()
    for key in idle_reservations:
        for kept in vendors.request_of(pods[key], inventory, sources.claims, settings).allocations:
            amount = amount_of(inventory.cards[kept.card or 0], kept.share, kept.count, kept.share_vram_bytes)
            taken.append((kept.source, kept.count, kept.card, amount))

    total = total_of(amount_of(inventory.cards[at], WHOLE) for at in managed)
    free = Amount() if plugin_away else available(inventory, usable, node.allocatable, taken)
    cost, spec_errors = node_price(spec.cost_per_hour, inventory.cards, settings)
    allocated = total_of(holding.request for holding in holdings)
    if allocated.gpus > len(cards) and not (unread or fresh.broken):
        doubts.append(f"Pods hold {float(allocated.gpus):g} cards, but the node has {len(cards)}.")
    memory = with_hits(known, scene, holdings, checkpoint, sources.failed, int(now))
    outages = recent_outages(memory, now)
    ends = [next_look(memory, scene, int(now)), *(start + RECENT_SECONDS for start in outages[:1])]
    ends.append(None if missing_since is None else missing_since + GRACE_SECONDS)
    account = NodeAccount(
        node,
        inventory,
        steadied(discovered, memory),
        managed,
        unhealthy,
        tuple(holdings),
        total,
        allocated,
        # What is free of an unknown amount is unknown too.
        Amount(free.gpus, total.vram_bytes and free.vram_bytes, total.gflops and free.gflops),
        cost,
        (*spec_errors, *_index_errors(spec, len(cards)), *_recovery_errors(sources.recovered, memory)),
        (*inventory.doubts, *doubts, *pod_doubts),
        missing_since,
        registered,
        uncounted=tuple(unread | signs),
        idle_reservations=idle_reservations,
        broken=fresh.broken,
        memory=memory,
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
    """For a node that cannot be counted and has no last account: the cards of its checkpoint, and nothing else."""
    node, known = sources.node, sources.checkpoint or Checkpoint()
    bare = Sources(Node(node.name, node.uid), spec=sources.spec, registered=sources.registered)
    account = account_for(replace(bare, checkpoint=replace(known, missing_since=None)), settings, now)
    return replace(account, node=node, missing_since=None, holdings_known=False, memory=known.memory)


def _allocations(
    pods: Mapping[PodKey, Pod], inventory: Inventory, sources: Sources, settings: Settings
) -> tuple[dict[PodKey, Sequence[Allocation]], list[str], dict[str, PodKey], dict[str, PodKey]]:
    """Each holder's allocations, sorted by pod; doubts; and the first pod with each uncounted name and unread sign."""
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
            possible = _possible(request.allocations, len(inventory.cards))
            if possible != request.allocations:
                doubts.append(f"Pod {'/'.join(key)} asks for more cards than the node has, and counts on each of them.")
            if possible:
                allocations[key] = possible
    return claims.shared_out(allocations) if inventory.devices else allocations, doubts, unread, signs


def _possible(allocations: tuple[Allocation, ...], cards: int) -> tuple[Allocation, ...]:
    """A pod may be bound with any request. One that no node could grant must not swamp the sums of a whole pool."""
    found, cards_left = [], max(1, cards)
    for one in allocations:
        count = one.count
        if one.one_per_card:
            count = min(count, cards_left)
            cards_left -= count
        elif count > MAX_CARDS_PER_NODE and one.share * count > MAX_CARDS_PER_NODE:
            count = math.ceil(cards / one.share)
        if count:
            found.append(one if count == one.count else replace(one, count=count))
    return tuple(found)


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
    """dcgm-exporter names one holder of a shared card, and not always the same. A pod stays where it was named."""
    found = {}
    for key in checkpoint.exact & allocations.keys():
        if all(one.share < WHOLE and one.card is None for one in allocations[key]):
            before = [at for at, _ in checkpoint.shares.get(key, ()) if at < cards]
            known = list(dict.fromkeys([*named.get(key, ()), *before]))
            found[key] = sorted(known[: sum(one.count for one in allocations[key])])
    return {key: known for key, known in found.items() if known}


def _holding(
    pod: Pod, allocations: Sequence[Allocation], assignments: list[Assignment], cards: Sequence[Card], *, exact: bool
) -> tuple[Holding, list[Taken]]:
    taken: list[Taken] = []
    shares: dict[int, Fraction] = {}
    for allocation, index, count in assignments:
        card = Card() if index is None else cards[index]
        request = amount_of(card, allocation.share, count, allocation.share_vram_bytes, allocation.gflops)
        taken.append((allocation.source, count, index, request))
        if index is not None:
            shares[index] = shares[index] + request.gpus if index in shares else request.gpus
    request = limit = total_of(one[3] for one in taken)
    if any(one.vram_limit_bytes or one.gflops_limit or (one.unit and one.unit.burst > 1) for one in allocations):
        # How a guess has spread an allocation over the cards must not change its limit.
        placed = {allocation: index for allocation, index, _ in assignments}
        limited = assignments if exact else [(one, placed[one], one.count) for one in allocations]
        limit = total_of(_limit(one, Card() if index is None else cards[index], count) for one, index, count in limited)
    return Holding(pod, request, limit, tuple(sorted(shares.items())), exact, _qos(pod)), taken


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


def _recovery_errors(words: Sequence[str], memory: FaultRecords) -> list[str]:
    if all(map(FAULT_ID.fullmatch, words)):
        return []
    ids = ",".join(one.id for one in memory.recorded if one.end is None)
    return [f"Annotation {RECOVERED} takes the ids of faults{f', such as {ids}' if ids else ', and none is open'}."]


def _index_errors(spec: NodeSpec, cards: int) -> list[str]:
    past = [str(index) for index in spec.card_indices if index >= cards]
    if not past or not cards:
        return []
    return [f"spec.gpuCardIndices has {', '.join(past[:10])}, but the node's cards are 0 to {cards - 1}."]
