"""Answers a question without the operator: from the objects of each cluster, or from dumps."""

import asyncio
import contextlib
import gc
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

from gputracker.answers.answer import NotInClusterError
from gputracker.cache.cache import Cache
from gputracker.cache.loading import Loaded, Progress, load_live, load_objects
from gputracker.cli.config_file import read_settings
from gputracker.cli.dump_groups import Dumps, by_cluster
from gputracker.cli.options import Where
from gputracker.cli.progress import progress_bar
from gputracker.cli.sources import Source, source_of
from gputracker.clock import Clock
from gputracker.cluster.client import ApiError, Client
from gputracker.cluster.decode.tables import OF_OWNERS, TableKind
from gputracker.cluster.dumps.dump_time import DumpTime
from gputracker.ledger.errors import UserError
from gputracker.ledger.settings import Settings
from gputracker.presentation.replies import Replies, Reply
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.promql import literal

_Answer = TypeVar("_Answer")
_Loads = dict[str, tuple[Loaded, str]]


@dataclass(frozen=True)
class DirectReading(Generic[_Answer]):
    """What has to be read for a question, and how it is then answered."""

    answer: Callable[[Source], Reply[_Answer]]
    tables: Sequence[TableKind] = OF_OWNERS
    # Whether --prometheus-url is used.
    uses_prometheus: bool = True


def answer_directly(
    reading: DirectReading[_Answer],
    scope: Callable[[str], str],
    named_nodes: Sequence[str],
    where: Where,
    access: PrometheusAccess | None,
    clients: Mapping[str, Client],
    replies: Replies[_Answer],
) -> None:
    """Adds to `replies` the answer from each dump, or from the cluster of each of `clients`."""
    gc.disable()  # Nearly all that is made here is kept until the answer has been printed.
    settings, access = read_settings(where.config), access if reading.uses_prometheus else None
    with progress_bar() as progress, contextlib.ExitStack() as stack:
        if where.dumps:
            groups, replies.notes = by_cluster(where.dumps, stack)
            replies.several = len(groups) > 1
            # Readings are of the present, so a dump that is combined with them is judged at the present too.
            at_present = bool(access and access.url and (where.cluster_label or not replies.several))
            loads = {
                name: (_load_dump(group, settings, progress, reading.tables, at_present=at_present), "default")
                for name, group in groups.items()
            }
        else:
            load = partial(_load_live, settings, progress, reading.tables, scope)
            loads = asyncio.run(_load_all(clients, load, replies.missed))
    if replies.several and access and access.url and not where.cluster_label:
        access = None
        replies.notes.append(
            "No readings: name the label that has each cluster's name with --prometheus-cluster-label."
        )
    for name, (loaded, namespace) in loads.items():
        narrowed = _of_cluster(access, where.cluster_label, name) if access and replies.several else access
        source = source_of(loaded, namespace, narrowed or PrometheusAccess())
        try:
            replies.by_cluster[name] = replace(
                reading.answer(source),
                source="the dump" if where.dumps else "the cluster's objects",
                now=source.now(),
                is_partial=loaded.may_not_list_pods,
                unknown_nodes=[node for node in named_nodes if node not in source.ledger.nodes],
                uids=[] if where.dumps else [node.uid for node in source.ledger.nodes.values()],
            )
        except NotInClusterError as error:
            replies.not_applicable[name] = str(error)
        except UserError as error:
            replies.missed[name] = str(error)


def _load_dump(
    group: Dumps, settings: Settings, progress: Progress, tables: Sequence[TableKind], *, at_present: bool
) -> Loaded:
    if at_present:
        return load_objects(group.files, Cache(settings, Clock()), progress, tables)
    dump_time = DumpTime(time.time())
    files = [(name, dump_time.observe(objects)) for name, objects in group.files]
    # The cache reads its clock only when it counts, which is after all objects are loaded.
    return replace(load_objects(files, Cache(settings, Clock(dump_time.now)), progress, tables), dump_time=dump_time)


def _of_cluster(access: PrometheusAccess, label: str | None, name: str) -> PrometheusAccess:
    others = (access.selector or "").strip().strip("{}").strip(" ,")
    return replace(access, selector=",".join(filter(None, (others, f"{label}={literal(name)}"))))


async def _load_live(
    settings: Settings, progress: Progress, tables: Sequence[TableKind], scope: Callable[[str], str], client: Client
) -> Loaded:
    """For a user who may not list all pods, `scope` chooses the namespace to read, given that of the context."""
    async with client.opened_for_listing():
        return await load_live(client, Cache(settings, Clock()), progress, tables, scope(client.credentials.namespace))


async def _load_all(
    clients: Mapping[str, Client], load: Callable[[Client], Awaitable[Loaded]], missed: dict[str, str]
) -> _Loads:
    loads: _Loads = {}

    async def load_one(name: str, client: Client) -> None:
        try:
            loads[name] = await load(client), client.credentials.namespace
        except ApiError as error:
            missed[name] = error.for_user

    await asyncio.gather(*(load_one(name, client) for name, client in clients.items()))
    return loads
