"""Keeps a node's `Checkpoint` in its GPUNode's status, and reads it back."""

import base64
import zlib
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache

from pydantic import TypeAdapter

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.checkpoint import Checkpoint
from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, Inventory
from gputracker.resources.base import Json, seconds, timestamp
from gputracker.resources.fault_status import memory_in, spent_status
from gputracker.resources.gpu_node import LastKnown

# The inventory is packed, so that `kubectl describe` shows a short word in place of lines of JSON. What is stored can
# be read only with this very dictionary, so it must never change.
_DICTIONARY = (
    b'"devices":[{"name":"gpu.nvidia.com/","card":0,"capacity":[["memory","uuid":"GPU-","sharing":"TimeSlicing"'
    b'"driver_version":"","cuda_version":"{"cards":[{"vendor":"NVIDIA","model":"NVIDIA-H100-80GB-HBM3","vram_bytes":'
    b'}],"units":[{"resource":"nvidia.com/gpu","share":"1","cards":[0,1,2,3,4,5,6,7],"expected":8}],'
    b'"evidence":["capacity","count","memory","product","replicas"],"schemes":["NVIDIA"]}'
)
_RAW_DEFLATE, _MOST_BYTES = -15, 2**22


def last_known(account: NodeAccount) -> LastKnown | None:
    memory = account.memory
    if not (account.discovered.cards or account.discovered.vanished or memory.recorded or memory.spent):
        return None
    return LastKnown(
        node_uid=account.node.uid or None,
        inventory=_encoded(account.discovered),
        unhealthy=list(account.unhealthy) or None,
        missing_since=None if account.missing_since is None else timestamp(account.missing_since),
        boot_id=memory.boot_id or None,
        booted=None if memory.booted is None else timestamp(memory.booted),
        spent=[spent_status(one) for one in memory.spent] or None,
    )


def checkpoint_in(status: Json) -> Checkpoint | None:
    """None where the status has none, or was edited into something else: the ledger then starts afresh."""
    known = status.get("lastKnown") or {}
    try:
        inventory = _decoded(known["inventory"])
        return Checkpoint(
            known.get("nodeUID", ""),
            inventory,
            tuple(index for index in known.get("unhealthy", ()) if 0 <= index < len(inventory.cards)),
            seconds(known["missingSince"]) if "missingSince" in known else None,
            {
                (item["namespace"], item["podName"]): tuple(
                    sorted(_share(*one) for one in item.get("shares", {}).items())
                )
                for item in status.get("allocationDetails") or ()
            },
            frozenset(
                (item["namespace"], item["podName"])
                for item in status.get("allocationDetails") or ()
                if item.get("attribution") == "Exact"
            ),
            memory_in(status),
        )
    except (ValueError, TypeError, KeyError, ZeroDivisionError, zlib.error):
        return None


def _share(index: str, share: str) -> tuple[int, Fraction]:
    top, _, bottom = share.partition("/")
    return abs(int(index)), Fraction(int(top), int(bottom or 1))


@cache
def _adapter() -> TypeAdapter[Inventory]:
    return TypeAdapter(Inventory)


@lru_cache(maxsize=256)
def _encoded(inventory: Inventory) -> str:
    packer = zlib.compressobj(9, wbits=_RAW_DEFLATE, zdict=_DICTIONARY)
    packed = packer.compress(_adapter().dump_json(inventory, exclude_defaults=True)) + packer.flush()
    return base64.b64encode(packed).decode()


@lru_cache(maxsize=256)
def _decoded(text: str) -> Inventory:
    unpacker = zlib.decompressobj(_RAW_DEFLATE, _DICTIONARY)
    # Older checkpoints are plain JSON.
    plain = text if text.startswith("{") else unpacker.decompress(base64.b64decode(text), _MOST_BYTES)
    inventory = _adapter().validate_json(plain)
    named = [*(index for unit in inventory.units for index in unit.cards), *(one.card for one in inventory.devices)]
    if len(inventory.cards) > MAX_CARDS_PER_NODE or not all(0 <= index < len(inventory.cards) for index in named):
        raise ValueError("no inventory that the operator wrote")
    # Older checkpoints name no scheme, and only HAMi's cards had cores.
    cards = (replace(one, scheme="HAMi") if one.offered_cores and not one.scheme else one for one in inventory.cards)
    return replace(inventory, cards=tuple(cards))
