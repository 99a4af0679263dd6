"""Kueue: whether a ClusterQueue has quota for a job, and who uses it."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from gputracker.ledger.jobs import Job, PodSet, QueueEntry
from gputracker.ledger.marks import KUEUE_QUEUE
from gputracker.ledger.phrases import counted, sentences
from gputracker.ledger.queues import ClusterQueue, Flavor, FlavorResource, ResourceGroup
from gputracker.ledger.selectors import matches
from gputracker.ledger.tables import (
    CLUSTER_QUEUES,
    COHORTS,
    FLAVORS,
    LOCAL_QUEUES,
    NAMESPACES,
    WORKLOADS,
    Tables,
    top_owner,
)
from gputracker.scheduling.cards import Cards
from gputracker.scheduling.doubts import Check, Doubt, Refusal, not_found, unread
from gputracker.scheduling.queues.cohorts import Cohorts
from gputracker.scheduling.queues.flavors import suits, with_flavor
from gputracker.scheduling.queues.system import Admission, Hold, QueueSystem, QuotaHolder

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
# Kueue may be set up to leave these alone, and admits the last two a pod or a group at a time.
_OPTIONAL_KINDS = ("Pod", "StatefulSet", "Deployment", "LeaderWorkerSet")


@dataclass(slots=True)
class _Assignment:
    """The flavors that a job's pod sets would get."""

    pod_sets: list[PodSet] = field(default_factory=list)
    usage: Counter[FlavorResource] = field(default_factory=Counter)
    doubts: list[Doubt] = field(default_factory=list)
    refusal: Refusal | None = None
    # What it lacks only because others have it, and how much of that it needs.
    wanted: tuple[FlavorResource, int] | None = None


