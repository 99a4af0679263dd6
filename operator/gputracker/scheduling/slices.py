"""Notices a pod that asks for cards, and that only a node's slices could satisfy, now or at all."""

from gputracker.ledger.phrases import counted
from gputracker.scheduling.candidates import Candidates
from gputracker.scheduling.cards import Cards
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.wording import Guarded, Text, joined


def only_as_slices(cluster: ClusterInfo, cards: Cards, candidates: Candidates) -> Text:
    """Says that the pod can get its cards only as slices of fewer cards. Returns nothing for any other pod.

    The scheduler compares only amounts, so it takes 12 slices of one card for 12 cards. A pod whose selector or
    tolerations allow no node with whole cards is taken to want slices.
    """
    request, selected = candidates.request, candidates.scope & candidates.selected
    large = selected & candidates.large
    for name in request.card_resources if large else ():
        asked, whole = request.amounts[name], selected & candidates.tolerated & cards.whole(name)
        if not whole or (most := cluster.levels(name, "at_best").top(whole)) >= asked:
            continue
        if large & cards.on_at_least(asked) or not (sliced := cards.of_amount(name, asked, large & -large)):
            continue
        return joined(
            f"The pod asks for {counted(asked, 'card')}, and the largest node has {counted(most, 'whole card')}. ",
            Guarded(f"Node {cluster.first(large).node.name}", "One node"),
            f" offers slices under the same name, {name}. The scheduler can place the pod there when {asked} slices "
            f"are free, but they make only {counted(sliced, 'card')}.",
        )
    return ""


def now_only_as_slices(cluster: ClusterInfo, cards: Cards, candidates: Candidates) -> Text:
    """Says that the pod could start now only on slices, although it may also use nodes with whole cards."""
    request, usable = candidates.request, candidates.scope & candidates.selected & candidates.tolerated
    for name in request.card_resources:
        asked, whole = request.amounts[name], cards.whole(name)
        sliced = cards.of_amount(name, asked, candidates.nodes)
        if usable & whole and not candidates.nodes & whole and sliced:
            return joined(
                "No node with whole cards has room now. ",
                Guarded(f"Node {cluster.first(candidates.nodes).node.name}", "One node"),
                f" offers slices under the same name, {name}, so the pod would get slices that make at most "
                f"{counted(sliced, 'card')}.",
            )
    return ""
