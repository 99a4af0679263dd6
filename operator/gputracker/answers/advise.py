"""What is wasted, and what to do about it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from msgspec import UNSET, UnsetType

from gputracker.advice.protections import Protections
from gputracker.advice.recommendation import AdviceType, Confidence, Evidence, Recommendation, Target, Values
from gputracker.answers.answer import Answer, Viewer
from gputracker.answers.filters import Filter, Subject
from gputracker.answers.mistyped_names import notes_on_mistyped_names
from gputracker.answers.selection import node_subject, report_labels_of, select_holdings, unknown_value_notes
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.phrases import counted, listed, timestamp
from gputracker.ledger.records import Pod
from gputracker.scheduling.waiting.gaps import notes_on_unread_jobs

HOURS_A_MONTH = 730
NO_CONTAINER_READINGS = "Prometheus has no readings of containers, so CPU and memory requests are not judged."
_CURRENCY_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£", "CNY": "¥", "JPY": "¥"}


@dataclass(frozen=True, slots=True)
class AdviceQuestion:
    wanted: Filter
    resource: str | None = None
    type: str | None = None


class AdviceTarget(msgspec.Struct):
    type: str
    name: str
    namespace: str | None
    api_group: str


class AdviceSavings(msgspec.Struct, kw_only=True):
    # How much of each resource the advice frees.
    nodes: int | UnsetType = UNSET
    cpu: float | UnsetType = UNSET
    memory: str | UnsetType = UNSET
    gpu: float | UnsetType = UNSET
    # The money that is saved each month. Only removing a node saves any.
    cost: str | None
    cost_per_month: float | None
    # What is freed for other jobs, and its monthly price, which stays on the bill.
    capacity_worth: str | None
    capacity_worth_per_month: float | None
    capacity: str | None
    lowers_bill: bool


class AdvicePeriod(msgspec.Struct):
    start_time: str
    end_time: str


class AdviceEntry(msgspec.Struct):
    id: str
    resource_type: str
    recommendation_type: AdviceType
    target: AdviceTarget
    current_value: Values
    recommended_value: Values
    potential_savings: AdviceSavings
    confidence: Confidence
    reason: str
    observation_period: AdvicePeriod
    evidence: Evidence
    applicable: bool
    why_not_applicable: str | None


class Advice(Answer):
    namespace: str | None
    currency: str
    recommendations: list[AdviceEntry]
    # Set if Prometheus readings were missing, so that idle and oversized jobs could not be found.
    message: str | None


def answer_advise(
    question: AdviceQuestion,
    viewer: Viewer,
    snapshot: Snapshot,
    recommendations: Sequence[Recommendation],
    missing_readings: str | None,
) -> Advice:
    """`recommendations` are those for the whole cluster, which are the same for every question and every caller."""
    wanted, sees_fleet = question.wanted, viewer.sees_nodes and viewer.sees_all_pods
    pods_of: defaultdict[Target, list[Pod]] = defaultdict(list)
    for pod in snapshot.ledger.all_pods() if wanted and recommendations else ():
        pods_of[Target.of_pod(pod)].append(pod)
    entries = [
        advice_entry(advice, snapshot.ledger.settings.currency)
        for advice in recommendations
        if question.resource in (None, advice.resource) and question.type in (None, advice.type)
        if (viewer.sees(advice.target.namespace) if advice.target.namespace else sees_fleet)
        if not wanted or wanted.matches(_subject(snapshot, advice, pods_of[advice.target]))
    ]
    notes = [*notes_on_unread_jobs(snapshot.ledger), *(unknown_value_notes(snapshot, wanted) if sees_fleet else ())]
    protections = Protections(snapshot.ledger.tables)
    holders = (use.holding.pod for use in select_holdings(snapshot, wanted.without("state")))
    if opted_out := {
        f"{pod.namespace}/{pod.workload}"
        for pod in holders
        if viewer.sees(pod.namespace) and protections.is_opted_out(pod)
    }:
        notes.append(f"These GPU jobs get no advice, because they have opted out: {listed(sorted(opted_out))}.")
    if not entries:
        notes += notes_on_mistyped_names(snapshot.ledger, wanted, viewer)
        notes += wanted.note_on_states(
            "a type of advice, a resource, or one of saving, freeing, idle, slice, empty, stranded, unblock and hot"
        )
    return Advice(
        namespace=wanted.value("namespace"),
        currency=snapshot.ledger.settings.currency,
        recommendations=entries,
        message=missing_readings,
        notes=notes,
        hidden=[] if sees_fleet else ["recommendations"],
    )


def advice_entry(advice: Recommendation, currency: str) -> AdviceEntry:
    per_month = None if advice.worth_per_hour is None else round(advice.worth_per_hour * HOURS_A_MONTH, 2)
    in_words = None if per_month is None else f"{_CURRENCY_SYMBOLS.get(currency, f'{currency} ')}{per_month:.0f}/month"
    savings = AdviceSavings(
        **advice.savings,
        cost=in_words if advice.lowers_bill else None,
        cost_per_month=per_month if advice.lowers_bill else None,
        capacity_worth=None if advice.lowers_bill else in_words,
        capacity_worth_per_month=None if advice.lowers_bill else per_month,
        capacity=_freed_in_words(advice),
        lowers_bill=advice.lowers_bill,
    )
    target = advice.target
    return AdviceEntry(
        id=advice.id,
        resource_type=advice.resource,
        recommendation_type=advice.type,
        target=AdviceTarget(target.kind.lower(), target.name, target.namespace, target.group),
        current_value=advice.current,
        recommended_value=advice.recommended,
        potential_savings=savings,
        confidence=advice.confidence,
        reason=advice.reason,
        observation_period=AdvicePeriod(*map(timestamp, advice.observed)),
        evidence=advice.evidence,
        applicable=advice.why_not_applicable is None,
        why_not_applicable=advice.why_not_applicable,
    )


def _freed_in_words(advice: Recommendation) -> str | None:
    if "gpu" in advice.savings:
        return counted(advice.savings["gpu"], "card")
    if "cpu" in advice.savings:
        return counted(advice.savings["cpu"], "CPU")
    return f"{advice.savings['memory']} of memory" if "memory" in advice.savings else None


def _subject(snapshot: Snapshot, advice: Recommendation, pods: Sequence[Pod]) -> Subject:
    """Advice about a node has no namespace or job, but a search finds it by the pods that it moves."""
    target, accounts = advice.target, snapshot.ledger.accounts
    nodes = {pod.node for pod in pods if pod.node} if target.namespace else {target.name}
    places = [node_subject(snapshot, accounts[name]) for name in nodes if name in accounts]
    return Subject(
        namespaces=[target.namespace] if target.namespace else [],
        jobs=[f"{target.kind}/{target.name}"] if target.namespace else [],
        pods=[pod.name for pod in pods],
        persons=[pod.life.person for pod in pods],
        queues=[pod.life.queue for pod in pods],
        nodes=nodes,
        cards=[card for place in places for card in place.cards],
        pools=[pool for place in places for pool in place.pools],
        states=[advice.type, advice.resource, advice.topic, "saving" if advice.lowers_bill else "freeing"],
        labels=report_labels_of(pods[0], snapshot) if pods else {},
        other_text=[
            advice.id,
            advice.confidence,
            advice.reason,
            advice.why_not_applicable,
            *(text for place in places for text in place.other_text),
            *(f"{move['namespace']}/{move['pod']} {move['to']}" for move in advice.evidence.get("placement", ())),
        ],
    )
