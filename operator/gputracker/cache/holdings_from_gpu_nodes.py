"""For someone who may not list all pods: takes what the others hold from the GPUNodes."""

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


def with_others(ledger: Ledger, status_of: Callable[[str], Json], own: str | None) -> Ledger:
    """`own` is the namespace whose pods were read. Of the others' pods only the cards are known."""
    accounts, pods, unseen = dict(ledger.accounts), dict(ledger.pods), set()
    known = True
    for name, account in ledger.accounts.items():
        try:
            accounts[name], others = _completed(account, status_of(name), own)
        except UNREADABLE:
            known = False
            unseen.add(name)
        else:
            pods[name] = {**pods.get(name, {}), **{one.pod.key: one.pod for one in others}}
            if _is_vague(account, others):
                unseen.add(name)
    return replace(ledger, accounts=accounts, pods=pods, unseen=unseen, holdings_known=known)


def _completed(account: NodeAccount, status: Json, own: str | None) -> tuple[NodeAccount, list[Holding]]:
    checkpoint = checkpoint_in(status)
    conditions = {one["type"]: one["status"] for one in status.get("conditions") or ()}
    if not checkpoint or checkpoint.node_uid != account.node.uid or conditions.get("HoldersListed") == "False":
        raise ValueError("the GPUNode does not list this node's holders")
    others = []
    for item in status.get("allocationDetails") or ():
        if (key := (item["namespace"], item["podName"]))[0] != own:
            shares, (kind, _, name) = checkpoint.shares[key], item["workload"].partition("/")
            held = _amount(
                sum((share for _, share in shares), Fraction(0)), item.get("requests") or {}, "vram", "tflops"
            )
            units = [unit for unit in account.inventory.units if unit.expected and not held.gpus % unit.share]
            requests = (
                {units[0].resource: int(held.gpus / units[0].share)} if units and not account.cards[0].scheme else {}
            )
            pod = Pod(*key, Workload(kind, name), node=account.node.name, phase="Running", requests=requests)
            others.append(Holding(pod, held, held, shares, item.get("attribution") == "Exact", item.get("qos", "low")))
    holdings = tuple(sorted((*account.holdings, *others), key=lambda one: one.pod.key))
    free = _amount(Fraction(str(status["availableGPUs"])), status, "availableVRAM", "availableTFlops")
    allocated = total_of(one.request for one in holdings)
    return replace(account, holdings=holdings, allocated=allocated, available=least(free, account.available)), others


def _amount(gpus: Fraction, stated: Json, vram: str, tflops: str) -> Amount:
    return Amount(
        gpus,
        int(quantity(stated[vram])) if vram in stated else None,
        int(quantity(stated[tflops]) * 1000) if tflops in stated else None,
    )


def _is_vague(account: NodeAccount, others: list[Holding]) -> bool:
    """A share does not tell which of several profiles, or which part of a DRA card, a pod has."""
    several = sum(bool(unit.expected) for unit in account.inventory.units) > 1
    return bool(others) and (several or any(device.share < 1 for device in account.inventory.devices))
