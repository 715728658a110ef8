"""Stores the cause of each ending and restart that history has seen."""
