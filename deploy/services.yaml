# Generated from templates/ by `python -m tests.support.chart`.
apiVersion: v1
kind: ServiceAccount
metadata: {name: disruption, namespace: "podwake"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ingest, namespace: "podwake"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: node-cleanup, namespace: "podwake"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: replica, namespace: "podwake"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: workflow, namespace: "podwake"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podwake-observe}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-observe}
subjects:
  - {kind: ServiceAccount, name: disruption, namespace: "podwake"}
  - {kind: ServiceAccount, name: ingest, namespace: "podwake"}
  - {kind: ServiceAccount, name: node-cleanup, namespace: "podwake"}
  - {kind: ServiceAccount, name: replica, namespace: "podwake"}
  - {kind: ServiceAccount, name: workflow, namespace: "podwake"}
---
apiVersion: v1
kind: Service
metadata:
  name: podwake
  namespace: "podwake"
  labels: {app.kubernetes.io/name: podwake}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: podwake}
  ports: [{name: metrics, port: 9090}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: console
  namespace: "podwake"
spec:
  replicas: 1
  serviceName: podwake
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: console
      app.kubernetes.io/name: podwake
  template:
    metadata:
      labels:
        app.kubernetes.io/component: console
        app.kubernetes.io/name: podwake
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      shareProcessNamespace: true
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
        - {name: tls, secret: {secretName: "podwake-tls", optional: true, defaultMode: 288}}
      initContainers:
        - name: migrate
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [migrate]
      containers:
        - name: podwake
          args: [run, console]
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
          ports: [{name: metrics, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: disruption
  namespace: "podwake"
spec:
  replicas: 2
  serviceName: podwake
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: disruption
      app.kubernetes.io/name: podwake
  template:
    metadata:
      labels:
        app.kubernetes.io/component: disruption
        app.kubernetes.io/name: podwake
    spec:
      serviceAccountName: disruption
      enableServiceLinks: false
      shareProcessNamespace: true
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
        - {name: tls, secret: {secretName: "podwake-tls", optional: true, defaultMode: 288}}
      initContainers:
        - name: migrate
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [migrate]
      containers:
        - name: podwake
          args: [run, disruption]
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
          ports: [{name: metrics, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: history
  namespace: "podwake"
spec:
  replicas: 1
  serviceName: podwake
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: history
      app.kubernetes.io/name: podwake
  template:
    metadata:
      labels:
        app.kubernetes.io/component: history
        app.kubernetes.io/name: podwake
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      shareProcessNamespace: true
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
        - {name: tls, secret: {secretName: "podwake-tls", optional: true, defaultMode: 288}}
      initContainers:
        - name: migrate
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [migrate]
      containers:
        - name: podwake
          args: [run, history]
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
          ports: [{name: metrics, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ingest
  namespace: "podwake"
  labels: {podwake.io/upgrade: last}
spec:
  replicas: 2
  serviceName: podwake
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: ingest
      app.kubernetes.io/name: podwake
  template:
    metadata:
      labels:
        app.kubernetes.io/component: ingest
        app.kubernetes.io/name: podwake
    spec:
      serviceAccountName: ingest
      enableServiceLinks: false
      shareProcessNamespace: true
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
        - {name: tls, secret: {secretName: "podwake-tls", optional: true, defaultMode: 288}}
      initContainers:
        - name: migrate
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          args: [migrate, --wait-for-readers=$(POD_NAME)]
      containers:
        - name: podwake
          args: [run, ingest]
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
          ports: [{name: metrics, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: node-cleanup
  namespace: "podwake"
spec:
  replicas: 2
  serviceName: podwake
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: node-cleanup
      app.kubernetes.io/name: podwake
  template:
    metadata:
      labels:
        app.kubernetes.io/component: node-cleanup
        app.kubernetes.io/name: podwake
    spec:
      serviceAccountName: node-cleanup
      enableServiceLinks: false
      shareProcessNamespace: true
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
        - {name: tls, secret: {secretName: "podwake-tls", optional: true, defaultMode: 288}}
      initContainers:
        - name: migrate
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [migrate]
      containers:
        - name: podwake
          args: [run, node-cleanup]
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
          ports: [{name: metrics, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: replica
  namespace: "podwake"
spec:
  replicas: 2
  serviceName: podwake
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: replica
      app.kubernetes.io/name: podwake
  template:
    metadata:
      labels:
        app.kubernetes.io/component: replica
        app.kubernetes.io/name: podwake
    spec:
      serviceAccountName: replica
      enableServiceLinks: false
      shareProcessNamespace: true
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
        - {name: tls, secret: {secretName: "podwake-tls", optional: true, defaultMode: 288}}
      initContainers:
        - name: migrate
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [migrate]
      containers:
        - name: podwake
          args: [run, replica]
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
          ports: [{name: metrics, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: workflow
  namespace: "podwake"
spec:
  replicas: 2
  serviceName: podwake
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/component: workflow
      app.kubernetes.io/name: podwake
  template:
    metadata:
      labels:
        app.kubernetes.io/component: workflow
        app.kubernetes.io/name: podwake
    spec:
      serviceAccountName: workflow
      enableServiceLinks: false
      shareProcessNamespace: true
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
        - {name: tls, secret: {secretName: "podwake-tls", optional: true, defaultMode: 288}}
      initContainers:
        - name: migrate
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          args: [migrate]
      containers:
        - name: podwake
          args: [run, workflow]
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
          image: "podwake:0.2.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: [{secretRef: {name: "podwake"}}]
          env:
            - {name: PODWAKE_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: PODWAKE_METRICS_ADDRESS, value: ":9090"}
          ports: [{name: metrics, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: "/readyz?exclude=enforcing", port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
