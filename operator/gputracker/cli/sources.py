"""What a read-only command has of one cluster: its ledger, and notes on what that lacks."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, TypeVar

from gputracker.cache.loading import Loaded
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.errors import UserError
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.node_facts import driver_of
from gputracker.ledger.phrases import timestamp
from gputracker.ledger.prices import is_model
from gputracker.ledger.recent_use import Activity
from gputracker.ledger.records import PodKey
from gputracker.ledger.selectors import SelectorError, matches, parse_selector
from gputracker.resources import kinds
from gputracker.resources.conditions import some
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.activity import read_activity
from gputracker.telemetry.current import current_readings
from gputracker.telemetry.prometheus import Prometheus, PrometheusError
from gputracker.telemetry.silence import why_silent

_Value = TypeVar("_Value")


class NotHereError(UserError):
    """The model that was asked about is not in this cluster. Another may have it."""


def ask(access: PrometheusAccess, question: Callable[[Prometheus], Awaitable[_Value]]) -> _Value:
    async def asked() -> _Value:
        async with Prometheus(access) as prometheus:
            return await question(prometheus)

    return asyncio.run(asked())


@dataclass(frozen=True)
class Source:
    ledger: Ledger
    loaded: Loaded
    notes: list[str]
    # The context's, for a manifest that names none.
    namespace: str
    # With the selector for this cluster.
    access: PrometheusAccess
    activity: Mapping[PodKey, Activity] = field(default_factory=dict)

    def now(self) -> float:
        """The time until which waits, faults and other durations are counted."""
        return self.loaded.dump_time.now() if self.loaded.dump_time else time.time()

    def counted_until(self, subject: str) -> list[str]:
        """For a dump, a note that says when `now` is."""
        if not self.loaded.from_dump:
            return []
        if self.loaded.dump_time is None:
            return [f"{subject} are counted until now, because the dump is combined with current readings."]
        if self.loaded.dump_time.newest is None:
            return [f"{subject} are counted until now, because the dump has no timestamp in the past."]
        return [f"{subject} are counted until {timestamp(self.now())}, the newest timestamp in the dump."]

    def driver(self, account: NodeAccount) -> str | None:
        """The operator may know it from readings that are not at hand here."""
        if found := driver_of(account, self.ledger.readings.get(account.node.name)):
            return found
        written = (self.loaded.gpu_node(account.node.name)[1].get("status") or {}).get("nodeInfo") or {}
        return written.get("gpuDriverVersion")

    def unknown_faults(self) -> list[str]:
        """Where an operator runs, it may know of a broken card on a node for which it writes no GPUNode."""
        has_operator = any(self.loaded.cache.objects(kind).keys() for kind in (kinds.TRACKER, kinds.GPU_NODE))
        return without_memory(self) if has_operator else []

    def with_all_pods(self) -> "Source":
        if self.loaded.may_not_list_pods or not self.ledger.holdings_known:
            raise UserError(unknown_holdings(self.loaded))
        return self

    def with_some_pods(self) -> "Source":
        """A dump is answered as it is, with a note."""
        if self.loaded.may_not_list_pods and not self.loaded.only_namespace:
            raise UserError("you may not list pods, in all namespaces or in this one: name yours with -n")
        return self

    def with_some_holdings(self) -> "Source":
        return self if self.ledger.holdings_known else self.with_some_pods()

    def with_idleness(self) -> "Source":
        if not self.ledger.readings:
            return self
        try:
            return replace(
                self, activity=ask(self.access, lambda prometheus: read_activity(prometheus, self.ledger, time.time()))
            )
        except PrometheusError as error:
            return replace(self, notes=[*self.notes, f"No history, so no idle times: {error}."])

    def only(self, selector: str | None, model: str | None, names: list[str] | None = None) -> "Source":
        try:
            rules = parse_selector(selector or "")
        except SelectorError as error:
            raise UserError(f"--selector: {error}") from None
        ledger = self.ledger.only(lambda one: matches(rules, one.node.labels) and (not names or one.node.name in names))
        return replace(self, ledger=ledger).of_model(model)

    def of_model(self, model: str | None) -> "Source":
        """The nodes whose cards are all of this model. Of any other, it is unknown which model is held or free."""
        if not model:
            return self
        fitting = {name: {is_model(model, card) for card in one.cards} for name, one in self.ledger.accounts.items()}
        mixed = sorted(name for name, found in fitting.items() if len(found) > 1)
        notes = [f"Left out, as they have other cards beside {model}: {some(mixed)}."] if mixed else []
        ledger = self.ledger.only(lambda one: fitting[one.node.name] == {True})
        return replace(self, ledger=ledger, notes=self.notes + notes)


def source_of(loaded: Loaded, namespace: str, access: PrometheusAccess, *, with_readings: bool) -> Source:
    cache, now, notes = loaded.cache, time.time(), []

    async def read(prometheus: Prometheus) -> None:
        cache.snapshot()
        readings = await current_readings(prometheus, cache.node_records(), now, faulty=cache.faulty())
        for node, reading in readings.items():
            cache.set_reading(node, reading)
        if why := await why_silent(prometheus, readings, now, lambda: True):
            notes.append(f"No readings: {why}.")

    try:
        if access.url and with_readings:
            ask(access, read)
    except PrometheusError as error:
        notes.append(f"No readings: {error}.")
    ledger = loaded.ledger()
    return Source(ledger, loaded, _notes(loaded, ledger) + notes, namespace, access)


def unknown_holdings(loaded: Loaded) -> str:
    return f"Holdings are unknown: {loaded.why_missing(kinds.POD if kinds.POD in loaded.missing else kinds.CLAIM)}"


def not_counted(ledger: Ledger) -> list[str]:
    names = sorted(name for name, account in ledger.accounts.items() if account.failure)
    return [f"Not fully counted: {some(names)}. `gputracker nodes` says why."] if names else []


def without_memory(source: Source) -> list[str]:
    names = [name for name in sorted(source.ledger.accounts) if not source.loaded.gpu_node(name)[1].get("status")]
    return [f"Faults are unknown for {some(names)}, unless they show now: no GPUNode was read."] if names else []


def shown_name(name: str) -> str:
    return "stdin" if name == "-" else name


@contextlib.contextmanager
def opened(name: str) -> Iterator[BinaryIO]:
    try:
        if name == "-" and sys.stdin.closed:
            raise UserError("stdin can be read only once")
        file = sys.stdin.buffer if name == "-" else Path(name).expanduser().open("rb")
    except OSError as error:
        raise UserError(f"cannot read {name}: {error.strerror}") from None
    with file:
        yield file


def _notes(loaded: Loaded, ledger: Ledger) -> list[str]:
    if loaded.may_not_list_pods:
        return [_second_hand(loaded, ledger)]
    if not ledger.holdings_known:
        return [f"{unknown_holdings(loaded)}."]
    if kinds.SLICE in loaded.missing and any(pod.claims for pod in ledger.all_pods()):
        why = loaded.why_missing(kinds.SLICE)
        return [f"Some pods have ResourceClaims, but {why}: cards that DRA hands out are not counted."]
    lacking = [kind.plural for kind in (kinds.SLICE, kinds.CLAIM, kinds.GPU_NODE, kinds.GPU) if kind in loaded.missing]
    # Most clusters do not serve the kind, so a dump without it is no cause for a note.
    if kinds.TAINT_RULE in loaded.missing and not loaded.from_dump and loaded.cache.store(kinds.SLICE).keys():
        lacking.append(kinds.TAINT_RULE.plural)
    why = "the dump lacks" if loaded.from_dump else "you may not list"
    return [f"Counted without {', '.join(lacking)}, which {why}."] if lacking else []


def _second_hand(loaded: Loaded, ledger: Ledger) -> str:
    own = f" outside {loaded.only_namespace}" if loaded.only_namespace else ""
    unknown = sorted(ledger.unseen)
    if not ledger.holdings_known and len(unknown) == len(ledger.accounts):
        lacking = loaded.why_missing(kinds.GPU_NODE) if kinds.GPU_NODE in loaded.missing else "no GPUNode lists them"
        return f"Holdings are unknown: you may not list pods{own}, and {lacking}."
    return (
        f"You may not list pods{own}. Their cards are as the operator last wrote them to the GPUNodes"
        f"{f', and not fully known on {some(unknown)}' if unknown else ''}; their CPU, memory and labels are not known."
    )
