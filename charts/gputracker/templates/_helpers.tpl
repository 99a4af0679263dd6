{{- define "gputracker.name" -}}
{{- (contains "gputracker" .Release.Name | ternary .Release.Name (printf "%s-gputracker" .Release.Name)) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- /* Takes the root and a component's name. */ -}}
{{- define "gputracker.selector" -}}
app.kubernetes.io/name: gputracker
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- /* Takes the root, a component's name, the suffix of the object's name and, optionally, more labels. */ -}}
{{- define "gputracker.metadata" -}}
{{- $root := index . 0 -}}
{{- $own := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service -}}
name: {{ include "gputracker.name" $root }}{{ index . 2 }}
labels: {{ include "gputracker.labels" (concat (list $root (index . 1) $own) (slice . 3)) }}
{{- end }}

{{- /* Takes the root, a component's name and sets of labels. Earlier ones win, and none overrides a selector label. */ -}}
{{- define "gputracker.labels" -}}
{{- $labels := include "gputracker.selector" . | fromYaml -}}
{{- range append (slice . 2) (index . 0).Values.commonLabels }}{{ $labels = merge $labels (. | default dict) }}{{ end -}}
{{ toJson $labels }}
{{- end }}

{{- define "gputracker.namespaced" -}}
{{ include "gputracker.metadata" . }}
namespace: {{ (index . 0).Release.Namespace | quote }}
{{- end }}

{{- define "gputracker.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- /*
Takes our settings and the user's, which are merged over them; null removes a field.
Ours stand here and not in values.yaml, because `helm upgrade --reuse-values` does not bring a newer chart's defaults.
*/ -}}
{{- define "gputracker.overlaid" -}}
{{- $result := index . 0 -}}
{{- range $field, $value := index . 1 -}}
{{- if kindIs "invalid" $value -}}
{{- $_ := unset $result $field -}}
{{- else if and (kindIs "map" $value) (hasKey $result $field) -}}
{{- $_ := set $result $field (include "gputracker.overlaid" (list (get $result $field) $value) | fromJson) -}}
{{- else -}}
{{- $_ := set $result $field $value -}}
{{- end -}}
{{- end -}}
{{ toJson $result }}
{{- end }}

{{- /* Takes the root and the user's settings. OpenShift assigns each namespace its ids, and refuses all others. */ -}}
{{- define "gputracker.restrictedPod" -}}
{{- $root := index . 0 -}}
{{- $ours := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- if not (or $root.Values.openshift ($root.Capabilities.APIVersions.Has "security.openshift.io/v1")) -}}
{{- $ours = merge $ours (dict "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532) -}}
{{- end -}}
{{ include "gputracker.overlaid" (list $ours (index . 1)) }}
{{- end }}

{{- /* Takes the user's settings. */ -}}
{{- define "gputracker.restrictedContainer" -}}
{{- $ours := dict "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- $given := . | default dict -}}
{{- /* Either of these implies escalation. */ -}}
{{- if not (or $given.privileged (has "SYS_ADMIN" (($given.capabilities).add | default list))) -}}
{{- $_ := set $ours "allowPrivilegeEscalation" false -}}
{{- end -}}
{{ include "gputracker.overlaid" (list $ours $given) }}
{{- end }}

{{- /* The items of a list, to follow others in a template. */ -}}
{{- define "gputracker.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "gputracker.bundledPrometheus" -}}
{{- if and .Values.telemetry.enabled (not .Values.telemetry.prometheusUrl) }}true{{ end -}}
{{- end }}

{{- /* Binds the role of a kind and a name to the ServiceAccount of that name. */ -}}
{{- define "gputracker.binding" -}}
{{- $name := printf "%s%s" (include "gputracker.name" (index . 0)) (index . 2) -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ (index . 0).Release.Namespace | quote }}}
{{- end }}
