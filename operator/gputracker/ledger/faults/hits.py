"""Who held a card when it failed."""

from collections.abc import Iterator, Mapping, Sequence

from gputracker.ledger.account import Holding
from gputracker.ledger.checkpoint import Checkpoint
from gputracker.ledger.faults.fault import Crash, Fault, FaultRecords, Hit, places
from gputracker.ledger.faults.following import Followed
from gputracker.ledger.faults.sightings import Scene, refusal, rejected_at
from gputracker.ledger.records import Pod, PodKey

# A fault starts when a source first shows it. A pod that failed this much earlier may have died of it: dcgm-exporter
# reads a card every 30 s, and is scraped as often.
EARLIER_SECONDS = 60
# And an Xid may reach us this much after it was scraped.
_CRASH_SECONDS = 300
# Of all open faults together, and of each that has ended.
MOST_PODS, MOST_PODS_AFTERWARDS = 256, 8
# The warnings that kill a job.
HARMFUL_WARNINGS = ("Xid94",)


def with_hits(
    known: Followed, scene: Scene, holdings: Sequence[Holding], last: Checkpoint, failed: Mapping[PodKey, Pod], now: int
) -> FaultRecords:
    """`failed` has pods that have failed lately, on any node."""
    crashes = [one for one in known.memory.crashes if now - one.at < _CRASH_SECONDS]
    for key, shares in last.shares.items():
        if key not in scene.pods and (pod := failed.get(key)) and pod.node == scene.node.name:
            crashes.append(Crash(now, _hit(pod, guess=key not in last.exact), tuple(at for at, _ in shares)))
    crashes = list({one.hit.uid: one for one in reversed(crashes)}.values())[::-1][-MOST_PODS:]
    faults, before, room = [], {one.id for one in last.memory.faults}, MOST_PODS
    for fault in known.memory.faults:
        if (fault.end is None or fault.id not in before) and harms(fault):
            found = list(_hits(fault, known, scene, holdings, crashes))
            faults.append(_with(fault, found, {pod.uid for pod in scene.pods.values()}))
        else:
            faults.append(fault)
        faults[-1] = _cut(faults[-1], room if fault.end is None else MOST_PODS_AFTERWARDS)
        room -= len(faults[-1].pods) if fault.end is None else 0
    return known.memory._replace(faults=tuple(faults), crashes=tuple(crashes))


def harms(fault: Fault) -> bool:
    return fault.is_down or fault.signals[0] in HARMFUL_WARNINGS


def _hits(
    fault: Fault, known: Followed, scene: Scene, holdings: Sequence[Holding], crashes: Sequence[Crash]
) -> Iterator[Hit]:
    at = set(places(fault, scene.cards) or fault.cards)
    said = [one for one in known.blame.sightings if one.pod and at.intersection(one.cards) and not fault.of_node]
    yield from (_hit(one.pod, guess=False) for one in said if one.pod)
    # A plugin that has stopped leaves running pods their cards.
    unsure = fault.guess or fault.signals[0] == "NoneOffered"
    named = sum(share for one in holdings if one.exact for index, share in one.shares if index in at)
    is_full = not unsure and not fault.of_node and named >= 1
    for holding in holdings:
        pod, cards = holding.pod, {index for index, _ in holding.shares}
        has_all = len(cards) == len(scene.cards) and fault.signals[0] != "NoneOffered"
        if has_all or (not unsure and (fault.of_node or (holding.exact and cards & at))):
            yield _hit(pod, guess=False)
        # Where a pod's status has the health of its devices, a lost unit that is its own shows there.
        elif (unsure or not (holding.exact or is_full)) and not (fault.guess and pod.life.unhealthy is not None):
            yield _hit(pod, guess=True)
    for crash in crashes:
        if crash.at >= fault.start - EARLIER_SECONDS and (unsure or crash.hit.guess or at.intersection(crash.cards)):
            yield crash.hit._replace(guess=unsure or (crash.hit.guess and not fault.of_node))
    yield from (_hit(pod, guess=False) for pod in scene.rejected if refusal(pod) and rejected_at(pod) >= fault.start)


def _with(fault: Fault, found: Sequence[Hit], present: set[str]) -> Fault:
    """A guess about a pod that is still there is made afresh, as more may be known by now."""
    kept = [one for one in fault.pods if not (one.guess and one.uid in present)]
    # The certain come first, and so are the last to be left out.
    hits: dict[str, Hit] = {}
    for hit in sorted((*kept, *found), key=lambda one: one.guess):
        hits.setdefault(hit.uid or hit.pod, hit)
    return fault._replace(pods=tuple(hits.values()))


def _cut(fault: Fault, most: int) -> Fault:
    pods = tuple(sorted(fault.pods[:most], key=lambda one: (one.guess, one)))
    return fault._replace(pods=pods, pods_left_out=fault.pods_left_out or len(fault.pods) > most)


def _hit(pod: Pod, *, guess: bool) -> Hit:
    return Hit(pod.namespace, pod.name, pod.uid, str(pod.workload), guess)
