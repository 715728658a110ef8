# docs/install.md explains these.

image:
  # No image is published: build the Dockerfile, push the image, and name it here.
  repository: ""
  # If empty, the chart's appVersion.
  tag: ""
  # Such as sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: ""

# The Secret that holds PODWAKE_KAFKA, PODWAKE_DATABASE_URL and any other setting. You create it.
settingsSecret: podwake
# A Secret of certificates, which is mounted at /tls if it exists.
tlsSecret: podwake-tls
# Variables that are no secret, such as PODWAKE_CLUSTER_NAME. They win over the Secret's.
env: {}

# The controllers that write to the cluster: replica, node-cleanup, disruption, workflow, or all.
# Read docs/enforcing.md first.
enforce: []

# Services share the pod podwake-0, unless they enforce or are given replicas here, as in
#   history: {replicas: 2, resources: {requests: {memory: 1Gi}}}
# With 0 replicas, a service does not run.
services: {}

console:
  # none: it listens only on its pod's loopback, for kubectl port-forward.
  # token: the Service `console` asks for PODWAKE_CONSOLE_TOKEN, which you add to the Secret.
  # kubernetes: that Service signs callers in, and shows each what its roles allow.
  auth: none
  service: {type: ClusterIP, annotations: {}}

audit:
  # Receives audit events at the Service `audit`. Add PODWAKE_AUDIT_TOKEN to the Secret.
  enabled: false
  service: {type: ClusterIP, annotations: {}}

# For the Prometheus Operator. The labels are those by which your Prometheus selects such objects.
serviceMonitor: {enabled: false, labels: {}, interval: 30s}
prometheusRule: {enabled: false, labels: {}}
# A ConfigMap for Grafana's sidecar.
dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# For every pod.
resources: {requests: {cpu: 100m, memory: 256Mi}}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
hostAliases: []
imagePullSecrets: []
priorityClassName: ""
