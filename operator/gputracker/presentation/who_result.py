"""What `who` prints."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from gputracker.answers.who import HolderRow, Holdings, WhoQuestion
from gputracker.ledger.phrases import counted, listed
from gputracker.presentation.replies import Reply
from gputracker.presentation.result import GROUP_TITLES, Cell, Result, camel_keys
from gputracker.presentation.text import VERIFIED_LEGEND, Figure, age, marked_person
from gputracker.presentation.view import View

_IDLE_LEGEND = (
    "IDLE GPUS have had a load below 5% for a quarter of an hour or more, the longest of them for IDLE FOR. "
    "WASTED is their idle time in GPU-hours, and COST is that at today's prices, in {currency}."
)
_SUSPICIONS = {"Stalled": "possibly stalled", "Throttled": "throttled card", "SlowCard": "slow card"}


def who_result(reply: Reply[Holdings], question: WhoQuestion, view: View) -> Result:
    holdings = reply.answer
    keys = {GROUP_TITLES.get(key, key.upper()): key for key in question.keys}
    cells = [_cells(row, keys, view) for row in holdings.holdings]
    columns = [name for name in _columns(holdings, question, view, list(keys)) if _is_shown(name, keys, cells, view)]
    notes, namespace = [*reply.notes, *holdings.notes], question.wanted.value("namespace") or reply.only_namespace
    matching = "matching " if question.wanted.without("namespace") else ""
    holds = "is known to hold an idle card" if question.only_idle else "holds a card"
    empty = f"No {matching}pod{f' in namespace {namespace}' if namespace else ''} {holds}."
    if view.is_table and cells:
        notes += _legends(holdings, question)
    notes += [f"{suspicion.namespace}: {suspicion.message}" for suspicion in holdings.total.suspicions or ()]

    def data() -> object:
        return [
            {"gpus" if key == "heldGPUs" else key: row[key] for key in row} for row in camel_keys(holdings.holdings)
        ]

    return Result(
        data, columns, [list(map(row.get, columns)) for row in cells], empty if reply.knows_holders else "", notes
    )


def _columns(holdings: Holdings, question: WhoQuestion, view: View, keys: Sequence[str]) -> list[str]:
    columns = [*keys, *([] if "pod" in question.keys else ["PODS"]), "ALLOCATED"]
    if question.only_idle:
        columns += ["IDLE GPUS", "IDLE FOR" if view.is_table else "LONGEST IDLE SECONDS", "WASTED", "COST", "PERSON"]
    else:
        columns += ["USED", "GiB", "FLEET %", "SINCE", "IDLE" if view.is_table else "IDLE SECONDS", "PERSON"]
    if view.is_wide:
        columns += ["MODELS", "NODES"]
    if not view.is_table:
        columns += ["USED IS CARD LOAD", "VERIFIED USERS"]
    columns.append("SUSPECTED")
    if not view.is_table:
        columns += ["IDLE GPUS", "LONGEST IDLE SECONDS", "COST PER HOUR"]
    needs_readings = () if holdings.has_readings else ("USED", "IDLE", "IDLE SECONDS", "USED IS CARD LOAD", "SUSPECTED")
    return [name for name in dict.fromkeys(columns) if name not in needs_readings]


def _is_shown(column: str, keys: Collection[str], cells: Sequence[dict[str, Cell]], view: View) -> bool:
    """A table leaves out some columns when they are empty."""
    may_be_left_out = view.is_table and column in ("SINCE", "PERSON", "SUSPECTED") and column not in keys
    return not may_be_left_out or any(row[column] for row in cells)


def _legends(holdings: Holdings, question: WhoQuestion) -> Iterator[str]:
    if question.only_idle:
        yield _IDLE_LEGEND.format(currency=holdings.currency)
    elif holdings.has_readings:
        yield "USED is the allocated cards times their load. IDLE is how long all of them have had a load below 5%."
        if idle := holdings.total.idle_gpus:
            yield f"Idle now: {counted(idle, 'card')}. `gputracker who --idle` says whose, also where the others work."
    if any(row.verified_users for row in holdings.holdings):
        yield VERIFIED_LEGEND


def _cells(row: HolderRow, keys: Mapping[str, str], view: View) -> dict[str, Cell]:
    people = [marked_person(name, verified=view.is_table and name in row.verified_users) for name in row.users]
    used: Cell = row.used_gpus
    if view.is_table and row.used_gpus is not None and row.used_is_card_load:
        used = Figure.of(row.used_gpus, f"{row.used_gpus:g} (card)")
    return {
        "PODS": row.pods,
        "ALLOCATED": row.held_gpus,
        "USED": used,
        "GiB": row.vram_gib,
        "FLEET %": row.fleet_percent,
        "SINCE": f"{row.since[:16]}Z" if row.since and view.is_table else row.since,
        "IDLE": row.idle_seconds and age(row.idle_seconds),
        "IDLE SECONDS": row.idle_seconds,
        "IDLE GPUS": row.idle_gpus,
        "IDLE FOR": row.longest_idle_seconds and age(row.longest_idle_seconds),
        "LONGEST IDLE SECONDS": row.longest_idle_seconds,
        "WASTED": row.wasted_gpu_hours,
        "COST": row.wasted_cost,
        "COST PER HOUR": row.cost_per_hour,
        "PERSON": listed(people, 2),
        "VERIFIED USERS": ";".join(row.verified_users),
        "SUSPECTED": ", ".join(dict.fromkeys(_SUSPICIONS[suspicion.kind] for suspicion in row.suspicions or ())),
        "MODELS": listed(row.models),
        "NODES": listed(row.nodes),
        "USED IS CARD LOAD": str(row.used_is_card_load).lower(),
    } | {title: getattr(row, key) for title, key in keys.items() if key != "user"}
