"""/api/v1/fleet: what the web page shows, for it and for anyone else."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Annotated

import msgspec
from fastapi import APIRouter, Response

from gputracker.api.replies import json_reply
from gputracker.api.routes import schemas
from gputracker.api.routes.fleet_node import figures, letters
from gputracker.api.routes.parameters import NamespaceName, TidyOrNone
from gputracker.api.service import Who
from gputracker.cache.pools import PoolSnapshot
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.node_facts import driver_of, state_of
from gputracker.ledger.pools import rounded, totals
from gputracker.ledger.records import Node
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.node_status import phase
from gputracker.resources.tracker_status import pool_status
from gputracker.scheduling.waiting.gaps import unseen_waits
from gputracker.scheduling.waiting.pending import pending
from gputracker.scheduling.waiting.rows import by_job

router = APIRouter(prefix="/api/v1/fleet", tags=["fleet"])


@router.get("", response_model=schemas.Fleet)
async def fleet(caller: Who) -> Response:
    """Every node with cards.

    `cards` has a letter for each: free, part held, held, idle, down, too hot, unmanaged, not counted, out of
    service.
    `problem` says why a node's cards are not counted or cannot be used; it may then have no letters.
    `figures` tells the free cards that can be used from those on nodes that are cordoned or not Ready. `pools` has the
    same for each tracker, and `untracked` for the nodes that are in none. `cardless` are tracked, and have no card.
    """
    await caller.require("list", kinds.NODE)
    await caller.require("list", kinds.POD)
    service, ledger = caller.service, caller.ledger()
    problem = ledger.telemetry_problem and ledger.telemetry_problem.message
    telemetry = {"telemetry": service.prometheus is not None, "telemetry_problem": problem}

    async def made() -> bytes:
        pools = {name: pool for name in sorted(service.cache.pool_names()) if (pool := await service.cache.pool(name))}
        current = service.cache.snapshot()
        return await service.compute(lambda: msgspec.json.encode(_fleet(current, pools) | telemetry))

    return json_reply(await service.shared.recent("fleet", made))


@router.get("/pending", response_model=schemas.Pending)
async def waiting_pods(
    caller: Who, namespace: Annotated[NamespaceName | None, TidyOrNone] = None, brief: bool = False
) -> Response:
    """Why each job that wants cards waits: `pending` has a row for each pod, `jobs` one for each job.

    The causes name nodes, so the caller must be able to list them, or ask with `brief` for the reasons alone. Holders
    in other namespaces are named only to a caller who may list all pods. `notes` says which kinds of job were not read.
    """
    if not brief:
        await caller.require("list", kinds.NODE)
    await caller.require("list", kinds.POD, namespace or "")
    service, ledger, sees_all = caller.service, caller.ledger(), await caller.can("list", kinds.POD)
    found = await service.shared.recent(
        "pending", partial(service.compute, partial(pending, ledger, service.clock.now()))
    )

    def reply() -> bytes:
        rows = [
            one if sees_all else one.seen_from(one.namespace) for one in found if namespace in (None, one.namespace)
        ]
        lists = {
            key: [(one.in_brief() if brief else one).to_json() for one in some]
            for key, some in (("pending", rows), ("jobs", by_job(rows)))
        }
        return msgspec.json.encode(lists | {"notes": unseen_waits(ledger)})

    return json_reply(
        await service.shared.recent(("pending", namespace, sees_all, brief), partial(service.compute, reply))
    )


def _out_of_service(node: Node) -> str | None:
    return f"The node is {node.out_of_service}." if node.out_of_service else None


def _fleet(ledger: Ledger, pools: Mapping[str, PoolSnapshot]) -> Json:
    accounts = [account for _, account in sorted(ledger.accounts.items())]
    pools_of: defaultdict[str, list[str]] = defaultdict(list)
    for name, pool in pools.items():
        for member in pool.members:
            pools_of[member].append(name)
    nodes = [
        {
            "name": account.node.name,
            "model": account.model,
            "sharing": account.inventory.sharing,
            "phase": phase(account),
            "state": state_of(account),
            "allocated": rounded(account.allocated.gpus),
            "available": rounded(account.available.gpus),
            "usable": rounded(account.available.gpus) if account.node.schedulable else 0,
            "down": len(account.unhealthy),
            "problem": account.failure or account.broken or _out_of_service(account.node),
            "cards": letters(account, ledger.readings.get(account.node.name)),
            "pools": pools_of[account.node.name],
            "driver": driver_of(account, ledger.readings.get(account.node.name)),
        }
        for account in accounts
    ]
    whole, untracked = totals(accounts), totals(one for one in accounts if not pools_of[one.node.name])
    return {
        "totals": pool_status(whole).to_json(),
        "figures": figures(whole),
        "pools": [{"name": name} | figures(pool.totals) for name, pool in pools.items()],
        "untracked": figures(untracked),
        "cardless": sorted(name for name in ledger.cardless if pools_of[name]),
        "nodes": nodes,
    }
