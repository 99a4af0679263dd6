"""What `status` prints."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from gputracker.cli.clusters import Clusters
from gputracker.cli.node_columns import free_columns, node_notes, percent
from gputracker.cli.options import View
from gputracker.cli.result import Cell, Result
from gputracker.cli.sources import Source
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.node_facts import ZONE, taints_to_tolerate
from gputracker.ledger.pools import UNKNOWN_MODEL, Totals, rounded
from gputracker.resources.base import Json
from gputracker.resources.tracker_status import pool_status

_OF_HOLDINGS = ("allocatedGPUs", "availableGPUs", "schedulableGPUs", "availableVRAM", "availableTFlops")


@dataclass
class _Sum:
    totals: Totals = field(default_factory=Totals)
    holdings_known: bool = True
    # The schedulable cards on nodes with a taint that an ordinary GPU pod does not tolerate.
    need_toleration: Fraction = Fraction(0)
    # How many nodes have each version.
    drivers: Counter[str] = field(default_factory=Counter)
    cudas: Counter[str] = field(default_factory=Counter)

    def add(self, account: NodeAccount, source: Source, driver: str | None) -> None:
        self.totals.add(account)
        if taints_to_tolerate(account, source.ledger.settings):
            self.need_toleration += account.available.gpus
        self.holdings_known &= source.ledger.holdings_known
        self.drivers[driver or "unknown"] += 1
        self.cudas[account.inventory.cuda_version or "unknown"] += 1

    def to_json(self) -> Json:
        found = pool_status(self.totals).to_json()
        if self.holdings_known:
            found["outOfServiceGPUs"] = rounded(self.totals.out_of_service)
            found["needTolerationGPUs"] = rounded(self.need_toleration)
        return {key: value for key, value in found.items() if self.holdings_known or key not in _OF_HOLDINGS}


def _groups(source: Source, by: str) -> Callable[[NodeAccount], Iterable[str | None]]:
    pools = source.loaded.pools()
    groups: dict[str, Callable[[NodeAccount], Iterable[str | None]]] = {
        "model": lambda account: [account.model],
        "driver": lambda account: [source.driver(account)],
        "cuda": lambda account: [account.inventory.cuda_version],
        "zone": lambda account: [account.node.labels.get(ZONE)],
        "pool": lambda account: pools.get(account.node.name, ["(none)"]),
    }
    return groups[by]


def status_result(clusters: Clusters, sources: Mapping[str, Source], by: str, view: View) -> Result:
    # None stands for all clusters, or for all groups.
    sums: defaultdict[tuple[str | None, str | None], _Sum] = defaultdict(_Sum)
    for cluster, source in sources.items():
        groups_of = _groups(source, by)
        for where in (cluster, None):
            sums[where, None].holdings_known &= source.ledger.holdings_known
        for account in source.ledger.accounts.values():
            groups = None, *(name or UNKNOWN_MODEL for name in groups_of(account))
            driver = source.driver(account) if view.is_wide else None
            for key in itertools.product((cluster, None), groups):
                sums[key].add(account, source, driver)

    def groups_in(cluster: str | None) -> list[tuple[str, _Sum]]:
        found = ((group, one) for (where, group), one in sums.items() if where == cluster and group)
        return sorted(found, key=lambda one: (-one[1].totals.cards, one[0]))

    def data(cluster: str | None = None) -> Json:
        whole, groups = sums[cluster, None], {name: one.to_json() for name, one in groups_in(cluster)}
        own = {"byCluster": {name: data(name) for name in sources}} if clusters.several and cluster is None else {}
        return whole.to_json() | {"holdingsKnown": whole.holdings_known, f"by{by.title()}": groups} | own

    columns = _columns(sums[None, None].totals, view)
    keys = ["CLUSTER", by.upper()] if clusters.several else [by.upper()]

    def row(names: Sequence[str], one: _Sum) -> list[Cell]:
        return [*names[-len(keys) :], *(cell(one) for cell in columns.values())]

    rows = [row([cluster, name], one) for cluster in sources for name, one in groups_in(cluster)]
    total = row(["total", " " if view.is_table and clusters.several else "total"], sums[None, None])
    if rows and not view.is_table:
        rows.append(total)
    notes = clusters.merged(
        {name: [*one.notes, *node_notes(one.ledger), *one.unknown_faults()] for name, one in sources.items()}
    )
    if by == "pool":
        notes.append("A node may be in several pools; the total has it once.")
    empty = "No node with cards was found."
    return clusters.completed(
        Result(data, [*keys, *columns], rows, empty, notes, total=total, items_at=f"by{by.title()}")
    )


def _columns(whole: Totals, view: View) -> dict[str, Callable[[_Sum], Cell]]:
    def if_known(cell: Callable[[Totals], Cell]) -> Callable[[_Sum], Cell]:
        return lambda one: cell(one.totals) if one.holdings_known else None

    free, last = free_columns(whole, view)
    columns: dict[str, Callable[[_Sum], Cell]] = {
        "NODES": lambda one: one.totals.nodes,
        "GPUS": lambda one: one.totals.cards,
        "HELD": if_known(lambda totals: rounded(totals.allocated)),
        **{name: if_known(cell) for name, cell in free.items()},
        "HELD %": if_known(percent),
        "DOWN": lambda one: one.totals.unhealthy,
        **{name: if_known(cell) for name, cell in last.items()},
    }
    if view.is_wide:
        columns |= {"DRIVERS": lambda one: _versions(one.drivers), "CUDA VERSIONS": lambda one: _versions(one.cudas)}
    return columns


def _versions(nodes: Counter[str]) -> str:
    return ",".join(name if len(nodes) == 1 else f"{name}({count})" for name, count in nodes.most_common())
