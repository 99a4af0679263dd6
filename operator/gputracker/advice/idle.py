"""Finds workloads that hold cards and have done no work on them for a while."""

from dataclasses import replace
from fractions import Fraction

from gputracker.advice.protections import Protections
from gputracker.advice.recommendation import Recommendation, Remedy
from gputracker.advice.workloads import MIN_OBSERVED_SECONDS, RunningWorkload, confidence, holdings_of, price_per_hour
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import counted, duration_in_words, timestamp
from gputracker.ledger.pools import rounded
from gputracker.ledger.recent_use import Activity, RecentUse, idle_since
from gputracker.ledger.usage import IDLE_LOAD

_SCALABLE = (("apps", "Deployment"), ("apps", "StatefulSet"))
# A workload that resumed after a pause is expected to resume after a pause up to this many times as long.
_PAUSE_MARGIN = 1.25
_ON_DEMAND = "Consider scaling it on demand, to zero between uses, as KEDA and Knative can."


def idle_workload(
    ledger: Ledger, history: RecentUse, protections: Protections, workload: RunningWorkload
) -> Recommendation | None:
    held = holdings_of(ledger, workload)
    holders = [holding.pod for _, holding in held]
    if (since := idle_since(holders, history.activity)) is None:
        return None
    # A replica that has since ended may have done the workload's latest work.
    activities = [history.activity.get(key, Activity()) for key in (*(pod.key for pod in holders), *workload.earlier)]
    last_busy = max((activity.last_busy for activity in activities if activity.last_busy), default=None)
    since = max(since, last_busy or 0, *(pod.started or 0 for pod in holders))
    if (idle_seconds := history.end - since) < MIN_OBSERVED_SECONDS:
        return None

    gpus = rounded(sum((holding.request.gpus for _, holding in held), Fraction()))
    longest_pause = max(activity.longest_pause_seconds for activity in activities)
    serving = next(filter(None, map(protections.sign_of_serving, workload.pods)), None)
    state = (
        f"It holds {counted(gpus, 'card')} and has done no GPU work since {timestamp(since)} "
        f"(its load has stayed below {IDLE_LOAD:.0%} for {duration_in_words(idle_seconds)})."
    )
    last_work = (
        f"It was last busy at {timestamp(last_busy)}."
        if last_busy
        else "Its readings of the last seven days show no work."
    )
    advice = Recommendation(
        topic="idle",
        type="resize",
        resource="gpu",
        target=workload.target,
        current={"request": gpus, "limit": gpus},
        recommended={"request": gpus, "limit": gpus, "scaling": "on demand"},
        reason=state,
        confidence=confidence(idle_seconds),
        observed=(since, history.end),
        evidence={
            "idle_since": timestamp(since),
            "last_busy": timestamp(last_busy) if last_busy else None,
            "longest_pause_seconds": int(longest_pause),
            "serving": serving is not None,
            "pods": [pod.name for pod in holders[:20]],
        },
    )
    # What scaling on demand would free depends on future demand, so it has no figure.
    if serving:
        reason = f"{state} {last_work} It may get a request at any time, as {serving}. {_ON_DEMAND}"
        return replace(advice, reason=reason, objection=f"A serving workload is never stopped, and {serving}")
    if idle_seconds <= longest_pause * _PAUSE_MARGIN:
        reason = f"{state} It has gone back to work after a pause of {duration_in_words(longest_pause)} before."
        return replace(advice, reason=f"{reason} {_ON_DEMAND}", objection="It works in bursts, and may be needed again")

    objection = _why_not_stop(protections, workload)
    is_scalable = (workload.target.group, workload.target.kind) in _SCALABLE
    cure = (
        f"Ask its owner whether it can be stopped. {objection}."
        if objection
        else "Stop it until it is needed; anything in its memory is then lost."
    )
    return replace(
        advice,
        recommended={"request": 0, "limit": 0},
        reason=f"{state} {cure}",
        savings={"gpu": gpus},
        worth_per_hour=price_per_hour(held),
        change=Remedy({"spec": {"replicas": 0}}, pods=tuple(workload.pods)) if is_scalable else None,
        objection=objection,
    )


def _why_not_stop(protections: Protections, workload: RunningWorkload) -> str | None:
    # Scaling down bypasses PodDisruptionBudgets, so any budget rules it out, however many evictions it allows.
    if budgets := next(filter(None, map(protections.budgets_of, workload.pods)), None):
        return f"PodDisruptionBudget {budgets[0].name} protects it"
    if objection := workload.why_not_patch(protections):
        return objection
    unknown = protections.why_dependents_are_unknown()
    return unknown and f"It is unknown whether anything depends on it: {unknown}"
