"""What `status` prints."""

from collections.abc import Mapping, Sequence

from gputracker.answers.across_clusters import joined_status
from gputracker.answers.status import GPUTotals, Status, StatusQuestion
from gputracker.presentation.node_columns import closed_columns, percent
from gputracker.presentation.replies import Replies
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.view import View


def status_result(clusters: Replies[Status], question: StatusQuestion, view: View) -> Result:
    by_cluster, grouping = clusters.answers, question.grouping
    status = joined_status(grouping, by_cluster) if clusters.several else next(iter(by_cluster.values()))
    heading = "PLACE" if question.by.startswith("label:") else question.by.upper()
    keys = ["CLUSTER", heading] if clusters.several else [heading]
    closed = closed_columns(status, view)
    columns = ["NODES", "GPUS", "ALLOCATED", "FREE"]
    columns += [*closed, "ALLOCATED %", "UNHEALTHY"] if view.is_table else ["ALLOCATED %", "UNHEALTHY", *closed]
    if view.is_wide:
        columns += ["DRIVERS", "CUDA VERSIONS"]
    if question.is_by_place:
        # In CSV it is last, so that every grouping has the other columns in the same positions.
        columns.insert(columns.index("FREE") + 1 if view.is_table else len(columns), "FREE NODES")

    def row(names: Sequence[str], totals: GPUTotals) -> list[Cell]:
        return [*names[-len(keys) :], *map(_cells(totals).get, columns)]

    rows = [
        row([cluster, group], totals)
        for cluster, of_cluster in by_cluster.items()
        for group, totals in of_cluster.groups(grouping).items()
    ]
    total = row(["total", " " if view.is_table and clusters.several else "total"], status)
    if rows and not view.is_table:
        rows.append(total)
    notes = clusters.merged({name: [*reply.notes, *reply.answer.notes] for name, reply in clusters.by_cluster.items()})
    if clusters.not_applicable:
        notes.append(f"The total leaves out {', '.join(clusters.not_applicable)}.")
    empty = "No node with cards matches." if question.wanted else "No node with cards was found."
    return clusters.completed(
        Result(lambda: status, [*keys, *columns], rows, empty, notes, total=total, items_at=f"by{grouping.title()}")
    )


def _cells(totals: GPUTotals) -> dict[str, Cell]:
    return {
        "NODES": totals.node_count,
        "GPUS": totals.total_gpus,
        "ALLOCATED": totals.allocated_gpus,
        "FREE": totals.schedulable_gpus,
        "FREE NODES": totals.free_nodes,
        "CORDONED": totals.cordoned_gpus,
        "NOT READY": totals.not_ready_gpus,
        "OUT OF SERVICE": totals.out_of_service_gpus,
        "ALLOCATED %": percent(totals.allocated_gpus, totals.total_gpus),
        "UNHEALTHY": totals.unhealthy_gpus,
        "DRIVERS": _versions(totals.drivers or {}),
        "CUDA VERSIONS": _versions(totals.cuda_versions or {}),
    }


def _versions(nodes: Mapping[str, int]) -> str:
    return ",".join(version if len(nodes) == 1 else f"{version}({count})" for version, count in nodes.items())
