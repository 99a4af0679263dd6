"""The commands that read a cluster as it is now. They ask its operator, and work without one too."""

import enum
import functools
import io
from typing import TYPE_CHECKING, Annotated

import typer

from gputracker.cli import options as o
from gputracker.cli.flag_groups import printed, with_clusters, with_filter, with_prometheus
from gputracker.cli.options import Where, flag, tidy
from gputracker.ledger.errors import UserError
from gputracker.presentation.result import Result
from gputracker.presentation.view import Format, View
from gputracker.telemetry.access import PrometheusAccess

if TYPE_CHECKING:
    from gputracker.answers.filters import Filter


class AdviceTypeFlag(enum.StrEnum):
    RESIZE = "resize"
    CONSOLIDATE = "consolidate"
    DISTRIBUTE = "distribute"


class AdviceResource(enum.StrEnum):
    CPU = "cpu"
    MEMORY = "memory"
    GPU = "gpu"


@with_filter
@with_prometheus
@with_clusters
@printed
def status(
    view: View,
    where: Where,
    access: PrometheusAccess,
    wanted: "Filter",
    # This flag has no variable, because GPUTRACKER_BY may be set for `who` or `report`.
    by: Annotated[
        str, typer.Option(help="model, driver, cuda, pool, a place such as zone, block, rack or clique, or label:KEY.")
    ] = "model",
    selector: o.SelectorFlag = None,
) -> Result:
    """Show how many GPUs are allocated, free and unhealthy."""
    from gputracker.answers.status import StatusQuestion
    from gputracker.cli import questions
    from gputracker.cli.asking import ask_clusters
    from gputracker.presentation.status_result import status_result

    question = StatusQuestion.of(by, wanted.narrowed(selector))
    return status_result(ask_clusters(questions.status(question), where, access), question, view)


@with_filter
@with_prometheus
@with_clusters
@printed
def nodes(
    view: View,
    where: Where,
    access: PrometheusAccess,
    wanted: "Filter",
    names: Annotated[list[str] | None, typer.Argument(help="Only these nodes.")] = None,
    drainable: Annotated[bool, flag("drainable", "Only nodes that can be drained now with no work lost.")] = False,
    selector: o.SelectorFlag = None,
) -> Result:
    """List the nodes that have GPUs.

    -o wide adds the driver, the pool, the zone and whether the node can be drained. JSON and YAML are GPUNode objects.
    """
    from gputracker.answers.nodes import NodesQuestion
    from gputracker.cli import questions
    from gputracker.cli.asking import ask_clusters
    from gputracker.presentation.nodes_result import nodes_result

    with_objects = view.output in (Format.JSON, Format.YAML) or bool(view.sort_by)
    question = NodesQuestion(wanted.narrowed(selector, node=names), view.is_wide, drainable, with_objects)
    return ask_clusters(questions.nodes(question), where, access).joined(
        lambda reply: nodes_result(reply, question, view)
    )


@with_filter
@with_prometheus
@with_clusters
@printed
def who(
    view: View,
    where: Where,
    access: PrometheusAccess,
    wanted: "Filter",
    by: Annotated[str, flag("by", "Group by namespace, job, pod, person or label:NAME.")] = "job",
    idle: Annotated[bool, flag("idle", "Only holders of idle GPUs, those that have wasted the most first.")] = False,
    selector: o.SelectorFlag = None,
) -> Result:
    """Show who holds the GPUs, since when, and which jobs are idle or may be stalled."""
    from gputracker.answers.who import WhoQuestion
    from gputracker.cli import questions
    from gputracker.cli.asking import ask_clusters
    from gputracker.presentation.who_result import who_result

    question = WhoQuestion.of(by, wanted.narrowed(selector), only_idle=idle)
    return ask_clusters(questions.who(question, by), where, access).joined(
        lambda reply: who_result(reply, question, view)
    )


@with_filter
@with_clusters
@printed
def pending(
    view: View,
    where: Where,
    wanted: "Filter",
    name: Annotated[str | None, typer.Argument(help="Only this job or pod: NAME or KIND/NAME.")] = None,
) -> Result:
    """Explain why each GPU job is waiting."""
    from gputracker.cli import questions
    from gputracker.cli.asking import ask_clusters
    from gputracker.presentation.pending_result import pending_result

    replies = ask_clusters(questions.pending(wanted.narrowed(name=name)), where)
    return replies.joined(lambda reply: pending_result(reply, view))


