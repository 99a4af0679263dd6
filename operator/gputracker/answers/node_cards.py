"""One node, card by card: each card's state, holders and readings, and the node's faults."""

import msgspec

from gputracker.answers.answer import Answer, Viewer
from gputracker.answers.card_states import CardState, card_states
from gputracker.answers.fault_entry import FaultEntry, fault_entry
from gputracker.answers.node_notes import problems_of
from gputracker.answers.node_problem import health_problems
from gputracker.answers.snapshot import Snapshot
from gputracker.answers.status import GPUTotals, add_up
from gputracker.history.fault_history import owners_of_holdings
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.faults.fault import on_card
from gputracker.ledger.node_facts import ZONE, cuda_of, state_of
from gputracker.ledger.phrases import Attribution, attribution
from gputracker.ledger.pools import rounded
from gputracker.ledger.readings import CardReading, NodeReading, reading_of

# These states do not reveal whether a pod holds the card.
_PUBLIC_STATES = (CardState.NOT_READY, CardState.UNHEALTHY, CardState.OVERHEATED, CardState.NOT_MANAGED)


class CardHolder(msgspec.Struct):
    namespace: str
    name: str
    workload: str
    user: str | None
    share: float
    attribution: Attribution


class NodeCard(msgspec.Struct, kw_only=True):
    index: int
    model: str | None
    uuid: str | None
    state: CardState | None
    # The ID of the fault that makes the card unhealthy.
    fault: str | None
    holders: list[CardHolder]
    load: float | None
    memory_used_bytes: int | None
    memory_bytes: int | None
    temperature_celsius: float | None
    power_watts: float | None


class NodeCards(Answer):
    name: str
    model: str | None
    sharing: str
    state: str
    driver: str | None
    cuda: str | None
    zone: str | None
    totals: GPUTotals | None
    problems: list[str]
    recent_outages: int
    cards: list[NodeCard]
    faults: list[FaultEntry]


def answer_node_cards(account: NodeAccount, viewer: Viewer, snapshot: Snapshot) -> NodeCards:
    name = account.node.name
    reading = snapshot.ledger.readings.get(name)
    return NodeCards(
        name=name,
        model=account.model,
        sharing=account.inventory.sharing,
        state=state_of(account),
        driver=snapshot.driver_of(account),
        cuda=cuda_of(account, reading),
        zone=account.node.labels.get(ZONE),
        totals=add_up(snapshot, [account]) if viewer.sees_all_pods else None,
        problems=[*health_problems(account, reading), *problems_of(account)],
        recent_outages=account.recent_outages,
        cards=[
            _card(account, index, state, reading, viewer) for index, state in enumerate(card_states(account, reading))
        ],
        faults=[
            fault_entry(name, fault, int(snapshot.now), viewer, owners_of_holdings([account]))
            for fault in account.fault_records.recorded
        ],
        hidden=[] if viewer.sees_all_pods else ["totals", "cards.state", "cards.holders", "faults.pods"],
    )


def _card(account: NodeAccount, index: int, state: CardState, reading: NodeReading | None, viewer: Viewer) -> NodeCard:
    card, fault = account.cards[index], on_card(account.fault_records.open_failures, account.cards, index)
    measured = reading_of(index, card, reading) or CardReading(index)
    holders = [
        CardHolder(
            pod.namespace,
            pod.name,
            str(pod.workload),
            pod.life.person,
            rounded(share),
            attribution(exact=holding.exact),
        )
        for holding, share in account.holders(index)
        if viewer.sees((pod := holding.pod).namespace)
    ]
    return NodeCard(
        index=index,
        model=card.model,
        uuid=card.uuid,
        state=state if viewer.sees_all_pods or state in _PUBLIC_STATES else None,
        fault=fault.id if fault else None,
        holders=holders,
        load=measured.utilization,
        memory_used_bytes=measured.vram_used_bytes,
        memory_bytes=card.vram_bytes or measured.vram_seen_bytes,
        temperature_celsius=measured.temperature_celsius,
        power_watts=measured.power_watts,
    )
