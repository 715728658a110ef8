"""An incident, told for a post-mortem."""