@with_clusters
@printed
def fit(
    view: View,
    where: Where,
    manifest: Annotated[
        str | None, typer.Argument(help="A file of jobs, such as a Job or a JobSet; - is stdin.")
    ] = None,
    gpus: Annotated[
        int | None, flag("gpus", "Check a pod with this many GPUs, in place of a manifest.", min=1, max=10**6)
    ] = None,
    replicas: Annotated[
        int | None, flag("replicas", "The number of pods. Default: as in the manifest, or 1.", min=1, max=2**31 - 1)
    ] = None,
    namespace: Annotated[str | None, flag("namespace", "The job's namespace, unless it names one.", "-n")] = None,
    strict: Annotated[bool, flag("strict", "Exit 3 if the verdict is unknown.")] = False,
    model: Annotated[str | None, flag("model", "Use only nodes with this GPU model, such as A100.")] = None,
    pool: Annotated[str | None, flag("pool", "Use only the nodes of this GPUTracker.")] = None,
    within: Annotated[
        str | None, flag("within", "All GPU pods must be in one place: zone, block, rack, clique or a label's key.")
    ] = None,
) -> Result:
    """Check whether a job could start now, and on which nodes.

    The exit status is 1 if an obstacle is found, and otherwise 0.
    """
    from gputracker.answers.filters import Filter
    from gputracker.answers.fit import FitQuestion, WholeCards
    from gputracker.cli import questions
    from gputracker.cli.asking import ask_clusters
    from gputracker.cli.sources import opened, shown_name
    from gputracker.cluster.dumps.documents import utf8
    from gputracker.cluster.dumps.manifests import Manifest, read_manifest, with_replicas
    from gputracker.presentation.fit_result import fit_result

    if (manifest is None) == (gpus is None):
        raise UserError("give either a MANIFEST or --gpus N")
    if manifest:
        with opened(manifest) as file:
            text = utf8(file, shown_name(manifest))

    @functools.cache
    def job_in(usual_namespace: str) -> Manifest | WholeCards:
        if not manifest:
            return WholeCards(gpus or 1, replicas or 1, tidy(namespace) or usual_namespace)
        jobs = read_manifest(io.BytesIO(text), shown_name(manifest), tidy(namespace) or usual_namespace)
        return with_replicas(jobs, replicas) if replicas else jobs

    # The manifest is read first, so that a mistake in it is not reported as the error of a cluster.
    job_in("default")
    wanted = Filter.of(model=model, pool=pool)
    level = (within or "").strip() or None
    question = questions.fit(lambda namespace: FitQuestion(job_in(namespace), wanted, level), wanted, replicas)
    return fit_result(ask_clusters(question, where), view, strict=strict)


@with_filter
@with_prometheus
@with_clusters
@printed
def advise(
    view: View,
    where: Where,
    access: PrometheusAccess,
    wanted: "Filter",
    kind: Annotated[AdviceTypeFlag | None, flag("type", "Only this kind of advice.", case_sensitive=False)] = None,
    resource: Annotated[
        AdviceResource | None, flag("resource", "Only advice about this resource.", case_sensitive=False)
    ] = None,
) -> Result:
    """Find waste and suggest fixes. Nothing is changed."""
    from gputracker.answers.advise import AdviceQuestion
    from gputracker.cli import questions
    from gputracker.cli.asking import ask_clusters
    from gputracker.presentation.advice_result import advice_result

    question = AdviceQuestion(wanted, resource, kind)
    replies = ask_clusters(questions.advice(question), where, access)
    return replies.joined(lambda reply: advice_result(reply, question, view))


def page(
    namespace: Annotated[str | None, flag("namespace", "Your namespace, if you may not see all of them.", "-n")] = None,
    # This flag has no variable, because GPUTRACKER_PORT may be set for the agent.
    port: Annotated[int, typer.Option(help="The local port. Default: any free one.", min=0, max=65535)] = 0,
    no_browser: Annotated[bool, flag("no-browser", "Only print the link.")] = False,
    kubeconfig: o.Kubeconfig = None,
    context: o.Context = None,
    operator_url: o.OperatorUrl = None,
) -> None:
    """Open the operator's web page in your browser."""
    import asyncio

    from gputracker.cli.operator_link import link_to
    from gputracker.cli.page_server import PageServer

    link = link_to(kubeconfig, context or "", operator_url, tidy(namespace))
    server = PageServer(link, ["fleet"] if tidy(namespace) else ["fleet", "finance"])
    asyncio.run(server.run(port, open_browser=not no_browser))


COMMANDS = (status, nodes, who, pending, fit, advise, page)
