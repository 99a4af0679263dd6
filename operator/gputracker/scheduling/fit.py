"""Whether some jobs could start now: past the API server, their queues and the scheduler."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from gputracker.ledger import vendors
from gputracker.ledger.jobs import Job, PodSet
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import counted, listed, sentences
from gputracker.ledger.tables import QUOTAS
from gputracker.scheduling.admission import admitted
from gputracker.scheduling.blockers import Blockers, fewest_in_the_way
from gputracker.scheduling.broken import as_offered, without_broken
from gputracker.scheduling.causes import Causes
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.doubts import Check, Doubt, Refusal, Verdict, phrases, verdict_of
from gputracker.scheduling.gang import most_of
from gputracker.scheduling.node_sets import common, union
from gputracker.scheduling.placement import Placement, place
from gputracker.scheduling.queues.registry import SYSTEMS
from gputracker.scheduling.quotas import Quotas


@dataclass(frozen=True, slots=True)
class SetFit:
    """Pods that the scheduler cannot tell apart, taken without the others."""

    workload: str
    replicas: int
    # Cards that each asks for.
    gpus: float | None
    replicas_that_fit: int
    nodes: list[str]


@dataclass(frozen=True, slots=True)
class Fit:
    # Nothing that was judged keeps any pod from starting now.
    fits: bool
    verdict: Verdict
    # Where one of the pods that want cards could.
    nodes: list[str]
    replicas: int
    replicas_that_fit: int
    # Its ResourceQuotas and its queue. None: they could not all be read.
    quota_allows: bool | None
    queue: str | None
    message: str
    in_the_way: Blockers | None
    not_judged: list[str]
    pod_sets: list[SetFit]
    # Sentences about jobs that ask for no GPU, and about broken cards that the scheduler could still hand out.
    warnings: list[str] = field(default_factory=list)


def fit(ledger: Ledger, jobs: Sequence[Job], among: Collection[str] | None = None, doubts: Sequence[Doubt] = ()) -> Fit:
    """Pods that want cards may use only the nodes `among`. `doubts` are the caller's own, about the nodes."""
    sound, broken = without_broken(ledger)
    found = _fit(sound, jobs, among, doubts)
    offered = _fit(as_offered(ledger, broken), jobs, among, doubts) if broken else found
    if not any(one.gpus != 0 for one in offered.pod_sets) or not (
        risky := [name for name in offered.nodes if name in broken]
    ):
        return found
    where = listed([f"{name} ({broken[name]})" for name in risky])
    warning = f"The scheduler could still give it a card that is known to be broken, on {where}."
    return replace(found, warnings=[*found.warnings, warning])


def _fit(ledger: Ledger, jobs: Sequence[Job], among: Collection[str] | None, doubts: Sequence[Doubt]) -> Fit:
    causes = Causes(ClusterInfo(ledger))
    typos, warnings = _typo_checks(jobs), _no_gpu_warnings(ledger, jobs)
    jobs, checks = _through_api_server(ledger, jobs)
    jobs, queues, by_queues = _through_queues(ledger, causes, jobs)
    pod_sets = [one for job in jobs for one in job.pod_sets if one.count]
    placed = place(causes, pod_sets, among)
    by_quotas = _quota_checks(ledger, placed, pod_sets)
    own = [Doubt(what) for job in jobs for what in job.unjudged]
    by_scheduler = replace(placed.check, doubts=[*placed.check.doubts, *own, *doubts])
    checks = [*typos, *checks, *by_queues, by_scheduler, *by_quotas]
    sets = [_set_fit(causes, placed, position) for position in range(len(placed.members))]
    with_cards = [one.candidates for one in placed.members if one.candidates.request.wants_cards]
    nodes = union(one.nodes for one in with_cards or (member.candidates for member in placed.members))
    replicas, refusals = (
        sum(one.count for one in pod_sets),
        [check.refusal.message for check in checks if check.refusal],
    )
    room = (
        sets[0].replicas_that_fit if len(sets) == 1 else sum(min(one.replicas, one.replicas_that_fit) for one in sets)
    )
    premise = "" if ledger.holdings_known else "Only the pods that could be read are counted."
    unread = any(ledger.tables.gap(QUOTAS, job.namespace) for job in jobs) or any(one.doubts for one in by_queues)
    return Fit(
        fits=not refusals,
        verdict=verdict_of(checks),
        nodes=[info.node.name for info in causes.cluster.members(nodes)],
        replicas=replicas,
        replicas_that_fit=min(room, replicas - 1) if placed.check.refusal else max(room, replicas),
        quota_allows=False if any(check.refusal for check in (*by_quotas, *by_queues)) else None if unread else True,
        queue=", ".join(dict.fromkeys(queues)) or None,
        message=sentences(
            premise, *dict.fromkeys(refusals), "" if placed.check.refusal or typos else _room(sets, nodes.bit_count())
        ),
        in_the_way=_in_the_way(placed, sets) if placed.check.refusal else None,
        not_judged=phrases(doubt for check in checks for doubt in check.doubts),
        pod_sets=sets,
        warnings=warnings,
    )


