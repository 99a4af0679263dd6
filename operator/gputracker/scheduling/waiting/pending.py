"""Finds every pod and job that waits for cards, and the cause of each wait."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from gputracker.ledger import vendors
from gputracker.ledger.jobs import PodSet, QueueEntry
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import quoted
from gputracker.ledger.records import Pod, Workload
from gputracker.ledger.tables import top_owner
from gputracker.scheduling.candidates import Candidates, SchedulerFilters
from gputracker.scheduling.causes import Cause, Causes
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.doubts import Refusal
from gputracker.scheduling.gang import members_of
from gputracker.scheduling.node_sets import NodeSet, union
from gputracker.scheduling.places.closest import PlaceCheck
from gputracker.scheduling.places.gangs import Places
from gputracker.scheduling.queues.registry import SYSTEMS
from gputracker.scheduling.queues.system import Hold, QueueSystem
from gputracker.scheduling.search import Member
from gputracker.scheduling.waiting.asked_models import asked_models
from gputracker.scheduling.waiting.dead_queues import DeadQueues
from gputracker.scheduling.waiting.holders import Holders
from gputracker.scheduling.waiting.matching import Wait, pods_of, waits
from gputracker.scheduling.waiting.needs import first_to_start, network_limit
from gputracker.scheduling.waiting.patience import Patience
from gputracker.scheduling.waiting.podless import Podless, PodlessJobs
from gputracker.scheduling.waiting.rows import Waiting
from gputracker.scheduling.waiting.stuck import stuck_pods
from gputracker.scheduling.waiting.unplaced import Unplaced
from gputracker.scheduling.waiting.wait_classes import CLASS_OF_REASON, WaitClass
from gputracker.scheduling.wording import paragraph, shown


def pending(ledger: Ledger, now: float, *, may_be_later: bool = False) -> list[Waiting]:
    """Returns the waiting pods and jobs, sorted. Set `may_be_later` if the real time may be later than `now`."""
    dead_queues, patience = DeadQueues(ledger), Patience(now, may_be_later)
    unscheduled = waits(ledger, dead_queues)
    queued = {_job_of(ledger, entry) for wait in unscheduled for entry in wait.held_entries}
    bound, podless = list(stuck_pods(ledger, patience)), list(PodlessJobs(ledger, dead_queues, patience).find(queued))
    # A job's controller knows better than its PodGroup why there is no pod.
    explained = {(job.namespace, job.workload) for job in podless}
    unscheduled = [
        wait
        for wait in unscheduled
        if wait.pods or wait.held_entries or _job_of(ledger, wait.entries[0][1]) not in explained
    ]
    if not (unscheduled or bound or podless):
        return []
    explainer = _Explainer(ledger, dead_queues, [PodSet(pod, 1) for wait in unscheduled for pod in wait.pods])
    rows = [row for wait in unscheduled for row in explainer.rows(wait)]
    accounts = (ledger.accounts[name] for name in {pod.node or "" for pod, _ in bound} if name in ledger.accounts)
    allocated = {holding.pod.key: holding.request.float_gpus for account in accounts for holding in account.holdings}
    for pod, why in bound:
        row = explainer.of_pod(pod, why)
        gpus, since = allocated.get(pod.key) or row.gpus, pod.life.bound or row.since
        rows.append(replace(row, gpus=gpus, since=since, nodes=frozenset(filter(None, [pod.node]))))
    rows += map(explainer.of_podless, podless)
    return sorted(rows, key=lambda row: (row.namespace, row.name))


def _job_of(ledger: Ledger, entry: QueueEntry) -> tuple[str, Workload]:
    return entry.namespace, top_owner(ledger.tables, entry.namespace, entry.workload)


def _unusual_class(why: Refusal | Cause) -> WaitClass | None:
    """A gang waits for cards only if the end of other pods would let it start."""
    return "other" if why.reason == "Gang" and not (isinstance(why, Cause) and why.held) else None


class _Explainer:
    def __init__(self, ledger: Ledger, dead_queues: DeadQueues, coming: Sequence[PodSet]) -> None:
        self._dead_queues = dead_queues
        self._ledger, self._causes = ledger, Causes(cluster := ClusterInfo(ledger))
        self._filters, self._holders = SchedulerFilters(cluster, coming), Holders(cluster)
        self._unplaced = Unplaced(self._causes, self._filters)
        self._places = Places(cluster, self._causes.cards)
        self._systems = {kind: kind(self._places) for kind in SYSTEMS}
        self._names_of = cache(lambda nodes: frozenset(info.node.name for info in cluster.members(nodes)))
        self._cards_on = cache(
            lambda names: sum(len(ledger.accounts[name].cards) for name in names if name in ledger.accounts)
        )

    def of_pod(self, pod: Pod, why: Refusal | Cause) -> Waiting:
        row = self.of_job(pod.namespace, pod.workload, [PodSet(pod, 1)], why)
        return replace(
            row, name=pod.name, kind="Pod", workload=pod.workload, since=pod.life.created, queue=pod.life.queue
        )

    def of_podless(self, job: Podless) -> Waiting:
        row = self.of_job(job.namespace, job.workload, job.pod_sets, job.why)
        known_as, gpus = job.owner or row.workload, row.gpus if job.pod_sets and not job.is_guessed else None
        row = replace(row, name=known_as.name, kind=known_as.kind, gpus=gpus)
        return replace(row, since=job.since, queue=job.queue, wait_class=job.wait_class)

    def of_job(self, namespace: str, owner: Workload, pod_sets: Sequence[PodSet], why: Refusal | Cause) -> Waiting:
        settings, workload = self._ledger.settings, top_owner(self._ledger.tables, namespace, owner)
        asking = [pod_set for pod_set in pod_sets if vendors.wants_cards(pod_set.pod, settings)]
        candidates = [self._filters.of(pod_set.pod) for pod_set in asking]
        cards = [self._causes.cards.asked(of_pod) for of_pod in candidates]
        gpus = sum((each or 0) * pod_set.count for each, pod_set in zip(cards, asking, strict=True))
        # A template's record is made without the configured labels, so those are looked up here.
        pods = [pod_set.pod for pod_set in pod_sets]
        persons = (name for pod in pods for name in (pod.life.person, *map(pod.labels.get, settings.user_labels)))
        return Waiting(
            namespace=namespace,
            name=workload.name,
            kind=workload.kind,
            workload=workload,
            reason=why.reason,
            cause=why.message,
            gpus=None if None in cards else gpus,
            person=next(filter(None, persons), None),
            nodes=self._names_of(union(map(self._could_run_on, candidates))),
            asked_models=frozenset(name for pod_set in asking for name in asked_models(pod_set.pod, settings.catalog)),
            wait_class=_unusual_class(why),
        )

    def _could_run_on(self, candidates: Candidates) -> NodeSet:
        """A pod that no node could take counts for the selected nodes that have its kind of card."""
        with_its_cards = candidates.selected & self._causes.cards.offering(candidates.request)
        return candidates.allowed & candidates.large or candidates.selected & candidates.large or with_its_cards

    def rows(self, wait: Wait) -> Iterator[Waiting]:
        pod_sets = [PodSet(pod, 1) for pod in wait.pods]
        for kind, entry in wait.entries:
            system = self._systems[kind]
            hold = None if entry.admitted else system.hold(entry, pod_sets)
            if hold or not wait.pods:
                yield from self._queued(wait, system, entry, hold)
                return
        if wait.refusal:
            yield from (replace(self.of_pod(pod, wait.refusal), wait_class="mistake") for pod in wait.asking)
        else:
            yield from self._without_node(wait, pod_sets)

    def _queued(self, wait: Wait, system: QueueSystem, entry: QueueEntry, hold: Hold | None) -> Iterator[Waiting]:
        hold = hold or Hold(
            Refusal("Gang", "The queue has admitted the job, but the job has no waiting pod: see its Events.")
        )
        pod_sets = entry.pod_sets or [PodSet(pod, 1) for pod in wait.pods]
        if dead := self._dead_queues.of(type(system), entry, [pod_set.pod for pod_set in pod_sets]):
            hold = Hold(Refusal("Queued", dead.why))
        # Kueue's flavors may add tolerations, so only a size or a name that no node has is certain.
        lasting = filter(None, (self._causes.lasting(self._filters.of(pod_set.pod)) for pod_set in pod_sets))
        beyond = next(
            (refusal.message for refusal in lasting if refusal.reason in ("TooLarge", "UnknownResource")), None
        )
        verdict = quoted(system.name, entry.verdict) or f"{system.name} has given no reason."
        message = paragraph(verdict, hold.refusal.message, beyond and paragraph("No node could run it either:", beyond))
        why = Refusal(hold.refusal.reason, message)
        rows = [self.of_pod(pod, why) for pod in wait.asking]
        if not rows:
            stated = entry.pod_sets or [PodSet(pod, 1) for pod in pods_of(entry)]
            rows.append(replace(self.of_job(entry.namespace, entry.workload, stated, why), since=entry.since))
        holders = self._holders.in_groups(hold.groups) if hold.groups else hold.holders
        asking = [pod_set.pod for pod_set in pod_sets if vendors.wants_cards(pod_set.pod, self._ledger.settings)]
        holders = self._holders.besides(asking[0], holders) if asking else holders
        released = (self._filters.of(form) for pod in asking for form in system.as_released(entry, pod))
        nodes, ahead = self._names_of(union(map(self._could_run_on, released))), system.ahead(entry)
        for row in rows:
            row = replace(row, nodes=nodes or row.nodes, wait_class=dead.wait_class if dead else row.wait_class)
            # No quota would let such a job start.
            if row.reason == "Queued" and (beyond or (row.gpus or 0) > self._cards_on(row.nodes)):
                row = replace(row, wait_class="mistake")
            elif hold.places:
                row = replace(row, wait_class="cards" if hold.places.needs else "mistake")
            yield replace(row, queue=entry.queue, ahead=ahead, holders=holders, free_at=hold.free_at)

    def _without_node(self, wait: Wait, pod_sets: Sequence[PodSet]) -> Iterator[Waiting]:
        members = members_of(self._filters, pod_sets) if wait.needed > 1 else []
        of_gang = self._unplaced.of_gang(members, wait.needed) if members else None
        kind, entry = wait.entries[-1] if wait.entries else (None, None)
        verdict = quoted(kind.name, entry.verdict) if kind and entry else ""
        gang_free_at = self._holders.free_at(members, -1) if members else None
        of_place = self._out_of_place(wait, members)
        if of_place and of_place.refusal:
            of_gang = Cause("Gang", of_place.refusal.message, union(need.allowed for need in of_place.needs))
        for pod in wait.asking:
            cause = self._unplaced.of_pod(pod, of_gang, wait.doubts)
            row = self.of_pod(pod, cause)
            if cause.held:
                free_at = (
                    gang_free_at
                    if members
                    else self._holders.free_at([Member(pod, self._filters.of(pod), 1)], cause.held)
                )
                row = replace(row, holders=self._holders.besides(pod, self._holders.on(cause.held)), free_at=free_at)
            if of_place and of_gang and (cause.held or cause.reason == "Other"):
                row = self._in_no_place(row, pod, of_gang, of_place)
            if kind and entry:
                repeats = (entry.verdict or "").strip() in shown(row.cause, sees_nodes=False)
                words = row.cause if repeats else paragraph(row.cause, verdict)
                row = replace(row, cause=words, queue=entry.queue, ahead=self._systems[kind].ahead(entry))
            # No node suits a pod whose node pool is scaled to zero, but nothing is wrong with that pod.
            is_mistake = (row.wait_class or CLASS_OF_REASON.get(row.reason)) == "mistake"
            if is_mistake and self._unplaced.autoscalers.has_asked_for_node(pod):
                row = replace(row, wait_class="other")
            yield row

    def _in_no_place(self, row: Waiting, pod: Pod, of_gang: Cause, check: PlaceCheck) -> Waiting:
        """Returns the row of a pod whose gang fits in no place. The pod's own cause stays only if waiting can help."""
        if not check.needs:
            return replace(row, reason="Gang", cause=of_gang.message, holders=(), free_at=None, wait_class="mistake")
        holders = self._holders.besides(pod, check.in_the_way) or row.holders
        if row.reason in ("Gang", "Other"):
            row = replace(row, reason="Gang", cause=of_gang.message, wait_class=None)
        else:
            row = replace(row, cause=paragraph(row.cause, of_gang.message))
        return replace(row, holders=holders, free_at=check.free_at)

    def _out_of_place(self, wait: Wait, members: Sequence[Member]) -> PlaceCheck | None:
        """Returns why no HyperNode has room for a gang with a hard network topology, or None unless that is certain."""
        if not (limit := network_limit(wait)) or not (gang := first_to_start(members, wait.needed)):
            return None
        check = self._places.under_hyper_node(self._filters, gang, limit, most_steps=0)
        return check if check.refusal and not any(doubt.may_admit for doubt in check.doubts) else None
