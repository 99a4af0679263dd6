"""Finds the pods that have a node and still wait: for the kubelet, or for their job's head."""

from collections import defaultdict
from collections.abc import Iterator

from gputracker.ledger import vendors
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import quoted, timestamp
from gputracker.ledger.records import Pod, Workload
from gputracker.ledger.tables import PODS
from gputracker.scheduling.candidates import is_later
from gputracker.scheduling.doubts import Refusal
from gputracker.scheduling.waiting.heads import Heads
from gputracker.scheduling.waiting.patience import Patience
from gputracker.scheduling.wording import Guarded, joined, paragraph

_STARTING = ("ContainerCreating", "PodInitializing")
_FIXES = {
    **dict.fromkeys(
        ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"),
        "Correct the image or its pull secret.",
    ),
    "CreateContainerConfigError": "Create the Secret or ConfigMap that the pod names.",
    "CrashLoopBackOff": "An init container keeps failing: read its log.",
}


def stuck_pods(ledger: Ledger, patience: Patience) -> Iterator[tuple[Pod, Refusal]]:
    rejected = [pod for pod in ledger.tables.of(PODS).values() if vendors.wants_cards(pod, ledger.settings)]
    running: defaultdict[tuple[str, Workload], list[Pod]] = defaultdict(list)
    holders = (holding.pod for account in ledger.accounts.values() for holding in account.holdings)
    for pod in holders if rejected else ():
        running[pod.namespace, pod.workload].append(pod)
    latest = {
        key: max(pods, key=lambda pod: (pod.phase == "Running", pod.life.created or 0)) for key, pods in running.items()
    }
    for pod in rejected:
        # A rejected pod whose replacement runs is only a leftover.
        if not (pod.deleting or ((other := latest.get((pod.namespace, pod.workload))) and is_later(other, pod))):
            yield pod, _rejected(pod)
    heads = Heads(ledger, patience)
    # An error of the worker's own, such as a wrong image, comes first. An init container may fail for want of the head.
    workers = {pod.key: (pod, why) for pod, why in heads.workers() if not _has_own_error(pod)}
    yield from workers.values()
    for pod in ledger.starting_pods.values():
        if pod.deleting or pod.key in workers:
            continue
        if _is_late(pod, patience) and vendors.wants_cards(pod, ledger.settings):
            why = _not_started(ledger, pod)
            yield pod, why if _has_own_error(pod) else Refusal(why.reason, paragraph(why.message, heads.note_on(pod)))


def _has_own_error(pod: Pod) -> bool:
    return pod.life.kubelet is not None and pod.life.kubelet[0] not in (*_STARTING, "CrashLoopBackOff")


def _is_late(pod: Pod, patience: Patience) -> bool:
    life = pod.life
    if life.kubelet and life.kubelet[0] not in _STARTING:
        return True
    return not life.preparing and patience.has_run_out(life.bound or life.created)


def _rejected(pod: Pod) -> Refusal:
    reason, message = pod.life.kubelet or ("", "")
    node = Guarded(pod.node or "", "the pod's node")
    if reason == "UnexpectedAdmissionError":
        fix = joined(
            "Check the cards and the device plugin of ", node, ", and cordon the node until they are repaired."
        )
    elif reason == "TopologyAffinityError":
        fix = "The pod's cards and CPUs must share a NUMA node: ask for less, or change the topology manager's policy."
    else:
        fix = "The node differed from what the scheduler saw: create the pod again, without a nodeName."
    rejection = joined("The kubelet of ", node, " rejected the pod.")
    return Refusal("Rejected", paragraph(rejection, quoted("The kubelet", message or reason), fix))


def _not_started(ledger: Ledger, pod: Pod) -> Refusal:
    (reason, message), node, bound = pod.life.kubelet or ("", ""), ledger.nodes.get(pod.node or ""), pod.life.bound
    when, why = f" at {timestamp(bound)}" if bound else "", f" ({reason})" if reason else ""
    state = joined(
        "The pod was given its cards on ", Guarded(pod.node or "", "a node"), f"{when}, and has not started{why}."
    )
    if node is None or not node.ready:
        fix = f"That node is {'not Ready' if node else 'gone'}: delete the pod, so that another is created."
    else:
        likely = "an image, a volume or the DRA driver preparing the devices" if pod.claims else "an image or a volume"
        command = f"kubectl describe pod -n {pod.namespace} {pod.name}"
        events = f"The cause, such as {likely}, is in the pod's events: {command}"
        fix = _FIXES.get(reason, events)
    return Refusal("NotStarted", paragraph(state, quoted("The kubelet", message), fix))
