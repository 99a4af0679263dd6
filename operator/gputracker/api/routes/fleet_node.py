"""/api/v1/fleet/nodes/{name}: one node card by card, and the letters by which the fleet shows cards."""

from collections.abc import Callable

from fastapi import APIRouter, Response

from gputracker.answers.answer import Viewer
from gputracker.answers.fault_entry import fault_entry
from gputracker.api.drain.state import drain_of
from gputracker.api.errors import not_found
from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.parameters import Name
from gputracker.api.service import Who
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.faults.fault import on_card
from gputracker.ledger.node_facts import ZONE, cuda_of, driver_of, state_of
from gputracker.ledger.pools import Totals, rounded, totals
from gputracker.ledger.readings import CardReading, NodeReading, reading_of
from gputracker.ledger.usage import is_idle
from gputracker.resources import kinds
from gputracker.resources.base import Json

router = APIRouter(prefix="/api/v1/fleet", tags=["fleet"])


@router.get("/nodes/{node_id}", response_model=schemas.FleetNodeDetails)
async def node_cards(caller: Who, node_id: Name) -> Response:
    """Each card with its state, holders and readings, and the node's faults. Pods are those that you may list."""
    await caller.require("list", kinds.NODE)
    ledger, now = caller.ledger(), int(caller.service.clock.now())
    if (account := ledger.accounts.get(node_id)) is None:
        raise not_found("GPU node", node_id)
    pods, faults = ledger.pods.get(node_id, {}).values(), account.memory.recorded
    hit = {one.namespace for fault in faults for one in fault.pods}
    visible = await caller.pod_namespaces(lambda: hit.union(pod.namespace for pod in pods))

    def sees(namespace: str) -> bool:
        return visible is None or namespace in visible

    reading, shown = ledger.readings.get(node_id), [pod for pod in pods if sees(pod.namespace)]
    found = {
        "name": node_id,
        "model": account.model,
        "sharing": account.inventory.sharing,
        "state": state_of(account),
        "driver": driver_of(account, reading),
        "cuda": cuda_of(account, reading),
        "zone": account.node.labels.get(ZONE),
        "figures": figures(totals([account])) if visible is None else None,
        "problems": [*filter(None, (account.failure, account.broken)), *account.doubts, *account.spec_errors],
        "recent_outages": account.recent_outages,
        "drain": drain_of(account.node, shown, caller.service.unrecorded_drains.get(node_id), now),
        "cards": [
            _card(account, index, reading, sees) | {"state": letter if visible is None or letter in "dtun" else None}
            for index, letter in enumerate(letters(account, reading))
        ],
        "faults": [fault_entry(node_id, fault, now, Viewer(namespaces=visible)) for fault in faults],
    }
    return json_reply(found)


def figures(sums: Totals) -> Json:
    parts = {"held": sums.allocated, "usable": sums.schedulable, "cordoned": sums.cordoned, "not_ready": sums.not_ready}
    parts["out_of_service"] = sums.out_of_service
    return {"nodes": sums.nodes, "cards": sums.cards, "down": sums.unhealthy} | {
        name: rounded(part) for name, part in parts.items()
    }


def letters(account: NodeAccount, reading: NodeReading | None) -> str:
    held, found = account.held_by_card(), []
    for index, card in enumerate(account.cards):
        seen = reading_of(index, card, reading)
        states = (
            ("d", index in account.unhealthy or not account.node.ready),
            ("t", seen and seen.overheated),
            ("u", index not in account.managed),
            ("n", account.failure and not held[index]),
            ("o", account.node.out_of_service and not held[index]),
            ("f", not held[index]),
            ("i", seen and seen.utilization is not None and is_idle(seen.utilization)),
            ("p", held[index] < 0.999),
        )
        found.append(next((letter for letter, holds in states if holds), "h"))
    return "".join(found)


def _card(account: NodeAccount, index: int, reading: NodeReading | None, sees: Callable[[str], bool]) -> Json:
    card = account.cards[index]
    seen, fault = (
        reading_of(index, card, reading) or CardReading(index),
        on_card(account.memory.down_now, account.cards, index),
    )
    holders = [
        {
            "namespace": holding.pod.namespace,
            "name": holding.pod.name,
            "workload": str(holding.pod.workload),
            "user": holding.pod.life.person,
            "share": rounded(share),
            # With all of the node's cards, there is none to guess.
            "attribution": "Exact" if holding.exact or len(holding.shares) == len(account.cards) else "Inferred",
        }
        for holding, share in account.holders(index)
        if sees(holding.pod.namespace)
    ]
    return {
        "index": index,
        "model": card.model,
        "uuid": card.uuid,
        "fault": fault and fault.id,
        "holders": holders,
        "load": seen.utilization,
        "memory_used_bytes": seen.vram_used_bytes,
        "memory_bytes": card.vram_bytes or seen.vram_seen_bytes,
        "temperature_celsius": seen.temperature_celsius,
        "power_watts": seen.power_watts,
    }
