"""Nodes and pods, written so that a test reads as its scenario."""

from typing import Any, Self

from gputracker.resources.base import timestamp

GPU = "nvidia.com/gpu"
Json = dict[str, Any]


class NodeBody(Json):
    def labels(self, labels: dict[str, str | None]) -> Self:
        """None takes a label off."""
        merged = self["metadata"]["labels"] | labels
        self["metadata"]["labels"] = {key: value for key, value in merged.items() if value is not None}
        return self

    def annotated(self, key: str, value: str) -> Self:
        self["metadata"].setdefault("annotations", {})[key] = value
        return self

    def offers(self, resource: str, capacity: object, allocatable: object = None) -> Self:
        self["status"]["capacity"][resource] = str(capacity)
        self["status"]["allocatable"][resource] = str(capacity if allocatable is None else allocatable)
        return self

    def time_sliced(self, replicas: int, strategy: str = "time-slicing") -> Self:
        labels = self["metadata"]["labels"]
        product = f"{labels[f'{GPU}.product']}-SHARED"
        self.labels({f"{GPU}.replicas": str(replicas), f"{GPU}.product": product, f"{GPU}.sharing-strategy": strategy})
        return self.offers(GPU, int(labels[f"{GPU}.count"]) * replicas)

    def mig(self, slices: dict[str, int], whole: int = 0) -> Self:
        for profile, count in slices.items():
            self.offers(f"nvidia.com/mig-{profile}", count)
        return self.labels({"nvidia.com/mig.strategy": "mixed"}).offers(GPU, whole)

    def failing(self, units: int) -> Self:
        capacity = int(self["status"]["capacity"][GPU])
        return self.offers(GPU, capacity, capacity - units)

    def unlabelled(self) -> Self:
        return self.labels({"node-type": None})

    def cordoned(self) -> Self:
        self["spec"]["unschedulable"] = True
        return self

    def tainted(self, key: str, value: str = "", effect: str = "NoSchedule") -> Self:
        self["spec"].setdefault("taints", []).append({"key": key, "value": value, "effect": effect})
        return self

    def not_ready(self) -> Self:
        self["status"]["conditions"][0] |= {"status": "Unknown", "reason": "NodeStatusUnknown"}
        return self

    def condition(self, kind: str, status: str, reason: str = "", message: str = "", since: str | None = None) -> Self:
        stated = {"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since}
        others = [one for one in self["status"]["conditions"] if one["type"] != kind]
        self["status"]["conditions"] = [*others, {key: value for key, value in stated.items() if value}]
        return self

    def booted(self, boot_id: str) -> Self:
        self["status"]["nodeInfo"]["bootID"] = boot_id
        return self

    def at(self, ip: str) -> Self:
        self["status"]["addresses"] = [{"type": "InternalIP", "address": ip}]
        return self


def node(name: str, cpu: object = 64, memory: str = "512Gi", pods: int = 110) -> NodeBody:
    resources = {"cpu": str(cpu), "memory": memory, "pods": str(pods)}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "the kubelet is ready"}
    system = {
        "architecture": "amd64",
        "operatingSystem": "linux",
        "osImage": "Ubuntu 24.04 LTS",
        "kernelVersion": "6.8.0",
    }
    return NodeBody(
        apiVersion="v1",
        kind="Node",
        metadata={"name": name, "labels": {}},
        spec={},
        status={
            "capacity": resources,
            "allocatable": dict(resources),
            "conditions": [ready | {"lastTransitionTime": "2026-01-01T00:00:00Z"}],
            "nodeInfo": system | {"kubeletVersion": "v1.34.0", "containerRuntimeVersion": "containerd://2.1.0"},
        },
    )


def gpu_node(name: str, cards: int = 4, product: str = "Tesla-T4", mib: int | None = 15360, **sizes: Any) -> NodeBody:
    described = {
        f"{GPU}.product": product,
        f"{GPU}.count": str(cards),
        f"{GPU}.memory": mib and str(mib),
        f"{GPU}.replicas": "1",
    }
    return node(name, **sizes).labels({"node-type": "gpu-node", **described}).offers(GPU, cards)  # type: ignore[dict-item]


