"""The commands that read a cluster as it is now. They need no operator and no CRD."""

import enum
import functools
import io
from typing import TYPE_CHECKING, Annotated

import typer

from gputracker.cli import options as o
from gputracker.cli.flag_groups import printed, with_clusters, with_prometheus
from gputracker.cli.options import View, Where, flag, tidy
from gputracker.cli.result import Result
from gputracker.ledger.errors import UserError
from gputracker.telemetry.access import PrometheusAccess

if TYPE_CHECKING:
    from gputracker.cli.sources import Source


class Grouping(enum.StrEnum):
    MODEL = "model"
    DRIVER = "driver"
    CUDA = "cuda"
    POOL = "pool"
    ZONE = "zone"


class AdviceType(enum.StrEnum):
    RESIZE = "resize"
    CONSOLIDATE = "consolidate"
    DISTRIBUTE = "distribute"


class AdviceResource(enum.StrEnum):
    CPU = "cpu"
    MEMORY = "memory"
    GPU = "gpu"


@with_clusters
@printed
def status(
    view: View,
    where: Where,
    # It has no variable: GPUTRACKER_BY may be set for `who` or `report`.
    by: Annotated[Grouping, typer.Option(help="What a row is.", case_sensitive=False)] = Grouping.MODEL,
    selector: o.SelectorFlag = None,
    model: o.ModelFlag = None,
) -> Result:
    """Cards by model, driver or pool: how many there are, are held and are free."""
    from gputracker.cli.clusters import load
    from gputracker.cli.status_result import status_result

    clusters = load(where)
    return status_result(clusters, clusters.each(lambda source: source.only(selector, model)), by, view)


@with_prometheus
@with_clusters
@printed
def nodes(
    view: View,
    where: Where,
    access: PrometheusAccess,
    names: Annotated[list[str] | None, typer.Argument(help="Only these nodes.")] = None,
    drainable: Annotated[bool, flag("drainable", "Only nodes that can be drained now with no work lost.")] = False,
    selector: o.SelectorFlag = None,
    model: o.ModelFlag = None,
) -> Result:
    """Every node that has cards; as JSON or YAML, its GPUNode. -o wide adds driver, CUDA, pool, zone and drain."""
    from gputracker.cli.clusters import load
    from gputracker.cli.nodes_result import nodes_result
    from gputracker.cluster.decode.tables import OF_DRAINS, OF_OWNERS
    from gputracker.ledger.pools import totals

    clusters = load(where, access, tables=OF_DRAINS if drainable or view.is_wide else OF_OWNERS)
    clusters.require_nodes(names)
    fleet = totals(one for source in clusters.sources.values() for one in source.ledger.accounts.values())
    return clusters.joined(
        lambda source: nodes_result(source, source.only(selector, model, names), fleet, view, drainable=drainable)
    )


@with_prometheus
@with_clusters
@printed
def who(
    view: View,
    where: Where,
    access: PrometheusAccess,
    by: Annotated[str, flag("by", "namespace, workload, pod, user or label:NAME.")] = "workload",
    namespace: o.NamespaceFlag = None,
    workload: Annotated[str | None, flag("workload", "Only this workload: NAME or KIND/NAME.")] = None,
    node: Annotated[list[str] | None, flag("node", "Only on this node. May be repeated.")] = None,
    selector: o.SelectorFlag = None,
    model: o.ModelFlag = None,
) -> Result:
    """Who holds the cards, and since when."""
    from gputracker.cli.clusters import load
    from gputracker.cli.who_result import grouping, who_result

    groups, namespace = grouping(by), tidy(namespace)
    clusters = load(where, access, scope=lambda usual: namespace or usual)
    clusters.require_nodes(node)

    def answer(source: "Source") -> Result:
        source = source.with_some_holdings().with_idleness().only(selector, model, node)
        return who_result(source, groups, namespace, tidy(workload), view)

    return clusters.joined(answer)


@with_clusters
@printed
def pending(
    view: View,
    where: Where,
    name: Annotated[str | None, typer.Argument(help="Only this job or pod: NAME or KIND/NAME.")] = None,
    namespace: o.NamespaceFlag = None,
) -> Result:
    """Why each job that wants cards waits, and what would change that."""
    from gputracker.cli.clusters import load
    from gputracker.cli.job_results import pending_result
    from gputracker.cluster.decode.tables import OF_WAITS

    namespace = tidy(namespace)
    clusters = load(where, tables=OF_WAITS, scope=lambda usual: namespace or usual)
    return clusters.joined(lambda source: pending_result(source.with_some_pods(), namespace, tidy(name), view))


@with_clusters
@printed
def fit(
    view: View,
    where: Where,
    manifest: Annotated[
        str | None, typer.Argument(help="A file of jobs, such as a Job or a JobSet; - is stdin.")
    ] = None,
    gpus: Annotated[
        int | None, flag("gpus", "In place of a manifest: this many whole cards.", min=1, max=10**6)
    ] = None,
    replicas: Annotated[int | None, flag("replicas", "Default: the manifest's, or 1.", min=1, max=2**31 - 1)] = None,
    namespace: Annotated[str | None, flag("namespace", "For a manifest that names none.", "-n")] = None,
    strict: Annotated[bool, flag("strict", "Exit 3 if the verdict is unknown.")] = False,
    model: o.ModelFlag = None,
) -> Result:
    """Whether a job could start now, and where. Exits 1 if something is known to stop it, else 0."""
    from gputracker.cli.clusters import load
    from gputracker.cli.job_results import fit_result
    from gputracker.cli.sources import opened, shown_name
    from gputracker.cluster.decode.tables import OF_MANIFESTS
    from gputracker.cluster.dumps.documents import utf8
    from gputracker.cluster.dumps.manifests import Manifest, read_manifest, with_replicas

    if (manifest is None) == (gpus is None):
        raise UserError("give either a MANIFEST or --gpus N")
    if manifest:
        with opened(manifest) as file:
            text = utf8(file, shown_name(manifest))

    @functools.cache
    def asked(usual: str) -> Manifest | tuple[int, int, str]:
        if not manifest:
            return gpus or 1, replicas or 1, tidy(namespace) or usual
        found = read_manifest(io.BytesIO(text), shown_name(manifest), tidy(namespace) or usual)
        return with_replicas(found, replicas) if replicas else found

    def scope(usual: str) -> str:
        return found.jobs[0].namespace if isinstance(found := asked(usual), Manifest) else found[2]

    # A mistake in the manifest is no cluster's.
    asked("default")
    return fit_result(
        load(where, tables=OF_MANIFESTS, scope=scope), lambda source: asked(source.namespace), model, strict=strict
    )


@with_prometheus
@with_clusters
@printed
def advise(
    view: View,
    where: Where,
    access: PrometheusAccess,
    kind: Annotated[AdviceType | None, flag("type", "Only this kind of advice.", case_sensitive=False)] = None,
    resource: Annotated[
        AdviceResource | None, flag("resource", "Only about this resource.", case_sensitive=False)
    ] = None,
    namespace: o.NamespaceFlag = None,
) -> Result:
    """What is wasted, and what to do about it. It changes nothing."""
    from gputracker.cli.advice_results import advise_result
    from gputracker.cli.clusters import load
    from gputracker.cluster.decode.tables import OF_ADVICE

    clusters = load(where, access, tables=OF_ADVICE, with_readings=False)
    return clusters.joined(lambda source: advise_result(source.with_all_pods(), view, tidy(namespace), resource, kind))


COMMANDS = (status, nodes, who, pending, fit, advise)
