"""The common functions of sprig 3.3. Most take their subject last, and many ignore bad input."""

import hashlib
import math
import operator
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal, DecimalException
from functools import reduce
from typing import Any

from podwake.controllers.workflow.engine import regex, times
from podwake.controllers.workflow.engine.expr import arrays, dates, operators, strings, values
from podwake.controllers.workflow.engine.expr.signature import (
    ARRAY,
    BOOL,
    INT,
    MAP,
    STRING,
    TIME,
    Function,
    anything,
)
from podwake.controllers.workflow.engine.expr.values import to_string

_REGEX_ESCAPES = {ord(char): f"\\{char}" for char in "\\.+*?()|[]{}^$"}


def _lenient(function: Callable[..., Any], fallback: Any) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with suppress(ValueError, ArithmeticError):
            return function(*arguments)
        return fallback

    return call


def _cast_int(value: Any) -> int:
    if not isinstance(value, str):
        return int(values.wrapped(int(values.expect(value, int, float, bool))))
    digits = re.sub(r"\.0+$", "", value[:100])
    if re.fullmatch(r"[-+]?0[xob]?[0-9a-f]{1,15}", digits):
        return int(digits, 0 if digits.lstrip("+-")[1] in "xob" else 8)
    return strings.parse_int(digits)


def _cast_float(value: Any) -> float:
    if isinstance(value, str):
        return strings.parse_float(value)
    return float(values.expect(value, int, float, bool))


_int, _float = _lenient(_cast_int, 0), _lenient(_cast_float, 0.0)


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [to_string(item) for item in items if item is not None]


def _quoter(quote: Callable[[str], str]) -> Function:
    return Function(lambda *items: " ".join(map(quote, _texts(list(items)))), rest=anything)


def _substring(start: int, end: int, text: str) -> str:
    end = len(text) if end < 0 else min(end, len(text))
    if start > end:
        raise ValueError("the start is past the end")
    return text[max(start, 0) : end]


def _indent(width: int, text: str) -> str:
    pad = strings.repeat(" ", width)
    return pad + strings.replace(text, "\n", f"\n{pad}")


def _round(number: float, places: int) -> float:
    scaled = number * (scale := math.pow(10, places))
    return (math.ceil(scaled) if math.modf(scaled)[0] >= 0.5 else math.floor(scaled)) / scale


def _decimal(function: Callable[[Decimal, Decimal], Decimal]) -> Function:
    def compute(*numbers: float) -> float:
        try:
            return float(reduce(function, (Decimal(repr(number)) for number in numbers)))
        except DecimalException:
            raise ValueError("division by zero, or a number that is not finite") from None

    return Function(compute, _float, rest=_float)


def _steps(start: int, stop: int, step: int) -> list[int]:
    return operators.integers(start, stop, step) if step else []


def _chunks(size: int, items: list[Any]) -> list[list[Any]]:
    if size < 1:
        raise ValueError("the size is not positive")
    return [values.charged(items[i : i + size]) for i in range(0, len(items), size)]


def _dict(*items: Any) -> dict[str, Any]:
    return dict(zip(map(to_string, items[::2]), [*items[1::2], ""], strict=False))


def _omit(entries: dict[Any, Any], *keys: str) -> dict[Any, Any]:
    omitted = set(keys)
    return {key: item for key, item in entries.items() if key not in omitted}


def _dig(*arguments: Any) -> Any:
    *keys, default, value = arguments
    for key in map(STRING, keys):
        if key not in MAP(value):
            return default
        value = value[key]
    return value


def _replace_matches(pattern: str, text: str, template: str) -> str:
    def expand(match: Any) -> str:
        groups = {str(i): group for i, group in enumerate([match[0], *match.groups()])}
        groups |= match.groupdict()

        def group(reference: re.Match[str]) -> str:
            name = reference[1].strip("{}")
            return str(values.charged("$" if name == "$" else groups.get(name) or ""))

        return re.sub(r"\$(\$|\w+|\{\w+\})", group, template)

    return _substitute(pattern, text, expand)


def _substitute(pattern: str, text: str, replacement: Callable[[Any], str]) -> str:
    parts, end = [], 0
    for match in regex.find_all(pattern, text):
        parts += [text[end : match.start()], values.charged(replacement(match))]
        end = match.end()
    return "".join(parts) + text[end:]


