"""Tables of message forms."""

import re

from podwake.kinds.base import Detail
from podwake.kinds.sharing import Cache

LONGEST_MESSAGE = 4096
"""No more of a message is read, which bounds the time that a pattern can take."""

_PLACEHOLDER = re.compile(r"<([#$]?)([a-z_]+)>")
_ACCEPTS = {
    "": r"[A-Za-z0-9](?:[-A-Za-z0-9_./]{0,315}[A-Za-z0-9])?",
    "#": r"-?[0-9]{1,18}",
    "$": r"[0-9]{1,20}(?:\.[0-9]{1,9})?(?:[KMGTPE]i|[numkMGTPE])?",
}


class Forms:
    """Pairs of a category and a regular expression. The first that matches a message's start wins.

    In an expression, `<x>` captures an object's name, `<$x>` a quantity and `<#x>` a number.
    Nothing else is captured. Put a placeholder only where the component itself writes it, never
    after a `.*` that could reach into text that it quotes. Make the first of two `.*` atomic,
    or a message can be made to take quadratic time.
    """

    def __init__(self, *forms: tuple[str, str]) -> None:
        self.forms = forms
        self._parsed = Cache(self._parse, megabytes=1)

    def parse(self, message: str) -> Detail | None:
        return self._parsed[message[:LONGEST_MESSAGE]] if message else None

    def details(self, message: str) -> tuple[Detail, ...]:
        return (detail,) if (detail := self.parse(message)) else ()

    def _parse(self, message: str) -> Detail | None:
        for category, form in self.forms:
            if match := _PATTERNS[form].match(message):
                found = {key: value for key, value in match.groupdict().items() if value}
                numbers = {key: int(found.pop(key)) for key in [*found] if f"<#{key}>" in form}
                return Detail(category, found, numbers)
        return None


def _compile(form: str) -> re.Pattern[str]:
    return re.compile(_PLACEHOLDER.sub(lambda m: f"(?P<{m[2]}>{_ACCEPTS[m[1]]})", form), re.DOTALL)


_PATTERNS = Cache(_compile, megabytes=1)
"""Compiled on first use, so that commands which parse no message start sooner."""
