"""Parses sizes of card memory."""

import re
from fractions import Fraction

MIB = 2**20
GIB = 2**30
# No card has this much memory.
MAX_CARD_BYTES = 2**44

# The API server also validates a GPU's memory with this pattern, so it must have no flags and no lookarounds.
CARD_MEMORY_PATTERN = r"^ *([0-9]{1,15}(?:\.[0-9]{1,9})?) *([KkMmGgTt])[Ii]?[Bb]? *$"


def card_memory_bytes(text: str) -> int | None:
    """Parses `16GB`, `16 gb` or `16Gi`, all as 16 GiB, because a card's memory is sold in powers of two."""
    match = re.fullmatch(CARD_MEMORY_PATTERN, text)
    if not match:
        return None
    size = int(Fraction(match[1]) * (1 << 10 * ("kmgt".index(match[2].lower()) + 1)))
    return size if size <= MAX_CARD_BYTES else None


def memory_unit_bytes(card_memory: int) -> int:
    """Returns the unit (GiB, MiB or 1 byte) that makes this number a plausible size for one card's memory."""
    return GIB if card_memory < GIB // MIB else MIB if card_memory <= MAX_CARD_BYTES // MIB else 1
