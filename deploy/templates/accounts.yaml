{{- /* An enforcing controller has an account of its own, so its roles reach no other service. */}}
{{- $layout := include "podwake.layout" . | fromYaml }}
{{- $prefix := include "podwake.prefix" . }}
{{- $accountsOf := dict }}
{{- range $name, $set := $layout.sets }}
{{- range $set.roles }}
{{- $_ := set $accountsOf . (append (get $accountsOf . | default list) $name) }}
{{- end }}
{{- if $set.roles }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- range $layout.enforce }}
{{- $_ := set $accountsOf . (list .) }}
{{- $_ := set $accountsOf (printf "%s-lock" .) (list .) }}
{{- end }}

{{- range .Files.Get "rbac.yaml" | splitList "\n---\n" }}
{{- $role := fromYaml . }}
{{- $purpose := trimPrefix "podwake-" $role.metadata.name }}
{{- $name := printf "%s-%s" $prefix $purpose }}
{{- with get $accountsOf $purpose }}
---
{{ set $role "metadata" (dict "name" $name) | toYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
{{- if hasSuffix "-lock" $purpose }}
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- else }}
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
{{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  {{- range . }}
  - {kind: ServiceAccount, name: {{ . }}, namespace: {{ quote $.Release.Namespace }}}
  {{- end }}
{{- end }}
{{- end }}
