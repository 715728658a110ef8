"""Removes the pods that no kubelet will remove."""
