"""Chooses the jobs and cards whose history is worth reading, from what the fleet's cards show now."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from gputracker.ledger.account import Holding, NodeAccount
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.marks import SERVING_LABELS
from gputracker.ledger.readings import NodeReading, reading_of
from gputracker.ledger.records import Pod, Workload
from gputracker.ledger.suspicion_thresholds import SLOW_CLOCK
from gputracker.ledger.suspicions import SuspicionKind

# A node's name, and the driver's index of a card.
CardKey = tuple[str, int]

# The most suspects whose history one read looks at.
MOST_SUSPECTS = 100
_SERVER_KINDS = ("InferenceService", "LeaderWorkerSet", "RayService")
_SERVER_IMAGE = re.compile(r"vllm|sglang|tritonserver|tensorrt-llm|text-generation-inference|llama\.cpp|ollama")


class HeldCard(NamedTuple):
    key: CardKey
    pod: Pod
    # When (Unix time) the pod got the card. Earlier readings are another pod's.
    held_since: float
    model: str | None
    # The pod certainly has this card. False for a guess, and if it is unknown since when.
    certain: bool
    # The pod has all of the card.
    whole: bool

    @property
    def has_own_readings(self) -> bool:
        return self.certain and self.whole


# The cards of pods that may wait for each other.
JobCards = Sequence[HeldCard]


class Suspect(NamedTuple):
    kind: SuspicionKind
    # The card whose history decides, and for a slow card those that it is compared with.
    card: HeldCard
    peers: tuple[HeldCard, ...] = ()
    # For a stall: all cards of the job, and those of them that have no load.
    job: JobCards = ()
    idle: tuple[HeldCard, ...] = ()


def cards_by_job(ledger: Ledger) -> list[JobCards]:
    """Returns the cards of each workload. Workloads that share a pod group are one job."""
    by_workload: defaultdict[tuple[str, Workload], list[HeldCard]] = defaultdict(list)
    for name, account in sorted(ledger.accounts.items()):
        for holding in account.holdings:
            cards = held_cards(account, holding, ledger.readings.get(name))
            by_workload[holding.pod.namespace, holding.pod.workload].extend(cards)
    jobs: defaultdict[tuple[str, str | Workload], list[HeldCard]] = defaultdict(list)
    for (namespace, workload), cards in by_workload.items():
        group = min((card.pod.life.group for card in cards if card.pod.life.group), default=None)
        jobs[namespace, group or workload].extend(cards)
    return [cards for cards in jobs.values() if cards]


def held_cards(account: NodeAccount, holding: Holding, readings: NodeReading | None) -> list[HeldCard]:
    pod, indices = holding.pod, {index for index, _ in holding.shares}
    has_every_card = holding.request.gpus == len(account.cards)
    certain = (holding.exact or has_every_card or len(account.cards) == 1) and pod.life.bound is not None
    whole = holding.request.gpus == len(indices)
    cards = []
    for index in sorted(indices):
        card = account.cards[index]
        reading = reading_of(index, card, readings)
        key = account.node.name, reading.index if reading else index
        cards.append(HeldCard(key, pod, pod.life.bound or 0, card.model, certain, whole))
    return cards


def can_show_a_stall(account: NodeAccount, holding: Holding, readings: NodeReading | None) -> bool:
    """Returns whether each of the pod's cards is its own, and has readings of its load and power.

    A model server is never called stalled, so whether it is remains unknown.
    """

    def is_read(card: HeldCard) -> bool:
        reading = readings.cards.get(card.key[1]) if readings else None
        return reading is not None and reading.utilization is not None and reading.power_watts is not None

    cards = held_cards(account, holding, readings)
    return all(card.has_own_readings and is_read(card) for card in cards) and not _is_model_server(holding.pod)


def _is_model_server(pod: Pod) -> bool:
    if pod.workload.kind in _SERVER_KINDS or not SERVING_LABELS.keys().isdisjoint(pod.labels):
        return True
    # Training with reinforcement learning uses the servers' images too.
    if pod.traits.controlled and pod.traits.runs_to_completion:
        return False
    return bool(pod.models) or any(_SERVER_IMAGE.search(container.image) for container in pod.containers)


def mostly_waiting(jobs: Iterable[JobCards], waiting: Collection[CardKey]) -> list[JobCards]:
    """Returns the jobs of which at least half of the cards have full load and no sign of work."""
    return [
        job
        for job in jobs
        if 2 * sum(card.key in waiting for card in job) >= len(job) and all(card.has_own_readings for card in job)
    ]


def stall_suspects(jobs: Iterable[JobCards], waiting: Collection[CardKey], idle: Collection[CardKey]) -> list[Suspect]:
    """Returns the jobs of which no card works. A card without readings may be the one that does."""
    suspects = []
    for job in mostly_waiting(jobs, waiting):
        others = tuple(card for card in job if card.key not in waiting)
        if all(card.key in idle for card in others) and not _may_wait_for_requests(job, others):
            # The oldest pod has the most history. Its last card is the least likely to be the first rank's.
            card = max((card for card in job if card.key in waiting), key=lambda card: (-card.held_since, card.key))
            suspects.append(Suspect("Stalled", card, job=job, idle=others))
    return suspects


def _may_wait_for_requests(job: JobCards, idle: JobCards) -> bool:
    """A server without requests may wait in a collective, on all of its cards or on all but the first rank's."""
    is_deployment_with_idle_card = any(card.pod.workload.kind == "Deployment" for card in idle)
    return is_deployment_with_idle_card or any(_is_model_server(card.pod) for card in job)


def throttle_suspects(jobs: Iterable[JobCards], throttled: Collection[CardKey]) -> list[Suspect]:
    return [Suspect("Throttled", card) for job in jobs for card in job if card.certain and card.key in throttled]


def slow_suspects(jobs: Iterable[JobCards], low_clocks: Mapping[CardKey, float]) -> Iterator[Suspect]:
    """Yields the cards that may be slower than at least half of their like.

    `low_clocks` has only the slowest cards' clocks, in any unit that is the same for all cards of a model.
    """
    for job in jobs:
        for card in (card for card in job if card.key in low_clocks and card.has_own_readings and card.model):
            alike = [other for other in job if other is not card and _does_like_work(card, other)]
            fast_from = low_clocks[card.key] / SLOW_CLOCK
            faster = [other for other in alike if low_clocks.get(other.key, fast_from) >= fast_from]
            if faster and 2 * len(faster) >= len(alike):
                # A card without a low clock may also be idle or unread, so the peers are from all over the job.
                positions = sorted({0, len(faster) // 2, len(faster) - 1})
                yield Suspect("SlowCard", card, peers=tuple(faster[position] for position in positions))


def _does_like_work(card: HeldCard, other: HeldCard) -> bool:
    # Each replica of a Deployment has traffic of its own.
    is_other_replica = card.pod.workload.kind == "Deployment" and other.pod.key != card.pod.key
    return other.has_own_readings and other.model == card.model and not is_other_replica


def fair_share(suspects: Iterable[Suspect]) -> list[Suspect]:
    """Takes suspects from each namespace in turn, so that one tenant's cannot hide another's."""
    by_namespace: defaultdict[str, list[Suspect]] = defaultdict(list)
    for suspect in suspects:
        by_namespace[suspect.card.pod.namespace].append(suspect)
    in_turn = chain.from_iterable(zip_longest(*by_namespace.values()))
    return [suspect for suspect in in_turn if suspect is not None][:MOST_SUSPECTS]
