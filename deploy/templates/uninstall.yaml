{{- /*
Removes the Leases and canaries that enforcing controllers made, now or under earlier values.
Helm deletes an object that has a hook's name before it creates the hook, and the hook once it
exists. Unlike a Job, that needs no pod, so a release with a broken image can be uninstalled too.
*/}}
{{- define "podwake.removed" -}}
namespace: {{ quote .Release.Namespace }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- $leases := list "replica" "node-cleanup" "disruption" "workflow" }}
{{- $instance := get (.Values.env | default dict) "PODWAKE_WORKFLOW_INSTANCE" | default "podwake" | toString }}
{{- if ne $instance "podwake" }}
{{- $leases = append $leases (printf "workflow-%s" (ternary "none" (printf "%x" $instance) (eq $instance "none"))) }}
{{- end }}
{{- range $leases }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: podwake-{{ . }}
  {{- include "podwake.removed" $ | nindent 2 }}
{{- end }}
{{- range $kind, $version := dict "ReplicaSet" "apps/v1" "ReplicationController" "v1" "PodDisruptionBudget" "policy/v1" }}
---
apiVersion: {{ $version }}
kind: {{ $kind }}
metadata:
  name: podwake-canary
  labels: {podwake.io/canary: last}
  {{- include "podwake.removed" $ | nindent 2 }}
spec:
  {{- if eq $kind "ReplicationController" }}
  selector: {podwake.io/canary: no-pod}
  {{- else }}
  selector: {matchLabels: {podwake.io/canary: no-pod}}
  {{- end }}
  {{- if ne $kind "PodDisruptionBudget" }}
  replicas: 0
  template:
    metadata: {labels: {podwake.io/canary: no-pod}}
    spec: {containers: [{name: never-runs, image: none}]}
  {{- end }}
{{- end }}
