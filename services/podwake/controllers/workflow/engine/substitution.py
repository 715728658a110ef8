"""`{{ name }}` substitution.

Substitution runs on parsed fields, not on serialized JSON, and scans each field once. So a value
cannot break out of its field, and a `{{ }}` inside a value is not expanded again.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.errors import Invalid

TAG = re.compile(r"\{\{([^{}]*)\}\}")
_ARGO_VARIABLE = re.compile(
    r"(item|retries)$|(inputs|outputs|item|steps|tasks|workflow|pod|node|lastRetry)\."
)

Lookup = Callable[[str], str | None]


class Unresolved(Invalid):
    def __init__(self, name: str) -> None:
        super().__init__(f"failed to resolve {{{{{name}}}}}")


def as_text(value: Any) -> str:
    """Parameter values are strings. Any other JSON value becomes its JSON text."""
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
    """The Argo variables that `value` uses. Any other tag is left as text, for other tools."""
    tags = (tag.strip() for text in strings(value) for tag in TAG.findall(text))
    return filter(_ARGO_VARIABLE.match, tags)


@dataclass(frozen=True, slots=True)
class Scope:
    """The variables that are visible at one place in the spec."""

    lookup: Lookup

    def with_values(self, values: Mapping[str, str]) -> "Scope":
        return self.with_lookup(values.get)

    def with_lookup(self, inner: Lookup) -> "Scope":
        def lookup(name: str) -> str | None:
            return self.lookup(name) if (value := inner(name)) is None else value

        return Scope(lookup)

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
        if not _ARGO_VARIABLE.match(name):
            return tag[0]
        if (value := self.lookup(name)) is None:
            raise Unresolved(name)
        meter.charge(len(value))  # a recursive template can double a value at each level
        return value
