"""Says what a node autoscaler has reported about a waiting pod. Without a report, it says nothing."""

from functools import cache, cached_property

from gputracker.ledger.autoscalers import ScaleUpEvent
from gputracker.ledger.phrases import listed, quoted, timestamp
from gputracker.ledger.records import Pod, PodKey
from gputracker.ledger.tables import AUTOSCALER_STATUSES, SCALE_UP_EVENTS
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.node_sets import NodeSet
from gputracker.scheduling.wording import Guarded, Text, joined

# The status does not list a group's nodes, but a cloud names each group after the value of one of these labels.
_POOL_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
)


class Autoscalers:
    def __init__(self, cluster: ClusterInfo) -> None:
        self._cluster, self._tables, self._by_status = cluster, cluster.ledger.tables, cache(self._from_status)

    def report_on(self, pod: Pod, nodes: NodeSet) -> Text:
        """`nodes` are those that could run the pod once they have room."""
        if (latest := self._latest_event(pod)) is None:
            return self._by_status(nodes)
        when = f", as of {timestamp(latest.time)}" if latest.time else ""
        # The cloud may still refuse a node that was asked for, so none is promised.
        verdict = "has asked for a node" if latest.helps else "cannot add a node"
        state = f"{latest.autoscaler} {verdict} for the pod{when}."
        # The message may name nodes and node groups.
        quote = Guarded(quoted("It", latest.message), "The pod's Events say more.")
        # A scale-up that has failed since then shows only in the status.
        return joined(state, quote, self._by_status(nodes) if latest.helps else "", separator=" ")

    def has_asked_for_node(self, pod: Pod) -> bool:
        latest = self._latest_event(pod)
        return latest is not None and latest.helps

    def _latest_event(self, pod: Pod) -> ScaleUpEvent | None:
        # An earlier pod may have had the same name.
        own = (event for event in self._events.get(pod.key, ()) if _is_about(event, pod))
        return max(own, key=lambda event: (event.time or 0, not event.helps), default=None)

    @cached_property
    def _events(self) -> dict[PodKey, list[ScaleUpEvent]]:
        by_pod: dict[PodKey, list[ScaleUpEvent]] = {}
        for (namespace, _), event in self._tables.of(SCALE_UP_EVENTS).items():
            by_pod.setdefault((namespace, event.pod), []).append(event)
        return by_pod

    def _from_status(self, nodes: NodeSet) -> Text:
        status = next(iter(self._tables.of(AUTOSCALER_STATUSES).values()), None)
        if status is None:
            return ""
        if status.halted:
            return "The cluster autoscaler adds no node now: its status says that the cluster is unhealthy."
        domains = map(self._cluster.index.domains, _POOL_LABELS)
        pools = [pool for by_value in domains for pool, members in by_value.items() if members & nodes]
        stuck = [
            group
            for group in status.stuck
            if not status.others_can_grow
            or group.backs_off
            or "gpu" in group.name.lower()
            or any(f"-{pool}-" in f"-{group.name}-" for pool in pools)
        ]
        if not stuck:
            return ""
        which = "some node groups" if status.others_can_grow else "any of its node groups"
        reasons = listed([f"{group.name} ({group.why})" for group in stuck], separator="; ")
        return joined(f"The cluster autoscaler cannot grow {which} now", Guarded(f": {reasons}.", "."))


def _is_about(event: ScaleUpEvent, pod: Pod) -> bool:
    if event.pod_uid and pod.uid:
        return event.pod_uid == pod.uid
    return event.time is None or event.time >= (pod.life.created or 0)
