"""Bounds that keep one workflow from starving the others."""

DEPTH = 100
NODES = 20_000

OUTPUT_BYTES = 256 * 1024
OBJECT_BYTES = 1024 * 1024
"""Of the Workflow as stored, and so of any one value."""

WORKING_BYTES = 64 * 1024 * 1024
"""Of the nodes once decompressed, and of the text that one pass produces by substitution."""

EXPRESSION_CHARS = 64 * 1024
