"""How many pods of one kind the nodes take, where the pods have rules about each other."""

from collections import Counter
from collections.abc import Mapping

from gputracker.scheduling.candidates import Candidates, Filters
from gputracker.scheduling.neighbours import Tally
from gputracker.scheduling.node_sets import NodeSet, positions

# By the position of a node.
Slots = Mapping[int, int]


def slots_on(filters: Filters, candidates: Candidates, nodes: NodeSet) -> Slots:
    """By their requests and their ports alone."""
    infos, request = filters.cluster.nodes, candidates.request
    if candidates.pod.constraints.host_ports:
        return dict.fromkeys(positions(nodes), 1)
    return {position: infos[position].holds(request) for position in positions(nodes)}


def own_tallies(candidates: Candidates) -> list[Tally]:
    """Those whose answer changes as more such pods are placed. Affinity to pods that run adds no domain."""
    seeks_running = any(one.counts for one in candidates.tallies if one.rule.kind == "pod affinity")
    return [
        one
        for one in candidates.tallies
        if one.rule.counts(candidates.pod) and not (seeks_running and one.rule.kind == "pod affinity")
    ]


def span(filters: Filters, candidates: Candidates) -> tuple[int, int]:
    """The scheduler places at least so many, whatever it chooses; and at most so many."""
    own = own_tallies(candidates)
    # A domain that a spread bars now may open, once the others have caught up.
    fixed = [one for one in candidates.tallies if not (one in own and one.rule.spread)]
    nodes = candidates.before_tallies
    for allowed in filters.neighbours.allowed(fixed).values():
        nodes &= allowed
    slots = slots_on(filters, candidates, nodes) if candidates.nodes else {}
    if not (own and slots):
        return sum(slots.values()), sum(slots.values())
    spans = [_span_under(filters, one, slots) for one in own]
    return spans[0] if len(spans) == 1 else (1, min(most for _, most in spans))


def _span_under(filters: Filters, tally: Tally, slots: Slots) -> tuple[int, int]:
    rule, room = tally.rule, Counter[str | None]()
    for position, count in slots.items():
        room[filters.cluster.nodes[position].node.labels.get(rule.key)] += count
    unlabelled = room.pop(None, 0)
    if rule.spread:
        domains, counts = filters.neighbours.domains_among(rule.key, rule.nodes), tally.counts
        lowest = (
            min(counts.get(one, 0) + room[one] for one in domains) if len(domains) >= rule.spread.min_domains else 0
        )
        total = sum(
            min(most, max(0, lowest + rule.spread.max_skew - counts.get(one or "", 0))) for one, most in room.items()
        )
        return total, total
    if rule.kind == "pod anti-affinity":
        return len(room) + unlabelled, len(room) + unlabelled
    # The first pod decides the domain of all.
    return min(room.values()), max(room.values())
