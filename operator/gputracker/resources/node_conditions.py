"""The conditions of a GPUNode: one function for each."""

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.checkpoint import GRACE_SECONDS
from gputracker.ledger.faults.fault import RECOVERED, Fault
from gputracker.ledger.faults.outages import RECENT_DAYS, REPEATED_OUTAGES
from gputracker.ledger.readings import NodeReading
from gputracker.ledger.vanished import faults_of_missing_cards
from gputracker.resources.base import timestamp
from gputracker.resources.conditions import Finding, some

NONE_OFFERED = "The node offers none of its cards. Its device plugin is not running, or all of them are unhealthy."
_COVERED_BY_SUMMARY = ("LostUnits", "NoneOffered", "NodeNotReady")


def none_offered(account: NodeAccount) -> bool:
    """Returns whether all cards are unhealthy with no named cause. A stopped device plugin looks the same."""
    if len(account.unhealthy) < len(account.cards) or all(card.failed for card in account.cards):
        return False
    faults = (
        fault
        for fault in account.fault_records.open_failures
        if fault.signals[0] not in ("NoneOffered", "NodeNotReady")
    )
    return len({index for fault in faults for index in fault.cards}) < len(account.cards)


def fault_sentence(fault: Fault) -> str:
    return f"{fault.place.capitalize()}: {fault.words}."


def ready(account: NodeAccount) -> Finding:
    if not account.node.ready:
        return Finding("Ready", False, "NodeNotReady", "The node is not Ready; these are its last known cards.")
    if account.misconfiguration:
        return Finding("Ready", False, "Misconfigured", account.misconfiguration)
    if not account.cards and account.failure:
        return Finding("Ready", None, "NotCounted", "The node's cards are unknown: see the Consistent condition.")
    if not account.cards:
        return Finding("Ready", False, "NoGPUs", "The node offers no card. Is a device plugin running on it?")
    if len(account.unhealthy) == len(account.cards):
        message = NONE_OFFERED if none_offered(account) else "All of the node's cards are unhealthy."
        return Finding("Ready", False, "NoHealthyGPU", message)
    return Finding("Ready", True, "GPUsReady", "The node and its cards are ready.")


def degraded(account: NodeAccount) -> Finding:
    if account.misconfiguration:
        return Finding("Degraded", True, "Misconfigured", account.misconfiguration)
    if account.inventory.vanished:
        return Finding("Degraded", True, "GPUsUnhealthy", f"{_vanished(account)} {_named_faults(account)}".strip())
    if not account.unhealthy and (faults := _named_faults(account)):
        return Finding(
            "Degraded", True, "GPUsUnhealthy", f"A fault is open on a card that is no longer counted. {faults}"
        )
    if not account.unhealthy and account.uncounted:
        return Finding("Degraded", False, "NoneKnownToFail", "No card is known to be unhealthy; see Consistent.")
    if not account.unhealthy:
        return Finding("Degraded", False, "AllGPUsHealthy", "All cards are healthy.")
    cards = len(account.cards)
    message = NONE_OFFERED if none_offered(account) else f"{cards - len(account.unhealthy)} of {cards} cards work."
    return Finding("Degraded", True, "GPUsUnhealthy", f"{message} {_named_faults(account)}".strip())


def _named_faults(account: NodeAccount) -> str:
    return some(
        [
            fault_sentence(fault)
            for fault in account.fault_records.open_failures
            if fault.signals[0] not in _COVERED_BY_SUMMARY
        ],
        " ",
    )


def _vanished(account: NodeAccount) -> str:
    had = len(account.cards) or account.inventory.vanished
    message = f"The node now reports {had - account.inventory.vanished} of the {had} cards that it had."
    if ids := ",".join(fault.id for fault in faults_of_missing_cards(account.fault_records)):
        return f"{message} If that is intended, annotate its GPUNode with {RECOVERED}={ids}."
    return message


def keeps_failing(account: NodeAccount) -> list[Finding]:
    if not any(fault.is_down for fault in account.fault_records.faults):
        return []
    if account.recent_outages >= REPEATED_OUTAGES:
        message = (
            f"{REPEATED_OUTAGES} or more outages in {RECENT_DAYS} days: see `gputracker faults {account.node.name}`."
        )
        return [Finding("KeepsFailing", True, "RepeatedOutages", message)]
    return [
        Finding("KeepsFailing", False, "FewOutages", f"Fewer than {REPEATED_OUTAGES} outages in {RECENT_DAYS} days.")
    ]


def schedulable(account: NodeAccount) -> Finding:
    if why_out := account.node.out_of_service:
        reason = "NodeDeleting" if account.node.deleting else "OutOfService"
        return Finding("Schedulable", False, reason, f"The node is {why_out}, so none of its cards is free.")
    if account.node.cordoned:
        return Finding("Schedulable", False, "Cordoned", "The node is cordoned.")
    if not account.node.ready:
        return Finding("Schedulable", False, "NodeNotReady", "The node is not Ready.")
    return Finding("Schedulable", True, "Schedulable", "The node takes new pods.")


def identified(account: NodeAccount) -> Finding:
    if not account.cards:
        return Finding("Identified", False, "NoGPUs", "There is no card to identify.")
    if not all(card.model for card in account.cards):
        message = "The model of some cards is unknown. Run the vendor's node labeller, or the agent."
        return Finding("Identified", False, "UnknownModel", message)
    if not all(card.vram_bytes for card in account.cards):
        message = f"The memory of {account.model} is unknown. Add the model to the catalog with --config."
        return Finding("Identified", False, "UnknownMemory", message)
    return Finding("Identified", True, "Identified", "Model and memory are known.")


def consistent(account: NodeAccount) -> Finding:
    if account.failure:
        reason = "UncountedAccelerator" if account.uncounted else "CountingFailed"
        return Finding("Consistent", False, reason, f"{account.failure} None of its cards counts as free.")
    if account.missing_since is not None:
        until = timestamp(account.missing_since + GRACE_SECONDS)
        message = f"Labels or capacity vanished. The last known cards are counted until {until}."
        return Finding("Consistent", False, "LastKnownInventory", message)
    if account.doubts:
        return Finding("Consistent", False, "SourcesDisagree", some(account.doubts, " "))
    return Finding("Consistent", True, "SourcesAgree", "Labels, capacity and pods agree.")


def spec_valid(errors: tuple[str, ...]) -> Finding:
    if errors:
        return Finding("SpecValid", False, "InvalidSpec", " ".join(errors))
    return Finding("SpecValid", True, "Valid", "The spec is valid.")


def overheated(reading: NodeReading | None) -> list[Finding]:
    if reading is None or all(card.temperature_celsius is None for card in reading.cards.values()):
        return []
    hot = [str(index) for index, card in sorted(reading.cards.items()) if card.overheated]
    if hot:
        return [Finding("Overheated", True, "TooHot", f"At or over the temperature limit: card {some(hot)}.")]
    return [Finding("Overheated", False, "WithinLimit", "No card is at its temperature limit.")]


CHECKS = (ready, degraded, schedulable, identified, consistent)
