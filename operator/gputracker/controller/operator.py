"""Starts the operator's tasks in order. If one of them ends, all of them end."""

import asyncio
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gputracker.answers.budgets.answer import BudgetsAnswer
from gputracker.cache.cache import Cache
from gputracker.cluster.watching import Watch
from gputracker.controller.activity import ActivityFeed
from gputracker.controller.budgets.feed import BudgetFeed
from gputracker.controller.budgets.reconciler import GPUBudgetReconciler
from gputracker.controller.readings import ReadingsFeed
from gputracker.controller.runtime import garbage
from gputracker.controller.runtime.dispatcher import Dispatcher
from gputracker.controller.runtime.election import Election
from gputracker.controller.runtime.events import Events
from gputracker.controller.runtime.kopf_runner import KopfRunner
from gputracker.controller.runtime.metrics import Metrics
from gputracker.controller.runtime.write_limiter import WriteLimiter
from gputracker.resources import kinds

if TYPE_CHECKING:
    from gputracker.history.recording.keeper import HistoryKeeper

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Operator:
    cache: Cache
    history: "HistoryKeeper | None"
    kopf: KopfRunner
    watches: list[Watch]
    dispatcher: Dispatcher
    events: Events
    limiter: WriteLimiter
    gpu_budgets: BudgetFeed
    gpu_budget_reconciler: GPUBudgetReconciler
    metrics: Metrics
    election: Election | None
    readings: ReadingsFeed | None
    activity: ActivityFeed | None
    resync_seconds: float

    async def run(self) -> None:
        garbage.collect_only_young_objects()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(garbage.collect_periodically())
                for watch in self.watches:
                    tasks.create_task(watch.run())
                tasks.create_task(self.kopf.run())
                await self._complete_state()
                for part in (self.cache, self.history, self.dispatcher, self.events, self.limiter, self.readings):
                    if part is not None:
                        tasks.create_task(part.run())
                if self.activity:
                    tasks.create_task(self.activity.run())
                tasks.create_task(self.gpu_budgets.run())
                tasks.create_task(self.gpu_budget_reconciler.run())
                if self.election:
                    tasks.create_task(self.election.run(self.dispatcher.queue_everything))
                await self._resync()
        finally:
            if self.history:
                await self.history.recorder.stop()
            if self.election:
                await self.election.resign()

    def budgets(self, namespace: str | None) -> BudgetsAnswer | None:
        """Returns None if the CRD is not installed, or the operator may not read it or the budgets."""
        return self.gpu_budgets.answer(namespace) if self.kopf.is_watching(kinds.BUDGET) else None

    async def _complete_state(self) -> None:
        await self.cache.freshness.listed()
        if self.readings:
            await self.readings.poll()
        await self.cache.catch_up()
        self.cache.freshness.mark_complete()
        garbage.exempt_present_objects()
        log.info("the state is complete", extra={"nodes": len(self.cache.snapshot().nodes)})

    async def _resync(self) -> None:
        """Rechecks everything periodically, in case an event was lost. Normally this writes nothing."""
        while True:
            await asyncio.sleep(self.resync_seconds)
            if self.cache.freshness.problem is None:
                self.kopf.check_again()
                await self.cache.recount()
                self.dispatcher.queue_everything()
                self.metrics.resyncs.inc()
