{{- $layout := include "podwake.layout" . | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  name: podwake
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: podwake}
spec:
  clusterIP: None
  {{- /* A stale worker is the one whose metrics matter. */}}
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: podwake}
  ports: [{name: metrics, port: 9090}]
{{- range $service, $port := dict "console" 8080 "audit" 8081 }}
{{- $set := get $layout.setOf $service }}
{{- $values := get $.Values $service }}
{{- if and $set (ne (get $values "auth") "none") }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ quote $.Release.Namespace }}
  {{- with $values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $values.service.type }}
  {{- /* The shared pod is not ready while the log is stale, but this service works then too. */}}
  publishNotReadyAddresses: {{ eq $set "podwake" }}
  selector: {app.kubernetes.io/name: podwake, app.kubernetes.io/component: {{ $set }}}
  ports: [{name: http, port: {{ $port }}}]
{{- end }}
{{- end }}
