"""Reads one cluster or several, each on its own, and puts their answers side by side."""

import asyncio
import contextlib
import gc
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gputracker.answers.fit import NotInClusterError
from gputracker.cache.cache import Cache
from gputracker.cache.loading import Loaded, Progress, load_live, load_objects
from gputracker.cli.config_file import read_settings
from gputracker.cli.dump_groups import Dumps, by_cluster
from gputracker.cli.options import Where
from gputracker.cli.progress import progress_bar
from gputracker.cli.result import INCOMPLETE, Result
from gputracker.cli.sources import Source, source_of
from gputracker.clock import Clock
from gputracker.cluster.client import ApiError, Client
from gputracker.cluster.credentials import load_credentials
from gputracker.cluster.decode.tables import OF_OWNERS, TableKind
from gputracker.cluster.dumps.dump_time import DumpTime
from gputracker.cluster.kubeconfig import context_names
from gputracker.ledger.errors import UserError
from gputracker.ledger.settings import Settings
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.promql import literal

_Answer = TypeVar("_Answer")
# One of several clusters must answer its first request within this time.
_PATIENCE_SECONDS = 10


@dataclass
class Clusters:
    # True if more than one cluster was asked for. Every row then names its cluster.
    several: bool
    sources: dict[str, Source] = field(default_factory=dict)
    # By cluster: why it could not be read.
    missed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def each(self, answer: Callable[[Source], _Answer]) -> dict[str, _Answer]:
        """Returns each cluster's answer. It is an error only if no cluster has one."""
        answers, not_applicable = {}, {}
        for name, source in self.sources.items():
            try:
                answers[name] = answer(source)
            except NotInClusterError as error:
                not_applicable[name] = str(error)
            except UserError as error:
                self.missed[name] = str(error)
        if not answers:
            raise UserError("; ".join(self.named(name, why) for name, why in (not_applicable | self.missed).items()))
        self.notes += [f"{self.named(name, why)}." for name, why in not_applicable.items()]
        return answers

    def require_nodes(self, names: Sequence[str]) -> None:
        existing = {name for source in self.sources.values() for name in source.ledger.nodes}
        if self.sources and (unknown := [name for name in names if name not in existing]):
            unread = f", unless it is in {', '.join(self.missed)}" if self.missed else ""
            raise UserError(f"there is no node named {unknown[0]}{unread}")

    def named(self, cluster: str, text: str) -> str:
        return f"{cluster}: {text}" if self.several else text

    def joined(self, answer: Callable[[Source], Result]) -> Result:
        """Returns one table, and one list in JSON, in which every row names its cluster."""
        results = self.each(answer)
        first = next(iter(results.values()))
        if not self.several:
            return self.completed(first)
        widest = sorted(results.values(), key=lambda result: -len(result.columns))
        columns = list(dict.fromkeys(name for result in widest for name in result.columns))
        rows = [
            [cluster, *map(dict(zip(result.columns, row, strict=True)).get, columns)]
            for cluster, result in results.items()
            for row in result.rows
        ]

        def data() -> object:
            replies: dict[str, Any] = {cluster: result.json() for cluster, result in results.items()}
            items = [{"cluster": cluster} | item for cluster, reply in replies.items() for item in first.items(reply)]
            return next(iter(replies.values())) | {first.items_at: items} if first.items_at else items

        notes = self.merged({cluster: result.notes for cluster, result in results.items()})
        empties = self.merged({name: [result.when_empty] for name, result in results.items() if result.when_empty})
        return self.completed(
            replace(
                first, data=data, columns=["CLUSTER", *columns], rows=rows, when_empty=" ".join(empties), notes=notes
            )
        )

    def merged(self, notes: Mapping[str, Sequence[str]]) -> list[str]:
        """Puts the cluster's name before each note. A note that all clusters have appears once, without a name."""
        common = set.intersection(*map(set, notes.values())) if notes.keys() == self.sources.keys() else set()
        pairs = ((cluster, note) for cluster in notes for note in notes[cluster])
        return list(dict.fromkeys(note if note in common else self.named(cluster, note) for cluster, note in pairs))

    def completed(self, result: Result) -> Result:
        """Adds to a result which clusters are missing from it."""

        def data() -> object:
            reply = result.json()
            return reply | {"unreachable": self.missed} if self.several and isinstance(reply, dict) else reply

        notes = [*result.notes, *self.notes, *(f"{name} is left out: {why}." for name, why in self.missed.items())]
        return replace(result, data=data, notes=notes, status=INCOMPLETE if self.missed else result.status)


