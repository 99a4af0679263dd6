"""Applies a filter to the nodes of a snapshot, and to the pods that hold their cards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from gputracker.answers.card_states import card_states
from gputracker.answers.filters import Filter, Subject
from gputracker.answers.node_problem import problem_of
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.ledger.faults.hits import harms
from gputracker.ledger.node_facts import cuda_of, state_of
from gputracker.ledger.phrases import listed
from gputracker.ledger.place_labels import place_label
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.selectors import matches
from gputracker.ledger.suspicions import Suspicion
from gputracker.ledger.usage import HoldingUse, holdings_with_usage, label_name


def select_nodes(snapshot: Snapshot, wanted: Filter) -> list[NodeAccount]:
    """Returns the matching nodes, sorted by name. A filter on pods selects each node where such a pod holds cards."""

    def is_wanted(account: NodeAccount) -> bool:
        node = _subject_with_states(snapshot, account)
        holders = (_with_pod(snapshot, node, holding.pod) for holding in account.holdings)
        return wanted.matches(node) or any(map(wanted.matches, holders))

    return [account for account in _candidates(snapshot, wanted) if not wanted.terms or is_wanted(account)]


def select_holdings(snapshot: Snapshot, wanted: Filter) -> Iterator[HoldingUse]:
    ledger, accounts = snapshot.ledger, _candidates(snapshot, wanted)
    if not wanted.terms:
        yield from holdings_with_usage(accounts, ledger.readings)
        return
    suspicions: defaultdict[PodKey, list[Suspicion]] = defaultdict(list)
    for suspicion in ledger.suspicions or ():
        for key in suspicion.pods:
            suspicions[key].append(suspicion)
    for account in (account for account in accounts if account.holdings):
        node = node_subject(snapshot, account)
        for use in holdings_with_usage([account], ledger.readings):
            if wanted.matches(_holding_subject(snapshot, use, node, suspicions[use.holding.pod.key])):
                yield use


def selection_notes(snapshot: Snapshot, wanted: Filter) -> list[str]:
    """Returns notes on what the filter may have missed. They name nodes, which not every caller may see."""
    accounts, notes = snapshot.ledger.accounts, unknown_value_notes(snapshot, wanted)
    if wanted and (mixed := sorted(name for name, account in accounts.items() if _has_other_models(account, wanted))):
        models = ", ".join(wanted.values("model"))
        notes.append(f"These nodes are left out, because they have other cards beside {models}: {listed(mixed)}.")
    if wanted.asks_for_idle:
        uses = select_holdings(snapshot, wanted.without("state", "word"))
        if unmeasured := sorted({use.account.node.name for use in uses if not use.measured_gpus}):
            notes.append(f"Allocated cards on {listed(unmeasured)} have no load reading, so they may be idle too.")
    return notes


def unknown_value_notes(snapshot: Snapshot, wanted: Filter) -> list[str]:
    """Returns a note for each model, pool or node that the cluster does not have, which is probably mistyped."""
    notes = []
    for term in wanted.only("model", "pool", "node").terms:
        cards = {card.model: card for account in snapshot.ledger.accounts.values() for card in account.cards}
        cluster = Subject(cards=cards.values(), pools=snapshot.pool_names, nodes=snapshot.ledger.nodes)
        if not term.matches(cluster):
            existing = listed(sorted(filter(None, cluster.values_of(term.field))), 10) or "none"
            notes.append(f"No {term.field} named {term.values[0]} is known. The known {term.field}s are: {existing}.")
    return notes


def _subject_with_states(snapshot: Snapshot, account: NodeAccount) -> Subject:
    reading, subject = snapshot.ledger.readings.get(account.node.name), node_subject(snapshot, account)
    problem = problem_of(account, reading)
    # These follow the totals, which also count the free part of a shared card, and an idle card as allocated.
    holds = {
        "free": account.node.schedulable and account.available.gpus,
        "allocated": account.holdings,
        "unhealthy": account.unhealthy,
        "problem": problem,
    }
    states = [
        *state_of(account).split(","),
        *{state.name.replace("_", "") for state in card_states(account, reading)},
        *(state for state, is_so in holds.items() if is_so),
        *(code for fault in account.fault_records.recorded if fault.end is None for code in fault.signals),
    ]
    # A card that has failed may no longer be reported, and is then known only from its faults.
    uuids = [*(card.uuid for card in account.cards), *(fault.uuid for fault in account.fault_records.recorded)]
    return subject._replace(states=states, other_text=[*subject.other_text, problem, *uuids])


def open_faults(use: HoldingUse) -> Iterator[tuple[Fault, Hit]]:
    """Yields each open fault that has hit the holding's pod."""
    for fault in use.account.fault_records.recorded:
        if fault.end is None and harms(fault):
            yield from ((fault, hit) for hit in fault.pods if hit.uid == use.holding.pod.uid)


def _candidates(snapshot: Snapshot, wanted: Filter) -> list[NodeAccount]:
    accounts = [snapshot.ledger.accounts[name] for name in sorted(snapshot.ledger.accounts)]
    if not wanted:
        return accounts
    return [
        account
        for account in accounts
        if matches(wanted.node_selector, account.node.labels) and not _has_other_models(account, wanted)
    ]


def _has_other_models(account: NodeAccount, wanted: Filter) -> bool:
    """On a node with several models it is unknown which model is allocated, so a filter on one leaves the node out."""
    cards = {card.model: card for card in account.cards} if wanted.values("model") else {}
    return len(cards) > 1 and len({wanted.only("model").matches(Subject(cards=[card])) for card in cards.values()}) > 1


def node_subject(snapshot: Snapshot, account: NodeAccount) -> Subject:
    name, sharing = account.node.name, account.inventory.sharing
    return Subject(
        nodes=[name],
        cards={card.model: card for card in account.cards}.values(),
        pools=snapshot.pools.get(name, ()),
        other_text=[
            snapshot.driver_of(account),
            cuda_of(account, snapshot.ledger.readings.get(name)),
            None if sharing == "None" else sharing,
            *(value for key, value in account.node.labels.items() if _is_label_of_place(key)),
        ],
    )


@lru_cache(maxsize=4096)
def _is_label_of_place(key: str) -> bool:
    return place_label(key) is not None


def report_labels_of(pod: Pod, snapshot: Snapshot) -> dict[str, str]:
    return {label_name(key): pod.labels[key] for key in snapshot.ledger.settings.report_labels if key in pod.labels}


def _with_pod(snapshot: Snapshot, place: Subject, pod: Pod) -> Subject:
    subject = place.with_pod(pod.namespace, str(pod.workload), pod.name, pod.life.person, pod.life.queue)
    return subject._replace(labels=report_labels_of(pod, snapshot))


def _holding_subject(snapshot: Snapshot, use: HoldingUse, node: Subject, suspicions: Sequence[Suspicion]) -> Subject:
    pod, cards, faults = use.holding.pod, use.account.cards, [fault for fault, _ in open_faults(use)]
    states = ["running", *(fault.cause.code for fault in faults), *(suspicion.kind for suspicion in suspicions)]
    if suspicions:
        states.append("suspected")
    if use.is_idle:
        states.append("idle")
    other_text = [
        *node.other_text,
        *(cards[index].uuid for index, _ in use.holding.shares),
        *(fault.cause.meaning for fault in faults),
    ]
    return _with_pod(snapshot, node, pod)._replace(states=states, other_text=other_text)
