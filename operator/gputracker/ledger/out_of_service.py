"""Decides from a node's taints, conditions and labels whether its platform has taken it out of service."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from gputracker.ledger.faults.signals import is_harmless_xid
from gputracker.ledger.records import Node, NodeCondition, OutOfService, Taint
from gputracker.ledger.service_signs import PLATFORMS, ServiceSign

# These taints only repeat that a node is cordoned or not Ready.
CORDON_TAINT = "node.kubernetes.io/unschedulable"
NOT_READY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")

_SIGNS = [sign for platform in PLATFORMS for sign in platform.signs]
_LABELS = sorted({sign.key for sign in _SIGNS if sign.kind == "label"})
# EKS writes `NvidiaXID79Error` and `XID-79`, and GKE writes `{"79":true}`.
_XID = re.compile(r'(?:xid[- :]*|")(\d{1,3})(?!\d)', re.IGNORECASE)
# EKS's reasons for a warning, and `DCGMError`, which says that its own monitoring is broken.
_HARMLESS_REASON = re.compile(
    r"DCGMError|DCGMFieldError\d*|Nvidia(NCCL|PCIe|Power|Thermal)Error|NvidiaPageRetirement|.*Warning"
)
# EKS's reason is that of the latest fault alone, but its message keeps the earlier ones.
_FATAL_MESSAGE = re.compile(r"double.bit|NVLink error|were detected|fabric|Diagnostic failed", re.IGNORECASE)


def out_of_service(node: Node) -> OutOfService | None:
    if node.deleting:
        return OutOfService("leaving", "it is being deleted")
    matched = sorted(_signs_of(node), key=lambda pair: _SIGNS.index(pair[0]))
    return OutOfService(matched[0][0].state, matched[0][1]) if matched else None


def is_service_taint(taint: Taint) -> bool:
    """Returns whether the taint takes its node out of service, so that a toleration is not the right fix."""
    return taint.effect != "PreferNoSchedule" and _find_sign("taint", taint.key, "") is not None


def reports_failed_gpu(condition: NodeCondition) -> bool:
    sign = _find_sign("condition", condition.type, condition.status)
    return sign is not None and sign.is_gpu_fault and _is_fatal(condition)


def _signs_of(node: Node) -> Iterator[tuple[ServiceSign, str]]:
    """Yields each sign that the node has, with a phrase that names it."""
    for taint in node.taints:
        repeats_state = node.cordoned if taint.key == CORDON_TAINT else taint.key in NOT_READY_TAINTS and not node.ready
        if is_service_taint(taint) and not repeats_state and (sign := _find_sign("taint", taint.key, "")):
            yield sign, f"taint {taint.key}"
    for condition in node.conditions:
        sign = _find_sign("condition", condition.type, condition.status)
        if sign and (not sign.is_gpu_fault or _is_fatal(condition)):
            yield sign, f"condition {condition.type}={condition.status}"
    for key in _LABELS:
        if key in node.labels and (sign := _find_sign("label", key, node.labels[key])):
            yield sign, f"label {key}={node.labels[key]}"


@lru_cache(maxsize=1024)
def _find_sign(kind: str, key: str, value: str) -> ServiceSign | None:
    of_kind = (sign for sign in _SIGNS if sign.kind == kind)
    return next((sign for sign in of_kind if fnmatchcase(key, sign.key) and fnmatchcase(value, sign.value)), None)


def _is_fatal(condition: NodeCondition) -> bool:
    """Returns whether the condition reports a failed card. A cause that is not known to be harmless is fatal.

    Some health agents also set their condition for an Xid that a program caused.
    """
    reason, message = condition.reason or "", condition.message or ""
    if _FATAL_MESSAGE.search(message):
        return True
    if _HARMLESS_REASON.fullmatch(reason):
        return not all(is_harmless_xid(int(xid)) for xid in _XID.findall(message)) and not reason.endswith("Warning")
    is_about_xids = "xid" in f"{condition.type} {reason}".lower()
    xids = _XID.findall(f"{reason} {message}") if is_about_xids else []
    return not (xids and all(is_harmless_xid(int(xid)) for xid in xids))
