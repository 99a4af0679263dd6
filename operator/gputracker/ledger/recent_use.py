"""What Prometheus remembers, boiled down to what advice is made from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gputracker.ledger.records import Pod, PodKey


@dataclass(frozen=True, slots=True)
class Use:
    """How much of something was used: at the 95th percentile for CPU, and at the peak for all else."""

    amount: float
    observed_seconds: float


@dataclass(frozen=True, slots=True)
class Activity:
    """When a pod's cards have worked, judged on the peak of each quarter of an hour. Times are Unix times."""

    # Since when all readings show no work, with no gap: the present if it works. None: it has no current reading.
    idle_since: float | None = None
    # None: no reading shows work.
    last_busy: float | None = None
    # The longest idle time after which it went back to work.
    longest_pause_seconds: float = 0


@dataclass(frozen=True, slots=True)
class RecentUse:
    # Unix time.
    start: float = 0.0
    end: float = 0.0
    # By pod, then by container: cores and bytes.
    cpu: Mapping[PodKey, Mapping[str, Use]] = field(default_factory=dict)
    memory: Mapping[PodKey, Mapping[str, Use]] = field(default_factory=dict)
    # Of the pod's busiest card: load from 0 to 1, and bytes.
    gpu_load: Mapping[PodKey, Use] = field(default_factory=dict)
    gpu_memory: Mapping[PodKey, Use] = field(default_factory=dict)
    activity: Mapping[PodKey, Activity] = field(default_factory=dict)
    # By node, then `cpu` or `memory`: the part in use over the last hour.
    node_load: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


def idle_since(pods: Iterable[Pod], activity: Mapping[PodKey, Activity]) -> float | None:
    """Since when none of these pods has worked. None if one has no current reading."""
    starts = []
    for pod in pods:
        own = activity.get(pod.key)
        if own is None or own.idle_since is None:
            return None
        # Series name a pod without its UID, so where names are reused, earlier readings may be another pod's.
        own_readings_from = pod.life.bound if pod.started else None
        starts.append(max(own.idle_since, own.last_busy or 0, own_readings_from or 0))
    return max(starts, default=None)
