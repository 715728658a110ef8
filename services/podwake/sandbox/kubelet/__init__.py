"""What a kubelet does, for simulated nodes."""
