"""Holds the summary of recent readings from Prometheus on which recommendations are based."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gputracker.ledger.records import Pod, PodKey


@dataclass(frozen=True, slots=True)
class Use:
    """Measured use of a resource: the 95th percentile for CPU, and the peak for everything else."""

    amount: float
    observed_seconds: float


@dataclass(frozen=True, slots=True)
class Activity:
    """When a pod's cards were busy, judged by the peak of each 15 minutes. Times are in Unix time."""

    # The start of the current unbroken run of idle readings, or now if the pod is busy. None: no current reading.
    idle_since: float | None = None
    # The time of the last reading that shows work. None: no reading does.
    last_busy: float | None = None
    # The longest idle period after which the pod was busy again.
    longest_pause_seconds: float = 0


@dataclass(frozen=True, slots=True)
class RecentUse:
    # The period that the readings cover, in Unix time.
    start: float = 0.0
    end: float = 0.0
    # Cores and bytes, by pod and then by container.
    cpu: Mapping[PodKey, Mapping[str, Use]] = field(default_factory=dict)
    memory: Mapping[PodKey, Mapping[str, Use]] = field(default_factory=dict)
    # The load (0 to 1) and the bytes used of each pod's busiest card.
    gpu_load: Mapping[PodKey, Use] = field(default_factory=dict)
    gpu_memory: Mapping[PodKey, Use] = field(default_factory=dict)
    activity: Mapping[PodKey, Activity] = field(default_factory=dict)
    # The fraction used over the last hour, by node and then by `cpu` or `memory`.
    node_load: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


def idle_since(pods: Iterable[Pod], activity: Mapping[PodKey, Activity]) -> float | None:
    """Returns since when all of these pods have been idle, or None if any of them has no current reading."""
    starts = []
    for pod in pods:
        pod_activity = activity.get(pod.key)
        if pod_activity is None or pod_activity.idle_since is None:
            return None
        # Series name a pod without its UID, so where names are reused, earlier readings may be another pod's.
        readings_start = pod.life.bound if pod.started else None
        starts.append(max(pod_activity.idle_since, pod_activity.last_busy or 0, readings_start or 0))
    return max(starts, default=None)
