"""Which nodes each tracker has, and their running totals."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gputracker.cache.changes import PoolChanged
from gputracker.cluster.decode.custom import tracker_selector
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.pools import Totals
from gputracker.ledger.selectors import Selector, SelectorError
from gputracker.ledger.vendors.registry import LABEL_PREFIXES
from gputracker.resources.base import Json
from gputracker.resources.names import DEFAULT_TRACKER


@dataclass(frozen=True, slots=True)
class PoolSnapshot:
    members: list[str]
    totals: Totals
    selector_error: str | None
    # The pool's nodes that could not be counted, and the nodes with cards that are in no pool. Each is a node's name,
    # with its uncounted resources in brackets.
    uncounted: list[str]
    untracked: list[str]


@dataclass
class _Pool:
    # None if the selector is invalid; `error` then says why.
    selector: Selector | None = None
    error: str | None = None
    members: dict[str, NodeAccount] = field(default_factory=dict)
    totals: Totals = field(default_factory=Totals)
    # The names that `gpu_nodes` had when the tracker was first seen. Each is dropped once its node is counted.
    inherited: set[str] = field(default_factory=set)

    def selects(self, account: NodeAccount) -> bool:
        node = account.node
        was_member = node.name in self.members or node.name in self.inherited
        if self.selector is None:
            return was_member
        in_grace = was_member and account.missing_since is not None
        return all(
            rule.matches(node.labels)
            or (in_grace and rule.key.startswith(LABEL_PREFIXES) and rule.key not in node.labels)
            for rule in self.selector
        )


def _describe_node(account: NodeAccount) -> str:
    return f"{account.node.name} ({', '.join(account.uncounted[:3])})" if account.uncounted else account.node.name


class Pools:
    def __init__(self, default_selector: Selector) -> None:
        self._default_selector = default_selector
        self._pools = {DEFAULT_TRACKER: _Pool(default_selector)}
        self._untracked: dict[str, str] = {}
        self._by_node: dict[str, list[str]] | None = None

    def names(self) -> list[str]:
        return list(self._pools)

    def by_node(self) -> Mapping[str, Sequence[str]]:
        """Every request to the API needs this, so it is kept until a node joins or leaves a pool."""
        if self._by_node is None:
            self._by_node = {}
            for name in sorted(self._pools):
                for node in self._pools[name].members:
                    self._by_node.setdefault(node, []).append(name)
        return self._by_node

    def snapshot(self, name: str) -> PoolSnapshot | None:
        if (pool := self._pools.get(name)) is None:
            return None
        uncounted = sorted(_describe_node(account) for account in pool.members.values() if account.failure)
        return PoolSnapshot(
            list(pool.members), copy.deepcopy(pool.totals), pool.error, uncounted, sorted(self._untracked.values())
        )

    def define(self, name: str, body: Json | None) -> bool:
        """Records a tracker, or its deletion. Returns whether any node's pools may have changed."""
        if body is None and name != DEFAULT_TRACKER:
            self._by_node = None
            return self._pools.pop(name, None) is not None
        is_new, pool = name not in self._pools, self._pools.setdefault(name, _Pool())
        before = pool.selector
        try:
            pool.selector, pool.error = tracker_selector(body or {}, self._default_selector), None
        except SelectorError as error:
            pool.selector, pool.error = None, str(error)
        if body and not pool.members:
            pool.inherited = {node.strip() for node in (body.get("gpu_nodes") or "").split(",")}
        return is_new or pool.selector != before

    def update(self, name: str, account: NodeAccount | None) -> tuple[bool, list[PoolChanged]]:
        """Records a node's account (None if the node is gone). Returns whether it is tracked, and what changed."""
        tracked, changes = False, []
        for pool_name, pool in self._pools.items():
            new = account if account is not None and pool.selects(account) else None
            old = pool.members.pop(name, None)
            pool.inherited.discard(name)
            if old is not None:
                pool.totals.add(old, -1)
            if new is not None:
                pool.members[name] = new
                pool.totals.add(new)
                tracked = True
            if (old is None) != (new is None):
                self._by_node = None
            if old is not new:
                changes.append(PoolChanged(pool_name, only_totals=old is not None and new is not None))
        before = self._untracked.pop(name, None)
        if account is not None and account.has_accelerators and not tracked:
            self._untracked[name] = _describe_node(account)
        if before != self._untracked.get(name):
            changes += map(PoolChanged, self._pools)
        return tracked, changes
