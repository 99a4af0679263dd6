"""Decides which of Kueue's ResourceFlavors a pod may have, and applies what Kueue then adds to the pod."""

from gputracker.ledger.queues import Flavor
from gputracker.ledger.records import Pod
from gputracker.scheduling.constraints import untolerated, with_rules


def suits(flavor: Flavor, pod: Pod) -> bool:
    """Returns whether the pod may have the flavor. Kueue checks selectors only against the flavor's labels."""
    constraints, labels = pod.constraints, dict(flavor.node_labels)
    if untolerated((*constraints.tolerations, *flavor.tolerations), flavor.taints):
        return False
    if any(labels.get(key, value) != value for key, value in constraints.node_selector):
        return False
    terms = ([rule for rule in term.expressions if rule.key in labels] for term in constraints.node_terms or ())
    return not constraints.node_terms or any(all(rule.matches(labels) for rule in term) for term in terms)


def with_flavor(pod: Pod, flavor: Flavor) -> Pod:
    return with_rules(pod, flavor.node_labels, flavor.tolerations)
