"""What `status` and `nodes` have in common: the columns of free cards, and the notes on single nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from gputracker.cli.options import View
from gputracker.cli.result import Cell
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.node_facts import taints_to_tolerate
from gputracker.ledger.phrases import listed
from gputracker.ledger.pools import Totals, rounded, totals

_MOST_NOTES = 10

_Columns = dict[str, Callable[[Totals], Cell]]


def free_columns(whole: Totals, view: View) -> tuple[_Columns, _Columns]:
    """Those that stand beside HELD, and those at the end. Programs read CSV, so its FREE keeps its meaning."""
    if not view.is_table:
        return {"FREE": lambda one: rounded(one.available)}, {"SCHEDULABLE": lambda one: rounded(one.schedulable)}
    columns: _Columns = {"FREE": lambda one: rounded(one.schedulable)}
    if whole.cordoned:
        columns["CORDONED"] = lambda one: rounded(one.cordoned)
    if whole.not_ready:
        columns["NOT READY"] = lambda one: rounded(one.not_ready)
    if whole.out_of_service:
        columns["OUT OF SERVICE"] = lambda one: rounded(one.out_of_service)
    return columns, {}


def percent(totals: Totals) -> int | None:
    return round(100 * totals.allocated / totals.cards) if totals.cards else None


def _need_toleration(ledger: Ledger) -> dict[str, list[NodeAccount]]:
    """The nodes whose free cards an ordinary GPU pod cannot use, by the taints that it would have to tolerate."""
    by_taints: defaultdict[str, list[NodeAccount]] = defaultdict(list)
    for account in ledger.accounts.values():
        if account.available.gpus and (taints := taints_to_tolerate(account, ledger.settings)):
            by_taints[", ".join(sorted(map(str, taints)))].append(account)
    return dict(sorted(by_taints.items()))


def node_notes(ledger: Ledger) -> list[str]:
    """What a reader of the free cards must know about these nodes."""
    out_of_service: defaultdict[str, list[str]] = defaultdict(list)
    for name, account in ledger.accounts.items():
        if account.node.out_of_service:
            out_of_service[str(account.node.out_of_service)].append(name)
    notes = [f"Out of service, with no free card: {listed(names)}, {why}." for why, names in out_of_service.items()]
    for taints, accounts in _need_toleration(ledger).items():
        cards = f"{rounded(totals(accounts).available)} of the free cards" if ledger.holdings_known else "the cards"
        names = listed([account.node.name for account in accounts])
        notes.append(f"A pod needs a toleration for {taints} to use {cards} (on {names}).")
    return [*_cut(notes), *_cut(_doubts(ledger.accounts.values()))]


def _doubts(accounts: Iterable[NodeAccount]) -> list[str]:
    return [
        f"{account.node.name}: {doubt}"
        for account in accounts
        for doubt in filter(None, (account.failure, account.broken, *account.doubts, *account.spec_errors))
    ]


def _cut(notes: list[str]) -> list[str]:
    more = len(notes) - _MOST_NOTES
    return [*notes[:_MOST_NOTES], f"And {more} more."] if more > 0 else notes
