"""What the nodes that a pod may use have too little of, and whether waiting would help."""

from dataclasses import dataclass

from gputracker.ledger.phrases import counted, sentences
from gputracker.scheduling.amounts import amount_in_words
from gputracker.scheduling.candidates import Candidates
from gputracker.scheduling.cards import Cards
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.node_info import CARD, PARTS, NodeInfo
from gputracker.scheduling.node_sets import NodeSet, common

MORE_NODES = "add such a node (an autoscaler may do so)"


@dataclass(frozen=True, slots=True)
class Shortage:
    reason: str
    message: str
    # Other pods hold the cards that it lacks.
    held: bool = False


def shortage(cluster: ClusterInfo, cards: Cards, candidates: Candidates) -> Shortage:
    """Some node that it may use is large enough, and none has room."""
    request, enough, nodes = candidates.request, candidates.enough, candidates.allowed & candidates.large
    names = [name for name in (*request.card_resources, PARTS) if name in enough]
    if with_cards := common(nodes, (enough[name] for name in names)):
        return _of_others(cluster, candidates, with_cards)
    working = common(nodes, cluster.enough(request, "working").values())
    if broken := common(nodes, cluster.enough(request, "mended").values()) or (0 if working else nodes):
        found = _of_working_cards(cluster.first(broken), cards, candidates, broken & -broken)
        others = "The other nodes that it may use have too few free." if working & ~broken else ""
        # Where the working cards of that node would do, a holder's end helps as much as a repair.
        return Shortage(found.reason, sentences(found.message, others), bool(working & broken & -broken))
    name = next((name for name in names if not nodes & enough[name]), names[-1])
    return _of_cards(cluster, cards, candidates, name)


def _of_others(cluster: ClusterInfo, candidates: Candidates, with_cards: NodeSet) -> Shortage:
    enough = candidates.enough
    short = [
        name for name in dict.fromkeys(("cpu", "memory", *enough)) if name in enough and with_cards & ~enough[name]
    ]
    # A node that lacks only one thing is the nearest to taking it.
    only = ((name, common(with_cards, (enough[other] for other in short if other != name))) for name in short)
    name, nodes = next((one for one in only if one[1]), (short[0], with_cards & ~enough[short[0]]))
    info = cluster.first(cluster.levels(name, "free").highest(nodes))
    asked, free = (amount_in_words(name, max(0, n)) for n in (candidates.request.amounts[name], info.free.get(name, 0)))
    start = (
        f"Its cards are free on {counted(with_cards.bit_count(), 'node')}, but it"
        if candidates.request.wants_cards
        else "It"
    )
    return Shortage(
        {"cpu": "InsufficientCPU", "memory": "InsufficientMemory"}.get(name, "Other"),
        f"{start} asks for {asked} and the nearest, {info.node.name}, has {free} free. "
        "Ask for less, or move other pods off that node.",
    )


def _of_working_cards(info: NodeInfo, cards: Cards, candidates: Candidates, itself: NodeSet) -> Shortage:
    request, node, account = candidates.request, info.node, info.account
    name = next((name for name in request.card_resources if info.working.get(name, 0) < info.most.get(name, 0)), None)
    asks = f"It asks for {cards.briefly(name, request.amounts[name], itself) if name else 'a part of a card'}"
    has = (
        f"{node.name} has {counted(len(account.cards), 'card')}"
        if account and account.cards
        else f"{node.name} has cards"
    )
    if account and account.broken:
        return Shortage("InsufficientGPU", f"{asks}. {has} that cannot be used. {account.broken}")
    if name and not node.capacity.get(name) and not (account and account.inventory.devices):
        cure = "Start or mend the plugin there, and the driver below it."
        return Shortage("PluginMissing", f"{asks}. {has}, but no device plugin offers {name} there. {cure}")
    lost = len(account.unhealthy) if account else 0
    if name and not info.working.get(name) and node.capacity.get(name):
        state = "none of which is offered: they have failed, or the device plugin has stopped. Mend that"
    else:
        state = f"of which {lost or 'some'} failed or {'is' if lost == 1 else 'are'} out of service. Mend that node"
    return Shortage("InsufficientGPU", f"{asks}. {has}, {state}, or {MORE_NODES}.")


def _of_cards(cluster: ClusterInfo, cards: Cards, candidates: Candidates, name: str) -> Shortage:
    request, nodes = candidates.request, candidates.allowed & cards.offering(candidates.request)
    if name == PARTS:
        infos = (cluster.first(kind & nodes) for kind in cluster.kinds if kind & nodes)
        asked = min((sum(parts) for info in infos if (parts := request.parts_on(info))), default=CARD)
    else:
        asked = request.amounts[name]
    total, most = cluster.total(name, nodes), cluster.levels(name, "free").top(nodes)
    wanted = cards.in_words(name, asked, nodes)
    free, at_most = (cards.briefly(name, max(0, amount), nodes) for amount in (total, most))
    if not most < asked <= total:
        state = (
            f"and the nodes that it may use have {free} free"
            if total < asked
            else "which no node that suits it has free"
        )
        return Shortage(
            "InsufficientGPU", f"It asks for {wanted}, {state}. Wait for a holder to end, or {MORE_NODES}.", True
        )
    place = "card" if name == PARTS else "node"
    spread = f"The nodes that it may use have {free} free, but at most {at_most} on one {place}"
    return Shortage("Fragmented", f"It asks for {wanted}. {spread}. Pack other pods closer, or ask for less.", True)
