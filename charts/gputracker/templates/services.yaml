apiVersion: v1
kind: Service
metadata:
  {{- include "gputracker.namespaced" (list . "operator" "-metrics") | nindent 2 }}
spec:
  # The Service has one address family, the cluster's first: with both, each replica would be scraped twice.
  clusterIP: None
  # A replica that is not ready must still be scraped, as its metrics say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "gputracker.selector" (list . "operator") | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.api.service.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gputracker.namespaced" (list . "api" "-api") | nindent 2 }}
spec:
  type: {{ .Values.api.service.type }}
  ipFamilyPolicy: PreferDualStack
  selector:
    {{- include "gputracker.selector" (list . "operator") | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.api.port }}, targetPort: api}
{{- end }}
