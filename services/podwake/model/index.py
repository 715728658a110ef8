"""Helpers for dict indexes. They delete empty entries, so that memory does not leak."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def discard(index: dict[K, set[V]], key: K, value: V) -> None:
    if (values := index.get(key)) is not None:
        values.discard(value)
        if not values:
            del index[key]


def count(counts: dict[K, int], key: K, step: int) -> int:
    """Add `step` to a count and return it. A count of zero has no entry."""
    total = counts.get(key, 0) + step
    if total:
        counts[key] = total
    else:
        del counts[key]
    return total
