"""How long each workload of the sample fleet has run, and how busy it is, for the readings and the history alike."""

from typing import NamedTuple

HOUR, DAY = 3600, 86400
HISTORY_SECONDS = 40 * DAY
# The other workloads are as old as the history.
_AGES = {"forgotten": 7 * DAY, "evaluate": 2 * DAY, "distill": 3 * HOUR}
_WENT_IDLE, _IDLE_SECONDS = "evaluate", 5 * HOUR


class Habit(NamedTuple):
    """Each figure is from 0 to 1."""

    card_load: float
    card_memory_used: float
    cpu_request_used: float


UNUSED = Habit(0, 0, 0)
_USUAL = Habit(0.55, 0.6, 0.75)
_HABITS = {
    "pretrain": Habit(0.9, 0.92, 0.8),
    "finetune": Habit(0.09, 0.08, 0.7),
    "distill": Habit(0.8, 0.7, 0.75),
    "forgotten": Habit(0, 0.3, 0.01),
    "chat": Habit(0.6, 0.8, 0.15),
    "rerank": UNUSED,
}


class Habits:
    def __init__(self, present: int) -> None:
        """`present` is the Unix time from which all ages are counted back."""
        self.present = present
        # Idle time is measured in quarters of an hour, so it is exact if the work ends on one.
        self.went_idle_at = present - present % 900 - _IDLE_SECONDS

    def start_of(self, pod_name: str) -> int:
        return self.present - _AGES.get(workload_of(pod_name), HISTORY_SECONDS)

    def of(self, pod_name: str, at: float) -> Habit:
        workload = workload_of(pod_name)
        habit = _HABITS.get(workload, _USUAL)
        return habit._replace(card_load=0) if workload == _WENT_IDLE and at >= self.went_idle_at else habit


def workload_of(pod_name: str) -> str:
    return pod_name.partition("-")[0]
