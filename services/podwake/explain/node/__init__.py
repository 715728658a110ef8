"""What happened to a node, and what it cost."""
