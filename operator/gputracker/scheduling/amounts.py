"""Formats an amount of a resource for a message."""

from gputracker.ledger.phrases import counted
from gputracker.scheduling.node_info import CARD, PARTS


def amount_in_words(resource: str, amount: float) -> str:
    if resource == "cpu":
        return counted(amount / 1000, "CPU")
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{round(amount / 2**30, 2):g} GiB of {resource}"
    if resource == PARTS:
        return f"{round(amount / CARD, 3):g} of a card"
    return counted(amount, "pod slot") if resource == "pods" else f"{amount:.12g} {resource}"
