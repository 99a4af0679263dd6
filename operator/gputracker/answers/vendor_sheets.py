"""What a vendor needs to know before it replaces a card, or repairs a node."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import UNSET, Struct, UnsetType

from gputracker.answers.fault_entry import FaultEntry
from gputracker.ledger.faults.fault import RECOVERED
from gputracker.ledger.faults.signals import signal

_IDENTITY_KEYS = {
    "model": "model",
    "UUID": "uuid",
    "serial": "serial",
    "PCI address": "pci_address",
    "driver": "driver_version",
}


class SheetLine(Struct):
    label: str
    text: str


class VendorSheet(Struct, kw_only=True):
    cluster: str | UnsetType | None = UNSET
    node: str
    # Such as "card 7", "unnamed card" or "the node".
    title: str
    lines: list[SheetLine]


def vendor_sheets(faults: Sequence[FaultEntry]) -> list[VendorSheet]:
    """Returns a sheet for each card that had a fault, and one for each node that had a fault as a whole."""
    by_card: defaultdict[tuple[str, str, str, str], list[FaultEntry]] = defaultdict(list)
    for fault in faults:
        # A guessed card's index is not shown, so the faults of two such cards are told apart by what a source has said.
        card = str(fault.cards[0]) if fault.scope == "Card" else "node"
        identity = fault.uuid or (fault.pci_address if fault.attribution == "Inferred" else None)
        by_card[fault.node, card + _title(fault), identity or "", fault.cluster or ""].append(fault)
    return [_sheet(by_card[key]) for key in sorted(by_card, key=lambda key: key[:2])]


def _title(fault: FaultEntry) -> str:
    if fault.scope == "Node":
        return "the node"
    return "unnamed card" if fault.attribution == "Inferred" else f"card {fault.cards[0]}"


def _sheet(faults: Sequence[FaultEntry]) -> VendorSheet:
    last = faults[-1]
    lines = {"node": last.node}
    if last.scope == "Card":
        for label, key in _IDENTITY_KEYS.items():
            lines[label] = next(filter(None, (getattr(fault, key) for fault in reversed(faults))), "unknown")
    for fault in faults:
        times = f"{fault.start} to {fault.end}" if fault.end else f"since {fault.start}"
        meanings = "; ".join(f"{code}: {signal(code).meaning}" for code in fault.signals)
        detail = f" ({fault.detail})" if fault.detail else ""
        lines[fault.id] = f"{times}. {meanings}{detail}{'; it flaps' if fault.relapses > 1 else ''}."
    open_faults = [fault for fault in faults if not fault.recovery]
    lines["to do"] = (open_faults or faults)[-1].action
    if last.scope == "Card":
        if not any(fault.serial for fault in faults):
            lines["to find"] = "The serial number: `nvidia-smi -q` or `amd-smi static` on the node."
        lines["to attach"] = "The kernel's log from before any reboot: `nvidia-bug-report.sh` gathers it."
    # A fault that Kubernetes itself acts on ends without the annotation.
    if ids := ",".join(fault.id for fault in open_faults if not all(signal(code).binding for code in fault.signals)):
        lines["once repaired"] = f"kubectl annotate gpunode {last.node} --overwrite {RECOVERED}={ids}"
    return VendorSheet(
        cluster=last.cluster, node=last.node, title=_title(last), lines=[SheetLine(*line) for line in lines.items()]
    )
