"""Keeps Python's search for reference cycles from stalling the event loop. Other garbage is freed at once anyway."""

import asyncio
import gc

_FULL_SEARCH_SECONDS = 300
# Young objects are searched this seldom, and the old ones only by `search_now_and_then`.
_THRESHOLDS = (5_000, 10, 2**30)


def search_only_young_objects() -> None:
    """By default, each poll's new readings would start a search of everything that the operator holds."""
    gc.set_threshold(*_THRESHOLDS)


def exempt_present_objects() -> None:
    """Nearly all that the listings have allocated stays alive, so later searches need not look at it again."""
    gc.collect()
    gc.freeze()


async def search_now_and_then() -> None:
    while True:
        await asyncio.sleep(_FULL_SEARCH_SECONDS)
        gc.collect()
