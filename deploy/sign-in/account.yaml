apiVersion: v1
kind: ServiceAccount
metadata: {name: console, namespace: podwake}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podwake-sign-in}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podwake-sign-in}
subjects:
  - {kind: ServiceAccount, name: console, namespace: podwake}
