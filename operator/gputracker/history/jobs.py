"""Every job that held cards in a period: who ran it, where, for how long, to what end and at what cost."""

import fnmatch
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from gputracker.history.books import Books, Caveats
from gputracker.history.fault_history import told_history
from gputracker.history.faults import fault_json
from gputracker.history.lives import PodLife
from gputracker.history.sums import HeldHours, Json, figure
from gputracker.ledger.facts import Outcome
from gputracker.ledger.past import merged, outside
from gputracker.ledger.phrases import counted, timestamp

_RANKS = ("Running", *get_args(Outcome), "Released")
_WHEN_SAMPLED = "it has no jobs, but `report --by workload` has their hours"
# A job's first pods are made within this time, unless a queue holds it.
_PROMPT_SECONDS = 60


@dataclass(frozen=True)
class Filter:
    # NAME or KIND/NAME of a job, or the name of one of its pods; `*` stands for any text.
    name: str | None = None
    user: str | None = None
    namespace: str | None = None

    def takes(self, lives: Sequence[PodLife]) -> bool:
        workload = lives[0].fact.workload.lower()
        names = workload, workload.partition("/")[2], *(life.fact.pod for life in lives)
        pattern, user = (self.name or "").strip().lower(), (self.user or "").strip().casefold()
        named = not pattern or any(fnmatch.fnmatchcase(name, pattern) for name in names)
        return named and (not user or any(life.fact.user.casefold() == user for life in lives))


def jobs(books: Sequence[Books], wanted: Filter, configured_currency: str | None) -> Json:
    found: list[Json] = []
    runs = [[run for run in _runs(one, wanted.namespace) if wanted.takes(run)] for one in books]
    uids = {life.fact.uid for own in runs for run in own for life in run}
    caveats = Caveats(books, lambda fact: fact.uid in uids)
    for one, own in zip(books, runs, strict=True):
        held: defaultdict[str, HeldHours] = defaultdict(HeldHours)
        for _, settled in one.nodes():
            for entry in settled.entries(one.past):
                if entry.fact.uid in uids:
                    held[entry.fact.uid].merge(entry.held)
                    caveats.add(entry)
        hits: defaultdict[str, list[Json]] = defaultdict(list)
        for case in told_history(one).cases:
            for hit in case.fault.pods:
                hits[hit.uid].append(fault_json(case) | {"pod": hit.pod, "hit": "Inferred" if hit.guess else "Exact"})
        found += [
            _job(one, run, held) | {"faults": [hit for life in run for hit in hits[life.fact.uid]]} for run in own
        ]
    found.sort(key=lambda job: tuple(str(job[key]) for key in ("started", "cluster", "namespace", "workload")))
    notes = list(caveats.notes(_WHEN_SAMPLED))
    if earlier := sum(not job["whole"] for job in found):
        notes.append(
            f"{counted(earlier, 'job')} began before what is counted here: hours, load and cost are of the period."
        )
    unkept = (
        span for one in books for watch in one.spans("watched") for span in outside(one.past.watched_faults, *watch)
    )
    if found and (until := max((end for _, end in unkept), default=None)):
        notes.append(f"Faults are on record only since {timestamp(until)}.")
    currencies = books[0].currencies
    notes += currencies.notes(configured_currency)
    return caveats.to_json() | {"currency": currencies.shown(configured_currency), "jobs": found, "notes": notes}


def _runs(books: Books, namespace: str | None) -> Iterator[list[PodLife]]:
    """A workload's pods are one job if they have one controller or live at one time: a name may be used again."""
    by_workload: defaultdict[tuple[str, str], dict[int, list[PodLife]]] = defaultdict(lambda: defaultdict(list))
    start, end = books.period.start, books.period.end
    for life in books.lives:
        fact = life.fact
        if namespace in (None, fact.namespace) and fact.started < end and (life.end > start or fact.started >= start):
            by_workload[fact.namespace, fact.workload][fact.run].append(life)
    for (_, workload), runs in by_workload.items():
        joined: list[PodLife] = []
        reach = 0
        for run in sorted(runs.values(), key=lambda run: min(life.fact.created for life in run)):
            apart = workload.startswith(("CronJob/", "Pod/")) or min(life.fact.created for life in run) >= reach
            if joined and apart:
                yield joined
                joined = []
            joined += run
            reach = max(reach, *(life.end for life in run))
        yield joined


