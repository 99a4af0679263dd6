"""Explains why a pod has no node, when no queue keeps it back."""

from collections.abc import Sequence
from dataclasses import replace

from gputracker.ledger.phrases import listed, quoted, sentences
from gputracker.ledger.records import Pod
from gputracker.scheduling.amounts import amount_in_words
from gputracker.scheduling.attachments import MOVE_VOLUME
from gputracker.scheduling.candidates import DEFAULT_SCHEDULER, Candidates, SchedulerFilters
from gputracker.scheduling.causes import Cause, Causes
from gputracker.scheduling.doubts import Doubt, not_judged
from gputracker.scheduling.gang import Together, most_of, together
from gputracker.scheduling.node_sets import NodeSet
from gputracker.scheduling.other_resources import limit_on_replicas
from gputracker.scheduling.placement import why_not_together
from gputracker.scheduling.search import Member
from gputracker.scheduling.waiting.autoscalers import Autoscalers
from gputracker.scheduling.waiting.self_blocked import SelfBlocked
from gputracker.scheduling.wording import Guarded, joined, paragraph

# Phrases from the scheduler's plugins, each with its reason and its fix.
_SCHEDULER_PHRASES = (
    (
        ("volume node affinity conflict", "PersistentVolume's node affinity", "no available volume zone"),
        "Volume",
        MOVE_VOLUME,
    ),
    (
        ("unbound immediate PersistentVolumeClaims", "persistent volumes to bind", "persistentvolumeclaim "),
        "Volume",
        "Check why the pod's volume claim is not bound.",
    ),
    (("cannot allocate all claims",), "Claim", "No free device matches the pod's claim: check the claim's selectors."),
    (
        ("pod group is not ready", "in gang unschedulable"),
        "Gang",
        "The job's pods start only together: check its PodGroup and the limits of its queue.",
    ),
)


