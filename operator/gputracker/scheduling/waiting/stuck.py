"""Finds the pods that have a node, but that its kubelet has rejected or has not started."""

from collections import defaultdict
from collections.abc import Iterator

from gputracker.ledger import vendors
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.phrases import quoted, sentences, timestamp
from gputracker.ledger.records import Pod, Workload
from gputracker.ledger.tables import PODS
from gputracker.scheduling.candidates import is_later
from gputracker.scheduling.doubts import Refusal
from gputracker.scheduling.waiting.patience import Patience

_STARTING = ("ContainerCreating", "PodInitializing")
_FIXES = {
    **dict.fromkeys(
        ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"),
        "Correct the image or its pull secret.",
    ),
    "CreateContainerConfigError": "Create the Secret or ConfigMap that the pod names.",
    "CrashLoopBackOff": "An init container keeps failing: read its log.",
}


def stuck(ledger: Ledger, patience: Patience) -> Iterator[tuple[Pod, Refusal]]:
    rejected = [pod for pod in ledger.tables.of(PODS).values() if vendors.wants_cards(pod, ledger.settings)]
    running: defaultdict[tuple[str, Workload], list[Pod]] = defaultdict(list)
    for pod in (
        (holding.pod for account in ledger.accounts.values() for holding in account.holdings) if rejected else ()
    ):
        running[pod.namespace, pod.workload].append(pod)
    latest = {
        key: max(pods, key=lambda pod: (pod.phase == "Running", pod.life.created or 0)) for key, pods in running.items()
    }
    for pod in rejected:
        # A rejected pod whose replacement runs is only a leftover.
        if not (pod.deleting or ((other := latest.get((pod.namespace, pod.workload))) and is_later(other, pod))):
            yield pod, _rejected(pod)
    for pod in ledger.all_pods():
        if (
            pod.phase == "Pending"
            and pod.node
            and not pod.deleting
            and _is_late(pod, patience)
            and vendors.wants_cards(pod, ledger.settings)
        ):
            yield pod, _not_started(ledger, pod)


def _is_late(pod: Pod, patience: Patience) -> bool:
    life = pod.life
    if life.kubelet and life.kubelet[0] not in _STARTING:
        return True
    return not life.preparing and patience.has_run_out(life.bound or life.created)


def _rejected(pod: Pod) -> Refusal:
    reason, message = pod.life.kubelet or ("", "")
    if reason == "UnexpectedAdmissionError":
        fix = f"Check the cards and the device plugin of {pod.node}, and cordon the node until they are repaired."
    elif reason == "TopologyAffinityError":
        fix = (
            "The pod's cards and CPUs must be on one NUMA node: ask for less, or change the topology manager's policy."
        )
    else:
        fix = "The node differed from what the scheduler saw: create the pod again, without a nodeName."
    return Refusal(
        "Rejected",
        sentences(f"The kubelet of {pod.node} rejected the pod.", quoted("The kubelet", message or reason), fix),
    )


def _not_started(ledger: Ledger, pod: Pod) -> Refusal:
    (reason, message), node, bound = pod.life.kubelet or ("", ""), ledger.nodes.get(pod.node or ""), pod.life.bound
    state = (
        f"The pod was given its cards on {pod.node}{f' at {timestamp(bound)}' if bound else ''}, and has not started"
    )
    if node is None or not node.ready:
        fix = f"That node is {'not Ready' if node else 'gone'}: delete the pod, so that another is created."
    else:
        likely = "an image, a volume or the DRA driver preparing the devices" if pod.claims else "an image or a volume"
        events = (
            f"The cause, such as {likely}, is in the pod's events: kubectl describe pod -n {pod.namespace} {pod.name}"
        )
        fix = _FIXES.get(reason, events)
    return Refusal(
        "NotStarted", sentences(f"{state}{f' ({reason})' if reason else ''}.", quoted("The kubelet", message), fix)
    )
