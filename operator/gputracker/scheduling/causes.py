"""Why no node takes a pod, and what would change that."""

import difflib
from dataclasses import dataclass
from functools import cache

from gputracker.ledger.out_of_service import is_service_taint
from gputracker.ledger.phrases import counted, sentences
from gputracker.ledger.records import Constraints
from gputracker.ledger.selectors import Requirement
from gputracker.scheduling.amounts import amount_in_words
from gputracker.scheduling.candidates import Candidates
from gputracker.scheduling.cards import Cards
from gputracker.scheduling.cluster_info import ClusterInfo
from gputracker.scheduling.constraints import repelling_taint
from gputracker.scheduling.doubts import Refusal, not_judged
from gputracker.scheduling.node_sets import NodeSet, common
from gputracker.scheduling.shortage import MORE_NODES, Shortage, shortage


@dataclass(frozen=True, slots=True)
class Cause:
    reason: str
    message: str
    # The nodes whose holders it waits for; none where their going would not help.
    held: NodeSet = 0


class Causes:
    def __init__(self, cluster: ClusterInfo) -> None:
        self.cluster, self.cards = cluster, Cards(cluster)
        self.of, self._unknown = cache(self._cause), cache(self._unknown_resource)

    def _cause(self, candidates: Candidates) -> Cause | None:
        """None if a node would take it."""
        if refusal := candidates.refusal:
            return Cause(refusal.reason, refusal.message)
        if candidates.nodes:
            return None
        if unsure := not_judged(doubt for doubt in candidates.doubts if doubt.may_admit):
            return Cause("Other", f"It cannot be told whether it fits. {unsure}")
        if refusal := self.lasting(candidates) or self._by_company(candidates):
            return Cause(refusal.reason, refusal.message)
        found = shortage(self.cluster, self.cards, candidates)
        message = sentences(found.message, self._room_elsewhere(candidates, found))
        return Cause(found.reason, message, candidates.allowed & candidates.large if found.held else 0)

    def lasting(self, candidates: Candidates) -> Refusal | None:
        """What would keep it waiting though every pod went."""
        unknown = (self._unknown(name) for name in candidates.request.amounts if "/" in name)
        if refusal := next(filter(None, unknown), None):
            return refusal
        if not (nodes := candidates.large & candidates.selected):
            small = candidates.scope & candidates.selected & self.cards.offering(candidates.request)
            for tie, having in candidates.ties.items():
                if small and not small & having:
                    return Refusal(tie.reason, f"No node with its kind of card has {tie.what}. {tie.cure}")
            return self._too_large(candidates, small) if small or not candidates.large else _not_selected(candidates)
        for tie, having in candidates.ties.items():
            if not nodes & having:
                return Refusal(tie.reason, f"{_could_hold(nodes)}, but none has {tie.what}. {tie.cure}")
            nodes &= having
        return self._barred(candidates, nodes)

    def _unknown_resource(self, name: str) -> Refusal | None:
        cluster = self.cluster
        if name in cluster.offered or any(scheme.sizes(name) for scheme in cluster.schemes):
            return None
        near = difflib.get_close_matches(name, sorted(cluster.offered), 1, 0.7)
        if name in cluster.devices.facts:
            cure = f"No ResourceSlice has a device of that class: start its DRA driver, or {MORE_NODES}."
        elif near:
            cure = f"Did you mean {near[0]}?"
        elif any(account.inventory.devices for account in cluster.ledger.accounts.values()):
            cure = "Cards here are handed out by DRA: ask for them with a ResourceClaimTemplate."
        else:
            cure = f"Start its device plugin, or {MORE_NODES}."
        return Refusal("UnknownResource", f"None of {counted(len(cluster.nodes), 'node')} offers {name}. {cure}")

    def _too_large(self, candidates: Candidates, small: NodeSet) -> Refusal:
        cluster, request, nodes = self.cluster, candidates.request, small or candidates.scope
        rules = selector_in_words(candidates.pod.constraints) if small else ""
        which = f" that matches {rules}" if rules else ""
        cure = f"Ask for less{', loosen the selector' if candidates.large else ''}, or {MORE_NODES}."
        for name in (*request.card_resources, *request.amounts):
            levels = cluster.levels(name, "most")
            if not nodes & levels.at_least(request.amounts[name]) and not any(
                one.sizes(name) for one in cluster.schemes
            ):
                # Slices make a node look large.
                whole = nodes & self.cards.whole(name) or nodes
                largest, most = levels.highest(whole), levels.top(whole)
                has = self.cards.in_words(name, most, largest & -largest)
                asked = self.cards.briefly(name, request.amounts[name], largest & -largest)
                return Refusal("TooLarge", f"It asks for {asked}, and the largest node{which} has {has}. {cure}")
        parts = [amount_in_words(name, amount) for name, amount in request.amounts.items() if name != "pods"]
        asked = ", ".join([*parts, *(["its part of a card"] if request.by_annotation else [])])
        return Refusal("TooLarge", f"No node{which} has {asked or 'that'} at once, even when empty. {cure}")

    def _barred(self, candidates: Candidates, nodes: NodeSet) -> Refusal | None:
        cluster = self.cluster
        if nodes & candidates.tolerated & candidates.open:
            return None
        # A toleration helps only on a node that is in service.
        tolerable = nodes & ~cluster.out_of_service
        if tolerable and not tolerable & candidates.tolerated:
            taint = repelling_taint(candidates.pod.constraints.tolerations, cluster.first(tolerable).node)
            barred = f"{_could_hold(tolerable)}, but it does not tolerate a taint, such as {taint}."
            return Refusal("Taint", f"{barred} Add a toleration.")
        if closed := tolerable & candidates.tolerated:
            cordoned = (closed & cluster.cordoned).bit_count()
            return Refusal(
                "Unschedulable",
                f"{_could_hold(closed)}: {cordoned} cordoned and {closed.bit_count() - cordoned} not Ready. "
                f"Uncordon or mend one, such as {cluster.first(closed).node.name}.",
            )
        example = cluster.first(nodes).node
        return Refusal(
            "Taint" if any(map(is_service_taint, example.taints)) else "Unschedulable",
            f"{_could_hold(nodes)}, but none is in service: {example.name} is {example.out_of_service}. "
            f"Wait until one is back, or {MORE_NODES}.",
        )

    def _by_company(self, candidates: Candidates) -> Refusal | None:
        roomy = left = common(candidates.allowed, candidates.enough.values())
        for what, allowed in candidates.company.items() if roomy else ():
            if not (left := left & allowed):
                has = f"There is room on {counted(roomy.bit_count(), 'node')}"
                return Refusal("Affinity", f"{has}, but not under {what}. Loosen that, or {MORE_NODES}.")
        return None

    def _room_elsewhere(self, candidates: Candidates, found: Shortage) -> str:
        roomy = common(candidates.scope, candidates.enough.values())
        if not roomy or not found.held:
            return ""
        if not (selected := roomy & candidates.selected):
            rules = selector_in_words(candidates.pod.constraints)
            return f"There is room on {self.cluster.first(roomy).node.name}, which does not match {rules}."
        first = selected & -selected
        lacks = next((f"lacks {tie.what}" for tie, having in candidates.ties.items() if not having & first), None)
        state = "is cordoned or not Ready" if first & candidates.tolerated else "has a taint that it does not tolerate"
        node = self.cluster.first(first).node
        state = f"is {node.out_of_service}" if node.out_of_service else state
        return f"There is room on {node.name}, which {lacks or state}."


def selector_in_words(constraints: Constraints) -> str:
    rules = [f"{key}={value}" for key, value in constraints.node_selector]
    if constraints.node_terms is not None:
        terms = (", ".join(map(_rule_in_words, (*one.expressions, *one.fields))) for one in constraints.node_terms[:3])
        rules.append(f"its node affinity ({' or '.join(terms)}{' or more' if constraints.node_terms[3:] else ''})")
    return ", ".join(rules)


def _rule_in_words(rule: Requirement) -> str:
    values = "|".join(sorted(rule.values)[:5]) + ("|..." if len(rule.values) > 5 else "")
    return sentences(rule.key, rule.operator, values)


def _could_hold(nodes: NodeSet) -> str:
    return f"{counted(nodes.bit_count(), 'node')} could hold it"


def _not_selected(candidates: Candidates) -> Refusal:
    rules = selector_in_words(candidates.pod.constraints)
    cure = f"Label one, loosen the selector, or {MORE_NODES}."
    return Refusal("NodeSelector", f"{_could_hold(candidates.large)}, but none matches {rules}. {cure}")
