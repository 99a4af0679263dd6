image:
  # The image of the operator and the agent. None is published, so build your own: see docs/install.md.
  repository: gputracker-operator
  # The image's tag. Default: the chart's appVersion.
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Secrets for pulling images, as in a pod's spec.
imagePullSecrets: []

# Labels for every object and every pod of the release.
commonLabels: {}
# Leaves user and group ids to the cluster. Helm detects OpenShift by itself; set this for `helm template`.
openshift: false

# With 2, a warm standby takes over within 20 s, and a PodDisruptionBudget keeps one replica running.
# More than one replica keeps history only with history.postgresqlSecret.
replicaCount: 1

# Selects the nodes of the default tracker, written as for `kubectl -l`.
gpuNodeSelector: node-type=gpu-node
# Helm lists the nodes, and its notes say what to do if no GPU node matches. Set false if you may not list nodes.
checkNodes: true
# Creates one GPU object for each card. Set false to spare etcd those objects in a large cluster.
gpuObjects: true
# Acts as the old operator, suse-gpu-tracker, did: ", " between names, and no tracker while there are no nodes.
legacyTracker: false
# "karpenter" requests machines for GPUNodes with manageMode Provisioned.
provisioner: ""
# The least severe level that is logged.
logLevel: info
# Prices, extra GPU models and other settings: see docs/reference/config.md.
config: {}
# Creates two ClusterRoles, bound to nobody, that let researchers run `pending`, `fit` and `who` without the operator.
# Bind gputracker-fleet-reader with a ClusterRoleBinding: it lists nodes, and GPUNodes, which name every holder.
# Bind gputracker-job-reader with a RoleBinding in the researcher's namespace: it lists pods, jobs and quotas.
researcherRoles: false

# Admission policies that record who created each workload, so that names are verified. See docs/security.md.
creatorPolicy:
  # Needs MutatingAdmissionPolicy: Kubernetes 1.36, or a feature gate on 1.34 and 1.35.
  enabled: false
  # Users that are not one person, such as [ci-bot, "*.gserviceaccount.com"]. They are never shown as a creator,
  # and nor is any name that starts with `system:`. `*` matches any text.
  sharedAccounts: []

# The database of past jobs, cost and faults. See docs/install.md.
history:
  # auto keeps history on a volume if Helm sees a default StorageClass, and otherwise runs without it.
  # true always creates the claim: set it for `helm template` and Argo CD, which cannot see the cluster.
  # false runs without history, whatever else is set here. It deletes nothing.
  enabled: auto
  # The class of the claim that the chart creates, which cannot change later.
  # Set at most one of storageClassName, existingClaim and postgresqlSecret.
  storageClassName: ""
  # A PersistentVolumeClaim of your own. SQLite needs a block device or a local disk, not NFS or SMB.
  existingClaim: ""
  # A Secret with a postgresql:// URL, and the key that holds it.
  postgresqlSecret: ""
  postgresqlSecretKey: url
  # The size of the chart's claim. Default: 10Gi, enough for about ten million jobs.
  # An existing claim can grow, and never shrinks.
  size: ""
  # How long records are kept, such as 400d, 52w or 3y. Default: forever.
  retention: ""
  # The name under which this cluster is recorded. Clusters that share a PostgreSQL database each need their own.
  clusterName: ""

crds:
  # Set one to false if another product has installed that CRD. If all are false, GPUBudget's CRD is left out too.
  gpuTracker: true
  gpuNode: true
  gpu: true

# The read-only REST API, served with TLS inside the cluster. The command line reaches it through the API server.
readApi:
  # Only one release in a cluster can have it on.
  enabled: true
  # The API server must be able to reach the operator's pod on this port.
  port: 8443
  # Who may find and reach the operator. What they then see depends on their other rights: see docs/security.md.
  # Default: [system:authenticated]. On GKE, where that means every Google account, the default is no group.
  # groups: [researchers]

# Groups that may read through the operator, without any right to list nodes or pods.
readers:
  # Everything: nodes, and every namespace's jobs, people and cost.
  fleetGroups: []
  # The past jobs, cost and budgets of every namespace.
  financeGroups: []

