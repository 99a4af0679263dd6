"""Reads other namespaces' holdings from the GPUNodes, for a caller who may not list all pods."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from gputracker.cluster.decode.quantities import quantity
from gputracker.cluster.decode.wire import UNREADABLE
from gputracker.ledger.account import Amount, Holding, NodeAccount, least, total_of
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.records import Pod, Workload
from gputracker.resources.base import Json
from gputracker.resources.checkpoint import checkpoint_in


def with_holdings_from_gpu_nodes(ledger: Ledger, status_of: Callable[[str], Json], namespace: str | None) -> Ledger:
    """Adds the holdings of pods outside `namespace`. Of those pods, only the cards are known."""
    accounts, pods, unseen = dict(ledger.accounts), dict(ledger.pods), set()
    holdings_known = True
    for name, account in ledger.accounts.items():
        try:
            accounts[name], others = _add_others(account, status_of(name), namespace)
        except UNREADABLE:
            holdings_known = False
            unseen.add(name)
        else:
            pods[name] = {**pods.get(name, {}), **{holding.pod.key: holding.pod for holding in others}}
            if _is_vague(account, others):
                unseen.add(name)
    return replace(ledger, accounts=accounts, pods=pods, unseen=unseen, holdings_known=holdings_known)


def _add_others(account: NodeAccount, status: Json, namespace: str | None) -> tuple[NodeAccount, list[Holding]]:
    checkpoint = checkpoint_in(status)
    conditions = {condition["type"]: condition["status"] for condition in status.get("conditions") or ()}
    if not checkpoint or checkpoint.node_uid != account.node.uid or conditions.get("HoldersListed") == "False":
        raise ValueError("the GPUNode does not list this node's holders")
    others = []
    for item in status.get("allocationDetails") or ():
        if (key := (item["namespace"], item["podName"]))[0] != namespace:
            shares, (kind, _, name) = checkpoint.shares[key], item["workload"].partition("/")
            amount = _amount(
                sum((share for _, share in shares), Fraction(0)), item.get("requests") or {}, "vram", "tflops"
            )
            units = [unit for unit in account.inventory.units if unit.expected and not amount.gpus % unit.share]
            requests = (
                {units[0].resource: int(amount.gpus / units[0].share)} if units and not account.cards[0].scheme else {}
            )
            pod = Pod(*key, Workload(kind, name), node=account.node.name, phase="Running", requests=requests)
            exact = item.get("attribution") == "Exact"
            others.append(Holding(pod, amount, amount, shares, exact, item.get("qos", "low")))
    holdings = tuple(sorted((*account.holdings, *others), key=lambda holding: holding.pod.key))
    unallocated = _amount(Fraction(str(status["availableGPUs"])), status, "availableVRAM", "availableTFlops")
    allocated = total_of(holding.request for holding in holdings)
    available = least(unallocated, account.available)
    return replace(account, holdings=holdings, allocated=allocated, available=available), others


def _amount(gpus: Fraction, fields: Json, vram: str, tflops: str) -> Amount:
    return Amount(
        gpus,
        int(quantity(fields[vram])) if vram in fields else None,
        int(quantity(fields[tflops]) * 1000) if tflops in fields else None,
    )


def _is_vague(account: NodeAccount, others: list[Holding]) -> bool:
    """Returns whether the shares leave open which of several profiles, or which part of a DRA card, a pod has."""
    several = sum(bool(unit.expected) for unit in account.inventory.units) > 1
    return bool(others) and (several or any(device.share < 1 for device in account.inventory.devices))
