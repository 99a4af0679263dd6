"""What a pod's volumes and ResourceClaims demand of its node."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from gputracker.ledger.jobs import PodSet
from gputracker.ledger.policies import ZONE_LABELS, Volume
from gputracker.ledger.records import DeviceRequests, Pod, PodKey
from gputracker.ledger.tables import CLAIM_TEMPLATES, CLAIMS, DEVICE_CLASSES, SLICES, VOLUME_CLAIMS, VOLUMES, Table
from gputracker.ledger.vendors.dra import CLASS_RESOURCE
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.doubts import Doubt, Refusal, not_found, unread
from gputracker.scheduling.node_sets import NodeSet, union

MOVE_VOLUME = "Add a GPU node where the volume is, or move the data to a volume where the cards are."
_OWN_CLAIM = "Give each pod a claim of its own, from a ResourceClaimTemplate."


@dataclass(frozen=True, slots=True)
class NodeNeed:
    """Something that a pod needs and only some nodes have, with the reason and the fix to report if none has it."""

    reason: str
    what: str
    fix: str


@dataclass(slots=True)
class Attached:
    # The devices that the pod still needs, by the resource name of their class.
    devices: Counter[str] = field(default_factory=Counter)
    # Each volume or claim that only some nodes can serve, with those nodes.
    needs: dict[NodeNeed, NodeSet] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    refusal: Refusal | None = None


class Attachments:
    def __init__(self, cluster: ClusterInfo, coming: Iterable[PodSet]) -> None:
        """`coming` has the pods that are about to be placed, which may share volumes and claims."""
        self._cluster, self._tables = cluster, cluster.ledger.tables
        self._volume_users: Counter[PodKey] = Counter()
        self._claim_users: Counter[PodKey] = Counter()
        for pod_set in coming:
            for users, names in ((self._volume_users, pod_set.pod.volumes), (self._claim_users, pod_set.pod.claims)):
                for name in dict.fromkeys(names):
                    users[pod_set.pod.namespace, name] += pod_set.count
        self._reaching = cache(self._nodes_that_reach)

    def of(self, pod: Pod) -> Attached:
        attached = Attached()
        for name in pod.volumes:
            self._add_volume(attached, (pod.namespace, name))
        for name in pod.claims:
            self._add_claim(attached, (pod.namespace, name))
        for name in pod.claim_templates:
            if (requests := self._tables.get(CLAIM_TEMPLATES, name, pod.namespace)) is not None:
                attached.devices.update(self._counts(attached, requests))
            else:
                self._add_missing(attached, CLAIM_TEMPLATES, "Claim", f"ResourceClaimTemplate {name}", pod.namespace)
        return attached

    @cached_property
    def _mounted(self) -> dict[PodKey, Pod]:
        pods = (pod for pod in self._cluster.ledger.all_pods() if pod.node)
        return {(pod.namespace, name): pod for pod in pods for name in pod.volumes}

    def _add_missing(
        self, attached: Attached, table: Table[object], reason: str, what: str, namespace: str = ""
    ) -> None:
        if doubt := not_found(self._tables, table, what, namespace):
            attached.doubts.append(doubt)
        else:
            attached.refusal = Refusal(reason, f"The pod's {what} does not exist. Create it, or correct the name.")

    def _add_volume(self, attached: Attached, key: PodKey) -> None:
        what, claim = f"PersistentVolumeClaim {key[1]}", self._tables.of(VOLUME_CLAIMS).get(key)
        if claim is None:
            return self._add_missing(attached, VOLUME_CLAIMS, "Volume", what, key[0])
        user, shared = self._mounted.get(key), self._volume_users[key] > 1
        if claim.deleting:
            attached.refusal = Refusal("Volume", f"The pod's {what} is being deleted. Create a new one.")
        elif claim.for_one_pod and (user or shared):
            other = f"pod {user.name} uses it" if user else "several pods ask for it"
            attached.refusal = Refusal("Volume", f"{what} allows one pod, and {other}. Give each pod its own.")
        elif claim.for_one_node and (user or shared):
            attached.doubts.append(Doubt(f"whether all pods of {what}, which is ReadWriteOnce, land on one node"))
        if claim.volume is None:
            attached.doubts.append(Doubt(f"where the volume of {what}, which is not bound yet, can be created"))
        elif (volume := self._tables.get(VOLUMES, claim.volume)) is not None:
            attached.needs[NodeNeed("Volume", f"access to the volume of {what}", MOVE_VOLUME)] = self._reaching(volume)
        else:
            self._add_missing(attached, VOLUMES, "Volume", f"PersistentVolume {claim.volume}")
        return None

    def _nodes_that_reach(self, volume: Volume) -> NodeSet:
        """Returns the nodes that can mount the volume.

        The scheduler matches a volume's affinity against labels only, and lets a node with no zone label mount a volume
        of any zone.
        """
        index = self._cluster.index
        terms = volume.node_terms and [replace(term, fields=()) for term in volume.node_terms]
        by_name_alone = any(term.fields and not term.expressions for term in volume.node_terms or ())
        nodes, zoneless = index.matching(None if by_name_alone else terms), ~union(map(index.labelled, ZONE_LABELS))
        for key, values in volume.zones:
            newer = key.replace("failure-domain.beta", "topology")
            as_stated, as_newer = (
                union(index.domains(label).get(value, 0) for value in values) for label in (key, newer)
            )
            nodes &= zoneless | as_stated | (as_newer & ~index.labelled(key))
        return nodes

    def _add_claim(self, attached: Attached, key: PodKey) -> None:
        what, claim = f"ResourceClaim {key[1]}", self._tables.of(CLAIMS).get(key)
        if claim is None:
            self._add_missing(attached, CLAIMS, "Claim", what, key[0])
        elif claim.devices:
            nodes = self._cluster.index.matching(claim.node_terms)
            attached.needs[NodeNeed("Claim", f"the devices of {what}", _OWN_CLAIM)] = nodes
        elif self._claim_users[key] <= 1:
            attached.devices.update(self._counts(attached, claim.requests))
        else:
            attached.doubts.append(Doubt(f"whether all pods that share {what} fit where it is allocated"))
            for name, count in self._counts(attached, claim.requests).items():
                nodes = self._cluster.levels(name, "free").at_least(count)
                attached.needs[NodeNeed("Claim", f"free devices for {what}", _OWN_CLAIM)] = nodes

    def _counts(self, attached: Attached, requests: DeviceRequests) -> dict[str, int]:
        """Returns the requested devices by class. A class that cannot be counted is left out and adds a doubt."""
        attached.doubts += map(Doubt, requests.unjudged)
        if doubt := not_found(self._tables, SLICES, "the devices of the pod's claims"):
            attached.doubts.append(doubt)
            return {}
        attached.doubts += unread(self._tables, DEVICE_CLASSES, "DeviceClasses, assumed to be the drivers' defaults")
        attached.doubts += unread(self._tables, CLAIMS, "which devices other claims have")
        counts = {}
        for name, count in requests.counts:
            if CLASS_RESOURCE + name in self._cluster.devices.classes:
                counts[CLASS_RESOURCE + name] = count
            else:
                self._add_missing(attached, DEVICE_CLASSES, "Claim", f"DeviceClass {name}")
        return counts
