"""The kinds that podwake records: for each, its record and its projection. No I/O."""
