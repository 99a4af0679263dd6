"""The records that history is made of: a pod's cards, a node's capacity and price, and a fault, each with its start.

A record that is scraped twice, or from two replicas, counts once. Times are whole seconds of Unix time.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gputracker.ledger.account import Holding, NodeAccount
from gputracker.ledger.availability import available
from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.ledger.pools import UNKNOWN_MODEL
from gputracker.ledger.usage import label_name

# Ordered from worst to best. A job's outcome is the worst among its last pods.
Outcome = Literal[
    "OOMKilled",
    "Failed",
    "DeadlineExceeded",
    "Rejected",
    "NodeLost",
    "Preempted",
    "Evicted",
    "Unknown",
    "Completed",
    "Deleted",
    # The pod goes on, with other cards or labels, or with none.
    "Changed",
]
_REMOVALS: dict[str | None, Outcome] = {
    None: "Deleted",
    "PreemptionByScheduler": "Preempted",
    "DeletionByPodGC": "NodeLost",
}


class Ending(NamedTuple):
    outcome: Outcome
    # The last time that the pod's status has, and whether that is when its last container ended.
    at: int = 0
    exact: bool = False
    exit_code: int | None = None


class Origin(NamedTuple):
    submitted: int
    queue: str


class HoldingFact(NamedTuple):
    uid: str
    namespace: str
    pod: str
    workload: str
    run: int
    user: str
    queue: str
    # The pod's report labels, under the names that they have in a series.
    labels: tuple[tuple[str, str], ...]
    node: str
    model: str
    gpus: float
    # The indices of the pod's cards. They are a guess unless `cards_exact` is true.
    cards: tuple[int, ...]
    cards_exact: bool
    submitted: int
    created: int
    # When the pod was bound to its node, and since when all of the fields above have had these values.
    started: int
    since: int
    # Empty while the pod holds the cards.
    outcome: str = ""
    exit_code: int | None = None
    # True if the pod may have ended later than the record does.
    may_end_later: bool = False


class NodeFact(NamedTuple):
    node: str
    model: str
    cards: int
    # Upper bounds for the cards without a holder: how many are unavailable, and how many are unallocatable.
    down: float
    stranded: float
    # The price of the whole node for one hour.
    price: float | None
    # False if the node could not be counted, so that pods may hold more than is recorded.
    counted: bool
    created: int
    since: int
    # None without a price, and in a series that was stored without this label.
    currency: str | None = None


class FaultFact(NamedTuple):
    node: str
    # The fault without its end, and without the fields that only the operator needs to follow it.
    fault: Fault


Fact = HoldingFact | NodeFact | FaultFact


class FactScrape(NamedTuple):
    """The content of one scrape: every record of the time from `since` to `until`, each with its end so far."""

    since: int
    until: int
    running: Sequence[HoldingFact]
    nodes: Sequence[NodeFact]
    ended: Sequence[tuple[Fact, int]]
    faults: Sequence[FaultFact]


def removal(disruption: str | None) -> Outcome:
    """Returns the outcome of a deleted pod, given the reason of its DisruptionTarget condition."""
    return _REMOVALS.get(disruption, "Evicted")


def holding_fact(
    account: NodeAccount, holding: Holding, origin: Origin, labels: Sequence[str], now: int
) -> HoldingFact:
    pod, life = holding.pod, holding.pod.life
    started = min(now, int(life.bound or life.created or now))
    return HoldingFact(
        uid=pod.uid,
        namespace=pod.namespace,
        pod=pod.name,
        workload=str(pod.workload),
        run=life.run,
        user=life.person or "",
        queue=origin.queue,
        labels=tuple((label_name(label), pod.labels[label]) for label in labels if pod.labels.get(label)),
        node=account.node.name,
        model=account.model or UNKNOWN_MODEL,
        gpus=float(holding.request.gpus),
        cards=tuple(index for index, _ in holding.shares),
        cards_exact=holding.exact,
        submitted=min(started, origin.submitted or started),
        created=min(started, int(life.created or started)),
        started=started,
        since=started,
    )


def fault_fact(node: str, fault: Fault) -> FaultFact:
    """Returns a fault's record. It names only pods whose status reported it; others are found from their holdings."""
    reporting_uids = [hit.uid for hit in fault.pods if not hit.guess] if "DeviceUnhealthy" in fault.signals else []
    pods = tuple(Hit("", "", uid, "", guess=False) for uid in reporting_uids[:8])
    return FaultFact(
        node, fault._replace(end=None, pods=pods, pods_left_out=False, node_uuids=0, rebooted=(), clear_since=None)
    )


def node_fact(account: NodeAccount, currency: str, created: int, now: int) -> NodeFact:
    cards, node = len(account.cards), account.node
    if node.schedulable and not (node.deleting or account.misconfiguration):
        not_offered = max(0.0, float(cards - account.allocated.gpus - account.available.gpus))
        unavailable = min(not_offered, _lost_to_faults(account, not_offered))
        unallocatable = not_offered - unavailable
    else:
        unavailable, unallocatable = cards, 0
    return NodeFact(
        node=node.name,
        model=account.model or UNKNOWN_MODEL,
        cards=cards,
        down=round(unavailable, 9),
        # On an uncounted node every card without a holder is unallocatable. This bound holds as pods come and go.
        stranded=cards if account.failure else round(unallocatable, 9),
        price=None if account.cost_per_hour is None else float(account.cost_per_hour),
        counted=not account.failure,
        created=created,
        since=now,
        currency=None if account.cost_per_hour is None else currency,
    )


def _lost_to_faults(account: NodeAccount, not_offered: float) -> float:
    """Returns how many of the `not_offered` cards, which are neither allocated nor free, are due to unhealthy cards."""
    unhealthy = account.unhealthy
    if not unhealthy:
        return 0.0
    # A pod whose cards are only inferred may be on healthy cards, so it does not count as holding an unhealthy one.
    named_shares = [share for holding in account.holdings if holding.exact for share in holding.shares]
    without_holder = sum(
        max(0.0, 1 - float(sum(share for card, share in named_shares if card == index))) for index in unhealthy
    )
    # An allocated card that is unhealthy costs a healthy one too, once the device plugin lowers the allocatable count.
    return max(without_holder, min(len(unhealthy), not_offered - _never_offered(account)))


def _never_offered(account: NodeAccount) -> float:
    """Returns how much of the healthy cards would not be on offer even if the node were empty and had no fault."""
    working = set(range(len(account.cards))).difference(account.unhealthy)
    all_units = {
        unit.resource: max(unit.expected, account.node.capacity.get(unit.resource, 0))
        for unit in account.inventory.units
    }
    offered = available(account.inventory, account.managed, all_units, ()).gpus
    offered_per_card = offered / len(account.managed) if account.managed else 0
    return float(len(working) - offered_per_card * len(working.intersection(account.managed)))
