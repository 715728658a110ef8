{{/* What every container has. Takes the root context. */}}
{{- define "podwake.container" -}}
{{- $image := .Values.image }}
{{- $repository := required "image.repository is not set: build the Dockerfile, push the image, and name it there" $image.repository }}
{{- if not (regexMatch `^([^@\s]*/)?[^:@/\s]+$` $repository) }}
  {{- fail (printf "image.repository cannot be %q: give the name alone, and the rest as image.tag or image.digest" $repository) }}
{{- end }}
{{- $tag := $image.tag | default .Chart.AppVersion | toJson | trimAll "\"" -}}
image: {{ printf "%s%s" $repository (ternary (printf ":%s" $tag) (printf "@%s" $image.digest) (empty $image.digest)) | quote }}
{{- with $image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: tls, mountPath: /tls, readOnly: true}
envFrom: [{secretRef: {name: {{ quote .Values.settingsSecret }}}}]
env:
  - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
  {{- $setBy := dict "PODWAKE_ENFORCE" "enforce" "PODWAKE_CONSOLE_AUTH" "console.auth" "PODWAKE_OWN_NAMESPACE" "helm's --namespace" }}
  {{- range $name, $value := .Values.env }}
  {{- if hasKey $setBy $name }}
    {{- fail (printf "env.%s is set by the chart: use %s" $name (get $setBy $name)) }}
  {{- else if regexMatch "^PODWAKE_(METRICS|CONSOLE|AUDIT)_ADDRESS$" $name }}
    {{- fail (printf "env.%s is set by the chart, to match its Services: leave it out" $name) }}
  {{- else if or (regexMatch "^PODWAKE_.*(TOKEN|SECRET|PASSWORD|KEY_PEM)$|^PGPASSWORD$" $name) (regexMatch "://[^/@]*:[^/@]*@|password=" (toString $value)) }}
    {{- fail (printf "env.%s would show a secret to whoever may list pods: put it in the Secret %s" $name $.Values.settingsSecret) }}
  {{- end }}
  {{- /* toString would write a large number as 1e+06. */}}
  - {name: {{ quote $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
  {{- end }}
{{- end }}
