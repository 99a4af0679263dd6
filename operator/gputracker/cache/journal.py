"""Turns the ledger's changes into history records, and keeps each until Prometheus has had time to scrape its end."""

import asyncio
import heapq
import itertools
import logging
from collections import OrderedDict, deque

from gputracker.cache.cache import Cache
from gputracker.cache.changes import Change, NodeChanged
from gputracker.cache.fault_journal import FaultJournal
from gputracker.clock import Clock
from gputracker.cluster.decode.wire import unix_time
from gputracker.ledger import vendors
from gputracker.ledger.account import Holding, NodeAccount
from gputracker.ledger.facts import Ending, Fact, FactScrape, HoldingFact, NodeFact, holding_fact, node_fact
from gputracker.ledger.records import Pod

# These limits bound the number of series: see docs/operations.md.
MOST_RUNNING, MOST_ENDED = 50_000, 20_000
# An ended record is exposed for this long and to this many scrapes, which gives each of an HA pair two tries.
KEPT_SECONDS, KEPT_SCRAPES = 600, 4
# How long before a listing a pod or a fault may have ended, and still be recorded.
CATCH_UP_SECONDS = 86400

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, cache: Cache, clock: Clock) -> None:
        self._cache, self._clock = cache, clock
        self._nodes: dict[str, NodeFact] = {}
        self._faults = FaultJournal()
        # The records of the pods that hold cards, by node and by the pod's UID.
        self._running: dict[str, dict[str, HoldingFact]] = {}
        # The ended records in the order in which they were added, each with its end and the time it was added.
        self._ended: OrderedDict[Fact, tuple[int, float]] = OrderedDict()
        # A heap of the finished pods that a listing has brought, by their end.
        self._listed: list[tuple[int, int, Pod, Ending]] = []
        self._order = itertools.count()
        self._scrapes: deque[float] = deque()
        # The time since which no change has been missed. None while the cache is stale.
        self._since: int | None = None
        self._last_fresh = 0
        self._wake = asyncio.Event()
        cache.subscribe(self._changed)
        cache.subscribe_to_endings(self)
        cache.freshness.subscribe(self._freshness_changed)

    def page(self) -> FactScrape | None:
        """Returns the records for a scrape, or None if they would be incomplete. History then uses the gauges."""
        self._cache.snapshot()
        now = self._clock.now()
        self._forget(now)
        running = [fact for on_node in self._running.values() for fact in on_node.values()]
        if self._since is None or len(running) > MOST_RUNNING:
            return None
        ended = [(fact, until) for fact, (until, _) in self._ended.items()]
        return FactScrape(self._since, int(now), running, list(self._nodes.values()), ended, self._faults.open_faults())

    def wanted_since(self) -> float | None:
        return max(self._last_fresh, self._clock.now() - CATCH_UP_SECONDS) - 60 if self._since is None else None

    def ended(self, pod: Pod, ending: Ending) -> None:
        if not vendors.wants_cards(pod, self._cache.settings):
            return
        listed = self._since is None and ending.at
        if listed and pod.uid not in self._running.get(pod.node or "", {}):
            push = heapq.heappush if len(self._listed) < MOST_ENDED else heapq.heappushpop
            push(self._listed, (ending.at, next(self._order), pod, ending))
        else:
            self._finish(
                pod, ending if ending.exact or listed else ending._replace(at=int(self._clock.now()), exact=True)
            )

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            await self.catch_up()

    async def catch_up(self) -> None:
        """Records the pods that finished while no operator watched, once their nodes are known."""
        while self._listed and self._since is not None:
            _, _, pod, ending = heapq.heappop(self._listed)
            self._finish(pod, ending)
            await asyncio.sleep(0)

    def _freshness_changed(self) -> None:
        if self._cache.freshness.problem:
            self._last_fresh = self._last_fresh if self._since is None else int(self._clock.now())
            self._since = None
        elif self._since is None:
            # This runs before `_since` is set, so that a pod which the listing lacks is not taken to have ended now.
            for name, state in self._cache.states().items():
                if name not in self._nodes:
                    self._record(name, state.account)
            self._since = int(self._clock.now())
            self._wake.set()

    def _changed(self, change: Change) -> None:
        if isinstance(change, NodeChanged) and change.before != change.after:
            self._record(change.name, change.after.account if change.after else None)

    def _record(self, name: str, account: NodeAccount | None) -> None:
        now = int(self._clock.now())
        for ended, until in self._faults.update(name, account, now):
            # After a restart, the GPUNodes' faults of the last day are exposed again, in case no scrape saw them.
            if until >= now - CATCH_UP_SECONDS:
                self._ended.pop(ended, None)
                self._keep(ended, until)
        # A node that is being deleted is recorded and paid for until it has gone, as its drain may take hours.
        account = account if account and account.has_accelerators else None
        self._record_node(name, account, now)
        before, after = self._running.pop(name, {}), {}
        for fact in [self._fact(account, holding, now) for holding in account.holdings] if account else ():
            after[fact.uid] = self._update_holding(before.pop(fact.uid, None), fact, now)
        for fact in before.values():
            if self._cache.has_pod((fact.namespace, fact.pod), fact.uid):
                self._close(fact._replace(outcome="Changed" if account else "NodeLost"), now)
            else:
                self._close(fact._replace(outcome="Unknown"), self._last_fresh if self._since is None else now)
        if after:
            self._running[name] = after

    def _record_node(self, name: str, account: NodeAccount | None, now: int) -> None:
        old = self._nodes.pop(name, None)
        currency = self._cache.settings.currency
        new = account and node_fact(account, currency, int(unix_time(account.node.created) or now), now)
        if old and new and new._replace(since=old.since) == old:
            new = old
        elif old and now > old.since:
            self._close(old, now)
        if new:
            self._nodes[name] = new

    def _fact(self, account: NodeAccount, holding: Holding, now: int) -> HoldingFact:
        origin = self._cache.origin_of(holding.pod)
        return holding_fact(account, holding, origin, self._cache.settings.report_labels, now)

    def _update_holding(self, old: HoldingFact | None, new: HoldingFact, now: int) -> HoldingFact:
        """Returns a pod's record. A new amount, person or label counts from now, any other change from the start."""
        if old is None:
            return new
        started = min(old.started, new.started)
        # The job and its queue's entry may be deleted before the pod.
        new = new._replace(
            queue=old.queue or new.queue,
            submitted=min(old.submitted, new.submitted),
            started=started,
            since=started if old.since == old.started else old.since,
        )
        if (new.gpus, new.user, new.labels) != (old.gpus, old.user, old.labels) and now > old.since:
            self._close(old._replace(outcome="Changed"), now)
            return new._replace(since=now)
        return old if new == old else new

    def _finish(self, pod: Pod, ending: Ending) -> None:
        now = int(self._clock.now())
        fact = self._running.get(pod.node or "", {}).pop(pod.uid, None)
        try:
            # The pod may have started and finished between two counts of its node.
            if fact is None and self._cache.freshness.complete and (counted := self._cache.holding_of(pod)):
                fact = self._fact(*counted, now)
        except Exception:  # As in the cache, a bug in the counting of one pod must stop nothing else.
            log.exception("cannot count a finished pod", extra={"pod": "/".join(pod.key)})
        if fact:
            fact = fact._replace(outcome=ending.outcome, exit_code=ending.exit_code, may_end_later=not ending.exact)
            # A container's times are by the node's clock, which may be ahead.
            self._close(fact, min(now, ending.at))

    def _close(self, fact: HoldingFact | NodeFact, until: int) -> None:
        self._keep(fact, max(until, fact.since))

    def _keep(self, fact: Fact, until: int) -> None:
        self._ended.setdefault(fact, (until, self._clock.now()))
        if len(self._ended) > MOST_ENDED:
            self._drop_first()

    def _forget(self, now: float) -> None:
        """Drops an ended record only after Prometheus has scraped it several times."""
        scrapes = self._scrapes
        while len(scrapes) >= KEPT_SCRAPES and scrapes[0] <= now - KEPT_SECONDS:
            first_shown = scrapes.popleft()
            while self._ended and next(iter(self._ended.values()))[1] <= first_shown:
                self._drop_first()
        if not scrapes or now >= scrapes[-1] + 1:
            scrapes.append(now)

    def _drop_first(self) -> None:
        _, (until, _) = self._ended.popitem(last=False)
        self._since = self._since and max(self._since, until)
