"""Finds the faults that the journal must expose: those that are open, and those that have just ended."""

from collections.abc import Iterator

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.facts import FaultFact, fault_fact
from gputracker.ledger.faults.fault import Fault


class FaultJournal:
    def __init__(self) -> None:
        # The UID and the faults of each node that has any, by the node's name.
        self._by_node: dict[str, tuple[str, list[Fault]]] = {}

    def open_faults(self) -> list[FaultFact]:
        """Returns the open faults, with outages before warnings."""
        nodes = self._by_node.items()
        facts = (fault_fact(name, fault) for name, (_, faults) in nodes for fault in faults if fault.end is None)
        return sorted(facts, key=lambda fact: not fact.fault.is_down)

    def update(self, name: str, account: NodeAccount | None, now: int) -> Iterator[tuple[FaultFact, int]]:
        """Stores a node's faults, and yields those that have ended since its last update, each with its end."""
        uid, before = self._by_node.pop(name, ("", []))
        if account is None or account.node.uid != uid:
            for fault in before:
                if fault.end is None:
                    yield fault_fact(name, fault._replace(recovery="NodeRemoved")), now
        if account and (faults := account.fault_records.recorded):
            self._by_node[name] = account.node.uid, faults
            for fault in faults:
                if fault.end is not None and fault not in before:
                    yield fault_fact(name, fault), fault.end
