"""The kinds that podwake records, one module each. `declaration` explains them. No I/O."""
