"""Keeps Python's garbage collection from stalling the event loop. Reference counting still frees most objects."""

import asyncio
import gc

_FULL_COLLECTION_SECONDS = 300
# Young objects are collected in small portions, and the old ones only by `collect_periodically`.
_THRESHOLDS = (2_000, 2, 2**30)


def collect_only_young_objects() -> None:
    """By default, each poll's new readings would start a collection of everything that the operator holds."""
    gc.set_threshold(*_THRESHOLDS)


def exempt_present_objects() -> None:
    """Nearly all that the listings have allocated stays alive, so later collections need not look at it again."""
    gc.collect()
    gc.freeze()


async def collect_periodically() -> None:
    while True:
        await asyncio.sleep(_FULL_COLLECTION_SECONDS)
        gc.collect()
