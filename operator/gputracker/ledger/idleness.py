"""The one rule for since when a pod's cards have been idle. A missing reading is never idleness."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gputracker.ledger.recent_use import Activity
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.usage import HoldingUse

# Work is judged by the peak of each quarter of an hour, so a shorter pause cannot be told from work.
SHORTEST_IDLE_SECONDS = 900


class IdleCards(NamedTuple):
    gpus: float
    seconds: float
    # Of one card for one hour. None: the node has no price.
    price: float | None

    @property
    def gpu_hours(self) -> float:
        return self.gpus * self.seconds / 3600


def idle_since(pods: Iterable[Pod], activity: Mapping[PodKey, Activity]) -> float | None:
    """Returns since when all of these pods have been idle, or None if any of them has no current reading."""
    starts = []
    for pod in pods:
        pod_activity = activity.get(pod.key)
        if pod_activity is None or pod_activity.idle_since is None:
            return None
        starts.append(max(pod_activity.idle_since, pod_activity.last_busy or 0, _readings_start(pod)))
    return max(starts, default=None)


def may_be_working(use: HoldingUse) -> bool:
    """Returns whether the newest readings, which may be newer than the pod's activity, show work or lack a card.

    The load of a shared card may be another pod's. The activity has that of a MIG instance alone.
    """
    return not use.has_all_readings or (use.is_busy and not use.is_card_load)


def idle_cards(use: HoldingUse, activity: Mapping[PodKey, Activity], now: float) -> list[IdleCards]:
    """Returns the idle cards of one pod, also if its other cards are busy."""
    pod, price = use.holding.pod, use.account.card_price_per_hour
    if by_card := activity.get(pod.key, Activity()).cards:
        starts = [
            (float(share), max(by_card[index], pod.life.bound or pod.life.created or 0))
            for index, share in use.holding.shares
            if index in by_card and use.is_card_idle(index)
        ]
    elif (since := idle_since([pod], activity)) is not None and not may_be_working(use):
        starts = [(use.holding.request.float_gpus, since)]
    else:
        starts = []
    return [IdleCards(gpus, now - since, price) for gpus, since in starts if now - since >= SHORTEST_IDLE_SECONDS]


def _readings_start(pod: Pod) -> float:
    """Series name a pod without its UID, so where names are reused, earlier readings may be another pod's."""
    return max(pod.started, pod.life.bound or 0) if pod.started else 0
