"""The ledger: every node and pod at one moment, with the account of each node's cards."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.readings import NodeReading, TelemetryProblem
from gputracker.ledger.records import Node, Pod, PodKey
from gputracker.ledger.settings import Settings
from gputracker.ledger.tables import Tables


@dataclass(frozen=True, slots=True)
class Ledger:
    """A snapshot: later changes to the cluster leave it as it is, so another thread may read it."""

    # Every node, with cards or without. One that is being deleted is here until it has gone.
    nodes: Mapping[str, Node]
    # Unfinished pods by the name of their node; those that wait for one are under None.
    pods: Mapping[str | None, Mapping[PodKey, Pod]]
    # One for each of those nodes that has cards, counted or not.
    accounts: Mapping[str, NodeAccount]
    settings: Settings
    # By node; empty without telemetry.
    readings: Mapping[str, NodeReading]
    # The nodes that have no cards, though a tracker or a user's GPUNode expects some.
    cardless: Collection[str] = ()
    telemetry_problem: TelemetryProblem | None = None
    # False when pods could not be read: what is held and what is free is then unknown.
    holdings_known: bool = True
    # What else decides whether a job starts: queues, quotas, volumes and the like.
    tables: Tables = field(default_factory=Tables)
    # The nodes of which it is not known what is held, when only one namespace's pods could be read.
    unseen: Collection[str] = ()

    def all_pods(self) -> Iterator[Pod]:
        return (pod for on_node in self.pods.values() for pod in on_node.values())

    def only(self, wanted: Callable[[NodeAccount], bool]) -> "Ledger":
        """The ledger of just these nodes, in the order of their names."""
        accounts = {name: account for name, account in sorted(self.accounts.items()) if wanted(account)}
        return replace(self, nodes={name: self.nodes[name] for name in accounts}, accounts=accounts, cardless=())
