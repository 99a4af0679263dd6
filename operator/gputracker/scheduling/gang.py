"""Whether several pods can all start together."""

import enum
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from gputracker.ledger.jobs import PodSet
from gputracker.scheduling.candidates import Filters
from gputracker.scheduling.node_info import PARTS
from gputracker.scheduling.node_sets import common, union
from gputracker.scheduling.search import Member, search
from gputracker.scheduling.slots import Slots, own_tallies, slots_on, span

# A search ends after so many steps, which take about a second.
MOST_STEPS = 30_000


class Together(enum.Enum):
    # Whatever order the scheduler takes them in, and whichever nodes it chooses.
    ALWAYS = enum.auto()
    # Some placement holds them all, but the scheduler is not known to find it.
    SOMETIMES = enum.auto()
    # None was found, and not all were tried.
    UNTRIED = enum.auto()
    NEVER = enum.auto()


def members_of(filters: Filters, pod_sets: Sequence[PodSet]) -> list[Member]:
    """Those that ask for the most cards first. Sets that no rule tells apart become one."""
    found = [Member(one.pod, filters.of(one.pod), one.count) for one in pod_sets if one.count]
    rules = list({tally.rule for one in found for tally in one.candidates.tallies})
    merged: dict[Hashable, Member] = {}
    for one in found:
        candidates = one.candidates
        where = candidates.request, candidates.allowed, candidates.before_tallies, candidates.tallies
        key = (*where, one.pod.constraints.host_ports, *(rule.counts(one.pod) for rule in rules))
        merged[key] = replace(merged[key], count=merged[key].count + one.count) if key in merged else one
    return sorted(merged.values(), key=_size, reverse=True)


def together(filters: Filters, members: Sequence[Member], most_steps: int = MOST_STEPS) -> Together:
    if len(members) == 1:
        (one,) = members
        if not own_tallies(one.candidates) and one.candidates.nodes.bit_count() >= one.count:
            return Together.ALWAYS
        least, most = span(filters, one.candidates)
        if one.count <= least or one.count > most:
            return Together.ALWAYS if one.count <= least else Together.NEVER
    elif any(most_of(filters, one, members) < one.count for one in members) or shortfall(filters, members):
        return Together.NEVER
    elif most_steps and all(_has_room_whatever_others_take(filters, one, members) for one in members):
        return Together.ALWAYS
    if not most_steps:
        return Together.UNTRIED
    found = search(filters, members, most_steps)
    if found.placed:
        return Together.ALWAYS if found.complete and not found.stuck else Together.SOMETIMES
    return Together.NEVER if found.complete else Together.UNTRIED


def most_of(filters: Filters, member: Member, members: Sequence[Member]) -> int:
    """No more of its pods can be placed than this."""
    candidates = member.candidates
    if not may_gain_nodes(member, members):
        return span(filters, candidates)[1]
    narrowing = tuple(one for one in candidates.tallies if one.rule.kind == "pod anti-affinity")
    nodes = common(candidates.before_tallies, filters.neighbours.allowed(narrowing).values())
    return span(filters, replace(candidates, tallies=narrowing, nodes=nodes))[1]


def may_gain_nodes(member: Member, members: Sequence[Member]) -> bool:
    """Whether placing the others may open nodes to it."""
    rules = [one.rule for one in member.candidates.tallies if one.rule.kind != "pod anti-affinity"]
    return any(rule.counts(other.pod) for rule in rules for other in members if other is not member)


def shortfall(filters: Filters, members: Sequence[Member]) -> tuple[str, int, int] | None:
    """A resource of which they need more than there is, in pieces as large as they ask: its name, and both amounts."""
    cluster = filters.cluster
    names = (
        name for one in members for name in (*one.candidates.request.card_resources, *one.candidates.request.amounts)
    )
    for name in dict.fromkeys(names):
        if any(scheme.sizes(name) for scheme in cluster.schemes):
            continue
        asks = [(one.candidates.request.amounts.get(name, 0), one) for one in members]
        for piece in (1, *{amount for amount, _ in asks if amount}):
            nodes = union(one.candidates.before_tallies for amount, one in asks if amount >= piece)
            needed = sum(amount // piece * one.count for amount, one in asks)
            if needed > (free := sum(max(0, info.free.get(name, 0)) // piece for info in cluster.members(nodes))):
                return name, needed * piece, free * piece
    return None


def _size(member: Member) -> tuple[int, int]:
    request = member.candidates.request
    return sum(request.amounts[name] for name in request.card_resources), request.amounts.get("cpu", 0)


def _has_room_whatever_others_take(filters: Filters, member: Member, members: Sequence[Member]) -> bool:
    candidates, others = member.candidates, [other for other in members if other is not member]
    if any(_are_bound_up(member, other) or _are_bound_up(other, member) for other in others):
        return False
    rivals = [other for other in others if other.candidates.before_tallies & candidates.before_tallies]
    slots = slots_on(filters, candidates, candidates.before_tallies if candidates.tallies else candidates.nodes)
    losses = sorted(_losses(filters, member, rivals, slots), reverse=True)
    if candidates.tallies:
        return not any(losses) and span(filters, candidates)[0] >= member.count
    # Each other pod lands on one node, and there it takes no more places than it is larger.
    by_nodes = sum(losses[: sum(other.count for other in rivals)])
    by_size = sum(_places_taken(other, member) * other.count for other in rivals)
    return sum(min(count, member.count) for count in slots.values()) - by_nodes >= member.count or (
        sum(slots.values()) - by_size >= member.count
    )


def _are_bound_up(member: Member, other: Member) -> bool:
    ports = set(member.pod.constraints.host_ports).intersection(other.pod.constraints.host_ports)
    return bool(ports) or any(one.rule.counts(other.pod) for one in member.candidates.tallies)


def _losses(filters: Filters, member: Member, rivals: Sequence[Member], slots: Slots) -> list[int]:
    """For each node: the places that it would lose, of those that it could use, if all rivals crowded there."""
    losses, request = [], member.candidates.request
    for position, count in slots.items():
        info = filters.cluster.nodes[position]
        crowded, usable = info.copy(), min(count, member.count)
        for other in (other for other in rivals if other.candidates.before_tallies >> position & 1):
            asked, most = other.candidates.request, min(other.count, info.holds(other.candidates.request))
            if asked.parts_on(info) and request.wants_cards:
                crowded.free["pods"] = 0
            for name, amount in asked.amounts.items():
                crowded.free[name] = crowded.free.get(name, 0) - amount * most
        losses.append(usable - min(usable, crowded.holds(request)))
    return losses


def _places_taken(other: Member, member: Member) -> float:
    request, theirs = member.candidates.request, other.candidates.request
    if any(PARTS in one.candidates.enough for one in (member, other)):
        return math.inf
    return max(-(-theirs.amounts.get(name, 0) // amount) for name, amount in request.amounts.items())
