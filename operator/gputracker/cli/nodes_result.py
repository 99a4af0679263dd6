"""What `nodes` prints."""

from collections.abc import Mapping
from dataclasses import replace

from gputracker.advice.draining import DrainVerdict, drains
from gputracker.cli.node_columns import free_columns, node_notes, percent
from gputracker.cli.options import View
from gputracker.cli.result import Cell, Result
from gputracker.cli.sources import Source, unknown_holdings
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.node_facts import ZONE, cuda_of, state_of
from gputracker.ledger.pools import Totals, rounded, totals
from gputracker.ledger.records import NodeSpec
from gputracker.ledger.usage import node_used
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.conditions import Finding
from gputracker.resources.node_status import NodeView, node_status, phase

_USUAL = ("NODE", "MODEL", "SHARING", "GPUS", "HELD", "FREE", "HELD %")
_OF_DRAINS = "Each node is judged as if it were the only one to be drained."


def nodes_result(whole: Source, source: Source, fleet: Totals, view: View, *, drainable: bool) -> Result:
    """`source` has the nodes of `whole` that were asked for. `fleet` is the sum of all clusters, for the columns."""
    judged = drainable or (view.is_wide and whole.ledger.holdings_known and not whole.loaded.may_not_list_pods)
    verdicts = drains(whole.with_all_pods().ledger, source.ledger.accounts) if judged else {}
    if drainable:
        source = replace(source, ledger=source.ledger.only(lambda one: verdicts[one.node.name].verdict == "yes"))
    ledger, pools = source.ledger, source.loaded.pools()
    cells = [_cells(one, ledger, fleet, view) for one in ledger.accounts.values()]
    for row, account in zip(cells, ledger.accounts.values(), strict=True) if view.is_wide else ():
        row |= _wide(account, source, pools, verdicts.get(account.node.name))
    # Without rows, CSV still has its header.
    columns = list(cells[0]) if cells else [*_USUAL, *["USED"] * bool(ledger.readings), "STATE", "SCHEDULABLE"]
    return Result(
        lambda: {"apiVersion": "v1", "kind": "List", "items": [_gpu_node(source, name) for name in ledger.accounts]},
        columns,
        [list(row.values()) for row in cells],
        "No node is sure to drain safely: -o wide says why." if drainable else "No node with cards was found.",
        [*source.notes, *node_notes(ledger), *source.unknown_faults(), *([_OF_DRAINS] if judged else [])],
        ends_in_prose=view.is_wide,
        items_at="items",
    )


def _gpu_node(source: Source, name: str) -> Json:
    ledger, (stored_as, stored) = source.ledger, source.loaded.gpu_node(name)
    unknown = Finding("HoldingsKnown", False, "NotRead", f"{unknown_holdings(source.loaded)}.")
    findings = () if ledger.holdings_known else (unknown,)
    account, reading = ledger.accounts[name], ledger.readings.get(name)
    view = NodeView(name, account, NodeSpec(), reading, holdings_known=ledger.holdings_known, findings=findings)
    status = node_status(view, ledger.settings, {}, None, source.now())
    if _known_phase(account, ledger) is None:
        del status["phase"]
    return {
        "apiVersion": kinds.GPU_NODE.api_version,
        "kind": kinds.GPU_NODE.name,
        "metadata": {"name": stored_as},
        "spec": stored.get("spec") or {"manageMode": "AutoSelect"},
        "status": status,
    }


def _cells(account: NodeAccount, ledger: Ledger, fleet: Totals, view: View) -> dict[str, Cell]:
    known = ledger.holdings_known and account.holdings_known and bool(account.cards)
    own, (free, last) = totals([account]), free_columns(fleet, view)
    cells: dict[str, Cell] = {
        "NODE": account.node.name,
        "MODEL": account.model,
        "SHARING": account.inventory.sharing if account.cards else None,
        "GPUS": len(account.cards) or None,
        "HELD": rounded(own.allocated) if known else None,
        **{name: cell(own) if known else None for name, cell in free.items()},
        "HELD %": percent(own) if known else None,
    }
    if ledger.readings:
        used = node_used(account, ledger.readings.get(account.node.name)) if ledger.holdings_known else None
        cells["USED"] = used and round(used, 2)
    cells["STATE"] = state_of(account) if view.is_table else _csv_state(account, ledger)
    return cells | {name: cell(own) if known else None for name, cell in last.items()}


def _wide(
    account: NodeAccount, source: Source, pools: Mapping[str, list[str]], drain: DrainVerdict | None
) -> dict[str, Cell]:
    return {
        "DRIVER": source.driver(account),
        "CUDA": cuda_of(account, source.ledger.readings.get(account.node.name)),
        "POOL": ",".join(pools.get(account.node.name, ())),
        "ZONE": account.node.labels.get(ZONE),
        "DRAIN": drain and drain.verdict,
        "WHY": drain and f"{drain.why}.",
    }


def _known_phase(account: NodeAccount, ledger: Ledger) -> str | None:
    """Only its pods tell whether a cordoned node is still Migrating or has Succeeded."""
    depends_on_pods = phase(account) == "Succeeded"
    return None if depends_on_pods and not ledger.holdings_known else phase(account)


def _csv_state(account: NodeAccount, ledger: Ledger) -> str | None:
    """CSV has the GPUNode's phase, unless that hides trouble."""
    known = _known_phase(account, ledger)
    if account.failure and account.node.ready and known in ("Running", "Unknown"):
        return "NotCounted"
    return "Degraded" if account.unhealthy and known == "Running" else known
