"""Builds a GPU object's spec and status from the ledger."""

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.faults.fault import on_card
from gputracker.ledger.inventory import NONE
from gputracker.ledger.phrases import attribution
from gputracker.ledger.pools import rounded
from gputracker.ledger.readings import CardReading
from gputracker.ledger.sizes import MIB, card_memory_bytes
from gputracker.resources.base import Json, memory_quantity, timestamp
from gputracker.resources.conditions import Finding, conditions
from gputracker.resources.gpu import CardMemory, GPUSpec, GPUStatus, Holder, PowerLimit, Temperature, Utilization
from gputracker.resources.node_conditions import NONE_OFFERED, fault_sentence, none_offered

_MOST_HOLDERS = 500
# The fields of the spec that move with every reading.
_VOLATILE = (
    ("memory", "available"),
    ("powerLimit", "current"),
    ("temperature", "current"),
    ("utilization", "gpu"),
    ("utilization", "memory"),
)


# The values of those fields: unused memory in MiB, watts, degrees, and the two percentages.
ReadingValues = tuple[int | float | None, ...]


def reading_values(reading: CardReading | None) -> ReadingValues | None:
    if reading is None:
        return None
    shown = (
        None if reading.vram_free_bytes is None else round(reading.vram_free_bytes / MIB),
        _whole(reading.power_watts),
        _whole(reading.temperature_celsius),
        _percent(reading.utilization),
        _percent(reading.vram_used_ratio),
    )
    return shown if any(value is not None for value in shown) else None