# Sign-in to the web page with your OpenID Connect provider, through oauth2-proxy. See docs/install.md.
signIn:
  # Runs the sign-in proxy. It needs host, issuerUrl, clientId and secret.
  enabled: false
  # The name that people open. Register https://HOST/oauth2/callback with the provider.
  host: ""
  # Exactly the `iss` of the provider's tokens, with its final slash if it has one.
  issuerUrl: ""
  # The ID of the client that you registered with the provider.
  clientId: ""
  # A Secret with the keys `client-secret` and `cookie-secret`.
  secret: ""
  # Some providers put groups into an ID token only with the scope `groups`.
  scopes: [openid, email, profile]
  # RBAC sees these claims of the ID token, after their prefixes, as the user and the groups.
  usernameClaim: email
  usernamePrefix: ""
  groupsClaim: groups
  groupsPrefix: ""
  # A Secret whose key `ca.crt` has the CA of the provider's certificate. Default: the public CAs.
  caSecret: ""
  proxy:
    # Default: the release of quay.io/oauth2-proxy/oauth2-proxy that this chart pins.
    image: ""
    # A Secret of type kubernetes.io/tls. With it, the proxy takes HTTPS from your ingress controller or gateway.
    tlsSecret: ""
    # These work like the operator's values of the same names, below. The pod has the operator's placement.
    resources: {}
    podLabels: {}
    podAnnotations: {}
    extraEnv: []

ingress:
  # Creates an Ingress from signIn.host to the sign-in proxy. It needs signIn.enabled.
  enabled: false
  # The IngressClass. Default: the cluster's.
  className: ""
  # Annotations for the Ingress.
  annotations: {}
  # The certificate for signIn.host. Default: the ingress controller's.
  tlsSecret: ""
httpRoute:
  # Creates an HTTPRoute of the Gateway API in place of an Ingress. It needs signIn.enabled.
  enabled: false
  # The Gateway's HTTPS listener, such as [{name: public, namespace: gateways, sectionName: https}].
  parentRefs: []
  # Annotations for the HTTPRoute.
  annotations: {}

api:
  # Serves the whole REST API, which also makes changes, on the pod's loopback. Reach it with `kubectl port-forward`.
  enabled: false
  # The port of the whole API.
  port: 8081
  service:
    # Also exposes the whole API through the Service gputracker-api, with TLS.
    enabled: false
    # The type of that Service.
    type: ClusterIP
  # A Secret of type kubernetes.io/tls, for readApi too. A renewed certificate is used without a restart.
  # Default: the operator makes a certificate.
  tlsSecret: ""
  # Accepts tokens without TLS, for example behind a service mesh that encrypts.
  insecure: false
  # Lets anyone who reaches api.port read without a token.
  anonymousRead: false

