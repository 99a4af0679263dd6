"""Jobs, ReplicaSets and StatefulSets that owe pods which they have not made."""

from collections import Counter
from collections.abc import Collection, Iterator

from gputracker.ledger import vendors
from gputracker.ledger.jobs import Controller
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import quoted, sentences
from gputracker.ledger.records import Workload
from gputracker.ledger.tables import CONTROLLERS, PODS, WORKLOADS, top_owner
from gputracker.scheduling.doubts import Refusal
from gputracker.scheduling.quotas import Quotas
from gputracker.scheduling.waiting.patience import Patience


def owing(
    ledger: Ledger, queued: Collection[tuple[str, Workload]], patience: Patience
) -> Iterator[tuple[Controller, int, Refusal]]:
    """Each with the number of pods that it lacks. Those of the workloads that are `queued` are left out."""
    tables = ledger.tables
    found = [
        one
        for table in CONTROLLERS
        for one in tables.of(table).values()
        if one.wanted > one.active
        and (one.namespace, top_owner(tables, one.namespace, one.workload)) not in queued
        and vendors.wants_cards(one.pod, ledger.settings)
    ]
    # A status lags behind the pods.
    made = Counter((pod.namespace, pod.life.owner) for pod in (ledger.all_pods() if found else ()) if pod.life.owner)
    rejected = {(pod.namespace, pod.life.owner) for pod in tables.of(PODS).values()}
    quotas = Quotas(tables)
    for one in found:
        key = one.namespace, one.own
        if (lacking := one.wanted - max(one.active, made[key])) > 0:
            is_new = not (one.has_had_pods or made[key] or key in rejected)
            if refusal := _refusal(ledger, quotas, one) or (_silent(one, patience) if is_new else None):
                yield one, lacking, refusal


def _refusal(ledger: Ledger, quotas: Quotas, one: Controller) -> Refusal | None:
    if one.suspended:
        if one.queue and (gap := ledger.tables.gap(WORKLOADS, one.namespace)) and gap.cause != "absent":
            return Refusal(
                "Queued", f"It is suspended until Kueue admits it; why is not known, as {gap.in_words(WORKLOADS.name)}."
            )
        if one.queue:
            return Refusal(
                "Suspended", "It is suspended, and no Workload of Kueue's waits for it. See that Kueue runs."
            )
        return Refusal("Suspended", "It is suspended, so it makes no pod. Set its spec.suspend to false.")
    by_quota = quotas.check(one.namespace, [(one.pod, {}, 1)]).refusal
    if by_quota:
        return Refusal(by_quota.reason, f"Its next pod is refused. {by_quota.message}")
    if one.failure and "quota" in one.failure:
        return Refusal(
            "Quota", sentences(quoted(f"Its {one.own.kind}", one.failure), "Ask for less, or have the quota raised.")
        )
    return (
        Refusal("Refused", sentences("Its pods are refused.", quoted(f"Its {one.own.kind}", one.failure)))
        if one.failure
        else None
    )


def _silent(one: Controller, patience: Patience) -> Refusal | None:
    """A Job says only in an Event why it cannot make a pod."""
    if not patience.has_run_out(one.since):
        return None
    events = f"kubectl describe {one.own.kind.lower()} -n {one.namespace} {one.own.name}"
    return Refusal("Other", f"It has made no pod. The cause is in its events: {events}")
