"""Who holds the cards now, what they use, and what that costs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec import UNSET, UnsetType

from gputracker.answers.answer import HOW_TO_GET_READINGS, Answer, Cards, Viewer
from gputracker.answers.filters import Filter
from gputracker.answers.mistyped_names import notes_on_mistyped_names
from gputracker.answers.selection import open_faults, select_holdings, selection_notes
from gputracker.answers.snapshot import Snapshot
from gputracker.ledger.account import total_of
from gputracker.ledger.grouping import LABEL, groups_in
from gputracker.ledger.idleness import SHORTEST_IDLE_SECONDS, IdleCards, idle_cards, idle_since, may_be_working
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.periods import ArgumentError
from gputracker.ledger.phrases import listed, timestamp
from gputracker.ledger.pools import rounded
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.suspects import can_show_a_stall
from gputracker.ledger.suspicions import Evidence, SuspicionKind
from gputracker.ledger.usage import HoldingUse
from gputracker.resources.base import memory_quantity, tflops_quantity

# For each grouping: the fields that name one of its rows.
_ROW_KEYS = {
    "namespace": ("namespace",),
    "workload": ("namespace", "workload"),
    "pod": ("namespace", "pod", "node"),
    "user": ("user",),
}


@dataclass(frozen=True, slots=True)
class WhoQuestion:
    # The fields of `HolderRow` that name a row.
    keys: tuple[str, ...]
    # The pod label whose value is the field `label`.
    label: str | None
    wanted: Filter
    # If true, only the pods that have an idle card are added up.
    only_idle: bool = False

    @classmethod
    def of(cls, by: str, wanted: Filter, *, only_idle: bool = False) -> "WhoQuestion":
        groupings = groups_in(by, list(_ROW_KEYS))
        labels = [grouping.removeprefix(LABEL) for grouping in groupings if grouping.startswith(LABEL)]
        if len(labels) > 1:
            raise ArgumentError("by", "must have at most one label")
        keys = (key for grouping in groupings for key in _ROW_KEYS.get(grouping, ("label",)))
        return cls(tuple(dict.fromkeys(keys)), labels[0] if labels else None, wanted, only_idle)

    def key_of(self, pod: Pod) -> tuple[str | None, ...]:
        names = {"namespace": pod.namespace, "workload": str(pod.workload), "pod": pod.name, "node": pod.node}
        names |= {"user": pod.life.person, "label": pod.labels.get(self.label or "")}
        return tuple(names[key] for key in self.keys)


class HolderFault(msgspec.Struct, frozen=True, order=True):
    cause: str
    # False: the fault is on the pod's node, and no source says whether it is on one of the pod's cards.
    exact: bool
    meaning: str


class HolderSuspicion(msgspec.Struct, frozen=True):
    """A job that may be stalled, or a card that is slow. It is neither a fault nor a reason to reclaim."""

    kind: SuspicionKind
    namespace: str
    workload: str
    since: str
    # The throttled or slow card. Both are null for a stall.
    node: str | None
    card: int | None
    evidence: tuple[Evidence, ...]
    message: str


class HolderRow(msgspec.Struct, kw_only=True, gc=False):
    # A row has only the keys that it is grouped by.
    namespace: str | UnsetType = UNSET
    workload: str | UnsetType = UNSET
    pod: str | UnsetType = UNSET
    node: str | UnsetType = UNSET
    user: str | UnsetType | None = UNSET
    label: str | UnsetType | None = UNSET
    jobs: int
    pods: int
    held_gpus: Cards
    # Its part of all the cards of the cluster, whatever the filter is.
    fleet_percent: int | None
    vram: str | None
    vram_gib: Cards | None
    tflops: str | None
    # The cards that have a reading, and their mean load from 0 to 1.
    measured_gpus: Cards
    load: float | None
    # The cards weighted by their load. It is known only if all of them have a reading.
    used_gpus: Cards | None
    # The load is that of a shared card, and may be another pod's work.
    used_is_card_load: bool
    # How long all of its cards have been idle.
    idle_seconds: int | None
    # Its cards that are idle, even if others are busy; the longest idle time of one; and what their idle time has
    # wasted, at today's prices. They count only cards with readings, and are null if it has none.
    idle_gpus: Cards | None
    longest_idle_seconds: int | None
    wasted_gpu_hours: float | None
    wasted_cost: float | None
    # The cards that have a price. The costs are of those cards alone.
    priced_gpus: Cards
    cost_per_hour: float | None
    idle_cost_per_hour: float | None
    since: str | None
    queue: str | None
    namespaces: list[str]
    users: list[str]
    # Those of `users` whom the admission policy has recorded as the creator of all pods here that bear their name.
    verified_users: list[str]
    nodes: list[str]
    models: list[str]
    faults: list[HolderFault]
    # Null if none was found, but a card could not be checked: it is shared, a guess, unread or a model server's.
    suspicions: list[HolderSuspicion] | None


class Holdings(Answer):
    currency: str
    # The rows with the most cards come first. If only idle ones were asked for, those that have wasted the most do.
    holdings: list[HolderRow]
    total: HolderRow
    # False if no card of the cluster has a reading.
    has_readings: bool


def answer_who(question: WhoQuestion, viewer: Viewer, snapshot: Snapshot) -> Holdings:
    ledger = snapshot.ledger
    uses = [use for use in select_holdings(snapshot, question.wanted) if viewer.sees(use.holding.pod.namespace)]
    idle = {use.holding.pod.key: idle_cards(use, ledger.activity or {}, snapshot.now) for use in uses}
    idle_notes = list(_notes_on_unknown_idleness(uses, ledger)) if question.only_idle else []
    uses = [use for use in uses if idle[use.holding.pod.key] or not question.only_idle]
    groups: defaultdict[tuple[str | None, ...], list[HoldingUse]] = defaultdict(list)
    for use in uses:
        groups[question.key_of(use.holding.pod)].append(use)
    fleet_cards = sum(len(account.managed) for account in ledger.accounts.values()) if viewer.sees_nodes else 0
    add_up = partial(
        _add_up, snapshot=snapshot, fleet_cards=fleet_cards, idle=idle, suspicions=_suspicions_by_pod(ledger)
    )
    rows = [
        msgspec.structs.replace(add_up(groups[key]), **dict(zip(question.keys, key, strict=True)))
        for key in sorted(groups, key=lambda key: [name or "" for name in key])
    ]
    total = add_up(uses)
    notes = [*(selection_notes(snapshot, question.wanted) if viewer.sees_nodes else []), *idle_notes]
    if not uses:
        notes += notes_on_mistyped_names(ledger, question.wanted, viewer)
        notes += question.wanted.note_on_states(
            "running, idle, suspected, Stalled, Throttled, SlowCard, or the cause of a fault"
        )
    if uses and ledger.readings and ledger.suspicions is None:
        notes.append("It is unknown whether a job is stalled or slow, because the past readings have not been read.")
    uncounted = sorted(name for name, account in ledger.accounts.items() if account.failure)
    if uncounted and viewer.sees_nodes:
        notes.append(f"These nodes are not fully counted: {listed(uncounted)}. `gputracker nodes` says why.")
    if total.used_is_card_load:
        notes.append(
            "A shared card reports one load for all of its pods. Where a figure is marked (card), the use and the "
            "idle time describe the card, and the work may be another pod's."
        )
    if "user" in question.keys and any(not use.holding.pod.life.person for use in uses):
        notes.append("The pods in a row without a person lack a label that names one, such as gputracker.dev/user.")
    if question.label and any(row.label is None for row in rows):
        notes.append(f"Pods without the label {question.label} are in the row without a name.")
    return Holdings(
        currency=ledger.settings.currency,
        holdings=sorted(rows, key=lambda row: -((row.wasted_gpu_hours or 0) if question.only_idle else row.held_gpus)),
        total=total,
        has_readings=bool(ledger.readings),
        notes=notes,
        hidden=[] if viewer.sees_nodes else ["holdings.fleet_percent", "total.fleet_percent"],
    )


def _notes_on_unknown_idleness(uses: Sequence[HoldingUse], ledger: Ledger) -> Iterator[str]:
    if not ledger.readings:
        yield f"It is unknown which cards are idle, because there are no readings of their load. {HOW_TO_GET_READINGS}"
    elif ledger.activity is None:
        yield "It is unknown which cards are idle, because their past readings have not been read. Try again shortly."
    elif unknown := [use for use in uses if not use.is_busy and _idle_seconds([use], ledger, 0) is None]:
        names = sorted("/".join(use.holding.pod.key) for use in unknown)
        yield f"These pods lack readings of their cards, so they may be idle too: {listed(names)}."


def _suspicions_by_pod(ledger: Ledger) -> Mapping[PodKey, list[HolderSuspicion]]:
    """A holder already sees the names of its own nodes, so the messages name them."""
    by_pod: defaultdict[PodKey, list[HolderSuspicion]] = defaultdict(list)
    for suspicion in ledger.suspicions or ():
        shown = HolderSuspicion(
            kind=suspicion.kind,
            namespace=suspicion.namespace,
            workload=str(suspicion.workload),
            since=timestamp(suspicion.since),
            node=suspicion.node,
            card=suspicion.card,
            evidence=suspicion.evidence,
            message=suspicion.in_words(),
        )
        for key in suspicion.pods:
            by_pod[key].append(shown)
    return by_pod


def _add_up(
    uses: Sequence[HoldingUse],
    snapshot: Snapshot,
    fleet_cards: int,
    idle: Mapping[PodKey, Sequence[IdleCards]],
    suspicions: Mapping[PodKey, Sequence[HolderSuspicion]],
) -> HolderRow:
    def sum_of(measure: str) -> float | None:
        amounts = [use.usage[measure] for use in uses if measure in use.usage]
        return round(sum(amounts), 6) if amounts else None

    pods, allocated = [use.holding.pod for use in uses], total_of(use.holding.request for use in uses)
    measured, used = sum_of("measured_gpus") or 0, sum_of("used_gpus") or 0
    starts = [pod.life.bound for pod in pods if pod.life.bound]
    ledger, its_idle = snapshot.ledger, [cards for pod in pods for cards in idle[pod.key]]
    knows_idleness = any(_has_idle_times(use, ledger) for use in uses)
    costs = [cards.gpu_hours * cards.price for cards in its_idle if cards.price is not None]
    users = {pod.life.person for pod in pods if pod.life.person}
    its_suspicions = dict.fromkeys(suspicion for pod in pods for suspicion in suspicions.get(pod.key, ()))
    was_checked = ledger.suspicions is not None and all(
        can_show_a_stall(use.account, use.holding, ledger.readings.get(use.account.node.name)) for use in uses
    )
    return HolderRow(
        jobs=len({(pod.namespace, pod.workload) for pod in pods}),
        pods=len(pods),
        held_gpus=rounded(allocated.gpus),
        fleet_percent=round(100 * allocated.gpus / fleet_cards) if fleet_cards else None,
        vram=memory_quantity(allocated.vram_bytes),
        vram_gib=allocated.vram_bytes and round(allocated.vram_bytes / 2**30, 1),
        tflops=tflops_quantity(allocated.gflops),
        measured_gpus=measured,
        load=round(used / measured, 4) if measured else None,
        used_gpus=round(used, 2) if all(use.measured_gpus for use in uses) else None,
        used_is_card_load=any(use.is_card_load for use in uses),
        idle_seconds=_idle_seconds(uses, ledger, snapshot.now),
        idle_gpus=rounded(sum(cards.gpus for cards in its_idle)) if knows_idleness else None,
        longest_idle_seconds=int(max((cards.seconds for cards in its_idle), default=0)) if knows_idleness else None,
        wasted_gpu_hours=round(sum(cards.gpu_hours for cards in its_idle), 2) if knows_idleness else None,
        wasted_cost=round(sum(costs), 2) if knows_idleness and len(costs) == len(its_idle) else None,
        priced_gpus=sum_of("priced_gpus") or 0,
        cost_per_hour=sum_of("cost_per_hour"),
        idle_cost_per_hour=sum_of("idle_cost_per_hour"),
        since=timestamp(min(starts)) if pods and len(starts) == len(pods) else None,
        queue=next((pod.life.queue for pod in pods if pod.life.queue), None),
        namespaces=sorted({pod.namespace for pod in pods}),
        users=sorted(users),
        verified_users=sorted(users.difference(pod.life.person for pod in pods if not pod.life.person_verified)),
        nodes=sorted({use.account.node.name for use in uses}),
        models=sorted({model for use in uses if (model := use.account.model)}),
        faults=sorted(
            {
                HolderFault(fault.cause.code, not hit.guess, fault.cause.meaning)
                for use in uses
                for fault, hit in open_faults(use)
            }
        ),
        suspicions=list(its_suspicions) if its_suspicions or was_checked else None,
    )


def _has_idle_times(use: HoldingUse, ledger: Ledger) -> bool:
    """Returns whether any of the pod's cards has both past readings and a current one."""
    activity = (ledger.activity or {}).get(use.holding.pod.key)
    has_past = activity is not None and (activity.idle_since is not None or bool(activity.cards))
    return has_past and any(index in use.busy for index, _ in use.holding.shares)


def _idle_seconds(uses: Sequence[HoldingUse], ledger: Ledger, now: float) -> int | None:
    since = idle_since((use.holding.pod for use in uses), ledger.activity or {})
    if since is None or any(map(may_be_working, uses)):
        return 0 if any(use.is_busy for use in uses) else None
    return int(now - since) if now - since >= SHORTEST_IDLE_SECONDS else 0
