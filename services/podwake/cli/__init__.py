"""The `podwake` command."""
