"""The commands that read the history."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gputracker.cli import options as o
from gputracker.cli.flag_groups import printed, with_clusters, with_filter, with_history, with_prometheus
from gputracker.cli.options import HistoryAccess, Where, flag
from gputracker.history.errors import HOW_TO_READ_HISTORY
from gputracker.ledger.errors import UserError
from gputracker.ledger.periods import PeriodText
from gputracker.presentation.result import INCOMPLETE, Result
from gputracker.presentation.view import JobsTable, ReportTable, View
from gputracker.telemetry.access import PrometheusAccess

if TYPE_CHECKING:
    from gputracker.answers.filters import Filter
    from gputracker.cli.asking import Question

_Answer = TypeVar("_Answer")


@with_filter
@with_history
@with_prometheus
@with_clusters
@printed
def report(
    view: View,
    where: Where,
    history: HistoryAccess,
    access: PrometheusAccess,
    wanted: "Filter",
    by: Annotated[
        str,
        flag(
            "by",
            "Group by namespace, job, person, queue, node, model, cluster, day, week, month or label:NAME, or several.",
        ),
    ] = "namespace",
    period: o.PeriodFlag = None,
    start: o.Start = None,
    end: o.End = None,
    timezone: o.Timezone = None,
    share: Annotated[
        bool, flag("share-unheld", "Spread the hours and cost of unallocated GPUs over the rows.")
    ] = False,
    regained: Annotated[bool, flag("regained", "Add the GPU-hours that `gputracker reclaim` has freed.")] = False,
    # These flags have no variable, because the two commands have other tables.
    table: Annotated[ReportTable | None, typer.Option(help="Show only this table.", case_sensitive=False)] = None,
    strict: o.Strict = False,
) -> Result:
    """Show the GPU-hours and cost of a period.

    A second table shows how all capacity was divided: allocated, free, unallocatable or unavailable.
    """
    from gputracker.answers.report import ReportQuestion, report
    from gputracker.presentation.further_tables import report_table
    from gputracker.presentation.history_results import report_result

    question = ReportQuestion.of(by, wanted, share=share, with_regained=regained)
    typed = PeriodText(period, start, end, timezone)
    when = typed.read(time.time())
    if history.url or access.url:
        from gputracker.cli.history_sources import ask_about_costs

        answer, completed = ask_about_costs(report, question, when, where, history, access), _from_flags(history)
    else:
        from gputracker.answers.across_clusters import joined_report
        from gputracker.cli import questions

        for_operators = questions.report(wanted, typed, by, share=share, regained=regained)
        answer, completed = _ask_operators(for_operators, where, history, joined_report, strict=strict)
    result = completed(report_table(answer, table) if table else report_result(answer, when.zone, view))
    incomplete = answer.gaps or answer.lossy or answer.exact_elsewhere or answer.undecided_gpu_hours
    return replace(result, status=INCOMPLETE) if strict and incomplete else result


@with_filter
@with_history
@with_prometheus
@with_clusters
@printed
def jobs(
    view: View,
    where: Where,
    history: HistoryAccess,
    access: PrometheusAccess,
    wanted: "Filter",
    name: Annotated[
        str | None, typer.Argument(help="Show only this job, and list its pods: NAME or KIND/NAME. * matches any text.")
    ] = None,
    table: Annotated[JobsTable | None, typer.Option(help="Show only this table.", case_sensitive=False)] = None,
    period: o.PeriodFlag = None,
    start: o.Start = None,
    end: o.End = None,
    timezone: o.Timezone = None,
    strict: o.Strict = False,
) -> Result:
    """List the GPU jobs of a period, with their outcome and cost.

    A second table lists the jobs that waited and did not start.
    """
    from gputracker.answers.jobs import JobsQuestion, past_jobs
    from gputracker.presentation.further_tables import jobs_table
    from gputracker.presentation.history_results import jobs_result

    question, typed = JobsQuestion(wanted.narrowed(name=name)), PeriodText(period, start, end, timezone)
    when = typed.read(time.time())
    if history.url or access.url:
        from gputracker.cli.history_sources import ask_about_costs

        answer, completed = ask_about_costs(past_jobs, question, when, where, history, access), _from_flags(history)
    else:
        from gputracker.answers.across_clusters import joined_jobs
        from gputracker.cli import questions

        answer, completed = _ask_operators(
            questions.jobs(question.wanted, typed), where, history, joined_jobs, strict=strict
        )
    with_namespace = not wanted.values("namespace")
    result = completed(
        jobs_table(answer, table)
        if table
        else jobs_result(answer, when.zone, view, with_namespace=with_namespace, with_pods=bool(name))
    )
    incomplete = answer.gaps or answer.lossy or answer.sampled
    return replace(result, status=INCOMPLETE) if strict and incomplete else result


@with_filter
@with_history
@with_prometheus
@with_clusters
@printed
def demand(
    view: View,
    where: Where,
    history: HistoryAccess,
    access: PrometheusAccess,
    wanted: "Filter",
    period: o.PeriodFlag = None,
    start: o.Start = None,
    end: o.End = None,
    timezone: o.Timezone = None,
    strict: o.Strict = False,
) -> Result:
    """Show whether a model had too few GPUs in a period.

    For each model: how long jobs waited and for what, how often it was full, and what idle GPUs could have covered.
    """
    from gputracker.answers.demand import DemandQuestion
    from gputracker.presentation.demand_result import demand_result

    question, typed = DemandQuestion(wanted), PeriodText(period, start, end, timezone)
    when = typed.read(time.time())
    if history.url or access.url:
        from gputracker.cli.history_sources import demand_in_history

        answer, completed = demand_in_history(question, when, where, history, access), _from_flags(history)
    else:
        from gputracker.answers.across_clusters import joined_demand
        from gputracker.cli import questions

        answer, completed = _ask_operators(
            questions.demand(wanted, typed), where, history, joined_demand, strict=strict
        )
    result = completed(demand_result(answer, when.zone, view))
    return replace(result, status=INCOMPLETE) if strict and (answer.without_waits or answer.lossy) else result


@with_filter
@with_history
@with_prometheus
@with_clusters
@printed
def faults(
    view: View,
    where: Where,
    history: HistoryAccess,
    access: PrometheusAccess,
    wanted: "Filter",
    node: Annotated[
        str | None, typer.Argument(help="Show only this node, with the details that a vendor needs to replace a card.")
    ] = None,
    by: Annotated[str | None, flag("by", "Show only the outage figures, grouped by node, card or model.")] = None,
    period: o.PeriodFlag = None,
    start: o.Start = None,
    end: o.End = None,
    timezone: o.Timezone = None,
    strict: o.Strict = False,
) -> Result:
    """List GPU faults, and the jobs that they hit.

    A second table shows which nodes keep failing.
    """
    from gputracker.answers.faults import FaultQuestion
    from gputracker.presentation.fault_results import faults_result

    question, typed = FaultQuestion.of(by, wanted.narrowed(node=node)), PeriodText(period, start, end, timezone)
    when = typed.read(time.time())
    if (history.url or access.url) and not where.dumps:
        from gputracker.cli.history_sources import faults_in_history

        answer, completed = faults_in_history(question, when, where, history, access), _from_flags(history)
    else:
        from gputracker.answers.across_clusters import joined_faults
        from gputracker.cli import questions

        answer, completed = _ask_operators(
            questions.faults(question, typed), where, history, joined_faults, access, strict=strict
        )
    of_node = bool(question.wanted.values("node"))
    result = completed(faults_result(answer, when.zone, view, of_node=of_node, only_figures=bool(by)))
    incomplete = answer.gaps or answer.lossy or answer.covered_hours is None
    return replace(result, status=INCOMPLETE) if strict and incomplete else result


def _from_flags(history: HistoryAccess) -> Callable[[Result], Result]:
    return partial(replace, source="the database of --history" if history.url else "the Prometheus of --prometheus-url")


def _ask_operators(
    question: "Question[_Answer]",
    where: Where,
    history: HistoryAccess,
    join: Callable[[Mapping[str, _Answer]], _Answer],
    access: PrometheusAccess | None = None,
    *,
    strict: bool,
) -> tuple[_Answer, Callable[[Result], Result]]:
    """Returns the answer for all clusters together, and a function that adds to a result where it is from."""
    from gputracker.cli.asking import ask_clusters

    if history.cluster and not where.dumps:
        raise UserError("--cluster-name needs --history. To ask another cluster's operator, use --context")
    if not question.directly and (reason := "--file is set" if where.dumps else where.reason_to_skip_operator(None)):
        raise UserError(f"{reason}, so no operator is asked. {HOW_TO_READ_HISTORY}")
    replies = ask_clusters(question, where, access)
    # A bill of all namespaces must not pass --strict with only the one that the user may see.
    has_one_namespace = any(reply.only_namespace for reply in replies.by_cluster.values())
    is_narrowed = has_one_namespace and not question.wanted.values("namespace")

    def completed(result: Result) -> Result:
        return replies.completed(replace(result, status=INCOMPLETE) if strict and is_narrowed else result)

    replies.notes += replies.merged({name: reply.notes for name, reply in replies.by_cluster.items()})
    return join(replies.answers) if replies.several else next(iter(replies.answers.values())), completed


COMMANDS = (report, jobs, demand, faults)
