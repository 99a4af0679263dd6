"""The kinds of Kubernetes object that gputracker reads or writes, and where the API serves them."""

from dataclasses import dataclass, replace
from urllib.parse import quote


# Each kind is one object, and hashing it by identity is many times faster.
@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    group: str
    plural: str
    namespaced: bool = False
    version: str = "v1"
    # The versions to try on an older API server, newest first.
    older_versions: tuple[str, ...] = ()
    # Whether the API server may lack the kind. It then counts as having no objects.
    optional: bool = False
    # Selects the objects to list.
    field_selector: str = ""

    def in_each_version(self) -> list["Kind"]:
        return [self, *(replace(self, version=older) for older in self.older_versions)]

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def full_name(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """Returns the URL path. Each name is escaped, so that it stays one segment."""
        scope = ("namespaces", namespace) if namespace else ()
        parts = (part for part in (*scope, self.plural, name, subresource) if part)
        segments = (quote(part, safe="") if part.strip(".") else "%2E" * len(part) for part in parts)
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{'/'.join(segments)}"


TRACKER = Kind("GPUTracker", "suse.tests.dev", "gputrackers")
GPU_NODE = Kind("GPUNode", "tensor-fusion.ai", "gpunodes")
GPU = Kind("GPU", "example.com", "gpus", namespaced=True)
BUDGET = Kind("GPUBudget", "gputracker.dev", "gpubudgets", namespaced=True)
TRACKING_KINDS = (TRACKER, GPU_NODE, GPU)
OUR_KINDS = (*TRACKING_KINDS, BUDGET)

NODE = Kind("Node", "", "nodes")
# Among the failed pods are those that a kubelet has rejected.
POD = Kind("Pod", "", "pods", namespaced=True, field_selector="status.phase!=Succeeded")
WITH_VERSIONS = (NODE, *OUR_KINDS)
NAMESPACE = Kind("Namespace", "", "namespaces")
EVENT = Kind("Event", "", "events", namespaced=True)
QUOTA = Kind("ResourceQuota", "", "resourcequotas", namespaced=True)
VOLUME_CLAIM = Kind("PersistentVolumeClaim", "", "persistentvolumeclaims", namespaced=True)
# DRA's versions in Kubernetes 1.33, 1.32 and 1.31. Before that, DRA had another design.
OLDER_DRA = ("v1beta2", "v1beta1", "v1alpha3")
SLICE = Kind("ResourceSlice", "resource.k8s.io", "resourceslices", older_versions=OLDER_DRA, optional=True)
CLAIM = Kind(
    "ResourceClaim", "resource.k8s.io", "resourceclaims", namespaced=True, older_versions=OLDER_DRA, optional=True
)
# These are the versions in Kubernetes 1.37, 1.36 and 1.33.
TAINT_RULE = Kind(
    "DeviceTaintRule", "resource.k8s.io", "devicetaintrules", older_versions=("v1beta2", "v1alpha3"), optional=True
)
CRD = Kind("CustomResourceDefinition", "apiextensions.k8s.io", "customresourcedefinitions")
LEASE = Kind("Lease", "coordination.k8s.io", "leases", namespaced=True)
NODE_CLAIM = Kind("NodeClaim", "karpenter.sh", "nodeclaims", optional=True)
