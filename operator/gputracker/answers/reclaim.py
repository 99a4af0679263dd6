"""Which idle jobs a run of `gputracker reclaim --yes` would warn or stop now, and why it would leave the others."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from gputracker.advice.idle_jobs import idle_jobs
from gputracker.advice.reclaim import Decision, Keep, KeepReason, Method, decide
from gputracker.advice.reclaim_guards import Halt, HaltReason, why_halt
from gputracker.answers.answer import HOW_TO_GET_READINGS, Answer, Cards, Viewer
from gputracker.answers.filters import Filter
from gputracker.answers.mistyped_names import notes_on_mistyped_names
from gputracker.answers.selection import select_holdings, selection_notes
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.marks import OPT_OUT, RECLAIM_LABEL
from gputracker.ledger.phrases import sentences, timestamp
from gputracker.ledger.records import Workload

# `Wait`: its grace period still runs. `NextRun`: it would be stopped, but for the limit. `Keep`: it is left alone.
ReclaimAction = Literal["Stop", "NextRun", "Warn", "Wait", "Keep"]
_ORDER: tuple[ReclaimAction, ...] = ("Stop", "NextRun", "Warn", "Wait", "Keep")
METHODS_IN_WORDS = {
    Method.STOP_NOTEBOOK: "by the stop annotation of {target}",
    Method.SUSPEND: "by suspending it",
    Method.DEACTIVATE: "by deactivating Kueue's {target}",
    Method.SCALE: "by scaling it to zero",
    Method.EVICT: "by evicting it",
}


@dataclass(frozen=True, slots=True)
class ReclaimQuestion:
    wanted: Filter
    # The most jobs that one run stops.
    limit: int
    most_idle_percent: int


class IdlePod(Struct):
    name: str
    uid: str


class ReclaimEntry(Struct, kw_only=True):
    namespace: str
    workload: str
    user: str | None
    user_verified: bool
    # The job's pods that have cards.
    pods: list[IdlePod]
    gpus: Cards
    idle_since: str
    idle_seconds: int
    wasted_gpu_hours: float
    wasted_cost: float | None
    action: ReclaimAction
    message: str
    # Why the job is kept.
    reason: KeepReason | HaltReason | None = None
    # How it would be stopped, and the object that would be changed.
    method: Method | None = None
    target: Workload | None = None
    # From when it may be stopped, once its owner has been warned.
    deadline: str | None = None
    # Two parts of the Events that its owner gets: what it has wasted, and how to opt out.
    waste: str
    how_to_opt_out: str
    # Only `gputracker reclaim --yes` sets this.
    result: Literal["Stopped", "Warned", "Spared", "Failed"] | None = None


class ReclaimPlan(Answer):
    currency: str
    # Set if nothing may be warned or stopped now. A note explains it.
    halted: HaltReason | None
    # By action, and then those that have wasted the most GPU-hours first.
    jobs: list[ReclaimEntry]


def answer_reclaim(question: ReclaimQuestion, viewer: Viewer, snapshot: Snapshot) -> ReclaimPlan:
    ledger = snapshot.ledger
    jobs = idle_jobs(ledger, ledger.activity or {}, snapshot.now)
    halt = why_halt(ledger, jobs, question.most_idle_percent)
    chosen = {use.holding.pod.key for use in select_holdings(snapshot, question.wanted)}
    entries = [
        _entry(decision, halt, ledger.settings.currency)
        for decision in decide(ledger, jobs)
        if viewer.sees(decision.job.namespace) and any(pod.key in chosen for pod in decision.job.holders)
    ]
    for entry in _in_turns([entry for entry in entries if entry.action == "Stop"])[question.limit :]:
        entry.action, entry.message = "NextRun", f"It is due, but one run stops at most {question.limit} (--limit)."
    notes = selection_notes(snapshot, question.wanted) if viewer.sees_nodes else []
    if not entries:
        notes += notes_on_mistyped_names(ledger, question.wanted, viewer)
    if halt:
        advice = HOW_TO_GET_READINGS if not ledger.readings else halt.figures if viewer.sees_all_pods else None
        notes.append(sentences("Nothing is warned or stopped.", halt.message, advice))
    if any(entry.reason == "NamespaceNotOptedIn" for entry in entries):
        notes.append(f"A namespace opts in with: kubectl label --overwrite namespace NAME {RECLAIM_LABEL}=true")
    if any(entry.method == Method.STOP_NOTEBOOK for entry in entries):
        notes.append(
            f"This plan does not read Notebooks. One that has {OPT_OUT} is listed, but `reclaim --yes` spares it."
        )
    entries.sort(key=lambda entry: _ORDER.index(entry.action))
    return ReclaimPlan(ledger.settings.currency, halt.reason if halt else None, entries, notes=notes)


def _in_turns(entries: list[ReclaimEntry]) -> list[ReclaimEntry]:
    """Takes one job from each namespace in turn, so that no namespace can use up the limit of every run."""
    taken: Counter[str] = Counter()
    turns = []
    for entry in entries:
        turns.append((taken[entry.namespace], entry))
        taken[entry.namespace] += 1
    return [entry for _, entry in sorted(turns, key=lambda turn: turn[0])]


def _entry(decision: Decision, halt: Halt | None, currency: str) -> ReclaimEntry:
    job, outcome = decision.job, decision.outcome
    life = next((pod.life for pod in job.holders if pod.life.person), job.holders[0].life)
    entry = ReclaimEntry(
        namespace=job.namespace,
        workload=str(job.holders[0].workload),
        user=life.person,
        user_verified=life.person_verified,
        pods=[IdlePod(pod.name, pod.uid) for pod in job.holders],
        gpus=job.gpus,
        idle_since=timestamp(job.since),
        idle_seconds=int(job.seconds),
        wasted_gpu_hours=round(job.gpu_hours, 2),
        wasted_cost=None if job.cost is None else round(job.cost, 2),
        action="Keep",
        message="",
        waste=sentences(job.in_words(str(job.holders[0].workload)), job.waste_in_words(currency)),
        how_to_opt_out=job.how_to_opt_out(),
    )
    if isinstance(outcome, Keep):
        entry.reason, entry.message = outcome
    elif halt:
        entry.reason, entry.message = halt.reason, halt.message
    else:
        entry.method, entry.target = outcome
        how, deadline = METHODS_IN_WORDS[outcome.method].format(target=outcome.target), decision.deadline
        entry.deadline = None if deadline is None else timestamp(deadline)
        if not decision.is_warned:
            entry.action, entry.message = "Warn", f"Its owner gets a warning. If it stays idle, it is stopped {how}."
        elif deadline is None:
            entry.action, entry.message = "Wait", "Its owner was warned, but the rest of its gang must be warned too."
        elif deadline > job.now:
            entry.action, entry.message = "Wait", f"If it stays idle until {entry.deadline}, it is stopped {how}."
        else:
            entry.action, entry.message = "Stop", f"It has stayed idle since its warning, and is stopped {how}."
    return entry
