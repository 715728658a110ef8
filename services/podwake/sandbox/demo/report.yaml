apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: report
  labels:
    workflows.argoproj.io/controller-instanceid: podwake
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: fetch, template: fetch}
        - - {name: crunch, template: crunch}
    - name: fetch
      container: {image: busybox, command: ["true"]}
    - name: crunch
      metadata:
        labels: {step: crunch}
        annotations: {sandbox.podwake.io/run-seconds: "3600"}
      container: {image: busybox, command: [sleep, "3600"]}
