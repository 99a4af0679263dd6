"""Lists the taints, conditions and labels with which a platform takes a node out of service.

docs/reference/out-of-service.md is generated from this table. In a key or a value, `*` matches any text.
"""

from typing import Literal, NamedTuple

from gputracker.ledger.records import ServiceState


class ServiceSign(NamedTuple):
    kind: Literal["taint", "condition", "label"]
    key: str
    state: ServiceState
    # The status of a condition, or the value of a label, that is the sign.
    value: str = "*"
    # The condition says that a GPU has failed, but not which one.
    is_gpu_fault: bool = False


class Platform(NamedTuple):
    name: str
    source: str
    signs: tuple[ServiceSign, ...]


def _taints(state: ServiceState, *keys: str) -> tuple[ServiceSign, ...]:
    return tuple(ServiceSign("taint", key, state) for key in keys)


def _conditions(state: ServiceState, *types: str, status: str = "True") -> tuple[ServiceSign, ...]:
    return tuple(ServiceSign("condition", name, state, status) for name in types)


def _gpu_faults(*types: str, status: str = "True") -> tuple[ServiceSign, ...]:
    return tuple(ServiceSign("condition", name, "unhealthy", status, is_gpu_fault=True) for name in types)


_GITHUB = "https://github.com"
_HYPERPOD = "sagemaker.amazonaws.com/node-health-status"

