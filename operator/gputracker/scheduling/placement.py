"""Whether the nodes would take all of a job's pods, and what that answer leaves out."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from gputracker.ledger.jobs import PodSet
from gputracker.ledger.phrases import counted, listed, sentences
from gputracker.ledger.records import Pod, Toleration
from gputracker.ledger.tables import PRIORITY_CLASSES
from gputracker.scheduling.candidates import Filters
from gputracker.scheduling.causes import Cause, Causes
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.constraints import with_rules
from gputracker.scheduling.doubts import Check, Doubt, Refusal
from gputracker.scheduling.gang import Together, may_gain_nodes, members_of, most_of, shortfall, together
from gputracker.scheduling.node_sets import common, union
from gputracker.scheduling.search import Member
from gputracker.scheduling.shortage import MORE_NODES

_PLACED = (Together.ALWAYS, Together.SOMETIMES)


@dataclass(frozen=True, slots=True)
class Placement:
    check: Check
    filters: Filters
    members: Sequence[Member]


def place(causes: Causes, pod_sets: Sequence[PodSet], among: Collection[str] | None = None) -> Placement:
    filters = Filters(causes.cluster, pod_sets, among)
    members = members_of(filters, pod_sets)
    found, doubts = together(filters, members), [doubt for one in members for doubt in one.candidates.doubts]
    if found in _PLACED:
        if found is Together.SOMETIMES:
            doubts.append(Doubt("the scheduler's choices: one placement holds all of its pods, but others may not"))
        return Placement(Check(None, [*doubts, *_narrowed(filters, pod_sets, members)]), filters, members)
    if found is Together.UNTRIED:
        doubts.append(Doubt("every way to place its pods: there are too many", may_admit=True))
    cause = why_not_together(causes, filters, members)
    doubts += _widened(causes.cluster, pod_sets, members, among)
    return Placement(Check(Refusal(cause.reason, cause.message), doubts), filters, members)


def why_not_together(causes: Causes, filters: Filters, members: Sequence[Member]) -> Cause:
    several, whole = len({one.pod.workload for one in members}) > 1, sum(one.count for one in members)
    held = union(one.candidates.allowed & one.candidates.large for one in members)

    def named(member: Member) -> str:
        which = f"{member.pod.workload}, " if several else ""
        return f"For {which}{counted(member.count, 'pod')} of {whole}:" if len(members) > 1 else ""

    for one in members:
        if (one.candidates.refusal or not may_gain_nodes(one, members)) and (cause := causes.of(one.candidates)):
            return replace(cause, message=sentences(named(one), cause.message))
    for one in members:
        if (most := most_of(filters, one, members)) < one.count:
            room = (
                f"There is room for {counted(most, 'replica')} on {counted(one.candidates.nodes.bit_count(), 'node')}"
            )
            limit = _limit(causes, one)
            message = sentences(named(one), f"{room}; it asks for {one.count}.", limit.message)
            return replace(limit, message=message)
    if short := shortfall(filters, members):
        needed, free = (causes.cards.briefly(short[0], amount) for amount in short[1:])
        state = f"Its {whole} pods ask for {needed} together, and their nodes have {free} free in pieces of that size"
        return Cause("Gang", f"{state}. Wait for a holder to end, ask for less, or {MORE_NODES}.", held)
    return Cause(
        "Gang",
        f"No placement was found that holds all {whole} of its pods at once. Ask for less, or {MORE_NODES}.",
        held,
    )


def _limit(causes: Causes, member: Member) -> Cause:
    """What keeps the other replicas out."""
    candidates, cluster, request = member.candidates, causes.cluster, member.candidates.request
    rules = [f"its {one.rule.kind} over {one.rule.key}" for one in candidates.tallies]
    rules += ["its hostPort"] if member.pod.constraints.host_ports else []
    roomy = common(candidates.allowed, candidates.enough.values())
    if sum(info.holds(request) for info in cluster.members(roomy, member.count)) >= member.count:
        what = listed(list(dict.fromkeys(rules))) or "the rules of other pods"
        return Cause("Affinity", f"The limit is {what}. Loosen that, or {MORE_NODES}.")
    nodes = candidates.allowed & candidates.large
    for state, cure in (
        ("most", "Even when empty, its nodes hold only {}"),
        ("working", "Some cards have failed; empty, its nodes hold only {}"),
    ):
        names = [name for name in request.amounts if not any(one.sizes(name) for one in cluster.schemes)]
        each = (
            min(getattr(info, state).get(name, 0) // request.amounts[name] for name in names)
            for info in cluster.members(nodes, member.count)
        )
        if (most := sum(each)) < member.count:
            return Cause("Gang", f"{cure.format(most)}. Ask for less, or {MORE_NODES}.")
    return Cause("Gang", f"Wait for a holder to end, ask for less, or {MORE_NODES}.", nodes)


def _narrowed(filters: Filters, pod_sets: Sequence[PodSet], members: Sequence[Member]) -> Iterator[Doubt]:
    """A job that fits only with the help of nodes that may not be as they seem."""
    cluster = filters.cluster
    yield from filters.blind_spots
    usable = union(one.candidates.before_tallies & one.candidates.scope for one in members)
    suspect = {
        "what is held on {}": filters.unseen,
        "whether it can run on {}: it tolerates a taint that marks a node as out of service": cluster.out_of_service,
        "whether the kubelet of {} takes it: it has rejected GPU pods": filters.rejecting,
        "{}, where room is being made for another pod": cluster.index.named(
            pod.life.nominated for pod in cluster.waiting()
        ),
    }
    suspect = {what: nodes & usable for what, nodes in suspect.items() if nodes & usable}
    if not suspect:
        return
    scope = common(cluster.index.all, (one.candidates.scope for one in members)) & ~union(suspect.values())
    # The scheduler does not know that a kubelet rejects pods, so it may choose that node though others are free.
    without = Filters(cluster, pod_sets, [info.node.name for info in cluster.members(scope)])
    if filters.rejecting & usable or together(without, members_of(without, pod_sets)) is not Together.ALWAYS:
        for what, nodes in suspect.items():
            yield Doubt(what.format(listed([info.node.name for info in cluster.members(nodes)])))


def _widened(
    cluster: ClusterInfo, pod_sets: Sequence[PodSet], members: Sequence[Member], among: Collection[str] | None
) -> list[Doubt]:
    """What the cluster may do, of itself, that would let the job in."""
    doubts, usable = [], union(one.candidates.selected & one.candidates.large for one in members)
    taints = {taint.key for info in cluster.members(usable) for taint in info.node.taints}
    if keys := sorted(
        {name for one in members for name in one.pod.requests if name in taints and usable & ~one.candidates.tolerated}
    ):
        doubts.append(
            Doubt(f"whether the API server adds a toleration for {', '.join(keys)}, as most clouds' do", False, True)
        )
        pod_sets = [replace(one, pod=_tolerating(one.pod, keys)) for one in pod_sets]
    is_victim = _victims(cluster, members)
    if any(is_victim(pod) for info in cluster.members(usable) for pod in info.pods):
        doubts.append(Doubt("whether pods of lower priority are evicted for it", False, True))
        cluster = ClusterInfo(cluster.ledger, is_victim)
    if not doubts or any(one.pod.constraints.affinity for one in members):
        return doubts
    filters = Filters(cluster, pod_sets, among)
    return [] if together(filters, members_of(filters, pod_sets)) is Together.NEVER else doubts


def _tolerating(pod: Pod, keys: Collection[str]) -> Pod:
    added = (Toleration(key, "Exists", effect="NoSchedule") for key in keys if key in pod.requests)
    return with_rules(pod, (), added)


def _victims(cluster: ClusterInfo, members: Sequence[Member]) -> Callable[[Pod], bool]:
    tables, priorities = cluster.ledger.tables, []
    for pod in (one.pod for one in members):
        known = tables.get(PRIORITY_CLASSES, pod.priority_class)
        if known is None or known.preempts:
            priorities.append(float("inf") if pod.priority_class and not known else pod.priority)
    highest = max(priorities, default=float("-inf"))
    return lambda pod: pod.priority < highest
