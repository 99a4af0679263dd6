"""Decides whether jobs could start now, as the API server, their queues and the scheduler would."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gputracker.ledger import vendors
from gputracker.ledger.jobs import Job, PodSet
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import counted, listed, sentences
from gputracker.ledger.places import PlaceLevel
from gputracker.ledger.tables import QUOTAS
from gputracker.scheduling.admission import admitted, with_added_tolerations
from gputracker.scheduling.blockers import Blockers, fewest_in_the_way
from gputracker.scheduling.causes import Causes
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.doubts import Check, Doubt, Refusal, Verdict, verdict_of
from gputracker.scheduling.effort import Effort
from gputracker.scheduling.gang import most_of
from gputracker.scheduling.node_sets import common, union
from gputracker.scheduling.placement import Placement
from gputracker.scheduling.places.closest import PlaceCheck
from gputracker.scheduling.places.demands import NodeLimits, as_annotated, locate
from gputracker.scheduling.places.gangs import Places
from gputracker.scheduling.places.place_fit import PlaceFit, place_fit
from gputracker.scheduling.queues.kueue import Kueue
from gputracker.scheduling.queues.registry import SYSTEMS
from gputracker.scheduling.queues.system import Admission
from gputracker.scheduling.quotas import Asking, QuotaChecker
from gputracker.scheduling.search import Member
from gputracker.scheduling.slices import now_only_as_slices, only_as_slices
from gputracker.scheduling.unhealthy import as_offered, without_unhealthy
from gputracker.scheduling.wording import Guarded, Text, shown


@dataclass(frozen=True, slots=True)
class SetFit:
    """The result for one set of identical pods, judged without the job's other pods."""

    workload: str
    replicas: int
    # The cards that each pod asks for. None if unknown.
    gpus: float | None
    replicas_that_fit: int
    nodes: list[str]


@dataclass(frozen=True, slots=True)
class Fit:
    # True if nothing that was judged keeps any pod from starting now.
    fits: bool
    verdict: Verdict
    # The nodes on which one of the pods that want cards could start.
    nodes: list[str]
    replicas: int
    replicas_that_fit: int
    # Whether the job's ResourceQuotas and queue admit it. None if they could not all be read.
    quota_allows: bool | None
    queue: str | None
    message: str
    in_the_way: Blockers | None
    not_judged: list[str]
    pod_sets: list[SetFit]
    # Sentences about jobs that ask for no GPU, and about slices or unhealthy cards that the scheduler could hand out.
    warnings: list[str] = field(default_factory=list)
    # None unless the job's pods must share a place, or Kueue finds no room for them.
    place: PlaceFit | None = None


@dataclass(frozen=True, slots=True)
class Asker:
    """Which nodes and namespaces the answer may name, and how much work the answer may take."""

    sees_nodes: bool = True
    effort: Effort = field(default_factory=Effort)
    sees: Callable[[str], bool] = lambda _: True

    def reads(self, text: Text) -> str:
        return shown(text, sees_nodes=self.sees_nodes)


def fit(
    ledger: Ledger,
    jobs: Sequence[Job],
    among: Collection[str] | None = None,
    doubts: Sequence[Doubt] = (),
    asker: Asker | None = None,
    within: PlaceLevel | None = None,
) -> Fit:
    """Judges the jobs together. `doubts` are added as given.

    Pods that want cards may use only the nodes `among`, and must all be in one place of the level `within`.
    """
    asker, limits = asker or Asker(), NodeLimits(among, within)
    healthy, faults = without_unhealthy(ledger)
    result = _fit(healthy, jobs, limits, doubts, asker)
    offered = _fit(as_offered(ledger, faults), jobs, limits, doubts, asker) if faults else result
    risky = [f"{asker.reads(Guarded(name, 'a node'))} ({faults[name]})" for name in offered.nodes if name in faults]
    if not risky or all(pod_set.gpus == 0 for pod_set in offered.pod_sets):
        return result
    warning = f"The scheduler could still give the job a card that is known to be unhealthy, on {listed(risky)}."
    return replace(result, warnings=[*result.warnings, warning])


