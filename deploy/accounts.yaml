# Each service that uses the API has its own account, so a role from enforce/ reaches only one.
apiVersion: v1
kind: Namespace
metadata:
  name: podwake
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ingest, namespace: podwake}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: replica, namespace: podwake}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: node-cleanup, namespace: podwake}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: disruption, namespace: podwake}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: workflow, namespace: podwake}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podwake-observe}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-observe}
subjects:
  - {kind: ServiceAccount, name: ingest, namespace: podwake}
  - {kind: ServiceAccount, name: replica, namespace: podwake}
  - {kind: ServiceAccount, name: node-cleanup, namespace: podwake}
  - {kind: ServiceAccount, name: disruption, namespace: podwake}
  - {kind: ServiceAccount, name: workflow, namespace: podwake}
