"""Decides which pods a fault has hit. The operator and the history both apply the rule in `pods_hit`."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from gputracker.ledger.account import Holding
from gputracker.ledger.checkpoint import Checkpoint
from gputracker.ledger.faults.fault import Crash, Fault, FaultRecords, Hit, places
from gputracker.ledger.faults.reports import NodeObservation, refusal, rejected_at
from gputracker.ledger.faults.updates import FaultUpdate
from gputracker.ledger.records import Pod, PodKey

# A fault starts when a source first shows it. A pod that failed this much earlier may have died of it: dcgm-exporter
# reads a card every 30 s, and is scraped as often.
EARLIER_SECONDS = 60
# A failed pod is remembered for this long, because an Xid may reach the operator this long after it was scraped.
_CRASH_SECONDS = 300
# The most pods that are listed for all open faults together, and for each fault that has ended.
MOST_PODS, MOST_PODS_AFTERWARDS = 256, 8
# The warnings that kill a job.
HARMFUL_WARNINGS = ("Xid94",)


class Suspect(NamedTuple):
    """A pod that was on the node during a fault."""

    # Names the pod. Its `guess` says whether the cards in `shares` are inferred.
    pod: Hit
    # The share that the pod held of each card, by index.
    shares: Mapping[int, Fraction | float]
    # When the pod is known to have held these cards.
    start: float = -math.inf
    end: float = math.inf
    # True if the pod's status names an unhealthy card, or the kubelet rejected the pod for one.
    reported: bool = False
    # True if the pod's status has the health of its devices, so that the loss of one of them would show there.
    reports_health: bool = False


def harms(fault: Fault) -> bool:
    return fault.is_down or fault.signals[0] in HARMFUL_WARNINGS


def pods_hit(fault: Fault, cards: Collection[int], node_cards: int, suspects: Sequence[Suspect]) -> Iterator[Hit]:
    """Yields the suspects that a fault of these cards has hit, or may have hit."""
    # Running pods keep their cards when the device plugin stops, so that fault may have hit nobody.
    plugin_stopped = fault.signals[0] == "NoneOffered"
    holders = [suspect for suspect in suspects if not suspect.pod.guess and suspect.shares.keys() & cards]
    for suspect in suspects:
        on_every_card = not suspect.pod.guess and len(suspect.shares) == node_cards
        if suspect.reported or (on_every_card and not plugin_stopped):
            yield suspect.pod._replace(guess=False)
        elif fault.guess or plugin_stopped:
            if not (fault.guess and suspect.reports_health):
                yield suspect.pod._replace(guess=True)
        elif fault.of_node or (not suspect.pod.guess and suspect.shares.keys() & cards):
            yield suspect.pod._replace(guess=False)
        elif suspect.pod.guess and not _others_fill_card(suspect, holders, cards):
            yield suspect.pod


def _others_fill_card(suspect: Suspect, holders: Sequence[Suspect], cards: Collection[int]) -> bool:
    """Returns whether the named holders had all of the card at some time during the suspect's life."""
    others = [holder for holder in holders if holder.start < suspect.end and suspect.start < holder.end]
    for at in {max(holder.start, suspect.start) for holder in others}:
        present = (holder for holder in others if holder.start <= at < holder.end)
        if round(sum(float(holder.shares.get(card, 0)) for holder in present for card in cards), 9) >= 1:
            return True
    return False


def with_hits(
    state: FaultUpdate,
    scene: NodeObservation,
    holdings: Sequence[Holding],
    last: Checkpoint,
    failed: Mapping[PodKey, Pod],
    now: int,
) -> FaultRecords:
    """Returns the node's faults with the pods that each has hit. `failed` has the recently failed pods of any node."""
    crashes = [crash for crash in state.records.crashes if now - crash.at < _CRASH_SECONDS]
    for key, shares in last.shares.items():
        if key not in scene.pods and (pod := failed.get(key)) and pod.node == scene.node.name:
            crashes.append(Crash(now, _hit(pod, guess=key not in last.exact), tuple(card for card, _ in shares)))
    crashes = list({crash.hit.uid: crash for crash in reversed(crashes)}.values())[::-1][-MOST_PODS:]
    faults, earlier_ids, room = [], {fault.id for fault in last.memory.faults}, MOST_PODS
    for fault in state.records.faults:
        if (fault.end is None or fault.id not in earlier_ids) and harms(fault):
            cards = set(places(fault, scene.cards) or fault.cards)
            suspects = list(_suspects(fault, cards, state, scene, holdings, crashes))
            hits = list(pods_hit(fault, cards, len(scene.cards) or fault.node_cards, suspects))
            faults.append(_add_hits(fault, hits, {pod.uid for pod in scene.pods.values()}))
        else:
            faults.append(fault)
        faults[-1] = _limit_hits(faults[-1], room if fault.end is None else MOST_PODS_AFTERWARDS)
        room -= len(faults[-1].pods) if fault.end is None else 0
    return state.records._replace(faults=tuple(faults), crashes=tuple(crashes))


def _suspects(
    fault: Fault,
    cards: set[int],
    state: FaultUpdate,
    scene: NodeObservation,
    holdings: Sequence[Holding],
    crashes: Sequence[Crash],
) -> Iterator[Suspect]:
    for sighting in state.blame.sightings:
        if sighting.pod and cards.intersection(sighting.cards) and not fault.of_node:
            yield Suspect(_hit(sighting.pod, guess=True), {}, reported=True)
    for holding in holdings:
        life, pod_hit = holding.pod.life, _hit(holding.pod, guess=not holding.exact)
        yield Suspect(pod_hit, dict(holding.shares), life.bound or 0, reports_health=life.unhealthy is not None)
    for crash in crashes:
        # The size of a failed pod's shares is not remembered, so they rule out no other pod.
        if crash.at >= fault.start - EARLIER_SECONDS:
            yield Suspect(crash.hit, dict.fromkeys(crash.cards, 0), crash.at - 1, crash.at - 1)
    for pod in scene.rejected:
        if refusal(pod) and rejected_at(pod) >= fault.start:
            yield Suspect(_hit(pod, guess=True), {}, reported=True)


def _add_hits(fault: Fault, hits: Sequence[Hit], present_uids: set[str]) -> Fault:
    """Adds the hits, and drops earlier guesses about pods that are still there, as more may be known by now."""
    kept = [hit for hit in fault.pods if not (hit.guess and hit.uid in present_uids)]
    # Certain hits come first, so that `_limit_hits` drops guesses before them.
    by_pod: dict[str, Hit] = {}
    for hit in sorted((*kept, *hits), key=lambda hit: hit.guess):
        by_pod.setdefault(hit.uid or hit.pod, hit)
    return fault._replace(pods=tuple(by_pod.values()))


def _limit_hits(fault: Fault, most: int) -> Fault:
    pods = tuple(sorted(fault.pods[:most], key=lambda hit: (hit.guess, hit)))
    return fault._replace(pods=pods, pods_left_out=fault.pods_left_out or len(fault.pods) > most)


def _hit(pod: Pod, *, guess: bool) -> Hit:
    return Hit(pod.namespace, pod.name, pod.uid, str(pod.workload), guess)
