"""What `nodes` prints."""

from gputracker.answers.nodes import Fleet, FleetNode, NodesQuestion
from gputracker.presentation.node_columns import closed_columns, percent
from gputracker.presentation.replies import Reply
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.view import Format, View


def nodes_result(reply: Reply[Fleet], question: NodesQuestion, view: View) -> Result:
    fleet = reply.answer
    closed, used = closed_columns(fleet.totals, view), ["USED"] if fleet.has_readings else []
    columns = ["NODE", "MODEL", "SHARING", "GPUS", "ALLOCATED", "FREE"]
    if view.is_table:
        columns += [*closed, "ALLOCATED %", *used, "STATE"]
    else:
        columns += ["ALLOCATED %", *used, "STATE", *closed, "PROBLEM"]
    if view.output != Format.TABLE:
        columns += ["DRIVER", "CUDA", "POOL", "ZONE"]
    if question.with_drains:
        columns += ["DRAIN", "WHY"]
    legend = ["USED is the allocated cards times their load."] if used and view.is_table and fleet.nodes else []
    empty = "No node with cards matches." if question.wanted else "No node with cards was found."
    return Result(
        lambda: {"apiVersion": "v1", "kind": "List", "items": fleet.gpu_nodes},
        columns,
        [list(map(_cells(node).get, columns)) for node in fleet.nodes],
        "No node is sure to drain safely: -o wide says why." if question.only_drainable else empty,
        [*reply.notes, *fleet.notes, *legend],
        items_at="items",
    )


def _cells(node: FleetNode) -> dict[str, Cell]:
    return {
        "NODE": node.name,
        "MODEL": node.model,
        "SHARING": node.sharing,
        "GPUS": node.gpus,
        "ALLOCATED": node.allocated,
        "FREE": node.free,
        "CORDONED": node.cordoned,
        "NOT READY": node.not_ready,
        "OUT OF SERVICE": node.out_of_service,
        "ALLOCATED %": percent(node.allocated, node.gpus),
        "USED": node.used,
        "STATE": node.state,
        "PROBLEM": node.problem,
        "DRIVER": node.driver,
        "CUDA": node.cuda,
        "POOL": ",".join(node.pools),
        "ZONE": node.zone,
        "DRAIN": node.drain.verdict if node.drain else None,
        "WHY": f"{node.drain.why}." if node.drain else None,
    }
