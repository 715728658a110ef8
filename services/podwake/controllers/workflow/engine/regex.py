"""Regular expressions. RE2 is the dialect that Argo uses, and no pattern can make it backtrack."""

from collections.abc import Iterator
from typing import Any

import re2

from podwake.controllers.workflow.engine import limits, meter

_MATCH_BYTES = 128
_GROUPS_PER_STEP = 16
"""RE2 copies every group's position at each step. This many groups cost about one step more."""


def matches(pattern: str, text: str) -> bool:
    return _compile(pattern, text).search(text) is not None


def find_all(pattern: str, text: str) -> Iterator[Any]:
    """The matches, but as in Go no empty one directly after another."""
    end = -1
    for match in _compile(pattern, text).finditer(text):
        meter.charge(_MATCH_BYTES)
        if match.end() != end:
            yield match
        end = match.end()


def _compile(pattern: str, text: str) -> Any:
    if len(pattern) > limits.EXPRESSION_CHARS:
        raise ValueError(f"a pattern is longer than {limits.EXPRESSION_CHARS} characters")
    options = re2.Options()
    options.log_errors = False  # it would print the pattern
    options.max_mem = limits.OBJECT_BYTES  # re2 caches 128 compiled patterns
    meter.tick()
    try:
        compiled = re2.compile(pattern, options)
    except re2.error:
        raise ValueError(
            f"'{pattern[:100]}' is not a regular expression, or is too large"
        ) from None
    steps = compiled.programsize * len(text) * (1 + compiled.groups // _GROUPS_PER_STEP)
    if steps > limits.MATCH_STEPS:
        raise ValueError(f"'{pattern[:100]}' is too complex for so long a text")
    return compiled