class Kueue(QueueSystem):
    name = "Kueue"
    entries = WORKLOADS

    def __init__(self, tables: Tables, cards: Cards) -> None:
        super().__init__(tables, cards)
        self._cohorts = Cohorts(tables)
        self._holders, self._freeing = cache(self._holders_of), cache(self._times_of_freeing)

    def queue_of(self, job: Job) -> str | None:
        """A LocalQueue named `default` takes the jobs that name none."""
        on_pods = (one.pod.labels.get(KUEUE_QUEUE) for one in job.pod_sets if job.workload.kind in _OPTIONAL_KINDS)
        named = job.marks.get(KUEUE_QUEUE) or next(filter(None, on_pods), None)
        return named or ("default" if self.tables.get(LOCAL_QUEUES, "default", job.namespace) else None)

    def admit(self, job: Job, queue: str) -> Admission:
        if (gap := self.tables.gap(LOCAL_QUEUES)) and gap.cause == "absent":
            return Admission(Check(None, [Doubt(f"its queue {queue} (the cluster has no Kueue)")]))
        found = self._way_in(job.namespace, queue)
        if not isinstance(found, tuple):
            return Admission(Check(found) if isinstance(found, Refusal) else Check(None, [found]))
        name, cluster_queue = found
        assigned = self._assign(name, cluster_queue, job.pod_sets)
        doubts = [*assigned.doubts, *self._doubts(job, name, cluster_queue, assigned)]
        if assigned.refusal:
            return Admission(Check(assigned.refusal, doubts))
        for key, amount in assigned.usage.items():
            self._cohorts.take(name, key, amount)
        return Admission(Check(None, doubts), assigned.pod_sets)

    def hold(self, entry: QueueEntry, pod_sets: Sequence[PodSet]) -> Hold:
        if entry.paused:
            return Hold(
                Refusal("Suspended", f"Its Workload {entry.own.name} is not active. Set its spec.active to true.")
            )
        if entry.reserved:
            return Hold(Refusal("Queued", "It has its quota, and waits for an admission check."))
        found = (
            self._way_in(entry.namespace, entry.queue)
            if entry.queue
            else Refusal("Queued", f"It names no queue. Label it {KUEUE_QUEUE}.")
        )
        if not isinstance(found, tuple):
            return Hold(found if isinstance(found, Refusal) else Refusal("Queued", f"Not judged: {found.what}."))
        name, cluster_queue = found
        assigned = self._assign(name, cluster_queue, entry.pod_sets)
        if assigned.refusal is None:
            in_order = f"ClusterQueue {name} admits jobs strictly in order." if cluster_queue.strict_order else ""
            return Hold(Refusal("Queued", in_order if self.ahead(entry) != 0 else ""))
        if assigned.wanted is None:
            return Hold(assigned.refusal)
        key, amount = assigned.wanted
        times = self._freeing(name, key)
        enough = bisect.bisect_left(times, amount, key=lambda one: one[1])
        return Hold(assigned.refusal, self._holders(name, key), times[enough][0] if enough < len(times) else None)

    def place(self, entry: QueueEntry) -> tuple[Hashable, int] | None:
        local = self.tables.get(LOCAL_QUEUES, entry.queue, entry.namespace)
        cluster_queue = local and self.tables.get(CLUSTER_QUEUES, local.cluster_queue)
        if not local or local.stopped or (cluster_queue and cluster_queue.orders_by_usage):
            return None
        return local.cluster_queue, entry.priority

    def _way_in(self, namespace: str, queue: str) -> tuple[str, ClusterQueue] | Refusal | Doubt:
        tables = self.tables
        if (local := tables.get(LOCAL_QUEUES, queue, namespace)) is None:
            missing = f"Namespace {namespace} has no LocalQueue {queue}. Correct the name, or have one made."
            return not_found(tables, LOCAL_QUEUES, f"its queue {queue}", namespace) or Refusal("Queued", missing)
        name = local.cluster_queue
        if (cluster_queue := tables.get(CLUSTER_QUEUES, name)) is None:
            missing = f"LocalQueue {queue} names ClusterQueue {name}, which does not exist. Have it made."
            return not_found(tables, CLUSTER_QUEUES, f"the quota of ClusterQueue {name}") or Refusal("Queued", missing)
        if local.stopped or cluster_queue.inactive:
            why = (
                f"LocalQueue {queue} is stopped"
                if local.stopped
                else f"ClusterQueue {name} is inactive ({cluster_queue.inactive})"
            )
            return Refusal("Queued", f"{why}. Ask its admin, or use another queue.")
        selector, labels = cluster_queue.namespace_selector, tables.get(NAMESPACES, namespace)
        if labels is None and any(rule.key != _NAMESPACE_NAME for rule in selector or ()):
            return name, cluster_queue
        if selector is None or not matches(selector, {_NAMESPACE_NAME: namespace, **(labels or {})}):
            return Refusal(
                "Queued", f"The namespaceSelector of ClusterQueue {name} leaves out {namespace}. Ask its admin."
            )
        return name, cluster_queue

    def _assign(self, name: str, cluster_queue: ClusterQueue, pod_sets: Sequence[PodSet]) -> _Assignment:
        found, covered = _Assignment(), {resource for group in cluster_queue.groups for resource in group.resources}
        uncovered = set[str]()
        for one in (one for one in pod_sets if one.count):
            pod, asked = one.pod, {resource: n * one.count for resource, n in one.pod.requests.items() if n}
            uncovered |= asked.keys() - covered
            for group in cluster_queue.groups:
                amounts = {
                    resource: n for resource, n in (asked | {"pods": one.count}).items() if resource in group.resources
                }
                if amounts and (flavor := self._choose(found, name, group, PodSet(pod, one.count), amounts)):
                    found.usage.update({(flavor, resource): amount for resource, amount in amounts.items()})
                    pod = with_flavor(pod, self.tables.get(FLAVORS, flavor) or Flavor())
            found.pod_sets.append(PodSet(pod, one.count))
        # Kueue holds such a job back, unless its configuration, which is not read, leaves the resource out.
        found.doubts += [
            Doubt(f"whether Kueue ignores {resource}, for which ClusterQueue {name} has no quota")
            for resource in sorted(uncovered)
        ]
        return found

    def _choose(
        self, found: _Assignment, name: str, group: ResourceGroup, pods: PodSet, amounts: dict[str, int]
    ) -> str | None:
        """The first flavor that suits the pods and has quota."""
        cohorts, cluster_queue = self._cohorts, self.tables.of(CLUSTER_QUEUES)["", name]
        suiting = [one for one in group.flavors if suits(self.tables.get(FLAVORS, one) or Flavor(), pods.pod)]
        needs = {
            one: {(one, resource): found.usage[one, resource] + n for resource, n in amounts.items()} for one in suiting
        }
        fitting = [one for one in suiting if all(n <= cohorts.available(name, key) for key, n in needs[one].items())]
        for flavor in fitting if cluster_queue.avoids_borrowing else ():
            if all(cohorts.used(name, key) + n <= _nominal(cluster_queue, key) for key, n in needs[flavor].items()):
                return flavor
        if not fitting and not found.refusal:
            self._refuse(found, name, needs)
        return fitting[0] if fitting else None

    def _refuse(self, found: _Assignment, name: str, needs: dict[str, dict[FlavorResource, int]]) -> None:
        if not needs:
            cure = "Change its selector or its tolerations."
            found.refusal = Refusal("Queued", f"No flavor of ClusterQueue {name} suits it. {cure}")
            return

        def short(flavor: str, *, when_idle: bool) -> list[FlavorResource]:
            keys = (
                key for key, n in needs[flavor].items() if n > self._cohorts.available(name, key, when_idle=when_idle)
            )
            return sorted(keys, key=lambda key: "/" not in key[1])

        possible = next((one for one in needs if not short(one, when_idle=True)), None)
        flavor = possible or next(iter(needs))
        key = short(flavor, when_idle=not possible)[0]
        amounts = (
            needs[flavor][key],
            self._cohorts.available(name, key),
            self._cohorts.available(name, key, when_idle=True),
        )
        asked, left, most = (self.cards.briefly(key[1], amount) for amount in amounts)
        borrowing = "with what it may borrow" if self.tables.of(CLUSTER_QUEUES)["", name].cohort else ""
        where = sentences(f"in flavor {flavor}", borrowing)
        if possible:
            found.wanted = key, amounts[0]
            state = f"has {left} left of {most} {where}. Wait for a job in it to end, or have its quota raised"
        else:
            state = f"allows at most {most} {where}, so waiting will not help. Ask for less, or have its quota raised"
        found.refusal = Refusal("Queued", f"It asks for {asked}, and ClusterQueue {name} {state}.")

    def _doubts(self, job: Job, name: str, queue: ClusterQueue, assigned: _Assignment) -> Iterator[Doubt]:
        tables, flavors = self.tables, dict.fromkeys(flavor for flavor, _ in assigned.usage)
        if queue.cohort:
            yield from (Doubt(one.what, one.may_refuse, one.may_refuse) for one in unread(tables, COHORTS, "Cohorts"))
        if assigned.refusal:
            yield from _reprieves(job, name, queue, is_in_use=assigned.wanted is not None)
        for flavor in flavors:
            if (known := tables.get(FLAVORS, flavor)) is None or known.has_topology:
                yield Doubt(
                    f"{'the topology' if known else 'the nodes'} of ResourceFlavor {flavor}", may_admit=not known
                )
        yield from (
            Doubt(f"admission check {check}") for check, on in queue.checks if not on or flavors.keys() & set(on)
        )
        if queue.strict_order and (waiting := max(queue.waiting, self._waiting[name])):
            yield Doubt(
                f"its turn among the {counted(waiting, 'job')} in ClusterQueue {name}, which keeps strict order"
            )
        if tables.get(NAMESPACES, job.namespace) is None and any(
            one.key != _NAMESPACE_NAME for one in queue.namespace_selector or ()
        ):
            yield Doubt(f"the namespaceSelector of ClusterQueue {name}")
        if any(one.pod.claims or one.pod.claim_templates for one in job.pod_sets):
            yield Doubt("Kueue's quota for DRA devices")

    @cached_property
    def _waiting(self) -> Counter[Hashable]:
        entries = (one for one in self.tables.of(WORKLOADS).values() if not (one.reserved or one.paused))
        return Counter(place[0] for one in entries if (place := self.place(one)))

    @cached_property
    def _admitted(self) -> dict[str, list[QueueEntry]]:
        """By the top of their cohort."""
        found = defaultdict(list)
        for entry in self.tables.of(WORKLOADS).values():
            if entry.cluster_queue:
                found[self._cohorts.root(entry.cluster_queue)].append(entry)
        return found

    def _sharing(self, name: str, key: FlavorResource) -> list[QueueEntry]:
        """The jobs that have some of this: the queue's own, and others of its cohort if their end would help."""
        entries = [one for one in self._admitted.get(self._cohorts.root(name), ()) if one.usage.get(key)]
        cohorts = self._cohorts
        alone = cohorts.available(name, key) + cohorts.used(name, key) >= cohorts.available(name, key, when_idle=True)
        return [one for one in entries if one.cluster_queue == name or not alone]

    def _holders_of(self, name: str, key: FlavorResource) -> list[QuotaHolder]:
        found = (
            QuotaHolder(one.namespace, top_owner(self.tables, one.namespace, one.workload), cards)
            for one in self._sharing(name, key)
            if (cards := self.cards.of_amount(key[1], one.usage[key]))
        )
        return sorted(found, key=lambda one: (-one.gpus, one.namespace, one.workload.name))

    def _times_of_freeing(self, name: str, key: FlavorResource) -> list[tuple[float, int]]:
        """Each deadline of a holder, with what the queue could take after it."""
        ending = sorted(
            (one.deadline, one.cluster_queue or "", one.usage[key]) for one in self._sharing(name, key) if one.deadline
        )
        times = []
        for deadline, queue, amount in ending:
            self._cohorts.take(queue, key, -amount)
            times.append((deadline, self._cohorts.available(name, key)))
        for _, queue, amount in ending:
            self._cohorts.take(queue, key, amount)
        return times


def _nominal(queue: ClusterQueue, key: FlavorResource) -> int:
    return queue.allowances[key].nominal if key in queue.allowances else 0


def _reprieves(job: Job, name: str, queue: ClusterQueue, *, is_in_use: bool) -> Iterator[Doubt]:
    """What could let in a job for which there is no quota."""
    kind, several = job.workload.kind, any(len(group.flavors) > 1 for group in queue.groups)
    if is_in_use and queue.preempts:
        yield Doubt(f"whether ClusterQueue {name} evicts other jobs for it", False, True)
    if "kueue.x-k8s.io/job-min-parallelism" in job.marks:
        yield Doubt("whether Kueue starts it with fewer pods", False, True)
    if (kind in _OPTIONAL_KINDS and KUEUE_QUEUE not in job.marks) or (kind in _OPTIONAL_KINDS[2:] and several):
        yield Doubt(f"how Kueue is set up to admit a {kind}", False, True)