def _job(books: Books, lives: list[PodLife], held: dict[str, HeldHours]) -> Json:
    lives.sort(key=lambda life: (life.fact.started, life.fact.pod))
    period, first, total = books.period, lives[0].fact, HeldHours()
    for life in lives:
        total.merge(held[life.fact.uid])
    pods = [_pod(books, life, held[life.fact.uid]) for life in lives]
    # Pods that had ended before the last one started were tried again.
    last_try = [pod for pod, life in zip(pods, lives, strict=True) if life.end > lives[-1].fact.started] or pods[-1:]
    worst = min(last_try, key=lambda pod: _RANKS.index(pod["outcome"]) if pod["outcome"] in _RANKS else 1)
    submitted = min(life.fact.submitted for life in lives)
    known_from = max(period.start, books.past.watched[0][0] if books.past.watched else 0)
    # Such a job either waited in a queue or had earlier pods, which are not seen from here.
    may_be_later = submitted < min(known_from, first.created - _PROMPT_SECONDS)
    held_spans = merged((life.fact.started, min(life.end, period.end)) for life in lives)
    peaks = [books.past.peak_bytes[life.fact.uid] for life in lives if life.fact.uid in books.past.peak_bytes]
    counted_from = max([period.start, *(end for start, end in books.spans("sampled") if start < held_spans[-1][1])])
    return {
        "cluster": books.past.cluster or None,
        "namespace": first.namespace,
        "workload": first.workload,
        "user": next((life.fact.user for life in lives if life.fact.user), None),
        "queue": next((life.fact.queue for life in lives if life.fact.queue), None),
        "outcome": worst["outcome"],
        "exit_code": worst["exit_code"],
        "submitted": timestamp(submitted),
        "started": timestamp(first.started),
        "ended": None if worst["outcome"] in ("Running", "Unknown") else timestamp(held_spans[-1][1]),
        "waited_seconds": None if may_be_later else first.started - submitted,
        "ran_seconds": int(sum(end - start for start, end in held_spans)),
        "gpus": figure(_most_at_once(lives)),
        "models": sorted({life.fact.model for life in lives}),
        "nodes": sorted({life.fact.node for life in lives}),
        **_use(total, max(peaks, default=None)),
        "unpriced_gpu_hours": figure(max(0.0, total.hours - total.priced)),
        "whole": first.started >= counted_from,
        "pods": pods,
    }


def _pod(books: Books, life: PodLife, held: HeldHours) -> Json:
    fact = life.fact
    outcome = "Running" if life.end > books.period.end else life.outcome
    return {
        "name": fact.pod,
        "uid": fact.uid,
        "node": fact.node,
        "cards": [int(index) for index in fact.cards.rstrip("?").split(",") if index.isdecimal()],
        "attribution": "Inferred" if fact.cards.endswith("?") else "Exact",
        "gpus": figure(fact.gpus),
        "started": timestamp(fact.started),
        "ended": None if outcome in ("Running", "Unknown") else timestamp(life.end),
        "outcome": outcome,
        "exit_code": None if outcome == "Running" else fact.exit_code,
        **_use(held, books.past.peak_bytes.get(fact.uid)),
    }


def _use(held: HeldHours, peak: float | None) -> Json:
    return {
        "gpu_hours": figure(held.hours),
        "mean_load": round(held.used / held.measured, 4) if held.measured else None,
        "peak_memory_bytes": None if peak is None else int(peak),
        "cost": held.known_cost,
    }


def _most_at_once(lives: Sequence[PodLife]) -> float:
    changes = sorted(
        change
        for life in lives
        for spell in life.spells
        for change in ((spell.start, spell.fact.gpus), (spell.end, -spell.fact.gpus))
    )
    return max(itertools.accumulate(change for _, change in changes), default=lives[0].fact.gpus)
