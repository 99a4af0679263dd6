"""The rule that draws a model's finding from its waits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from gputracker.answers.demand_figures import CardHours, Finding
from gputracker.answers.demand_sums import waiting_hours
from gputracker.history.demand.card_levels import CARD
from gputracker.history.demand.cluster_demand import ClusterDemand
from gputracker.history.demand.job_records import Models, WaitKind

# Waiting matters once its GPU-hours reach this part of the capacity.
NOTABLE_PART = 0.01
# A remedy comes before buying if it gives this part of the shortage, or of the capacity. The second rule is for a
# backlog, whose GPU-hours may be many times the capacity.
PART_OF_SHORTAGE, PART_OF_CAPACITY = 0.5, 0.25
# A finding needs records of waits for this long, or for half of a shorter period.
_ENOUGH_HISTORY_SECONDS = 7 * 86400
_REMEDIES: tuple[Finding, ...] = ("Quota", "Placement", "Idle", "Unavailable")
_OTHER_CAUSES: tuple[Finding, ...] = ("UnknownSize", "Quota", "Other", "Mistakes")
_IN_WORDS: Mapping[Finding, str] = {
    "Short": "Too few cards: consider buying",
    "ShortOfAnyModel": "Too few cards, but another model would do",
    "ShortUnlessIdle": "Too few cards, or idle ones: get readings",
    "Idle": "Reclaim idle cards first",
    "Placement": "Rearrange first: free cards did not fit",
    "Unavailable": "Repair or uncordon cards first",
    "Quota": "Raise quotas first: cards were free",
    "Other": "Waits had other causes: see -o wide",
    "Mistakes": "Enough cards; jobs had mistakes",
    "Enough": "Enough cards",
    "NoCards": "Asked for, but no node had it",
    "UnknownSize": "Unknown: jobs of unknown size waited",
    "TooLittleHistory": "Unknown: too little of the period is recorded",
    "Filtered": "None: a finding needs all jobs and nodes",
}


def finding_of(cluster: ClusterDemand, cards: CardHours, choices: Collection[Models], *, is_filtered: bool) -> Finding:
    """`cards` are the model's, and `choices` are the choices of models that include it."""
    period = cluster.history.period
    if not cards.capacity_gpu_hours:
        return "NoCards"
    if is_filtered:
        return "Filtered"
    if cluster.wait_time.seconds < min(_ENOUGH_HISTORY_SECONDS, (period.end - period.start) / 2):
        return "TooLittleHistory"
    parts = _parts_of_capacity(cluster, choices)
    shortage = parts["Short"] + parts["ShortOfAnyModel"]
    if shortage < NOTABLE_PART:
        return next((cause for cause in _OTHER_CAUSES if parts[cause] >= NOTABLE_PART), "Enough")
    best_remedy = max(_REMEDIES, key=parts.__getitem__)
    if parts[best_remedy] >= min(PART_OF_SHORTAGE * shortage, PART_OF_CAPACITY):
        return best_remedy
    if cards.unmeasured_gpu_hours > cards.allocated_gpu_hours / 2:
        return "ShortUnlessIdle"
    return "Short" if parts["Short"] >= min(NOTABLE_PART, parts["ShortOfAnyModel"]) else "ShortOfAnyModel"


def _parts_of_capacity(cluster: ClusterDemand, choices: Collection[Models]) -> defaultdict[Finding, float]:
    """Returns the hours that support each finding, each as a part of the capacity that its jobs could use.

    Measured against one model alone, a few waits of jobs that take any card would make every small model look short.
    """
    parts: defaultdict[Finding, float] = defaultdict(float)
    for models in choices:
        card_seconds = sum(cluster.levels[model].card_seconds for model in models if model in cluster.levels)
        if not card_seconds:
            continue
        capacity = card_seconds / CARD / cluster.card_time.seconds * cluster.wait_time.seconds / 3600
        waiting = waiting_hours(cluster, [models], has_readings=True)
        waited = cluster.waited_seconds.get(models, Counter[WaitKind]())
        # A job of unknown size is taken to want one card, only to tell whether its wait could matter.
        unsized = (kind for kind in waited if kind.gpus is None and kind.wait_class in ("cards", "quota"))
        hours: dict[Finding, float] = {
            "Short" if len(models) == 1 else "ShortOfAnyModel": waiting.shortage_gpu_hours,
            "Quota": waiting.cards_gpu_hours + waiting.quota_gpu_hours - waiting.shortage_gpu_hours,
            "Placement": waiting.placement_gpu_hours,
            "Idle": waiting.idle_could_cover_gpu_hours or 0,
            "Unavailable": waiting.unavailable_could_cover_gpu_hours,
            "Other": waiting.other_gpu_hours,
            "Mistakes": waiting.mistake_gpu_hours,
            "UnknownSize": sum(waited[kind] for kind in unsized) / 3600,
        }
        for finding, amount in hours.items():
            parts[finding] += amount / capacity
    return parts


def finding_in_words(finding: Finding, model: str | None) -> str:
    return _IN_WORDS[finding] if model else "No node suited these jobs"
