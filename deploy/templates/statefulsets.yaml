{{- /*
These are StatefulSets because a Deployment's pods are made by the replica controller, and once
podwake is that controller, it could not bring itself back.
*/}}
{{- $layout := include "podwake.layout" . | fromYaml }}
{{- range $name, $set := $layout.sets }}
{{- $labels := dict "app.kubernetes.io/name" "podwake" "app.kubernetes.io/component" $name }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  {{- if eq $name "ingest" }}
  labels: {podwake.io/upgrade: last}
  {{- end }}
spec:
  replicas: {{ $set.replicas }}
  serviceName: podwake
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (deepCopy $labels) ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- if $set.roles }}
      serviceAccountName: {{ $name }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      {{- /* As process 1, a waiting `migrate` would ignore SIGTERM, and nothing would reap orphans. */}}
      shareProcessNamespace: true
      {{- /*
      OpenShift assigns the user and fsGroup, and refuses a pod that names its own. Elsewhere the
      image's user applies, and reads /tls through group 0, which owns a Secret's files.
      */}}
      securityContext:
        runAsNonRoot: true
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: podwake}}
          matchLabelKeys: [app.kubernetes.io/component]
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "hostAliases" "imagePullSecrets" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 8Mi}}
        - {name: tls, secret: {secretName: {{ quote $.Values.tlsSecret }}, optional: true, defaultMode: 288}}
      initContainers:
        {{- /* Migrating is safe to repeat and takes a lock, so it needs no Job. */}}
        - name: migrate
          resources: {{ toJson $set.resources }}
          {{- include "podwake.container" $ | nindent 10 }}
          {{- if eq $name "ingest" }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          args: [migrate, --wait-for-readers=$(POD_NAME)]
          {{- else }}
          args: [migrate]
          {{- end }}
      containers:
        - name: podwake
          args: [run, {{ join ", " $set.services }}]
          resources: {{ toJson $set.resources }}
          {{- include "podwake.container" $ | nindent 10 }}
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
            {{- with $layout.enforce }}
            - {name: PODWAKE_ENFORCE, value: {{ join "," . | quote }}}
            {{- end }}
            {{- if and (has "console" $set.services) (ne $.Values.console.auth "none") }}
            - {name: PODWAKE_CONSOLE_ADDRESS, value: ":8080"}
            - {name: PODWAKE_CONSOLE_AUTH, value: {{ $.Values.console.auth }}}
            {{- end }}
            {{- if has "audit" $set.services }}
            - {name: PODWAKE_AUDIT_ADDRESS, value: ":8081"}
            {{- end }}
          ports: [{name: metrics, containerPort: 9090}]
          readinessProbe:
            {{- /* Without the exclusion, a rollout would stall until the built-in controller is off. */}}
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
{{- end }}
