"""Sets aside the cards that are known to be unhealthy and that the scheduler would still allocate."""

import math
from collections.abc import Iterable
from dataclasses import replace

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.faults.fault import Fault
from gputracker.ledger.faults.signals import signal
from gputracker.ledger.faults.updates import FLAPPING_RELAPSES
from gputracker.ledger.inventory import NONE, unit_groups
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import listed


def without_unhealthy(ledger: Ledger) -> tuple[Ledger, dict[str, str]]:
    """Returns the ledger with those cards no longer offered, and a phrase for each affected node that names them."""
    nodes, accounts, named = dict(ledger.nodes), dict(ledger.accounts), {}
    for name, account in ledger.accounts.items():
        if faults := list(filter(_is_on_offer, account.fault_records.open_failures)):
            healthy = _withheld(account)
            if healthy != account or _in_parts(account):
                nodes[name], accounts[name] = healthy.node, healthy
                named[name] = listed([f"{fault.place}: {fault.cause.code}" for fault in faults])
    return replace(ledger, nodes=nodes, accounts=accounts) if named else ledger, named


def as_offered(ledger: Ledger, names: Iterable[str]) -> Ledger:
    """Returns the ledger with these nodes as the scheduler sees them: only cards reported as failed are unhealthy."""
    accounts = dict(ledger.accounts)
    for name in names:
        cards = accounts[name].cards
        accounts[name] = replace(accounts[name], unhealthy=tuple(at for at, card in enumerate(cards) if card.failed))
    return replace(ledger, accounts=accounts)


def _is_on_offer(fault: Fault) -> bool:
    """Returns whether the card may still be offered. A device plugin that restarts offers a withdrawn card again."""
    return fault.relapses >= FLAPPING_RELAPSES or not all(signal(code).binding for code in fault.signals)


def _withheld(account: NodeAccount) -> NodeAccount:
    allocatable, unhealthy = dict(account.node.allocatable), set(account.unhealthy)
    for cards, units in unit_groups(account.inventory).items():
        # The part of an unhealthy card that a pod is known to hold is already not on offer.
        holders = (holder for at in unhealthy.intersection(cards) for holder in account.holders(at))
        allocated = sum((share for holding, share in holders if holding.exact), NONE)
        part = (len(cards) - len(unhealthy.intersection(cards)) + allocated) / len(cards)
        for unit in units:
            if part < 1 and unit.resource in allocatable:
                allocatable[unit.resource] = min(allocatable[unit.resource], math.floor(unit.expected * part))
    devices = tuple(
        replace(device, tainted=True) if device.card in unhealthy else device for device in account.inventory.devices
    )
    node = replace(account.node, allocatable=allocatable)
    return replace(account, node=node, inventory=replace(account.inventory, devices=devices))


def _in_parts(account: NodeAccount) -> bool:
    """Returns whether a sharing scheme still offers part of an unhealthy card, which `NodeInfo` leaves out itself."""
    allocated = account.allocated_by_card()
    cards = account.cards
    return any(cards[at].scheme and not cards[at].failed and allocated[at] < 1 for at in account.unhealthy)
