"""Builds a GPUTracker's list and status from the ledger."""

from collections.abc import Iterable, Sequence

from gputracker.ledger.pools import Totals, rounded
from gputracker.resources.base import Json, memory_quantity, tflops_quantity
from gputracker.resources.conditions import Finding, conditions, some
from gputracker.resources.tracker import TrackerStatus

# etcd takes 1.5 MiB. 5,000 names of the greatest length, 253 characters, take 1,275,000 bytes.
MAX_LIST_BYTES = 1_350_000
_MOST_MODELS = 200


def node_list(names: Iterable[str], separator: str) -> tuple[str, bool]:
    """Returns the value of `gpu_nodes`, and whether every name fitted into it."""
    text = separator.join(sorted(names))
    if len(text) <= MAX_LIST_BYTES:
        return text, True
    return text[:MAX_LIST_BYTES].rpartition(separator)[0], False


def ready(selector_error: str | None, *, whole_list: bool) -> Finding:
    if selector_error:
        message = f"spec.nodeSelector: {selector_error}. The pool keeps its previous nodes."
        return Finding("Ready", False, "InvalidSelector", message)
    if not whole_list:
        return Finding("Ready", False, "ListTruncated", "gpu_nodes is truncated to fit; the totals count all nodes.")
    return Finding("Ready", True, "Tracking", "The list and the totals are current.")


def complete(untracked: Sequence[str], uncounted: Sequence[str], default_selector: str) -> Finding:
    if uncounted:
        message = f"Nodes that are not counted, and so have no free card: {some(uncounted)}. Their GPUNodes say why."
        return Finding("Complete", False, "NodesNotCounted", message)
    if not untracked:
        return Finding("Complete", True, "AllGPUNodesTracked", "Every node with cards is in a tracker.")
    message = (
        f"These nodes have cards but are in no tracker: {some(untracked)}. "
        f"Run `kubectl label node NAME {default_selector}`, or give a tracker a selector such as "
        "nvidia.com/gpu.present=true."
    )
    return Finding("Complete", False, "UntrackedGPUNodes", message)


def pool_status(totals: Totals) -> TrackerStatus:
    vram_known = totals.cards_without_vram < totals.cards or not totals.cards
    gflops_known = totals.cards_without_gflops < totals.cards or not totals.cards
    models = sorted((+totals.models).items(), key=lambda item: (-item[1], item[0]))
    return TrackerStatus(
        node_count=totals.nodes,
        total_gpus=totals.cards,
        allocated_gpus=rounded(totals.allocated),
        available_gpus=rounded(totals.available),
        schedulable_gpus=rounded(totals.schedulable),
        unhealthy_gpus=totals.unhealthy,
        total_vram=memory_quantity(totals.vram_bytes if vram_known else None),
        available_vram=memory_quantity(totals.available_vram_bytes if vram_known else None),
        total_tflops=tflops_quantity(totals.gflops if gflops_known else None),
        available_tflops=tflops_quantity(totals.available_gflops if gflops_known else None),
        gpus_without_vram=totals.cards_without_vram or None,
        gpus_without_tflops=totals.cards_without_gflops or None,
        models=dict(models[:_MOST_MODELS]) or None,
    )


def tracker_status(totals: Totals, findings: Iterable[Finding], before: Json, generation: int, now: float) -> Json:
    status = pool_status(totals)
    status.observed_generation = generation
    status.conditions = conditions(findings, before, generation, now)
    return status.to_json()
