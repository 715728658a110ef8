# kubectl apply -k deploy
# It needs your image, and a Secret named podwake with the settings: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, accounts.yaml, services.yaml]
patches:
  - {path: pod.patch.yaml, target: {kind: StatefulSet}}
images:
  - {name: podwake, newName: podwake, newTag: 0.1.0}
