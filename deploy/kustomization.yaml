# kubectl apply -k deploy
# It needs your image, and a Secret named podwake with the settings: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, rbac.yaml, services.yaml]
images:
  - {name: podwake, newName: podwake, newTag: 0.2.0}
