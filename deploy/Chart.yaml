apiVersion: v2
name: podwake
description: Event-sourced Kubernetes controllers that can say why a pod went
type: application
version: 0.1.0
appVersion: 0.1.0
