apiVersion: v1
kind: Namespace
metadata:
  name: podwake
  labels: {pod-security.kubernetes.io/enforce: restricted}
