"""Reads what `report`, `jobs` and `faults` need from Prometheus and the cluster, and asks each question of it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from gputracker.answers.answer import Viewer
from gputracker.answers.faults import FaultQuestion, FaultsAnswer, faults_from_gpu_nodes, faults_from_history
from gputracker.answers.filters import Filter
from gputracker.answers.history_coverage import CostAnswer
from gputracker.answers.history_filter import NodePools
from gputracker.answers.jobs import JobsQuestion
from gputracker.answers.report import ReportQuestion
from gputracker.cli.clusters import Clusters, load
from gputracker.cli.config_file import read_settings
from gputracker.cli.options import Where
from gputracker.cli.sources import ask, note_on_missing_gpu_nodes
from gputracker.history.cluster_history import ClusterHistory, cluster_histories
from gputracker.ledger.errors import UserError
from gputracker.ledger.periods import Period
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.past import read_history

_Question = TypeVar("_Question", ReportQuestion, JobsQuestion)
_Answer = TypeVar("_Answer", bound=CostAnswer)


def ask_about_costs(
    answer_of: Callable[[_Question, Viewer, list[ClusterHistory], NodePools | None, str | None], _Answer],
    question: _Question,
    period: Period,
    where: Where,
    access: PrometheusAccess,
) -> _Answer:
    config = read_settings(where.config) if where.config else None
    if not access.url:
        raise UserError("history is kept in Prometheus: give --prometheus-url the one that scrapes the operator")
    pools = _read_pools(where, question.wanted)
    period, clusters = ask(access, lambda prometheus: read_history(prometheus, period, question.query, time.time()))
    currency = config.currency if config else None
    answer = answer_of(question, Viewer(), cluster_histories(clusters, period), pools, currency)
    answer.notes += _source_notes(where, access, is_empty=not answer.covered_hours and len(clusters) == 1)
    if config and config.prices:
        answer.notes.append(
            "The prices in --config are not applied: past costs use the prices that the operator recorded at the time. "
            "To change future costs, give the prices to the operator."
        )
    return answer


def faults_in_prometheus(
    question: FaultQuestion, period: Period, where: Where, access: PrometheusAccess
) -> FaultsAnswer:
    pools = _read_pools(where, question.wanted)
    period, clusters = ask(access, lambda prometheus: read_history(prometheus, period, question.query, time.time()))
    answer = faults_from_history(question, Viewer(), clusters, period, pools)
    answer.notes += _source_notes(where, access, is_empty=not answer.covered_hours)
    if not answer.covered_hours:
        answer.notes.append("Without --prometheus-url, this command reads the faults that the GPUNodes record.")
    return answer


def faults_in_clusters(question: FaultQuestion, period: Period, clusters: Clusters) -> FaultsAnswer:
    notes = clusters.each(
        lambda source: [*source.notes, *note_on_missing_gpu_nodes(source), *source.counted_until("Open faults")]
    )
    ledgers = {
        name if clusters.several else "": (source.ledger, source.now()) for name, source in clusters.sources.items()
    }
    # For a dump, a period that ends now ends when the dump was made.
    periods = [period.up_to(int(now)) for _, now in ledgers.values()]
    period = replace(period, start=min(part.start for part in periods), end=max(part.end for part in periods))
    answer = faults_from_gpu_nodes(question, Viewer(), ledgers, period, _pools(clusters, question.wanted))
    answer.notes += clusters.merged(notes)
    return answer


def _read_pools(where: Where, wanted: Filter) -> NodePools | None:
    return _pools(load(where), wanted) if wanted.values("pool") else None


def _pools(clusters: Clusters, wanted: Filter) -> NodePools | None:
    if not wanted.values("pool"):
        return None
    if clusters.several:
        raise UserError("--pool takes its nodes from one cluster: give only one --context or --file")
    (pools,) = clusters.each(lambda source: source.loaded.cache.pools_by_node()).values()
    return pools


def _source_notes(where: Where, access: PrometheusAccess, *, is_empty: bool) -> Iterator[str]:
    if is_empty:
        yield f"Does Prometheus scrape the operator{', and does the selector match' if access.selector else ''}?"
    if where.contexts or where.all_contexts or where.dumps:
        yield "--context and --file do not choose a cluster's history in Prometheus: --prometheus-selector does."
