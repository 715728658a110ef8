"""The questions that history can answer. `queries.py` lists them. No I/O."""