def _typo_checks(jobs: Sequence[Job]) -> list[Check]:
    """kubectl refuses an unknown field. Whether the corrected job would fit is not known."""
    doubt = Doubt("the job as it will be once its typos are corrected", may_admit=True)
    return [Check(Refusal("Refused", typo), [doubt]) for job in jobs for typo in job.typos]


def _no_gpu_warnings(ledger: Ledger, jobs: Sequence[Job]) -> list[str]:
    names = [
        str(job.workload)
        for job in jobs
        if not any(pod_set.count and vendors.wants_cards(pod_set.pod, ledger.settings) for pod_set in job.pod_sets)
    ]
    if not names:
        return []
    return [
        f"As written, {listed(names)} {'asks' if len(names) == 1 else 'ask'} for no GPU. "
        "To ask for one, name it in a container's resources.limits, such as nvidia.com/gpu: 1."
    ]


def _through_api_server(ledger: Ledger, jobs: Sequence[Job]) -> tuple[list[Job], list[Check]]:
    made, checks = [], []
    for job in jobs:
        found = [(admitted(ledger.tables, one.pod), one.count) for one in job.pod_sets if one.count]
        made.append(replace(job, pod_sets=tuple(PodSet(pod, count) for (pod, _), count in found)))
        checks += [check for (_, check), _ in found]
    return made, checks


def _through_queues(ledger: Ledger, causes: Causes, jobs: Sequence[Job]) -> tuple[list[Job], list[str], list[Check]]:
    released, queues, checks = list(jobs), [], []
    for system in (kind(ledger.tables, causes.cards) for kind in SYSTEMS):
        for position, job in enumerate(released):
            if queue := system.queue_of(job):
                admission = system.admit(job, queue)
                released[position] = replace(job, pod_sets=tuple(admission.pod_sets or job.pod_sets))
                queues.append(queue)
                checks.append(admission.check)
    return released, queues, checks


def _quota_checks(ledger: Ledger, placed: Placement, pod_sets: Sequence[PodSet]) -> list[Check]:
    quotas, asking = (
        Quotas(ledger.tables),
        [(one.pod, placed.filters.of(one.pod).request.devices, one.count) for one in pod_sets],
    )
    namespaces = dict.fromkeys(one.pod.namespace for one in pod_sets)
    return [quotas.check(name, [one for one in asking if one[0].namespace == name]) for name in namespaces]


def _set_fit(causes: Causes, placed: Placement, position: int) -> SetFit:
    member = placed.members[position]
    candidates, cards = member.candidates, causes.cards.asked(member.candidates)
    return SetFit(
        str(member.pod.workload),
        member.count,
        (cards and round(cards, 3)) if candidates.request.wants_cards else 0,
        most_of(placed.filters, member, placed.members),
        [info.node.name for info in causes.cluster.members(candidates.nodes)],
    )


def _room(sets: Sequence[SetFit], nodes: int) -> str:
    if len(sets) == 1:
        room = counted(sets[0].replicas_that_fit, "replica")
        return f"There is room for {room} on {counted(nodes, 'node')}; it asks for {sets[0].replicas}."
    return (
        f"There is room for all {sum(one.replicas for one in sets)} of its pods together."
        if sets
        else "It starts no pod."
    )


def _in_the_way(placed: Placement, sets: Sequence[SetFit]) -> Blockers | None:
    """Only where it is room that lacks."""
    for member, found in zip(placed.members, sets, strict=True):
        candidates = member.candidates
        if found.replicas_that_fit < found.replicas and not candidates.refusal:
            nodes = common(candidates.allowed & candidates.large, candidates.company.values())
            if candidates.pod.constraints.minds_other_pods:
                nodes &= ~candidates.nodes
            return fewest_in_the_way(placed.filters.cluster.members(nodes), candidates.request)
    return None
