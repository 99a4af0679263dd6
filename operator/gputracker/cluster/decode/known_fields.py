"""The fields that each part of a manifest may have, for the parts that `fit` judges.

Kubernetes' own types are those of k8s.io/api 1.37, with `workloadRef` of 1.35. The others are from the Go types of
JobSet, LeaderWorkerSet, KubeRay, Volcano and Kubeflow's operators.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Struct:
    """A map with fixed field names, or a list of such maps."""

    # A field whose schema is None may have any content.
    fields: Mapping[str, "Schema"]


@dataclass(frozen=True, slots=True)
class MapOf:
    """A map whose keys the user chooses."""

    values: "Schema"


@dataclass(frozen=True, slots=True)
class OneOf:
    values: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Unjudged:
    """A part that does not affect scheduling. It is searched only for judged fields that were misplaced in it."""


@dataclass(frozen=True, slots=True)
class PodLevelResources:
    """The requests or limits of a whole pod, where Kubernetes allows no GPU or other extended resource."""


Schema = Struct | MapOf | OneOf | Unjudged | PodLevelResources | None


def _struct(unchecked: str = "", *, unjudged: str = "", **checked: Schema) -> Struct:
    return Struct(dict.fromkeys(unchecked.split()) | dict.fromkeys(unjudged.split(), Unjudged()) | checked)


def _one_of(values: str) -> OneOf:
    return OneOf(tuple(values.split()))


_METADATA = _struct(
    "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName generation "
    "labels managedFields name namespace ownerReferences resourceVersion selfLink uid"
)


def object_with(spec: Schema) -> Struct:
    return _struct("apiVersion kind status", metadata=_METADATA, spec=spec)


def _template_with(spec: Schema) -> Struct:
    return _struct(metadata=_METADATA, spec=spec)


# Pods

_REQUIREMENT = _struct("key values", operator=_one_of("In NotIn Exists DoesNotExist Gt Lt"))
_LABEL_SELECTOR = _struct("matchLabels", matchExpressions=_REQUIREMENT)
_NODE_TERM = _struct(matchExpressions=_REQUIREMENT, matchFields=_REQUIREMENT)
_POD_TERM = _struct(
    "matchLabelKeys mismatchLabelKeys namespaces topologyKey",
    labelSelector=_LABEL_SELECTOR,
    namespaceSelector=_LABEL_SELECTOR,
)
_POD_AFFINITY = _struct(
    requiredDuringSchedulingIgnoredDuringExecution=_POD_TERM,
    preferredDuringSchedulingIgnoredDuringExecution=_struct("weight", podAffinityTerm=_POD_TERM),
)
_AFFINITY = _struct(
    nodeAffinity=_struct(
        requiredDuringSchedulingIgnoredDuringExecution=_struct(nodeSelectorTerms=_NODE_TERM),
        preferredDuringSchedulingIgnoredDuringExecution=_struct("weight", preference=_NODE_TERM),
    ),
    podAffinity=_POD_AFFINITY,
    podAntiAffinity=_POD_AFFINITY,
)
_TOLERATION = _struct(
    "key tolerationSeconds value",
    operator=_one_of("Equal Exists Gt Lt"),
    effect=_one_of("NoSchedule PreferNoSchedule NoExecute"),
)
_SPREAD = _struct(
    "matchLabelKeys maxSkew minDomains topologyKey",
    labelSelector=_LABEL_SELECTOR,
    nodeAffinityPolicy=_one_of("Honor Ignore"),
    nodeTaintsPolicy=_one_of("Honor Ignore"),
    whenUnsatisfiable=_one_of("DoNotSchedule ScheduleAnyway"),
)
_RESOURCES = _struct("limits requests", claims=_struct("name request"))
_CONTAINER = _struct(
    "image imagePullPolicy name stdin stdinOnce terminationMessagePath terminationMessagePolicy tty workingDir",
    unjudged="args command env envFrom lifecycle livenessProbe readinessProbe resizePolicy restartPolicyRules "
    "securityContext startupProbe volumeDevices volumeMounts",
    ports=_struct("containerPort hostIP hostPort name", protocol=_one_of("TCP UDP SCTP")),
    resources=_RESOURCES,
    restartPolicy=_one_of("Always Never OnFailure"),
)
_VOLUME = _struct(
    "ephemeral name",
    unjudged="awsElasticBlockStore azureDisk azureFile cephfs cinder configMap csi downwardAPI emptyDir fc flexVolume "
    "flocker gcePersistentDisk gitRepo glusterfs hostPath image iscsi nfs photonPersistentDisk portworxVolume "
    "projected quobyte rbd scaleIO secret storageos vsphereVolume",
    persistentVolumeClaim=_struct("claimName readOnly"),
)
POD = _struct(
    "activeDeadlineSeconds automountServiceAccountToken dnsPolicy enableServiceLinks ephemeralContainers "
    "evictionResponders hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride nodeName nodeSelector overhead "
    "preemptionPolicy priority priorityClassName restartPolicy runtimeClassName schedulerName schedulingGroup "
    "serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain "
    "terminationGracePeriodSeconds workloadRef",
    unjudged="dnsConfig hostAliases imagePullSecrets os readinessGates securityContext",
    affinity=_AFFINITY,
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    resourceClaims=_struct("name resourceClaimName resourceClaimTemplateName"),
    resources=_struct("claims", limits=PodLevelResources(), requests=PodLevelResources()),
    schedulingGates=_struct("name"),
    tolerations=_TOLERATION,
    topologySpreadConstraints=_SPREAD,
    volumes=_VOLUME,
)
_POD_TEMPLATE = _template_with(POD)

# Dynamic resource allocation

_EXACT_REQUEST = _struct(
    "adminAccess capacity count derivedAttributes deviceClassName selectors tolerations",
    allocationMode=_one_of("ExactCount All"),
)
# v1beta1 has the fields of `exactly` in the request itself.
_DEVICE_REQUEST = _struct("firstAvailable name", exactly=_EXACT_REQUEST)
CLAIM = _struct(
    devices=_struct("config constraints", requests=Struct({**_DEVICE_REQUEST.fields, **_EXACT_REQUEST.fields}))
)
CLAIM_TEMPLATE = _template_with(CLAIM)

# The spec of each kind of job

JOB = _struct(
    "activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy manualSelector "
    "maxFailedIndexes parallelism podFailurePolicy podReplacementPolicy scheduling selector successPolicy suspend "
    "ttlSecondsAfterFinished",
    template=_POD_TEMPLATE,
)
_CRON = (
    "concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds successfulJobsHistoryLimit suspend "
    "timeZone"
)
CRON_JOB = _struct(_CRON, jobTemplate=_template_with(JOB))
REPLICA_SET = _struct("minReadySeconds replicas selector", template=_POD_TEMPLATE)
DEPLOYMENT = _struct(
    "minReadySeconds paused progressDeadlineSeconds replicas revisionHistoryLimit selector strategy",
    template=_POD_TEMPLATE,
)
STATEFUL_SET = _struct(
    "minReadySeconds ordinals persistentVolumeClaimRetentionPolicy podManagementPolicy replicas revisionHistoryLimit "
    "selector serviceName updateStrategy volumeClaimTemplates",
    template=_POD_TEMPLATE,
)
JOB_SET = _struct(
    "coordinator failurePolicy managedBy network startupPolicy successPolicy suspend ttlSecondsAfterFinished "
    "volumeClaimPolicies",
    replicatedJobs=_struct("dependsOn groupName name replicas", template=_template_with(JOB)),
)
LEADER_WORKER_SET = _struct(
    "networkConfig replicas rolloutStrategy startupPolicy",
    leaderWorkerTemplate=_struct(
        "persistentVolumeClaimRetentionPolicy restartPolicy size subGroupPolicy volumeClaimTemplates",
        leaderTemplate=_POD_TEMPLATE,
        workerTemplate=_POD_TEMPLATE,
    ),
)
NOTEBOOK = _struct(template=_POD_TEMPLATE)
TRAIN_JOB = _struct(
    "activeDeadlineSeconds annotations initializer labels managedBy podSpecOverrides podTemplateOverrides "
    "runtimePatches runtimeRef suspend",
    trainer=_struct("args command env image numNodes numProcPerNode", resourcesPerNode=_RESOURCES),
)
RAY_CLUSTER = _struct(
    "authOptions enableInTreeAutoscaling gcsFaultToleranceOptions headServiceAnnotations historyServerOptions "
    "managedBy networkPolicy rayVersion suspend tlsOptions upgradeStrategy",
    autoscalerOptions=_struct(
        "args command env envFrom idleTimeoutSeconds image imagePullPolicy securityContext upscalingMode version "
        "volumeMounts",
        resources=_RESOURCES,
    ),
    headGroupSpec=_struct(
        "enableIngress headService ingressOptions labels rayStartParams serviceType",
        unjudged="resources",
        template=_POD_TEMPLATE,
    ),
    workerGroupSpecs=_struct(
        "groupName idleTimeoutSeconds labels maxReplicas minReplicas numOfHosts priority rayStartParams replicas "
        "scaleStrategy suspend",
        unjudged="resources",
        template=_POD_TEMPLATE,
    ),
)
RAY_JOB = _struct(
    "activeDeadlineSeconds backoffLimit clusterSelector deletionPolicy deletionStrategy entrypoint entrypointNumCpus "
    "entrypointNumGpus entrypointResources jobId managedBy metadata preRunningDeadlineSeconds runtimeEnvYAML "
    "shutdownAfterJobFinishes submissionMode submitterConfig suspend ttlSecondsAfterFinished",
    rayClusterSpec=RAY_CLUSTER,
    submitterPodTemplate=_POD_TEMPLATE,
)
RAY_SERVICE = _struct(
    "deploymentUnhealthySecondThreshold excludeHeadPodFromServeSvc managedBy rayClusterDeletionDelaySeconds "
    "serveConfigV2 serveService serviceUnhealthySecondThreshold suspend upgradeStrategy",
    rayClusterConfig=RAY_CLUSTER,
)
VOLCANO_JOB = _struct(
    "maxRetry minAvailable minSuccess networkTopology plugins policies priorityClassName queue runningEstimate "
    "schedulerName ttlSecondsAfterFinished volumes",
    tasks=_struct(
        "dependsOn maxRetry minAvailable name partitionPolicy policies replicas topologyPolicy", template=_POD_TEMPLATE
    ),
)
VOLCANO_CRON_JOB = _struct(_CRON, jobTemplate=_template_with(VOLCANO_JOB))

_RUN_POLICY = _struct(
    "activeDeadlineSeconds backoffLimit cleanPodPolicy managedBy suspend ttlSecondsAfterFinished",
    schedulingPolicy=_struct("minAvailable minResources priorityClass queue scheduleTimeoutSeconds"),
)


def training_job(roles_field: str, other_fields: str) -> Struct:
    """The spec of one of Kubeflow's kinds. `other_fields` are separated by spaces."""
    roles = MapOf(_struct("replicas restartPolicy", template=_POD_TEMPLATE))
    return Struct({**_struct(other_fields, runPolicy=_RUN_POLICY).fields, roles_field: roles})
