# Generated from templates/ by `python -m tests.support.chart`.
# Lets node-cleanup write. It still only observes until PODWAKE_ENFORCE names it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podwake-node-cleanup}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-node-cleanup}
subjects:
  - {kind: ServiceAccount, name: node-cleanup, namespace: "podwake"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podwake-node-cleanup-lock, namespace: "podwake"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-node-cleanup-lock}
subjects:
  - {kind: ServiceAccount, name: node-cleanup, namespace: "podwake"}