def _find_all(pattern: str, text: str, count: int) -> list[str] | None:
    found = [match[0] for match in regex.find_all(pattern, text)]
    return (found if count < 0 else found[:count]) or None


def _split_on(pattern: str, text: str, count: int) -> list[str]:
    parts: list[str] = []
    start = end = 0
    for match in regex.find_all(pattern, text):
        if len(parts) == count - 1:
            break
        end = match.start()
        if match.end():
            parts.append(text[start:end])
        start = match.end()
    return [*parts, text[start:]] if end != len(text) or not text else parts


def _date(now: datetime, layout: str, time: Any, zone: str = "UTC") -> str:
    if type(time) is int:
        time = values.EPOCH + timedelta(seconds=time)
    elif not isinstance(time, datetime):
        # sprig takes the present for any string. A timestamp, such as the workflow's, is read.
        time = _lenient(dates.parse_time, now)(time) if isinstance(time, str) else now
    return dates.format_time(time.astimezone(times.time_zone(zone)), layout)


def _clean(path: str) -> str:
    return re.sub("^//", "/", posixpath.normpath(path))


def _extension(path: str) -> str:
    _, dot, extension = posixpath.basename(path).rpartition(".")
    return dot and dot + extension


def _digest(name: str) -> Function:
    return Function(lambda text: hashlib.new(name, text.encode()).hexdigest(), STRING)


def _product(*numbers: int) -> int:
    return int(reduce(lambda left, right: values.wrapped(left * right), numbers))


