"""Ledgers and GPUNode statuses, from the builders' objects."""

import io
import json

from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.ledger.pools import rounded
from gputracker.ledger.settings import Settings
from gputracker.resources.node_status import NodeView, node_status
from hack.dumps import load_dump

# A dump with these says that the cluster has no such objects. One without them leaves that unknown.
NO_DEPENDENTS = [
    {"kind": f"{kind}List", "items": []} for kind in ("PodDisruptionBudget", "Service", "HorizontalPodAutoscaler")
]


def dump_of(*objects):
    return {"apiVersion": "v1", "items": json.loads(json.dumps(objects)), "kind": "List"}


def loaded_from(*objects, settings=None, now=0):
    file = io.BytesIO(json.dumps(dump_of(*objects)).encode())
    return load_dump(file, Cache(settings or Settings(), Clock(lambda: now)))


def ledger_of(*objects, settings=None):
    return loaded_from(*objects, settings=settings).cache.snapshot()


def account_of(*objects, settings=None):
    (account,) = ledger_of(*objects, settings=settings).accounts.values()
    return account


def status_of(*objects, settings=None):
    account = account_of(*objects, settings=settings)
    return node_status(NodeView(account.node.name, account, None), settings or Settings(), {}, 1, 0)


def figures(account):
    """Cards, held, available and unhealthy."""
    return len(account.cards), rounded(account.allocated.gpus), rounded(account.available.gpus), len(account.unhealthy)


def condition(status, kind):
    """Its status and reason."""
    found = next(one for one in status["conditions"] if one["type"] == kind)
    return found["status"], found["reason"]


def message(status, kind):
    return next(one["message"] for one in status["conditions"] if one["type"] == kind)
