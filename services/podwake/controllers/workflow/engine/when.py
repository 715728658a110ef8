"""The `when` language: comparisons over numbers, booleans and strings, quoted or bare."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from lark import Token, Tree

from podwake.controllers.workflow.engine import regex
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.grammar import Grammar, Unparsable

_GRAMMAR = r"""
?start: choice
?choice: either | either "?" choice ":" choice
?either: both ("||" both)*
?both: comparison ("&&" comparison)*
?comparison: sum
    | comparison COMPARE sum -> binary
    | comparison ("in" | "IN") "(" choice ("," choice)* ")" -> member
?sum: product | sum (PLUS | MINUS) product -> binary
?product: power | product MULTIPLY power -> binary
?power: unary | unary POWER power -> binary
?unary: NUMBER | STRING | WORD | "(" choice ")" | "!" unary -> invert | MINUS unary -> negate

COMPARE: "==" | "!=" | "<=" | ">=" | "=~" | "!~" | "<" | ">"
PLUS: "+"
MINUS: "-"
POWER.2: "**"
MULTIPLY: "*" | "/" | "%"
NUMBER: /[0-9]+(\.[0-9]*)?|\.[0-9]+/
WORD: /[^\W\d][\w.]*/
STRING: /'([^'\\]|\\.)*'/s | /"([^"\\]|\\.)*"/s
%ignore /\s+/
"""

Value = bool | float | str

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
    "**": math.pow,
}


_CONDITIONS = Grammar(_GRAMMAR)


def holds(expression: str) -> bool:
    try:
        return _boolean(_CONDITIONS.parse(expression))
    except Unparsable as error:
        problem = f"{error}; try quoting the values"
    except RecursionError:
        problem = "it is nested too deeply"
    except (ValueError, ArithmeticError) as error:
        problem = str(error)
    raise Invalid(f"Invalid 'when' expression '{expression[:1000]}': {problem}")


def _boolean(tree: Tree[Token] | Token) -> bool:
    if not isinstance(value := _value(tree), bool):
        raise ValueError(f"'{_text(value)[:100]}' is not true or false")
    return value


def _value(tree: Tree[Token] | Token) -> Value:
    if isinstance(tree, Token):
        if tree.type == "NUMBER":
            return float(tree)
        if tree.type == "STRING":
            return re.sub(r"\\(.)", r"\1", tree[1:-1], flags=re.DOTALL)
        return {"true": True, "false": False}.get(tree, str(tree))
    first, *rest = tree.children
    match tree.data:
        case "choice":
            return _value(rest[0] if _boolean(first) else rest[1])
        case "either":
            return any(map(_boolean, tree.children))
        case "both":
            return all(map(_boolean, tree.children))
        case "invert":
            return not _boolean(first)
        case "negate":
            return _apply(0.0, "-", _value(rest[0]))
        case "member":
            needle = _value(first)
            return any(_apply(needle, "==", _value(item)) for item in rest)
    return _apply(_value(first), str(rest[0]), _value(rest[1]))


def _apply(left: Any, sign: str, right: Any) -> Value:
    kinds = {type(left), type(right)}
    if sign in ("==", "!="):
        return (len(kinds) == 1 and left == right) == (sign == "==")
    if sign in ("=~", "!~") and kinds == {str}:
        return regex.matches(right, left) == (sign == "=~")
    if sign in _ORDERINGS and kinds in ({str}, {float}):
        return bool(_ORDERINGS[sign](left, right))
    if sign in _ARITHMETIC and kinds == {float}:
        return _ARITHMETIC[sign](left, right)
    if sign == "+" and str in kinds:
        return _text(left) + _text(right)
    raise ValueError(f"'{sign}' does not apply to '{_text(left)[:100]}' and '{_text(right)[:100]}'")


def _text(value: Value) -> str:
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")
