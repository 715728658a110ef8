"""Local servers and simulated nodes."""