FUNCTIONS: dict[str, Function] = {
    # Strings
    "trim": Function(str.strip, STRING),
    "trimAll": Function(lambda cut, text: strings.strip(text, cut), STRING, STRING),
    "trimPrefix": Function(lambda prefix, text: text.removeprefix(prefix), STRING, STRING),
    "trimSuffix": Function(lambda suffix, text: text.removesuffix(suffix), STRING, STRING),
    "upper": Function(strings.upper, STRING),
    "lower": Function(strings.lower, STRING),
    "title": Function(lambda text: re.sub(r"\b\w", lambda m: m[0].upper(), text), STRING),
    "nospace": Function(lambda text: re.sub(r"\s", "", text), STRING),
    "repeat": Function(lambda count, text: strings.repeat(text, count), INT, STRING),
    "substr": Function(_substring, INT, INT, STRING),
    "trunc": Function(lambda size, text: text[size:] if size < 0 else text[:size], INT, STRING),
    "contains": Function(lambda part, text: part in text, STRING, STRING),
    "hasPrefix": Function(lambda prefix, text: text.startswith(prefix), STRING, STRING),
    "hasSuffix": Function(lambda suffix, text: text.endswith(suffix), STRING, STRING),
    "replace": Function(lambda old, new, s: strings.replace(s, old, new), STRING, STRING, STRING),
    "quote": _quoter(lambda text: values.to_json(text, escape=False)),
    "squote": _quoter(lambda text: f"'{text}'"),
    "cat": _quoter(str),
    "indent": Function(_indent, INT, STRING),
    "nindent": Function(lambda width, text: f"\n{_indent(width, text)}", INT, STRING),
    "splitList": Function(lambda separator, text: strings.split(text, separator), STRING, STRING),
    "split": Function(
        lambda by, text: {f"_{i}": s for i, s in enumerate(strings.split(text, by))}, STRING, STRING
    ),
    "join": Function(lambda separator, items: strings.join(items, separator), STRING, _texts),
    "sortAlpha": Function(sorted, _texts),
    # Regular expressions
    "regexMatch": Function(regex.matches, STRING, STRING),
    "regexFind": Function(
        lambda pattern, text: next((m[0] for m in regex.find_all(pattern, text)), ""),
        STRING,
        STRING,
    ),
    "regexFindAll": Function(_find_all, STRING, STRING, INT),
    "regexReplaceAll": Function(_replace_matches, STRING, STRING, STRING),
    "regexReplaceAllLiteral": Function(
        lambda pattern, text, new: _substitute(pattern, text, lambda _: new), STRING, STRING, STRING
    ),
    "regexSplit": Function(_split_on, STRING, STRING, INT),
    "regexQuoteMeta": Function(lambda text: text.translate(_REGEX_ESCAPES), STRING),
    # Conversion and encoding
    "toString": Function(to_string, anything),
    "toStrings": Function(_texts, anything),
    "atoi": Function(_lenient(strings.parse_int, 0), STRING),
    "int": Function(_int, anything),
    "int64": Function(_int, anything),
    "float64": Function(_float, anything),
    "fromJson": Function(_lenient(values.from_json, None), STRING),
    "mustFromJson": Function(values.from_json, STRING),
    "toJson": Function(values.to_json, anything),
    "toRawJson": Function(lambda value: values.to_json(value, escape=False), anything),
    "toPrettyJson": Function(lambda value: values.to_json(value, indent=True), anything),
    "b64enc": Function(strings.to_base64, STRING),
    "b64dec": Function(strings.from_base64, STRING),
    **{f"{name}sum": _digest(name) for name in ("sha1", "sha256", "sha512")},
    # Numbers
    "add": Function(lambda *numbers: sum(numbers), rest=_int),
    "add1": Function(lambda number: number + 1, _int),
    "sub": Function(operator.sub, _int, _int),
    "mul": Function(_product, _int, rest=_int),
    "div": Function(operators.quotient, _int, _int),
    "mod": Function(operators.remainder, _int, _int),
    "max": Function(lambda *numbers: max(numbers), _int, rest=_int),
    "min": Function(lambda *numbers: min(numbers), _int, rest=_int),
    "addf": _decimal(operator.add),
    "subf": _decimal(operator.sub),
    "mulf": _decimal(operator.mul),
    "divf": _decimal(operator.truediv),
    "maxf": _decimal(max),
    "minf": _decimal(min),
    "floor": Function(lambda number: float(math.floor(number)), _float),
    "ceil": Function(lambda number: float(math.ceil(number)), _float),
    "round": Function(_round, _float, INT),
    "until": Function(lambda stop: _steps(0, stop, -1 if stop < 0 else 1), INT),
    "untilStep": Function(_steps, INT, INT, INT),
    # Defaults
    "empty": Function(operator.not_, anything),
    "default": Function(
        lambda default, given=None: given or default, anything, anything, optional=1
    ),
    "coalesce": Function(lambda *items: next(filter(None, items), None), rest=anything),
    "ternary": Function(lambda yes, no, test: yes if test else no, anything, anything, BOOL),
    # Lists
    "list": Function(lambda *items: list(items), rest=anything),
    "first": arrays.FIRST,
    "last": arrays.LAST,
    "reverse": arrays.REVERSE,
    "rest": Function(lambda items: items[1:], ARRAY),
    "initial": Function(lambda items: items[:-1], ARRAY),
    "append": Function(lambda items, item: [*items, item], ARRAY, anything),
    "prepend": Function(lambda items, item: [item, *items], ARRAY, anything),
    "concat": Function(arrays.concat, rest=ARRAY),
    "uniq": Function(arrays.unique, ARRAY),
    "compact": Function(lambda items: list(filter(None, items)), ARRAY),
    "has": Function(lambda item, items: values.has(items, item), anything, ARRAY),
    "without": Function(
        lambda items, *out: [i for i in items if not values.has(list(out), i)], ARRAY, rest=anything
    ),
    "chunk": Function(_chunks, INT, ARRAY),
    # Maps
    "dict": Function(_dict, rest=anything),
    "get": Function(lambda entries, key: entries.get(key, ""), MAP, STRING),
    "hasKey": Function(operator.contains, MAP, STRING),
    "keys": Function(lambda *maps: arrays.concat(*map(list, maps)), rest=MAP),
    "values": arrays.FUNCTIONS["values"],
    "pick": Function(lambda m, *keys: {k: m[k] for k in keys if k in m}, MAP, rest=STRING),
    "omit": Function(_omit, MAP, rest=STRING),
    "dig": Function(_dig, anything, anything, anything, rest=anything),
    # Paths
    "base": Function(lambda path: posixpath.basename(path.rstrip("/")) or path[:1] or ".", STRING),
    "dir": Function(lambda path: _clean(posixpath.dirname(path)), STRING),
    "ext": Function(_extension, STRING),
    "clean": Function(_clean, STRING),
    # Times
    "now": Function(anything, clock=True),
    "date": Function(_date, STRING, anything, clock=True),
    "dateInZone": Function(_date, STRING, anything, STRING, clock=True),
    "dateModify": Function(
        lambda by, time: dates.add(time, dates.parse_duration(by)), STRING, TIME
    ),
    "toDate": Function(lambda layout, text: dates.parse_time(text, layout), STRING, STRING),
    "unixEpoch": Function(lambda time: str(dates.unix(time)), TIME),
}
