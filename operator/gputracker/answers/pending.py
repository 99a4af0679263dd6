"""Which jobs wait for cards, and why."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

import msgspec

from gputracker.answers.answer import Answer, Viewer
from gputracker.answers.filters import Filter, Subject
from gputracker.answers.left_out import note_on_left_out_names
from gputracker.answers.mistyped_names import notes_on_mistyped_names
from gputracker.answers.selection import report_labels_of, select_holdings, unknown_value_notes
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.phrases import timestamp
from gputracker.scheduling.queues.system import QuotaHolder
from gputracker.scheduling.waiting.gaps import notes_on_unread_jobs
from gputracker.scheduling.waiting.pending import pending
from gputracker.scheduling.waiting.rows import Waiting, by_job

_MOST_HOLDERS = 10


@dataclass(frozen=True, slots=True)
class PendingQuestion:
    wanted: Filter
    # Whether to give each reason as a general sentence, without its full cause, its holders and its time.
    brief: bool = False


class WaitingFor(msgspec.Struct):
    """A job that holds cards which the waiting job could use."""

    namespace: str
    workload: str
    gpus: float


class WaitingEntry(msgspec.Struct, rename="camel", gc=False):
    """A pod, or a whole job."""

    namespace: str
    name: str
    reason: str
    message: str
    kind: str
    workload: str
    gpus: float | None
    since: str | None
    queue: str | None
    # How many jobs come before it in its queue.
    ahead: int | None
    holders: list[WaitingFor]
    # When the holders' deadlines will have freed enough cards.
    free_at: str | None
    user: str | None
    # Those of the nodes that it could run on.
    models: list[str]
    pools: list[str]


class WaitingTotal(msgspec.Struct):
    jobs: int
    # None if the size of any of the jobs is unknown.
    gpus: float | None
    # The cards of the jobs whose size is known.
    known_gpus: float
    # Why the jobs wait, the most frequent reason first.
    reasons: list[str]


class Pending(Answer):
    # One entry for each waiting pod, and for each job that has no pod yet.
    pending: list[WaitingEntry]
    # One entry for each job, the longest wait first.
    jobs: list[WaitingEntry]
    by_namespace: dict[str, WaitingTotal]
    # The jobs that name no person are under the empty name.
    by_person: dict[str, WaitingTotal]
    total: WaitingTotal
    # A sentence to show in place of an empty list. Null if a job waits.
    when_empty: str | None = None


def find_waits(snapshot: Snapshot) -> list[Waiting]:
    """This is the costly part, and is the same for every question and every caller."""
    return pending(snapshot.ledger, snapshot.now, may_be_later=snapshot.may_be_later)


def answer_pending(question: PendingQuestion, viewer: Viewer, snapshot: Snapshot, waits: Sequence[Waiting]) -> Pending:
    wanted, place_of = question.wanted, cache(partial(_place, snapshot, viewer))
    rows = [
        row
        for row in waits
        if viewer.sees(row.namespace)
        if not wanted or wanted.matches(_subject(row, place_of(row.nodes), question, viewer, snapshot))
    ]
    jobs = sorted(by_job(rows), key=lambda job: (job.since or snapshot.now, job.namespace, job.name))
    visible = _VisibleHolders(viewer)

    def entries(rows: Sequence[Waiting]) -> list[WaitingEntry]:
        return [entry(row.in_brief() if question.brief else row) for row in rows]

    def entry(row: Waiting) -> WaitingEntry:
        return _entry(row, viewer, place_of(row.nodes), visible.among(row.holders))

    notes = notes_on_unread_jobs(snapshot.ledger, wanted.value("namespace") or "")
    notes += unknown_value_notes(snapshot, wanted if viewer.sees_nodes else wanted.only("model"))
    if not rows:
        notes += notes_on_mistyped_names(snapshot.ledger, wanted, viewer)
        notes += wanted.note_on_states("waiting, or a reason such as Queued or InsufficientGPU")
    if wanted.values("node") and not viewer.sees_nodes:
        notes.append("A filter on a node matches nothing, because you may not list nodes.")
    if rows:
        notes += note_on_left_out_names(viewer)
    withheld = [] if viewer.sees_all_pods else ["holders"]
    if not (viewer.sees_all_pods and viewer.sees_nodes):
        withheld.append("message")
    return Pending(
        pending=entries(rows),
        jobs=entries(jobs),
        by_namespace=_totals_by(jobs, lambda job: job.namespace),
        by_person=_totals_by(jobs, lambda job: job.person or ""),
        total=_total(jobs),
        when_empty=None if rows else _explain_empty_list(wanted, viewer, snapshot),
        notes=notes,
        hidden=[f"{entries}.{field}" for entries in ("pending", "jobs") for field in withheld],
    )


def _totals_by(jobs: Sequence[Waiting], name_of: Callable[[Waiting], str]) -> dict[str, WaitingTotal]:
    groups: defaultdict[str, list[Waiting]] = defaultdict(list)
    for job in jobs:
        groups[name_of(job)].append(job)
    return {name: _total(groups[name]) for name in sorted(groups)}


def _total(jobs: Sequence[Waiting]) -> WaitingTotal:
    asked, reasons = [job.gpus for job in jobs], Counter(job.reason for job in jobs)
    known = round(sum(filter(None, asked)), 3)
    return WaitingTotal(
        len(jobs), None if None in asked else known, known, [reason for reason, _ in reasons.most_common()]
    )


class _VisibleHolders:
    """Finds the largest holders that a viewer may see. Many rows share one long list, which is searched only once."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        # By the identity of a row's list, which lives as long as the row.
        self._largest: dict[int, list[WaitingFor]] = {}

    def among(self, holders: Sequence[QuotaHolder]) -> list[WaitingFor]:
        if id(holders) not in self._largest:
            visible = (holder for holder in holders if self._viewer.sees(holder.namespace))
            self._largest[id(holders)] = [
                WaitingFor(holder.namespace, str(holder.workload), round(holder.gpus, 3))
                for holder in islice(visible, _MOST_HOLDERS)
            ]
        return self._largest[id(holders)]


