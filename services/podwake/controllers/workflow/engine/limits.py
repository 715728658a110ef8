"""Bounds that keep one workflow from starving the others."""

DEPTH = 100
NODES = 20_000

OUTPUT_BYTES = 256 * 1024
OBJECT_BYTES = 1024 * 1024
"""The largest Workflow object that is stored, and so also the largest parameter value."""

PASS_BYTES = 128 * 1024 * 1024
PASS_SECONDS = 20
"""What one pass may produce, and its CPU time. See `meter`."""

UNSENT_BYTES = 4 * 1024 * 1024
"""While the manifests of pods yet to be created take this much, no further step starts."""

EXPRESSION_CHARS = 64 * 1024
STRING_CHARS = 8 * 1024 * 1024
"""The longest string that an expression can make. A pass cannot give way during one call."""
MATCH_STEPS = 50_000_000
"""The limit on the size of a compiled regular expression times the length of its text."""
