"""Explains why no node takes a pod, and what would change that."""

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
    # The nodes whose running pods the pod waits for. Empty if their ending would not help.
    held: NodeSet = 0


class Causes:
    def __init__(self, cluster: ClusterInfo) -> None:
        self.cluster, self.cards = cluster, Cards(cluster)
        self.of, self._unknown = cache(self._cause), cache(self._unknown_resource)

    def _cause(self, candidates: Candidates) -> Cause | None:
        """Returns why no node takes the pod, or None if a node would."""
        if refusal := candidates.refusal:
            return Cause(refusal.reason, refusal.message)
        if candidates.nodes:
            return None
        if unsure := not_judged(doubt for doubt in candidates.doubts if doubt.may_admit):
            return Cause("Other", f"Whether the pod fits is unknown. {unsure}")
        if refusal := self.lasting(candidates) or self._blocked_by_other_pods(candidates):
            return Cause(refusal.reason, refusal.message)
        lack = shortage(self.cluster, self.cards, candidates)
        message = sentences(lack.message, self._room_elsewhere(candidates, lack))
        return Cause(lack.reason, message, candidates.allowed & candidates.large if lack.held else 0)

    def lasting(self, candidates: Candidates) -> Refusal | None:
        """Returns what would keep the pod waiting even if every other pod ended."""
        unknown = (self._unknown(name) for name in candidates.request.amounts if "/" in name)
        if refusal := next(filter(None, unknown), None):
            return refusal
        if not (nodes := candidates.large & candidates.selected):
            small = candidates.scope & candidates.selected & self.cards.offering(candidates.request)
            for need, having in candidates.needs.items():
                if small and not small & having:
                    return Refusal(need.reason, f"No node with the pod's kind of card has {need.what}. {need.fix}")
            return self._too_large(candidates, small) if small or not candidates.large else _not_selected(candidates)
        for need, having in candidates.needs.items():
            if not nodes & having:
                return Refusal(need.reason, f"{_could_run(nodes)}, but none has {need.what}. {need.fix}")
            nodes &= having
        return self._barred(candidates, nodes)

    def _unknown_resource(self, name: str) -> Refusal | None:
        cluster = self.cluster
        if name in cluster.offered or cluster.is_sized_by_scheme(name):
            return None
        near = difflib.get_close_matches(name, sorted(cluster.offered), 1, 0.7)
        if name in cluster.devices.classes:
            fix = f"No ResourceSlice has a device of that class: start its DRA driver, or {MORE_NODES}."
        elif near:
            fix = f"Did you mean {near[0]}?"
        elif any(account.inventory.devices for account in cluster.ledger.accounts.values()):
            fix = "This cluster allocates cards through DRA: ask for them with a ResourceClaimTemplate."
        else:
            fix = f"Start its device plugin, or {MORE_NODES}."
        return Refusal("UnknownResource", f"None of {counted(len(cluster.nodes), 'node')} offers {name}. {fix}")

    def _too_large(self, candidates: Candidates, small: NodeSet) -> Refusal:
        cluster, request, nodes = self.cluster, candidates.request, small or candidates.scope
        rules = selector_in_words(candidates.pod.constraints) if small else ""
        which = f" that matches {rules}" if rules else ""
        fix = f"Ask for less{', loosen the selector' if candidates.large else ''}, or {MORE_NODES}."
        for name in (*request.card_resources, *request.amounts):
            levels = cluster.levels(name, "at_best")
            if not nodes & levels.at_least(request.amounts[name]) and not cluster.is_sized_by_scheme(name):
                # Prefer nodes that offer whole cards, because slices make a node look larger than it is.
                whole = nodes & self.cards.whole(name) or nodes
                largest, most = levels.highest(whole), levels.top(whole)
                has = self.cards.in_words(name, most, largest & -largest)
                asked = self.cards.briefly(name, request.amounts[name], largest & -largest)
                return Refusal("TooLarge", f"The pod asks for {asked}, and the largest node{which} has {has}. {fix}")
        parts = [amount_in_words(name, amount) for name, amount in request.amounts.items() if name != "pods"]
        asked = ", ".join([*parts, *(["the requested part of a card"] if request.by_annotation else [])])
        return Refusal("TooLarge", f"No node{which} has {asked or 'all it asks for'} at once, even when empty. {fix}")

    def _barred(self, candidates: Candidates, nodes: NodeSet) -> Refusal | None:
        """Returns the taint or node state that keeps the pod off all of `nodes`, or None if it may use one."""
        cluster = self.cluster
        if nodes & candidates.tolerated & candidates.open:
            return None
        # A toleration helps only on a node that is in service.
        tolerable = nodes & ~cluster.out_of_service
        if tolerable and not tolerable & candidates.tolerated:
            taint = repelling_taint(candidates.pod.constraints.tolerations, cluster.first(tolerable).node)
            barred = f"{_could_run(tolerable)}, but the pod does not tolerate a taint there, such as {taint}."
            return Refusal("Taint", f"{barred} Add a toleration.")
        if closed := tolerable & candidates.tolerated:
            cordoned = (closed & cluster.cordoned).bit_count()
            counts = {"cordoned": cordoned, "not Ready": closed.bit_count() - cordoned}
            states = " and ".join(f"{count} {state}" for state, count in counts.items() if count)
            return Refusal(
                "Unschedulable",
                f"None of the nodes that could run the pod takes new pods: {states}. "
                f"Uncordon or repair one, such as {cluster.first(closed).node.name}.",
            )
        example = cluster.first(nodes).node
        return Refusal(
            "Taint" if any(map(is_service_taint, example.taints)) else "Unschedulable",
            f"{_could_run(nodes)}, but none is in service: {example.name} is {example.out_of_service}. "
            f"Wait until one is back, or {MORE_NODES}.",
        )

    def _blocked_by_other_pods(self, candidates: Candidates) -> Refusal | None:
        roomy = left = common(candidates.allowed, candidates.enough.values())
        for what, allowed in candidates.pod_rules.items() if roomy else ():
            if not (left := left & allowed):
                has = f"There is room on {counted(roomy.bit_count(), 'node')}"
                return Refusal("Affinity", f"{has}, but the pod is kept off by {what}. Loosen that, or {MORE_NODES}.")
        return None

    def _room_elsewhere(self, candidates: Candidates, lack: Shortage) -> str:
        roomy = common(candidates.scope, candidates.enough.values())
        if not roomy or not lack.held:
            return ""
        if not (selected := roomy & candidates.selected):
            rules = selector_in_words(candidates.pod.constraints)
            if not (open_now := roomy & candidates.open & ~self.cluster.out_of_service):
                return ""
            return f"There is room on {self.cluster.first(open_now).node.name}, which does not match {rules}."
        first = selected & -selected
        lacks = next((f"lacks {need.what}" for need, having in candidates.needs.items() if not having & first), None)
        state = "is cordoned or not Ready" if first & candidates.tolerated else "has an untolerated taint"
        node = self.cluster.first(first).node
        state = f"is {node.out_of_service}" if node.out_of_service else state
        return f"There is room on {node.name}, which {lacks or state}."


def selector_in_words(constraints: Constraints) -> str:
    rules = [f"{key}={value}" for key, value in constraints.node_selector]
    if constraints.node_terms is not None:
        shown, more = constraints.node_terms[:3], " or more" if constraints.node_terms[3:] else ""
        terms = (", ".join(map(_rule_in_words, (*term.expressions, *term.fields))) for term in shown)
        rules.append(f"the pod's node affinity ({' or '.join(terms)}{more})")
    return ", ".join(rules)


def _rule_in_words(rule: Requirement) -> str:
    values = "|".join(sorted(rule.values)[:5]) + ("|..." if len(rule.values) > 5 else "")
    return sentences(rule.key, rule.operator, values)


def _could_run(nodes: NodeSet) -> str:
    return f"{counted(nodes.bit_count(), 'node')} could run the pod"


def _not_selected(candidates: Candidates) -> Refusal:
    rules = selector_in_words(candidates.pod.constraints)
    fix = f"Label a node, loosen the selector, or {MORE_NODES}."
    return Refusal("NodeSelector", f"{_could_run(candidates.large)}, but none matches {rules}. {fix}")
