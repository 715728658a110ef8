# What sets each service apart; pod.patch.yaml adds what they share.
# They are StatefulSets because a Deployment's pods are made by the replica controller, and once
# podwake is that controller, it could not bring itself back.
apiVersion: v1
kind: Service
metadata: {name: podwake, namespace: podwake}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # A stale worker is the one whose metrics matter.
  selector: {app.kubernetes.io/name: podwake}
  ports: [{name: metrics, port: 9090}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ingest
  namespace: podwake
  labels: {podwake.io/upgrade: last} # Readers must know a schema before it is written.
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/component: ingest}}
  template:
    metadata: {labels: {app.kubernetes.io/component: ingest}}
    spec:
      serviceAccountName: ingest
      containers: [{name: podwake, args: [run, ingest]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: replica, namespace: podwake}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/component: replica}}
  template:
    metadata: {labels: {app.kubernetes.io/component: replica}}
    spec:
      serviceAccountName: replica
      containers: [{name: podwake, args: [run, replica]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: node-cleanup, namespace: podwake}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/component: node-cleanup}}
  template:
    metadata: {labels: {app.kubernetes.io/component: node-cleanup}}
    spec:
      serviceAccountName: node-cleanup
      containers: [{name: podwake, args: [run, node-cleanup]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: disruption, namespace: podwake}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/component: disruption}}
  template:
    metadata: {labels: {app.kubernetes.io/component: disruption}}
    spec:
      serviceAccountName: disruption
      containers: [{name: podwake, args: [run, disruption]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: workflow, namespace: podwake}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/component: workflow}}
  template:
    metadata: {labels: {app.kubernetes.io/component: workflow}}
    spec:
      serviceAccountName: workflow
      containers: [{name: podwake, args: [run, workflow]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: history, namespace: podwake}
spec:
  replicas: 1
  selector: {matchLabels: {app.kubernetes.io/component: history}}
  template:
    metadata: {labels: {app.kubernetes.io/component: history}}
    spec:
      automountServiceAccountToken: false
      containers: [{name: podwake, args: [run, history]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: console, namespace: podwake}
spec:
  replicas: 1
  selector: {matchLabels: {app.kubernetes.io/component: console}}
  template:
    metadata: {labels: {app.kubernetes.io/component: console}}
    spec:
      automountServiceAccountToken: false
      containers: [{name: podwake, args: [run, console]}]
