apiVersion: apps/v1
kind: StatefulSet
metadata: {name: every-service}
spec:
  serviceName: podwake
  podManagementPolicy: Parallel
  selector: {matchLabels: {app.kubernetes.io/name: podwake}}
  template:
    metadata: {labels: {app.kubernetes.io/name: podwake}}
    spec:
      enableServiceLinks: false
      # OpenShift assigns the user and fsGroup, and refuses a pod that names its own. Elsewhere the
      # image's user applies, and reads /tls through group 0, which owns a Secret's files.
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
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 8Mi}}
        - {name: tls, secret: {secretName: podwake-tls, optional: true, defaultMode: 0440}}
      # Migrating is safe to repeat and takes a lock, so it needs no Job to be replaced by hand.
      initContainers:
        - name: migrate
          image: podwake
          args: [migrate]
          envFrom: [{secretRef: {name: podwake}}]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: podwake
          image: podwake
          envFrom: [{secretRef: {name: podwake}}]
          env:
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports: [{name: metrics, containerPort: 9090}]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          readinessProbe:
            # Without the exclusion, a rollout would stall until the built-in controller is off.
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
