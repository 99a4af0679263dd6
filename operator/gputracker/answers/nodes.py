"""Every node that has cards, with its state and its figures, and the totals of those nodes and of their pools."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

import msgspec

from gputracker.advice.draining import DrainVerdict, drain_verdicts
from gputracker.answers.answer import Answer
from gputracker.answers.card_states import card_states
from gputracker.answers.filters import Filter
from gputracker.answers.node_notes import node_notes
from gputracker.answers.selection import select_nodes
from gputracker.answers.snapshot import Snapshot
from gputracker.answers.status import ClusterNode, GPUTotals, add_up
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.node_facts import ZONE, cuda_of, state_of
from gputracker.ledger.pools import rounded, totals
from gputracker.ledger.usage import node_used


@dataclass(frozen=True, slots=True)
class NodesQuestion:
    wanted: Filter
    # Whether to judge if each node could be drained, and whether to keep only those that could.
    with_drains: bool = False
    only_drainable: bool = False


class FleetDrain(msgspec.Struct):
    verdict: str
    why: str


class FleetNode(msgspec.Struct, kw_only=True, gc=False):
    name: str
    model: str | None
    sharing: str | None
    state: str
    gpus: int | None
    allocated: float | None
    free: float | None
    # The unallocated cards that are not free, by the state of the node.
    cordoned: float | None
    not_ready: float | None
    out_of_service: float | None
    unhealthy: int
    # The allocated cards, weighted by their load.
    used: float | None
    # A sentence that says why the node's cards are not counted, or cannot be used.
    problem: str | None
    # One letter of `CardState` for each card.
    cards: str
    pools: list[str]
    driver: str | None
    cuda: str | None
    zone: str | None
    drain: FleetDrain | msgspec.UnsetType = msgspec.UNSET


class Fleet(Answer):
    nodes: list[FleetNode]
    totals: GPUTotals
    pools: dict[str, GPUTotals]
    # The totals of the nodes that no tracker lists.
    untracked: GPUTotals
    # The nodes that a tracker lists, but that have no card.
    cardless: list[str]


def answer_nodes(question: NodesQuestion, snapshot: Snapshot) -> Fleet:
    """The caller must be allowed to see all nodes and all pods."""
    ledger, accounts = snapshot.ledger, select_nodes(snapshot, question.wanted)
    notes, verdicts = [], {}
    if question.with_drains or question.only_drainable:
        verdicts = drain_verdicts(ledger, [account.node.name for account in accounts])
        notes.append("Each node is judged as if it were the only one to be drained.")
    if question.only_drainable:
        accounts = [account for account in accounts if verdicts[account.node.name].verdict == "yes"]
    by_pool: defaultdict[str, list[ClusterNode]] = defaultdict(list)
    for account in accounts:
        for pool in snapshot.pools.get(account.node.name) or [""]:
            by_pool[pool].append((snapshot, account))
    return Fleet(
        nodes=[_fleet_node(snapshot, account, verdicts.get(account.node.name)) for account in accounts],
        totals=add_up([(snapshot, account) for account in accounts], ledger.holdings_known),
        pools={pool: add_up(by_pool[pool], ledger.holdings_known) for pool in sorted(snapshot.pool_names)},
        untracked=add_up(by_pool[""], ledger.holdings_known),
        cardless=[] if question.wanted else sorted(name for name in ledger.cardless if name in snapshot.pools),
        notes=[*node_notes(snapshot, question.wanted, accounts), *notes],
    )


def _fleet_node(snapshot: Snapshot, account: NodeAccount, drain: DrainVerdict | None = None) -> FleetNode:
    node, sums = account.node, totals([account])
    reading = snapshot.ledger.readings.get(node.name)
    is_counted = snapshot.ledger.holdings_known and account.holdings_known and bool(account.cards)
    used = node_used(account, reading) if is_counted else None

    def if_counted(cards: Fraction) -> float | None:
        return rounded(cards) if is_counted else None

    return FleetNode(
        name=node.name,
        model=account.model,
        sharing=account.inventory.sharing if account.cards else None,
        state=state_of(account),
        gpus=len(account.cards) or None,
        allocated=if_counted(sums.allocated),
        free=if_counted(sums.schedulable),
        cordoned=if_counted(sums.cordoned),
        not_ready=if_counted(sums.not_ready),
        out_of_service=if_counted(sums.out_of_service),
        unhealthy=sums.unhealthy,
        used=used and round(used, 2),
        problem=account.failure
        or account.misconfiguration
        or (node.out_of_service and f"The node is {node.out_of_service}.")
        or None,
        cards="".join(card_states(account, reading)),
        pools=list(snapshot.pools.get(node.name, ())),
        driver=snapshot.driver_of(account),
        cuda=cuda_of(account, reading),
        zone=node.labels.get(ZONE),
        drain=FleetDrain(*drain) if drain else msgspec.UNSET,
    )
