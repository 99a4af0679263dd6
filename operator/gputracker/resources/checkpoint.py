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
from gputracker.resources.fault_status import fault_records_in, suppressed_signal_status
from gputracker.resources.gpu_node import LastKnown

# The inventory is compressed, so that `kubectl describe` shows a short word instead of lines of JSON. Stored
# inventories can be read only with exactly this dictionary, so it must never change.
_DICTIONARY = (
    b'"devices":[{"name":"gpu.nvidia.com/","card":0,"capacity":[["memory","uuid":"GPU-","sharing":"TimeSlicing"'
    b'"driver_version":"","cuda_version":"{"cards":[{"vendor":"NVIDIA","model":"NVIDIA-H100-80GB-HBM3","vram_bytes":'
    b'}],"units":[{"resource":"nvidia.com/gpu","share":"1","cards":[0,1,2,3,4,5,6,7],"expected":8}],'
    b'"evidence":["capacity","count","memory","product","replicas"],"schemes":["NVIDIA"]}'
)
_RAW_DEFLATE, _MOST_BYTES = -15, 2**22


def last_known(account: NodeAccount) -> LastKnown | None:
    memory = account.fault_records
    if not (account.discovered.cards or account.discovered.vanished or memory.recorded or memory.spent):
        return None
    return LastKnown(
        node_uid=account.node.uid or None,
        inventory=_encode(account.discovered),
        unhealthy=list(account.unhealthy) or None,
        missing_since=None if account.missing_since is None else timestamp(account.missing_since),
        boot_id=memory.boot_id or None,
        booted=None if memory.booted is None else timestamp(memory.booted),
        spent=[suppressed_signal_status(suppressed) for suppressed in memory.spent] or None,
    )


def checkpoint_in(status: Json) -> Checkpoint | None:
    """Returns None if the status has no valid checkpoint. The ledger then starts from scratch."""
    stored = status.get("lastKnown") or {}
    try:
        inventory = _decode(stored["inventory"])
        return Checkpoint(
            stored.get("nodeUID", ""),
            inventory,
            tuple(index for index in stored.get("unhealthy", ()) if 0 <= index < len(inventory.cards)),
            seconds(stored["missingSince"]) if "missingSince" in stored else None,
            {
                (item["namespace"], item["podName"]): tuple(
                    sorted(_share(*pair) for pair in item.get("shares", {}).items())
                )
                for item in status.get("allocationDetails") or ()
            },
            frozenset(
                (item["namespace"], item["podName"])
                for item in status.get("allocationDetails") or ()
                if item.get("attribution") == "Exact"
            ),
            fault_records_in(status),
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
def _encode(inventory: Inventory) -> str:
    packer = zlib.compressobj(9, wbits=_RAW_DEFLATE, zdict=_DICTIONARY)
    packed = packer.compress(_adapter().dump_json(inventory, exclude_defaults=True)) + packer.flush()
    return base64.b64encode(packed).decode()


@lru_cache(maxsize=256)
def _decode(text: str) -> Inventory:
    unpacker = zlib.decompressobj(_RAW_DEFLATE, _DICTIONARY)
    # The first release stored plain JSON.
    plain = text if text.startswith("{") else unpacker.decompress(base64.b64decode(text), _MOST_BYTES)
    inventory = _adapter().validate_json(plain)
    named = [index for unit in inventory.units for index in unit.cards] + [device.card for device in inventory.devices]
    if len(inventory.cards) > MAX_CARDS_PER_NODE or not all(0 <= index < len(inventory.cards) for index in named):
        raise ValueError("no inventory that the operator wrote")
    # The first release stored no scheme, and only HAMi's cards had cores.
    cards = (
        replace(card, scheme="HAMi") if card.offered_cores and not card.scheme else card for card in inventory.cards
    )
    return replace(inventory, cards=tuple(cards))
