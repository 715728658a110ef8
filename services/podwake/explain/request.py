"""What the requests of all queries share.

A request holds only strings, numbers, times and lists of strings, so that it fits in a URL's query.
Names and selectors stay as they were typed, and the query parses them. Times are parsed by the
caller, because only the caller knows the user's time zone.
"""

from datetime import datetime
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from podwake.explain import parse
from podwake.explain.answer import Answer

A = TypeVar("A", bound=Answer)

Time = Annotated[datetime, Meta(tz=True)]
Limit = Annotated[int, Meta(ge=0, le=10**9, description="The most to return; 0 for all.")]


class Request(Struct, Generic[A], forbid_unknown_fields=True, omit_defaults=True):
    """A question whose answer is an `A`."""


def seconds(at: datetime | None) -> float | None:
    """A request's time as Unix seconds. It is at least 1, since `Past` reads 0 as unset."""
    return None if at is None else max(1.0, at.timestamp())


def namespaces(namespace: str | None) -> list[str] | None:
    """A request's namespace as a condition of `Where`. None selects every namespace."""
    return [parse.clean(namespace)] if namespace else None
