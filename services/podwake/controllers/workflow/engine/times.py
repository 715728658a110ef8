"""Parses times, time zones and durations as Argo writes them."""

import re
from contextlib import suppress
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from podwake.controllers.workflow.engine.errors import Invalid
from podwake.kinds.times import parse

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"\d{1,12}(?:\.\d{1,12})?"
_TERM = re.compile(rf"({_NUMBER})({'|'.join(_UNITS)})")
_ZONE = re.compile(r"([A-Za-z][-+\w]{0,31}/){0,3}[A-Za-z][-+\w]{0,31}", re.ASCII)
"""`ZoneInfo` imports a module for each part of a name, so it is given only plausible names."""


def parse_time(text: str | None) -> float:
    """An unset time is 0."""
    return parse(text) if text else 0


def time_zone(name: str) -> tzinfo:
    """Raises ValueError."""
    if name in ("", "UTC", "Local"):
        return UTC
    if _ZONE.fullmatch(name):
        with suppress(LookupError, OSError, ValueError):
            return ZoneInfo(name)
    raise ValueError(f"the time zone '{name[:100]}' is not known")


def parse_duration(text: str, field: str) -> float:
    """Seconds, from a bare number or from a duration such as `1h30m`."""
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or _TERM.sub("", text):
        raise Invalid(f"{field} '{text}' is not a duration such as 90 or 1m30s")
    return sum(float(number) * _UNITS[unit] for number, unit in _TERM.findall(text))
