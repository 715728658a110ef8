# Has the console sign callers in through Kubernetes: see docs/console.md.
# To use it, add `components: [sign-in]` to ../kustomization.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [account.yaml]
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: console, namespace: podwake}
      spec:
        template:
          spec:
            serviceAccountName: console
            automountServiceAccountToken: true
            containers:
              - name: podwake
                env:
                  - {name: PODWAKE_CONSOLE_AUTH, value: kubernetes}
                  - {name: PODWAKE_CONSOLE_ADDRESS, value: ":8080"}
