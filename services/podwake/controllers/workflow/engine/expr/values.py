"""The types of values, and Go's rules for comparing and printing them.

A value is None, a bool, int, float, str, list, dict, datetime or timedelta. Values are never
changed in place. A list may hold one value many times, so its text can be exponentially larger
than its memory: whatever walks a value charges the meter as it goes.
"""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from podwake.controllers.workflow.engine import limits, meter

NUMBERS = (int, float)
EPOCH = datetime.fromtimestamp(0, UTC)
_NAMES = {
    type(None): "nil",
    str: "string",
    list: "array",
    dict: "map",
    datetime: "time.Time",
    timedelta: "time.Duration",
}
_HTML_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


def type_name(value: Any) -> str:
    return _NAMES.get(type(value), type(value).__name__)


def expect(value: Any, *types: type) -> Any:
    if type(value) not in types:
        wanted = " or ".join(_NAMES.get(kind, kind.__name__) for kind in types)
        raise ValueError(f"expected {wanted}, got {type_name(value)}")
    return value


def charged(value: Any) -> Any:
    """Charge for a value that has just been made, but not for the values inside it."""
    if isinstance(value, str):
        charge_text(len(value), 1 if value.isascii() else 4)
    else:
        meter.charge(len(value) * meter.VALUE_BYTES if isinstance(value, list | dict) else 0)
    return wrapped(value)


def charge_text(length: int, width: int = 1) -> None:
    """Charge for a string of that many characters, each of `width` bytes."""
    meter.charge(length * width)
    if length > limits.STRING_CHARS:
        raise ValueError(f"a string would have over {limits.STRING_CHARS} characters")


def wrapped(value: Any) -> Any:
    """Integers have 64 bits, and wrap around."""
    return (value + 2**63) % 2**64 - 2**63 if type(value) is int else value


def equal(left: Any, right: Any) -> bool:
    meter.tick()
    if type(left) is not type(right):
        return type(left) in NUMBERS and type(right) in NUMBERS and left == right
    if isinstance(left, list):
        return len(left) == len(right) and all(map(equal, left, right))
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(equal(v, right[k]) for k, v in left.items())
    return bool(_absolute(left) == _absolute(right))


def _absolute(value: Any) -> Any:
    """Python compares times of one zone by their wall clock, which goes back an hour in autumn."""
    return value - EPOCH if isinstance(value, datetime) else value


def has(items: list[Any], value: Any) -> bool:
    return any(equal(item, value) for item in items)


def sort_keys(items: list[Any]) -> list[Any]:
    """A key for each item that Python orders as Go orders the items."""
    kinds = {float if type(item) is int else type(item) for item in items}
    if len(kinds) > 1 or not kinds <= {float, str, datetime, timedelta}:
        raise ValueError(f"cannot compare {' and '.join(sorted({*map(type_name, items)}))}")
    if len(items) > 2 and kinds == {str}:  # sorting reads them, and cannot be interrupted
        meter.charge(sum(map(len, items)))
    return list(map(_absolute, items)) if kinds == {datetime} else items


def member(value: Any, key: Any) -> Any:
    if isinstance(value, dict):
        return value.get(expect(key, str, int, float, bool))
    if isinstance(value, list) and type(key) in NUMBERS:
        if not -len(value) <= key < len(value):
            raise ValueError(f"index {key} is out of range: the length is {len(value)}")
        return value[int(key)]
    raise ValueError(f"cannot fetch {to_string(key)} from {type_name(value)}")


def to_string(value: Any) -> str:
    """As Go's `%v`."""
    match value:
        case None:
            text = "<nil>"
        case bool():
            text = str(value).lower()
        case float():
            text = _float_text(value, -4, 6)
        case list():
            text = f"[{' '.join(map(to_string, value))}]"
        case dict():
            pairs = sorted((to_string(key), to_string(item)) for key, item in value.items())
            text = f"map[{' '.join(map(':'.join, pairs))}]"
        case datetime():
            text = f"{value:%Y-%m-%d %H:%M:%S}{_fraction(value.microsecond, 6)} {value:%z} "
            text += zone_name(value)
        case timedelta():
            text = _duration_text(value)
        case _:
            text = str(value)
    meter.charge(meter.VALUE_BYTES)
    return str(charged(text))


def as_json_value(value: Any) -> Any:
    """The value in the form in which msgspec writes it as Go does."""
    meter.charge(
        meter.VALUE_BYTES + (len(msgspec.json.encode(value)) if isinstance(value, str) else 0)
    )
    match value:
        case float() if not math.isfinite(value):
            raise ValueError(f"{to_string(value)} has no JSON form")
        case float():
            return msgspec.Raw(_float_text(value, -6, 21).replace("e-0", "e-"))
        case list():
            return [as_json_value(item) for item in value]
        case dict():
            return {to_string(key): as_json_value(item) for key, item in value.items()}
        case datetime():
            zone = value.isoformat()[-6:].replace("+00:00", "Z")
            return f"{value:%Y-%m-%dT%H:%M:%S}{_fraction(value.microsecond, 6)}{zone}"
        case timedelta():
            return nanoseconds(value)
    return value


def to_json(value: Any, *, indent: bool = False, escape: bool = True) -> str:
    text = msgspec.json.encode(as_json_value(value), order="sorted").decode()
    if indent:
        meter.charge(2 * _indentation(value, 1))
        text = msgspec.json.format(text)
    charge_text(len(text))
    return text.translate(_HTML_ESCAPES) if escape else text


def from_json(text: str) -> Any:
    """Every number becomes a float, as in Go."""
    meter.charge(len(text))
    meter.charge_decoding(text)
    try:
        return _with_floats(msgspec.json.decode(text))
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def zone_name(time: datetime) -> str:
    """A time that has only an offset is named by that."""
    name = f"{time:%Z}"
    return f"{time:%z}" if name.startswith(("UTC+", "UTC-")) else name


def nanoseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1) * 1000


def _with_floats(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    return float(value) if type(value) is int else value


def _indentation(value: Any, depth: int) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth + sum(_indentation(item, depth + 1) for item in items)


def _float_text(value: float, lowest: int, highest: int) -> str:
    """The shortest digits, with an exponent only if it is outside `range(lowest, highest)`."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    number = Decimal(repr(value)).normalize()
    if lowest <= (exponent := number.adjusted()) < highest:
        return f"{number:f}"
    return f"{number.scaleb(-exponent):f}e{exponent:+03}"


def _fraction(part: int, digits: int) -> str:
    return f".{part:0{digits}}".rstrip("0").rstrip(".")


def _duration_text(duration: timedelta) -> str:
    micros = nanoseconds(duration) // 1000
    if micros < 0:
        return f"-{_duration_text(-duration)}"
    if 0 < micros < 1000:
        return f"{micros}µs"
    if 0 < micros < 10**6:
        return f"{micros // 1000}{_fraction(micros % 1000, 3)}ms"
    minutes, seconds = divmod(micros // 10**6, 60)
    larger = f"{minutes // 60}h{minutes % 60}m" if minutes >= 60 else f"{minutes}m"
    return f"{larger if minutes else ''}{seconds}{_fraction(micros % 10**6, 6)}s"
