"""How many cards there are, and how many of them are allocated, free and unhealthy."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from gputracker.answers.answer import camel_case
from gputracker.answers.filters import Filter
from gputracker.answers.node_notes import node_notes
from gputracker.answers.selection import select_nodes
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.node_facts import ZONE, cuda_of, taints_to_tolerate
from gputracker.ledger.pools import UNKNOWN_MODEL, rounded, totals
from gputracker.resources.tracker_status import pool_status

StatusGrouping = Literal["model", "driver", "cuda", "pool", "zone"]
# A node, with the snapshot of its cluster.
ClusterNode = tuple[Snapshot, NodeAccount]


@dataclass(frozen=True, slots=True)
class StatusQuestion:
    by: StatusGrouping
    wanted: Filter


class GPUTotals(msgspec.Struct, kw_only=True, omit_defaults=True, rename=camel_case):
    """The keys are those of a GPUTracker's status. As there, a figure that is unknown is left out."""

    node_count: int
    total_gpus: int
    unhealthy_gpus: int
    allocated_gpus: float | None = None
    # The unallocated cards: those that are free, and those on nodes that are cordoned or not Ready.
    available_gpus: float | None = None
    # The free cards, which a job could use now.
    schedulable_gpus: float | None = None
    cordoned_gpus: float | None = None
    not_ready_gpus: float | None = None
    out_of_service_gpus: float | None = None
    # The free cards on nodes with a taint that an ordinary GPU pod does not tolerate.
    need_toleration_gpus: float | None = None
    total_vram: int | str | None = None
    available_vram: int | str | None = None
    total_tflops: int | str | None = None
    available_tflops: int | str | None = None
    gpus_without_vram: int | None = None
    gpus_without_tflops: int | None = None
    # The number of cards of each model, and the number of nodes with each version.
    models: dict[str, int] | None = None
    drivers: dict[str, int] | None = None
    cuda_versions: dict[str, int] | None = None


class Status(GPUTotals, kw_only=True):
    holdings_known: bool
    # Only the field for the question's grouping is set. It has the totals of each group, the largest first.
    by_model: dict[str, GPUTotals] | None = None
    by_driver: dict[str, GPUTotals] | None = None
    by_cuda: dict[str, GPUTotals] | None = None
    by_pool: dict[str, GPUTotals] | None = None
    by_zone: dict[str, GPUTotals] | None = None
    by_cluster: "dict[str, Status] | None" = None
    notes: list[str] = []

    def groups(self, by: StatusGrouping) -> dict[str, GPUTotals]:
        return getattr(self, f"by_{by}") or {}


def answer_status(question: StatusQuestion, clusters: Mapping[str, Snapshot], *, by_cluster: bool = False) -> Status:
    """Adds up all clusters. With `by_cluster`, each also gets a status of its own, which then has its notes."""
    selected = {name: select_nodes(snapshot, question.wanted) for name, snapshot in clusters.items()}
    members = [(clusters[name], account) for name, accounts in selected.items() for account in accounts]
    groups: defaultdict[str, list[ClusterNode]] = defaultdict(list)
    for member in members:
        for group in _groups_of(*member, question.by):
            groups[group or UNKNOWN_MODEL].append(member)
    by_size = sorted(
        ((name, add_up(group)) for name, group in groups.items()), key=lambda row: (-row[1].total_gpus, row[0])
    )
    holdings_known = all(snapshot.ledger.holdings_known for snapshot in clusters.values())
    status = Status(**msgspec.structs.asdict(add_up(members, holdings_known)), holdings_known=holdings_known)
    setattr(status, f"by_{question.by}", dict(by_size))
    if by_cluster:
        status.by_cluster = {name: answer_status(question, {name: snapshot}) for name, snapshot in clusters.items()}
    for name, snapshot in () if by_cluster else clusters.items():
        status.notes += node_notes(snapshot, question.wanted, selected[name])
    if question.by == "pool":
        status.notes.append("A node may be in several pools. The total counts it once.")
    return status


def add_up(members: Sequence[ClusterNode], holdings_known: bool = True) -> GPUTotals:
    sums = totals(account for _, account in members)
    tracker = pool_status(sums)
    added = GPUTotals(
        node_count=sums.nodes,
        total_gpus=sums.cards,
        unhealthy_gpus=sums.unhealthy,
        total_vram=tracker.total_vram,
        total_tflops=tracker.total_tflops,
        gpus_without_vram=tracker.gpus_without_vram,
        gpus_without_tflops=tracker.gpus_without_tflops,
        models=tracker.models,
        drivers=_count(snapshot.driver_of(account) for snapshot, account in members),
        cuda_versions=_count(_cuda_version(*member) for member in members),
    )
    if holdings_known and all(snapshot.ledger.holdings_known for snapshot, _ in members):
        tainted = (account for snapshot, account in members if taints_to_tolerate(account, snapshot.ledger.settings))
        added.allocated_gpus, added.available_gpus = rounded(sums.allocated), rounded(sums.available)
        added.schedulable_gpus, added.cordoned_gpus = rounded(sums.schedulable), rounded(sums.cordoned)
        added.not_ready_gpus, added.out_of_service_gpus = rounded(sums.not_ready), rounded(sums.out_of_service)
        added.need_toleration_gpus = rounded(totals(tainted).schedulable)
        added.available_vram, added.available_tflops = tracker.available_vram, tracker.available_tflops
    return added


def _groups_of(snapshot: Snapshot, account: NodeAccount, by: StatusGrouping) -> Iterable[str | None]:
    match by:
        case "model":
            return [account.model]
        case "driver":
            return [snapshot.driver_of(account)]
        case "cuda":
            return [_cuda_version(snapshot, account)]
        case "zone":
            return [account.node.labels.get(ZONE)]
        case "pool":
            return snapshot.pools.get(account.node.name, ["(none)"])


def _cuda_version(snapshot: Snapshot, account: NodeAccount) -> str | None:
    return cuda_of(account, snapshot.ledger.readings.get(account.node.name))


def _count(versions: Iterable[str | None]) -> dict[str, int] | None:
    return dict(Counter(version or "unknown" for version in versions).most_common()) or None
