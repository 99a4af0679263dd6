"""What `nodes` prints."""

from gputracker.answers.filters import Filter
from gputracker.answers.nodes import FleetNode, NodesQuestion, answer_nodes
from gputracker.cli.node_columns import closed_columns, percent
from gputracker.cli.options import View
from gputracker.cli.result import Cell, Result
from gputracker.cli.sources import Source, unknown_holdings
from gputracker.ledger.records import NodeSpec
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.conditions import Finding
from gputracker.resources.node_status import NodeView, node_status


def nodes_result(source: Source, wanted: Filter, view: View, *, drainable: bool) -> Result:
    if drainable:
        source.with_all_pods()
    knows_all_pods = source.ledger.holdings_known and not source.loaded.may_not_list_pods
    fleet = answer_nodes(NodesQuestion(wanted, view.is_wide and knows_all_pods, drainable), source.snapshot())
    closed, used = closed_columns(fleet.totals, view), ["USED"] if source.ledger.readings else []
    columns = ["NODE", "MODEL", "SHARING", "GPUS", "ALLOCATED", "FREE"]
    columns += [*closed, "ALLOCATED %", *used, "STATE"] if view.is_table else ["ALLOCATED %", *used, "STATE", *closed]
    if view.is_wide:
        columns += ["DRIVER", "CUDA", "POOL", "ZONE", "DRAIN", "WHY"]
    legend = ["USED is the allocated cards times their load."] if used and view.is_table and fleet.nodes else []
    empty = "No node with cards matches." if wanted else "No node with cards was found."
    return Result(
        lambda: {"apiVersion": "v1", "kind": "List", "items": [_gpu_node(source, node.name) for node in fleet.nodes]},
        columns,
        [list(map(_cells(node).get, columns)) for node in fleet.nodes],
        "No node is sure to drain safely: -o wide says why." if drainable else empty,
        [*source.notes, *fleet.notes, *source.unknown_faults(), *legend],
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
        "DRIVER": node.driver,
        "CUDA": node.cuda,
        "POOL": ",".join(node.pools),
        "ZONE": node.zone,
        "DRAIN": node.drain.verdict if node.drain else None,
        "WHY": f"{node.drain.why}." if node.drain else None,
    }


def _gpu_node(source: Source, name: str) -> Json:
    """Returns the node's GPUNode as the operator would write it."""
    ledger, (stored_as, stored) = source.ledger, source.loaded.gpu_node(name)
    unknown = Finding("HoldingsKnown", False, "NotRead", f"{unknown_holdings(source.loaded)}.")
    findings = () if ledger.holdings_known else (unknown,)
    account, reading = ledger.accounts[name], ledger.readings.get(name)
    view = NodeView(name, account, NodeSpec(), reading, holdings_known=ledger.holdings_known, findings=findings)
    status = node_status(view, ledger.settings, {}, None, source.now())
    # Only its pods tell whether a cordoned node is still Migrating or has Succeeded.
    if status["phase"] == "Succeeded" and not ledger.holdings_known:
        del status["phase"]
    return {
        "apiVersion": kinds.GPU_NODE.api_version,
        "kind": kinds.GPU_NODE.name,
        "metadata": {"name": stored_as},
        "spec": stored.get("spec") or {"manageMode": "AutoSelect"},
        "status": status,
    }
