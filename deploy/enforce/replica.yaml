# Generated from templates/ by `python -m tests.support.chart`.
# Lets replica write. It still only observes until PODWAKE_ENFORCE names it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podwake-replica}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-replica}
subjects:
  - {kind: ServiceAccount, name: replica, namespace: "podwake"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podwake-replica-lock, namespace: "podwake"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-replica-lock}
subjects:
  - {kind: ServiceAccount, name: replica, namespace: "podwake"}
