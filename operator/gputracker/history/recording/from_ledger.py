"""Makes the history's records from the ledger's accounts and from waiting jobs."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from gputracker.cache.origins import Origin
from gputracker.cluster.decode.wire import shared, unix_time
from gputracker.history.records import (
    OPEN,
    AllocationRecord,
    CardGroup,
    FaultRecord,
    NodeDetails,
    NodeRecord,
    WaitRecord,
    to_json,
)
from gputracker.ledger.account import Holding, NodeAccount
from gputracker.ledger.availability import available
from gputracker.ledger.faults.fault import Fault
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.policies import Namespace
from gputracker.ledger.pools import UNKNOWN_MODEL
from gputracker.ledger.prices import is_recorded_label
from gputracker.ledger.tables import NAMESPACES
from gputracker.ledger.usage import label_name
from gputracker.scheduling.waiting.rows import Waiting


def allocation_record(
    account: NodeAccount, holding: Holding, origin: Origin, namespace: Namespace | None, labels: Sequence[str], now: int
) -> AllocationRecord:
    pod, life = holding.pod, holding.pod.life
    started = min(now, int(life.bound or life.created or now))
    created = min(started, int(life.created or started))
    values = {label_name(label): pod.labels[label] for label in labels if pod.labels.get(label)}
    return AllocationRecord(
        uid=pod.uid,
        namespace=pod.namespace,
        namespace_uid=_uid_at(namespace, life.created or now),
        pod=pod.name,
        workload=shared(str(pod.workload)),
        run=life.run,
        person=life.person or "",
        person_verified=life.person_verified,
        queue=origin.queue,
        labels=to_json(values) if values else "",
        node=account.node.name,
        model=account.model or UNKNOWN_MODEL,
        gpus=holding.request.float_gpus,
        cards=shared(",".join(str(index) for index, _ in holding.shares)),
        cards_exact=holding.exact,
        submitted=min(started, origin.submitted or started),
        created=created,
        started=started,
        since=started,
    )


def fault_record(node: str, fault: Fault) -> FaultRecord:
    reporting_uids = [hit.uid for hit in fault.pods if not hit.guess] if "DeviceUnhealthy" in fault.signals else []
    return FaultRecord(
        node=node,
        fault_id=fault.id,
        signals=",".join(fault.signals),
        cards=",".join(map(str, fault.cards)),
        of_node=fault.of_node,
        guess=fault.guess,
        detail=fault.detail,
        model=fault.model,
        uuid=fault.uuid,
        serial=fault.serial,
        pci_address=fault.pci_address,
        driver=fault.driver,
        node_cards=fault.node_cards,
        relapses=fault.relapses,
        reporting_uids=",".join(reporting_uids),
        pods=to_json(fault.pods) if fault.pods else "",
        recovery=fault.recovery,
        since=fault.start,
        until=OPEN if fault.end is None else max(fault.start, fault.end),
    )


def wait_record(job: Waiting, ledger: Ledger, now: int) -> WaitRecord:
    created = min(now, int(job.since or now))
    accounts = (ledger.accounts[name] for name in job.nodes if name in ledger.accounts)
    return WaitRecord(
        workload=str(job.workload),
        namespace=job.namespace,
        namespace_uid=_uid_at(ledger.tables.get(NAMESPACES, job.namespace), created),
        person=job.person or "",
        queue=job.queue or "",
        reason=job.reason,
        gpus=job.gpus,
        asked_models=to_json(sorted(job.asked_models)),
        possible_models=to_json(sorted({account.model or UNKNOWN_MODEL for account in accounts})),
        created=created,
        since=now,
        wait_class=job.wait_class or "",
    )


def node_details(account: NodeAccount) -> str:
    """Returns the node's `NodeDetails` as JSON."""
    labels = {key: value for key, value in account.node.labels.items() if is_recorded_label(key)}
    prices = account.unequal_prices or [None for _ in account.cards]
    kinds = Counter(
        (card.model, card.vram_bytes, str(card.part) if card.part else None, None if price is None else float(price))
        for card, price in zip(account.cards, prices, strict=True)
    )
    groups = [CardGroup(model, vram, part, count, price) for (model, vram, part, price), count in kinds.items()]
    return to_json(NodeDetails(labels, groups))


def digest_of(details: str) -> str:
    return hashlib.blake2b(details.encode(), digest_size=10).hexdigest()


def node_record(account: NodeAccount, details: str, currency: str, now: int) -> NodeRecord:
    """`details` is the digest of the node's details."""
    cards, node = len(account.cards), account.node
    if node.schedulable and not (node.deleting or account.misconfiguration):
        not_offered = max(0.0, float(cards - account.allocated.gpus - account.available.gpus))
        unavailable = unhealthy = min(not_offered, _lost_to_faults(account, not_offered))
        unallocatable = not_offered - unavailable
    else:
        unavailable, unhealthy, unallocatable = cards, len(account.unhealthy), 0
    return NodeRecord(
        node=node.name,
        model=account.model or UNKNOWN_MODEL,
        cards=cards,
        unavailable=round(unavailable, 9),
        # On an uncounted node every card without a holder is unallocatable. This bound holds as pods come and go.
        unallocatable=cards if account.failure else round(unallocatable, 9),
        price=None if account.cost_per_hour is None else float(account.cost_per_hour),
        currency=None if account.cost_per_hour is None else currency,
        counted=not account.failure,
        details=details,
        created=int(unix_time(node.created) or 0),
        since=now,
        unhealthy=round(unhealthy, 9),
    )


def _uid_at(namespace: Namespace | None, created: float) -> str:
    """Returns the UID of the namespace, unless the object is older than it and so belongs to an earlier one."""
    return namespace.uid if namespace and created >= namespace.created else ""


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