def _fit(ledger: Ledger, jobs: Sequence[Job], limits: NodeLimits, doubts: Sequence[Doubt], asker: Asker) -> Fit:
    causes = Causes(cluster := ClusterInfo(ledger, effort=asker.effort))
    places = Places(cluster, causes.cards, -1 if limits.among is None else cluster.index.named(limits.among))
    typos, warnings = _typo_checks(jobs), _no_gpu_warnings(ledger, jobs)
    jobs, checks = _through_api_server(ledger, jobs)
    jobs, queues, by_queues, by_kueues_topology = _through_queues(places, jobs)
    jobs = [replace(job, pod_sets=tuple(with_added_tolerations(ledger, job.pod_sets))) for job in jobs]
    pod_sets = [pod_set for job in jobs for pod_set in job.pod_sets if pod_set.count]
    placed, of_nodes, chosen, remarks = locate(causes, places, jobs, limits, by_kueues_topology)
    by_quotas = _quota_checks(ledger, placed, pod_sets)
    unjudged = [*(Doubt(what) for job in jobs for what in job.unjudged), *doubts]
    of_nodes = [replace(check, doubts=[*check.doubts, *unjudged]) for check in of_nodes]
    checks = [*typos, *checks, *by_queues, *of_nodes, *by_quotas]
    sets = [_set_fit(causes, placed, member) for member in placed.members]
    with_cards = [member for member in placed.members if member.candidates.request.wants_cards]
    nodes = union(member.candidates.nodes for member in with_cards or placed.members)
    for each in (member.candidates for member in with_cards if member.candidates.nodes):
        if sliced := only_as_slices(cluster, causes.cards, each) or now_only_as_slices(cluster, causes.cards, each):
            warnings.append(asker.reads(sliced))
    replicas, lacks_room = sum(pod_set.count for pod_set in pod_sets), any(check.refusal for check in of_nodes)
    refusals = [asker.reads(check.refusal.message) for check in checks if check.refusal]
    room = sum(min(set_fit.replicas, set_fit.replicas_that_fit) for set_fit in sets)
    if len(sets) == 1:
        room = sets[0].replicas_that_fit
    place = place_fit(chosen, asker.sees, sees_nodes=asker.sees_nodes) if chosen else None
    about_room = [] if lacks_room or typos else [*map(asker.reads, remarks), _room(sets, nodes.bit_count())]
    premise = "" if ledger.holdings_known else "Only the pods that could be read are counted."
    unread = any(ledger.tables.gap(QUOTAS, job.namespace) for job in jobs) or any(check.doubts for check in by_queues)
    return Fit(
        fits=not refusals,
        verdict=verdict_of(checks),
        nodes=[info.node.name for info in cluster.members(nodes)],
        replicas=replicas,
        replicas_that_fit=min(room, replicas - 1) if lacks_room else max(room, replicas),
        quota_allows=False if any(check.refusal for check in (*by_quotas, *by_queues)) else None if unread else True,
        queue=", ".join(dict.fromkeys(queues)) or None,
        message=sentences(premise, *dict.fromkeys((*refusals, place.in_words() if place else "", *about_room))),
        in_the_way=_in_the_way(placed, sets) if lacks_room else None,
        not_judged=list(dict.fromkeys(asker.reads(doubt.what) for check in checks for doubt in check.doubts)),
        pod_sets=sets,
        warnings=warnings,
        place=place,
    )


def _typo_checks(jobs: Sequence[Job]) -> list[Check]:
    """Refuses each typo, as kubectl would, and notes that the corrected job might fit."""
    doubt = Doubt("the job as it will be once its typos are corrected", may_admit=True)
    return [Check(Refusal("Refused", typo), [doubt]) for job in jobs for typo in job.typos]


def _no_gpu_warnings(ledger: Ledger, jobs: Sequence[Job]) -> list[str]:
    # One object, such as an InferenceService, may be several jobs.
    with_cards = {
        job.workload
        for job in jobs
        if any(pod_set.count and vendors.wants_cards(pod_set.pod, ledger.settings) for pod_set in job.pod_sets)
    }
    names = list(dict.fromkeys(str(job.workload) for job in jobs if job.workload not in with_cards))
    if not names:
        return []
    return [
        f"As written, {listed(names)} {'asks' if len(names) == 1 else 'ask'} for no GPU. "
        "To ask for one, name it in a container's resources.limits, such as nvidia.com/gpu: 1."
    ]


def _through_api_server(ledger: Ledger, jobs: Sequence[Job]) -> tuple[list[Job], list[Check]]:
    created, checks = [], []
    for job in jobs:
        results = [(admitted(ledger.tables, pod_set.pod), pod_set.count) for pod_set in job.pod_sets if pod_set.count]
        created.append(replace(job, pod_sets=tuple(PodSet(pod, count) for (pod, _), count in results)))
        checks += [check for (_, check), _ in results]
    return created, checks


class _Queued(NamedTuple):
    # The jobs as their queues would release them.
    jobs: list[Job]
    queues: list[str]
    checks: list[Check]
    places: list[PlaceCheck]


def _through_queues(places: Places, jobs: Sequence[Job]) -> _Queued:
    queued = _Queued(list(jobs), [], [], [])
    for system in (kind(places) for kind in SYSTEMS):
        for position, job in enumerate(queued.jobs):
            admission = Admission()
            if queue := system.queue_of(job):
                admission = system.admit(job, queue)
                queued.jobs[position] = replace(job, pod_sets=tuple(admission.pod_sets or job.pod_sets))
                queued.queues.append(queue)
                queued.checks.append(admission.check)
            of_places = admission.places
            if isinstance(system, Kueue) and not (of_places or admission.check.refusal):
                of_places = as_annotated(places, queued.jobs[position], is_queued=bool(queue) and system.is_installed)
            queued.places.extend([of_places] if of_places else [])
    return queued


def _quota_checks(ledger: Ledger, placed: Placement, pod_sets: Sequence[PodSet]) -> list[Check]:
    asking: dict[str, list[Asking]] = {}
    for pod_set in pod_sets:
        devices = placed.filters.of(pod_set.pod).request.devices
        asking.setdefault(pod_set.pod.namespace, []).append((pod_set.pod, devices, pod_set.count))
    quotas = QuotaChecker(ledger.tables)
    return [quotas.check(namespace, pods) for namespace, pods in asking.items()]


def _set_fit(causes: Causes, placed: Placement, member: Member) -> SetFit:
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
        return f"There is room for {room} on {counted(nodes, 'node')}; the job asks for {sets[0].replicas}."
    pods = sum(set_fit.replicas for set_fit in sets)
    return f"There is room for all {pods} of the job's pods together." if sets else "The job starts no pod."


def _in_the_way(placed: Placement, sets: Sequence[SetFit]) -> Blockers | None:
    """Returns the fewest pods to remove so that one more replica fits, or None if room is not what is lacking."""
    for member, set_fit in zip(placed.members, sets, strict=True):
        candidates = member.candidates
        if set_fit.replicas_that_fit < set_fit.replicas and not candidates.refusal:
            nodes = common(candidates.allowed & candidates.large, candidates.pod_rules.values())
            if candidates.pod.constraints.depends_on_other_pods:
                nodes &= ~candidates.nodes
            return fewest_in_the_way(placed.filters.cluster.members(nodes), candidates.request)
    return None