# The first matching row is used, so a key with `*` comes after the keys that it covers.
PLATFORMS = (
    Platform(
        "Kubernetes",
        f"{_GITHUB}/kubernetes/api/tree/master/core/v1",
        (
            *_taints("under maintenance", "node.kubernetes.io/unschedulable"),
            *_taints("unhealthy", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"),
            *_taints("unhealthy", "node.kubernetes.io/*-pressure", "node.kubernetes.io/network-unavailable"),
            *_taints("unhealthy", "node.kubernetes.io/out-of-service"),
            *_conditions("under maintenance", "DrainInProgress", "Drained", "MaintenanceInProgress"),
            *_conditions("leaving", "GracefulNodeShutdownInProgress"),
        ),
    ),
    Platform(
        "Kubernetes' cloud controller",
        f"{_GITHUB}/kubernetes/cloud-provider/blob/master/api/well_known_taints.go",
        (
            *_taints("starting", "node.cloudprovider.kubernetes.io/uninitialized"),
            *_taints("unhealthy", "node.cloudprovider.kubernetes.io/shutdown"),
        ),
    ),
    Platform(
        "Node readiness controller",
        f"{_GITHUB}/kubernetes-sigs/node-readiness-controller",
        _taints("starting", "readiness.k8s.io/*"),
    ),
    Platform(
        "Cluster Autoscaler",
        f"{_GITHUB}/kubernetes/autoscaler/blob/master/cluster-autoscaler/utils/taints/taints.go",
        (
            *_taints("leaving", "ToBeDeletedByClusterAutoscaler"),
            *_taints("starting", "startup-taint.cluster-autoscaler.kubernetes.io/*"),
            *_taints("starting", "ignore-taint.cluster-autoscaler.kubernetes.io/*"),
            *_taints("under maintenance", "status-taint.cluster-autoscaler.kubernetes.io/*"),
            *_taints("unhealthy", "NodeWithImpairedVolumes"),
        ),
    ),
    Platform(
        "Karpenter",
        f"{_GITHUB}/kubernetes-sigs/karpenter/blob/main/pkg/apis/v1/taints.go",
        (
            *_taints("leaving", "karpenter.sh/disrupted", "karpenter.sh/disruption"),
            *_taints("starting", "karpenter.sh/unregistered"),
            *_taints("under maintenance", "karpenter.sh/rebooting"),
        ),
    ),
    Platform(
        "Cluster API",
        f"{_GITHUB}/kubernetes-sigs/cluster-api",
        _taints("starting", "node.cluster.x-k8s.io/uninitialized"),
    ),
    Platform(
        "Gardener",
        f"{_GITHUB}/gardener/machine-controller-manager",
        (
            *_taints("starting", "node.gardener.cloud/critical-components-not-ready"),
            *_conditions("leaving", "Terminating"),
        ),
    ),
    Platform(
        "AWS node termination handler",
        f"{_GITHUB}/aws/aws-node-termination-handler/blob/main/pkg/node/node.go",
        (
            *_taints("under maintenance", "aws-node-termination-handler/scheduled-maintenance"),
            *_taints("leaving", "aws-node-termination-handler/*"),
        ),
    ),
    Platform(
        "EKS node monitoring agent",
        f"{_GITHUB}/aws/eks-node-monitoring-agent/blob/main/pkg/reasons/reasons.yaml",
        (
            *_gpu_faults("AcceleratedHardwareReady", status="False"),
            *_conditions(
                "unhealthy", "KernelReady", "NetworkingReady", "StorageReady", "ContainerRuntimeReady", status="False"
            ),
        ),
    ),
    Platform(
        "SageMaker HyperPod",
        f"{_GITHUB}/aws/sagemaker-hyperpod-cli/blob/main/helm_chart/readme.md",
        (
            ServiceSign("label", _HYPERPOD, "unhealthy", "UnschedulablePending*"),
            # A deep health check sets these on a healthy node too.
            *_taints("under maintenance", _HYPERPOD),
            ServiceSign("label", _HYPERPOD, "under maintenance", "Unschedulable"),
        ),
    ),
    Platform(
        "GKE",
        f"{_GITHUB}/GoogleCloudPlatform/k8s-node-termination-handler",
        (
            *_taints("leaving", "cloud.google.com/impending-node-termination"),
            *_taints("under maintenance", "cloud.google.com/maintenance-window-started"),
        ),
    ),
    Platform(
        "GKE's device plugin",
        f"{_GITHUB}/GoogleCloudPlatform/container-engine-accelerators",
        _gpu_faults("XidCriticalError"),
    ),
    Platform(
        "AKS",
        f"{_GITHUB}/MicrosoftDocs/azure-aks-docs/tree/main/articles/aks",
        (
            *_taints("under maintenance", "remediator.kubernetes.azure.com/*", "remediator.aks.microsoft.com/*"),
            *_gpu_faults("GPUMissing", "XIDErrors", "GPUXIDErrors"),
        ),
    ),
    Platform(
        "OKE",
        f"{_GITHUB}/oracle-quickstart/oci-hpc-oke/tree/main/docs",
        (
            *_gpu_faults("GpuCount", "GpuBus", "GpuEcc", "GpuXid"),
            ServiceSign("label", "oci.oraclecloud.com/host.health", "unhealthy", "UNHEALTHY"),
            ServiceSign("label", "oci.oraclecloud.com/host.maintenance.state", "under maintenance", "IN_PROGRESS"),
        ),
    ),
    Platform(
        "CoreWeave",
        "https://docs.coreweave.com/products/cks/clusters/scheduling/workload-scheduling",
        _taints("under maintenance", "node.coreweave.cloud/evict", "node.coreweave.cloud/reserved"),
    ),
    Platform(
        "Nebius",
        f"{_GITHUB}/nebius/soperator/blob/main/internal/consts/conditions.go",
        _conditions("under maintenance", "NebiusMaintenanceScheduled"),
    ),
    Platform(
        "Alibaba Cloud",
        "https://www.alibabacloud.com/help/en/cs/user-guide/gpu-hpn-node-failure-monitoring-and-recovery",
        _taints("unhealthy", "alibabacloud.com/node-anomaly"),
    ),
    Platform(
        "Medik8s, as in OpenShift",
        f"{_GITHUB}/medik8s",
        (
            *_taints("under maintenance", "medik8s.io/drain"),
            *_taints("unhealthy", "medik8s.io/*", "remediation.medik8s.io/*"),
        ),
    ),
    Platform(
        "NVSentinel",
        f"{_GITHUB}/NVIDIA/NVSentinel",
        # An admin may choose any key. Those under nvidia.com are the ones in its examples.
        _taints("unhealthy", "nvsentinel.dgxc.nvidia.com/*", "nvidia.com/gpu-*error", "nvidia.com/syslog-xid-error"),
    ),
    Platform(
        "AMD GPU Operator",
        f"{_GITHUB}/ROCm/gpu-operator/tree/main/internal/controllers",
        (
            *_taints("unhealthy", "amd-gpu-unhealthy"),
            *_taints("under maintenance", "amd-gpu-driver-upgrade", "amd-dcm"),
        ),
    ),
    Platform(
        "IBM Autopilot",
        f"{_GITHUB}/IBM/autopilot/blob/main/HEALTH_CHECKS.md",
        (ServiceSign("label", "autopilot.ibm.com/gpuhealth", "unhealthy", "EVICT"),),
    ),
    Platform(
        "Cilium, Istio and CSI drivers",
        "https://karpenter.sh/docs/concepts/nodepools/",
        _taints("starting", "*/agent-not-ready", "cni.istio.io/not-ready"),
    ),
)
