"""Whether so many whole cards could be had, in whichever way each node hands them out."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from gputracker.ledger.jobs import Job, PodSet
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import counted, listed
from gputracker.ledger.records import Constraints, DeviceRequests, Pod, Toleration, Workload
from gputracker.ledger.tables import CLAIM_TEMPLATES, Tables
from gputracker.ledger.vendors import nvidia
from gputracker.ledger.vendors.dra import CLASS_RESOURCE
from gputracker.scheduling.cards import Cards
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.doubts import Doubt
from gputracker.scheduling.fit import Fit, fit
from gputracker.scheduling.node_info import NodeInfo

# No object can have this name.
_TEMPLATE = "whole cards"
_BEST_FIRST = ("yes", "unknown", "no")


@dataclass(frozen=True, slots=True)
class _Way:
    """How a pod asks for the cards: with so much of a resource, which may stand for a DeviceClass, or by annotation."""

    resource: str = ""
    amount: int = 0
    annotations: tuple[tuple[str, str], ...] = ()


def fit_whole_cards(ledger: Ledger, count: int, replicas: int, namespace: str, among: Collection[str]) -> Fit:
    """All replicas ask in one way, as those of a manifest would. The nodes are those of every way."""
    cluster = ClusterInfo(ledger)
    cards, infos = Cards(cluster), [cluster.by_name[name] for name in sorted(among)]
    ways: defaultdict[_Way, list[str]] = defaultdict(list)
    others = []
    for info in infos:
        if way := next(_ways_on(cards, info, count), None):
            ways[way].append(info.node.name)
        else:
            others.append(info)
    doubts = [_doubt(unsure)] if (unsure := [info for info in others if _may_have(info, count)]) else []
    found = [
        _fit_one_way(ledger, way, replicas, namespace, names, doubts)
        for way, names in (ways or {_Way(nvidia.GPU, count): []}).items()
    ]
    best = min(
        found,
        key=lambda one: (not one.fits, _BEST_FIRST.index(one.verdict), -one.replicas_that_fit, not one.in_the_way),
    )
    message = best.message if ways else _none_whole(others)
    nodes, warnings = (
        sorted(name for one in found for name in one.nodes),
        [text for one in found for text in one.warnings],
    )
    return replace(best, message=message, nodes=nodes, warnings=warnings)


def _ways_on(cards: Cards, info: NodeInfo, count: int) -> Iterator[_Way]:
    if not (info.card and info.card.part == 1):
        return
    if info.scheme and info.scheme.whole_card_annotations:
        yield _Way(annotations=tuple(info.scheme.whole_card_annotations(count).items()))
    elif info.scheme and info.scheme.whole_card:
        resource, each = info.scheme.whole_card(info.card)
        if info.most.get(resource):
            yield _Way(resource, each * count)
    else:
        # A class comes before a resource that stands for it, which not every scheduler serves.
        for resource in sorted(
            (name for name in info.most if "/" in name), key=lambda name: not name.startswith(CLASS_RESOURCE)
        ):
            if cards.shares_on(info, resource) == {1}:
                yield _Way(resource, count)


def _fit_one_way(
    ledger: Ledger, way: _Way, replicas: int, namespace: str, among: list[str], doubts: list[Doubt]
) -> Fit:
    workload, annotations = Workload("Pod", "new"), dict(way.annotations)
    # Clouds taint a GPU node with the name of its resource.
    tolerations = tuple(Toleration(key, "Exists", effect="NoSchedule") for key in {way.resource, nvidia.GPU} if key)
    pod = Pod(namespace, "new", workload, constraints=Constraints(tolerations=tolerations))
    if way.resource.startswith(CLASS_RESOURCE):
        asked = DeviceRequests(((way.resource.removeprefix(CLASS_RESOURCE), way.amount),))
        ledger = replace(
            ledger, tables=ledger.tables.with_new(Tables({CLAIM_TEMPLATES: {(namespace, _TEMPLATE): asked}}))
        )
        pod = replace(pod, claim_templates=(_TEMPLATE,))
    elif way.resource:
        pod = replace(pod, requests={way.resource: way.amount}, limits={way.resource: way.amount})
    else:
        pod = replace(
            pod, annotations=annotations, amounts={key: Fraction(value) for key, value in annotations.items()}
        )
    return fit(ledger, [Job(namespace, workload, (PodSet(pod, replicas),))], among, doubts)


def _may_have(info: NodeInfo, count: int) -> bool:
    """It may have whole cards, which are asked for in a way that is not known."""
    account = info.account
    if account is None or not info.node.schedulable:
        return False
    is_sliced = any(unit.expected and unit.share < 1 for unit in account.inventory.units) and not info.scheme
    is_sliced |= bool(account.inventory.devices) and all(one.share < 1 for one in account.inventory.devices)
    return bool(account.failure) or (
        not is_sliced and bool(info.card and info.card.part == 1) and account.available.gpus >= count
    )


def _doubt(infos: list[NodeInfo]) -> Doubt:
    return Doubt(
        f"{listed([info.node.name for info in infos])}: how a pod asks for whole cards there is not known", False, True
    )


def _none_whole(infos: list[NodeInfo]) -> str:
    if not infos:
        return "No node has cards."
    info = infos[0]
    cards = counted(len(info.account.cards), "card") if info.account and info.account.cards else "cards"
    offers = [
        f"{amount} {name} ({max(0, info.free.get(name, 0))} free)"
        for name, amount in info.most.items()
        if "/" in name and amount
    ]
    model = f" ({info.card.model})" if info.card and info.card.model else ""
    return (
        f"No node is known to hand out whole cards: {info.node.name} has {cards}{model}, offered as "
        f"{listed(offers) or 'nothing'}. To ask for those, give a manifest."
    )
