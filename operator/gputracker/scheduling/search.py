"""Tries the orders in which the scheduler may take some pods, and the nodes that it may choose."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from gputracker.ledger.records import Pod
from gputracker.scheduling.candidates import Candidates, Filters
from gputracker.scheduling.neighbours import Rule
from gputracker.scheduling.node_sets import NodeSet, common, positions, union

# The search goes one call deeper for each pod.
_MOST_SEARCHED_PODS = 200


@dataclass(frozen=True, slots=True)
class Member:
    """So many pods of a gang, which the scheduler cannot tell apart."""

    pod: Pod
    candidates: Candidates
    count: int


@dataclass(slots=True)
class Outcomes:
    # Some way places every pod; some way leaves a pod for which no node is left.
    placed: bool = False
    stuck: bool = False
    # No way was left untried.
    complete: bool = False


class Trial:
    """The nodes, with some of a gang's pods placed on them."""

    def __init__(self, filters: Filters, members: Sequence[Member]) -> None:
        self._filters, self._members = filters, members
        self._infos = list(filters.cluster.nodes)
        self.left = [member.count for member in members]
        # For each member, the nodes that its requests, its ports and the others' anti-affinity leave.
        self._room = [member.candidates.before_tallies for member in members]
        self._counts = {one.rule: Counter(one.counts) for member in members for one in member.candidates.tallies}
        self._tallies = [
            [replace(one, counts=self._counts[one.rule]) for one in member.candidates.tallies] for member in members
        ]
        self._counted_by = [[rule for rule in self._counts if rule.counts(member.pod)] for member in members]
        self._placed: dict[int, tuple[int, ...]] = {}
        self._alike: dict[Hashable, NodeSet] = {}

    def nodes_for(self, member: int) -> NodeSet:
        return common(self._room[member], self._filters.neighbours.allowed(self._tallies[member]).values())

    def placing(self, member: int, position: int) -> Iterator[None]:
        """Places one pod, and takes it back when it is resumed."""
        info, room, placed = self._infos[position], self._room, self._placed
        self._infos[position] = changed = info.copy()
        changed.take(self._members[member].candidates.request, ("", f"{member}/{self.left[member]}"))
        self._room = [nodes & ~self._lost(other, member, position) for other, nodes in enumerate(room)]
        self._placed = placed | {position: tuple(sorted((*placed.get(position, ()), member)))}
        self._count(member, position, 1)
        yield
        self._count(member, position, -1)
        self._infos[position], self._room, self._placed = info, room, placed

    def choices(self, member: int) -> list[int]:
        """One node for each way in which nodes differ."""
        nodes, used = self.nodes_for(member), union(1 << position for position in self._placed)
        found = {(self._kinds[at], self._placed[at]): at for at in self._placed if nodes >> at & 1}
        fresh = (alike & nodes & ~used for alike in self._alike.values())
        return [*found.values(), *((one & -one).bit_length() - 1 for one in fresh if one)]

    def state(self) -> Hashable:
        return frozenset(Counter((self._kinds[at], placed) for at, placed in self._placed.items()).items())

    def find_alike(self) -> None:
        """Nodes that can be swapped without any pod noticing. To be called before one is placed."""
        numbers: dict[Hashable, int] = {}
        self._kinds = {at: numbers.setdefault(self._kind(at), len(numbers)) for at in positions(union(self._room))}
        for position, kind in self._kinds.items():
            self._alike[kind] = self._alike.get(kind, 0) | 1 << position

    def _kind(self, position: int) -> Hashable:
        info, asked = self._infos[position], Counter[str]()
        here = [one for one, room in zip(self._members, self._room, strict=True) if room >> position & 1]
        for one in here:
            most = min(one.count, info.holds(one.candidates.request))
            asked.update({name: amount * most for name, amount in one.candidates.request.amounts.items()})
        # More than all of them could take makes no difference.
        free = tuple(min(info.free.get(name, 0), amount) for name, amount in asked.items())
        parts = (
            (info.card, *sorted(info.spare.values()), info.unopened)
            if any(one.candidates.request.parts_on(info) for one in here)
            else ()
        )
        return (
            free,
            parts,
            tuple(room >> position & 1 for room in self._room),
            *(self._place(rule, position) for rule in self._counts),
        )

    def _place(self, rule: Rule, position: int) -> Hashable:
        """Its domain; or, if it is alone in that, only how many pods count there."""
        value = self._infos[position].node.labels.get(rule.key)
        alone = value is not None and self._filters.cluster.index.domains(rule.key)[value] == 1 << position
        return self._counts[rule][value or ""] if alone else value, rule.nodes >> position & 1

    def _lost(self, other: int, member: int, position: int) -> NodeSet:
        """The nodes that `other` loses by a pod of `member` here."""
        placed, waiting, info = self._members[member], self._members[other], self._infos[position]
        clash = not set(placed.pod.constraints.host_ports).isdisjoint(waiting.pod.constraints.host_ports)
        rules = (one.rule for one in placed.candidates.tallies if one.rule.kind == "pod anti-affinity")
        keys = (rule.key for rule in rules if rule in self._counted_by[other] and rule.key in info.node.labels)
        repelled = union(self._filters.cluster.index.domains(key)[info.node.labels[key]] for key in keys)
        return repelled | (1 << position if clash or info.lacks(waiting.candidates.request) else 0)

    def _count(self, member: int, position: int, change: int) -> None:
        self.left[member] -= change
        labels = self._infos[position].node.labels
        for rule in self._counted_by[member]:
            if rule.key in labels and rule.nodes >> position & 1:
                counts = self._counts[rule]
                counts[labels[rule.key]] += change
                if not counts[labels[rule.key]]:
                    del counts[labels[rule.key]]


def search(filters: Filters, members: Sequence[Member], most_steps: int) -> Outcomes:
    """A pod that finds no node is tried again after every other, so only a state in which none can go on is an end."""
    found = _first_fit(Trial(filters, members))
    if sum(member.count for member in members) > _MOST_SEARCHED_PODS:
        return found
    trial, seen, steps = Trial(filters, members), set[Hashable](), 0
    trial.find_alike()

    def go_on() -> bool:
        """False ends the search."""
        nonlocal steps
        moves = [(member, at) for member, left in enumerate(trial.left) if left for at in trial.choices(member)]
        found.placed |= not any(trial.left)
        found.stuck |= any(trial.left) and not moves
        for member, position in moves:
            steps += len(members)
            if steps > most_steps or (found.placed and found.stuck):
                return False
            for _ in trial.placing(member, position):
                if (state := trial.state()) not in seen:
                    seen.add(state)
                    if not go_on():
                        return False
        return True

    found.complete = go_on()
    return found


def _first_fit(trial: Trial) -> Outcomes:
    while any(trial.left):
        moves = (
            (member, nodes) for member, left in enumerate(trial.left) if left and (nodes := trial.nodes_for(member))
        )
        if (move := next(moves, None)) is None:
            return Outcomes(stuck=True)
        next(trial.placing(move[0], next(positions(move[1]))))
    return Outcomes(placed=True)
