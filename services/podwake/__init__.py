"""An event-sourced Kubernetes controller suite."""
