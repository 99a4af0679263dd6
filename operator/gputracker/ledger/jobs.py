"""Records of jobs: what a manifest would start, what a controller still owes, and what waits in a queue."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gputracker.ledger.records import Pod, Resources, Workload


@dataclass(frozen=True, slots=True)
class PodSet:
    """So many pods like this one."""

    pod: Pod
    count: int


@dataclass(frozen=True, slots=True)
class Job:
    """One object of a manifest."""

    namespace: str
    workload: Workload
    pod_sets: tuple[PodSet, ...]
    # Its labels and its annotations.
    marks: Mapping[str, str] = field(default_factory=dict)
    # Phrases for what it has, or would make, that is not read.
    unjudged: tuple[str, ...] = ()
    # A sentence for each misspelled or misplaced field, with its correction.
    typos: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Controller:
    """A Job, Deployment, ReplicaSet or StatefulSet of pods that may want cards."""

    namespace: str
    # Itself, and the top owner of its pods.
    own: Workload
    workload: Workload
    pod: Pod
    # How many pods it should have now, and how many it says that it has.
    wanted: int
    active: int
    # Unix time. `since` starts anew when a Job is resumed.
    created: float | None = None
    since: float | None = None
    deadline: float | None = None
    suspended: bool = False
    has_had_pods: bool = False
    queue: str | None = None
    # Its own words for why it cannot make a pod.
    failure: str | None = None
    # The object that controls this one, such as a Notebook.
    owner: Workload | None = None
    opted_out: bool = False


@dataclass(frozen=True, slots=True)
class QueueEntry:
    """A Kueue Workload, or a PodGroup, that has not finished."""

    namespace: str
    # Itself, and the object that it was made for.
    own: Workload
    workload: Workload
    queue: str | None
    # It has been given its part of the queue; and it may start.
    reserved: bool = False
    admitted: bool = False
    # It has been taken out of the queue's order, until someone puts it back.
    paused: bool = False
    # Unix time: since when it has waited, the time by which its queue orders it, and when it will be stopped.
    since: float | None = None
    ordered_at: float | None = None
    deadline: float | None = None
    priority: int = 0
    priority_class: str | None = None
    # A Workload has pod sets. A PodGroup has only the least that it needs.
    pod_sets: tuple[PodSet, ...] = ()
    min_members: int = 0
    totals: Resources = field(default_factory=dict)
    # What it has reserved: in which ClusterQueue, and how much by flavor and resource.
    cluster_queue: str | None = None
    usage: Mapping[tuple[str, str], int] = field(default_factory=dict)
    # Its scheduler's own words for why it waits.
    verdict: str | None = None
