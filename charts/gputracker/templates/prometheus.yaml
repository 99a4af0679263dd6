{{- define "gputracker.prometheusConfig" -}}
global: {scrape_interval: 15s, scrape_timeout: 15s, evaluation_interval: 1m}
rule_files: [alerts.yaml]
{{- with .Values.telemetry.prometheus.alertmanagers }}
alerting: {alertmanagers: [{static_configs: [{targets: {{ toJson . }}}]}]}
{{- end }}
scrape_configs:
  {{- range $component := list "operator" "agent" }}
  - job_name: gputracker-{{ $component }}
    honor_labels: true
    scheme: https
    # Each pod signs its own certificate. The token is for our audience, so the API server does not accept it.
    tls_config: {insecure_skip_verify: true}
    authorization: {credentials_file: /var/run/secrets/gputracker/token}
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [{{ quote $.Release.Namespace }}]}
        selectors:
          - role: pod
            label: app.kubernetes.io/instance={{ $.Release.Name }},app.kubernetes.io/component={{ $component }}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
  {{- end }}
  - job_name: cadvisor
    scheme: https
    metrics_path: /metrics/cadvisor
    authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
    tls_config:
      ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
      insecure_skip_verify: {{ not .Values.telemetry.prometheus.verifyKubelets }}
    kubernetes_sd_configs: [{role: node}]
    metric_relabel_configs:
      - source_labels: [__name__]
        regex: container_(cpu_usage_seconds_total|memory_working_set_bytes|fs_usage_bytes|network_(receive|transmit)_bytes_total)
        action: keep
{{- end }}
{{- /* The name of the Secret with the login of the Prometheus that the operator asks, if it has one. */}}
{{- define "gputracker.prometheusLogin" -}}
{{- if include "gputracker.bundledPrometheus" . -}}
{{ .Values.telemetry.prometheus.loginSecret | default (printf "%s-prometheus" (include "gputracker.name" .)) }}
{{- else -}}
{{ .Values.telemetry.basicAuthSecret | default "" }}
{{- end -}}
{{- end }}
{{- if include "gputracker.bundledPrometheus" . }}
{{- $name := printf "%s-prometheus" (include "gputracker.name" .) }}
{{- $own := .Values.telemetry.prometheus }}
{{- $metadata := include "gputracker.namespaced" (list . "prometheus" "-prometheus") | nindent 2 }}
{{- if not $own.loginSecret }}
# Prometheus has every tenant's series, so it asks for a password. An upgrade keeps the one that is there.
apiVersion: v1
kind: Secret
metadata: {{- $metadata }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $password := randAlphaNum 32 }}
{{- $web := dict "basic_auth_users" (dict "gputracker" (htpasswd "gputracker" $password | trimPrefix "gputracker:")) }}
{{- $made := dict "username" (b64enc "gputracker") "password" (b64enc $password) "web.yml" (toYaml $web | b64enc) }}
data: {{ hasKey $stored "web.yml" | ternary $stored $made | toJson }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- $metadata }}
data:
  prometheus.yml: |
    {{- include "gputracker.prometheusConfig" . | nindent 4 }}
  alerts.yaml: |
    {{- .Files.Get "files/alerts.yaml" | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- $metadata }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "gputracker.selector" (list . "prometheus") | nindent 6 }}
  template:
    metadata:
      labels: {{ include "gputracker.labels" (list . "prometheus" $own.podLabels) }}
      annotations:
        checksum/config: {{ print (include "gputracker.prometheusConfig" .) (.Files.Get "files/alerts.yaml") | sha256sum | quote }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {{ include "gputracker.restrictedPod" (list . $own.podSecurityContext) }}
      containers:
        - name: prometheus
          image: {{ quote $own.image }}
          args:
            - --config.file=/etc/prometheus/prometheus.yml
            - --web.config.file=/etc/prometheus-login/web.yml
            - --storage.tsdb.path=/prometheus
            - --storage.tsdb.retention.time={{ $own.retention }}
            # On a full volume Prometheus stops, so the oldest samples go first.
            - --storage.tsdb.retention.size={{ mul (trimSuffix "Gi" $own.storage) 800 }}MB
          {{- with $own.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: web, containerPort: 9090}
          # /-/ready needs the password too.
          readinessProbe:
            tcpSocket: {port: web}
          resources: {{ toJson $own.resources }}
          securityContext: {{ include "gputracker.restrictedContainer" $own.securityContext }}
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus, readOnly: true}
            - {name: login, mountPath: /etc/prometheus-login, readOnly: true}
            - {name: scrape-token, mountPath: /var/run/secrets/gputracker, readOnly: true}
            - {name: data, mountPath: /prometheus}
            {{- include "gputracker.items" $own.extraVolumeMounts | nindent 12 }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - name: login
          secret: {secretName: {{ include "gputracker.prometheusLogin" . | quote }}, items: [{key: web.yml, path: web.yml}]}
        {{- /* Prometheus must read this file anew as it is renewed. Builds with prometheus/common 0.69 or 0.70 do not. */}}
        - name: scrape-token
          projected:
            sources: [{serviceAccountToken: {audience: gputracker, expirationSeconds: 3600, path: token}}]
        {{- include "gputracker.items" $own.extraVolumes | nindent 8 }}
  # Volume claim templates are immutable, so they take no labels from the values.
  volumeClaimTemplates:
    # The API server adds these two fields, and Argo CD takes their absence for a difference.
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ $own.storage }}}}
---
apiVersion: v1
kind: Service
metadata: {{- $metadata }}
spec:
  selector:
    {{- include "gputracker.selector" (list . "prometheus") | nindent 4 }}
  ports:
    - {name: web, port: 9090, targetPort: web}
---
# Where the cluster enforces this, only this namespace can even try a password.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- $metadata }}
spec:
  podSelector:
    matchLabels:
      {{- include "gputracker.selector" (list . "prometheus") | nindent 6 }}
  ingress:
    - from: [{podSelector: {}}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gputracker.metadata" (list . "prometheus" "-prometheus") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gputracker.metadata" (list . "prometheus" "-prometheus") | nindent 2 }}
{{ include "gputracker.binding" (list . "ClusterRole" "-prometheus") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $metadata }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $metadata }}
{{ include "gputracker.binding" (list . "Role" "-prometheus") }}
{{- end }}
