{{- if .Values.telemetry.enabled }}
{{- $agent := .Values.telemetry.agent }}
{{- /* With NVIDIA's two variables, its runtime shows the agent every card and NVML, though it requests no GPU. */}}
{{- $env := dict "NVIDIA_VISIBLE_DEVICES" "all" "NVIDIA_DRIVER_CAPABILITIES" "utility" "GPUTRACKER_EXIT_FOR_DRIVER" "true" }}
{{- $security := deepCopy ($agent.securityContext | default dict) }}
{{- if $agent.migDevices }}
{{- $_ := set $env "NVIDIA_MIG_MONITOR_DEVICES" "all" }}
{{- $added := append (($security.capabilities).add | default list) "SYS_ADMIN" | uniq }}
{{- $_ = set $security "capabilities" (set ($security.capabilities | default dict) "add" $added) }}
{{- end }}
{{- range $agent.extraEnv }}{{ $_ := unset $env .name }}{{ end }}
# This account has no rights and no token. It exists so that a policy, such as OpenShift's SCC, can name it.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gputracker.namespaced" (list . "agent" "-agent") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "gputracker.namespaced" (list . "agent" "-agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gputracker.selector" (list . "agent") | nindent 6 }}
  template:
    metadata:
      labels: {{ include "gputracker.labels" (list . "agent" $agent.podLabels) }}
      {{- with $agent.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "gputracker.name" . }}-agent
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key, $value := pick $agent "runtimeClassName" "priorityClassName" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson ($agent.nodeSelector | default (dict "node-type" "gpu-node")) }}
      tolerations: {{ toJson $agent.tolerations }}
      # Only root may open the kubelet's pod-resources socket.
      {{- $asRoot := dict "runAsUser" 0 "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ include "gputracker.overlaid" (list $asRoot $agent.podSecurityContext) }}
      containers:
        - name: agent
          {{- include "gputracker.image" . | nindent 10 }}
          args:
            - agent
            - "--host=::"
            - --node-name=$(NODE_NAME)
            - --host-root=/host
            - --pod-resources-socket=/pod-resources/kubelet.sock
            - --log-level={{ .Values.logLevel }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- range $name, $value := $env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
            {{- include "gputracker.items" $agent.extraEnv | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 23980}
          readinessProbe:
            tcpSocket: {port: metrics}
          resources: {{ toJson $agent.resources }}
          securityContext: {{ include "gputracker.restrictedContainer" $security }}
          volumeMounts:
            # With propagation, a driver that is unmounted on the host is not kept mounted here.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: pod-resources, mountPath: /pod-resources, readOnly: true}
            {{- include "gputracker.items" $agent.extraVolumeMounts | nindent 12 }}
      volumes:
        - {name: host, hostPath: {path: /}}
        - {name: pod-resources, hostPath: {path: {{ printf "%s/pod-resources" $agent.kubeletDirectory | quote }}}}
        {{- include "gputracker.items" $agent.extraVolumes | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gputracker.namespaced" (list . "agent" "-agent") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "gputracker.selector" (list . "agent") | nindent 4 }}
  ports:
    - {name: metrics, port: 23980, targetPort: metrics}
{{- end }}
