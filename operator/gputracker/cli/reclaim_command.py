"""The one command that changes a cluster."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from gputracker.advice import reclaim_defaults
from gputracker.cli.flag_groups import empty_filters, printed, with_clusters, with_filter, with_prometheus
from gputracker.cli.options import Where, flag
from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.errors import UserError
from gputracker.presentation.result import Result
from gputracker.presentation.view import View
from gputracker.telemetry.access import PrometheusAccess

if TYPE_CHECKING:
    from gputracker.answers.filters import Filter

# Readings are searched for seven days, so a job could not be seen to stay idle for much longer.
_LONGEST_GRACE_SECONDS = 5 * 86400


@with_filter
@with_prometheus
@with_clusters
@printed
def reclaim(
    context: typer.Context,
    view: View,
    where: Where,
    access: PrometheusAccess,
    wanted: "Filter",
    # This flag has no variable, so that nothing is ever stopped unless the command line says so.
    yes: Annotated[bool, typer.Option("--yes", help="Warn and stop the jobs. Without it, nothing changes.")] = False,
    grace: Annotated[str, flag("grace", "How long a job may stay idle after its warning.")] = reclaim_defaults.GRACE,
    limit: Annotated[int, flag("limit", "Stop at most this many jobs.", min=0)] = reclaim_defaults.LIMIT,
    most_idle_percent: Annotated[
        int,
        flag("max-idle-percent", "Do nothing if over this percentage of the allocated GPUs look idle.", min=0, max=100),
    ] = reclaim_defaults.MOST_IDLE_PERCENT,
) -> Result:
    """Stop idle jobs in the namespaces that have opted in. Without --yes, only show what would be done.

    A first run warns a job's owner. A later one stops the job, if it has stayed idle for the grace period.
    """
    from gputracker.answers.reclaim import ReclaimQuestion
    from gputracker.cli import questions
    from gputracker.cli.asking import ask_clusters
    from gputracker.cli.reclaiming import reclaim_jobs
    from gputracker.cli.sorting import sorted_by
    from gputracker.presentation.reclaim_result import reclaim_result

    grace_seconds = duration_seconds(grace)
    if grace_seconds is None or grace_seconds > _LONGEST_GRACE_SECONDS:
        raise UserError(f"--grace must be a length of time from 1s to 5d, such as 90m or 2h, not {grace!r}")
    if yes and (where.dumps or where.all_contexts or len(where.contexts) > 1 or view.watch):
        raise UserError("--yes acts once, on one cluster: it does not go with --file, --watch or several contexts")
    if yes and where.own_namespace:
        raise UserError("with --yes, give --namespace or --all-namespaces, but not both")
    if yes and (empty := empty_filters(context)):
        raise UserError(f"--{empty[0]} is empty, so it would narrow nothing: give it a value, or leave it out")
    ask = partial(ask_clusters, questions.reclaim(ReclaimQuestion(wanted, limit, most_idle_percent)), where, access)
    replies = ask()
    result = partial(replies.joined, lambda reply: reclaim_result(reply, view, has_acted=yes))
    if yes:
        if view.sort_by:  # A mistake in it must show now, or its error would hide what was stopped.
            sorted_by(result(), view.sort_by)
        ((name, plan),) = replies.answers.items()
        reclaim_jobs(plan, lambda: ask().answers[name], where.links[name].client, grace_seconds, limit)
    return result()
