"""The kubelet of the sample fleet's nodes. It watches, because the demo may run for hours, and one image is missing."""

import contextlib
import json
import threading
import time

import httpx

from gputracker.ledger.phrases import timestamp
from hack.builders import Json
from hack.cluster import Cluster, RefusedError, path_of
from hack.kubelet import RUNNING
from hack.sample_fleet import MISSING_IMAGE
from hack.sample_habits import Habits

# Each watch begins with all bound pods, and ends before the client's own timeout.
_WATCH = {"watch": "true", "fieldSelector": "spec.nodeName!=", "timeoutSeconds": "100"}


def start_kubelet(cluster: Cluster) -> None:
    """It runs until the process ends."""

    def run() -> None:
        while True:
            with (
                contextlib.suppress(httpx.HTTPError),
                cluster.http.stream("GET", path_of("Pod", namespace=None), params=_WATCH) as watch,
            ):
                for event in map(json.loads, watch.raise_for_status().iter_lines()):
                    if event["type"] in ("ADDED", "MODIFIED"):
                        with contextlib.suppress(RefusedError):  # The pod has been deleted meanwhile.
                            _sync(cluster, event["object"])
            time.sleep(1)

    threading.Thread(target=run, daemon=True).start()


def backdate_pods(cluster: Cluster, habits: Habits) -> None:
    """Gives the running pods their made-up ages, as only readings from a pod's own life count for it."""
    for pod in cluster.all("Pod", fieldSelector="status.phase=Running"):
        started = timestamp(habits.start_of(pod["metadata"]["name"]))
        conditions = [condition | {"lastTransitionTime": started} for condition in pod["status"]["conditions"]]
        _report(cluster, pod, {"startTime": started, "conditions": conditions})


def _sync(cluster: Cluster, pod: Json) -> None:
    meta, status, container = pod["metadata"], pod["status"], pod["spec"]["containers"][0]
    if "deletionTimestamp" in meta:
        # A real kubelet reports the pod's end before it removes the pod.
        if status["phase"] in ("Succeeded", "Failed"):
            cluster.delete("Pod", meta["name"], meta["namespace"])
        else:
            _report(cluster, pod, {"phase": "Succeeded"})
    elif "startTime" not in status:
        state: Json = _cannot_pull(container) if container["image"] == MISSING_IMAGE else RUNNING
        now = timestamp(time.time())
        conditions = [condition | {"lastTransitionTime": now} for condition in state["conditions"]]
        _report(cluster, pod, state | {"startTime": now, "conditions": [*status.get("conditions", []), *conditions]})


def _cannot_pull(container: Json) -> Json:
    name, image = container["name"], container["image"]
    waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
    state = {"name": name, "image": image, "imageID": "", "ready": False, "restartCount": 0}
    not_ready = {"reason": "ContainersNotReady", "message": f"containers with unready status: [{name}]"}
    return {
        "phase": "Pending",
        "conditions": [{"type": "Ready", "status": "False", **not_ready}],
        "containerStatuses": [state | {"state": {"waiting": waiting}}],
    }


def _report(cluster: Cluster, pod: Json, status: Json) -> None:
    cluster.patch("Pod", f"{pod['metadata']['name']}/status", {"status": status}, pod["metadata"]["namespace"])
