"""The past as facts: what a pod held, how a node stood and what was broken, each from one second until another.

A fact that is told twice, or by two replicas, is still one fact. Times are whole seconds of Unix time.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gputracker.ledger.account import Holding, NodeAccount
from gputracker.ledger.availability import available
from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.ledger.pools import UNKNOWN_MODEL
from gputracker.ledger.usage import label_name

# The worse before the better: a job ends as the worst of its last pods does.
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
    # By their names in a series.
    labels: tuple[tuple[str, str], ...]
    node: str
    model: str
    gpus: float
    # Indices, such as `0,1`; with `?` at the end if they are a guess.
    cards: str
    submitted: int
    created: int
    # When the pod was given its node, and since when all of the above has held.
    started: int
    since: int
    # Empty while it lasts; with `?` at the end if the pod may have ended later.
    outcome: str = ""
    exit_code: int | None = None


class NodeFact(NamedTuple):
    node: str
    model: str
    cards: int
    # Of the cards that nobody holds: the most that are down, and the most that work and yet are not on offer.
    down: float
    stranded: float
    # For an hour of the whole node.
    price: float | None
    # False: pods may hold more than is known.
    counted: bool
    created: int
    since: int
    # None without a price, and in a series that was stored without this label.
    currency: str | None = None


class FaultFact(NamedTuple):
    node: str
    # Without its end, and without what only the following of it needs.
    fault: Fault


Fact = HoldingFact | NodeFact | FaultFact


class FactScrape(NamedTuple):
    """What one scrape is told: every fact of the time from `since` to `until`, each with its own end so far."""

    since: int
    until: int
    running: Sequence[HoldingFact]
    nodes: Sequence[NodeFact]
    ended: Sequence[tuple[Fact, int]]
    faults: Sequence[FaultFact]


def removal(disruption: str | None) -> Outcome:
    """From the reason of a pod's DisruptionTarget condition."""
    return _REMOVALS.get(disruption, "Evicted")


def holding_fact(
    account: NodeAccount, holding: Holding, origin: Origin, labels: Sequence[str], now: int
) -> HoldingFact:
    pod, life = holding.pod, holding.pod.life
    started = min(now, int(life.bound or life.created or now))
    known = holding.exact or len(holding.shares) == len(account.cards)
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
        cards=",".join(str(index) for index, _ in holding.shares) + ("" if known else "?"),
        submitted=min(started, origin.submitted or started),
        created=min(started, int(life.created or started)),
        started=started,
        since=started,
    )


def fault_fact(node: str, fault: Fault) -> FaultFact:
    """Who was hit follows from the holdings, unless it is a pod's own status that says so."""
    said = [one.uid for one in fault.pods if not one.guess] if "DeviceUnhealthy" in fault.signals else []
    pods = tuple(Hit("", "", uid, "", guess=False) for uid in said[:8])
    return FaultFact(
        node, fault._replace(end=None, pods=pods, pods_left_out=False, node_uuids=0, rebooted=(), clear_since=None)
    )


def node_fact(account: NodeAccount, currency: str, created: int, now: int) -> NodeFact:
    cards, node = len(account.cards), account.node
    if node.schedulable and not (node.deleting or account.broken):
        unavailable = max(0.0, float(cards - account.allocated.gpus - account.available.gpus))
        down = min(unavailable, _lost_to_faults(account, unavailable))
        stranded = unavailable - down
    else:
        down, stranded = cards, 0
    return NodeFact(
        node=node.name,
        model=account.model or UNKNOWN_MODEL,
        cards=cards,
        down=round(down, 9),
        # All that nobody holds, said in a way that stays true as pods come and go.
        stranded=cards if account.failure else round(stranded, 9),
        price=None if account.cost_per_hour is None else float(account.cost_per_hour),
        counted=not account.failure,
        created=created,
        since=now,
        currency=None if account.cost_per_hour is None else currency,
    )


def _lost_to_faults(account: NodeAccount, unavailable: float) -> float:
    """How many of the `unavailable` cards, which are neither held nor free, the node's broken cards account for."""
    broken = account.unhealthy
    if not broken:
        return 0.0
    # A pod whose cards are only inferred may be on working cards, so it does not count as holding a broken one.
    named_shares = [share for holding in account.holdings if holding.exact for share in holding.shares]
    unheld = sum(max(0.0, 1 - float(sum(share for card, share in named_shares if card == index))) for index in broken)
    # A broken card that is held costs a working one too, once the device plugin has lowered the allocatable count.
    return max(unheld, min(len(broken), unavailable - _never_offered(account)))


def _never_offered(account: NodeAccount) -> float:
    """How much of the working cards would not be on offer even if the node were empty and had no fault."""
    working = set(range(len(account.cards))).difference(account.unhealthy)
    all_units = {
        unit.resource: max(unit.expected, account.node.capacity.get(unit.resource, 0))
        for unit in account.inventory.units
    }
    offered = available(account.inventory, account.managed, all_units, ()).gpus
    offered_per_card = offered / len(account.managed) if account.managed else 0
    return float(len(working) - offered_per_card * len(working.intersection(account.managed)))
