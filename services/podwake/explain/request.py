"""What the requests of all queries share.

A request holds only strings, numbers, times and lists of strings, so that it fits in a URL's query.
Names and selectors stay as they were typed, and the query parses them. Times are parsed by the
caller, because only the caller knows the user's time zone.
"""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from podwake.errors import PodwakeError
from podwake.explain import parse
from podwake.explain.answer import Answer

A = TypeVar("A", bound=Answer)
T = TypeVar("T")

Time = Annotated[datetime, Meta(tz=True)]
Limit = Annotated[int, Meta(ge=0, le=10**9, description="The most to return; 0 for all.")]
After = Annotated[str, Meta(description="For the next page, the `after` of the previous answer.")]


class Request(Struct, Generic[A], forbid_unknown_fields=True, omit_defaults=True):
    """A question whose answer is an `A`."""


def seconds(at: datetime | None) -> float | None:
    """A request's time as Unix seconds. It is at least 1, since `Past` reads 0 as unset."""
    return None if at is None else max(1.0, at.timestamp())


def namespaces(namespace: str | None) -> list[str] | None:
    """A request's namespace as a condition of `Where`. None selects every namespace."""
    return [parse.clean(namespace)] if namespace else None


def page_start(after: str, parts: int = 1) -> list[float]:
    """The numbers in an `after` that an earlier answer gave. Zeros for the first page."""
    if after and not re.fullmatch(":".join([r"\d{1,10}(\.\d{1,9})?"] * parts), after, re.ASCII):
        raise PodwakeError("give `after` just as the previous page gave it")
    return [*map(float, after.split(":"))] if after else [0.0] * parts


def page(read: Callable[[int | None], list[T]], limit: int, after: str) -> tuple[list[T], str]:
    """One page of what `read(limit)` lists, by position, and the `after` of the next."""
    start = int(page_start(after)[0])
    found = read(start + limit + 1 if limit else None)[start:]
    return found[: limit or None], str(start + limit) if 0 < limit < len(found) else ""
