"""Finds workloads that hold a whole card, although their work would fit on a part of one."""

from collections.abc import Iterator
from fractions import Fraction

from gputracker.advice.recommendation import Recommendation, Remedy
from gputracker.advice.workloads import RunningWorkload, confidence, container_patch, holdings_of, price_per_hour
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import duration_in_words
from gputracker.ledger.pools import rounded
from gputracker.ledger.recent_use import RecentUse
from gputracker.ledger.usage import is_idle

_HEADROOM = 1.2
_LARGEST_SLICE = Fraction(4, 7)


def smaller_slice(ledger: Ledger, history: RecentUse, workload: RunningWorkload) -> Iterator[Recommendation]:
    load, memory = workload.use(history.gpu_load.get, history), workload.use(history.gpu_memory.get, history)
    # A workload that has not worked yet has not shown what it needs.
    if load is None or memory is None or is_idle(load.amount) or not (held := holdings_of(ledger, workload)):
        return
    account, holding = held[0]
    whole, vram_bytes = holding.request.vram_bytes, memory.amount * _HEADROOM
    if not whole or any(other.request.gpus != 1 or len(other.shares) != 1 for _, other in held):
        return
    needed = max(load.amount * _HEADROOM, vram_bytes / whole)
    gflops = holding.request.gflops
    # A pod can ask only for a slice that has its own resource name. The slice must have enough memory and compute.
    offers = sorted(
        (unit.share, unit.resource)
        for other in ledger.accounts.values()
        for unit in other.inventory.units
        if unit.expected and unit.share <= _LARGEST_SLICE and unit.resource not in holding.pod.requests
        if (card := other.cards[unit.cards[0]]).vendor == account.cards[0].vendor
        # A slice of a larger card may be more than the whole card that it would replace.
        if whole > (unit.vram_bytes or unit.share * (card.vram_bytes or 0)) >= vram_bytes
        if unit.share * (Fraction(card.gflops, gflops) if gflops and card.gflops else 1) >= load.amount * _HEADROOM
    )
    share, resource = offers[0] if offers else (Fraction(1, max(1, min(8, int(1 / needed)))), None)
    if share > _LARGEST_SLICE:
        return
    price, change = price_per_hour(held), None
    units = [unit.resource for unit in account.inventory.units]
    asking = [
        (container.name, name) for container in holding.pod.containers for name in units if container.requests.get(name)
    ]
    if resource and asking and workload.resizable:
        swapped = {asking[0][1]: None, resource: "1"}
        patch = container_patch(asking[0][0], {"requests": swapped, "limits": swapped})
        change = Remedy(patch, {asking[0][1]: 1}, tuple(workload.pods))
    yield Recommendation(
        "slice",
        "resize",
        "gpu",
        workload.target,
        {"request": 1, "limit": 1},
        {"request": rounded(share), "limit": rounded(share), "resource": resource},
        f"Over {duration_in_words(load.observed_seconds)} it used at most {load.amount:.0%} of a whole card and "
        f"{memory.amount / 2**30:.1f} GiB of its memory. That fits "
        f"{resource or f'{share} of a card, which no node offers yet'}.",
        confidence(load.observed_seconds),
        (history.end - load.observed_seconds, history.end),
        {"peak_load": round(load.amount, 3), "peak_memory_bytes": int(memory.amount)},
        {"gpu": rounded((1 - share) * len(held))},
        price and price * float(1 - share),
        change,
    )
