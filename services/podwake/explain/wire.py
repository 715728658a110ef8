"""What the HTTP API and its client agree on."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from podwake.errors import PodwakeError
from podwake.model.cluster import Cluster
from podwake.settings import suggest

PREFIX = "/api/v1"
NARROWED = "Podwake-Narrowed"
"""A response header: a question about every namespace got those that the caller may see."""

_Uid = Annotated[str, Meta(description="Fail unless this is the cluster's UID.")]


class Options(Struct, omit_defaults=True):
    """The parameters that every query takes."""

    cluster: _Uid = ""
    stale_after: Annotated[
        float, Meta(ge=0, le=10**9, description="Seconds after which history counts as stale.")
    ] = 0.0


class StatusOptions(Struct, omit_defaults=True):
    cluster: _Uid = ""
    enforce: Annotated[list[str], Meta(description="Controllers that must be enforcing.")] = []


class Failure(Struct, omit_defaults=True):
    """The body of every error."""

    error: str
    cluster: Cluster | None = None
    """Left out for a caller who has not signed in."""


def to_parameters(*values: Struct) -> list[tuple[str, str]]:
    """A list becomes a repeated parameter."""
    fields = (field for value in values for field in msgspec.to_builtins(value).items())
    return [
        (name, str(item))
        for name, value in fields
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]


def from_parameters(given: Iterable[tuple[str, str]], *types: type[Struct]) -> list[Any]:
    """One value of each type."""
    fields = _takes_list(types)
    values: dict[str, Any] = {}
    for name, text in given:
        if name not in fields:
            raise PodwakeError(f"{name!r} is not a parameter: {suggest(name, fields)}")
        if "\0" in text:
            raise PodwakeError(f"the parameter {name} holds a NUL")
        if fields[name]:
            values.setdefault(name, []).append(text)
        elif values.setdefault(name, text) != text:
            raise PodwakeError(f"the parameter {name} is given twice")
    return [_convert(values, cls) for cls in types]


@cache
def _takes_list(types: tuple[type[Struct], ...]) -> dict[str, bool]:
    """By the name of each field."""
    fields = (field for cls in types for field in msgspec.structs.fields(cls))
    return {field.name: _is_list(msgspec.inspect.type_info(field.type)) for field in fields}


def _is_list(info: msgspec.inspect.Type) -> bool:
    if isinstance(info, msgspec.inspect.Metadata):
        return _is_list(info.type)
    if isinstance(info, msgspec.inspect.UnionType):
        return any(map(_is_list, info.types))
    return isinstance(info, msgspec.inspect.CollectionType)


def _convert(values: Mapping[str, Any], cls: type[Struct]) -> Struct:
    own = {name: values[name] for name in cls.__struct_fields__ if name in values}
    try:
        return msgspec.convert(own, cls, strict=False)
    except msgspec.ValidationError as error:
        raise PodwakeError(f"bad parameters: {str(error).replace('$.', '')}") from None
