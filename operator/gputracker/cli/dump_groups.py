"""Groups dump files by the cluster that they come from."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputracker.cli.sources import opened, shown_name
from gputracker.cluster.decode.wire import UNREADABLE, identify
from gputracker.cluster.dumps.documents import Document, canonical_kind, objects_in
from gputracker.ledger.phrases import listed

_NAMED = re.compile(r"([^=/\s]+)=(.+)")


@dataclass
class Dumps:
    files: list[tuple[str, Iterable[Document]]] = field(default_factory=list)
    # Each node's UID, or its name where a dump was written by hand.
    nodes: set[str] = field(default_factory=set)
    # By kind, namespace and name: the UID of each node and pod.
    uids: dict[tuple[str, str, str], str] = field(default_factory=dict)
    # The objects that a later file has replaced with another object of the same name.
    replaced: list[str] = field(default_factory=list)
    has_pods: bool = False

    def take(self, other: "Dumps") -> None:
        self.replaced += [f"{key[0]} {key[2]}" for key, uid in other.uids.items() if self.uids.get(key, uid) != uid]
        self.files += other.files
        self.nodes |= other.nodes
        self.uids |= other.uids
        self.has_pods |= other.has_pods


def by_cluster(arguments: Sequence[str], stack: contextlib.ExitStack) -> tuple[dict[str, Dumps], list[str]]:
    """Returns each cluster's dumps, and notes for the user.

    A file without CLUSTER= starts a new cluster if its nodes are new and the previous cluster has nodes and pods.
    """
    named: dict[str, Dumps] = {}
    unnamed: list[Dumps] = []
    for text in arguments:
        match = None if Path(text).exists() else _NAMED.fullmatch(text)
        path = match[2] if match else text
        dumps = _read(shown_name(path), objects_in(stack.enter_context(opened(path)), shown_name(path)), len(arguments))
        (named.setdefault(match[1], Dumps()) if match else _find_cluster(dumps, unnamed)).take(dumps)
    # The last group has nodes but no pods, so its pods came in an earlier file.
    if len(unnamed) > 1 and not unnamed[-1].has_pods:
        unnamed[-2].take(unnamed.pop())
    stems = [Path(dumps.files[0][0]).stem for dumps in unnamed]
    for stem, dumps in zip(stems, unnamed, strict=True):
        named[stem if stems.count(stem) == 1 and stem not in named else dumps.files[0][0]] = dumps
    notes = [
        f"Two files have different objects of one name, and the later counts: {listed(dumps.replaced)}. "
        "If they are of two clusters, name them: -f east=FILE -f west=FILE."
        for dumps in named.values()
        if dumps.replaced
    ]
    if len(unnamed) > 1:
        notes.append("Dumps that share no node are read as several clusters. To join them: -f one=FILE -f one=FILE.")
    return named, notes


def _find_cluster(dumps: Dumps, clusters: list[Dumps]) -> Dumps:
    if same := next((other for other in clusters if other.nodes & dumps.nodes), None):
        return same
    if not clusters or (dumps.nodes and clusters[-1].nodes and clusters[-1].has_pods):
        clusters.append(Dumps())
    return clusters[-1]


def _read(name: str, objects: Iterable[Document], files: int) -> Dumps:
    dumps = Dumps([(name, objects if files == 1 else list(objects))])
    for document in dumps.files[0][1] if files > 1 else ():
        if (kind := canonical_kind(document.kind, ("Node", "Pod"))) not in ("Node", "Pod"):
            continue
        dumps.has_pods |= kind == "Pod"
        # What cannot be read is reported when it is loaded.
        with contextlib.suppress(*UNREADABLE):
            meta = identify(document.raw).metadata
            dumps.uids[kind, meta.namespace, meta.name] = meta.uid
            dumps.nodes.update([meta.uid or meta.name] if kind == "Node" else ())
    return dumps
