{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: podwake
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: podwake}}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- /* Otherwise the target's `service` and `namespace` would replace podwake's own. */}}
      honorLabels: true
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: podwake
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.prometheusRule.labels }}
spec: {{- .Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podwake-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.dashboard.labels }}
data:
  podwake.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}
