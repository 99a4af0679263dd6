"""The notes under `status` and `nodes`: which nodes a filter kept, and why some cards are not free or not counted."""

from collections import defaultdict
from collections.abc import Sequence

from gputracker.answers.filters import Filter
from gputracker.answers.selection import selection_notes, unknown_value_notes
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.node_facts import taints_to_tolerate
from gputracker.ledger.phrases import counted, listed
from gputracker.ledger.pools import rounded, totals

_MOST_NOTES = 10


def node_notes(
    snapshot: Snapshot, wanted: Filter, accounts: Sequence[NodeAccount], *, names_nodes: bool = True
) -> list[str]:
    """`accounts` are those that the filter has selected."""

    def named(nodes: Sequence[str]) -> str:
        return listed(nodes) if names_nodes else counted(len(nodes), "node")

    ledger = snapshot.ledger
    notes = selection_notes(snapshot, wanted) if names_nodes else unknown_value_notes(snapshot, wanted.without("node"))
    if by_pod := wanted.only("namespace", "team", "job", "pod", "person", "queue"):
        terms = ", ".join(f"{term.field} {' or '.join(term.values)}" for term in by_pod.terms)
        notes.append(f"Only the nodes that run GPU pods of {terms} are counted, each with all of its cards.")
    if not accounts:
        notes += wanted.note_on_states("the state of a node, such as Cordoned, or of a card, such as free or unhealthy")
    elif states := wanted.values("state"):
        notes.append(f"A node is counted, with all of its cards, if it or any of its cards is {' and '.join(states)}.")
    out_of_service: defaultdict[str, list[str]] = defaultdict(list)
    by_taints: defaultdict[str, list[NodeAccount]] = defaultdict(list)
    for account in accounts:
        if account.node.out_of_service:
            out_of_service[str(account.node.out_of_service) if names_nodes else "out of service"].append(
                account.node.name
            )
        if account.node.taints and account.available.gpus and (taints := taints_to_tolerate(account, ledger.settings)):
            by_taints[", ".join(sorted(map(str, taints))) if names_nodes else "a taint"].append(account)
    notes += [
        f"These nodes are {why}, so none of their cards is free: {named(names)}."
        for why, names in out_of_service.items()
    ]
    for taints_text, tainted in sorted(by_taints.items()):
        cards = f"{rounded(totals(tainted).available)} of the free cards" if ledger.holdings_known else "the cards"
        names = named([account.node.name for account in tainted])
        notes.append(f"A pod needs a toleration for {taints_text} to use {cards} (on {names}).")
    problems = [f"{account.node.name}: {problem}" for account in accounts for problem in problems_of(account)]
    if problems and not names_nodes:
        nodes = named([account.node.name for account in accounts if problems_of(account)])
        problems = [f"The cards of {nodes} may not be counted correctly. An admin's `gputracker status` says why."]
    return [*_first_few(notes), *_first_few(problems)]


def problems_of(account: NodeAccount) -> list[str]:
    """Returns sentences about what could not be counted on the node, or is set up wrongly."""
    return [*filter(None, (account.failure, account.misconfiguration)), *account.doubts, *account.spec_errors]


def _first_few(notes: list[str]) -> list[str]:
    more = len(notes) - _MOST_NOTES
    return [*notes[:_MOST_NOTES], f"{more} more such notes are left out."] if more > 0 else notes
