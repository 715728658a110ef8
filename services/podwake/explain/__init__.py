"""The answers behind `podwake why`. No I/O."""
