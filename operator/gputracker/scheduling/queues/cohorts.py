"""Works out how much quota a Kueue ClusterQueue has left, including what it may borrow.

https://kueue.sigs.k8s.io/docs/concepts/cluster_queue/#cohort
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from gputracker.ledger.queues import Allowance, ClusterQueue, FlavorResource
from gputracker.ledger.tables import CLUSTER_QUEUES, COHORTS, WORKLOADS, Tables

# This depth is far beyond any real hierarchy, and ends a cycle of cohorts.
_DEEPEST = 20
_NOTHING = Allowance()


class _Member(NamedTuple):
    name: str
    is_cohort: bool = False


class _Balance(NamedTuple):
    # A member's quota plus what its children lend, how much of that is used, and how much it does not lend upwards.
    quota: int
    used: int
    kept: int


class Cohorts:
    def __init__(self, tables: Tables) -> None:
        self._members = {_Member(name): queue for (_, name), queue in tables.of(CLUSTER_QUEUES).items()}
        self._members |= {_Member(name, True): queue for (_, name), queue in tables.of(COHORTS).items()}
        self._below: defaultdict[_Member, list[_Member]] = defaultdict(list)
        for member, queue in self._members.items():
            if queue.cohort:
                self._below[_Member(queue.cohort, True)].append(member)
        # A ClusterQueue's status lags behind its Workloads, so the larger of the two figures counts.
        self._used: defaultdict[str, Counter[FlavorResource]] = defaultdict(Counter)
        for entry in tables.of(WORKLOADS).values():
            self._used[entry.cluster_queue or ""].update(entry.usage)
        for (_, name), queue in tables.of(CLUSTER_QUEUES).items():
            self._used[name] |= Counter(queue.reserved)
        self._balances: dict[tuple[_Member, FlavorResource, bool], _Balance] = {}

    def used(self, queue: str, key: FlavorResource) -> int:
        return self._used[queue][key]

    def take(self, queue: str, key: FlavorResource, amount: int) -> None:
        self._used[queue][key] += amount
        for member in self._upwards(queue):
            self._balances.pop((member, key, False), None)

    def available(self, queue: str, key: FlavorResource, *, when_idle: bool = False) -> int:
        root, *lower = reversed(self._upwards(queue))
        balance = self._balance(root, key, when_idle, 0)
        left = balance.quota - balance.used
        for member in lower:
            quota, used, kept = self._balance(member, key, when_idle, 0)
            if (borrowing := self._allowance(member, key).borrowing) is not None:
                left = min(left, quota - kept - max(0, used - kept) + borrowing)
            left += max(0, kept - used)
        return max(0, left)

    def root(self, queue: str) -> str:
        return str(self._upwards(queue)[-1])

    def _upwards(self, queue: str) -> list[_Member]:
        path = [_Member(queue)]
        while (cohort := self._members.get(path[-1], ClusterQueue()).cohort) and len(path) < _DEEPEST:
            path.append(_Member(cohort, True))
        return path

    def _allowance(self, member: _Member, key: FlavorResource) -> Allowance:
        return self._members[member].allowances.get(key, _NOTHING) if member in self._members else _NOTHING

    def _balance(self, member: _Member, key: FlavorResource, when_idle: bool, depth: int) -> _Balance:
        if (member, key, when_idle) not in self._balances:
            allowance, lower = self._allowance(member, key), self._below.get(member, []) if depth < _DEEPEST else []
            below = [self._balance(child, key, when_idle, depth + 1) for child in lower]
            quota = allowance.nominal + sum(child.quota - child.kept for child in below)
            used_here = 0 if when_idle or member.is_cohort else self._used[member.name][key]
            used = used_here + sum(max(0, child.used - child.kept) for child in below)
            kept = 0 if allowance.lending is None else max(0, quota - allowance.lending)
            self._balances[member, key, when_idle] = _Balance(quota, used, kept)
        return self._balances[member, key, when_idle]
