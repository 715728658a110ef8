apiVersion: v2
name: podwake
description: Event-sourced Kubernetes controllers that can say why a pod went
type: application
version: 0.2.0
appVersion: 0.2.0
