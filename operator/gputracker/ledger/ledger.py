"""The ledger: every node and pod at one moment, with the account of each node's cards."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.readings import NodeReading, TelemetryProblem
from gputracker.ledger.recent_use import Activity
from gputracker.ledger.records import Node, Pod, PodKey
from gputracker.ledger.settings import Settings
from gputracker.ledger.suspicions import Suspicion
from gputracker.ledger.tables import Tables


@dataclass(frozen=True, slots=True)
class Ledger:
    """An immutable snapshot of the cluster, which another thread may safely read."""

    # Every node, with or without cards. A node that is being deleted stays until it is gone.
    nodes: Mapping[str, Node]
    # Unfinished pods by the name of their node. Pods that are not bound yet are under None.
    pods: Mapping[str | None, Mapping[PodKey, Pod]]
    # The pods that are bound to a node and still Pending. They are also in `pods`.
    starting_pods: Mapping[PodKey, Pod]
    # The account of each node that has cards, counted or not.
    accounts: Mapping[str, NodeAccount]
    settings: Settings
    # The readings by node. Empty without telemetry.
    readings: Mapping[str, NodeReading]
    # The nodes that have no cards, though a tracker or a user's GPUNode expects some.
    cardless: Collection[str] = ()
    telemetry_problem: TelemetryProblem | None = None
    # False if pods could not be read. What is allocated and what is free is then unknown.
    holdings_known: bool = True
    # The other objects that decide whether a job starts: queues, quotas, volumes and the like.
    tables: Tables = field(default_factory=Tables)
    # The nodes whose allocations are unknown because only one namespace's pods could be read.
    unseen: Collection[str] = ()
    # When each pod's cards last worked, and which jobs seem stalled or slow. None unless it was read from Prometheus.
    activity: Mapping[PodKey, Activity] | None = None
    suspicions: Sequence[Suspicion] | None = None

    def all_pods(self) -> Iterator[Pod]:
        return (pod for on_node in self.pods.values() for pod in on_node.values())
