"""What the types of the spec are made of, and how they are parsed."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.errors import Invalid

Json = dict[str, Any]
Number = int | str
"""A number, or text that becomes one after substitution."""
Count = Annotated[int, Meta(ge=0, le=2**40)]
T = TypeVar("T")
_MOST_IGNORED = 32
"""How many different unknown fields may be empty lists. Each costs another conversion."""


class SpecStruct(
    Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, kw_only=True
):
    """The base of the spec's structs: camelCase fields, and an unknown field is an error."""


class KeyRef(SpecStruct):
    name: str
    key: str
    optional: bool = False


class Metadata(SpecStruct):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


def parse(raw: object, cls: type[T], where: str) -> T:
    copy = _without_nulls(raw)
    ignored = 0
    while True:
        meter.tick()
        try:
            return msgspec.convert(copy, cls)
        except msgspec.ValidationError as error:
            problem, _, path = str(error).removesuffix("`").partition("` - at `$")
            if not (unknown := re.fullmatch("Object contains unknown field `(.*)", problem)):
                problem, _, path = str(error).partition(" - at `$")
                raise Invalid(f"{where}{path.removesuffix('`')}: {problem}") from None
        # An empty list asks for nothing, and tools that generate specs write many of them.
        parts = re.findall(r"\[[^]]*\]|\w+", path)
        if ignored == _MOST_IGNORED or not _drop_empty(copy, parts, unknown[1]):
            raise unsupported(f"{where}{path}.{unknown[1]}")
        ignored += 1


def _drop_empty(value: Any, path: list[str], name: str) -> bool:
    """Remove the field `name` where it is an empty list. An index in `path` stands for any."""
    if not path:
        return isinstance(value, dict) and value.get(name) == [] and value.pop(name) == []
    if isinstance(value, dict):
        value = list(value.values()) if path[0].startswith("[") else [value.get(path[0])]
    items = value if isinstance(value, list) else []
    return sum(_drop_empty(item, path[1:], name) for item in items) > 0


def unsupported(what: str) -> Invalid:
    return Invalid(f"{what} is not supported by podwake")


def _without_nulls(value: Any) -> Any:
    """A null field is an unset one. Loop items are the user's data, and stay as they are."""
    if isinstance(value, dict):
        return {
            key: item if key in ("withItems", "value") else _without_nulls(item)
            for key, item in value.items()
            if item is not None
        }
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
