{{/* The start of every cluster-wide name, so that two releases do not collide. */}}
{{- define "podwake.prefix" -}}
{{ ternary "" "podwake-" (hasPrefix "podwake" .Release.Name) }}{{ .Release.Name }}
{{- end }}

{{/*
Which pods run which services, as YAML:
  enforce: the controllers that enforce
  sets:    by name, each StatefulSet's replicas, services, resources and reading roles
  setOf:   by service, the name of its StatefulSet
*/}}
{{- define "podwake.layout" -}}
{{- $controllers := list "replica" "node-cleanup" "disruption" "workflow" }}
{{- $enforce := .Values.enforce | default list }}
{{- if kindIs "string" $enforce }}
  {{- $enforce = regexSplit "[, ]+" $enforce -1 | compact }}
{{- end }}
{{- range $enforce }}
  {{- if not (has . (append $controllers "all")) }}
    {{- fail (printf "enforce cannot hold %q: choose from %s, or all" . (join ", " $controllers)) }}
  {{- end }}
{{- end }}
{{- $enforce = ternary $controllers (uniq $enforce) (has "all" $enforce) }}

{{- /* Replicas by service, where -1 stands for the shared pod. */}}
{{- $given := .Values.services | default dict }}
{{- $replicas := dict }}
{{- $scaledOut := false }}
{{- range $service := concat (list "history") $controllers }}
  {{- $count := dig $service "replicas" (ternary 2 -1 (has $service $enforce)) $given | int }}
  {{- if and (has $service $enforce) (eq $count 0) }}
    {{- fail (printf "%s cannot enforce with 0 replicas: take it out of enforce, or give it some" $service) }}
  {{- end }}
  {{- $_ := set $replicas $service $count }}
  {{- $scaledOut = or $scaledOut (gt $count 0) }}
{{- end }}
{{- /* Once a reader has pods of its own, an old ingest must go on while they are upgraded. */}}
{{- $_ := set $replicas "ingest" (dig "ingest" "replicas" (ternary 2 -1 $scaledOut) $given | int) }}
{{- $_ := set $replicas "console" (dig "console" "replicas" -1 $given | int) }}
{{- $_ := set $replicas "audit" (ternary (dig "audit" "replicas" -1 $given | int) 0 .Values.audit.enabled) }}

{{- $sets := dict }}
{{- $setOf := dict }}
{{- range $service := concat (list "ingest" "history") $controllers (list "console" "audit") }}
  {{- $count := get $replicas $service }}
  {{- $resources := dig $service "resources" dict $given }}
  {{- if and $resources (lt $count 0) }}
    {{- fail (printf "services.%s.resources needs pods of its own: set services.%s.replicas too" $service $service) }}
  {{- end }}
  {{- if $count }}
    {{- $name := ternary "podwake" $service (lt $count 0) }}
    {{- $set := get $sets $name | default (dict "replicas" (max 1 $count) "services" list "roles" list) }}
    {{- $roles := $set.roles }}
    {{- if has $service (append $controllers "ingest") }}{{ $roles = append $roles "observe" }}{{ end }}
    {{- if and (eq $service "console") (eq $.Values.console.auth "kubernetes") }}{{ $roles = append $roles "sign-in" }}{{ end }}
    {{- $_ := set $set "roles" (uniq $roles) }}
    {{- $_ := set $set "services" (append $set.services $service) }}
    {{- $_ := set $set "resources" (mergeOverwrite (deepCopy ($.Values.resources | default dict)) $resources) }}
    {{- $_ := set $sets $name $set }}
    {{- $_ := set $setOf $service $name }}
  {{- end }}
{{- end }}
{{- dict "enforce" $enforce "sets" $sets "setOf" $setOf | toYaml }}
{{- end }}
