"""Times and durations: Go's layouts, and the methods of `time.Time` and `time.Duration`."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from podwake.controllers.workflow.engine import meter, times
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.expr import values
from podwake.controllers.workflow.engine.expr.signature import (
    DURATION,
    INT,
    STRING,
    TIME,
    Function,
    anything,
)
from podwake.controllers.workflow.engine.expr.values import EPOCH

# Go writes a layout as its reference time, Mon Jan 2 15:04:05 MST 2006. Longer parts come first.
_DIRECTIVES = {
    "January": "%B",
    "Monday": "%A",
    "Jan": "%b",
    "Mon": "%a",
    "MST": "%Z",
    "2006": "%Y",
    **dict.fromkeys(("Z07:00", "-07:00", "Z0700", "-0700", "Z07", "-07"), "%z"),
    "002": "%j",
    "01": "%m",
    "02": "%d",
    "03": "%I",
    "04": "%M",
    "05": "%S",
    "06": "%y",
    "15": "%H",
    "_2": "%d",
    **dict(zip("12345", ("%m", "%d", "%I", "%M", "%S"), strict=True)),
    "PM": "%p",
    "pm": "%p",
}
_PART = re.compile(
    r"[.,](?:0{1,9}|9{1,9})(?!\d)|_(?=2006)|%|"
    # `Janet` and `Month` are plain text.
    + "|".join(f"{part}(?![a-z])" if part in ("Jan", "Mon") else part for part in _DIRECTIVES)
)
_FRACTION = re.compile(r"(?<=\d:\d\d:\d\d)[.,](\d+)")
_LONGEST_LAYOUT = 200


def format_time(time: datetime, layout: str) -> str:
    def text(match: re.Match[str]) -> str:
        part = match[0]
        if part[0] in ".,":
            digits = f"{part[0]}{time.microsecond:06}000"[: len(part)]
            return digits if part[1] == "0" else digits.rstrip("0").rstrip(".,")
        if part not in _DIRECTIVES:
            return part
        if part == "MST":
            return values.zone_name(time)
        found = time.strftime(_DIRECTIVES[part])
        if part[0] == "Z" and not time.utcoffset():
            return "Z"
        if part in ("Z07", "-07"):
            return found[:3]
        if ":" in part:
            return f"{found[:3]}:{found[3:]}"
        if len(part) == 1 or part == "_2":
            return str(int(found)).rjust(len(part))
        return found.lower() if part == "pm" else found

    return _translate(layout, text)


def parse_time(text: str, layout: str | None = None, zone: str = "UTC") -> datetime:
    time = datetime.fromisoformat(text) if layout is None else _parse_layout(text, layout)
    return time if time.tzinfo else time.replace(tzinfo=times.time_zone(zone))


def _parse_layout(text: str, layout: str) -> datetime:
    def directive(match: re.Match[str]) -> str:
        part = match[0]
        return f"{part[0]}%f" if part[0] in ".," else _DIRECTIVES.get(part, part.replace("%", "%%"))

    # Go reads a fraction of any length after the seconds, whether or not the layout has one.
    form, timed = re.subn("%H:%M:%S([.,]%f)?", "%H:%M:%S", _translate(layout, directive))
    fraction = _FRACTION.search(text) if timed else None
    whole = text[: fraction.start()] + text[fraction.end() :] if fraction else text
    try:
        time = datetime.strptime(whole, form)  # noqa: DTZ007
    except re.error:
        raise ValueError(f"the layout '{layout}' repeats a part") from None
    except ValueError:
        raise ValueError(f"'{text[:100]}' is not a time in the layout '{layout}'") from None
    return time.replace(microsecond=int(fraction[1][:6].ljust(6, "0"))) if fraction else time


def _translate(layout: str, part: Callable[[re.Match[str]], str]) -> str:
    if len(layout) > _LONGEST_LAYOUT:
        raise ValueError(f"the layout is longer than {_LONGEST_LAYOUT} characters")
    meter.tick()
    return _PART.sub(part, layout)


def parse_duration(text: str) -> timedelta:
    unsigned = text[1:] if text.startswith(("-", "+")) else text
    if unsigned == "0" or unsigned[-1:].isalpha():
        with suppress(Invalid):
            seconds = times.parse_duration(unsigned, "")
            return timedelta(seconds=-seconds if text[0] == "-" else seconds)
    raise ValueError(f"'{text[:100]}' is not a duration such as 1m30s")


def unix(time: datetime) -> int:
    return (time - EPOCH) // timedelta(seconds=1)


def add(time: datetime, duration: timedelta) -> datetime:
    """Adds elapsed time. Python's own `+` adds to the wall clock, which skips and repeats."""
    return (time.astimezone(UTC) + duration).astimezone(time.tzinfo)


def between(later: datetime, earlier: datetime) -> timedelta:
    return (later - EPOCH) - (earlier - EPOCH)


def _add_date(time: datetime, years: int, months: int, days: int) -> datetime:
    year, month = divmod((time.year + years) * 12 + time.month - 1 + months, 12)
    return time.replace(year, month + 1, 1) + timedelta(days=time.day - 1 + days)


def _in_units(seconds: int) -> Function:
    return Function(lambda duration: duration.total_seconds() / seconds, DURATION)


METHODS: dict[str, Function] = {
    **{
        name: Function(operator.attrgetter(name.lower()), TIME)
        for name in ("Year", "Month", "Day", "Hour", "Minute", "Second")
    },
    "Weekday": Function(lambda time: time.isoweekday() % 7, TIME),
    "YearDay": Function(lambda time: time.timetuple().tm_yday, TIME),
    "Unix": Function(unix, TIME),
    "UnixMilli": Function(lambda time: (time - EPOCH) // timedelta(milliseconds=1), TIME),
    "UnixNano": Function(lambda time: values.nanoseconds(time - EPOCH), TIME),
    "Format": Function(format_time, TIME, STRING),
    "UTC": Function(lambda time: time.astimezone(UTC), TIME),
    "In": Function(lambda time, zone: time.astimezone(times.time_zone(zone)), TIME, STRING),
    "Add": Function(add, TIME, DURATION),
    "AddDate": Function(_add_date, TIME, INT, INT, INT),
    "Sub": Function(between, TIME, TIME),
    "Before": Function(lambda time, other: between(time, other) < timedelta(), TIME, TIME),
    "After": Function(lambda time, other: between(time, other) > timedelta(), TIME, TIME),
    "Equal": Function(values.equal, TIME, TIME),
    "Hours": _in_units(3600),
    "Minutes": _in_units(60),
    "Seconds": _in_units(1),
    "String": Function(lambda v: values.to_string(values.expect(v, datetime, timedelta)), anything),
}