telemetry:
  # Runs the agent on every GPU node and, unless prometheusUrl is set, a bundled Prometheus.
  # The namespace must allow the `privileged` Pod Security level.
  enabled: false
  # The URL of your own Prometheus. If it scrapes dcgm-exporter, no agent is needed.
  prometheusUrl: ""
  # The names of Secrets for that Prometheus, with the keys `token` and `ca.crt`.
  tokenSecret: ""
  caSecret: ""
  # In place of a token: a Secret with the keys `username` and `password`.
  basicAuthSecret: ""
  # For a store that several clusters share: the matchers that select this cluster's series, such as cluster="prod".
  selector: ""
  # Headers to send with every query, such as {X-Scope-OrgID: gpu-team} for Mimir. They show in the pod's arguments.
  headers: {}
  # The most writes per second, over all objects, that update objects with readings.
  readingWrites: 2
  agent:
    # Set this to "nvidia" where NVIDIA's runtime is not the default one. See docs/telemetry.md.
    runtimeClassName: ""
    # Reading MIG devices adds the capability SYS_ADMIN.
    migDevices: false
    # The kubelet's directory on each node, which has the pod-resources socket.
    kubeletDirectory: /var/lib/kubelet
    # The nodes that the agent runs on. Default: node-type=gpu-node.
    nodeSelector: {}
    # The taints that the agent tolerates.
    tolerations:
      - {operator: Exists, effect: NoSchedule}
    # The agent's requests and limits.
    resources:
      requests: {cpu: 10m, memory: 64Mi}
      limits: {memory: 192Mi}
    # These work like the operator's values of the same names, below. The agent runs as root.
    affinity: {}
    priorityClassName: ""
    podLabels: {}
    podAnnotations: {}
    podSecurityContext: {}
    securityContext: {}
    extraEnv: []
    extraVolumes: []
    extraVolumeMounts: []
  prometheus:
    # The image of the bundled Prometheus. Releases 3.13 and 3.14 never read a renewed scrape token, so avoid them.
    image: quay.io/prometheus/prometheus:v3.5.5
    # How long readings are kept. After an upgrade from a release that kept its history in Prometheus, the operator
    # imports that history once, so do not lower this before then.
    retention: 62d
    # The size of its volume.
    storage: 20Gi
    # The class of its volume. Default: the cluster's.
    storageClassName: ""
    # Where it sends its alerts: each a host and a port, such as alertmanager.monitoring:9093.
    alertmanagers: []
    # Prometheus sends its token to each kubelet for the containers' CPU and memory. Where kubelets sign their own
    # certificates, those readings need `false`, which sends the token to whatever answers at a node's address.
    verifyKubelets: true
    # A Secret with the keys `username`, `password` and `web.yml`: see docs/telemetry.md. Default: the chart makes one.
    # Set it for `helm template` and Argo CD, which cannot see the cluster and so make a new password each time.
    loginSecret: ""
    # The requests and limits of the bundled Prometheus.
    resources:
      requests: {cpu: 100m, memory: 512Mi}
    # These work like the operator's values of the same names, below.
    podLabels: {}
    podAnnotations: {}
    podSecurityContext: {}
    securityContext: {}
    extraEnv: []
    extraVolumes: []
    extraVolumeMounts: []

# Runs `gputracker reclaim --yes` on a schedule, under an account of its own. It needs telemetry, and stops idle jobs
# only in namespaces with the label gputracker.dev/reclaim=true. See docs/idle-jobs.md.
reclaim:
  # Creates the CronJob, and its ServiceAccount gputracker-reclaim.
  enabled: false
  # Only logs what it would do. The account can then change nothing.
  dryRun: false
  # When it runs, in the format of cron.
  schedule: "*/15 * * * *"
  # How long a job may stay idle after its warning, up to 5d.
  gracePeriod: 2h
  # The most jobs that one run stops.
  limit: 5
  # Nothing is done while more than this percentage of the allocated cards looks idle, as an exporter may be wrong.
  maxIdlePercent: 80

serviceMonitor:
  # Makes the Prometheus Operator scrape the operator and the agent, with a token.
  enabled: false
  # The labels that your Prometheus selects by. For kube-prometheus-stack, set `release` to the name of its release.
  labels: {}
prometheusRule:
  # Installs the alerts for the Prometheus Operator.
  enabled: false
  # The labels that your Prometheus selects rules by.
  labels: {}
dashboard:
  # Creates a ConfigMap with a dashboard, which Grafana's sidecar loads.
  enabled: false
  # The labels that the sidecar selects by.
  labels:
    grafana_dashboard: "1"

# The operator's requests and limits, which are enough for 5,000 nodes and 150,000 pods: see docs/performance.md.
resources:
  requests: {cpu: 200m, memory: 512Mi}
  limits: {memory: 1Gi}
# Where the operator's pod runs, as in a pod's spec.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Labels and annotations for the operator's pod.
podLabels: {}
podAnnotations: {}
# These are merged over the chart's defaults, and null removes a field. By default the pod has runAsNonRoot, the seccomp
# profile RuntimeDefault, and 65532 as runAsUser, runAsGroup and fsGroup. The container has a read-only root, no
# capability and no privilege escalation.
podSecurityContext: {}
securityContext: {}
# More variables, volumes and mounts for the operator's pod, as in a pod's spec.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
