# Generated from templates/ by `python -m tests.support.chart`.
# Lets disruption write. It still only observes until PODWAKE_ENFORCE names it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podwake-disruption}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-disruption}
subjects:
  - {kind: ServiceAccount, name: disruption, namespace: "podwake"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podwake-disruption-lock, namespace: "podwake"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-disruption-lock}
subjects:
  - {kind: ServiceAccount, name: disruption, namespace: "podwake"}
