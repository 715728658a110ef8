"""Parses the engine's small languages: `when`, `depends`, expressions and JSON paths."""

from functools import cached_property, lru_cache
from typing import Any

from lark import Lark, LarkError, Transformer, Tree

from podwake.controllers.workflow.engine import limits, meter

_LONGEST_CACHED = 128
"""A parse tree is some hundred times the size of its text, and the cache outlives workflows."""


class Grammar:
    def __init__(self, rules: str, transformer: Transformer[Any, Any] | None = None) -> None:
        self._rules = rules
        self._transformer = transformer
        self._cached = lru_cache(maxsize=2048)(self._parse)

    def parse(self, text: str) -> Tree[Any]:
        """Raises ValueError. The tree may be shared, and must not be changed."""
        meter.tick()
        if len(text) > limits.EXPRESSION_CHARS:
            raise ValueError(f"it is longer than {limits.EXPRESSION_CHARS} characters")
        return self._cached(text) if len(text) <= _LONGEST_CACHED else self._parse(text)

    @cached_property
    def _parser(self) -> Lark:
        return Lark(self._rules, parser="lalr", transformer=self._transformer)

    def _parse(self, text: str) -> Tree[Any]:
        try:
            return self._parser.parse(text)
        except LarkError as error:
            raise Unparsable(f"cannot parse it at column {getattr(error, 'column', 1)}") from None


class Unparsable(ValueError):
    """The text does not follow the grammar."""