def readings_in(spec: Json) -> ReadingValues | None:
    free, *others = ((spec.get(part) or {}).get(name) for part, name in _VOLATILE)
    if free is None and all(value is None for value in others):
        return None
    return (None if free is None else (card_memory_bytes(free) or 0) // MIB, *others)


def without_readings(spec: Json) -> Json:
    parts = {
        part: {k: v for k, v in spec[part].items() if (part, k) not in _VOLATILE}
        for part, _ in _VOLATILE
        if part in spec
    }
    return {name: value for name, value in (spec | parts).items() if value != {}}


def gpu_spec(account: NodeAccount, index: int, reading: CardReading | None) -> Json:
    card, seen = account.cards[index], reading or CardReading(index)
    works = account.node.ready and index not in account.unhealthy
    is_allocated, is_offered = bool(account.holders(index)), account.node.schedulable and not account.failure
    spec = GPUSpec(
        model=card.model,
        memory=CardMemory(total=_size(card.vram_bytes), available=_size(seen.vram_free_bytes)),
        compute_capability=card.compute_capability,
        architecture=card.architecture,
        power_limit=PowerLimit(
            max=_whole(seen.power_limit_watts) or card.power_watts, current=_whole(seen.power_watts)
        ),
        temperature=Temperature(current=_whole(seen.temperature_celsius), max=_whole(seen.temperature_limit_celsius)),
        utilization=Utilization(gpu=_percent(seen.utilization), memory=_percent(seen.vram_used_ratio)),
        status="in-use" if works and is_allocated else "available" if works and is_offered else "unavailable",
        node_name=account.node.name,
        driver_version=seen.driver_version or account.inventory.driver_version,
        cuda_version=seen.cuda_version or account.inventory.cuda_version,
    )
    return {name: value for name, value in spec.to_json().items() if value != {}}


def gpu_status(
    account: NodeAccount,
    index: int,
    reading: CardReading | None,
    before: Json,
    now: float,
    only_namespace: str | None = None,
) -> Json:
    """With `only_namespace`, the holders from other namespaces are counted but not named."""
    holders = account.holders(index)
    phase, ready = _readiness(account, index, is_allocated=bool(holders))
    status = GPUStatus(
        phase=phase,
        index=index,
        uuid=account.cards[index].uuid,
        allocated=rounded(sum((share for _, share in holders), NONE)),
        holders=[
            Holder(
                namespace=holding.pod.namespace,
                pod_name=holding.pod.name,
                workload=str(holding.pod.workload),
                share=rounded(share),
                attribution=attribution(exact=holding.exact),
            )
            for holding, share in holders
            if only_namespace in (None, holding.pod.namespace)
        ][:_MOST_HOLDERS]
        or None,
        conditions=conditions([ready, *_overheated(reading)], before, None, now),
    )
    return _stamp(status, before, now)


def cardless_status(node: str | None, *, node_exists: bool, before: Json, now: float) -> Json:
    """Returns the status of a GPU that a user registered, and that matches no card."""
    if node_exists:
        finding = Finding("Ready", False, "NoCardLeft", f"Every card of {node} has a GPU registered for it already.")
    else:
        message = f"There is no node named {node}." if node else "spec.nodeName is not set."
        finding = Finding("Ready", False, "NodeNotFound", message)
    return _stamp(GPUStatus(phase="Pending", conditions=conditions([finding], before, None, now)), before, now)


def abandoned_status(namespace: str, before: Json, now: float) -> Json:
    """Returns the status of a GPU that the operator made in its previous namespace, and may not delete."""
    message = f"The operator keeps its GPU objects in {namespace} now. Delete this one."
    ready = conditions([Finding("Ready", None, "NoLongerKept", message)], before, None, now)
    return _stamp(GPUStatus(phase="Unknown", conditions=ready), before, now)


def _readiness(account: NodeAccount, index: int, *, is_allocated: bool) -> tuple[str, Finding]:
    if not account.node.ready:
        return "Unknown", Finding("Ready", False, "NodeNotReady", "The card's node is not Ready.")
    if index in account.unhealthy:
        return "Failed", Finding("Ready", False, "GPUUnhealthy", _why_unhealthy(account, index))
    if account.failure and not is_allocated:
        return "Unknown", Finding("Ready", None, "NotCounted", "Whether the card is free is unknown: see its GPUNode.")
    if is_allocated:
        return "Running", Finding("Ready", True, "GPUInUse", "The card is allocated.")
    if why_out := account.node.out_of_service:
        return "Running", Finding("Ready", True, "NodeOutOfService", f"The card is not free: its node is {why_out}.")
    if account.node.cordoned:
        return "Running", Finding("Ready", True, "NodeCordoned", "The card is not free: its node is cordoned.")
    return "Running", Finding("Ready", True, "GPUAvailable", "The card is free.")


def _why_unhealthy(account: NodeAccount, index: int) -> str:
    fault = on_card(account.fault_records.open_failures, account.cards, index)
    if fault and not fault.guess and fault.signals[0] != "NoneOffered":
        return fault_sentence(fault)
    if none_offered(account):
        return NONE_OFFERED
    if account.cards[index].failed:
        return "The node reports this card as unhealthy."
    return "A card of this node is unhealthy. No source says which one: it may be another."


def _overheated(reading: CardReading | None) -> list[Finding]:
    if reading is None or reading.temperature_celsius is None:
        return []
    if reading.overheated:
        return [Finding("Overheated", True, "TooHot", f"The card has reached {reading.hot_celsius:g} °C.")]
    return [Finding("Overheated", False, "WithinLimit", "The card is under its temperature limit.")]


def _stamp(status: GPUStatus, before: Json, now: float) -> Json:
    wanted = status.to_json()
    kept = wanted | {"lastUpdated": before.get("lastUpdated")}
    return kept if kept == before else wanted | {"lastUpdated": timestamp(now)}


def _size(size_bytes: int | None) -> str | None:
    size = memory_quantity(size_bytes)
    return "0Mi" if size == "0" else size


def _whole(number: float | None) -> int | None:
    return None if number is None else round(number)


def _percent(ratio: float | None) -> int | None:
    return None if ratio is None else min(100, max(0, round(100 * ratio)))
