"""Lets the endings that are examined together share their reads of history.

The pods of one rollout or drain end within moments of each other, and the rules ask for the same
owners, peers and nodes around each. So a read is widened to whole minutes, kept, and cut to size.
"""

from bisect import bisect_right
from collections.abc import Hashable
from operator import attrgetter
from typing import Any

from podwake.model.past import FOREVER, SKEW, Past, T, Track, Where

_GRID = 60
_AT = attrgetter("at")


class SharedReads:
    """Stands in for `past`, which must be one snapshot."""

    def __init__(self, past: Past) -> None:
        self._past = past
        self._tracks: dict[Hashable, list[Track[Any]]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._past, name)

    def tracks(self, where: Where[T], since: float = 0, until: float = FOREVER) -> list[Track[T]]:
        wide = since // _GRID * _GRID, (until // _GRID + 1) * _GRID
        given = (getattr(where, field) for field in Where.__slots__)
        key = *(frozenset(v) if isinstance(v, list | set) else v for v in given), *wide
        if key not in self._tracks:
            self._tracks[key] = self._past.tracks(where, *wide)
        since, until = round(since, 6), round(until, 6)  # as Postgres stores times
        return [cut for track in self._tracks[key] if (cut := _between(track, since, until))]


def _between(track: Track[T], since: float, until: float) -> Track[T] | None:
    """What `Past.tracks` gives of it for that time."""
    versions, last = track.versions, track.versions[-1]
    if (last.deleted and last.at <= since) or last.state.created_at > until + SKEW:
        return None
    start, end = bisect_right(versions, since, key=_AT), bisect_right(versions, until, key=_AT)
    return Track(kept) if (kept := versions[max(0, start - 1) : max(start, end)]) else None
