# Generated from templates/ by `python -m tests.support.chart`.
# Lets workflow write. It still only observes until PODWAKE_ENFORCE names it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podwake-workflow}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-workflow}
subjects:
  - {kind: ServiceAccount, name: workflow, namespace: "podwake"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podwake-workflow-lock, namespace: "podwake"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-workflow-lock}
subjects:
  - {kind: ServiceAccount, name: workflow, namespace: "podwake"}
