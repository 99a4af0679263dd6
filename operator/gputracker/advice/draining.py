"""Decides which nodes could be drained now, judging each node alone."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from gputracker.advice.consolidate import leaving
from gputracker.advice.protections import Protections
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import counted
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.moves import Plan, can_move
from gputracker.scheduling.unhealthy import without_unhealthy


class DrainVerdict(NamedTuple):
    verdict: Literal["yes", "no", "unknown"]
    why: str


def drain_verdicts(ledger: Ledger, names: Iterable[str]) -> dict[str, DrainVerdict]:
    """Returns a verdict for each named node. `ledger` must have all nodes, since any of them may take the pods."""
    plan = Plan(ClusterInfo(without_unhealthy(ledger)[0]))
    protections = Protections(ledger.tables)
    return {name: _drain(plan, protections, name) for name in names}


def _drain(plan: Plan, protections: Protections, name: str) -> DrainVerdict:
    info = plan.cluster.by_name[name]
    pods = leaving(info)
    if against := protections.eviction_obstacles(pods, info.node):
        return DrainVerdict("no", str(against[0]))
    if not pods:
        return DrainVerdict("yes", "No pod would be evicted")
    if unknown := protections.why_budgets_are_unknown(pods):
        return DrainVerdict("unknown", unknown)
    restarted = f"A drain restarts {counted(len(pods), 'pod')}"
    if all(map(can_move, pods)) and plan.is_sure_of_room(name, pods):
        return DrainVerdict("yes", f"{restarted}, for which other nodes have room")
    return DrainVerdict("unknown", f"{restarted}, which may then have to wait")