class Unplaced:
    def __init__(self, causes: Causes, filters: SchedulerFilters) -> None:
        self._causes, self._filters, self._cluster = causes, filters, causes.cluster
        self._self_blocked, self.autoscalers = SelfBlocked(causes), Autoscalers(causes.cluster)

    def of_gang(self, members: Sequence[Member], needed: int) -> Cause | None:
        """Returns why `needed` of these pods cannot start together, or None unless that is certain."""
        if needed < sum(member.count for member in members):
            is_short = sum(min(member.count, most_of(self._filters, member, members)) for member in members) < needed
        else:
            is_short = together(self._filters, members, most_steps=0) is Together.NEVER
        if not is_short or any(doubt.may_admit for member in members for doubt in member.candidates.doubts):
            return None
        if by_itself := self._self_blocked.of_gang(members, needed):
            return by_itself
        cause = why_not_together(self._causes, self._filters, members)
        # The cause of a pod that fits nowhere already names what it lacks.
        first = members[0]
        limit = limit_on_replicas(self._cluster, first.candidates, first.count) if first.candidates.nodes else ""
        return Cause("Gang", paragraph(f"{needed} pods must start together.", cause.message, limit), cause.held)

    def of_pod(self, pod: Pod, of_gang: Cause | None, doubts: Sequence[Doubt]) -> Cause:
        candidates = self._filters.of(pod)
        if pod.life.nominated and not candidates.refusal:
            node = Guarded(pod.life.nominated, "a node")
            return Cause(
                "Other", joined("The scheduler is evicting pods of lower priority from ", node, " to make room.")
            )
        cause = self._explained(pod, candidates, of_gang) or self._unexplained(pod, candidates, doubts)
        if candidates.refusal:
            return cause
        too_small = _larger_than_placeholder(pod)
        if too_small and cause.reason == "Other":
            cause = Cause("Gang", paragraph(too_small, quoted("The scheduler", pod.scheduler_message)))
        elif too_small:
            cause = replace(cause, message=paragraph(cause.message, too_small))
        report = self.autoscalers.report_on(pod, candidates.allowed & candidates.large)
        return replace(cause, message=paragraph(cause.message, report)) if report else cause

    def _explained(self, pod: Pod, candidates: Candidates, of_gang: Cause | None) -> Cause | None:
        """Returns the cause, if the rules that are judged keep the pod or its gang off every node."""
        cause = self._causes.of(candidates)
        if cause and cause.reason == "Other" and candidates.doubts:
            return Cause("Other", paragraph(quoted("The scheduler", pod.scheduler_message), cause.message))
        if cause and not candidates.refusal:
            cause = self._self_blocked.of_pod(pod, candidates, cause)
        # Room for this one pod is not worth waiting for, if no job's end would let its gang start.
        if cause is None or (cause.held and of_gang and not of_gang.held):
            cause = of_gang
        if cause is None and not pod.scheduler_message:
            cause = self._causes.too_large_for_cards(candidates)
        if cause is None:
            return None
        unseen = "Less may be free: some running pods could not be read." if cause.held & self._filters.unseen else ""
        is_quoted = pod.constraints.scheduler != DEFAULT_SCHEDULER
        says = quoted("The scheduler", pod.scheduler_message) if is_quoted else ""
        more = sentences(self._in_own_namespace(pod, cause), unseen, says)
        return replace(cause, message=paragraph(cause.message, more)) if more else cause

    def _unexplained(self, pod: Pod, candidates: Candidates, doubts: Sequence[Doubt]) -> Cause:
        """Returns the cause for a pod that, as far as was judged, a node would take."""
        filters, message = self._filters, pod.scheduler_message
        sure = candidates.nodes & ~filters.unseen
        unseen = [] if sure else [Doubt(joined("what is allocated on ", self._one_of(candidates.nodes)))]
        left_out = not_judged((*candidates.doubts, *doubts, *unseen, *filters.blind_spots))
        if message:
            matched = (row[1:] for row in _SCHEDULER_PHRASES if any(phrase in message for phrase in row[0]))
            reason, fix = next(matched, ("Other", "None of gputracker's checks explains that."))
            return Cause(reason, paragraph(quoted("The scheduler", message), fix, left_out))
        room = joined("The pod would fit on ", self._one_of(sure), ".") if sure else ""
        silent = f"The scheduler ({pod.constraints.scheduler}) has given no reason yet."
        return Cause("Other", paragraph(room, left_out, silent))

    def _one_of(self, nodes: NodeSet) -> Guarded:
        return Guarded(self._cluster.first(nodes).node.name, "a node")

    def _in_own_namespace(self, pod: Pod, cause: Cause) -> str:
        """Names the pods of the pod's namespace that hold the device that is short."""
        if cause.other is None or "/" not in cause.other[0]:
            return ""
        name, info = cause.other
        neighbours = (other for other in info.pods if other.namespace == pod.namespace)
        names = [other.name for other in neighbours if other.requests.get(name) or info.devices_of(other).get(name)]
        return f"In this namespace, it is allocated there to {listed(names)}." if names else ""


def _larger_than_placeholder(pod: Pod) -> str:
    """YuniKorn reserves room for a gang with placeholder pods, and drops a placeholder that is smaller than its pod."""
    if pod.life.placeholder is None or pod.constraints.scheduler == DEFAULT_SCHEDULER:
        return ""
    group, reserved = pod.life.placeholder
    if not (over := [name for name, amount in pod.requests.items() if amount > reserved.get(name, 0)]):
        return ""
    asked, has = (
        " and ".join(amount_in_words(name, amounts.get(name, 0)) for name in over[:3])
        for amounts in (pod.requests, reserved)
    )
    return (
        f"The pod asks for {asked}, but the minResource of its YuniKorn task group {group} is {has}, so it cannot take "
        "the place that the group reserves. Raise minResource to cover all of the pod's containers, sidecars included."
    )
