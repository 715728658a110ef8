"""What the types of the spec are made of, and how they are parsed."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from podwake.controllers.workflow.engine.errors import Invalid

Json = dict[str, Any]
Number = int | str
"""A number, or text that becomes one after substitution."""
Count = Annotated[int, Meta(ge=0, le=2**40)]
T = TypeVar("T")


class SpecStruct(
    Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, kw_only=True
):
    """The base of the spec's structs: camelCase fields, and an unknown field is an error."""


class KeyRef(SpecStruct):
    name: str
    key: str
    optional: bool = False


def parse(raw: object, cls: type[T], where: str) -> T:
    try:
        return msgspec.convert(_without_nulls(raw), cls)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        where += path.removesuffix("`")
        if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem):
            raise unsupported(f"{where}.{unknown[1]}") from None
        raise Invalid(f"{where}: {problem}") from None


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
