"""Argo's `jsonpath` function.

A path of names and indexes gives one value, and fails if there is none. From its first wildcard,
slice, union, filter or `..` on, a path gives a list of all that matches.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lark import Token, Tree

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.expr import operators, values
from podwake.controllers.workflow.engine.expr.syntax import Node
from podwake.controllers.workflow.engine.grammar import Grammar

_GRAMMAR = r"""
start: "$" step*
?step: "." selector | "."? bracket | ".." (selector | bracket) -> descend
?selector: NAME -> key | "*" -> all
?bracket: "[" "*" "]" -> all
    | "[" (INDEX | STRING) "]" -> key
    | "[" (INDEX | STRING) ("," (INDEX | STRING))+ "]" -> union
    | "[" [INDEX] ":" [INDEX] [":" [INDEX]] "]" -> slice
    | "[" "?" either "]" -> filter
?either: both ("||" both)*
?both: test ("&&" test)*
?test: operand | operand COMPARE operand -> compare | "!" test -> invert | "(" either ")"
?operand: "@" step* -> current | "$" step* -> root | (STRING | CONSTANT) -> literal

COMPARE: /[=!<>]=|[<>]|=~/
NAME: /[^\s.\[\]()*=!<>&|]+/
INDEX: /-?[0-9]{1,18}/
CONSTANT: /true|false|null|-?[0-9]+(\.[0-9]+)?/
STRING: /'[^']*'|"[^"]*"/
%ignore /\s+/
"""
_PATHS = Grammar(_GRAMMAR)


def query(document: Any, path: str) -> Any:
    try:
        steps: list[Any] = _PATHS.parse(path).children
    except ValueError as error:
        raise ValueError(f"the path '{path[:100]}': {error}") from None
    root = values.from_json(document) if isinstance(document, str) else document
    return _Query(root).follow(root, steps)


class _Query:
    def __init__(self, root: Any) -> None:
        self._root = root

    def follow(self, value: Any, steps: list[Node]) -> Any:
        for index, step in enumerate(steps):
            if step.data != "key":
                return self._fan_out(value, step, steps[index + 1 :])
            value = _child(value, step.children[0])
        return value

    def _fan_out(self, value: Any, step: Node, rest: list[Node]) -> Any:
        key = rest[0].children[0] if rest and rest[0].data == "key" else None
        picks = isinstance(key, Token) and key.type == "INDEX"
        if picks and step.data in ("filter", "slice", "union"):
            # The index counts among the matches, not inside each of them.
            return self.follow(self._fan_out(value, step, []), rest)
        found: list[Any] = []
        for match in self._select(value, step):
            with suppress(ValueError):
                item = self.follow(match, rest)
                spread = step.data == "descend" and isinstance(item, list)
                found += values.charged(item if spread else [item])
        return [item for item in found if item is not None or not rest]

    def _select(self, value: Any, step: Node) -> Iterator[Any]:
        meter.tick()
        match step.data:
            case "key" | "union":
                for key in step.children:
                    with suppress(ValueError):
                        yield _child(value, key)
            case "all":
                yield from _children(value)
            case "slice":
                bounds = (None if bound is None else int(str(bound)) for bound in step.children)
                yield from _children(value)[slice(*bounds)]
            case "filter":
                yield from (v for v in _children(value) if self._holds(v, step.children[0]))
            case "descend" if isinstance(value, list | dict):
                yield from self._select(value, step.children[0])
                for child in _children(value):
                    yield from self._select(child, step)

    def _holds(self, item: Any, test: Node) -> bool:
        meter.tick()
        match test.data:
            case "either":
                return any(self._holds(item, term) for term in test.children)
            case "both":
                return all(self._holds(item, term) for term in test.children)
            case "invert":
                return not self._holds(item, test.children[0])
        try:
            if test.data != "compare":
                return bool(self._operand(item, test))
            left, sign, right = (
                self._operand(item, part) if isinstance(part, Tree) else part
                for part in test.children
            )
            return bool(operators.apply(left, "matches" if sign == "=~" else sign, right))
        except ValueError:  # the item lacks the field, or has another type there
            return False

    def _operand(self, item: Any, operand: Node) -> Any:
        if operand.data == "literal":
            token: Any = operand.children[0]
            return token[1:-1] if token.type == "STRING" else values.from_json(str(token))
        return self.follow(item if operand.data == "current" else self._root, operand.children)


def _children(value: Any) -> list[Any]:
    if isinstance(values.expect(value, list, dict), dict):
        return [value[key] for key in sorted(value, key=str)]
    return list(value)


def _child(value: Any, token: Any) -> Any:
    if token.type == "INDEX":
        return values.member(values.expect(value, list), int(token))
    key = token[1:-1] if token.type == "STRING" else str(token)
    if key == "length" and isinstance(value, list | str):
        return len(value)
    if key not in values.expect(value, dict):
        raise ValueError(f"there is no key '{key[:100]}'")
    return value[key]
