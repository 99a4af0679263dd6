"""The types of the answer of `demand`."""

from typing import Literal

from msgspec import Struct

from gputracker.answers.history_coverage import PeriodAnswer, TimeSpan
from gputracker.scheduling.waiting.wait_classes import WaitClass

Finding = Literal[
    "NoCards",
    "Filtered",
    "TooLittleHistory",
    "UnknownSize",
    "Enough",
    "Mistakes",
    "Other",
    "Quota",
    "Placement",
    "Idle",
    "Unavailable",
    "ShortUnlessIdle",
    "ShortOfAnyModel",
    "Short",
]


class JobWaits(Struct, kw_only=True):
    """The jobs whose wait for a first card ended in the period, or lasted at its end."""

    started: int
    # These two count in the percentiles with the time that they had waited. None: the history has no waits.
    still_waiting: int | None
    withdrawn: int | None
    # These two are in no percentile: jobs that only a mistake kept from starting, and those older than the history.
    mistaken: int | None
    wait_unknown: int
    # None without jobs, and in a total over several clusters.
    median_seconds: int | None
    p90_seconds: int | None
    # True if the figure would be higher had the jobs that did not start gone on waiting.
    median_is_lower_bound: bool
    p90_is_lower_bound: bool
    # The percentiles of only the jobs that started.
    started_median_seconds: int | None
    started_p90_seconds: int | None


class ReasonHours(Struct, kw_only=True):
    reason: str
    wait_class: WaitClass
    gpu_hours: float


class WaitingHours(Struct, kw_only=True):
    """The cards that jobs asked for, times the hours for which they waited within the period."""

    # The sum of the next four.
    gpu_hours: float
    cards_gpu_hours: float
    quota_gpu_hours: float
    mistake_gpu_hours: float
    other_gpu_hours: float
    # Suspended jobs, which are not counted as waiting.
    paused_gpu_hours: float
    # The waits for cards, and the part of those for quota that the free cards could not have served either.
    shortage_gpu_hours: float
    # The part of the shortage whose jobs could use only one model.
    single_model_shortage_gpu_hours: float
    # The most of the shortage that fully idle cards could have served. None: no allocated card had a reading.
    idle_could_cover_gpu_hours: float | None
    # The same for unavailable cards.
    unavailable_could_cover_gpu_hours: float
    # The waits for cards that free cards could have served, had those been together on nodes that the jobs could use.
    placement_gpu_hours: float
    # The hours for which jobs waited for an unknown number of cards. They are in no other figure here.
    unsized_job_hours: float
    reasons: list[ReasonHours]


class CardHours(Struct, kw_only=True):
    """What the cards were doing. The capacity, its four parts and the idle hours are those of `report`."""

    capacity_gpu_hours: float
    allocated_gpu_hours: float
    free_gpu_hours: float
    unavailable_gpu_hours: float
    unallocatable_gpu_hours: float
    # Three parts of the allocated hours. The first two are None if none of those hours had a reading.
    idle_gpu_hours: float | None
    fully_idle_gpu_hours: float | None
    unmeasured_gpu_hours: float
    # A part of the free hours, and a part of the unavailable ones. None: imported history does not have them.
    fragmented_gpu_hours: float | None
    unhealthy_gpu_hours: float | None


class DemandFigures(Struct, kw_only=True):
    # The mean number of cards, over the time that has records.
    mean_cards: float
    jobs: JobWaits
    # None: the history has no waits of the period.
    waiting: WaitingHours | None
    cards: CardHours


class ModelDemand(DemandFigures, kw_only=True):
    """It has the waits of all jobs that could have used the model, so a job may be in several rows."""

    cluster: str | None
    # None: the jobs that no node suited, and that named no model.
    model: str | None
    # The part of the time with cards of this model in which none was free, from 0 to 1.
    full_share: float | None
    finding: Finding
    finding_in_words: str


class DemandAnswer(PeriodAnswer, kw_only=True):
    covered_hours: float
    # The hours for which every cluster has records of waits.
    waits_covered_hours: float
    gaps: list[TimeSpan]
    sampled: list[TimeSpan]
    bridged: list[TimeSpan]
    lossy: list[TimeSpan]
    # The spans without records of waits: gaps, and sampled or imported history.
    without_waits: list[TimeSpan]
    models: list[ModelDemand]
    # It counts each job once. None: no part of the period has records.
    total: DemandFigures | None
