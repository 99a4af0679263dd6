"""Dynamic resource allocation: what pods hold through their allocated ResourceClaims."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from gputracker.ledger.inventory import NONE, WHOLE, Allocation, Inventory, Request
from gputracker.ledger.records import Pod, PodKey, ResourceClaim, Workload
from gputracker.ledger.settings import Settings
from gputracker.ledger.vendors import dra, guard


def request(pod: Pod, inventory: Inventory, claims: Mapping[PodKey, ResourceClaim], settings: Settings) -> Request:
    named = {device.name: device for device in inventory.devices}
    allocations: list[Allocation] = []
    unlisted: list[str] = []
    unread: set[str] = set()
    for name in pod.claims:
        claim = claims.get((pod.namespace, name))
        for position, claimed in enumerate(claim.devices if claim else ()):
            # Admin access lets a pod monitor a device without allocating it.
            if claimed.admin_access:
                continue
            if device := named.get(path := f"{claimed.driver}/{claimed.pool}/{claimed.device}"):
                part = dra.largest_part(claimed.consumed, dict(device.capacity))
                size = part or WHOLE
                vram_bytes = claimed.consumed.get("memory") or (device.vram_bytes and int(device.vram_bytes * size))
                claim_id = f"{pod.namespace}/{name}/{position}" if part else None
                share = device.share * size
                allocations.append(
                    Allocation(share, card=device.card, vram_bytes=vram_bytes, device=device, claim=claim_id)
                )
            elif dra.row_of(claimed.driver, settings):
                unlisted.append(path)
            elif guard.is_suspect_driver(claimed.driver, settings):
                unread.add(claimed.driver)
    doubts = [
        f"Pod {pod.namespace}/{pod.name} holds {path}, which no slice of the node lists." for path in unlisted[:1]
    ]
    # A pod that has only just been bound may be seen before its claim.
    if (
        named
        and pod.phase == "Running"
        and (missing := [name for name in pod.claims if (pod.namespace, name) not in claims])
    ):
        doubts.append(
            f"Pod {pod.namespace}/{pod.name} has the claim {missing[0]}, which does not exist, so it may hold any card."
        )
    return Request(tuple(allocations), tuple(doubts), tuple(sorted(unread)))


def unused_claim_allocations(
    claims: Sequence[ResourceClaim], inventory: Inventory, pods: Iterable[Pod], settings: Settings
) -> tuple[Allocation, ...]:
    """Returns the allocations of the claims that no pod of the node uses. The scheduler cannot reuse their devices."""
    used = {(pod.namespace, name) for pod in pods for name in pod.claims}
    idle = {key: claim for claim in claims if (key := (claim.namespace, claim.name)) not in used}
    keepers = (Pod(namespace, name, Workload("ResourceClaim", name), claims=(name,)) for namespace, name in idle)
    requests = (request(keeper, inventory, idle, settings) for keeper in keepers)
    return tuple(allocation for kept in requests for allocation in kept.allocations)


def divide_shared_devices(by_pod: Mapping[PodKey, Sequence[Allocation]]) -> dict[PodKey, Sequence[Allocation]]:
    """Divides each device among the pods that share it, so that it counts once.

    The pods of one claim hold equal parts. Claims that reserve no capacity share what the others leave.
    """
    of_devices = [allocation for allocations in by_pod.values() for allocation in allocations if allocation.device]
    sharers = Counter(map(_group, of_devices))
    reserved: defaultdict[str, Fraction] = defaultdict(Fraction)
    for allocation in {allocation.claim: allocation for allocation in of_devices if allocation.claim}.values():
        reserved[_group(allocation)[0]] += allocation.share

    def divide(allocation: Allocation) -> Allocation:
        if not (allocation.device and allocation.share):
            return allocation
        left = WHOLE if allocation.claim else max(NONE, 1 - reserved[allocation.device.name] / allocation.share)
        part = left / sharers[_group(allocation)]
        vram_bytes = allocation.vram_bytes and int(allocation.vram_bytes * part)
        return replace(allocation, share=allocation.share * part, vram_bytes=vram_bytes)

    return {key: [divide(allocation) for allocation in allocations] for key, allocations in by_pod.items()}


def _group(allocation: Allocation) -> tuple[str, str | None]:
    return allocation.device.name if allocation.device else "", allocation.claim
