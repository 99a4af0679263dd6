"""Reads the share of a card that a pod requests by annotation, for schedulers that record it nowhere else."""

from collections.abc import Callable, Sequence

from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, WHOLE, Allocation, Card
from gputracker.ledger.records import Pod
from gputracker.ledger.sizes import MAX_CARD_BYTES


def part_of(
    pod: Pod, card: Card, keys: Sequence[str], read: Callable[[Pod, Card], Allocation]
) -> tuple[Allocation | None, tuple[str, ...]]:
    """Returns the pod's share of each of its cards, and doubts. A share that is unknown counts as the whole card."""

    def whole(why: str) -> tuple[Allocation, tuple[str, ...]]:
        doubt = f"Pod {pod.namespace}/{pod.name}: {why}, so it counts as holding the whole card."
        return Allocation(WHOLE, one_per_card=True), (doubt,)

    for key in keys:
        if key in pod.annotations and pod.amounts.get(key, -1) < 0:
            return whole(f"annotation {key}={pod.annotations[key]!r} cannot be read")
    if not any(pod.amounts.get(key) for key in keys):
        return None, ()
    part = read(pod, card)
    if not part.share:
        return whole("its share is unknown without the card's memory or TFLOPS")
    if part.share > WHOLE or max(part.vram_bytes or 0, part.gflops or 0) > MAX_CARD_BYTES:
        return whole("it asks for more than one card has")
    return part, ()


def number_of_cards(pod: Pod, key: str) -> int:
    """Returns the number in the annotation: 1 if it is absent, and MAX_CARDS_PER_NODE if it cannot be read."""
    stated = pod.annotations.get(key, "").strip() or "1"
    return min(MAX_CARDS_PER_NODE, max(1, int(stated))) if stated.isdecimal() else MAX_CARDS_PER_NODE
