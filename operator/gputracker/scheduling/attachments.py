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
class Tie:
    """Something that only some nodes have."""

    reason: str
    what: str
    cure: str


@dataclass(slots=True)
class Attached:
    # The devices that it still needs, by the resource name of their class.
    devices: Counter[str] = field(default_factory=Counter)
    # Each volume or claim that only some nodes can serve, with those nodes.
    ties: dict[Tie, NodeSet] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    refusal: Refusal | None = None


class Attachments:
    def __init__(self, cluster: ClusterInfo, coming: Iterable[PodSet]) -> None:
        """`coming` are the pods that are about to be placed. They may have volumes and claims in common."""
        self._cluster, self._tables = cluster, cluster.ledger.tables
        self._volume_users: Counter[PodKey] = Counter()
        self._claim_users: Counter[PodKey] = Counter()
        for one in coming:
            for users, names in ((self._volume_users, one.pod.volumes), (self._claim_users, one.pod.claims)):
                for name in dict.fromkeys(names):
                    users[one.pod.namespace, name] += one.count
        self._reaching = cache(self._nodes_that_reach)

    def of(self, pod: Pod) -> Attached:
        found = Attached()
        for name in pod.volumes:
            self._add_volume(found, (pod.namespace, name))
        for name in pod.claims:
            self._add_claim(found, (pod.namespace, name))
        for name in pod.claim_templates:
            if (requests := self._tables.get(CLAIM_TEMPLATES, name, pod.namespace)) is not None:
                found.devices.update(self._counts(found, requests))
            else:
                self._lacks(found, CLAIM_TEMPLATES, "Claim", f"ResourceClaimTemplate {name}", pod.namespace)
        return found

    @cached_property
    def _mounted(self) -> dict[PodKey, Pod]:
        pods = (pod for pod in self._cluster.ledger.all_pods() if pod.node)
        return {(pod.namespace, name): pod for pod in pods for name in pod.volumes}

    def _lacks(self, found: Attached, table: Table[object], reason: str, what: str, namespace: str = "") -> None:
        if doubt := not_found(self._tables, table, what, namespace):
            found.doubts.append(doubt)
        else:
            found.refusal = Refusal(reason, f"It needs {what}, which does not exist. Create it, or correct the name.")

    def _add_volume(self, found: Attached, key: PodKey) -> None:
        what, claim = f"PersistentVolumeClaim {key[1]}", self._tables.of(VOLUME_CLAIMS).get(key)
        if claim is None:
            return self._lacks(found, VOLUME_CLAIMS, "Volume", what, key[0])
        user, shared = self._mounted.get(key), self._volume_users[key] > 1
        if claim.deleting:
            found.refusal = Refusal("Volume", f"Its {what} is being deleted. Make a new one.")
        elif claim.for_one_pod and (user or shared):
            other = f"pod {user.name} has it" if user else "several ask for it"
            found.refusal = Refusal("Volume", f"Its {what} is for one pod, and {other}. Give each pod its own.")
        elif claim.for_one_node and (user or shared):
            found.doubts.append(Doubt(f"whether all pods of {what}, which is ReadWriteOnce, come to one node"))
        if claim.volume is None:
            found.doubts.append(Doubt(f"where the volume of {what}, which is not bound yet, can be made"))
        elif (volume := self._tables.get(VOLUMES, claim.volume)) is not None:
            found.ties[Tie("Volume", f"access to the volume of {what}", MOVE_VOLUME)] = self._reaching(volume)
        else:
            self._lacks(found, VOLUMES, "Volume", f"PersistentVolume {claim.volume}")
        return None

    def _nodes_that_reach(self, volume: Volume) -> NodeSet:
        """The scheduler matches a volume's affinity against labels alone, and lets a node without zones have any."""
        index = self._cluster.index
        terms = volume.node_terms and [replace(term, fields=()) for term in volume.node_terms]
        by_name_alone = any(term.fields and not term.expressions for term in volume.node_terms or ())
        nodes, zoneless = index.matching(None if by_name_alone else terms), ~union(map(index.labelled, ZONE_LABELS))
        for key, values in volume.zones:
            newer = key.replace("failure-domain.beta", "topology")
            as_stated, as_newer = (union(index.domains(one).get(value, 0) for value in values) for one in (key, newer))
            nodes &= zoneless | as_stated | (as_newer & ~index.labelled(key))
        return nodes

    def _add_claim(self, found: Attached, key: PodKey) -> None:
        what, claim = f"ResourceClaim {key[1]}", self._tables.of(CLAIMS).get(key)
        if claim is None:
            self._lacks(found, CLAIMS, "Claim", what, key[0])
        elif claim.devices:
            found.ties[Tie("Claim", f"the devices of {what}", _OWN_CLAIM)] = self._cluster.index.matching(
                claim.node_terms
            )
        elif self._claim_users[key] <= 1:
            found.devices.update(self._counts(found, claim.requests))
        else:
            found.doubts.append(Doubt(f"whether all pods that share {what} fit where it is allocated"))
            for name, count in self._counts(found, claim.requests).items():
                found.ties[Tie("Claim", f"free devices for {what}", _OWN_CLAIM)] = self._cluster.levels(
                    name, "free"
                ).at_least(count)

    def _counts(self, found: Attached, requests: DeviceRequests) -> dict[str, int]:
        """A class whose devices cannot be counted is left out, with a doubt."""
        found.doubts += map(Doubt, requests.unjudged)
        if doubt := not_found(self._tables, SLICES, "the devices of its claims"):
            found.doubts.append(doubt)
            return {}
        found.doubts += unread(self._tables, DEVICE_CLASSES, "DeviceClasses, which are taken to be the drivers' own")
        found.doubts += unread(self._tables, CLAIMS, "what other claims hold")
        counts = {}
        for name, count in requests.counts:
            if CLASS_RESOURCE + name in self._cluster.devices.facts:
                counts[CLASS_RESOURCE + name] = count
            else:
                self._lacks(found, DEVICE_CLASSES, "Claim", f"DeviceClass {name}")
        return counts
