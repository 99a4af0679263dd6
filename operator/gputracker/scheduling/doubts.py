"""What was not judged, and which answer it could overturn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from gputracker.ledger.tables import Table, Tables

Verdict = Literal["yes", "no", "unknown"]


@dataclass(frozen=True, slots=True)
class Doubt:
    what: str
    # It could refuse a job that seems to fit; it could let in one that seems not to.
    may_refuse: bool = True
    may_admit: bool = False


@dataclass(frozen=True, slots=True)
class Refusal:
    """What keeps a job from starting: a word for programs, and sentences that end in the cure."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Check:
    """What one of the gates that a job must pass would say."""

    refusal: Refusal | None = None
    doubts: Sequence[Doubt] = ()


def unread(tables: Tables, table: Table[Any], what: str, namespace: str = "") -> list[Doubt]:
    """For a kind that a job need not have any of. A dump is answered as it is, so its gap overturns nothing."""
    gap = tables.gap(table, namespace)
    if gap is None or gap.cause == "absent":
        return []
    return [Doubt(what, may_refuse=False) if gap.cause == "dump" else Doubt(f"{what} ({gap.in_words(table.name)})")]


def not_found(tables: Tables, table: Table[Any], what: str, namespace: str = "") -> Doubt | None:
    """For an object that a job names and that is not in its table. None: it does not exist."""
    gap = tables.gap(table, namespace)
    return None if gap is None or gap.cause == "absent" else Doubt(f"{what} ({gap.in_words(table.name)})")


def phrases(doubts: Iterable[Doubt]) -> list[str]:
    return list(dict.fromkeys(doubt.what for doubt in doubts))


def not_judged(doubts: Iterable[Doubt]) -> str:
    named = phrases(doubt for doubt in doubts if doubt.may_refuse or doubt.may_admit)
    return f"Not judged: {'; '.join(named)}." if named else ""


def verdict_of(checks: Sequence[Check]) -> Verdict:
    if any(check.refusal and not any(doubt.may_admit for doubt in check.doubts) for check in checks):
        return "no"
    return (
        "unknown"
        if any(check.refusal or any(doubt.may_refuse for doubt in check.doubts) for check in checks)
        else "yes"
    )
