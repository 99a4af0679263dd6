"""Which jobs wait for cards, and why."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import msgspec

from gputracker.answers.answer import Answer, Viewer
from gputracker.answers.filters import Filter, Subject
from gputracker.answers.selection import unknown_value_notes
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.phrases import timestamp
from gputracker.scheduling.waiting.gaps import notes_on_unread_jobs
from gputracker.scheduling.waiting.pending import pending
from gputracker.scheduling.waiting.rows import Waiting, by_job

_MOST_HOLDERS = 10


@dataclass(frozen=True, slots=True)
class PendingQuestion:
    wanted: Filter
    # Whether to give each reason without its full cause, which names nodes.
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
    gpus: float | None


class Pending(Answer):
    # One entry for each waiting pod, and for each job that has no pod yet.
    pending: list[WaitingEntry]
    # One entry for each job, the longest wait first.
    jobs: list[WaitingEntry]
    by_namespace: dict[str, WaitingTotal]


def find_waits(snapshot: Snapshot) -> list[Waiting]:
    """This is the costly part, and is the same for every question and every caller."""
    return pending(snapshot.ledger, snapshot.now, may_be_later=snapshot.may_be_later)


def answer_pending(question: PendingQuestion, viewer: Viewer, snapshot: Snapshot, waits: Sequence[Waiting]) -> Pending:
    is_brief, wanted = question.brief or not viewer.sees_nodes, question.wanted
    place_of = cache(partial(_place, snapshot, viewer))
    rows = [
        row if viewer.sees_all_pods else row.seen_from(row.namespace)
        for row in waits
        if viewer.sees(row.namespace) and (not wanted or wanted.matches(_subject(row, place_of(row.nodes))))
    ]
    jobs = sorted(by_job(rows), key=lambda job: (job.since or snapshot.now, job.namespace, job.name))
    by_namespace: defaultdict[str, list[float | None]] = defaultdict(list)
    for job in jobs:
        by_namespace[job.namespace].append(job.gpus)

    def entries(rows: Sequence[Waiting]) -> list[WaitingEntry]:
        return [_entry(row.in_brief() if is_brief else row, place_of(row.nodes)) for row in rows]

    notes = notes_on_unread_jobs(snapshot.ledger, wanted.value("namespace") or "")
    if viewer.sees_nodes:
        notes += unknown_value_notes(snapshot, wanted)
    if not rows:
        notes += wanted.note_on_states("waiting, or a reason such as Queued or InsufficientGPU")
    withheld = [] if viewer.sees_all_pods and viewer.sees_nodes else ["holders"]
    if not viewer.sees_nodes:
        withheld += ["message", "freeAt"]
        notes.append("The full causes, and a filter on a node, need the right to list nodes.")
    return Pending(
        pending=entries(rows),
        jobs=entries(jobs),
        by_namespace={
            namespace: WaitingTotal(len(asked), None if None in asked else round(sum(filter(None, asked)), 3))
            for namespace, asked in sorted(by_namespace.items())
        },
        notes=notes,
        hidden=[f"{entries}.{field}" for entries in ("pending", "jobs") for field in withheld],
    )


def _place(snapshot: Snapshot, viewer: Viewer, nodes: frozenset[str]) -> Subject:
    accounts = [snapshot.ledger.accounts[name] for name in nodes if name in snapshot.ledger.accounts]
    return Subject(
        nodes=nodes if viewer.sees_nodes else (),
        cards={(card.model, card.vram_bytes): card for account in accounts for card in account.cards}.values(),
        pools={pool for name in nodes for pool in snapshot.pools.get(name, ())},
    )


def _subject(row: Waiting, place: Subject) -> Subject:
    return place._replace(
        namespaces=[row.namespace],
        jobs=[str(row.workload)],
        pods=[row.name] if row.kind == "Pod" else [],
        persons=[row.person],
        queues=[row.queue],
        states=["waiting", "pending", row.reason],
    )


def _entry(row: Waiting, place: Subject) -> WaitingEntry:
    return WaitingEntry(
        namespace=row.namespace,
        name=row.name,
        reason=row.reason,
        message=row.message,
        kind=row.kind,
        workload=str(row.workload),
        gpus=row.gpus and round(row.gpus, 3),
        since=timestamp(row.since) if row.since else None,
        queue=row.queue,
        ahead=row.ahead,
        holders=[
            WaitingFor(holder.namespace, str(holder.workload), round(holder.gpus, 3))
            for holder in row.holders[:_MOST_HOLDERS]
        ],
        free_at=timestamp(row.free_at) if row.free_at else None,
        user=row.person,
        models=sorted({card.model for card in place.cards if card.model}),
        pools=sorted(place.pools),
    )
