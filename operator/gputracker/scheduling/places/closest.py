"""Explains why no place has room for a job: which comes closest, who is in the way there, and until when."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from gputracker.ledger.phrases import counted, timestamp
from gputracker.ledger.records import Pod, Workload
from gputracker.scheduling.cards import Cards, DeviceOnlyRequests
from gputracker.scheduling.deadlines import Deadlines
from gputracker.scheduling.doubts import Check, Doubt, Refusal
from gputracker.scheduling.node_sets import positions
from gputracker.scheduling.places.divisions import NamedPlace
from gputracker.scheduling.places.fewest import Opening, OpeningSearch
from gputracker.scheduling.places.mixed_pods import MixedPodsSearch
from gputracker.scheduling.places.room import Need, Room, pods_in
from gputracker.scheduling.queues.system import QuotaHolder
from gputracker.scheduling.wording import Guarded, Text, joined, paragraph

# One answer makes this many searches that consider CPU and memory, or pods of several kinds.
# Later jobs get no list of jobs in the way.
_MOST_FULL_SEARCHES = 20
_NO_NODE = "no node that is large enough has all the labels of the flavor and its Topology, and is open to the pods"
_JobKey = tuple[str, Workload]
# The jobs that would make room, if any were found; the place; and the pods that it has room for now.
_Closest = tuple[Opening[_JobKey] | None, NamedPlace, int]


@dataclass(frozen=True, slots=True)
class PlaceCheck:
    """Whether a job fits where it must be."""

    refusal: Refusal | None = None
    doubts: Sequence[Doubt] = ()
    # A place in which the whole job fits, or else the closest one. None if it need not be in one place.
    place: NamedPlace | None = None
    pods_that_fit: int = 0
    # What there is to say about a job that fits.
    remark: Text = ""
    # How many of its pods Kueue would assign to a node each, so that the scheduler has no choice.
    pinned_pods: int = 0
    # The jobs whose end would make room in the closest place, and the Unix time when their deadlines have all passed.
    in_the_way: Sequence[QuotaHolder] = ()
    free_at: float | None = None
    is_fewest: bool = False
    # Each kind of pod that needs room in the place. Empty if waiting would not help.
    needs: Sequence[Need] = ()
    # False if the job has more pods, which need room in another place.
    is_whole_job: bool = True

    @property
    def check(self) -> Check:
        return Check(self.refusal, self.doubts)


class ClosestPlace:
    def __init__(self, room: Room, cards: Cards) -> None:
        self._room, self._cards, self._cluster = room, cards, room.cluster
        self._deadline_of = deadline_of = Deadlines(room.cluster.ledger.tables).of
        self._fewest = OpeningSearch(room, _job_of, deadline_of)
        self._earliest = OpeningSearch(
            room, lambda pod: (deadline_of(pod) and _job_of(pod)) or None, deadline_of, counts_jobs=False
        )
        self._search, self._holders = cache(self._best_opening), cache(self._holders_of)
        self._pods_of = cache(self._find_pods)
        self._device_only = DeviceOnlyRequests(room.cluster)
        self._full_searches: set[Hashable] = set()

    def refusal(self, needs: Sequence[Need], reason: str, what: str) -> PlaceCheck:
        """`needs` has each kind of pod that must be in the place, the largest first. `what` names them all."""
        need, is_divided = needs[0], needs[0].within.noun is not None
        start = f"No {need.within.noun} has room for {what}" if is_divided else f"There is no room for {what}"
        smaller = "ask for fewer pods, or allow a wider place" if is_divided else "ask for fewer pods"
        for one in needs:
            if not (largest := max(self._room.by_empty_place(one), default=0)):
                state = "none has a node that the pods may use and that is large enough" if is_divided else _NO_NODE
                return PlaceCheck(Refusal(reason, f"{start}: {state}."))
            if largest < one.pods:
                state = f"Even when empty, {'the largest has' if is_divided else 'its nodes have'} room for {largest}"
                place, fitting = self._roomiest(one)
                hopeless = Refusal(reason, f"{start}. {state}, so waiting will not help: {smaller}.")
                return PlaceCheck(hopeless, place=place, pods_that_fit=fitting)
        opening, place, fitting = self._closest(need) if len(needs) == 1 else self._closest_for_mixed_pods(needs)
        closest = joined("The closest", Guarded(f", {place.name},", ""), " has") if is_divided else "Its nodes have"
        message = paragraph(
            f"{start}{self._although_free(need) if len(needs) == 1 else ''}.",
            joined(closest, f" room for {fitting}", _once_ended(opening), "."),
            self._sooner(need, opening) if len(needs) == 1 else "",
            f"Wait, {'' if is_divided else 'or '}{smaller}.",
        )
        check = PlaceCheck(Refusal(reason, message), place=place, pods_that_fit=fitting, needs=needs)
        if opening is None:
            return check
        free_at = opening.way.free_at if math.isfinite(opening.way.free_at) else None
        holders = self._holders(place, opening.way.jobs)
        return replace(check, in_the_way=holders, free_at=free_at, is_fewest=opening.is_fewest)

    def _roomiest(self, need: Need) -> tuple[NamedPlace, int]:
        rooms = self._room.by_place(need)
        return need.within.places[rooms.index(max(rooms))], min(max(rooms), need.pods - 1)

    def _closest(self, need: Need) -> _Closest:
        rooms = self._room.by_place(need)
        if max(rooms) >= need.pods or (opening := self._opening(self._fewest, need)) is None:
            return None, *self._roomiest(need)
        return opening, opening.place, rooms[need.within.places.index(opening.place)]

    def _closest_for_mixed_pods(self, needs: Sequence[Need]) -> _Closest:
        search = MixedPodsSearch(self._room, needs, _job_of, self._deadline_of)
        opening = search.best() if self._may_search(tuple(needs)) else None
        place = opening.place if opening else self._roomiest(needs[0])[0]
        return opening, place, min(search.pods_that_fit(place), sum(need.pods for need in needs) - 1)

    def _may_search(self, what: Hashable) -> bool:
        if len(self._full_searches) < _MOST_FULL_SEARCHES:
            self._full_searches.add(what)
        return what in self._full_searches

    def _although_free(self, need: Need) -> str:
        for resource in need.request.card_resources[:1]:
            if (free := self._cluster.total(resource, need.allowed)) >= need.request.amounts[resource] * need.pods:
                return (
                    f", although the job's nodes have {self._cards.briefly(resource, free, need.allowed)} free in all"
                )
        return ""

    def _sooner(self, need: Need, opening: Opening[_JobKey] | None) -> Text:
        """More jobs than the fewest, in that place or in another, may have deadlines that make room earlier."""
        earliest = opening and self._opening(self._earliest, need)
        if not (opening and earliest and earliest.way.free_at < opening.way.free_at):
            return ""
        where = Guarded(f" in {earliest.place.name}", "") if earliest.place.name else ""
        return joined("The deadlines of other jobs make room", where, f" by {timestamp(earliest.way.free_at)}.")

    def _opening(self, search: OpeningSearch[_JobKey], need: Need) -> Opening[_JobKey] | None:
        """Searches for the cards alone first. That is enough for most jobs, and is shared by all that ask for them."""
        if need.request.wants_cards:
            opening = self._search(search, need._replace(request=self._device_only.of(need.request)))
            if opening is None or self._makes_room(opening, need):
                return opening
        return self._search(search, need) if self._may_search(need) else None

    def _best_opening(self, search: OpeningSearch[_JobKey], need: Need) -> Opening[_JobKey] | None:
        return search.best(need, self._room.large_enough_places([need]))

    def _makes_room(self, opening: Opening[_JobKey], need: Need) -> bool:
        nodes, jobs = opening.place.nodes & need.allowed, set(opening.way.jobs)
        layers = list(self._room.layers(need.request, nodes, need.pods, "free"))
        for position, pods in self._pods_of(opening.place, frozenset(jobs)).items():
            info = self._room.info(position).copy()
            for pod in pods:
                info.release(pod)
            count = min(need.pods, info.room_for(need.request)) if nodes >> position & 1 else 0
            layers += [0] * (count - len(layers))
            layers[:count] = (layer | 1 << position for layer in layers[:count])
        return pods_in(nodes, tuple(layers), need.slices) >= need.pods

    def _find_pods(self, place: NamedPlace, jobs: frozenset[_JobKey]) -> dict[int, list[Pod]]:
        on_nodes = ((position, self._room.info(position).pods) for position in positions(place.nodes))
        return {at: theirs for at, pods in on_nodes if (theirs := [pod for pod in pods if _job_of(pod) in jobs])}

    def _holders_of(self, place: NamedPlace, jobs: Sequence[_JobKey]) -> list[QuotaHolder]:
        """Returns the jobs with the cards that each has in the place, the most first."""
        cards = dict.fromkeys(jobs, 0.0)
        for position, pods in self._pods_of(place, frozenset(jobs)).items():
            account = self._room.info(position).account
            held = {holding.pod.key: holding.request.float_gpus for holding in account.holdings} if account else {}
            for pod in pods:
                # A pod that Kueue has only reserved room for has no holding.
                asked = (self._cards.of_amount(name, n, 1 << position) or 0 for name, n in pod.requests.items())
                cards[_job_of(pod)] += held[pod.key] if pod.key in held else sum(asked)
        holders = (QuotaHolder(namespace, workload, gpus) for (namespace, workload), gpus in cards.items())
        return sorted(holders, key=lambda holder: (-holder.gpus, holder.namespace, holder.workload.name))


def _job_of(pod: Pod) -> _JobKey:
    return pod.namespace, pod.workload


def _once_ended(opening: Opening[_JobKey] | None) -> str:
    if opening is None:
        return ""
    jobs = "1 job has" if opening.way.size == 1 else f"{counted(opening.way.size, 'job')} have"
    return f" now, and for all once {jobs} ended{'' if opening.is_fewest else ' (fewer might do)'}"
