"""What `who` prints."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from operator import itemgetter

from gputracker.cli.options import View
from gputracker.cli.result import Cell, Result
from gputracker.cli.sources import Source, not_counted
from gputracker.cli.text import Figure, age
from gputracker.ledger.account import Holding, total_of
from gputracker.ledger.errors import UserError
from gputracker.ledger.grouping import LABEL, groups_in
from gputracker.ledger.phrases import listed, timestamp
from gputracker.ledger.pools import rounded
from gputracker.ledger.recent_use import idle_since
from gputracker.ledger.records import Pod
from gputracker.ledger.usage import HoldingUse, holdings_with_usage
from gputracker.resources.base import Json, memory_quantity, tflops_quantity

Grouping = Mapping[str, Callable[[Pod], str | None]]
_FACTS: Grouping = {
    "namespace": lambda pod: pod.namespace,
    "workload": lambda pod: str(pod.workload),
    "pod": lambda pod: pod.name,
    "node": lambda pod: pod.node,
    "user": lambda pod: pod.life.person,
}
_GROUPS = {
    "namespace": ("namespace",),
    "workload": ("namespace", "workload"),
    "pod": ("namespace", "pod", "node"),
    "user": ("user",),
}
_OF_SHARED_CARDS = (
    "A shared card reports one load for all of its pods. For those, USED and IDLE describe the card, and the work "
    "may be another pod's."
)


def grouping(by: str) -> Grouping:
    kind, *more = groups_in(by, list(_GROUPS))
    if more:
        raise UserError("--by takes one grouping here")
    if kind.startswith(LABEL):
        return {"label": lambda pod: pod.labels.get(kind.removeprefix(LABEL))}
    return {fact: _FACTS[fact] for fact in _GROUPS[kind]}


def who_result(source: Source, by: Grouping, namespace: str | None, workload: str | None, view: View) -> Result:
    ledger, now = source.ledger, time.time()
    groups: defaultdict[tuple[str | None, ...], list[HoldingUse]] = defaultdict(list)
    for one in holdings_with_usage(ledger.accounts.values(), ledger.readings):
        pod = one.holding.pod
        if namespace in (None, pod.namespace) and workload in (None, pod.workload.name, str(pod.workload).lower()):
            groups[tuple(fact(pod) for fact in by.values())].append(one)
    entries = []
    for key, members in groups.items():
        entry: Json = dict(zip(by, key, strict=True)) | _sums([one.holding for one in members])
        entry["nodes"] = sorted({one.account.node.name for one in members})
        entry["models"] = sorted({one.account.model for one in members if one.account.model})
        if ledger.readings:
            uses = [one.usage.get("used_gpus") for one in members]
            entry["usedGPUs"] = None if None in uses else round(sum(filter(None, uses)), 2)
            entry["usedIsCardLoad"] = any(member.is_card_load for member in members)
            since = idle_since((member.holding.pod for member in members), source.activity)
            entry["idleSeconds"] = None if since is None else max(0, int(now - since))
        entries.append(entry)
    entries.sort(key=lambda entry: (-entry["gpus"], *(entry[fact] or "" for fact in by)))
    cards = sum(len(account.managed) for account in ledger.accounts.values())
    shown = _columns(by, cards, view, with_readings=bool(ledger.readings))
    if view.is_table:
        empty = [name for name in ("SINCE", "USER") if name.lower() not in by and not any(map(shown[name], entries))]
        shown = {name: cell for name, cell in shown.items() if name not in empty}
    notes = [*source.notes, *not_counted(ledger)]
    if any(entry.get("usedIsCardLoad") for entry in entries):
        notes.append(_OF_SHARED_CARDS)
    if any(None in key for key in groups):
        lacking = "names no person (see userLabels of --config)" if "user" in by else "lacks the label"
        unread = ", or that you may not read" if source.loaded.may_not_list_pods else ""
        notes.append(f"The row without a name has every pod that {lacking}{unread}.")
    is_known = ledger.holdings_known or (namespace is not None and namespace == source.loaded.only_namespace)
    rows = [[cell(entry) for cell in shown.values()] for entry in entries]
    return Result(lambda: entries, list(shown), rows, "No pod holds a card." if is_known else "", notes)


def _sums(holdings: list[Holding]) -> Json:
    held, lives = total_of(one.request for one in holdings), [one.pod.life for one in holdings]
    starts = [life.bound for life in lives]
    return {
        "pods": len(holdings),
        "gpus": rounded(held.gpus),
        "vram": memory_quantity(held.vram_bytes),
        "tflops": tflops_quantity(held.gflops),
        "vramGiB": held.vram_bytes and round(held.vram_bytes / 2**30, 1),
        "since": None if None in starts else timestamp(min(filter(None, starts))),
        "users": sorted({life.person for life in lives if life.person}),
    }


def _columns(by: Grouping, cards: int, view: View, *, with_readings: bool) -> dict[str, Callable[[Json], Cell]]:
    keys = {fact.upper(): fact for fact in (*by, *(() if "pod" in by else ("pods",)))} | {"HELD": "gpus"}
    keys |= ({"USED": "usedGPUs"} if with_readings else {}) | {"GiB": "vramGiB"}
    shown: dict[str, Callable[[Json], Cell]] = {name: itemgetter(key) for name, key in keys.items()}
    shown["FLEET %"] = lambda entry: round(100 * entry["gpus"] / cards) if cards else None
    if view.is_table:
        shown |= {"USED": _used_cell} if with_readings else {}
        shown["SINCE"] = lambda entry: entry["since"] and f"{entry['since'][:16]}Z"
        shown |= {"IDLE": lambda entry: entry["idleSeconds"] and age(entry["idleSeconds"])} if with_readings else {}
    else:
        shown |= {"SINCE": itemgetter("since")} | ({"IDLE SECONDS": itemgetter("idleSeconds")} if with_readings else {})
    if "user" not in by:
        shown["USER"] = lambda entry: listed(entry["users"], 2)
    if view.is_wide:
        shown |= {"MODELS": lambda entry: listed(entry["models"]), "NODES": lambda entry: listed(entry["nodes"])}
    if with_readings and not view.is_table:
        shown["USED IS CARD LOAD"] = lambda entry: str(entry["usedIsCardLoad"]).lower()
    return shown


def _used_cell(entry: Json) -> Cell:
    used: float | None = entry["usedGPUs"]
    return Figure.of(used, f"{used:g} (card)") if used is not None and entry["usedIsCardLoad"] else used
