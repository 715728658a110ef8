"""Caches that let records share equal values, to save memory and time.

`sys.intern` is no use here: on Python 3.12 it never frees a string.
"""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K", bound=str | bytes | None)
V = TypeVar("V")

_LONGEST_KEY = 16 << 10


class Cache(dict[K, V]):
    """Computes a missing value from its key. It is bounded in bytes, and is emptied when full.

    An entry's size is estimated from its key's, so a value must be about as large as its key once
    decoded. A very long key is never kept: a few of them would push out everyone else's.
    """

    def __init__(self, compute: Callable[[K], V], megabytes: int) -> None:
        self._compute = compute
        self._capacity = megabytes << 20
        self._size = 0

    def __missing__(self, key: K) -> V:
        value, length = self._compute(key), 0 if key is None else len(key)
        if length <= _LONGEST_KEY:
            if self._size > self._capacity:
                self.clear()
            self._size += 256 + 5 * length
            self[key] = value
        return value

    def clear(self) -> None:
        super().clear()
        self._size = 0


TEXTS: Cache[str, str] = Cache(str, megabytes=16)
text = TEXTS.__getitem__
"""An equal string that other records already hold, if there is one."""
