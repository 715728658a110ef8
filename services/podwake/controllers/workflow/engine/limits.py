"""Bounds that keep one workflow from starving the others."""

DEPTH = 100
NODES = 20_000

OUTPUT_BYTES = 256 * 1024
OBJECT_BYTES = 1024 * 1024
"""The largest Workflow object that is stored, and so also the largest parameter value."""

WORKING_BYTES = 64 * 1024 * 1024
"""The limit on `status.nodes` once decompressed, and on the text substituted in one pass."""

EXPRESSION_CHARS = 64 * 1024
