"""Stands in for a kubelet: marks bound pods as running, and finishes the deletion of deleted pods."""

import contextlib
import threading
import time
from collections.abc import Iterator

from gputracker.resources.base import timestamp
from hack.cluster import Cluster, RefusedError

RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


@contextlib.contextmanager
def kubelet(cluster: Cluster) -> Iterator[None]:
    stop = threading.Event()

    def run() -> None:
        while not stop.wait(0.3):
            for pod in cluster.all("Pod", fieldSelector="spec.nodeName!="):
                name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
                with contextlib.suppress(RefusedError):  # The pod has been deleted meanwhile.
                    if "deletionTimestamp" in pod["metadata"]:
                        # A real kubelet reports the pod's end before it removes the pod.
                        if pod["status"]["phase"] != "Failed":
                            cluster.patch("Pod", f"{name}/status", {"status": {"phase": "Succeeded"}}, namespace)
                        cluster.delete("Pod", name, namespace)
                    elif pod["status"]["phase"] == "Pending":
                        started = RUNNING | {"startTime": timestamp(time.time())}
                        cluster.patch("Pod", f"{name}/status", {"status": started}, namespace)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
