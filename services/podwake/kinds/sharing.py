"""Interns the strings that many records hold, to save memory.

`sys.intern` is no use here: on Python 3.12 it never frees a string.
"""

from functools import lru_cache


@lru_cache(maxsize=50_000)
def text(value: str) -> str:
    return value