def _explain_empty_list(wanted: Filter, viewer: Viewer, snapshot: Snapshot) -> str:
    """For a name that was asked about, tells a job that has started from a name that is mistyped."""
    name, namespace = wanted.value("name"), wanted.value("namespace")
    if wanted.without("namespace", "name"):
        return "No matching GPU job is waiting."
    is_visible = viewer.sees_all_pods or (namespace is not None and all(map(viewer.sees, wanted.values("namespace"))))
    if not is_visible:
        where = " in the namespaces that you may see"
    elif namespace:
        where = f" in {namespace}" if name else f" in namespace {namespace}"
    else:
        where = ""
    if not name:
        return f"No GPU job is waiting{where}."
    holders = (use.holding.pod for use in select_holdings(snapshot, wanted))
    if pod := next((pod for pod in holders if viewer.sees(pod.namespace)), None):
        # Whoever may see a pod can read its node's name in it.
        return f"{pod.namespace}/{pod.workload} is not waiting: its pod {pod.name} holds cards on {pod.node}."
    return f"Nothing named {name} waits for cards or holds any{where}."


def _place(snapshot: Snapshot, viewer: Viewer, nodes: frozenset[str]) -> Subject:
    accounts = [snapshot.ledger.accounts[name] for name in nodes if name in snapshot.ledger.accounts]
    return Subject(
        nodes=nodes if viewer.sees_nodes else (),
        cards={(card.model, card.vram_bytes): card for account in accounts for card in account.cards}.values(),
        pools={pool for name in nodes for pool in snapshot.pools.get(name, ())},
    )


def _subject(row: Waiting, place: Subject, question: PendingQuestion, viewer: Viewer, snapshot: Snapshot) -> Subject:
    pod = snapshot.ledger.pods.get(None, {}).get((row.namespace, row.name)) if row.kind == "Pod" else None
    # The message is the one that this viewer gets, so a search cannot reveal a name that is kept from them.
    message = row.message_for(viewer.sees, sees_nodes=viewer.sees_nodes) if question.wanted.values("word") else None
    return place._replace(
        namespaces=[row.namespace],
        jobs=[str(row.workload)] if row.kind == "Pod" else [str(row.workload), f"{row.kind}/{row.name}"],
        pods=[row.name] if row.kind == "Pod" else [],
        persons=[row.person],
        queues=[row.queue],
        states=["waiting", "pending", row.reason],
        labels=report_labels_of(pod, snapshot) if pod else {},
        other_text=[message],
    )


def _entry(row: Waiting, viewer: Viewer, place: Subject, holders: list[WaitingFor]) -> WaitingEntry:
    return WaitingEntry(
        namespace=row.namespace,
        name=row.name,
        reason=row.reason,
        message=row.message_for(viewer.sees, sees_nodes=viewer.sees_nodes),
        kind=row.kind,
        workload=str(row.workload),
        gpus=row.gpus and round(row.gpus, 3),
        since=timestamp(row.since) if row.since else None,
        queue=row.queue,
        ahead=row.ahead,
        holders=holders,
        free_at=timestamp(row.free_at) if row.free_at else None,
        user=row.person,
        models=sorted({card.model for card in place.cards if card.model}),
        pools=sorted(place.pools),
    )
