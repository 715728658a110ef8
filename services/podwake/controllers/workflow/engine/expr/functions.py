"""Every function that an expression can call: expr-lang's built-ins, Argo's own, and sprig's."""

import math
import operator
from typing import Any

from podwake.controllers.workflow.engine import times
from podwake.controllers.workflow.engine.expr import arrays, dates, jsonpath, sprig, strings, values
from podwake.controllers.workflow.engine.expr.signature import (
    ARRAY,
    INT,
    NUMBER,
    STRING,
    Function,
    anything,
    truncated,
)


def _int(value: Any) -> int:
    return strings.parse_int(value) if isinstance(value, str) else truncated(value)


def _float(value: Any) -> float:
    return strings.parse_float(value) if isinstance(value, str) else float(NUMBER(value))


def _offset(text: str, index: int) -> int:
    """Go counts in bytes."""
    return len(text[:index].encode()) if index > 0 else index


def _round(number: float) -> float:
    """Halves round away from zero."""
    fraction, whole = math.modf(number)
    return whole + math.copysign(abs(fraction) >= 0.5, number)


def _shift(count: Any) -> int:
    if INT(count) < 0:
        raise ValueError("the count is negative")
    return int(min(count, 64))


def _zone(name: str) -> str:
    times.time_zone(name)
    return name


_BUILT_IN = {
    "len": Function(lambda value: len(values.expect(value, str, list, dict)), anything),
    "type": Function(values.type_name, anything),
    "int": Function(_int, anything),
    "float": Function(_float, anything),
    "string": Function(values.to_string, anything),
    "toJSON": Function(lambda value: values.to_json(value, indent=True), anything),
    "fromJSON": Function(values.from_json, STRING),
    "toBase64": Function(strings.to_base64, STRING),
    "fromBase64": Function(strings.from_base64, STRING),
    "abs": Function(abs, NUMBER),
    "ceil": Function(lambda number: float(math.ceil(number)), NUMBER),
    "floor": Function(lambda number: float(math.floor(number)), NUMBER),
    "round": Function(_round, NUMBER),
    "trim": Function(strings.strip, STRING, STRING, optional=1),
    "trimPrefix": Function(
        lambda s, prefix=" ": s.removeprefix(prefix), STRING, STRING, optional=1
    ),
    "trimSuffix": Function(
        lambda s, suffix=" ": s.removesuffix(suffix), STRING, STRING, optional=1
    ),
    "upper": Function(strings.upper, STRING),
    "lower": Function(strings.lower, STRING),
    "split": Function(strings.split, STRING, STRING, truncated, optional=1),
    "splitAfter": Function(strings.split_after, STRING, STRING, truncated, optional=1),
    "replace": Function(strings.replace, STRING, STRING, STRING, truncated, optional=1),
    "repeat": Function(strings.repeat, STRING, truncated),
    "join": Function(
        lambda items, glue="": strings.join(map(STRING, items), glue), ARRAY, STRING, optional=1
    ),
    "indexOf": Function(lambda text, part: _offset(text, text.find(part)), STRING, STRING),
    "lastIndexOf": Function(
        lambda text, part: _offset(text, strings.last_index(text, part)), STRING, STRING
    ),
    "hasPrefix": Function(str.startswith, STRING, STRING),
    "hasSuffix": Function(str.endswith, STRING, STRING),
    "now": Function(anything, clock=True),
    "date": Function(dates.parse_time, STRING, STRING, STRING, optional=2),
    "duration": Function(dates.parse_duration, STRING),
    "timezone": Function(_zone, STRING),
    "bitand": Function(operator.and_, INT, INT),
    "bitor": Function(operator.or_, INT, INT),
    "bitxor": Function(operator.xor, INT, INT),
    "bitnot": Function(operator.invert, INT),
    "bitshl": Function(operator.lshift, INT, _shift),
    "bitshr": Function(operator.rshift, INT, _shift),
}
_ARGO = {
    "asInt": _BUILT_IN["int"],
    "asFloat": _BUILT_IN["float"],
    "toJson": Function(values.to_json, anything),
    "jsonpath": Function(jsonpath.query, anything, STRING),
}
FUNCTIONS: dict[str, Function] = (
    _BUILT_IN
    | arrays.FUNCTIONS
    | _ARGO
    | {f"sprig.{name}": function for name, function in sprig.FUNCTIONS.items()}
)