def load(
    where: Where,
    access: PrometheusAccess | None = None,
    *,
    tables: Sequence[TableKind] = OF_OWNERS,
    scope: Callable[[str], str] = str,
    with_readings: bool = True,
) -> Clusters:
    """For a caller who may not list all pods, `scope` chooses the namespace to read, given that of the context."""
    gc.disable()  # Nearly all that is made here is kept until the answer has been printed.
    settings = read_settings(where.config)
    with progress_bar() as progress, contextlib.ExitStack() as stack:
        if where.dumps:
            groups, notes = by_cluster(where.dumps, stack)
            clusters = Clusters(len(groups) > 1, notes=notes)
            # Readings are of the present, so a dump that is combined with them is judged at the present too.
            at_present = bool(access and access.url and (where.cluster_label or not clusters.several))
            loads = {
                name: (_load_dump(group, settings, progress, tables, at_present=at_present), "default")
                for name, group in groups.items()
            }
        else:
            names = _contexts(where)
            clusters = Clusters(where.all_contexts or len(names) > 1)
            reader = _LiveReader(where, clusters, progress, tables, scope)
            loads = asyncio.run(reader.all({name: Cache(settings, Clock()) for name in names}))
    if clusters.several and access and access.url and not where.cluster_label:
        access = None
        clusters.notes.append(
            "No readings: name the label that has each cluster's name with --prometheus-cluster-label."
        )
    for name, (loaded, namespace) in loads.items():
        narrowed = _of_cluster(access, where.cluster_label, name) if access and clusters.several else access
        clusters.sources[name] = source_of(
            loaded, namespace, narrowed or PrometheusAccess(), with_readings=with_readings
        )
    return clusters


def _load_dump(
    group: Dumps, settings: Settings, progress: Progress, tables: Sequence[TableKind], *, at_present: bool
) -> Loaded:
    if at_present:
        return load_objects(group.files, Cache(settings, Clock()), progress, tables)
    dump_time = DumpTime(time.time())
    files = [(name, dump_time.observe(objects)) for name, objects in group.files]
    # The cache reads its clock only when it counts, which is after all objects are loaded.
    return replace(load_objects(files, Cache(settings, Clock(dump_time.now)), progress, tables), dump_time=dump_time)


def _contexts(where: Where) -> list[str]:
    """The empty name stands for the current context."""
    if where.all_contexts:
        return context_names(where.kubeconfig)
    return list(dict.fromkeys(where.contexts or [os.environ.get("GPUTRACKER_CONTEXT", "")]))


def _of_cluster(access: PrometheusAccess, label: str | None, name: str) -> PrometheusAccess:
    others = (access.selector or "").strip().strip("{}").strip(" ,")
    return replace(access, selector=",".join(filter(None, (others, f"{label}={literal(name)}"))))


@dataclass(frozen=True)
class _LiveReader:
    where: Where
    clusters: Clusters
    progress: Progress
    tables: Sequence[TableKind]
    scope: Callable[[str], str]

    async def all(self, caches: Mapping[str, Cache]) -> dict[str, tuple[Loaded, str]]:
        # A credential plugin may prompt the user, so the clients are made one by one, before any request is timed.
        clients = {name: client for name in caches if (client := self._client(name))}
        loads = await asyncio.gather(*(self._load(name, client, caches[name]) for name, client in clients.items()))
        by_name, owners = {}, dict[str, str]()
        for name, loaded in zip(clients, loads, strict=True):
            uids = [node.uid for node in loaded.cache.node_records().values()] if loaded else []
            if same := next(filter(None, map(owners.get, uids)), None):
                self.clusters.notes.append(f"{name} is the same cluster as {same}, and is counted once.")
            elif loaded:
                by_name[name] = loaded, clients[name].credentials.namespace
                owners |= dict.fromkeys(uids, name)
        return by_name

    def _client(self, name: str) -> Client | None:
        try:
            return Client(lambda: load_credentials(self.where.kubeconfig, name or None), Clock())
        except UserError as error:
            self.clusters.missed[name] = str(error)
            return None

    async def _load(self, name: str, client: Client, cache: Cache) -> Loaded | None:
        try:
            async with client:
                if self.clusters.several:
                    await asyncio.wait_for(_probe(client), _PATIENCE_SECONDS)
                return await load_live(
                    client, cache, self.progress, self.tables, self.scope(client.credentials.namespace)
                )
        except TimeoutError:
            why = f"{client.credentials.server} did not answer within {_PATIENCE_SECONDS} s"
        except ApiError as error:
            why = f"the cluster refuses your credentials: {error}" if error.status == 401 else str(error)
        self.clusters.missed[name] = why
        return None


async def _probe(client: Client) -> None:
    try:
        await client.request("GET", "/version")
    except ApiError as error:
        if error.status == 0:
            raise
