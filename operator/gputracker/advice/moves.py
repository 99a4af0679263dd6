"""Finds new nodes for pods, and tells whether the scheduler is bound to find some too."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from gputracker.advice.rooms import Need, Room, Rooms, stays_on_node
from gputracker.ledger.records import Constraints, Pod
from gputracker.ledger.vendors import keys

# Every order and every choice is tried while that takes no more steps than this.
_MOST_STEPS, _MOST_TRIED_PODS = 1000, 12


def can_move(pod: Pod) -> bool:
    """Something makes it again after an eviction, and nothing that we cannot judge ties it down."""
    return (
        pod.workload.kind != "Pod" and not stays_on_node(pod) and set(pod.constraints.unjudged) <= {"runtimeClassName"}
    )


class Plan:
    """Moves that hold together: no room is given away twice, and no node is both filled and emptied."""

    def __init__(self, rooms: Rooms, most_steps: int = _MOST_STEPS) -> None:
        self.rooms, self._most_steps = rooms, most_steps
        self.emptied: set[str] = set()
        self.filled: set[str] = set()
        self._trial: dict[str, Room] = {}
        # Every room as it was when the first node was to be emptied, without what earlier moves had taken.
        self._before_emptying: dict[str, Room] = {}
        # For each shape: the nodes that may still have room, the best last; and how many each held at first.
        self._candidates: dict[Need, list[Room]] = {}
        self._slots: dict[Need, dict[str, int]] = {}
        self._total: dict[Need, int] = {}
        self._ordered: dict[Constraints, list[Room]] = {}
        self._movers: Counter[Need] = Counter()
        self._spoils: dict[tuple[Need, Need], int] = {}

    def place(self, pods: Sequence[Pod], away_from: Collection[str] = ()) -> list[tuple[Pod, str]] | None:
        """A node for each pod, which then counts as taken; or None, and nothing is taken."""
        placed: list[tuple[Pod, str]] = []
        for pod in sorted(pods, key=lambda pod: (-_cards(self.rooms.need(pod)), -pod.requests.get("cpu", 0), pod.key)):
            need = self.rooms.need(pod)
            if (room := self._room_for(need, away_from)) is None:
                for taken, node in placed:
                    self._trial[node].release(taken)
                return None
            self._trial[room.node.name] = room = self._trial.get(room.node.name) or room.copy()
            room.take(need, pod.key)
            placed.append((pod, room.node.name))
        self.filled.update(node for _, node in placed)
        return placed

    def empty(self, node: str, pods: Sequence[Pod]) -> list[tuple[Pod, str]] | None:
        """As `place`, but only if no pod would be left waiting, whichever nodes the scheduler chooses."""
        if not self._before_emptying:
            self._before_emptying = self.rooms.by_name | {name: room.copy() for name, room in self._trial.items()}
        movers = self._movers + Counter(self.rooms.need(pod) for pod in pods)
        if not (self._always_enough(movers, node) or self._every_way_works(movers, node)):
            return None
        if (placed := self.place(pods, {node})) is not None:
            self._movers = movers
            self.emptied.add(node)
            for need, slots in self._slots.items():
                self._total[need] -= slots.pop(node, 0)
        return placed

    def _room_for(self, need: Need, away_from: Collection[str]) -> Room | None:
        if need not in self._candidates:
            open_rooms = self.rooms.open_to(need.pod.constraints)
            if need.pod.constraints not in self._ordered:
                self._ordered[need.pod.constraints] = sorted(open_rooms, key=_preference)
            self._candidates[need] = list(self._ordered[need.pod.constraints])
        candidates, skipped, found = self._candidates[need], [], None
        while candidates and found is None:
            name = candidates[-1].node.name
            if name in away_from:
                skipped.append(candidates.pop())
            elif name in self.emptied or self._trial.get(name, candidates[-1]).lacks(need):
                candidates.pop()
            else:
                found = candidates[-1]
        candidates += skipped
        return found

    def _always_enough(self, movers: Counter[Need], without: str) -> bool:
        """Each shape has more places than all the other pods could spoil between them."""
        for need in reversed(movers):
            lost = self._slots_of(need).get(without, 0)
            spoilt = sum(self._spoilt_by(other, need) * count for other, count in movers.items())
            if self._total[need] - lost <= spoilt - self._spoilt_by(need, need):
                return False
        return True

    def _slots_of(self, need: Need) -> dict[str, int]:
        if need not in self._slots:
            names = (room.node.name for room in self.rooms.open_to(need.pod.constraints))
            rooms = (self._before_emptying[name] for name in names if name not in self.emptied)
            self._slots[need] = {room.node.name: count for room in rooms if (count := room.holds(need))}
            self._total[need] = sum(self._slots[need].values())
        return self._slots[need]

    def _spoilt_by(self, other: Need, need: Need) -> int:
        if (other, need) not in self._spoils:
            ratios = [other.amounts.get(name, 0) / amount for name, amount in need.amounts.items()]
            of_cards = (
                _cards(other) / _cards(need) if _cards(need) and (need.by_annotation or other.by_annotation) else 0
            )
            self._spoils[other, need] = math.ceil(max(of_cards, *ratios))
        return self._spoils[other, need]

    def _every_way_works(self, movers: Counter[Need], without: str) -> bool:
        if movers.total() > _MOST_TRIED_PODS:
            return False
        known = self._before_emptying
        allowed = {need: self._slots_of(need).keys() - {without} for need in movers}
        steps = 0

        def works(left: Counter[Need], changed: dict[str, Room]) -> bool:
            nonlocal steps
            for need in +left:
                choices = [name for name in allowed[need] if not changed.get(name, known[name]).lacks(need)]
                steps += len(choices)
                if not choices or steps > self._most_steps:
                    return False
                for name in choices if left.total() > 1 else ():
                    room = changed.get(name, known[name]).copy()
                    room.take(need, ("", str(steps)))
                    if not works(left - Counter([need]), changed | {name: room}):
                        return False
            return True

        return works(movers, {})


def _cards(need: Need) -> float:
    """About how many cards: a part that is asked for by its memory counts as one."""
    if need.by_annotation:
        return float(need.pod.amounts.get(keys.KAI_FRACTION, 1))
    return sum(need.amounts[name] for name in need.card_resources)


def _preference(room: Room) -> tuple[bool, float, int]:
    """Nodes without cards first, as only pods without cards fit them; then the fullest."""
    account = room.account
    return (
        room.card is None,
        float(account.allocated.gpus) / len(account.cards) if account and room.card else 0,
        len(room.pods),
    )
