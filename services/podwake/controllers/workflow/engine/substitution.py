"""Substitutes `{{ name }}` and `{{= expression }}`.

Substitution runs on parsed fields, not on serialized JSON, and scans each field once. So a value
cannot break out of its field, and a `{{ }}` inside a value is not expanded again.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec

from podwake.controllers.workflow.engine import expr, meter
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.expr.values import member, to_string

# As in Argo, an expression ends at the first `}}`. The last alternative, for one that never ends,
# keeps the search linear.
TAG = re.compile(r"\{\{(?:(?!=)([^{}]*)\}\}|=(.*?)\}\}|=.*)", re.DOTALL)
"""Group 1 is a variable's name, and group 2 an expression."""
_MAPS = re.compile(
    r"item|inputs\.parameters|workflow\.(labels|annotations|parameters)"
    r"|(steps|tasks)\.[^.]+\.outputs\.parameters"
)
_LISTED = ("inputs.parameters", "workflow.parameters")
"""The maps whose JSON is a list of parameters. A list in any other is a loop's, or a user's."""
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


def expressions_in(value: Any) -> Iterator[str]:
    tags = (tag for text in strings(value) for tag in TAG.finditer(text))
    return (tag[2] for tag in tags if tag[2] is not None)


def variables_in(value: Any) -> Iterator[str]:
    """The Argo variables in the plain tags of `value`. Other tags are left for other tools."""
    tags = (name.strip() for text in strings(value) for name, _ in TAG.findall(text))
    return filter(_ARGO_VARIABLE.match, tags)


@dataclass(frozen=True, slots=True)
class Scope:
    """The variables that are visible at one place in the spec."""

    lookup: Lookup
    now: float = 0
    values: Mapping[str, Any] = field(default_factory=dict)
    """Variables that only expressions see, which need not be strings."""

    def with_values(self, values: Mapping[str, str]) -> "Scope":
        return self.with_lookup(values.get)

    def with_lookup(self, inner: Lookup) -> "Scope":
        def lookup(name: str) -> str | None:
            return self.lookup(name) if (value := inner(name)) is None else value

        return Scope(lookup, self.now, self.values)

    def evaluate(self, source: str, extra: Mapping[str, Any] | None = None) -> Any:
        """The value of an expression. A variable that has no value is nil."""
        scope = replace(self, values={**self.values, **extra}) if extra else self
        return expr.evaluate(source, scope._resolve, self.now)

    def holds(self, source: str, extra: Mapping[str, Any] | None = None) -> bool:
        if not isinstance(value := self.evaluate(source, extra), bool):
            raise Invalid(f"expression '{source[:500]}' is neither true nor false")
        return value

    def expression_text(self, source: str) -> str:
        """Raises `Unresolved` if the expression has no value for want of a variable."""
        missing: set[str] = set()

        def resolve(path: list[Any]) -> Any:
            if (value := self._resolve(path)) is None:
                missing.add(".".join(map(to_string, path)))
            return value

        try:
            text = expr.as_text(source, expr.evaluate(source, resolve, self.now))
        except Invalid:
            for name in sorted(missing.intersection(expr.required_variables(source))):
                raise Unresolved(name) from None
            raise
        meter.charge(len(text))
        return text

    def text(self, value: Any, also: Collection[str] = ()) -> str:
        """`also` names variables that are Argo's only in this field."""
        if not isinstance(value, str):
            return as_text(self.render(value))
        return TAG.sub(partial(self._replace, also), value) if "{{" in value else value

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

    def _replace(self, also: Collection[str], tag: re.Match[str]) -> str:
        if tag[2] is not None:
            return self.expression_text(tag[2])
        name = (tag[1] or "").strip()
        if not _ARGO_VARIABLE.match(name) and name not in also:
            return tag[0]
        if (value := self.lookup(name)) is None:
            raise Unresolved(name)
        meter.charge(len(value))  # a recursive template can double a value at each level
        return value

    def _resolve(self, path: list[Any]) -> Any:
        if path[0] in self.values:
            value = self.values[path[0]]
            for key in path[1:]:
                value = None if value is None else member(value, key)
            return value
        name = ".".join(map(to_string, path))
        text = self.lookup(name)
        if text and _MAPS.fullmatch(name):
            # A plain tag gets such a variable as JSON, and an expression as the map of its members.
            with suppress(msgspec.DecodeError, TypeError, KeyError):
                found = msgspec.json.decode(text, type=list if name in _LISTED else dict)
                keys = found if isinstance(found, dict) else [entry["name"] for entry in found]
                members = {key: self.lookup(f"{name}.{key}") for key in keys}
                if None not in members.values() and (members or name != "item"):
                    return members
        return text
