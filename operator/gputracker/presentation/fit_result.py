"""What `fit` prints."""

from dataclasses import replace

from gputracker.answers.fit import FitAnswer
from gputracker.ledger.phrases import listed, sentences
from gputracker.presentation.replies import Replies
from gputracker.presentation.result import INCOMPLETE, Cell, Result, camel_keys
from gputracker.presentation.view import View
from gputracker.resources.conditions import some
from gputracker.scheduling.doubts import VERDICTS_BEST_FIRST
from gputracker.scheduling.fit import Fit


def fit_result(clusters: Replies[FitAnswer], view: View, *, strict: bool) -> Result:
    fits = {name: answer.fit for name, answer in clusters.answers.items()}
    fits = dict(sorted(fits.items(), key=lambda pair: (not pair[1].fits, VERDICTS_BEST_FIRST.index(pair[1].verdict))))
    best = next(iter(fits.values()))
    # A cluster that could not be read may have room.
    may_fit_elsewhere = bool(clusters.missed) and not best.fits
    verdict = "unknown" if may_fit_elsewhere else best.verdict
    notes = clusters.merged({name: [*reply.notes, *reply.answer.notes] for name, reply in clusters.by_cluster.items()})
    if clusters.several:
        data = {
            "fits": best.fits,
            "verdict": verdict,
            "clustersThatFit": [name for name, fit in fits.items() if fit.fits],
            "clusters": [{"cluster": name} | camel_keys(fit) for name, fit in fits.items()],
        }
        cells = [
            {"cluster": name, "nodes": listed(fit.nodes), "why": _in_full(fit)} | _verdict(fit, view)
            for name, fit in fits.items()
        ]
        columns = ["cluster", *_verdict(best, view), "nodes", "why"]
        rows: list[list[Cell]] = [[row[name] for name in columns] for row in cells]
        result = Result(lambda: data, [name.upper() for name in columns], rows, notes=notes, items_at="clusters")
    else:
        result = Result(
            lambda: camel_keys(best), ("QUESTION", "ANSWER"), _facts(best, view), notes=notes, items_at=None
        )
    is_incomplete = may_fit_elsewhere or (strict and verdict == "unknown")
    return replace(clusters.completed(result), status=INCOMPLETE if is_incomplete else 0 if best.fits else 1)


def _verdict(fit: Fit, view: View) -> dict[str, str]:
    """Returns the verdict's cells: one for a table, and `verdict` and `fits` for CSV."""
    if not view.is_table:
        return {"verdict": fit.verdict, "fits": "yes" if fit.fits else "no"}
    if fit.verdict == "unknown":
        return {"verdict": "unknown: no obstacle found" if fit.fits else "unknown: an obstacle found"}
    return {"verdict": fit.verdict}


def _in_full(fit: Fit) -> str:
    not_checked = f"Not checked: {'; '.join(fit.not_judged)}." if fit.verdict == "unknown" else ""
    return sentences(fit.message, *fit.warnings, not_checked)


def _facts(fit: Fit, view: View) -> list[list[Cell]]:
    blockers, place = fit.in_the_way, fit.place
    pods_in_the_way = f"{some(blockers.pods)}, on {blockers.node or 'one node'}" if blockers else ""
    facts = _verdict(fit, view) | {
        "why": fit.message,
        "warning": " ".join(fit.warnings),
        "place": place.name if place else None,
        "nodes": some(fit.nodes),
        "queue": fit.queue,
        "quota": {True: "allows it", False: "does not allow it", None: ""}[fit.quota_allows],
        "in the way": some(list(map(str, place.jobs_in_the_way)))
        if place and place.jobs_in_the_way
        else pods_in_the_way,
        "free at": place.free_at if place else None,
        "not checked" if view.is_table else "not judged": "; ".join(fit.not_judged),
    }
    return [[question, answer] for question, answer in facts.items() if answer]
