"""`{{ name }}` substitution.

It works on parsed fields and reads each one once, so a value can neither leave its field nor be
taken for a tag.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from podwake.controllers.workflow.engine import limits
from podwake.controllers.workflow.engine.errors import Abort, Invalid

TAG = re.compile(r"\{\{([^{}]*)\}\}")
_OURS = re.compile(
    r"(item|retries)$|(inputs|outputs|item|steps|tasks|workflow|pod|node|lastRetry)\."
)

Lookup = Callable[[str], str | None]


class Unresolved(Invalid):
    def __init__(self, name: str) -> None:
        super().__init__(f"failed to resolve {{{{{name}}}}}")


def as_text(value: Any) -> str:
    """Every value is a string; what was given as anything else is its JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings(item)


def variables_in(value: Any) -> Iterator[str]:
    """The variables that `value` uses. Any other tag is text, perhaps for another tool."""
    tags = (tag.strip() for text in strings(value) for tag in TAG.findall(text))
    return filter(_OURS.match, tags)


@dataclass(slots=True)
class Allowance:
    """How much more text substitution may produce; recursion can double a value at each level."""

    left: int = limits.WORKING_BYTES


@dataclass(frozen=True, slots=True)
class Scope:
    lookup: Lookup
    allowance: Allowance

    def with_values(self, values: Mapping[str, str]) -> "Scope":
        return self.with_lookup(values.get)

    def with_lookup(self, inner: Lookup) -> "Scope":
        def lookup(name: str) -> str | None:
            return self.lookup(name) if (value := inner(name)) is None else value

        return Scope(lookup, self.allowance)

    def text(self, value: Any) -> str:
        if not isinstance(value, str):
            return as_text(self.render(value))
        return TAG.sub(self._replace, value) if "{{" in value else value

    def integer(self, value: int | str, field: str) -> int:
        text = self.text(value).strip()
        if not re.fullmatch(r"-?\d{1,18}", text):
            raise Invalid(f"{field} '{text}' is not an integer")
        return int(text)

    def render(self, value: Any) -> Any:
        """A copy of a JSON value with every string substituted."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.render(item) for key, item in value.items()}
        return [self.render(item) for item in value] if isinstance(value, list) else value

    def _replace(self, tag: re.Match[str]) -> str:
        name = tag[1].strip()
        if not _OURS.match(name):
            return tag[0]
        if (value := self.lookup(name)) is None:
            raise Unresolved(name)
        self.allowance.left -= len(value)
        if self.allowance.left < 0:
            raise Abort(f"substitution produced more than {limits.WORKING_BYTES >> 20} MiB of text")
        return value
