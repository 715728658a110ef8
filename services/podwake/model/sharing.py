"""One copy of each value that many records hold, which halves a view's memory.

`sys.intern` will not do: on Python 3.12 it never frees a string.
"""

from functools import lru_cache


@lru_cache(maxsize=30_000)
def text(value: str) -> str:
    return value


@lru_cache(maxsize=2_000)
def _labels(*items: tuple[str, str]) -> dict[str, str]:
    return {text(key): text(value) for key, value in items}


def labels(value: dict[str, str]) -> dict[str, str]:
    return _labels(*value.items())
