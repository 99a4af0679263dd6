"""Whether a job could start now, and on which nodes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from gputracker.answers.filters import Filter
from gputracker.answers.selection import select_nodes, selection_notes, unknown_value_notes
from gputracker.answers.snapshot import Snapshot
from gputracker.cluster.dumps.manifests import Manifest
from gputracker.ledger.errors import UserError
from gputracker.scheduling.doubts import Doubt
from gputracker.scheduling.fit import Fit, fit
from gputracker.scheduling.whole_cards import fit_whole_cards


class NotInClusterError(UserError):
    """The model or pool that was asked about is not in this cluster. Another cluster may have it."""


class WholeCards(NamedTuple):
    """A job without a manifest: `replicas` pods, each with `gpus` whole cards."""

    gpus: int
    replicas: int
    namespace: str


@dataclass(frozen=True, slots=True)
class FitQuestion:
    job: Manifest | WholeCards
    # The job's GPU pods may use only the nodes that match.
    wanted: Filter


class FitAnswer(NamedTuple):
    fit: Fit
    notes: list[str]


def answer_fit(question: FitQuestion, snapshot: Snapshot) -> FitAnswer:
    ledger, job, wanted = snapshot.ledger, question.job, question.wanted
    if unknown := unknown_value_notes(snapshot, wanted):
        raise NotInClusterError(" ".join(unknown).removesuffix("."))
    nodes, notes = [account.node.name for account in select_nodes(snapshot, wanted)], selection_notes(snapshot, wanted)
    if isinstance(job, WholeCards):
        notes.append("The pod is assumed to ask for no CPU or memory. To check those too, pass a manifest.")
        return FitAnswer(fit_whole_cards(ledger, *job, nodes), notes)
    if job.podless:
        notes.append(f"These objects start no pod: {', '.join(job.podless)}.")
    doubts = [Doubt(f"{name}, of a kind that is not read") for name in job.unread]
    with_manifest = replace(ledger, tables=ledger.tables.with_new(job.tables))
    return FitAnswer(fit(with_manifest, job.jobs, nodes if wanted else None, doubts), notes)
