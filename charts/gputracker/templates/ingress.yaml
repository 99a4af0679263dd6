{{- $signIn := include "gputracker.signIn" . | fromJson }}
{{- $service := printf "%s-sign-in" (include "gputracker.name" .) }}
{{- range $key := list "ingress" "httpRoute" }}
{{- if and (get $.Values $key | default dict).enabled (not $signIn.enabled) }}
{{- fail (printf "%s.enabled needs signIn.enabled: see docs/install.md. People who have a kubeconfig need neither, and can run `gputracker page`" $key) }}
{{- end }}
{{- end }}
{{- if (.Values.ingress).enabled }}
{{- $ingress := .Values.ingress }}
{{- $annotations := dict }}
{{- if $signIn.proxy.tlsSecret }}
{{- /* ingress-nginx does not read the Service's appProtocol. */}}
{{- $_ := set $annotations "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS" }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "gputracker.namespaced" (list . "sign-in" "") | nindent 2 }}
  annotations: {{ merge (dict) ($ingress.annotations | default dict) $annotations | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $signIn.host }}]
      {{- with $ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $signIn.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ $service }}, port: {number: 4180}}}
{{- end }}
{{- if (.Values.httpRoute).enabled }}
{{- $route := .Values.httpRoute }}
{{- if not $route.parentRefs }}
{{- fail "httpRoute.enabled needs httpRoute.parentRefs: the Gateway's HTTPS listener, such as [{name: public, namespace: gateways, sectionName: https}]" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "gputracker.namespaced" (list . "sign-in" "") | nindent 2 }}
  annotations: {{ $route.annotations | default dict | toJson }}
spec:
  parentRefs: {{ toJson $route.parentRefs }}
  hostnames: [{{ quote $signIn.host }}]
  rules:
    - backendRefs: [{name: {{ $service }}, port: 4180}]
{{- end }}
