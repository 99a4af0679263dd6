"""Cards that are known to be broken, and that the scheduler would still hand out."""

import math
from collections.abc import Iterable
from dataclasses import replace

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.faults.fault import Fault
from gputracker.ledger.faults.following import FLAPPING
from gputracker.ledger.faults.signals import signal
from gputracker.ledger.inventory import NONE, unit_groups
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import listed


def without_broken(ledger: Ledger) -> tuple[Ledger, dict[str, str]]:
    """The ledger as if they were not on offer; and by node, which they are."""
    nodes, accounts, named = dict(ledger.nodes), dict(ledger.accounts), {}
    for name, account in ledger.accounts.items():
        if faults := list(filter(_is_on_offer, account.memory.down_now)):
            sound = _withheld(account)
            if sound != account or _in_parts(account):
                nodes[name], accounts[name] = sound.node, sound
                named[name] = listed([f"{one.place}: {one.cause.code}" for one in faults])
    return replace(ledger, nodes=nodes, accounts=accounts) if named else ledger, named


def as_offered(ledger: Ledger, names: Iterable[str]) -> Ledger:
    """These nodes as the scheduler has them."""
    accounts = dict(ledger.accounts)
    for name in names:
        cards = accounts[name].cards
        accounts[name] = replace(accounts[name], unhealthy=tuple(at for at, card in enumerate(cards) if card.failed))
    return replace(ledger, accounts=accounts)


def _is_on_offer(fault: Fault) -> bool:
    """Whether it may be. A plugin that restarts offers again what it had taken away."""
    return fault.relapses >= FLAPPING or not all(signal(code).binding for code in fault.signals)


def _withheld(account: NodeAccount) -> NodeAccount:
    allocatable, down = dict(account.node.allocatable), set(account.unhealthy)
    for cards, units in unit_groups(account.inventory).items():
        # What a pod is known to hold of a broken card is not on offer anyway.
        held = sum((share for at in down.intersection(cards) for one, share in account.holders(at) if one.exact), NONE)
        part = (len(cards) - len(down.intersection(cards)) + held) / len(cards)
        for unit in units:
            if part < 1 and unit.resource in allocatable:
                allocatable[unit.resource] = min(allocatable[unit.resource], math.floor(unit.expected * part))
    devices = tuple(replace(one, tainted=True) if one.card in down else one for one in account.inventory.devices)
    node = replace(account.node, allocatable=allocatable)
    return replace(account, node=node, inventory=replace(account.inventory, devices=devices))


def _in_parts(account: NodeAccount) -> bool:
    """The model of the scheduler leaves such a card out by itself, though the scheme's own list has it as healthy."""
    held = account.held_by_card()
    return any(account.cards[at].scheme and not account.cards[at].failed and held[at] < 1 for at in account.unhealthy)
