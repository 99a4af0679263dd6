{{- $name := include "gputracker.name" . }}
{{- $api := .Values.api }}
{{- $readApi := include "gputracker.readApi" . | fromJson }}
{{- $telemetry := .Values.telemetry }}
{{- $secrets := include "gputracker.prometheusSecrets" . | fromJson }}
{{- $_ := set $secrets "tls" $api.tlsSecret }}
{{- $signIn := include "gputracker.signIn" . | fromJson }}
{{- $_ := set $secrets "oidc-ca" (and $signIn.enabled $signIn.caSecret) }}
{{- $history := include "gputracker.history" . | fromJson }}
{{- $historyValues := .Values.history | default dict }}
{{- $config := .Values.config }}
{{- if (.Values.creatorPolicy).enabled }}
{{- $config = merge (dict "verifyCreators" true) ($config | default dict) }}
{{- end }}
{{- /* These settings are variables and not arguments, so that commands under `kubectl exec` have them too. */}}
{{- $env := dict }}
{{- if $config }}
{{- $_ := set $env "GPUTRACKER_CONFIG" (dict "value" "/etc/gputracker/config/config.yaml") }}
{{- end }}
{{- with $historyValues.clusterName }}
{{- $_ := set $env "GPUTRACKER_CLUSTER_NAME" (dict "value" (replace "$" "$$" .)) }}
{{- end }}
{{- if eq $history.store "volume" }}
{{- $_ := set $env "GPUTRACKER_HISTORY" (dict "value" "sqlite:////var/lib/gputracker/history.db") }}
{{- /* SQLite sorts large results in temporary files, for which /tmp is too small. */}}
{{- $_ = set $env "SQLITE_TMPDIR" (dict "value" "/var/lib/gputracker") }}
{{- else if eq $history.store "postgresql" }}
{{- $key := dict "name" $history.name "key" ($historyValues.postgresqlSecretKey | default "url") }}
{{- $_ := set $env "GPUTRACKER_HISTORY" (dict "valueFrom" (dict "secretKeyRef" $key)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gputracker.namespaced" (list . "operator" "") | nindent 2 }}
  annotations:
    # The next upgrade reads this, and fails if it would stop that history.
    gputracker.dev/history: {{ list $history.store $history.name | compact | join "/" | quote }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy: {{ include "gputracker.strategy" (list . $history.store) }}
  selector:
    matchLabels:
      {{- include "gputracker.selector" (list . "operator") | nindent 6 }}
  template:
    metadata:
      labels: {{ include "gputracker.labels" (list . "operator" .Values.podLabels) }}
      annotations:
        checksum/config: {{ toYaml $config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service named gputracker-api would set GPUTRACKER_API_PORT, which is one of our flags.
      enableServiceLinks: false
      securityContext: {{ include "gputracker.restrictedPod" (list . .Values.podSecurityContext) }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gputracker.selector" (list . "operator") | nindent 14 }}
      containers:
        - name: operator
          {{- include "gputracker.image" . | nindent 10 }}
          args:
            - run
            # This is needed even with one replica, as a pod's replacement can start before that pod has stopped.
            - --leader-elect
            - --namespace={{ .Release.Namespace }}
            - {{ printf "--node-selector=%s" .Values.gpuNodeSelector | quote }}
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.legacyTracker }}
            - --legacy-tracker
            {{- end }}
            {{- if not .Values.gpuObjects }}
            - --no-gpu-objects
            {{- end }}
            {{- with .Values.provisioner }}
            - --provisioner={{ . }}
            {{- end }}
            {{- if and $historyValues.retention (ne $history.store "none") }}
            - --history-retention={{ $historyValues.retention }}
            {{- end }}
            {{- if $readApi.enabled }}
            - --read-api-port={{ $readApi.port }}
            - "--read-api-host=::"
            {{- end }}
            {{- include "gputracker.oidcArguments" $signIn | indent 12 }}
            {{- if $api.tlsSecret }}
            - --api-tls-cert=/etc/gputracker/tls/tls.crt
            - --api-tls-key=/etc/gputracker/tls/tls.key
            {{- end }}
            {{- if or $api.enabled $api.service.enabled }}
            - --api-port={{ $api.port }}
            {{- if $api.service.enabled }}
            - "--api-host=::"
            {{- end }}
            {{- if and $api.insecure (not $api.tlsSecret) }}
            - --api-insecure
            {{- end }}
            {{- if $api.anonymousRead }}
            - --api-anonymous-read
            {{- end }}
            {{- end }}
            {{- if or $telemetry.enabled $telemetry.prometheusUrl }}
            - --reading-writes={{ $telemetry.readingWrites }}
            {{- include "gputracker.prometheusArguments" . | nindent 12 }}
            {{- end }}
          {{- if or $env .Values.extraEnv }}
          env:
            {{- range $variable, $source := $env }}
            - {{ merge (dict "name" $variable) $source | toJson }}
            {{- end }}
            {{- range .Values.extraEnv }}
            {{- if not (hasKey $env .name) }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            {{- if $readApi.enabled }}
            - {name: read-api, containerPort: {{ $readApi.port }}}
            {{- end }}
            {{- if $api.service.enabled }}
            - {name: api, containerPort: {{ $api.port }}}
            {{- end }}
          # Importing the program takes seconds, but minutes on an emulated or starved processor.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{ include "gputracker.restrictedContainer" .Values.securityContext }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if eq $history.store "volume" }}
            - {name: history, mountPath: /var/lib/gputracker}
            {{- end }}
            {{- range $volume, $source := merge (dict "config" $config) $secrets }}
            {{- if $source }}
            - {name: {{ $volume }}, mountPath: /etc/gputracker/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- include "gputracker.items" .Values.extraVolumeMounts | nindent 12 }}
      volumes:
        {{- if eq $history.store "postgresql" }}
        # `history backup -` and `history restore -` pass the backup through a temporary file.
        - {name: tmp, emptyDir: {}}
        {{- else }}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 8Mi}}
        {{- end }}
        {{- if eq $history.store "volume" }}
        - {name: history, persistentVolumeClaim: {claimName: {{ quote $history.name }}}}
        {{- end }}
        {{- if $config }}
        - {name: config, configMap: {name: {{ $name }}}}
        {{- end }}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - {name: {{ $volume }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- end }}
        {{- include "gputracker.items" .Values.extraVolumes | nindent 8 }}
{{- with $config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gputracker.namespaced" (list $ "operator" "") | nindent 2 }}
data:
  config.yaml: {{ toYaml . | quote }}
{{- end }}
{{- if gt (int .Values.replicaCount) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gputracker.namespaced" (list . "operator" "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gputracker.selector" (list . "operator") | nindent 6 }}
{{- end }}
