image:
  repository: gputracker-operator
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# On every object and every pod of the release.
commonLabels: {}
# Leaves user and group ids to the cluster. Helm detects OpenShift by itself; `helm template` needs to be told.
openshift: false

# With 2, a warm standby takes over within 20 s, and a PodDisruptionBudget keeps one up.
replicaCount: 1

# The nodes of the default tracker, as for `kubectl -l`.
gpuNodeSelector: node-type=gpu-node
# One GPU object for each card.
gpuObjects: true
# The old operator's habits: ", " between names, and no tracker while there are no nodes.
legacyTracker: false
# "karpenter" gets machines for GPUNodes with manageMode Provisioned.
provisioner: ""
logLevel: info
# What --config takes: catalog, resources, prices, currency, oversubscription, reportLabels, userLabels.
config: {}
# Two ClusterRoles, bound to nobody, with which researchers can ask `pending`, `fit` and `who`.
researcherRoles: false

# Switch a CRD off where another owner has installed it.
crds:
  gpuTracker: true
  gpuNode: true
  gpu: true

api:
  # The REST API and the web page, on the pod's loopback: reach them with `kubectl port-forward`.
  enabled: false
  port: 8081
  # The same as a Service. It needs tlsSecret, or insecure.
  service:
    enabled: false
    type: ClusterIP
  # A Secret of type kubernetes.io/tls.
  tlsSecret: ""
  # Take tokens in clear text, as behind a mesh that encrypts.
  insecure: false
  # Let anyone who reaches the port read, with no token.
  anonymousRead: false

telemetry:
  # The agent on every GPU node and, unless prometheusUrl is set, a Prometheus of our own.
  # The namespace must allow the `privileged` Pod Security level.
  enabled: false
  # A Prometheus that you already have. With dcgm-exporter in it, no agent is needed.
  prometheusUrl: ""
  # Secrets for it, with the keys `token` and `ca.crt`.
  tokenSecret: ""
  caSecret: ""
  # In place of a token: a Secret with the keys `username` and `password`.
  basicAuthSecret: ""
  # For a store that several clusters share: the matchers of this one's series, such as cluster="prod".
  selector: ""
  # Sent with every query, such as {X-Scope-OrgID: gpu-team} for Mimir.
  headers: {}
  # Writes a second for readings, over all objects.
  readingWrites: 2
  agent:
    # "nvidia" where NVIDIA's runtime is not the default one. See docs/platforms.md.
    runtimeClassName: ""
    # Reading MIG devices takes the capability SYS_ADMIN.
    migDevices: false
    kubeletDirectory: /var/lib/kubelet
    # Default: node-type=gpu-node.
    nodeSelector: {}
    tolerations:
      - {operator: Exists, effect: NoSchedule}
    resources:
      requests: {cpu: 10m, memory: 64Mi}
      limits: {memory: 192Mi}
    affinity: {}
    priorityClassName: ""
    # As for the operator, below. The agent runs as root.
    podLabels: {}
    podAnnotations: {}
    podSecurityContext: {}
    securityContext: {}
    extraEnv: []
    extraVolumes: []
    extraVolumeMounts: []
  prometheus:
    image: quay.io/prometheus/prometheus:v3.5.0
    # Last month's report needs two months, up to the last day of this one.
    retention: 62d
    storage: 20Gi
    # Default: the cluster's.
    storageClassName: ""
    # Prometheus sends its token to each kubelet for the containers' CPU and memory. Where kubelets sign their own
    # certificates, those readings need `false`, which sends the token to whatever answers at a node's address.
    verifyKubelets: true
    resources:
      requests: {cpu: 100m, memory: 512Mi}
    # As for the operator, below.
    podLabels: {}
    podAnnotations: {}
    podSecurityContext: {}
    securityContext: {}
    extraEnv: []
    extraVolumes: []
    extraVolumeMounts: []

# For the Prometheus Operator. `labels` are those that your Prometheus selects by:
# for kube-prometheus-stack, `release` with the name of its Helm release.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap that Grafana's sidecar loads.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Enough for 5,000 nodes and 150,000 pods: see docs/performance.md.
resources:
  requests: {cpu: 200m, memory: 512Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Laid over the chart's own, and null takes a field away. The pod has runAsNonRoot, the seccomp profile RuntimeDefault,
# and 65532 as runAsUser, runAsGroup and fsGroup. The container has a read-only root, no capability and no escalation.
podSecurityContext: {}
securityContext: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
