"""The commands that read the past, from Prometheus."""

import time
from dataclasses import replace
from typing import Annotated

import typer

from gputracker.cli import options as o
from gputracker.cli.flag_groups import printed, with_clusters, with_prometheus
from gputracker.cli.options import View, Where, flag, tidy
from gputracker.cli.result import Result
from gputracker.telemetry.access import PrometheusAccess


@with_prometheus
@printed
def report(
    view: View,
    access: PrometheusAccess,
    by: Annotated[
        str,
        flag(
            "by", "namespace, workload, user, queue, node, model, cluster, day or label:NAME; or several, as user,day."
        ),
    ] = "namespace",
    period: o.PeriodFlag = None,
    start: o.Start = None,
    end: o.End = None,
    timezone: o.Timezone = None,
    share: Annotated[bool, flag("share-unheld", "Share what nobody held among those who did.")] = False,
    strict: o.Strict = False,
    namespace: o.NamespaceFlag = None,
    config: o.Config = None,
) -> Result:
    """GPU-hours and cost over a period, and their balance with what the nodes had."""
    from gputracker.cli.book_results import report_result, strictly
    from gputracker.cli.config_file import read_settings
    from gputracker.history.report import Question
    from gputracker.ledger.periods import read_period

    question, when = Question.of(by, share=share), read_period(period, start, end, timezone, time.time())
    result = report_result(access, when, question, tidy(namespace), read_settings(config) if config else None, view)
    return strictly(result) if strict else result


@with_prometheus
@printed
def jobs(
    view: View,
    access: PrometheusAccess,
    name: Annotated[
        str | None, typer.Argument(help="Only this job, with its pods: NAME or KIND/NAME; * is any text.")
    ] = None,
    user: Annotated[str | None, flag("user", "Only this person's.", "-u")] = None,
    period: o.PeriodFlag = None,
    start: o.Start = None,
    end: o.End = None,
    timezone: o.Timezone = None,
    strict: o.Strict = False,
    namespace: o.NamespaceFlag = None,
    config: o.Config = None,
) -> Result:
    """Each job that held cards, running or gone: its wait, its end, its use and its cost."""
    from gputracker.cli.book_results import jobs_result, strictly
    from gputracker.cli.config_file import read_settings
    from gputracker.history.jobs import Filter
    from gputracker.ledger.periods import read_period

    when = read_period(period, start, end, timezone, time.time())
    settings = read_settings(config) if config else None
    result = jobs_result(access, when, Filter(name, user, tidy(namespace)), settings, view)
    return strictly(result) if strict else result


@with_prometheus
@with_clusters
@printed
def faults(
    view: View,
    where: Where,
    access: PrometheusAccess,
    node: Annotated[str | None, typer.Argument(help="Only this node, with what a vendor asks for in a return.")] = None,
    by: Annotated[str | None, flag("by", "Only the figures, by node, card or model.")] = None,
    period: o.PeriodFlag = None,
    start: o.Start = None,
    end: o.End = None,
    timezone: o.Timezone = None,
    strict: o.Strict = False,
) -> Result:
    """What is broken and what was, who was hit, and which nodes keep failing."""
    from gputracker.cli.book_results import strictly
    from gputracker.cli.clusters import Clusters, load
    from gputracker.cli.fault_results import faults_result
    from gputracker.cli.sources import ask, without_memory
    from gputracker.history.faults import FaultQuestion, recorded_faults, told_faults
    from gputracker.ledger.periods import read_period
    from gputracker.telemetry.past import FAULTS, read_past

    question, when = FaultQuestion.of(by, node), read_period(period, start, end, timezone, time.time())
    if access.url and not where.dumps:
        clusters = Clusters(several=False)
        when, pasts = ask(access, lambda prometheus: read_past(prometheus, when, FAULTS, time.time()))
        found = told_faults(pasts, when, question)
        if not found["covered_hours"]:
            found["notes"].append("Does Prometheus scrape the operator? Without its address, the GPUNodes are read.")
        if where.contexts or where.all_contexts:
            found["notes"].append("This is all that Prometheus has, whatever the context: see --prometheus-selector.")
    else:
        clusters = load(where, access)
        notes = clusters.each(
            lambda source: [*source.notes, *without_memory(source), *source.counted_until("Open faults")]
        )
        when = read_period(period, start, end, timezone, time.time())
        snapshots = {
            name if clusters.several else "": (source.ledger, source.now()) for name, source in clusters.sources.items()
        }
        # A period that ends now ends, for a dump, when the dump was made.
        periods = [when.up_to(int(now)) for _, now in snapshots.values()]
        when = replace(when, start=min(own.start for own in periods), end=max(own.end for own in periods))
        found = recorded_faults(snapshots, when, question)
        found["notes"] += clusters.merged(notes)
    result = faults_result(found, when.zone, view, of_node=bool(question.node), only_rows=bool(by))
    return clusters.completed(strictly(result) if strict else result)


COMMANDS = (report, jobs, faults)
