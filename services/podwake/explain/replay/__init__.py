"""Checks stored decisions against the recorded history."""
