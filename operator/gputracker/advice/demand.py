"""Room is not spare if a job that waits could use it."""

from collections.abc import Collection, Iterator

from gputracker.advice.consolidate import leaving
from gputracker.ledger import vendors
from gputracker.ledger.marks import DRAIN_ANNOTATION
from gputracker.ledger.records import Pod
from gputracker.ledger.tables import CONTROLLERS
from gputracker.scheduling.cards import Cards
from gputracker.scheduling.moves import Plan, can_move
from gputracker.scheduling.queues.registry import SYSTEMS
from gputracker.scheduling.waiting.matching import pods_of, wants_cards

# With more waiting than this, no node that they could use is spare.
_MOST_PLACED = 100


def keep_room(plan: Plan, away_from: Collection[str] = ()) -> None:
    """Places what can start, and what a drain is about to evict. The rest keep every node that they could use."""
    cluster = plan.cluster

    def is_placed(pod: Pod) -> bool:
        return bool(plan.place([pod], away_from) or (away_from and plan.place([pod])))

    for position, pod in enumerate(cluster.waiting()):
        if position >= _MOST_PLACED or not is_placed(pod) or pod.traits.in_gang:
            shape = plan.filters.of(pod)
            # A gate may belong to Kueue, which adds tolerations as it lifts it.
            plan.wanted |= shape.large & (shape.selected if pod.constraints.gates else shape.allowed)
    for info in cluster.nodes:
        for pod in leaving(info) if info.node.cordoned and DRAIN_ANNOTATION in info.node.annotations else ():
            if can_move(pod):
                is_placed(pod)
    cards = Cards(cluster)
    for pod, is_total in _queued(plan):
        shape = plan.filters.of(pod)
        plan.wanted |= cards.offering(shape.request) if is_total else shape.selected & shape.large


def _queued(plan: Plan) -> Iterator[tuple[Pod, bool]]:
    """The pods that do not exist yet, and whether each stands for a whole PodGroup."""
    ledger = plan.cluster.ledger
    for entry in (one for kind in SYSTEMS for one in ledger.tables.of(kind.entries).values()):
        if not (entry.admitted or entry.paused) and wants_cards(ledger, entry):
            yield from (
                (pod, not entry.pod_sets) for pod in pods_of(entry) if vendors.wants_cards(pod, ledger.settings)
            )
    for one in (one for table in CONTROLLERS for one in ledger.tables.of(table).values()):
        if (
            one.wanted > one.active
            and (one.queue or not one.suspended)
            and vendors.wants_cards(one.pod, ledger.settings)
        ):
            yield one.pod, False
