"""Pods that have a node, and that its kubelet has rejected or does not start."""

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
_CURES = {
    **dict.fromkeys(
        ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"),
        "Correct the image or its pull secret.",
    ),
    "CreateContainerConfigError": "Create the Secret or ConfigMap that it names.",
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
        # One whose replacement runs is only left over.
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
        cure = f"Check the cards and the device plugin of {pod.node}, and cordon it until they are mended."
    elif reason == "TopologyAffinityError":
        cure = (
            "Its cards and CPUs must lie on one NUMA node there: ask for less, or change the topology manager's policy."
        )
    else:
        cure = "The node was not as the scheduler saw it: make the pod again, without a nodeName."
    return Refusal(
        "Rejected", sentences(f"The kubelet of {pod.node} rejected it.", quoted("It", message or reason), cure)
    )


def _not_started(ledger: Ledger, pod: Pod) -> Refusal:
    (reason, message), node, bound = pod.life.kubelet or ("", ""), ledger.nodes.get(pod.node or ""), pod.life.bound
    state = f"It was given its cards on {pod.node}{f' at {timestamp(bound)}' if bound else ''}, and has not started"
    if node is None or not node.ready:
        cure = f"That node is {'not Ready' if node else 'gone'}: delete the pod, so that another is made."
    else:
        likely = (
            "an image, a volume or the DRA driver's preparing of its devices" if pod.claims else "an image or a volume"
        )
        events = f"The cause, such as {likely}, is in its events: kubectl describe pod -n {pod.namespace} {pod.name}"
        cure = _CURES.get(reason, events)
    return Refusal(
        "NotStarted", sentences(f"{state}{f' ({reason})' if reason else ''}.", quoted("The kubelet", message), cure)
    )
