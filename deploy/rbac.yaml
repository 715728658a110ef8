# Roles only; nothing here binds them. Every installation needs podwake-observe, by a
# ClusterRoleBinding. An enforcing controller also needs podwake-NAME, by a ClusterRoleBinding, and
# podwake-NAME-lock, by a RoleBinding in podwake's own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-observe}
rules:
  # BEGIN generated from podwake/kinds by `python -m podwake.kube.role`
  - {apiGroups: [""], resources: [events, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers], verbs: [get, list, watch]}
  - {apiGroups: ["apps"], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: ["argoproj.io"], resources: [cronworkflows, workflows], verbs: [get, list, watch]}
  - {apiGroups: ["autoscaling"], resources: [horizontalpodautoscalers], verbs: [get, list, watch]}
  - {apiGroups: ["batch"], resources: [cronjobs, jobs], verbs: [get, list, watch]}
  - {apiGroups: ["policy"], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  # END generated
  # A budget can rest on the scale of any kind of owner.
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
---
# For a console with PODWAKE_CONSOLE_AUTH=kubernetes. Reviews store nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-sign-in}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # Its UID identifies the cluster.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-replica}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [replicationcontrollers/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [replicasets/status], verbs: [patch]}
  # Some clusters ask for these before a pod may block its owner's deletion.
  - {apiGroups: [""], resources: [replicationcontrollers/finalizers], verbs: [update]}
  - {apiGroups: [apps], resources: [replicasets/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-replica-lock}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podwake-replica], verbs: [get, patch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [create]}
  - {apiGroups: [""], resources: [replicationcontrollers], resourceNames: [podwake-canary], verbs: [delete]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [create]}
  - {apiGroups: [apps], resources: [replicasets], resourceNames: [podwake-canary], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-node-cleanup}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # The age limit spares the pods of an unfinished Job.
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-node-cleanup-lock}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podwake-node-cleanup], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-disruption}
rules:
  - {apiGroups: [policy], resources: [poddisruptionbudgets/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-disruption-lock}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podwake-disruption], verbs: [get, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], resourceNames: [podwake-canary], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-workflow}
rules:
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [update, delete]}
  - {apiGroups: [argoproj.io], resources: [workflows/finalizers], verbs: [update]}
  - {apiGroups: [argoproj.io], resources: [workflowtemplates, clusterworkflowtemplates], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log, configmaps], verbs: [get]}
  # For CronWorkflows, volumeClaimTemplates and memoize. Other workflows run without these.
  - {apiGroups: [argoproj.io], resources: [cronworkflows, cronworkflows/finalizers], verbs: [update]}
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [create, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
  # So that the containers that podwake adds to a step's pod are admitted.
  - {apiGroups: [""], resources: [limitranges], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podwake-workflow-lock}
rules:
  # The Lease's name depends on the instance id.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, patch]}
