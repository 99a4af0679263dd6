"""Everything that waits for cards, each with its cause."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gputracker.ledger import vendors
from gputracker.ledger.jobs import PodSet, QueueEntry
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import quoted, sentences
from gputracker.ledger.records import Pod
from gputracker.ledger.tables import top_owner
from gputracker.scheduling.candidates import Filters
from gputracker.scheduling.causes import Cause, Causes
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.doubts import Doubt, Refusal
from gputracker.scheduling.gang import members_of
from gputracker.scheduling.queues.registry import SYSTEMS
from gputracker.scheduling.queues.system import Hold, QueueSystem
from gputracker.scheduling.search import Member
from gputracker.scheduling.waiting.controllers import owing
from gputracker.scheduling.waiting.holders import Holders
from gputracker.scheduling.waiting.matching import Wait, pods_of, waits
from gputracker.scheduling.waiting.patience import Patience
from gputracker.scheduling.waiting.rows import Waiting
from gputracker.scheduling.waiting.stuck import stuck
from gputracker.scheduling.waiting.unplaced import Unplaced


def pending(ledger: Ledger, now: float, *, may_be_later: bool = False) -> list[Waiting]:
    """`may_be_later`: `now` is the last event in a dump, which may have been made any time after it."""
    """By namespace and name."""
    found, tables = waits(ledger), ledger.tables
    queued = {
        (one.namespace, top_owner(tables, one.namespace, one.workload)) for wait in found for _, one in wait.entries
    }
    patience = Patience(now, may_be_later)
    bound, owed = list(stuck(ledger, patience)), list(owing(ledger, queued, patience))
    if not (found or bound or owed):
        return []
    explainer = _Explainer(ledger, [PodSet(pod, 1) for wait in found for pod in wait.pods])
    rows = [row for wait in found for row in explainer.rows(wait)]
    accounts = (ledger.accounts[name] for name in {pod.node or "" for pod, _ in bound} if name in ledger.accounts)
    held = {one.pod.key: float(one.request.gpus) for account in accounts for one in account.holdings}
    for pod, why in bound:
        row = explainer.of_pod(pod, why)
        rows.append(replace(row, gpus=held.get(pod.key) or row.gpus, since=pod.life.bound or row.since))
    for one, lacking, why in owed:
        workload, cards = top_owner(tables, one.namespace, one.workload), explainer.cards([PodSet(one.pod, lacking)])
        rows.append(
            Waiting(
                one.namespace,
                workload.name,
                workload.kind,
                workload,
                why.reason,
                why.message,
                cards,
                one.since,
                one.queue,
            )
        )
    return sorted(rows, key=lambda row: (row.namespace, row.name))


class _Explainer:
    def __init__(self, ledger: Ledger, coming: Sequence[PodSet]) -> None:
        self._ledger, self._causes = ledger, Causes(cluster := ClusterInfo(ledger))
        self._filters, self._holders = Filters(cluster, coming), Holders(cluster)
        self._unplaced = Unplaced(self._causes, self._filters)
        self._systems = {kind: kind(ledger.tables, self._causes.cards) for kind in SYSTEMS}

    def of_pod(self, pod: Pod, why: Refusal | Cause) -> Waiting:
        cards = self._causes.cards.asked(self._filters.of(pod))
        return Waiting(
            pod.namespace,
            pod.name,
            "Pod",
            pod.workload,
            why.reason,
            why.message,
            cards,
            pod.life.created,
            pod.life.queue,
        )

    def cards(self, pod_sets: Sequence[PodSet]) -> float | None:
        asking = (one for one in pod_sets if vendors.wants_cards(one.pod, self._ledger.settings))
        each = [(self._causes.cards.asked(self._filters.of(one.pod)), one.count) for one in asking]
        return None if any(cards is None for cards, _ in each) else sum((cards or 0) * count for cards, count in each)

    def rows(self, wait: Wait) -> Iterator[Waiting]:
        pod_sets = [PodSet(pod, 1) for pod in wait.pods]
        for kind, entry in wait.entries:
            system = self._systems[kind]
            hold = None if entry.admitted else system.hold(entry, pod_sets)
            if hold or not wait.pods:
                yield from self._queued(wait, system, entry, hold)
                return
        yield from self._without_node(wait, pod_sets)

    def _queued(self, wait: Wait, system: QueueSystem, entry: QueueEntry, hold: Hold | None) -> Iterator[Waiting]:
        hold = hold or Hold(
            Refusal("Gang", "Its queue has let it in, but it has no pod that waits: see its owner's events.")
        )
        pod_sets = entry.pod_sets or [PodSet(pod, 1) for pod in wait.pods]
        # Kueue's flavors may add tolerations, so only a size or a name that no node has is certain.
        lasting = (self._causes.lasting(self._filters.of(one.pod)) for one in pod_sets)
        beyond = next((one.message for one in lasting if one and one.reason in ("TooLarge", "UnknownResource")), None)
        said = quoted(system.name, entry.verdict) or f"{system.name} has given no reason."
        why = Refusal(
            hold.refusal.reason, sentences(said, hold.refusal.message, beyond and f"Nor would a node take it: {beyond}")
        )
        workload = top_owner(self._ledger.tables, entry.namespace, entry.workload)
        rows = [self.of_pod(pod, why) for pod in wait.asking] or [
            Waiting(
                entry.namespace,
                workload.name,
                workload.kind,
                workload,
                why.reason,
                why.message,
                self._cards_of(entry),
                entry.since,
            )
        ]
        holders = self._holders.in_groups(hold.groups) if hold.groups else hold.holders
        for row in rows:
            yield replace(row, queue=entry.queue, ahead=system.ahead(entry), holders=holders, free_at=hold.free_at)

    def _cards_of(self, entry: QueueEntry) -> float | None:
        return self.cards(entry.pod_sets or [PodSet(pod, 1) for pod in pods_of(entry)])

    def _without_node(self, wait: Wait, pod_sets: Sequence[PodSet]) -> Iterator[Waiting]:
        members = members_of(self._filters, pod_sets) if wait.needed > 1 else []
        of_gang = self._unplaced.of_gang(members, wait.needed) if members else None
        kind, entry = wait.entries[-1] if wait.entries else (None, None)
        said = quoted(kind.name, entry.verdict) if kind and entry else ""
        doubts = [Doubt(f"its group {wait.group} and the limits of its queue")] if wait.group and not entry else []
        gang_free_at = self._holders.free_at(members, -1) if members else None
        for pod in wait.asking:
            cause = self._unplaced.of_pod(pod, of_gang, doubts)
            row = self.of_pod(pod, cause)
            if cause.held:
                free_at = (
                    gang_free_at
                    if members
                    else self._holders.free_at([Member(pod, self._filters.of(pod), 1)], cause.held)
                )
                row = replace(row, holders=self._holders.on(cause.held), free_at=free_at)
            if kind and entry:
                repeats = (entry.verdict or "").strip() in row.cause
                words = row.cause if repeats else sentences(row.cause, said)
                row = replace(row, cause=words, queue=entry.queue, ahead=self._systems[kind].ahead(entry))
            yield row