class PodBody(Json):
    def on(self, node_name: str, phase: str = "Running") -> Self:
        self["spec"]["nodeName"] = node_name
        self["status"] = {"phase": phase}
        return self

    def asks(self, resource: str, amount: object) -> Self:
        resources = self["spec"]["containers"][0]["resources"]
        for side in ("requests", "limits") if "/" in resource else ("requests",):
            resources.setdefault(side, {})[resource] = str(amount)
        return self

    def gpus(self, units: int) -> Self:
        return self.asks(GPU, units)

    def fraction(self, share: object) -> Self:
        return self.annotated("gpu-fraction", str(share))

    def annotated(self, key: str, value: str) -> Self:
        self["metadata"].setdefault("annotations", {})[key] = value
        return self

    def labels(self, labels: dict[str, str]) -> Self:
        self["metadata"].setdefault("labels", {}).update(labels)
        return self

    def of(self, kind: str, name: str, api: str | None = None) -> Self:
        """The owner need not exist while no garbage collector runs."""
        if kind == "Deployment":
            kind, name = "ReplicaSet", f"{name}-7d4b9c8f6"
            self.labels({"pod-template-hash": "7d4b9c8f6"})
        api = api or ("batch/v1" if kind == "Job" else "apps/v1")
        self["metadata"]["ownerReferences"] = [
            {"apiVersion": api, "kind": kind, "name": name, "uid": name, "controller": True}
        ]
        return self

    def ready(self, is_ready: bool = True) -> Self:
        self["status"]["conditions"] = [{"type": "Ready", "status": str(is_ready)}]
        return self

    def started(self, unix_time: float) -> Self:
        self["status"]["startTime"] = timestamp(unix_time)
        return self

    def spec(self, **fields: object) -> Self:
        self["spec"].update(fields)
        return self

    def claims(self, name: str) -> Self:
        return self.spec(resourceClaims=[{"name": "gpu", "resourceClaimName": name}])

    def deployment(self, replicas: int = 1) -> Json:
        """A Deployment of this pod."""
        meta, labels = self["metadata"], {"app": self["metadata"]["name"]}
        template = {"metadata": {"labels": meta.get("labels", {}) | labels}, "spec": self["spec"]}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": meta["name"], "namespace": meta["namespace"]},
            "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
        }


def pod(name: str, namespace: str = "default") -> PodBody:
    container = {"name": "main", "image": "example.invalid/job", "resources": {}}
    return PodBody(
        apiVersion="v1", kind="Pod", metadata={"name": name, "namespace": namespace}, spec={"containers": [container]}
    )


def custom(kind: str, name: str, namespace: str | None = None, **spec: object) -> Json:
    """A GPUTracker, GPUNode or GPU."""
    return {"kind": kind, "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}), "spec": spec}


def service(name: str, **selector: str) -> Json:
    spec = {"selector": selector, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def autoscaler(name: str, kind: str = "Deployment") -> Json:
    """A HorizontalPodAutoscaler of the workload that has the same name."""
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": name}, "maxReplicas": 4}
    return {"kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec}


def disruption_budget(name: str, app: str, allowed: int = 0, **spec: object) -> Json:
    """For the pods with this `app` label, with the status that the disruption controller would give it."""
    status = {
        "observedGeneration": 1,
        "disruptionsAllowed": allowed,
        "currentHealthy": 1 + allowed,
        "desiredHealthy": 1,
    }
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}} | spec
    return {"kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec, "status": status}


def dra_device(name: str, memory: str, **attributes: str) -> Json:
    described = {key: {"string": value} for key, value in attributes.items()}
    return {"name": name, "attributes": described, "capacity": {"memory": {"value": memory}}}


def resource_slice(node_name: str, devices: list[Json], generation: int = 1, driver: str = "gpu.nvidia.com") -> Json:
    pool = {"name": node_name, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node_name, "pool": pool, "devices": devices}
    return {"kind": "ResourceSlice", "metadata": {"name": f"{node_name}-{driver}-{generation}"}, "spec": spec}


def resource_claim(name: str, node_name: str, *devices: str, driver: str = "gpu.nvidia.com", **result: object) -> Json:
    results = [
        {"request": "gpu", "driver": driver, "pool": node_name, "device": device, **result} for device in devices
    ]
    return {
        "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": driver}}]}},
        "status": {"allocation": {"devices": {"results": results}}},
    }


def taint_rule(effect: str = "NoSchedule", **selector: object) -> Json:
    spec = {"deviceSelector": selector, "taint": {"key": "example.com/repair", "effect": effect}}
    return {"kind": "DeviceTaintRule", "metadata": {"name": "repair"}, "spec": spec}


def access(name: str, rules: list[tuple[str, str, str]], namespace: str | None = None) -> list[Json]:
    """A ServiceAccount in `default` with these rights: API group, resources and verbs, the last two with spaces."""
    scope, meta = "" if namespace else "Cluster", {"name": name} | ({"namespace": namespace} if namespace else {})
    listed = [
        {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
        for group, resources, verbs in rules
    ]
    return [
        {"kind": "ServiceAccount", "metadata": {"name": name}},
        {"kind": f"{scope}Role", "metadata": meta, "rules": listed},
        {
            "kind": f"{scope}RoleBinding",
            "metadata": meta,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": f"{scope}Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        },
    ]
