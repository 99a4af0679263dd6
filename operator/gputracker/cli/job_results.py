"""What `pending` and `fit` print."""

import re
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from gputracker.cli.clusters import INCOMPLETE, Clusters
from gputracker.cli.options import View
from gputracker.cli.result import Cell, Result
from gputracker.cli.sources import NotHereError, Source
from gputracker.cli.text import age
from gputracker.cluster.dumps.manifests import Manifest
from gputracker.ledger.phrases import listed, sentences
from gputracker.ledger.pools import rounded
from gputracker.ledger.prices import is_model
from gputracker.resources import kinds
from gputracker.resources.conditions import some
from gputracker.scheduling.doubts import Doubt
from gputracker.scheduling.fit import Fit, fit
from gputracker.scheduling.waiting.gaps import unseen_waits
from gputracker.scheduling.waiting.pending import pending
from gputracker.scheduling.waiting.rows import Waiting, by_job
from gputracker.scheduling.whole_cards import fit_whole_cards

_CSV = ("namespace", "name", "reason", "message", "kind", "workload", "gpus", "since", "queue", "ahead", "freeAt")
_BEST_FIRST = ("yes", "unknown", "no")

# A manifest; or the number of whole cards, that of replicas, and a namespace.
_Asked = Manifest | tuple[int, int, str]


def pending_result(source: Source, namespace: str | None, name: str | None, view: View) -> Result:
    ledger, now = source.ledger, source.now()
    namespace = namespace or source.loaded.only_namespace
    dump_time = source.loaded.dump_time
    may_be_later = dump_time is not None and not dump_time.has_heartbeat
    found = [one for one in pending(ledger, now, may_be_later=may_be_later) if namespace in (None, one.namespace)]
    if name:
        found = [
            one for one in found if name in _names(one.name, one.kind) | _names(one.workload.name, one.workload.kind)
        ]
    notes = [*source.notes, *unseen_waits(ledger, namespace or "")]
    if any(waiting.since for waiting in found):
        notes += source.counted_until("Waits")
    if not view.is_table:
        entries = [one.to_json() for one in found]
        columns = [re.sub("[A-Z]", r" \g<0>", key) for key in _CSV]
        return Result(lambda: entries, columns, [[entry[key] for key in _CSV] for entry in entries], notes=notes)
    jobs = sorted(by_job(found), key=lambda one: (one.since or now, one.namespace, one.name))
    columns = ["NAMESPACE", "JOB", "GPUS", "WAITED", "QUEUE", "AHEAD", "REASON", "MESSAGE"]
    empty = "" if jobs else _not_waiting(source, namespace, name)
    rows = [_job_row(one, now) for one in jobs]
    return Result(lambda: [one.to_json() for one in jobs], columns, rows, empty, notes, ends_in_prose=True)


def _names(name: str, kind: str) -> set[str]:
    return {name, f"{kind.lower()}/{name}"}


def _job_row(one: Waiting, now: float) -> list[Any]:
    cards = None if one.gpus is None else rounded(one.gpus)
    waited = age(now - one.since) if one.since and one.since <= now else None
    return [one.namespace, str(one.workload), cards, waited, one.queue, one.ahead, one.reason, one.message]


def _not_waiting(source: Source, namespace: str | None, name: str | None) -> str:
    """Tells a job that has started from a name that is mistyped."""
    if source.loaded.from_dump and kinds.POD in source.loaded.missing:
        return "It is unknown whether a pod is waiting: the dump has no pods."
    if not name:
        return "No GPU job is waiting."
    ledger = source.ledger
    pods = (one.pod for account in ledger.accounts.values() for one in account.holdings)
    for pod in (pod for pod in pods if namespace in (None, pod.namespace)):
        workload = pod.workload
        if name in _names(pod.name, "Pod") | _names(workload.name, workload.kind):
            return f"{pod.namespace}/{workload} is not waiting: its pod {pod.name} holds cards on {pod.node}."
    return f"Nothing named {name} waits for cards or holds any{f' in {namespace}' if namespace else ''}."


def fit_result(clusters: Clusters, asked: Callable[[Source], _Asked], model: str | None, *, strict: bool) -> Result:
    answers = clusters.each(lambda source: _fit_in(source.with_some_holdings(), asked(source), model))
    best_first = sorted(answers.items(), key=lambda one: (not one[1][1].fits, _BEST_FIRST.index(one[1][1].verdict)))
    result, best = best_first[0][1]
    # A cluster that could not be read may have room.
    verdict = "unknown" if clusters.missed and not best.fits else best.verdict
    if clusters.several:
        data = {
            "fits": best.fits,
            "verdict": verdict,
            "clustersThatFit": [name for name, (_, one) in best_first if one.fits],
            "clusters": [{"cluster": name} | _camel(asdict(one)) for name, (_, one) in best_first],
        }
        rows = [_cluster_row(name, one) for name, (_, one) in best_first]
        notes = clusters.merged({name: one.notes for name, (one, _) in answers.items()})
        columns = ("CLUSTER", "VERDICT", "FITS", "NODES", "WHY")
        result = Result(lambda: data, columns, rows, notes=notes, ends_in_prose=True, items_at="clusters")
    unsure = verdict == "unknown" and (strict or (clusters.missed and not best.fits))
    return replace(clusters.completed(result), status=INCOMPLETE if unsure else 0 if best.fits else 1)


def _cluster_row(name: str, found: Fit) -> list[Cell]:
    unjudged = f"Not judged: {'; '.join(found.not_judged)}." if found.verdict == "unknown" else ""
    why = sentences(found.message, *found.warnings, unjudged)
    return [name, found.verdict, "yes" if found.fits else "no", listed(found.nodes), why]


def _fit_in(source: Source, asked: _Asked, model: str | None) -> tuple[Result, Fit]:
    ledger = source.ledger
    if model and not any(is_model(model, card) for account in ledger.accounts.values() for card in account.cards):
        models = sorted({account.model for account in ledger.accounts.values() if account.model})
        raise NotHereError(f"--model: no node has {model}; there are {some(models) or 'no known models'}")
    narrowed = source.of_model(model)
    among, notes = narrowed.ledger.accounts, [*narrowed.notes, *narrowed.unknown_faults()]
    if isinstance(asked, Manifest):
        doubts = [Doubt(f"{name}, of a kind that is not read") for name in asked.unread]
        found = fit(
            replace(ledger, tables=ledger.tables.with_new(asked.tables)), asked.jobs, among if model else None, doubts
        )
        notes = notes + [f"These start no pod: {', '.join(asked.podless)}."] * bool(asked.podless)
    else:
        found = fit_whole_cards(ledger, *asked, among)
    blockers = found.in_the_way
    facts = {
        "verdict": found.verdict,
        "fits": "yes" if found.fits else "no",
        "why": found.message,
        "warning": " ".join(found.warnings),
        "nodes": some(found.nodes),
        "queue": found.queue,
        "quota": {True: "allows it", False: "does not allow it", None: ""}[found.quota_allows],
        "in the way": f"{some(blockers.pods)}, on {blockers.node}" if blockers else "",
        "not judged": "; ".join(found.not_judged),
    }
    rows = [[*fact] for fact in facts.items() if fact[1]]
    return Result(lambda: _camel(asdict(found)), ("QUESTION", "ANSWER"), rows, notes=notes, items_at=None), found


def _camel(value: object) -> Any:
    if isinstance(value, dict):
        return {re.sub("_(.)", lambda letter: letter[1].upper(), key): _camel(one) for key, one in value.items()}
    return [_camel(one) for one in value] if isinstance(value, list) else value
