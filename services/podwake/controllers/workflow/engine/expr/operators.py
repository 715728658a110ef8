"""The binary operators that evaluate both of their operands."""

import math
import operator
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from podwake.controllers.workflow.engine import meter, regex
from podwake.controllers.workflow.engine.expr import dates, values
from podwake.controllers.workflow.engine.expr.values import NUMBERS

Operator = Callable[[Any, Any], Any]


def quotient(left: int, right: int) -> int:
    """Rounds toward zero, as Go does."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def remainder(left: int, right: int) -> int:
    return left - right * quotient(left, right)


def divide(left: float, right: float) -> float:
    if right:
        return left / right
    return left * math.copysign(math.inf, right)


def integers(start: int, stop: int, step: int = 1) -> list[int]:
    meter.charge(max((stop - start) // step, 0) * meter.VALUE_BYTES)
    return list(range(start, stop, step))


_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ON_STRINGS: dict[str, Operator] = {
    "contains": operator.contains,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "matches": lambda text, pattern: regex.matches(pattern, text),
}
_ON_NUMBERS: dict[str, Operator] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "**": math.pow,
    "^": math.pow,
    "..": lambda first, last: integers(int(first), int(last) + 1),
}
_BY_TYPE: dict[tuple[type, str, type], Operator] = {
    **{
        (left, sign, right): function
        for sign, function in _ON_NUMBERS.items()
        for left in NUMBERS
        for right in NUMBERS
    },
    (int, "%", int): remainder,
    (str, "+", str): operator.add,
    (datetime, "+", timedelta): dates.add,
    (timedelta, "+", datetime): lambda duration, time: dates.add(time, duration),
    (timedelta, "+", timedelta): operator.add,
    (datetime, "-", datetime): dates.between,
    (datetime, "-", timedelta): lambda time, duration: dates.add(time, -duration),
    (timedelta, "-", timedelta): operator.sub,
    (timedelta, "*", int): operator.mul,
    (int, "*", timedelta): operator.mul,
}


def apply(left: Any, sign: str, right: Any) -> Any:
    if sign.startswith("not"):
        return not apply(left, sign.split()[1], right)
    if sign in ("==", "!="):
        return values.equal(left, right) == (sign == "==")
    if sign in _ORDERINGS:
        return _ORDERINGS[sign](*values.sort_keys([left, right]))
    if sign == "in":
        return right is not None and values.has(list(values.expect(right, list, dict)), left)
    if sign in _ON_STRINGS and {type(left), type(right)} <= {str, type(None)}:
        return left is not None and right is not None and _ON_STRINGS[sign](left, right)
    if function := _BY_TYPE.get((type(left), sign, type(right))):
        return values.charged(function(left, right))
    kinds = f"{values.type_name(left)} and {values.type_name(right)}"
    raise ValueError(f"{sign} does not apply to {kinds}")
