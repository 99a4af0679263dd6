"""Formats times, numbers and lists of names for messages."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

# Exact: a source names the card. Inferred: the card is a guess.
Attribution = Literal["Exact", "Inferred"]


def attribution(*, exact: bool) -> Attribution:
    return "Exact" if exact else "Inferred"


@lru_cache(maxsize=256)  # A job and its pods have the same times.
def timestamp(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def listed(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    return separator.join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(number: float, noun: str) -> str:
    return f"{round(number, 3):.12g} {noun}{'' if round(number, 3) == 1 else 's'}"


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def quoted(speaker: str, words: str | None) -> str:
    """Returns a whole sentence, which ends in a full stop even if the speaker's words do not."""
    if not (words := (words or "").strip()):
        return ""
    return f'{speaker} says: "{words}"{"" if words.endswith((".", "!", "?")) else "."}'


def duration_in_words(seconds: float) -> str:
    if seconds < 3570:
        return counted(round(seconds / 60), "minute")
    return counted(round(seconds / 86400), "day") if seconds >= 2 * 86400 else counted(round(seconds / 3600), "hour")
