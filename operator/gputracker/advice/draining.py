"""Which nodes could be drained now, each taken alone."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from gputracker.advice.protections import Protections
from gputracker.advice.recommendations.consolidate import leaving
from gputracker.advice.scheduling.broken import without_broken
from gputracker.advice.scheduling.cluster_info import ClusterInfo
from gputracker.advice.scheduling.moves import Plan, can_move
from gputracker.advice.words import counted
from gputracker.ledger.ledger import Ledger


class Drain(NamedTuple):
    verdict: Literal["yes", "no", "unknown"]
    why: str


def drains(ledger: Ledger, names: Iterable[str]) -> dict[str, Drain]:
    """`ledger` has all nodes, since any may take the pods."""
    plan = Plan(ClusterInfo(without_broken(ledger)[0]))
    protections = Protections(ledger.tables)
    return {name: _drain(plan, protections, name) for name in names}


def _drain(plan: Plan, protections: Protections, name: str) -> Drain:
    info = plan.cluster.by_name[name]
    pods = leaving(info)
    if against := protections.against_evicting(pods, info.node):
        return Drain("no", str(against[0]))
    if not pods:
        return Drain("yes", "It runs no pod of its own")
    if unknown := protections.why_budgets_are_unknown(pods):
        return Drain("unknown", unknown)
    restarted = f"It restarts {counted(len(pods), 'pod')}"
    if all(map(can_move, pods)) and plan.is_sure_of_room(name, pods):
        return Drain("yes", f"{restarted}, for which other nodes have room")
    return Drain("unknown", f"{restarted}, which may then have to wait")
