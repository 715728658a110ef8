"""Keeps ReplicaSets and ReplicationControllers at their size."""
