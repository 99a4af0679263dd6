"""Every node that has cards, with its state and its figures, and the totals of those nodes and of their pools."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

import msgspec

from gputracker.advice.draining import DrainVerdict, drain_verdicts
from gputracker.answers.answer import Answer, Cards
from gputracker.answers.card_states import card_states
from gputracker.answers.filters import Filter, Subject
from gputracker.answers.node_notes import node_notes
from gputracker.answers.node_problem import problem_of
from gputracker.answers.selection import select_nodes
from gputracker.answers.snapshot import Snapshot
from gputracker.answers.status import GPUTotals, add_up
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.node_facts import ZONE, cuda_of, state_of
from gputracker.ledger.pools import Totals, rounded, with_own_totals
from gputracker.ledger.records import NodeSpec
from gputracker.ledger.usage import node_used
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.conditions import Finding
from gputracker.resources.node_status import NodeView, node_status


@dataclass(frozen=True, slots=True)
class NodesQuestion:
    wanted: Filter
    # Whether to judge if each node could be drained, and whether to keep only those that could.
    with_drains: bool = False
    only_drainable: bool = False
    with_gpu_nodes: bool = False


class FleetDrain(msgspec.Struct):
    verdict: str
    why: str


class FleetNode(msgspec.Struct, kw_only=True, gc=False):
    name: str
    model: str | None
    sharing: str | None
    state: str
    gpus: int | None
    allocated: Cards | None
    free: Cards | None
    # The unallocated cards that are not free, by the state of the node.
    cordoned: Cards | None
    not_ready: Cards | None
    out_of_service: Cards | None
    unhealthy: int
    # The allocated cards, weighted by their load.
    used: Cards | None
    # Sentences that say why some of the node's cards are not counted, are unhealthy or cannot be used.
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
    # False if no card of the cluster has a reading.
    has_readings: bool
    # If they were asked for: each node's GPUNode, as the operator would write it now.
    gpu_nodes: list[Json] | msgspec.UnsetType = msgspec.UNSET


def answer_nodes(question: NodesQuestion, snapshot: Snapshot, why_holdings_unknown: str = "") -> Fleet:
    """The caller must be allowed to see all nodes and all pods."""
    ledger, accounts = snapshot.ledger, select_nodes(snapshot, question.wanted)
    notes, verdicts = [], {}
    if question.with_drains or question.only_drainable:
        verdicts = drain_verdicts(ledger, [account.node.name for account in accounts])
        notes.append("Each node is judged as if it were the only one to be drained.")
    if question.only_drainable:
        accounts = [account for account in accounts if verdicts[account.node.name].verdict == "yes"]
    by_pool: defaultdict[str, list[NodeAccount]] = defaultdict(list)
    for account in accounts:
        for pool in snapshot.pools.get(account.node.name) or [""]:
            by_pool[pool].append(account)
    return Fleet(
        nodes=[
            _fleet_node(snapshot, account, sums, verdicts.get(account.node.name))
            for account, sums in with_own_totals(accounts)
        ],
        totals=add_up(snapshot, accounts),
        pools={pool: add_up(snapshot, by_pool[pool]) for pool in sorted(snapshot.pool_names)},
        untracked=add_up(snapshot, by_pool[""]),
        cardless=[]
        if question.wanted.node_selector
        else sorted(
            name
            for name in ledger.cardless
            if name in snapshot.pools and question.wanted.matches(Subject(nodes=[name]))
        ),
        has_readings=bool(ledger.readings),
        gpu_nodes=[_gpu_node(snapshot, account, why_holdings_unknown) for account in accounts]
        if question.with_gpu_nodes
        else msgspec.UNSET,
        notes=[*node_notes(snapshot, question.wanted, accounts), *notes],
    )


def _fleet_node(snapshot: Snapshot, account: NodeAccount, sums: Totals, drain: DrainVerdict | None) -> FleetNode:
    node = account.node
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
        problem=problem_of(account, reading),
        cards="".join(card_states(account, reading)),
        pools=list(snapshot.pools.get(node.name, ())),
        driver=snapshot.driver_of(account),
        cuda=cuda_of(account, reading),
        zone=node.labels.get(ZONE),
        drain=FleetDrain(*drain) if drain else msgspec.UNSET,
    )


def _gpu_node(snapshot: Snapshot, account: NodeAccount, why_holdings_unknown: str) -> Json:
    ledger, name = snapshot.ledger, account.node.name
    (stored_as, stored), reading = snapshot.stored_gpu_node(name), ledger.readings.get(name)
    findings = () if ledger.holdings_known else (Finding("HoldingsKnown", False, "NotRead", why_holdings_unknown),)
    view = NodeView(name, account, NodeSpec(), reading, holdings_known=ledger.holdings_known, findings=findings)
    status = node_status(view, ledger.settings, {}, None, snapshot.now)
    # Only its pods tell whether a cordoned node is still Migrating or has Succeeded.
    if status["phase"] == "Succeeded" and not ledger.holdings_known:
        del status["phase"]
    return {
        "apiVersion": kinds.GPU_NODE.api_version,
        "kind": kinds.GPU_NODE.name,
        "metadata": {"name": stored_as},
        "spec": stored.get("spec") or {"manageMode": "AutoSelect"},
        "status": status,
    }
