"""How much a Kueue ClusterQueue may still take, with what it may borrow.

https://kueue.sigs.k8s.io/docs/concepts/cluster_queue/#cohort
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from gputracker.ledger.queues import Allowance, ClusterQueue, FlavorResource
from gputracker.ledger.tables import CLUSTER_QUEUES, COHORTS, WORKLOADS, Tables

# Far deeper than any organization; it ends a cycle.
_DEEPEST = 20
_NOTHING = Allowance()


class _Member(NamedTuple):
    name: str
    is_cohort: bool = False


class _Balance(NamedTuple):
    # Its own quota and all that those below it lend; what of that is used; and what of it is not lent upwards.
    quota: int
    used: int
    kept: int


class Cohorts:
    def __init__(self, tables: Tables) -> None:
        self._members = {_Member(name): one for (_, name), one in tables.of(CLUSTER_QUEUES).items()}
        self._members |= {_Member(name, True): one for (_, name), one in tables.of(COHORTS).items()}
        self._below: defaultdict[_Member, list[_Member]] = defaultdict(list)
        for member, one in self._members.items():
            if one.cohort:
                self._below[_Member(one.cohort, True)].append(member)
        # A ClusterQueue's status follows its Workloads after a while.
        self._used: defaultdict[str, Counter[FlavorResource]] = defaultdict(Counter)
        for entry in tables.of(WORKLOADS).values():
            self._used[entry.cluster_queue or ""].update(entry.usage)
        for (_, name), one in tables.of(CLUSTER_QUEUES).items():
            self._used[name] |= Counter(one.reserved)
        self._known: dict[tuple[_Member, FlavorResource, bool], _Balance] = {}

    def used(self, queue: str, key: FlavorResource) -> int:
        return self._used[queue][key]

    def take(self, queue: str, key: FlavorResource, amount: int) -> None:
        self._used[queue][key] += amount
        for member in self._upwards(queue):
            self._known.pop((member, key, False), None)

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
        found = [_Member(queue)]
        while (cohort := self._members.get(found[-1], ClusterQueue()).cohort) and len(found) < _DEEPEST:
            found.append(_Member(cohort, True))
        return found

    def _allowance(self, member: _Member, key: FlavorResource) -> Allowance:
        return self._members[member].allowances.get(key, _NOTHING) if member in self._members else _NOTHING

    def _balance(self, member: _Member, key: FlavorResource, when_idle: bool, depth: int) -> _Balance:
        if (member, key, when_idle) not in self._known:
            allowance, lower = self._allowance(member, key), self._below.get(member, []) if depth < _DEEPEST else []
            below = [self._balance(one, key, when_idle, depth + 1) for one in lower]
            quota = allowance.nominal + sum(one.quota - one.kept for one in below)
            own = 0 if when_idle or member.is_cohort else self._used[member.name][key]
            used = own + sum(max(0, one.used - one.kept) for one in below)
            kept = 0 if allowance.lending is None else max(0, quota - allowance.lending)
            self._known[member, key, when_idle] = _Balance(quota, used, kept)
        return self._known[member, key, when_idle]
