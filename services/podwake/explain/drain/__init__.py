"""Whether a drain would go through."""
