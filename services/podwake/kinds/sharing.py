"""One copy of each value that many records hold.

`sys.intern` will not do: on Python 3.12 it never frees a string.
"""

from functools import lru_cache


@lru_cache(maxsize=50_000)
def text(value: str) -> str:
    return value
