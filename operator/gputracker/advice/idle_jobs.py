"""Finds the jobs of which no card has worked for the time that the config allows, for advice, notices and reclaim."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from gputracker.advice.workloads import RunningWorkload, holdings_of, price_per_hour, workloads
from gputracker.ledger.idleness import idle_since, may_be_working
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.marks import OPT_OUT
from gputracker.ledger.phrases import counted, duration_in_words, timestamp
from gputracker.ledger.pools import rounded
from gputracker.ledger.recent_use import Activity, RecentUse
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.usage import IDLE_LOAD, holdings_with_usage

# A workload that resumed after a pause is expected to resume after a pause up to this many times as long.
_PAUSE_MARGIN = 1.25


@dataclass(frozen=True, slots=True)
class IdleJob:
    workload: RunningWorkload
    # Those of its pods that have cards.
    holders: list[Pod]
    gpus: int | float
    # Times are in Unix time.
    since: float
    now: float
    last_busy: float | None
    longest_pause_seconds: float
    # Of all its cards. None unless each of them has a price.
    price_per_hour: float | None

    @property
    def namespace(self) -> str:
        return self.holders[0].namespace

    @property
    def seconds(self) -> float:
        return self.now - self.since

    @property
    def gpu_hours(self) -> float:
        return self.gpus * self.seconds / 3600

    @property
    def cost(self) -> float | None:
        """What the idle time has cost, at today's prices."""
        return None if self.price_per_hour is None else self.price_per_hour * self.seconds / 3600

    @property
    def works_in_bursts(self) -> bool:
        return self.seconds <= self.longest_pause_seconds * _PAUSE_MARGIN

    def in_words(self, subject: str) -> str:
        return (
            f"{subject} holds {counted(self.gpus, 'card')} and has done no GPU work since {timestamp(self.since)} "
            f"(every reading of its load has been below {IDLE_LOAD:.0%} for {duration_in_words(self.seconds)})."
        )

    def waste_in_words(self, currency: str) -> str:
        cost = "its cards have no price" if self.cost is None else f"{self.cost:,.2f} {currency}"
        return f"That has wasted {counted(round(self.gpu_hours, 1), 'GPU-hour')} ({cost})."

    def how_to_opt_out(self) -> str:
        """The command annotates a pod, because Kubeflow does not pass a Notebook's new annotations on to its pod."""
        command = f"kubectl annotate pod {self.holders[0].name} --namespace {self.namespace} {OPT_OUT}=true"
        return f"To opt out of these notices and of being stopped, run: {command}"


def idle_jobs(ledger: Ledger, activity: Mapping[PodKey, Activity], now: float) -> list[IdleJob]:
    """The jobs that have wasted the most GPU-hours come first."""
    history = RecentUse(end=now, activity=activity)
    # Most jobs have no pod that has been idle for long enough, and need no closer look.
    cutoff = now - ledger.settings.idle_after_seconds
    idle_pods = {
        key for key, of_pod in activity.items() if of_pod.idle_since is not None and of_pod.idle_since <= cutoff
    }
    holders = (holding.pod for account in ledger.accounts.values() for holding in account.holdings)
    names = {pod.workload.name for pod in holders if pod.key in idle_pods}
    jobs = filter(None, (idle_job(ledger, history, workload) for workload in workloads(ledger, history, names)))
    return sorted(jobs, key=lambda job: (-job.gpu_hours, job.holders[0].key))


def idle_job(ledger: Ledger, history: RecentUse, workload: RunningWorkload) -> IdleJob | None:
    held = holdings_of(ledger, workload)
    holders = [holding.pod for _, holding in held]
    if (since := idle_since(holders, history.activity)) is None:
        return None
    keys = {pod.key for pod in holders}
    # A replica whose cards are not counted, as on a node that has gone, has no readings and may be working.
    if any(pod.key not in keys and _asks_for_the_same(pod, holders[0]) for pod in workload.pods):
        return None
    # A replica that has since ended may have done the workload's latest work.
    activities = [history.activity.get(key, Activity()) for key in (*keys, *workload.earlier)]
    last_busy = max((activity.last_busy for activity in activities if activity.last_busy), default=None)
    since = max(since, last_busy or 0)
    if history.end - since < ledger.settings.idle_after_seconds:
        return None
    uses = holdings_with_usage({account.node.name: account for account, _ in held}.values(), ledger.readings)
    if ledger.readings and any(use.holding.pod.key in keys and may_be_working(use) for use in uses):
        return None
    return IdleJob(
        workload=workload,
        holders=holders,
        gpus=rounded(sum((holding.request.gpus for _, holding in held), Fraction())),
        since=since,
        now=history.end,
        last_busy=last_busy,
        longest_pause_seconds=max(activity.longest_pause_seconds for activity in activities),
        price_per_hour=price_per_hour(held),
    )


def _asks_for_the_same(pod: Pod, other: Pod) -> bool:
    return (pod.requests, pod.amounts, len(pod.claims)) == (other.requests, other.amounts, len(other.claims))
