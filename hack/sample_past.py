"""What has happened in the sample fleet beside its running pods: short jobs, waits, a reclaim and faults."""

import copy
import itertools
import random
from collections.abc import Iterator, Mapping

from gputracker.ledger.marks import RECLAIMED
from gputracker.ledger.phrases import timestamp
from hack.builders import Json, NodeBody, pod
from hack.replay import TraceEvent, bound, finished
from hack.sample_fleet import card_identity, whole_h100_node
from hack.sample_habits import DAY, HISTORY_SECONDS, HOUR

# The events of one job or fault, in order.
Episode = list[TraceEvent]

# It has free cards and a price.
_NODE_OF_SHORT_JOBS = "a100-1"
_ENDS = ((0, ""), (0, ""), (1, ""), (0, ""), (137, "OOMKilled"))
_OPEN_FAULT_SECONDS = 3 * HOUR


def episodes(nodes: Mapping[str, Json], present: int) -> list[Episode]:
    """`nodes` are today's, by name."""
    return [*_short_jobs(present), *_withdrawn_jobs(present), _reclaimed_notebook(present), *_faults(nodes, present)]


def without_fault(node: Json) -> NodeBody:
    body = NodeBody(copy.deepcopy(node))
    body["status"]["allocatable"] = body["status"]["capacity"]
    return body


def _faults(nodes: Mapping[str, Json], present: int) -> Iterator[Episode]:
    uuid, pci_address = card_identity("h100-2", 7)
    # The kernel writes an address with a shorter domain than NVML does, and without the function.
    in_kernel_log = pci_address[4:-2].lower()
    memory_error = _from_nvsentinel(
        "GpuMemWatch",
        f"ErrorCode:DCGM_FR_VOLATILE_DBE_DETECTED GPU:7 PCI:{pci_address[4:].lower()} GPU_UUID:{uuid} "
        "Detected 1 volatile double-bit ECC error(s) in GPU 7. Recommended Action=COMPONENT_RESET;",
    )
    off_the_bus = _from_nvsentinel(
        "SysLogsXIDError",
        f"ErrorCode:79 PCI:{in_kernel_log} GPU_UUID:{uuid} "
        f"NVRM: Xid (PCI:{in_kernel_log}): 79, GPU has fallen off the bus. Recommended Action=RESTART_BM;",
    )
    for name, hours_ago, hours, condition in (
        ("h100-2", 149, 5.5, memory_error),
        ("a100-1", 99, 0.75, ("Ready", "Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")),
        ("h100-2", 59, 9, off_the_bus),
    ):
        start, node = present - hours_ago * HOUR, nodes[name]
        yield [
            (start, True, without_fault(node).condition(*condition, since=timestamp(start))),
            (start + round(hours * HOUR), True, without_fault(node)),
        ]
    # Today's h100-2 lacks a card.
    yield [(present - _OPEN_FAULT_SECONDS, True, nodes["h100-2"])]


def _from_nvsentinel(check: str, message: str) -> tuple[str, str, str, str]:
    """Returns the type, status, reason and message of the node's condition."""
    return check, "True", f"{check}IsNotHealthy", message


def _short_jobs(present: int) -> Iterator[Episode]:
    """One starts every four hours in the last week, and one a day before that."""
    pick, week_ago = random.Random(0), present - 7 * DAY
    starts = (*range(present - HISTORY_SECONDS + HOUR, week_ago, DAY), *range(week_ago + HOUR, present, 4 * HOUR))
    for number, (at, end) in enumerate(zip(starts, itertools.cycle(_ENDS))):
        body = pod(f"sweep-{number}-x", "research").gpus(1).of("Job", f"sweep-{number}").labels({"team": "language"})
        body["metadata"]["uid"] = f"sweep-{number}"
        until = at + pick.choice((40, 200, 1500, 9000))
        running = bound(body, _NODE_OF_SHORT_JOBS, at - pick.randint(1, 900), at)
        yield [(at, True, running), (until, True, finished(running, until, *end))]


def _withdrawn_jobs(present: int) -> Iterator[Episode]:
    """Each day, a job waits for a whole node of H100s until its owner gives up."""
    for number, at in enumerate(range(present - HISTORY_SECONDS + 9 * HOUR, present, DAY)):
        body = whole_h100_node(f"ablation-{number}")
        body["metadata"] |= {"uid": f"ablation-{number}", "creationTimestamp": timestamp(at)}
        yield [(at, True, body), (at + (2 + number % 3) * HOUR, False, body)]


def _reclaimed_notebook(present: int) -> Episode:
    began, stopped = present - 139 * HOUR, present - 128 * HOUR
    body = pod("forgotten-draft", "notebooks").gpus(1).labels({"team": "notebooks"})
    body["metadata"]["uid"] = "forgotten-draft"
    running = bound(body.annotated(RECLAIMED, timestamp(stopped)), _NODE_OF_SHORT_JOBS, began, began)
    return [(began, True, running), (stopped, False, running)]
